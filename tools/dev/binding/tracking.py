"""Trackers, and galleries of known people."""

import ctypes
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import structs
from .engine import Context
from .frames import Frame, Pixels, as_frame
from .library import Handle, api, check
from .vision import Embedder, Face, copy_face, encoded


class Gallery:
    """`vectors` has a row for each of `people`."""

    def __init__(self, vectors: ArrayLike, people: ArrayLike, **limits: float) -> None:
        self.people = np.ascontiguousarray(people, np.intc)
        self.vectors = np.ascontiguousarray(vectors, np.float32)
        count, length = self.vectors.shape
        if self.people.shape != (count,):
            raise ValueError("a gallery takes one person for each vector")

        arrays = {"vectors": self.vectors.ctypes.data, "people": self.people.ctypes.data}
        members = {**arrays, "count": count, "length": length, **limits}
        self.struct = structs.with_defaults(structs.Gallery, api.gallery_defaults, members)

    def match(self, embedding: ArrayLike, quality: float = 1) -> tuple[int | None, float]:
        """The person, if any, and the similarity of the closest vector."""
        vector = np.ascontiguousarray(embedding, np.float32)
        person, similarity = ctypes.c_int(), ctypes.c_float()
        address = vector.ctypes.data

        check(api.gallery_match(self.struct, address, vector.size, quality, person, similarity))
        return None if person.value < 0 else person.value, similarity.value


class Tracked(NamedTuple):
    id: int
    face: Face
    arrived: bool
    best_view: bool
    person: int | None
    similarity: float
    recognized: bool


def copy_tracked(each: structs.TrackedFace) -> Tracked:
    face = copy_face(each.face[0])
    person = None if each.person < 0 else each.person
    arrived, best_view, recognized = map(bool, (each.arrived, each.best_view, each.recognized))
    return Tracked(each.id, face, arrived, best_view, person, each.similarity, recognized)


class Tracker(Handle):
    def __init__(self, context: Context, model: str | Path | None = None) -> None:
        self.acquire(api.tracker_open, api.tracker_close, context.handle, encoded(model))

    def track(self, frame: Frame | Pixels, seconds: float, **options: Any) -> list[Tracked]:
        frame = as_frame(frame)
        struct = structs.with_defaults(structs.TrackOptions, api.track_defaults, options)

        check(api.track(self.handle, frame.struct, seconds, struct, ctypes.c_size_t()))
        return self.faces()

    def identify(self, frame: Frame | Pixels, embedder: Embedder, known: Gallery) -> list[Tracked]:
        frame = as_frame(frame)
        check(api.tracker_identify(self.handle, frame.struct, embedder.handle, None, known.struct))
        return self.faces()

    def faces(self) -> list[Tracked]:
        faces = (api.tracker_face(self.handle, index) for index in itertools.count())
        return [copy_tracked(face[0]) for face in itertools.takewhile(bool, faces)]

    def left(self) -> list[int]:
        ids = (api.tracker_left(self.handle, index) for index in itertools.count())
        return list(itertools.takewhile(bool, ids))

    def reset(self) -> None:
        api.tracker_reset(self.handle)
