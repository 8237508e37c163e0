"""Loads the shared library, declares its functions, and turns statuses into exceptions."""

import ctypes
import enum
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_ssize_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from . import _log
from . import _structs as structs


def handle(name: str) -> Any:
    """A type of its own, so that ctypes refuses to pass one kind of object for another."""
    return POINTER(type(name, (ctypes.Structure,), {}))


CONTEXT = handle("Context")
MODEL = handle("Model")
RUNNER = handle("Runner")
OBJECT_DETECTOR = handle("ObjectDetector")
DETECTOR = handle("Detector")
SEGMENTER = handle("Segmenter")
CLASSIFIER = handle("Classifier")
EMBEDDER = handle("Embedder")
TRACKER = handle("Tracker")

OUT = POINTER(c_void_p)
SHAPE = POINTER(c_int64)
FIGURES = POINTER(structs.Figure)
FRAME = POINTER(structs.Frame)
FEED = POINTER(structs.Feed)
POINTS = POINTER(structs.Point)
TENSOR = POINTER(structs.Tensor)
TRANSFORM = POINTER(structs.Transform)
GALLERY = POINTER(structs.Gallery)
OVERRIDES = POINTER(structs.Overrides)
DESCRIPTION = POINTER(structs.Description)
MASK = POINTER(structs.Mask)
COUNT = POINTER(c_size_t)
RESULT = c_void_p  # an address, from which the struct is unpacked in one go

