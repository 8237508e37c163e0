"""Runs any model on arrays or frames."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _structs as structs
from ._context import Context, context_pointer, figure_array
from ._frames import Image, Matrix, address_of, feed_struct, lend, matrix
from ._handle import Handle, Pointer, listed
from ._library import RUNNER, api, check
from ._model import DTYPES, Declaration, Source, as_model
from ._options import FeedOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

Array = NDArray[Any]
Inputs = ArrayLike | Mapping[str, ArrayLike]


@functools.lru_cache(maxsize=64)
def shape_array(shape: tuple[int, ...]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(shape))(*shape)


def copied(address: int | None, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    array = np.empty(shape, dtype)
    if address and array.size:
        ctypes.memmove(address_of(array.data), address, array.nbytes)
    return array


def converted(array: Array, name: str, dtype: np.dtype[Any] | None) -> Array:
    """For an input. Floats may be rounded, but integers must keep their values."""
    are_integers = dtype is not None and {array.dtype.kind, dtype.kind} <= {"i", "u"}
    if dtype is None or not (are_integers or np.can_cast(array.dtype, dtype, "same_kind")):
        raise TypeError(f"input {name} takes {dtype}, not {array.dtype}")

    copy = array.astype(dtype, "C")
    if are_integers and dtype != array.dtype and not np.array_equal(copy, array):
        raise ValueError(f"input {name} takes {dtype}, which cannot hold these values")
    return copy


class Plan(Handle):
    """Where a network's layers run and how long they take. It keeps its owner's memory alive."""

    _inner: Any = None  # a runner inside the object that is pointed to

    def layers(self) -> list[SimpleNamespace]:
        """The plan of the latest run, each layer with the members of apunn_layer."""
        with self._handle as owner:
            layers = listed(api.runner_layer, self._inner or owner)
            return [structs.record(layer) for layer in layers]

    def pin(self, layer: str, backend: str) -> None:
        """Holds a layer to a backend, or with "auto" releases it."""
        name, value = structs.c_text(layer), structs.enum_value("backend", backend)
        with self._handle as owner:
            check(api.runner_pin(self._inner or owner, name, value))

    def profile(self, on: bool = True) -> None:
        """While on, runs time each layer."""
        with self._handle as owner:
            api.runner_profile(self._inner or owner, on)

    def spans(self) -> list[SimpleNamespace]:
        """What each processor did when, in the latest profiled run."""
        with self._handle as owner:
            spans = listed(api.runner_span, self._inner or owner)
            return [structs.record(span) for span in spans]

    def counters(self) -> SimpleNamespace:
        """The members of apunn_counters."""
        counters = structs.sized(structs.Counters)
        with self._handle as owner:
            check(api.runner_counters(self._inner or owner, counters))
        return structs.record(counters)

    def cancel(self) -> None:
        """Makes a run that another thread is in raise Error soon."""
        owner = self._handle
        api.runner_cancel(self._inner or owner)


def plan_inside(owner: Pointer, runner: Any) -> Plan:
    plan = Plan()
    plan._pointer, plan._inner = owner, runner
    return plan


class RunnerPointer(Pointer):
    """With what the runner has been lent, which must last as long as it may be read."""

    __slots__ = ("declared", "lent", "output_count")

    declared: tuple[Declaration, ...]
    lent: dict[tuple[int, int], object]
    output_count: int

    def position(self, key: int | str) -> int:
        names = [declared.name for declared in self.declared]
        if key in names or key in range(len(names)):
            return names.index(key) if isinstance(key, str) else int(key)
        raise ValueError(f"the model has no input {key!r}: it has {', '.join(names) or 'none'}")

    def lend(self, place: tuple[int, int], memory: object, setter: Any, *arguments: Any) -> None:
        """`place` is an input and a slot. If an exception comes, either loan may be in force."""
        self.lent[place] = memory, self.lent.get(place)
        check(setter(self, place[0], *arguments))
        self.lent[place] = memory

    def set_input(self, index: int, values: ArrayLike) -> None:
        name, dtype, *_ = self.declared[index]
        array = np.asarray(values)
        if dtype is None or array.dtype != dtype or not array.flags.c_contiguous:
            array = converted(array, name, dtype)

        view = array.data
        shape = shape_array(array.shape)
        self.lend((index, 0), view, api.runner_set_input, shape, len(shape), address_of(view))

    def set_inputs(self, inputs: Sequence[Inputs]) -> None:
        for index, given in enumerate(inputs):
            if type(given) is not np.ndarray and isinstance(given, Mapping):
                for name, values in given.items():
                    self.set_input(self.position(name), values)
            else:
                self.set_input(index if index < len(self.declared) else self.position(index), given)

    def outputs(self) -> list[Array]:
        tensors = map(api.runner_output, itertools.repeat(self), range(self.output_count))
        return [
            copied(tensor.data, tensor.shape[: tensor.rank], DTYPES[tensor.type])
            for tensor in (pointer[0] for pointer in tensors if pointer)
        ]


class Runner(Plan):
    """Runs a model in its own layouts and types: Runner("model.onnx").run(x).

    `model` is a Model, or anything that one is made from. Each run may have other sizes.
    """

    def __init__(self, model: Source, context: Context | None = None) -> None:
        self.model = as_model(model)
        arguments = context_pointer(context), self.model._handle
        runner = RunnerPointer(api.runner_open, api.runner_close, *arguments)
        runner.declared = tuple(self.model.inputs)
        runner.output_count = api.model_output_count(arguments[1])
        runner.lent = {}
        self._pointer = runner

    if TYPE_CHECKING:

        @property
        def _handle(self) -> RunnerPointer: ...

    def run(self, *inputs: Inputs) -> list[Array]:
        """Takes arrays in the model's order, or one mapping by name, and gives new arrays.

        With no arguments, it runs on what `set_input` and `set_frame` were given.
        """
        with self._handle as runner:
            runner.set_inputs(inputs)
            check(api.runner_run(runner))
            runner.lent.clear()
            return runner.outputs()

    def set_input(self, key: int | str, values: ArrayLike) -> None:
        """Gives the next run one input, by its position or name. It is read in place then."""
        with self._handle as runner:
            runner.set_input(runner.position(key), values)

    def set_inputs(self, *inputs: Inputs) -> None:
        """Gives the next run its inputs, as `run` takes them."""
        with self._handle as runner:
            runner.set_inputs(inputs)

    def set_frame(
        self, image: Image, key: int | str = 0, slot: int = 0, **options: Unpack[FeedOptions]
    ) -> Matrix:
        """Has the next run convert, resize and normalise a picture into one slot of an input.

        Gives the 2×3 transform from the input's pixels to the picture's.
        """
        frame, pixels = lend(image)
        feed = feed_struct(structs.allowed(options, FeedOptions))
        to_frame = structs.Transform()

        with self._handle as runner:
            place = runner.position(key), ctypes.c_int(slot).value
            runner.lend(place, pixels, api.runner_set_frame, slot, frame, feed, to_frame)
        return matrix(to_frame)

    def execute(self) -> None:
        """Runs on the inputs that were set, and leaves the outputs in the runner."""
        with self._handle as runner:
            check(api.runner_run(runner))
            runner.lent.clear()

    def outputs(self) -> list[Array]:
        """Copies of the latest run's outputs."""
        with self._handle as runner:
            return runner.outputs()

    def simulate(self, figures: Mapping[str, float]) -> None:
        """In place of a run, plans the inputs that were set for a machine with these figures."""
        array = figure_array(figures)
        with self._handle as runner:
            check(api.runner_simulate(runner, array, len(array)))

    @staticmethod
    def run_all(runners: Sequence[Runner]) -> None:
        """Executes several runners of one context at once."""
        pointers = [Runner._own(runner) for runner in runners]
        addresses = [pointer._as_parameter_ for pointer in pointers]

        with contextlib.ExitStack() as taken:
            for pointer in sorted(set(pointers), key=id):
                taken.enter_context(pointer)
            check(api.runner_run_all((RUNNER * len(addresses))(*addresses), len(pointers)))

    def _own(self) -> RunnerPointer:
        if not isinstance(self, Runner):
            raise TypeError(f"a {type(self).__name__} is not a Runner")
        return self._handle
