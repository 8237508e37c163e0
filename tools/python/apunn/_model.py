"""Finding and loading models."""

import ctypes
import os
import pathlib
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import _structs as structs
from ._handle import Handle, Pointer, listed
from ._library import api, check
from ._options import Path


class Message(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


class Declaration(NamedTuple):
    """A model's input or output. An open dimension is -1; an undeclared shape or type is None.

    A quantised one stands for (element - zero_point) * scale, and any other has a scale of 0.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int, ...] | None
    scale: float = 0
    zero_point: int = 0


DTYPES = {kind: np.dtype(api.type_name(kind).decode()) for kind in range(32) if api.type_size(kind)}


def text(stored: bytes) -> str:
    return stored.decode(errors="replace")


def declaration(tensor: structs.Tensor) -> Declaration:
    shape = tuple(tensor.shape[: tensor.rank]) if tensor.rank >= 0 else None
    dtype = DTYPES.get(tensor.type)
    return Declaration(text(tensor.name), dtype, shape, tensor.scale, tensor.zero_point)


def find_model(name: Path | None = None) -> pathlib.Path:
    """The path of a fetched model, or by default of the face detector. A path is left as it is."""
    path = ctypes.create_string_buffer(4096)
    check(api.model_find(None if name is None else structs.c_text(name), path, len(path)))
    return pathlib.Path(os.fsdecode(path.value))


class Model(Handle):
    """An ONNX or TFLite network, which any number of runners and threads can share.

    `source` is a path, a fetched model's name, a file's bytes or an onnx.ModelProto. `name` stands
    for the last two in messages. `overrides` names optional inputs that will be given after the
    others.
    """

    def __init__(
        self, source: Path | bytes | Message, name: str = "model", overrides: Sequence[str] = ()
    ) -> None:
        options = structs.with_defaults(structs.ModelOptions, api.model_defaults, {})
        names = [structs.c_text(override) for override in overrides]
        options.overrides = (ctypes.c_char_p * len(names))(*names)
        options.override_count = len(names)

        if isinstance(source, str | os.PathLike):
            path = structs.c_text(find_model(source) if isinstance(source, str) else source)
        elif source is None:
            raise TypeError("a model is needed: a path, a fetched model's name or a file's bytes")
        else:
            data = source.SerializeToString() if hasattr(source, "SerializeToString") else source
            data = data if type(data) is bytes else memoryview(data).tobytes()
            options.bytes, options.byte_count = data, len(data)
            path = structs.c_text(name)

        self._pointer = Pointer(api.model_load_with, api.model_close, path, options)

    def _declarations(self, getter: Any) -> list[Declaration]:
        model = self._handle
        return [declaration(tensor) for tensor in listed(getter, model)]

    @property
    def inputs(self) -> list[Declaration]:
        """What each run must be given, in the file's order."""
        return self._declarations(api.model_input)

    @property
    def outputs(self) -> list[Declaration]:
        """What each run gives, in the file's order."""
        return self._declarations(api.model_output)

    @property
    def optional_inputs(self) -> list[Declaration]:
        """The inputs that have a default in the file."""
        return self._declarations(api.model_optional_input)

    @property
    def format(self) -> str:
        """Either "onnx" or "tflite"."""
        return text(api.model_format(self._handle))

    @property
    def metadata(self) -> dict[str, str]:
        """What the file says about itself."""
        model = self._handle
        return {text(each.key): text(each.value) for each in listed(api.model_metadata, model)}

    @property
    def operators(self) -> dict[str, int]:
        """How often the file uses each operator."""
        model = self._handle
        return {text(each.name): each.count for each in listed(api.model_operator, model)}

    def normalization(self, index: int = 0) -> SimpleNamespace | None:
        """The `mean` and `scale` that the graph itself applies to an input, if any."""
        model = self._handle
        found = api.model_normalization(model, index)
        return structs.record(found[0]) if found else None

    def scores(self, index: int = 0) -> str:
        """What the graph shows an output to be, such as "probabilities", or else "auto"."""
        return structs.ENUMS["scores"][int(api.model_scores(self._handle, index))]


Source = Model | Path | bytes | Message


def as_model(source: Source) -> Model:
    return source if isinstance(source, Model) else Model(source)
