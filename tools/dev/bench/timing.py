"""Interleaved timing: contestants take short turns, so that a noisy machine slows all alike."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Call = Callable[[], object]
Key = TypeVar("Key")

ROUNDS = 9
TURN_SECONDS = 0.03


def time_once(call: Call) -> float:
    """In milliseconds, as are all times here."""
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def take_turn(call: Call, seconds: float = TURN_SECONDS) -> float:
    """The median time of a call, after an untimed one that refills the caches and wakes threads."""
    call()
    deadline = time.perf_counter() + seconds
    times = [time_once(call)]

    while time.perf_counter() < deadline:
        times.append(time_once(call))

    return statistics.median(times)


def alternate(turns: Mapping[Key, Callable[[], float]], rounds: int = ROUNDS) -> dict[Key, float]:
    """The median of the times that each turn reports. Each round starts one contestant later."""
    keys = list(turns)
    times: dict[Key, list[float]] = {key: [] for key in keys}

    for first in range(rounds):
        for index in range(len(keys)):
            key = keys[(first + index) % len(keys)]
            times[key].append(turns[key]())

    return {key: statistics.median(times[key]) for key in keys}


def interleave(
    calls: Mapping[Key, Call], rounds: int = ROUNDS, seconds: float = TURN_SECONDS
) -> dict[Key, float]:
    """The time of each call, for contestants that can share a process."""
    turns = {key: functools.partial(take_turn, call, seconds) for key, call in calls.items()}
    return alternate(turns, rounds)