# The result, then the arguments, of each function less its "apunn_".
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "status_text": (c_char_p, c_int),
    "last_error": (c_char_p,),
    "context_defaults": (None, POINTER(structs.ContextOptions), c_size_t),
    "context_open": (c_int, POINTER(structs.ContextOptions), POINTER(CONTEXT)),
    "context_close": (None, CONTEXT),
    "context_wait": (c_int, CONTEXT),
    "context_probe": (c_int, CONTEXT),
    "context_state": (c_int, CONTEXT, POINTER(structs.State)),
    "context_device_count": (c_size_t, CONTEXT),
    "context_device": (c_int, CONTEXT, c_size_t, POINTER(structs.Device)),
    "context_figures": (c_size_t, CONTEXT, c_int, FIGURES, c_size_t),
    "context_assume": (c_int, CONTEXT, FIGURES, c_size_t),
    "type_size": (c_size_t, c_int),
    "type_name": (c_char_p, c_int),
    "model_load": (c_int, c_char_p, POINTER(MODEL)),
    "model_load_memory": (c_int, c_void_p, c_size_t, c_char_p, POINTER(MODEL)),
    "model_defaults": (None, POINTER(structs.ModelOptions), c_size_t),
    "model_load_with": (c_int, c_char_p, POINTER(structs.ModelOptions), POINTER(MODEL)),
    "model_close": (None, MODEL),
    "model_input_count": (c_size_t, MODEL),
    "model_output_count": (c_size_t, MODEL),
    "model_input": (TENSOR, MODEL, c_size_t),
    "model_optional_input_count": (c_size_t, MODEL),
    "model_optional_input": (TENSOR, MODEL, c_size_t),
    "model_output": (TENSOR, MODEL, c_size_t),
    "model_format": (c_char_p, MODEL),
    "model_metadata": (POINTER(structs.Metadata), MODEL, c_size_t),
    "model_operator": (POINTER(structs.Operator), MODEL, c_size_t),
    "model_normalization": (POINTER(structs.Normalization), MODEL, c_size_t),
    "model_scores": (c_int, MODEL, c_size_t),
    "frame_init": (None, FRAME, c_size_t, c_int, c_int, c_int, c_void_p, c_ssize_t),
    "frame_bytes": (c_size_t, c_int, c_int, c_int),
    "frame_check": (c_int, FRAME),
    "frame_upright": (structs.Transform, FRAME),
    "transform_point": (structs.Point, TRANSFORM, structs.Point),
    "transform_box": (structs.Box, TRANSFORM, structs.Box),
    "transform_invert": (c_int, TRANSFORM, TRANSFORM),
    "feed_defaults": (None, FEED, c_size_t),
    "frame_render": (c_int, FRAME, FEED, c_void_p, c_ssize_t, TRANSFORM),
    "runner_open": (c_int, CONTEXT, MODEL, POINTER(RUNNER)),
    "runner_close": (None, RUNNER),
    "runner_set_input": (c_int, RUNNER, c_size_t, SHAPE, c_int, c_void_p),
    "runner_input_memory": (c_int, RUNNER, c_size_t, SHAPE, c_int, OUT),
    "runner_set_frame": (c_int, RUNNER, c_size_t, c_int, FRAME, FEED, TRANSFORM),
    "runner_run": (c_int, RUNNER),
    "runner_run_all": (c_int, POINTER(RUNNER), c_size_t),
    "runner_cancel": (None, RUNNER),
    "runner_output": (TENSOR, RUNNER, c_size_t),
    "runner_layer_count": (c_size_t, RUNNER),
    "runner_layer": (POINTER(structs.Layer), RUNNER, c_size_t),
    "runner_pin": (c_int, RUNNER, c_char_p, c_int),
    "runner_simulate": (c_int, RUNNER, FIGURES, c_size_t),
    "runner_profile": (None, RUNNER, c_int),
    "runner_span": (POINTER(structs.Span), RUNNER, c_size_t),
    "runner_counters": (c_int, RUNNER, POINTER(structs.Counters)),
    "model_find": (c_int, c_char_p, c_char_p, c_size_t),
    "overrides_defaults": (None, OVERRIDES, c_size_t),
    "model_describe": (c_int, MODEL, c_int, OVERRIDES, POINTER(DESCRIPTION)),
    "description_close": (None, DESCRIPTION),
    "description_feed": (c_int, DESCRIPTION, FRAME, FEED),
    "task_name": (c_char_p, c_int),
    "origin_name": (c_char_p, c_int),
    "box_overlap": (c_float, structs.Box, structs.Box),
    "nms": (c_size_t, c_void_p, c_void_p, c_size_t, c_float, COUNT),
    "detect_defaults": (None, POINTER(structs.DetectOptions), c_size_t),
    "detector_open": (c_int, CONTEXT, c_char_p, POINTER(DETECTOR)),
    "detector_open_models": (c_int, CONTEXT, POINTER(MODEL), c_size_t, POINTER(DETECTOR)),
    "detector_close": (None, DETECTOR),
    "detector_family": (c_char_p, DETECTOR),
    "detect": (c_int, DETECTOR, FRAME, POINTER(structs.DetectOptions), COUNT),
    "detect_any_rotation": (
        *(c_int, DETECTOR, FRAME, POINTER(structs.DetectOptions)),
        *(POINTER(c_int), COUNT),
    ),
    "detector_face": (RESULT, DETECTOR, c_size_t),
    "detector_cancel": (None, DETECTOR),
    "detector_runner": (RUNNER, DETECTOR, c_size_t),
    "object_defaults": (None, POINTER(structs.ObjectOptions), c_size_t),
    "object_detector_open": (c_int, CONTEXT, c_char_p, OVERRIDES, POINTER(OBJECT_DETECTOR)),
    "object_detector_open_model": (c_int, CONTEXT, MODEL, OVERRIDES, POINTER(OBJECT_DETECTOR)),
    "object_detector_close": (None, OBJECT_DETECTOR),
    "detect_objects": (c_int, OBJECT_DETECTOR, FRAME, POINTER(structs.ObjectOptions), COUNT),
    "object_detector_object": (POINTER(structs.Object), OBJECT_DETECTOR, c_size_t),
    "object_detector_mask": (c_int, OBJECT_DETECTOR, c_size_t, POINTER(MASK)),
    "object_detector_description": (DESCRIPTION, OBJECT_DETECTOR),
    "object_detector_runner": (RUNNER, OBJECT_DETECTOR),
    "segment_defaults": (None, POINTER(structs.SegmentOptions), c_size_t),
    "segmenter_open": (c_int, CONTEXT, c_char_p, OVERRIDES, POINTER(SEGMENTER)),
    "segmenter_open_model": (c_int, CONTEXT, MODEL, OVERRIDES, POINTER(SEGMENTER)),
    "segmenter_close": (None, SEGMENTER),
    "segment": (c_int, SEGMENTER, FRAME, POINTER(structs.SegmentOptions), COUNT),
    "segmenter_mask": (MASK, SEGMENTER),
    "segmenter_class": (POINTER(structs.SegmentClass), SEGMENTER, c_size_t),
    "segmenter_description": (DESCRIPTION, SEGMENTER),
    "segmenter_runner": (RUNNER, SEGMENTER),
    "classify_defaults": (None, POINTER(structs.ClassifyOptions), c_size_t),
    "classifier_open": (c_int, CONTEXT, MODEL, POINTER(CLASSIFIER)),
    "classifier_close": (None, CLASSIFIER),
    "classifier_defaults": (None, CLASSIFIER, POINTER(structs.ClassifyOptions), c_size_t),
    "classify": (c_int, CLASSIFIER, FRAME, POINTER(structs.ClassifyOptions), COUNT),
    "classify_box": (
        *(c_int, CLASSIFIER, FRAME, structs.Box, c_float),
        *(POINTER(structs.ClassifyOptions), COUNT),
    ),
    "classifier_class": (POINTER(structs.Class), CLASSIFIER, c_size_t),
    "classifier_runner": (RUNNER, CLASSIFIER),
    "embed_defaults": (None, POINTER(structs.EmbedOptions), c_size_t),
    "embedder_open": (c_int, CONTEXT, MODEL, POINTER(EMBEDDER)),
    "embedder_close": (None, EMBEDDER),
    "embedder_defaults": (None, EMBEDDER, POINTER(structs.EmbedOptions), c_size_t),
    "embedder_check": (c_int, EMBEDDER, POINTER(structs.EmbedOptions)),
    "embed": (
        *(c_int, EMBEDDER, FRAME, POINTS, POINTER(structs.EmbedOptions)),
        *(OUT, COUNT),
    ),
    "embed_whole": (c_int, EMBEDDER, FRAME, POINTER(structs.EmbedOptions), OUT, COUNT),
    "embedder_runner": (RUNNER, EMBEDDER),
    "face_align": (c_int, FRAME, POINTS, c_int, c_void_p, c_ssize_t),
    "face_align_as": (c_int, FRAME, POINTS, POINTER(structs.EmbedOptions), c_void_p, c_ssize_t),
    "cosine_similarity": (c_float, c_void_p, c_void_p, c_size_t),
    "gallery_defaults": (None, GALLERY, c_size_t),
    "gallery_match": (
        c_int,
        GALLERY,
        c_void_p,
        c_size_t,
        c_float,
        POINTER(c_int),
        POINTER(c_float),
    ),
    "track_defaults": (None, POINTER(structs.TrackOptions), c_size_t),
    "tracker_open": (c_int, CONTEXT, c_char_p, POINTER(TRACKER)),
    "tracker_open_models": (c_int, CONTEXT, POINTER(MODEL), c_size_t, POINTER(TRACKER)),
    "tracker_close": (None, TRACKER),
    "track": (c_int, TRACKER, FRAME, c_double, POINTER(structs.TrackOptions), COUNT),
    "tracker_face": (POINTER(structs.TrackedFace), TRACKER, c_size_t),
    "tracker_left": (c_uint64, TRACKER, c_size_t),
    "tracker_identify": (c_int, TRACKER, FRAME, EMBEDDER, POINTER(structs.EmbedOptions), GALLERY),
    "tracker_reset": (None, TRACKER),
    "tracker_detector": (DETECTOR, TRACKER),
}


class Api:
    """The C functions, less their "apunn_". Other Python threads run during a call."""

    library = ctypes.CDLL(str(Path(__file__).with_name("libapunn.so")))

    def __getattr__(self, name: str) -> Any:
        if name not in SIGNATURES:
            raise AttributeError(name)

        function = self.library[f"apunn_{name}"]
        function.restype = SIGNATURES[name][0]
        function.argtypes = SIGNATURES[name][1:]
        setattr(self, name, function)
        return function


api = Api()


class Status(enum.IntEnum):
    """The kind of an Error."""

    OK = 0
    ARGUMENT = 1
    MEMORY = 2
    FILE = 3
    FORMAT = 4
    UNSUPPORTED = 5
    SHAPE = 6
    LIMIT = 7
    DEVICE = 8
    CANCELLED = 9
    SYSTEM = 10


class Error(Exception):
    """A failed call, with its status and the library's message."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return self.message


def check(status: int) -> None:
    cause = api.last_error().decode(errors="replace") if status else ""
    if _log.waiting:
        _log.deliver()
    if status:
        raise Error(Status(status), cause)
