"""Runs convolutional networks on the CPU and on a GPU that shares its memory.

    apunn.fetch("yunet")
    faces = apunn.Detector().detect(rgb)

A picture is a uint8 array of height × width × 3 in the order red, green, blue, or a Frame in any
other format. Results are in its pixels. A failed call raises Error. Any thread may use any object,
and other threads run during a call, but the calls on one object take turns.
"""

from ._boxes import Box, Point, nms, overlap
from ._classifier import Class, Classifier
from ._context import Context, default_context
from ._description import describe
from ._faces import Detector, Face, Pose
from ._fetching import fetch
from ._frames import Frame
from ._knowing import Embedder, Gallery, Match, align
from ._library import Error, Status
from ._library import api as _api
from ._model import Declaration, Model, find_model
from ._objects import Keypoint, Mask, Object, ObjectDetector, Segmentation, SegmentClass, Segmenter
from ._runner import Plan, Runner
from ._tracking import TrackedFace, Tracker

__version__: str = _api.version().decode()

__all__ = [
    "Box",
    "Class",
    "Classifier",
    "Context",
    "Declaration",
    "Detector",
    "Embedder",
    "Error",
    "Face",
    "Frame",
    "Gallery",
    "Keypoint",
    "Mask",
    "Match",
    "Model",
    "Object",
    "ObjectDetector",
    "Plan",
    "Point",
    "Pose",
    "Runner",
    "SegmentClass",
    "Segmentation",
    "Segmenter",
    "Status",
    "TrackedFace",
    "Tracker",
    "align",
    "default_context",
    "describe",
    "fetch",
    "find_model",
    "nms",
    "overlap",
]
