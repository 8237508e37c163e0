"""One race: workers get the same job, their outputs are checked, and then they take turns."""

import ctypes
import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from . import timing
from .inputs import WORK
from .peers import APUNN, ONNXRUNTIME
from .workers import Array, Job, Worker, WorkerError

# Errors as a share of an output's largest magnitude. The peers get more room, for the sake of
# their large Winograd tiles, though too little for 16-bit arithmetic.
OWN_TOLERANCE = 1e-4
PEER_TOLERANCE = 1e-3

PEAK_STEPS = 500_000


@dataclass
class Result:
    """Milliseconds by contestant. One that failed is in `notes` instead."""

    times: dict[str, float] = field(default_factory=dict)
    first_times: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    peak_gflops: float = 0.0


def lead(times: Mapping[str, float]) -> float | None:
    """How many times as fast apunn is as the fastest of the others."""
    others = [time for name, time in times.items() if name != APUNN.name]
    return min(others) / times[APUNN.name] if others and APUNN.name in times else None


def progress(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


@functools.cache
def peak_work() -> Callable[[], float]:
    function = ctypes.CDLL(str(WORK / "peak.so")).apn_peak_work
    function.restype = ctypes.c_double
    return functools.partial(function, PEAK_STEPS)


def check_outputs(actual: list[Array], expected: list[Array], tolerance: float) -> None:
    """Peers drop or add axes of length 1, so only the elements are compared."""
    if [each.size for each in actual] != [each.size for each in expected]:
        raise WorkerError("its outputs have other sizes than onnxruntime's")

    for ours, theirs in zip(actual, expected, strict=True):
        error = np.abs(ours.ravel() - theirs.ravel()).max()
        if not error <= tolerance * np.abs(theirs).max() + 1e-6:
            raise WorkerError(f"its outputs differ from onnxruntime's by {error:.2g}")


def qualify(workers: Mapping[str, Worker], job: Job, notes: list[str]) -> dict[str, Worker]:
    """Prepares the workers, and keeps those that compute the right answer."""
    expected = ONNXRUNTIME.open(Job(job.model, job.inputs, job.outputs), None).results()
    qualified = {}

    for name, worker in workers.items():
        try:
            tolerance = OWN_TOLERANCE if name == APUNN.name else PEER_TOLERANCE
            check_outputs(worker.call("prepare", job), expected, tolerance)
            qualified[name] = worker
        except WorkerError as error:
            if name == APUNN.name:
                raise WorkerError(f"apunn failed on {job.model}: {error}") from error
            notes.append(f"{name} is left out: {error}")

    return qualified


def take_turns(workers: Mapping[str, Worker], method: str, rounds: int) -> dict[str, float]:
    turns = {name: functools.partial(worker.call, method) for name, worker in workers.items()}
    return timing.alternate(turns, rounds)


def race(workers: Mapping[str, Worker], job: Job, rounds: int, first: bool = False) -> Result:
    """With `first`, also times loading to the first result."""
    result = Result()
    qualified = qualify(workers, job, result.notes)
    result.times = take_turns(qualified, "turn", rounds)

    # A peak is the best that the core can do, so noise is dropped rather than shared.
    work = peak_work()
    fastest = min(timing.time_once(work) for _ in range(20))
    result.peak_gflops = work() / fastest / 1e6

    if first:
        result.first_times = take_turns(qualified, "first_result", min(rounds, 5))
    return result
