"""Trackers."""

from __future__ import annotations

import ctypes
import itertools
import time
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from . import _structs as structs
from ._boxes import Box, Point
from ._context import Context
from ._faces import FaceModel, Pose, copy_face, open_for_faces, plans_inside
from ._frames import Image, lend
from ._handle import Handle, Pointer
from ._knowing import Embedder, Gallery
from ._library import api, check
from ._options import TrackOptions
from ._runner import Plan

if TYPE_CHECKING:
    from typing_extensions import Unpack


class TrackedFace(NamedTuple):
    """A Face with an `id` that lasts while the person stays, and is never used again.

    `arrived` is true in its first frame, and `best_view` when this is the frame to embed. `person`
    and `similarity` come from Tracker.identify, and `recognized` is true when `person` is new.
    """

    id: int
    box: Box
    score: float
    landmarks: list[Point]
    pose: Pose
    quality: float
    arrived: bool
    best_view: bool
    person: Hashable | None
    similarity: float
    recognized: bool


class Tracker(Handle):
    """Follows the faces in one camera's frames, at a fraction of the cost of detecting them.

    `model` and the options are as for a Detector.
    """

    def __init__(
        self,
        model: FaceModel = None,
        context: Context | None = None,
        **options: Unpack[TrackOptions],
    ) -> None:
        self._options = structs.Settings(TrackOptions, api.track_defaults, options)
        self._people: Mapping[int, Hashable] = {}
        self._pointer = open_for_faces("tracker", model, context)

    def track(
        self, image: Image, seconds: float | None = None, **options: Unpack[TrackOptions]
    ) -> list[TrackedFace]:
        """The faces in the next frame. `seconds` is its time on any clock, and by default now."""
        frame, _pixels = lend(image)
        seconds = time.monotonic() if seconds is None else seconds

        with self._handle as tracker:
            count = ctypes.c_size_t()
            check(api.track(tracker, frame, seconds, self._options.updated(options), count))
            return self._faces(tracker)

    def identify(self, image: Image, embedder: Embedder, gallery: Gallery) -> list[TrackedFace]:
        """The same faces with names. Call it after each `track`, with the same frame."""
        if not isinstance(embedder, Embedder) or not isinstance(gallery, Gallery):
            raise TypeError("identify takes an Embedder and a Gallery")
        frame, _pixels = lend(image)
        options = embedder._struct({})

        with self._handle as tracker, embedder._handle as network:
            self._people = gallery._people
            check(api.tracker_identify(tracker, frame, network, options, gallery._struct))
            return self._faces(tracker)

    def _faces(self, tracker: Pointer) -> list[TrackedFace]:
        faces: list[TrackedFace] = []

        while pointer := api.tracker_face(tracker, len(faces)):
            each = pointer[0]
            events = bool(each.arrived), bool(each.best_view)
            name = self._people.get(each.person), each.similarity, bool(each.recognized)
            faces.append(TrackedFace._make((each.id, *copy_face(each.face), *events, *name)))

        return faces

    def faces(self) -> list[TrackedFace]:
        """The faces of the latest frame."""
        with self._handle as tracker:
            return self._faces(tracker)

    def left(self) -> list[int]:
        """The ids of those who have left with the latest frame."""
        with self._handle as tracker:
            ids = (api.tracker_left(tracker, index) for index in itertools.count())
            return list(itertools.takewhile(bool, ids))

    def reset(self) -> None:
        """For a cut or a seek: everybody leaves with the next frame."""
        with self._handle as tracker:
            api.tracker_reset(tracker)

    def runners(self) -> list[Plan]:
        """The plans and counters of its networks."""
        tracker = self._handle
        return plans_inside(tracker, api.tracker_detector(tracker))
