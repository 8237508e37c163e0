"""Contexts, and the one that serves everybody who names none."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING

from . import _log
from . import _structs as structs
from ._handle import Handle, Pointer
from ._library import api, check
from ._options import ContextOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


def figure_array(figures: Mapping[str, float]) -> ctypes.Array[structs.Figure]:
    pairs = [structs.Figure(structs.c_text(name), value) for name, value in figures.items()]
    return (structs.Figure * len(pairs))(*pairs)


class Context(Handle):
    """The threads and the GPU. Make one only to set options, as in Context(threads=2)."""

    def __init__(self, **options: Unpack[ContextOptions]) -> None:
        number, self._log = _log.open_log()
        members = {**structs.allowed(options, ContextOptions), "log": _log.CALLBACK}
        struct = structs.with_defaults(structs.ContextOptions, api.context_defaults, members)
        struct.log_user = number
        self._pointer = Pointer(api.context_open, api.context_close, struct)

    @property
    def log(self) -> list[tuple[str, str]]:
        """The level and text of the latest messages, which also go to the logger "apunn"."""
        _log.deliver()
        return list(self._log)

    def wait(self) -> None:
        """Starts the GPU's warm-up, and waits until it is over."""
        check(api.context_wait(self._handle))

    def probe(self) -> None:
        """Measures the machine afresh."""
        check(api.context_probe(self._handle))

    def state(self) -> SimpleNamespace:
        """The `isa`, `threads`, `gpu` and `device` in use, and the `reason`."""
        state = structs.sized(structs.State)
        check(api.context_state(self._handle, state))
        return structs.record(state)

    def devices(self) -> list[SimpleNamespace]:
        """The OpenCL devices seen so far, each with the members of apunn_device."""
        devices = []

        for index in range(api.context_device_count(self._handle)):
            device = structs.sized(structs.Device)
            check(api.context_device(self._handle, index, device))
            devices.append(structs.record(device))

        return devices

    def figures(self, device: int = -1) -> dict[str, float]:
        """The measured speeds that placement works from."""
        figures = (structs.Figure * api.context_figures(self._handle, device, None, 0))()
        api.context_figures(self._handle, device, figures, len(figures))
        return {figure.name.decode(): figure.value for figure in figures if figure.name}

    def assume(self, figures: Mapping[str, float]) -> None:
        """Makes placement use these figures in place of measured ones."""
        array = figure_array(figures)
        check(api.context_assume(self._handle, array, len(array)))


@functools.cache
def default_context() -> Context:
    """The context of whatever is opened without one. A forked child gets a new one."""
    return Context()


os.register_at_fork(after_in_child=default_context.cache_clear)


def context_pointer(context: Context | None) -> Pointer:
    if context is not None and not isinstance(context, Context):
        raise TypeError(f"context must be a Context, not {type(context).__name__}")
    return (context or default_context())._handle
