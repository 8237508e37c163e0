"""Networks on the CPU beside the peers: the main table, the older tiers, and the corpus."""

import argparse
import dataclasses
import platform
import statistics
from collections.abc import Mapping

from .. import binding
from ..networks import NETWORKS
from . import chart, inputs, tables
from .peers import APUNN, ONNXRUNTIME, OPENVINO, PEERS
from .race import Result, lead, progress, race
from .workers import Engine, Job, hired

Results = dict[str, Result]

# apunn's tiers, and the ONEDNN_MAX_CPU_ISA that holds OpenVINO nearest to each.
ONEDNN_LIMITS = {"avx2": "AVX2", "avx": "AVX", "sse2": "SSE41"}


def thread_words(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def network_jobs(options: argparse.Namespace) -> dict[str, Job]:
    return {NETWORKS[name].title: inputs.network_job(name) for name in options.networks}


def race_all(
    engines: list[Engine],
    jobs: Mapping[str, Job],
    rounds: int,
    threads: int,
    isa: str = "auto",
    first: bool = False,
) -> Results:
    results = {}
    environment = {"ONEDNN_MAX_CPU_ISA": ONEDNN_LIMITS[isa]} if isa in ONEDNN_LIMITS else {}

    with hired(engines, environment) as workers:
        for title, job in jobs.items():
            progress(f"{title}, {thread_words(threads)}, tier {isa}")
            job = dataclasses.replace(job, threads=threads, isa=isa)
            results[title] = race(workers, job, rounds, first)

    return results


def print_times(
    engines: list[Engine],
    times: Mapping[str, Mapping[str, float]],
    extra: Mapping[str, Mapping[str, object]] | None = None,
) -> None:
    """A row for each title in `times`. `extra` holds further columns, each by title."""
    extra = extra or {}
    names = [engine.name for engine in engines]
    rows = [
        [title, *map(row.get, names), tables.ratio(lead(row)), *(c[title] for c in extra.values())]
        for title, row in times.items()
    ]

    leads = [value for value in map(lead, times.values()) if value]
    if len(leads) > 1:
        mean = tables.ratio(statistics.geometric_mean(leads))
        rows.append(["Geometric mean", *[""] * len(names), mean, *[""] * len(extra)])
    tables.table(["Milliseconds", *names, "Lead", *extra], rows)


def print_results(
    engines: list[Engine], results: Results, extra: Mapping[str, Mapping[str, object]] | None = None
) -> None:
    print_times(engines, {title: result.times for title, result in results.items()}, extra)

    notes = [f"- {title}: {note}" for title, result in results.items() for note in result.notes]
    if notes:
        print(*notes, "", sep="\n")


def networks(options: argparse.Namespace) -> None:
    engines = [APUNN, *(peer for peer in PEERS if peer.name.lower() in options.peers)]
    jobs = network_jobs(options)
    work = {title: inputs.megaflop(job) for title, job in jobs.items()}
    panels = {}

    for threads in options.threads:
        first = "load" in options.parts and threads == options.threads[0]
        results = race_all(engines, jobs, options.rounds, threads, first=first)
        peak = max(result.peak_gflops for result in results.values())
        shares = {
            title: f"{work[title] / result.times[APUNN.name] / peak / threads:.0%}"
            for title, result in results.items()
        }

        tables.heading(f"Networks, {thread_words(threads)}", f"A core peaks at {peak:.0f} GFLOPS.")
        print_results(engines, results, {"MFLOP": work, "Of peak": shares})
        panels[thread_words(threads)] = {title: each.times for title, each in results.items()}

        if first:
            tables.heading(f"Load to first result, {thread_words(threads)}")
            print_times(engines, {title: each.first_times for title, each in results.items()})

    options.chart.write_text(chart.draw([engine.name for engine in engines], panels))
    progress(f"the chart is in {options.chart}")


def has_tier(isa: str) -> bool:
    try:
        binding.Context(backend="cpu", threads=1, isa=isa).close()
    except binding.Error:
        return False
    return True


def tiers(options: argparse.Namespace) -> None:
    for isa in options.isa:
        if not has_tier(isa):
            tables.heading(f"The {isa} tier", f"Not run: this {platform.machine()} CPU lacks it.")
            continue

        for threads in options.threads:
            engines = [APUNN, OPENVINO]
            results = race_all(engines, network_jobs(options), options.rounds, threads, isa)
            tables.heading(
                f"The {isa} tier, {thread_words(threads)}",
                f"OpenVINO runs with `ONEDNN_MAX_CPU_ISA={ONEDNN_LIMITS[isa]}`.",
            )
            print_results(engines, results)


def corpus_models(options: argparse.Namespace) -> None:
    corpus = inputs.corpus()
    paths = options.models or (sorted((corpus / "models").glob("*.onnx")) if corpus else [])
    if not paths:
        tables.heading("Other models", "Not run: there is no `CORPUS` and no `--models`.")
        return

    jobs = {}
    for path in paths:
        job = inputs.float_model_job(path)
        if job:
            (array,) = job.inputs.values()
            jobs[f"{path.stem}, {'×'.join(map(str, array.shape))}"] = job

    for threads in options.threads:
        results = race_all([APUNN, ONNXRUNTIME], jobs, options.rounds, threads)
        tables.heading(f"Other models, {thread_words(threads)}")
        print_results([APUNN, ONNXRUNTIME], results)
