"""Reads float32 weights from PyTorch's old file format, without PyTorch.

A file is five pickles (magic number, version, system, the tensors, the order of their storages)
and then each storage: a 64-bit count and the elements. A tensor is a strided view of a storage.
"""

import collections
import io
import math
import pickle
from typing import Any, NamedTuple

from .catalogue import FetchError

MAGIC = 0x1950A86A20F9469CFC6C
ELEMENT_BYTES = 4


class View(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def gather(self, storage: bytes) -> bytes:
        """The elements in row-major order."""
        size = math.prod(self.shape) * ELEMENT_BYTES
        if size > len(storage):
            raise FetchError("a tensor is larger than its storage")

        positions = [self.offset]
        for length, stride in zip(self.shape, self.strides, strict=True):
            positions = [start + step * stride for start in positions for step in range(length)]

        if not all(0 <= at < len(storage) // ELEMENT_BYTES for at in positions):
            raise FetchError("a tensor reaches outside its storage")
        return b"".join(storage[at * ELEMENT_BYTES : (at + 1) * ELEMENT_BYTES] for at in positions)


class WeightsUnpickler(pickle.Unpickler):
    """Knows the three names that plain weights need, so that a file can call nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        known = {
            "collections.OrderedDict": collections.OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *arguments: View(*arguments[:4]),
            "torch.FloatStorage": "float32",
        }
        if f"{module}.{name}" not in known:
            raise FetchError(f"the weights refer to {module}.{name}, which is not allowed")
        return known[f"{module}.{name}"]

    def persistent_load(self, identity: Any) -> Any:
        _tag, _kind, key, *_ = identity
        return key


class TorchWeights:
    """Called with a weight's name and expected shape, gives its row-major data."""

    def __init__(self, data: bytes) -> None:
        stream = io.BytesIO(data)

        try:
            magic, _, _, self.views, order = (WeightsUnpickler(stream).load() for _ in range(5))
        except (EOFError, TypeError, ValueError, pickle.UnpicklingError) as error:
            raise FetchError(f"not weights in PyTorch's old format ({error})") from error
        if magic != MAGIC:
            raise FetchError("not weights in PyTorch's old format")

        self.storages = {}
        for key in order:
            size = int.from_bytes(stream.read(8), "little") * ELEMENT_BYTES
            self.storages[key] = stream.read(min(size, len(data)))

    def __call__(self, name: str, shape: tuple[int, ...]) -> bytes:
        view = self.views.get(name)
        if not isinstance(view, View) or view.shape != shape:
            raise FetchError(f"the weights have no {name} of shape {shape}")
        return view.gather(self.storages.get(view.storage, b""))
