"""What apunn takes from the machine: threads, resident memory, and room on disk."""

import argparse
import dataclasses
import subprocess

import apunn
from .. import BUILD
from ..networks import EVERY_NETWORK
from . import inputs, tables
from .cpu_faces import HEIGHT, WIDTH, yunet_and_pixels
from .cpu_networks import HEADLINE, contestants
from .peers import APUNN, PEERS
from .race import progress, take_turns
from .workers import Job, WorkerError, hired, peak_resident_megabytes

PLANNED_THREADS = (2, 4, 8)


def speed_up(job: Job, rounds: int) -> list[object]:
    engines = [dataclasses.replace(APUNN, name=str(threads)) for threads in (1, 2)]

    with hired(engines) as workers:
        for threads, worker in workers.items():
            worker.call("prepare", dataclasses.replace(job, threads=int(threads)))
        times = take_turns(workers, "turn", rounds)

    return [times["1"], times["2"], tables.ratio(times["1"] / times["2"])]


def division(job: Job, threads: int) -> list[object]:
    with apunn.Context(backend="cpu", threads=threads) as context:
        runner = apunn.Runner(apunn.Model(job.model), context)

    with runner:
        runner.run(job.inputs)
        counters = runner.counters()

    shares = [f"{counters.recomputed:.1%}", f"{counters.imbalance:.1%}"]
    return [threads, *shares, counters.arena_bytes / 1e6]


def scaling(options: argparse.Namespace) -> None:
    progress("thread scaling")
    tables.heading("Thread scaling")
    tables.table(
        ["Milliseconds", "1 thread", "2 threads", "Speed-up"],
        [
            [EVERY_NETWORK[name].title, *speed_up(inputs.network_job(name), options.rounds)]
            for name in options.networks or HEADLINE
        ],
    )

    print("How the planner divides YuNet at 640×480, by its own count:\n")
    tables.table(
        ["Threads", "Recomputed", "Busiest thread over the mean", "Arena, MB"],
        [division(inputs.network_job("yunet"), threads) for threads in PLANNED_THREADS],
    )


def command_peak(threads: int, *flags: str) -> float:
    """The command's peak over a stream of frames, read while it waits for another."""
    model, pixels = yunet_and_pixels()
    command = [BUILD / "apunn", "detect", "-m", model, "--json", "--backend", "cpu"]
    command += ["--threads", str(threads), "--size", f"{WIDTH}x{HEIGHT}", "--format", "rgb"]

    with subprocess.Popen(
        [*map(str, command), *flags, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdin and process.stdout
        for _ in range(10):
            process.stdin.write(pixels.tobytes())
            process.stdin.flush()
            if b'"faces"' not in process.stdout.readline():
                raise WorkerError("apunn detect gave no result for a frame")

        return peak_resident_megabytes(process.pid)


def added_memory(options: argparse.Namespace) -> list[list[object]]:
    engines = contestants(options, PEERS)
    job = inputs.network_job("yunet")
    rows: list[list[object]] = []

    with hired(engines) as workers:
        for name, worker in workers.items():
            try:
                megabytes = worker.call("added_memory", job)
            except WorkerError as error:
                megabytes = f"failed: {error}"
            rows.append([f"{name}, added to a Python process by running YuNet", megabytes])

    return rows


def stripped_size() -> float:
    stripped = inputs.WORK / "libapunn-stripped.so"
    subprocess.run(["strip", "-o", stripped, BUILD / "libapunn.so"], check=True)
    return stripped.stat().st_size / 1e6


def memory(options: argparse.Namespace) -> None:
    progress("memory")
    tables.heading("Memory and size", "Peak resident memory, at 640×480.")
    tables.table(
        ["Measure", "MB"],
        [
            ["`apunn detect --native`, whole process, 1 thread", command_peak(1, "--native")],
            ["`apunn detect --native`, whole process, 2 threads", command_peak(2, "--native")],
            ["`apunn detect`, whole process, 2 threads", command_peak(2)],
            *added_memory(options),
            ["`libapunn.so` on disk, stripped", stripped_size()],
        ],
    )
