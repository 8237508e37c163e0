"""Object detectors and segmenters."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from . import _structs as structs
from ._boxes import Box, make_box
from ._context import Context
from ._description import DescribedTask, label_text, without_overrides
from ._frames import Image, Pixels, lend
from ._handle import listed
from ._library import api, check
from ._model import Source
from ._options import ObjectDetectorOptions, ObjectOptions, SegmenterOptions, SegmentOptions
from ._runner import copied

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Keypoint(NamedTuple):
    """A point of an object, such as a person's elbow, and how sure the model is of it."""

    x: float
    y: float
    score: float


class Mask(NamedTuple):
    """A byte for each pixel in a part of the picture, whose top left corner is `x`, `y`.

    A byte is a class's index or, if `is_probability`, a probability from 0 to 255.
    """

    pixels: Pixels
    x: int
    y: int
    is_probability: bool


class Object(NamedTuple):
    """`index` is that of its class. `mask` covers the box with 0 and 255, if it was asked for."""

    box: Box
    score: float
    index: int  # type: ignore[assignment]
    label: str | None
    keypoints: list[Keypoint]
    mask: Mask | None


class SegmentClass(NamedTuple):
    """A class, and its `share` of the picture."""

    index: int  # type: ignore[assignment]
    label: str | None
    share: float


class Segmentation(NamedTuple):
    """`mask` is height × width, as in a Mask, and `classes` come largest first."""

    mask: Pixels
    classes: list[SegmentClass]
    is_probability: bool


def copy_mask(mask: structs.Mask) -> Mask:
    pixels = copied(mask.pixels, (mask.height, mask.width), np.dtype(np.uint8))
    return Mask(pixels, mask.x, mask.y, bool(mask.is_probability))


def copy_object(found: structs.Object, mask: Mask | None) -> Object:
    box, points = found.box, found.keypoints[: found.keypoint_count]
    keypoints = [Keypoint(point.x, point.y, point.score) for point in points]
    place = make_box((box.x, box.y, box.width, box.height))
    return Object(place, found.score, found.index, label_text(found.label), keypoints, mask)


class ObjectDetector(DescribedTask):
    """Finds objects with YOLO, YOLOX, SSD or MoveNet: ObjectDetector("yolox").detect(rgb).

    Options that are given here hold for each call that does not give its own.
    """

    _kind = "object_detector"

    def __init__(
        self,
        model: Source,
        context: Context | None = None,
        **options: Unpack[ObjectDetectorOptions],
    ) -> None:
        usual = without_overrides(structs.allowed(options, ObjectDetectorOptions))
        self._options = structs.Settings(ObjectOptions, api.object_defaults, usual)
        self._open(model, context, options)

    def detect(
        self, image: Image, masks: bool = False, **options: Unpack[ObjectOptions]
    ) -> list[Object]:
        """The objects, best first. `masks` needs a model for instance segmentation."""
        frame, _pixels = lend(image)
        count, mask = ctypes.c_size_t(), ctypes.POINTER(structs.Mask)()
        objects = []

        with self._handle as detector:
            check(api.detect_objects(detector, frame, self._options.updated(options), count))
            for index in range(count.value):
                if masks:
                    check(api.object_detector_mask(detector, index, mask))
                found = api.object_detector_object(detector, index)[0]
                objects.append(copy_object(found, copy_mask(mask[0]) if masks else None))

        return objects


class Segmenter(DescribedTask):
    """Gives each pixel a class or a probability: Segmenter("selfie").segment(rgb).mask."""

    _kind = "segmenter"

    def __init__(
        self, model: Source, context: Context | None = None, **options: Unpack[SegmenterOptions]
    ) -> None:
        usual = without_overrides(structs.allowed(options, SegmenterOptions))
        self._options = structs.Settings(SegmentOptions, api.segment_defaults, usual)
        self._open(model, context, options)

    def segment(self, image: Image, **options: Unpack[SegmentOptions]) -> Segmentation:
        """A mask of the picture's size, or of a Frame's region, and the classes in it."""
        frame, _pixels = lend(image)

        with self._handle as segmenter:
            check(api.segment(segmenter, frame, self._options.updated(options), ctypes.c_size_t()))
            mask = copy_mask(api.segmenter_mask(segmenter)[0])
            classes = [
                SegmentClass(each.index, label_text(each.label), each.share)
                for each in listed(api.segmenter_class, segmenter)
            ]

        return Segmentation(mask.pixels, classes, mask.is_probability)
