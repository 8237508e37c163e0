"""Face detectors."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import struct
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from . import _structs as structs
from ._boxes import Box, Point, make_box, make_point
from ._context import Context, context_pointer
from ._frames import Image, lend
from ._handle import Handle, Pointer
from ._library import MODEL, api, check
from ._model import Model, Source, as_model
from ._options import DetectOptions
from ._runner import Plan, plan_inside

if TYPE_CHECKING:
    from typing_extensions import Unpack

FaceModel = Source | Sequence[Model] | None


class Pose(NamedTuple):
    """In degrees: turned to the picture's right, raised, and tilted clockwise."""

    yaw: float = 0
    pitch: float = 0
    roll: float = 0


class Face(NamedTuple):
    """`landmarks` are the eyes, the nose and the mouth's corners, from the picture's left, or are
    empty for a model without them. `quality` says how good the view is, from 0 to 1."""

    box: Box
    score: float
    landmarks: list[Point]
    pose: Pose = Pose()
    quality: float = 0


FACE = struct.Struct("5fiP4f")
FaceBytes = ctypes.c_char * FACE.size
LandmarkBytes = ctypes.c_char * (5 * ctypes.sizeof(structs.Point))
unpack_points = struct.Struct("2f").iter_unpack
make_pose = functools.partial(tuple.__new__, Pose)
make_face = functools.partial(tuple.__new__, Face)


def copy_face(address: int) -> Face:
    values = FACE.unpack(FaceBytes.from_address(address))
    points = unpack_points(LandmarkBytes.from_address(values[6])) if values[5] == 5 else ()
    landmarks = [*map(make_point, points)]
    return make_face(
        (make_box(values[:4]), values[4], landmarks, make_pose(values[7:10]), values[10])
    )


def open_for_faces(kind: str, model: FaceModel, context: Context | None) -> Pointer:
    """Opens a "detector" or a "tracker"."""
    close, shared = getattr(api, f"{kind}_close"), context_pointer(context)
    if model is None or isinstance(model, str | os.PathLike):
        name = None if model is None else structs.c_text(model)
        return Pointer(getattr(api, f"{kind}_open"), close, shared, name)

    models = [*model] if isinstance(model, list | tuple) else [as_model(cast(Source, model))]
    if not all(isinstance(each, Model) for each in models):
        raise TypeError("a list of networks must hold Models")

    pointers = [each._handle for each in models]
    array = (MODEL * len(pointers))(*(each._as_parameter_ for each in pointers))
    return Pointer(getattr(api, f"{kind}_open_models"), close, shared, array, len(array))


def plans_inside(owner: Pointer, detector: Any) -> list[Plan]:
    runners = (api.detector_runner(detector, index) for index in itertools.count())
    return [plan_inside(owner, runner) for runner in itertools.takewhile(bool, runners)]


class Detector(Handle):
    """Finds faces of every size: Detector().detect(rgb).

    `model` is a fetched model's name, anything else that a Model is made from, or MTCNN's three
    Models. Options that are given here hold for each call that does not give its own.
    """

    def __init__(
        self,
        model: FaceModel = None,
        context: Context | None = None,
        **options: Unpack[DetectOptions],
    ) -> None:
        self._options = structs.Settings(DetectOptions, api.detect_defaults, options)
        self._pointer = open_for_faces("detector", model, context)

    @property
    def family(self) -> str:
        """Such as "yunet" or "mtcnn"."""
        return str(api.detector_family(self._handle).decode())

    def detect(self, image: Image, **options: Unpack[DetectOptions]) -> list[Face]:
        """The faces, best first. An array is height × width × 3, in the order red, green, blue."""
        return self._search(api.detect, image, options)

    def detect_any_rotation(
        self, image: Image, **options: Unpack[DetectOptions]
    ) -> tuple[int, list[Face]]:
        """The clockwise turn in degrees that sets a picture upright, and the faces at that turn."""
        rotation = ctypes.c_int()
        faces = self._search(api.detect_any_rotation, image, options, rotation)
        return rotation.value, faces

    def _search(
        self, function: Any, image: Image, options: Mapping[str, Any], *results: Any
    ) -> list[Face]:
        frame, _pixels = lend(image)
        count = ctypes.c_size_t()

        with self._handle as detector:
            check(function(detector, frame, self._options.updated(options), *results, count))
            return [copy_face(api.detector_face(detector, index)) for index in range(count.value)]

    def cancel(self) -> None:
        """Makes a detection that another thread is in raise Error soon."""
        api.detector_cancel(self._handle)

    def runners(self) -> list[Plan]:
        """The plans and counters of its networks."""
        detector = self._handle
        return plans_inside(detector, detector)
