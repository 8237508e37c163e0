"""Networks on the CPU beside the peers: in float, quantised, on older tiers, and from files."""

import argparse
import dataclasses
import math
import platform
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import apunn
from ..networks import EVERY_NETWORK
from . import chart, inputs, tables, timing
from .peers import APUNN, LITERT, ONNXRUNTIME, PEERS, QUANTIZED_PEERS
from .race import Result, lead, peak_gflops, progress, race
from .workers import Engine, Job, WorkerError, has_amx, hired

Results = dict[str, Result]

# The headline's networks, which are run both in float and quantised.
HEADLINE = ("yunet", "mobilenet_v2", "resnet18", "yolov8n")
OLDER_TIERS = ("avx2", "avx", "sse2")

# What the chart shows: milliseconds by panel, network and engine.
panels: dict[str, chart.Times] = {}


def thread_words(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def network_jobs(names: Sequence[str], make: Callable[[str], Job]) -> dict[str, Job]:
    return {EVERY_NETWORK[name].title: make(name) for name in names}


def contestants(options: argparse.Namespace, peers: Sequence[Engine]) -> list[Engine]:
    """apunn, with `peers` or those that the options name instead."""
    named = [peer for peer in PEERS if peer.name.lower() in (options.peers or ())]
    return [APUNN, *(named or peers)]


def race_all(
    engines: list[Engine], jobs: Mapping[str, Job], rounds: int, threads: int, first: bool = False
) -> Results:
    results = {}

    with hired(engines) as workers:
        for title, job in jobs.items():
            progress(f"{title}, {thread_words(threads)}")
            results[title] = race(workers, dataclasses.replace(job, threads=threads), rounds, first)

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
    if any(APUNN.name not in result.times for result in results.values()):
        raise WorkerError("apunn failed on a model")


def add_panel(options: argparse.Namespace, title: str, results: Results) -> None:
    panels[title] = {network: result.times for network, result in results.items()}
    timed = {name for rows in panels.values() for times in rows.values() for name in times}
    engines = [engine.name for engine in (APUNN, *PEERS) if engine.name in timed]
    options.chart.write_text(chart.draw(engines, panels))


def networks(options: argparse.Namespace) -> None:
    engines = contestants(options, PEERS)
    jobs = network_jobs(options.networks or HEADLINE, inputs.network_job)
    work = {title: inputs.megaflop(job) for title, job in jobs.items()}

    for threads in options.threads:
        first = "load" in options.parts and threads == options.threads[0]
        results = race_all(engines, jobs, options.rounds, threads, first)
        peak = peak_gflops()
        shares = {
            title: f"{work[title] / result.times.get(APUNN.name, math.inf) / peak / threads:.0%}"
            for title, result in results.items()
        }

        tables.heading(f"Float, {thread_words(threads)}", f"A core peaks at {peak:.0f} GFLOPS.")
        print_results(engines, results, {"Of peak": shares})
        add_panel(options, f"float32, {thread_words(threads)}", results)

        if first:
            tables.heading(f"Load to first result, {thread_words(threads)}")
            print_times(engines, {title: each.first_times for title, each in results.items()})


def quantized(options: argparse.Namespace) -> None:
    engines = contestants(options, QUANTIZED_PEERS)
    jobs = network_jobs(options.networks or HEADLINE, inputs.quantized_job)
    remark = "This CPU has AMX. The peers are held to VNNI." if has_amx() else ""

    for threads in options.threads:
        results = race_all(engines, jobs, options.rounds, threads)
        tables.heading(f"Quantised, {thread_words(threads)}", remark)
        print_results(engines, results)
        add_panel(options, f"int8, {thread_words(threads)}", results)


def has_tier(isa: str) -> bool:
    try:
        apunn.Context(backend="cpu", threads=1, isa=isa).close()
    except apunn.Error:
        return False
    return True


def twin_times(name: str, isa: str, rounds: int) -> list[object]:
    """The quantised network's time, and its speed-up over the float one."""
    jobs = {"float": inputs.network_job(name), "int8": inputs.quantized_job(name)}
    runs = {
        key: APUNN.open(dataclasses.replace(job, isa=isa), None).run for key, job in jobs.items()
    }
    times = timing.interleave(runs, rounds)
    return [times["int8"], tables.ratio(times["float"] / times["int8"])]


def tiers(options: argparse.Namespace) -> None:
    present = list(filter(has_tier, options.isa))
    if not present:
        tables.heading("Older tiers", f"Not run: this {platform.machine()} CPU has none of them.")
        return

    rows = [
        [
            EVERY_NETWORK[name].title,
            *(cell for isa in present for cell in twin_times(name, isa, min(options.rounds, 5))),
        ]
        for name in options.networks or HEADLINE
    ]
    tables.heading("Older tiers, 1 thread", "Quantised networks, and their speed-up over float.")
    tables.table(["Milliseconds", *(title for isa in present for title in (isa, "Gain"))], rows)


def race_files(
    options: argparse.Namespace, title: str, jobs: Mapping[str, Job], peer: Engine
) -> None:
    """On the first of the options' thread counts."""
    engines = contestants(options, [peer])
    results = race_all(engines, jobs, options.rounds, options.threads[0])
    tables.heading(f"{title}, {thread_words(options.threads[0])}")
    print_results(engines, results)


def corpus_files(*patterns: str) -> list[Path]:
    corpus = inputs.corpus()
    return [path for each in patterns for path in sorted(corpus.glob(each))] if corpus else []


def other_models(options: argparse.Namespace) -> None:
    """The options' files; or the other seeded networks and the corpus's float models."""
    if options.models:
        jobs = {path.stem: inputs.file_job(path) for path in options.models}
    else:
        others = [name for name in EVERY_NETWORK if name not in HEADLINE]
        jobs = network_jobs(others, inputs.network_job)
        paths = corpus_files("models/*.onnx", "objects/*.onnx", "faces/*.onnx")
        floats = [path for path in paths if not path.stem.endswith(("int8", "qdq"))]
        jobs |= {path.stem: inputs.file_job(path) for path in floats}

    race_files(options, "Other models", jobs, ONNXRUNTIME)


def tflite_files(options: argparse.Namespace) -> None:
    paths = options.models or corpus_files("tflite/*.tflite")
    if not paths:
        tables.heading("TFLite files", "Not run: there is no `CORPUS` and no `--models`.")
        return

    race_files(
        options, "TFLite files", {path.stem: inputs.file_job(path) for path in paths}, LITERT
    )
