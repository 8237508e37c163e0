"""Embedders, and galleries of known people."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Hashable, Iterable, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _structs as structs
from ._context import Context, context_pointer
from ._description import EMBED_WHOLE, describe_for, say_defaults
from ._faces import Face
from ._frames import Image, Pixels, blank_picture, lend
from ._handle import Handle, Pointer
from ._library import api, check
from ._model import Source, as_model
from ._options import EmbedOptions, GalleryOptions, Preprocessing, TemplateOptions
from ._runner import Plan, copied, plan_inside

if TYPE_CHECKING:
    from typing_extensions import Unpack

Vector = NDArray[np.float32]


def landmarks_of(face: Face | ArrayLike) -> ctypes.Array[structs.Point]:
    return structs.five_points(getattr(face, "landmarks", face))


def align(
    image: Image, face: Face | ArrayLike, side: int = 112, **options: Unpack[TemplateOptions]
) -> Pixels:
    """A face as an embedder sees it, in RGB. `face` is a Face or its five landmarks."""
    members = {**structs.allowed(options, TemplateOptions), "side": side}
    struct = structs.with_defaults(structs.EmbedOptions, api.embed_defaults, members)
    pixels = blank_picture(struct.side, struct.height or struct.side)

    frame, _pixels = lend(image)
    check(api.face_align_as(frame, landmarks_of(face), struct, pixels.ctypes.data, 0))
    return pixels


class Embedder(Handle):
    """Turns a face into a unit vector. The dot product of two is their cosine similarity."""

    def __init__(
        self, model: Source, context: Context | None = None, **options: Unpack[EmbedOptions]
    ) -> None:
        self._options = structs.allowed(options, EmbedOptions)
        loaded = as_model(model)
        arguments = context_pointer(context), loaded._handle
        self._pointer = Pointer(api.embedder_open, api.embedder_close, *arguments)
        self._whole = describe_for(EMBED_WHOLE, loaded, options)

    def defaults(self) -> SimpleNamespace:
        """The size and preprocessing that are chosen for this model."""
        fill = functools.partial(api.embedder_defaults, self._handle)
        chosen = structs.record(structs.with_defaults(structs.EmbedOptions, fill, {}))
        del chosen.automatic, chosen.points
        return chosen

    def _struct(self, options: Mapping[str, Any], whole: bool = False) -> structs.EmbedOptions:
        members = {**self._options, **structs.allowed(options, EmbedOptions)}
        if any(name in members for name in Preprocessing.__annotations__):
            chosen = self._whole if whole else self.defaults()
            usual = {"order": chosen.order, "mean": chosen.mean, "scale": chosen.scale}
            members = {**usual, **members, "automatic": 0}
        return structs.with_defaults(structs.EmbedOptions, api.embed_defaults, members)

    def embed(
        self, image: Image, face: Face | ArrayLike, **options: Unpack[EmbedOptions]
    ) -> Vector:
        """The vector of one face in a picture. `face` is a Face or its five landmarks."""
        return self._embed(api.embed, image, landmarks_of(face), self._struct(options))

    def embed_whole(self, image: Image, **options: Unpack[EmbedOptions]) -> Vector:
        """The vector of the whole picture."""
        if not {"mean", "scale"} <= options.keys():
            say_defaults(self._whole)
            self._whole.defaults_taken = None
        return self._embed(api.embed_whole, image, self._struct(options, whole=True))

    def _embed(self, function: Any, image: Image, *arguments: Any) -> Vector:
        frame, _pixels = lend(image)
        address, length = ctypes.c_void_p(), ctypes.c_size_t()

        with self._handle as embedder:
            check(function(embedder, frame, *arguments, address, length))
            return copied(address.value, [length.value], np.dtype(np.float32))

    def runner(self) -> Plan:
        """The plan and counters of its network."""
        embedder = self._handle
        return plan_inside(embedder, api.embedder_runner(embedder))


class Match(NamedTuple):
    """`person` is None for a stranger, a close call or a poor view."""

    person: Hashable | None
    similarity: float


class Gallery:
    """Known people. `vectors` has a row for each of `people`, which are names or any other keys.

    A person may be there several times.
    """

    def __init__(
        self, vectors: ArrayLike, people: Iterable[Hashable], **options: Unpack[GalleryOptions]
    ) -> None:
        numbers: dict[Hashable, int] = {}
        owners = np.array([numbers.setdefault(person, len(numbers)) for person in people], np.intc)
        rows = np.array(vectors, np.float32, order="C", ndmin=2)
        if rows.ndim != 2 or (len(rows) != len(owners) and rows.size + owners.size):
            raise ValueError(f"{len(owners)} people do not fit vectors of shape {rows.shape}")

        limits = structs.allowed(options, GalleryOptions)
        struct = structs.with_defaults(structs.Gallery, api.gallery_defaults, limits)
        struct.vectors, struct.people = rows.ctypes.data, owners.ctypes.data
        struct.count, struct.length = len(owners), rows.shape[1]
        struct.arrays = rows, owners
        self._struct, self._people = struct, dict(enumerate(numbers))

    def __reduce__(self) -> Any:
        raise TypeError("a Gallery cannot be copied or pickled: keep the vectors instead")

    def match(self, embedding: ArrayLike, quality: float = 1) -> Match:
        """Who has this vector, seen in a view of this quality."""
        vector = np.array(embedding, np.float32, order="C")
        person, similarity = ctypes.c_int(), ctypes.c_float()
        address = vector.ctypes.data

        check(api.gallery_match(self._struct, address, vector.size, quality, person, similarity))
        return Match(self._people.get(person.value), similarity.value)
