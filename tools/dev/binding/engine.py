"""Contexts, models and runners."""

import ctypes
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import structs
from .frames import Frame, Pixels, as_frame, feed_options, matrix
from .library import Handle, api, check

Array = NDArray[Any]

# Contexts' threads may log until the last runner closes, so callbacks are never freed.
LOG_CALLBACKS: list[object] = []


def listed(getter: Any, handle: Any) -> Iterator[Any]:
    """The structs of a function that takes an index and gives NULL past the last."""
    pointers = (getter(handle, index) for index in itertools.count())
    return (pointer.contents for pointer in itertools.takewhile(bool, pointers))


def figure_array(figures: Mapping[str, float]) -> ctypes.Array[structs.Figure]:
    pairs = [structs.Figure(name.encode(), value) for name, value in figures.items()]
    return (structs.Figure * len(pairs))(*pairs)


def shape_array(shape: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(shape))(*shape)


def view(address: int | None, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """An array over the library's memory."""
    size = int(np.prod(shape)) * dtype.itemsize
    if not address or not size:
        return np.zeros(shape, dtype)

    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


class Declaration(NamedTuple):
    """A model's input or output. An open dimension is -1; an undeclared shape or type is None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int, ...] | None


def declaration(tensor: structs.Tensor) -> Declaration:
    fields = structs.record(tensor)
    dtype = np.dtype(api.type_name(tensor.type).decode()) if api.type_size(tensor.type) else None
    return Declaration(fields.name, dtype, fields.shape if tensor.rank >= 0 else None)


class Context(Handle):
    """`options` are members of apunn_context_options. `log` collects (level, message) pairs."""

    def __init__(self, **options: Any) -> None:
        log: list[tuple[str, str]] = []
        self.log = log

        def collect(_user: int, level: int, message: bytes) -> None:
            log.append((structs.ENUMS["log_level"][level], message.decode(errors="replace")))

        LOG_CALLBACKS.append(structs.LogCallback(collect))
        options = {"log": LOG_CALLBACKS[-1], **options}
        struct = structs.with_defaults(structs.ContextOptions, api.context_defaults, options)
        self.acquire(api.context_open, api.context_close, struct)

    def wait(self) -> None:
        check(api.context_wait(self.handle))

    def probe(self) -> None:
        check(api.context_probe(self.handle))

    def state(self) -> SimpleNamespace:
        state = structs.sized(structs.State)
        check(api.context_state(self.handle, state))
        return structs.record(state)

    def devices(self) -> list[SimpleNamespace]:
        devices = []

        for index in range(api.context_device_count(self.handle)):
            device = structs.sized(structs.Device)
            check(api.context_device(self.handle, index, device))
            devices.append(structs.record(device))

        return devices

    def figures(self, device: int = -1) -> dict[str, float]:
        figures = (structs.Figure * api.context_figures(self.handle, device, None, 0))()
        api.context_figures(self.handle, device, figures, len(figures))
        return {figure.name.decode(): figure.value for figure in figures if figure.name}

    def assume(self, figures: Mapping[str, float]) -> None:
        check(api.context_assume(self.handle, figure_array(figures), len(figures)))


class Model(Handle):
    """`source` is a path, a file's bytes, or an onnx.ModelProto. `overrides` names the optional
    inputs that will be given, after the others."""

    def __init__(self, source: Any, name: str = "model", overrides: Sequence[str] = ()) -> None:
        if isinstance(source, str | Path):
            path, data = os.fsencode(source), None
        else:
            path = name.encode()
            data = source if isinstance(source, bytes) else source.SerializeToString()

        if overrides:
            options = structs.with_defaults(structs.ModelOptions, api.model_defaults, {})
            options.bytes, options.byte_count = data, len(data or b"")
            options.overrides = (ctypes.c_char_p * len(overrides))(*map(str.encode, overrides))
            options.override_count = len(overrides)
            self.acquire(api.model_load_with, api.model_close, path, options)
        elif data is None:
            self.acquire(api.model_load, api.model_close, path)
        else:
            self.acquire(api.model_load_memory, api.model_close, data, len(data), path)

        self.inputs = [declaration(tensor) for tensor in listed(api.model_input, self.handle)]
        self.outputs = [declaration(tensor) for tensor in listed(api.model_output, self.handle)]

    @property
    def optional_inputs(self) -> list[Declaration]:
        return [declaration(tensor) for tensor in listed(api.model_optional_input, self.handle)]

    def normalization(self, index: int = 0) -> SimpleNamespace | None:
        found = api.model_normalization(self.handle, index)
        return structs.record(found[0]) if found else None

    def scores(self, index: int = 0) -> str:
        return structs.ENUMS["scores"][int(api.model_scores(self.handle, index))]


class Runner(Handle):
    """Runs one model in one context."""

    def __init__(self, context: Context, model: Model) -> None:
        self.acquire(api.runner_open, api.runner_close, context.handle, model.handle)
        self.inputs = model.inputs
        self.lent: dict[tuple[int, int], object] = {}

    @classmethod
    def borrowed(cls, handle: int) -> "Runner":
        """One that belongs to a detector or the like, for its plan, pins and counters."""
        runner = cls.__new__(cls)
        runner.handle = ctypes.c_void_p(handle)
        return runner

    def set_input(self, index: int, array: Array) -> None:
        array = np.asarray(array, order="C")
        if index < len(self.inputs) and array.dtype != self.inputs[index].dtype:
            raise TypeError(f"{self.inputs[index]} cannot take {array.dtype}")

        shape = shape_array(array.shape)
        check(api.runner_set_input(self.handle, index, shape, array.ndim, array.ctypes.data))
        self.lent[index, 0] = array

    def set_inputs(self, *inputs: Array | Mapping[str, Array]) -> None:
        """Takes arrays in the graph's order, or one mapping by name."""
        names = [declared.name for declared in self.inputs]

        for index, given in enumerate(inputs):
            if isinstance(given, Mapping):
                for name, array in given.items():
                    self.set_input(names.index(name), array)
            else:
                self.set_input(index, given)

    def input_memory(self, index: int, shape: Sequence[int]) -> Array:
        data = ctypes.c_void_p()
        check(api.runner_input_memory(self.handle, index, shape_array(shape), len(shape), data))
        return view(data.value, shape, np.dtype(self.inputs[index].dtype))

    def set_frame(self, frame: Frame | Pixels, index: int = 0, slot: int = 0, **feed: Any) -> Array:
        """Returns the 2×3 transform from the input's pixels to the frame's."""
        frame = as_frame(frame)
        options = feed_options(**feed)
        to_frame = structs.Transform()

        check(api.runner_set_frame(self.handle, index, slot, frame.struct, options, to_frame))
        self.lent[index, slot] = frame
        return matrix(to_frame)

    def execute(self) -> None:
        """Runs on the inputs that were set, and leaves the outputs in the runner."""
        check(api.runner_run(self.handle))

    def outputs(self) -> list[Array]:
        """Copies of the latest run's outputs."""
        arrays = []

        for tensor in listed(api.runner_output, self.handle):
            _, dtype, shape = declaration(tensor)
            arrays.append(view(tensor.data, shape or (), np.dtype(dtype)).copy())

        return arrays

    def run(self, *inputs: Array | Mapping[str, Array]) -> list[Array]:
        self.set_inputs(*inputs)
        self.execute()
        return self.outputs()

    @staticmethod
    def run_all(runners: Sequence["Runner"]) -> None:
        handles = (ctypes.c_void_p * len(runners))(*(runner.handle for runner in runners))
        check(api.runner_run_all(handles, len(runners)))

    def cancel(self) -> None:
        api.runner_cancel(self.handle)

    def layers(self) -> list[SimpleNamespace]:
        return [structs.record(layer) for layer in listed(api.runner_layer, self.handle)]

    def pin(self, layer: str, backend: str) -> None:
        check(api.runner_pin(self.handle, layer.encode(), structs.ENUMS["backend"].index(backend)))

    def simulate(self, figures: Mapping[str, float]) -> None:
        check(api.runner_simulate(self.handle, figure_array(figures), len(figures)))

    def profile(self, on: bool = True) -> None:
        api.runner_profile(self.handle, on)

    def spans(self) -> list[SimpleNamespace]:
        return [structs.record(span) for span in listed(api.runner_span, self.handle)]

    def counters(self) -> SimpleNamespace:
        counters = structs.sized(structs.Counters)
        check(api.runner_counters(self.handle, counters))
        return structs.record(counters)
