"""Counts what a run asks of a GPU: submissions on the mock Kalindi, launches on Oclgrind."""

import contextlib
import ctypes
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .catalogue import HELPERS, RIGS, open_context
from .worker import Worker
from apunn import Model, Runner

STEADY_AFTER_RUNS = 20


class Job(NamedTuple):
    """A model on the GPU alone. It is given a tensor of this shape, or a camera's frame, and
    is planned by these figures of a machine, or else by the engine's guesses."""

    model: bytes
    shape: tuple[int, ...]
    as_frame: bool = False
    figures: dict[str, float] | None = None


class Reach(NamedTuple):
    """A range of addresses, which are unique across buffers."""

    buffer: int
    low: int
    high: int


class Executed(NamedTuple):
    """An instruction of LLVM's, and how often the waves of one work-group ran it."""

    times: int
    width: int
    varies: bool
    text: str


class Launch(NamedTuple):
    groups: int
    waves: int  # of each work-group
    loaded: int  # bytes of global memory, each as often as a work-item asks for it
    stored: int
    read: int  # bytes of global memory, each once: the extent of the tensors and weights
    written: int
    instructions: list[Executed]


@contextlib.contextmanager
def frames(job: Job, **options: Any) -> Iterator[Callable[[], None]]:
    """Gives a function that runs the job once."""
    random = np.random.default_rng(0)
    with (
        open_context(backend="gpu", **options) as context,
        Model(job.model) as model,
        Runner(model, context) as runner,
    ):
        if job.figures:
            context.assume(job.figures)

        def run() -> None:
            if job.as_frame:
                height, width = job.shape[2:]
                pixels = random.integers(256, size=(height, width, 3), dtype=np.uint8)
                runner.set_frame(pixels, width=width, height=height)
            else:
                runner.set_input(0, random.random(job.shape, np.float32))
            runner.execute()
            assert runner.counters().gpu_runs and not runner.counters().fallbacks, context.log

        yield run


def submissions_here(job: Job, count: int, **options: Any) -> list[int]:
    total = ctypes.c_long.in_dll(ctypes.CDLL(str(HELPERS / "kalindi.so")), "rig_submissions")
    totals = []
    with frames(job, **options) as run:
        for _ in range(STEADY_AFTER_RUNS + count + 1):
            run()
            totals.append(total.value)
    return [int(each) for each in np.diff(totals[STEADY_AFTER_RUNS:])]


def submissions(job: Job, count: int = 10, **options: Any) -> list[int]:
    """How often Mesa hands commands to the kernel driver in each of some steady runs."""
    with tempfile.TemporaryDirectory() as cache, Worker(RIGS["kalindi"]) as worker:
        return worker.call(submissions_here, job, count, cache_dir=cache, **options)


def hull(reaches: Iterable[Reach]) -> Reach:
    buffers, lows, highs = zip(*reaches, strict=True)
    return Reach(buffers[0], min(lows), max(highs))


def bytes_read(reads: list[Reach], outputs: list[Reach]) -> int:
    """Tensors share buffers, and are told apart by the earlier launches that wrote them."""
    tensors = defaultdict(list)
    for read in reads:
        written = (each for each in reversed(outputs) if each.low <= read.low < each.high)
        tensors[next(written, read.buffer)].append(read)
    return sum(each.high - each.low for each in map(hull, tensors.values()))


def parse_launches(text: str) -> Iterator[Launch]:
    outputs: list[Reach] = []

    for record in text.split("\nlaunch ")[1:]:
        heading, *rest = record.splitlines()
        groups, waves, loaded, stored = map(int, heading.split())
        if not stored:
            continue  # a program that has just been built is launched once on no work

        lines = defaultdict(list)
        for kind, *fields in (line.split(maxsplit=4) for line in rest):
            lines[kind].append(fields)
        reads, writes = ([Reach(*map(int, x)) for x in lines[kind]] for kind in ("reads", "writes"))
        instructions = [
            Executed(int(times), int(width), varies == "1", text)
            for times, width, varies, text in lines["runs"]
        ]

        read, output = bytes_read(reads, outputs), hull(writes)
        outputs.append(output)
        yield Launch(groups, waves, loaded, stored, read, output.high - output.low, instructions)


def launches_here(job: Job, **options: Any) -> list[Launch]:
    path = Path(os.environ["RIG_COUNTS"])
    with frames(job, max_submission_ms=0, **options) as run:
        path.write_text("\n")
        run()
        return list(parse_launches(path.read_text()))


def launches(job: Job, sampled: bool = False, **options: Any) -> list[Launch]:
    """Those of one run. If `sampled`, each runs only its first and last work-group: that is far
    quicker, and leaves all but `loaded` and `stored` as they would be."""
    with tempfile.TemporaryDirectory() as folder:
        rig = RIGS["oclgrind"].with_environment(
            OCLGRIND_PLUGINS=str(HELPERS / "counter.so"),
            OCLGRIND_QUICK=str(int(sampled)),
            APUNN_DRY_RUN=str(int(sampled)),
            OCLGRIND_CONSTANT_MEM_SIZE=str(64 << 20),  # as on Kalindi
            OCLGRIND_DATA_RACES="0",
            RIG_COUNTS=f"{folder}/counts",
        )
        options = {"cache_dir": folder, "gpu_timeout_ms": 3.6e6, **options}
        with Worker(rig) as worker:
            return worker.call(launches_here, job, timeout=3600, **options)
