"""Steers the OpenCL test layer (tests/support/opencl_layer/rig.h) from inside a rig's process."""

import contextlib
import ctypes
import itertools
from collections import Counter
from collections.abc import Iterator
from ctypes import c_char_p, c_double, c_long, c_ulong

from .catalogue import LAYER

OUT_OF_RESOURCES = -5


class Layer:
    """As a context manager, it ends every fault on leaving."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(str(LAYER))
        self.library.rig_count.restype = c_long
        self.library.rig_complaints.restype = c_long
        self.library.rig_spins.restype = c_long
        self.library.rig_longest_submission_ms.restype = c_double
        self.library.rig_function.restype = c_char_p
        self.library.rig_struck.restype = c_char_p

    def functions(self) -> list[str]:
        names = map(self.library.rig_function, itertools.count())
        return [name.decode() for name in itertools.takewhile(bool, names)]

    def count(self, function: str | None = None) -> int:
        count = int(self.library.rig_count(function and function.encode()))
        if count < 0:
            raise KeyError(f"the layer does not count {function}")
        return count

    @contextlib.contextmanager
    def counting(self, *functions: str) -> Iterator[Counter[str]]:
        """Gives a counter that, after the block, holds those of the functions that it called."""
        calls: Counter[str] = Counter()
        before = {function: self.count(function) for function in functions}
        yield calls
        calls += Counter({function: self.count(function) - before[function] for function in before})

    def complaints(self) -> int:
        return int(self.library.rig_complaints())

    def fail_calls(self, first: int, count: int = 1, function: str = "") -> None:
        self.library.rig_fail_calls(
            function.encode(), c_long(first), c_long(count), OUT_OF_RESOURCES
        )

    def hold_call(self, number: int, function: str = "") -> None:
        self.library.rig_hold_call(function.encode(), c_long(number))

    def spin_in_waits(self, microseconds: int) -> None:
        self.library.rig_spin_in_waits(c_long(microseconds))

    def spins(self) -> int:
        return int(self.library.rig_spins())

    def slow_memory(self, flags: int, microseconds: int) -> None:
        self.library.rig_slow_memory(c_ulong(flags), c_long(microseconds))

    def slow_device(self, index: int, microseconds: int) -> None:
        self.library.rig_slow_device(index, c_long(microseconds))

    def longest_submission_ms(self) -> float:
        return float(self.library.rig_longest_submission_ms())

    def hang_launch(self, number: int) -> None:
        self.library.rig_hang_launch(c_long(number))

    def start_late(self) -> None:
        self.library.rig_start_late()

    def lose_device(self, number: int) -> None:
        self.library.rig_lose_device(c_long(number))

    def corrupt(self, kernel: str = "") -> None:
        self.library.rig_corrupt(kernel.encode())

    def struck(self) -> str | None:
        name = self.library.rig_struck()
        return name.decode() if name else None

    def reset(self) -> None:
        self.library.rig_reset()

    def __enter__(self) -> "Layer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.reset()
