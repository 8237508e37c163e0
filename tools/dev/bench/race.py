"""One race: workers get the same job, their outputs are checked, and then they take turns."""

import ctypes
import dataclasses
import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from . import timing
from .inputs import WORK
from .peers import APUNN, LITERT, ONNXRUNTIME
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


def lead(times: Mapping[str, float]) -> float | None:
    """How many times as fast apunn is as the fastest of the others."""
    others = [time for name, time in times.items() if name != APUNN.name]
    return min(others) / times[APUNN.name] if others and APUNN.name in times else None


def progress(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def peak_gflops() -> float:
    """The best that a core can do, so noise is dropped rather than shared."""
    function = ctypes.CDLL(str(WORK / "peak.so")).apn_peak_work
    function.restype = ctypes.c_double
    work = functools.partial(function, PEAK_STEPS)
    return float(work() / min(timing.time_once(work) for _ in range(100)) / 1e6)


def check_outputs(
    actual: list[Array], expected: list[Array], tolerance: float, other: list[Array] | None = None
) -> None:
    """Peers drop or add axes of length 1, so only the elements are compared.

    Rounding makes right answers of a quantised model differ. `other` is a second right one, and the
    mean distance may be three times its own, plus one step.
    """
    if [each.size for each in actual] != [each.size for each in expected]:
        raise WorkerError("its outputs have other sizes than the reference's")

    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        right = theirs.ravel().astype(np.float64)
        errors = np.abs(ours.ravel() - right)
        if other:
            step = 1 if theirs.dtype.kind in "iu" else np.ptp(right) / 255
            error, allowed = errors.mean(), 3 * np.abs(other[index].ravel() - right).mean() + step
        else:
            error, allowed = errors.max(initial=0), tolerance * np.abs(right).max(initial=0)

        if not error <= allowed + 1e-6:
            raise WorkerError(f"its outputs differ from the reference's by {error:.2g}")


def qualify(workers: Mapping[str, Worker], job: Job, notes: list[str]) -> dict[str, Worker]:
    """Prepares the workers, and keeps those that agree with the file format's own engine."""
    reference = LITERT if job.model.suffix == ".tflite" else ONNXRUNTIME
    alone = dataclasses.replace(job, threads=1)
    expected = reference.open(alone, True).results()
    other = reference.open(alone, False).results() if job.quantized else None
    qualified = {}

    for name, worker in workers.items():
        try:
            tolerance = OWN_TOLERANCE if name == APUNN.name else PEER_TOLERANCE
            check_outputs(worker.call("prepare", job), expected, tolerance, other)
            qualified[name] = worker
        except WorkerError as error:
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

    if first:
        result.first_times = take_turns(qualified, "first_result", min(rounds, 5))
    return result
