"""Owns the library's objects, so that no order of calls, threads or deletions can misuse one."""

import itertools
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

from ._library import Error, Status, check

Taken = TypeVar("Taken", bound="Pointer")
Owner = TypeVar("Owner", bound="Handle")


class Pointer:
    """An object of the library, which is closed once nothing refers to it. A call in progress does.

    `with` takes the object for one thread.
    """

    __slots__ = ("_as_parameter_", "busy", "closer", "lock")

    def __init__(self, opener: Any, closer: Any, *arguments: Any) -> None:
        self._as_parameter_ = closer.argtypes[0]()
        self.closer = closer
        self.lock = threading.RLock()
        self.busy = False
        check(opener(*arguments, self._as_parameter_))

    def __enter__(self: Taken) -> Taken:
        # A signal handler or a finaliser could get here in the middle of its own thread's call.
        self.lock.acquire()
        if self.busy:
            self.lock.release()
            raise Error(Status.ARGUMENT, "this thread is already in a call on the same object")
        self.busy = True
        return self

    def __exit__(self, *exception: object) -> None:
        self.busy = False
        self.lock.release()

    def __del__(self) -> None:
        address, self._as_parameter_ = self._as_parameter_, None
        self.closer(address)


class Handle:
    """Lasts until `close`, the end of a `with` block, or the last reference to it."""

    _pointer: Pointer | None = None

    @property
    def _handle(self) -> Pointer:
        pointer = self._pointer
        if pointer is None or not pointer._as_parameter_:
            raise Error(Status.ARGUMENT, f"this {type(self).__name__} is closed")
        return pointer

    def close(self) -> None:
        """Frees the object as soon as no call is using it. Any later call raises Error."""
        self._pointer = None

    def __enter__(self: Owner) -> Owner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled: open another")


def listed(getter: Any, handle: Any) -> Iterator[Any]:
    """The structs of a function that takes an index and gives NULL past the last."""
    pointers = (getter(handle, index) for index in itertools.count())
    return (pointer.contents for pointer in itertools.takewhile(bool, pointers))
