"""Detectors, classifiers and embedders."""

import ctypes
import functools
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import structs
from .engine import Context, Model, Runner, listed
from .frames import Frame, Pixels, as_frame
from .library import Handle, api, check

Points = Sequence[Sequence[float]]


class Face(NamedTuple):
    box: tuple[float, float, float, float]
    score: float
    landmarks: list[tuple[float, float]]
    pose: tuple[float, float, float] = (0, 0, 0)
    quality: float = 0


def copy_face(face: structs.Face) -> Face:
    box = face.box
    landmarks = [(point.x, point.y) for point in face.landmarks[: face.landmark_count]]
    pose = (face.pose.yaw, face.pose.pitch, face.pose.roll)
    return Face((box.x, box.y, box.width, box.height), face.score, landmarks, pose, face.quality)


def five_points(landmarks: Points) -> ctypes.Array[structs.Point]:
    return (structs.Point * 5)(*(structs.Point(*point) for point in landmarks))


def embed_options(points: Points | None = None, **options: Any) -> structs.EmbedOptions:
    struct = structs.with_defaults(structs.EmbedOptions, api.embed_defaults, options)
    if points is not None:
        struct.points = five_points(points)
    return struct


def encoded(name: str | Path | None) -> bytes | None:
    return None if name is None else os.fsencode(name)


def find_model(name: str | Path | None = None) -> Path:
    path = ctypes.create_string_buffer(4096)
    check(api.model_find(encoded(name), path, len(path)))
    return Path(os.fsdecode(path.value))


def overlap(first: Sequence[float], second: Sequence[float]) -> float:
    return float(api.box_overlap(structs.Box(*first), structs.Box(*second)))


def nms(boxes: ArrayLike, scores: ArrayLike, most_overlap: float) -> list[int]:
    boxes = np.ascontiguousarray(boxes, np.float32)
    scores = np.ascontiguousarray(scores, np.float32)
    kept = (ctypes.c_size_t * len(scores))()

    count = api.nms(boxes.ctypes.data, scores.ctypes.data, len(scores), most_overlap, kept)
    return list(kept[:count])


def align(frame: Frame | Pixels, landmarks: Points, side: int = 112) -> Pixels:
    frame = as_frame(frame)
    pixels = np.zeros((side, side, 3), np.uint8)
    check(api.face_align(frame.struct, five_points(landmarks), side, pixels.ctypes.data, side * 3))
    return pixels


def align_as(frame: Frame | Pixels, landmarks: Points, **options: Any) -> Pixels:
    frame = as_frame(frame)
    struct = embed_options(**options)
    width = struct.side or 112
    pixels = np.zeros((struct.height or width, width, 3), np.uint8)
    check(api.face_align_as(frame.struct, five_points(landmarks), struct, pixels.ctypes.data, 0))
    return pixels


class Detector(Handle):
    """`model` is a name, a path, or a list of loaded models."""

    def __init__(self, context: Context, model: str | Path | Sequence[Model] | None = None) -> None:
        if model is None or isinstance(model, str | Path):
            self.acquire(api.detector_open, api.detector_close, context.handle, encoded(model))
        else:
            handles = (ctypes.c_void_p * len(model))(*(each.handle for each in model))
            self.acquire(
                api.detector_open_models, api.detector_close, context.handle, handles, len(model)
            )

        self.family: str = api.detector_family(self.handle).decode()

    def detect(self, frame: Frame | Pixels, **options: Any) -> list[Face]:
        frame = as_frame(frame)
        struct = structs.with_defaults(structs.DetectOptions, api.detect_defaults, options)

        check(api.detect(self.handle, frame.struct, struct, ctypes.c_size_t()))
        return self.faces()

    def detect_any_rotation(self, frame: Frame | Pixels, **options: Any) -> tuple[int, list[Face]]:
        frame = as_frame(frame)
        struct = structs.with_defaults(structs.DetectOptions, api.detect_defaults, options)
        rotation = ctypes.c_int()

        check(
            api.detect_any_rotation(self.handle, frame.struct, struct, rotation, ctypes.c_size_t())
        )
        return rotation.value, self.faces()

    def faces(self) -> list[Face]:
        faces = (api.detector_face(self.handle, index) for index in itertools.count())
        return [copy_face(face[0]) for face in itertools.takewhile(bool, faces)]

    def cancel(self) -> None:
        api.detector_cancel(self.handle)

    def runners(self) -> list[Runner]:
        handles = (api.detector_runner(self.handle, index) for index in itertools.count())
        return [Runner.borrowed(handle) for handle in itertools.takewhile(bool, handles)]


class Classifier(Handle):
    def __init__(self, context: Context, model: Model) -> None:
        self.acquire(api.classifier_open, api.classifier_close, context.handle, model.handle)

    def defaults(self) -> SimpleNamespace:
        fill = functools.partial(api.classifier_defaults, self.handle)
        return structs.record(structs.with_defaults(structs.ClassifyOptions, fill, {}))

    def classify(
        self,
        frame: Frame | Pixels,
        box: Sequence[float] | None = None,
        margin: float = 0,
        **options: Any,
    ) -> list[tuple[int, float]]:
        """The index and score of the best classes, of the whole frame or of a box."""
        frame = as_frame(frame)
        struct = structs.with_defaults(structs.ClassifyOptions, api.classify_defaults, options)

        count = ctypes.c_size_t()
        if box is None:
            check(api.classify(self.handle, frame.struct, struct, count))
        else:
            part = structs.Box(*box)
            check(api.classify_box(self.handle, frame.struct, part, margin, struct, count))
        return [(each.index, each.score) for each in listed(api.classifier_class, self.handle)]

    def runner(self) -> Runner:
        return Runner.borrowed(api.classifier_runner(self.handle))


class Embedder(Handle):
    def __init__(self, context: Context, model: Model) -> None:
        self.acquire(api.embedder_open, api.embedder_close, context.handle, model.handle)

    def defaults(self) -> SimpleNamespace:
        fill = functools.partial(api.embedder_defaults, self.handle)
        return structs.record(structs.with_defaults(structs.EmbedOptions, fill, {}))

    def embed(
        self, frame: Frame | Pixels, landmarks: Points, **options: Any
    ) -> NDArray[np.float32]:
        frame = as_frame(frame)
        struct = embed_options(**options)
        vector = ctypes.POINTER(ctypes.c_float)()
        length = ctypes.c_size_t()

        check(api.embed(self.handle, frame.struct, five_points(landmarks), struct, vector, length))
        return np.array(vector[: length.value], np.float32)

    def runner(self) -> Runner:
        return Runner.borrowed(api.embedder_runner(self.handle))
