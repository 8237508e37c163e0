"""The public headers' structs and enumerations, and their conversion to and from Python values."""

import ctypes
import functools
import os
from collections.abc import Mapping
from ctypes import (
    POINTER,
    c_char,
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
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

# By the name of the struct member that holds them; a name's position is its value.
ENUMS = {
    "backend": ("auto", "cpu", "gpu", "both"),
    "memory": ("auto", "fine-svm", "coarse-svm", "mapped", "copy"),
    "gemm": ("auto", "own", "clblast"),
    "precision": ("full", "half"),
    "isa": ("auto", "scalar", "sse2", "avx", "avx2", "avx512", "neon"),
    "log_level": ("off", "error", "warning", "info", "debug"),
    "gpu": ("off", "waiting", "warming", "ready", "failed"),
    "format": (
        *("none", "rgb", "bgr", "rgba", "bgra", "grey"),
        *("yuyv", "uyvy", "nv12", "nv21", "i420", "i422"),
    ),
    "range": ("limited", "full"),
    "matrix": ("bt601", "bt709"),
    "fit": ("stretch", "letterbox", "center-crop", "warp"),
    "filter": ("auto", "linear", "area"),
    "order": ("rgb", "bgr"),
    "axes": ("auto", "nchw", "nhwc"),
    "scores": ("auto", "logits", "probabilities", "log-probabilities"),
    "alignment": ("auto", "arcface", "dlib"),
}


def members(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ContextOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "backend memory gemm isa threads niceness"),
        ("cpu_mask", c_uint64 * 4),
        *members(c_char_p, "device opencl_library cache_dir"),
        *members(c_int, "cache_read_only log_level"),
        *members(c_void_p, "log log_user"),
        ("memory_budget", c_uint64),
        *members(c_double, "warm_up_after_ms gpu_timeout_ms max_submission_ms"),
        ("precision", c_int),
    )


class State(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "isa threads gpu device"),
        ("reason", c_char * 256),
    )


class Device(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "usable is_cpu compute_units zero_copy memory"),
        ("hand_off_us", c_double * 5),
        *members(c_char * 128, "name platform driver"),
        *members(c_char * 256, "tiles verdict"),
    )


class Figure(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_double))


class ModelOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("bytes", c_char_p),
        ("byte_count", c_size_t),
        ("overrides", POINTER(c_char_p)),
        ("override_count", c_size_t),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        *members(c_int, "type rank"),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("count", c_size_t),
        ("scale", c_float),
        ("zero_point", c_int),
    )


class Metadata(ctypes.Structure):
    _fields_ = members(c_char_p, "key value")


class Operator(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("count", c_size_t))


class Normalization(ctypes.Structure):
    _fields_ = members(c_float * 3, "mean scale")


class Point(ctypes.Structure):
    _fields_ = members(c_float, "x y")


class Box(ctypes.Structure):
    _fields_ = members(c_float, "x y width height")


class Transform(ctypes.Structure):
    _fields_ = members(c_double * 6, "m")


class Region(ctypes.Structure):
    _fields_ = members(c_int, "x y width height")


class Frame(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "format width height"),
        ("plane", c_void_p * 3),
        ("stride", c_ssize_t * 3),
        *members(c_int, "range matrix rotation mirror"),
        ("region", Region),
        ("pixel_aspect", c_double),
    )


class Feed(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "width height batch axes fit filter order"),
        ("crop", Box),
        ("warp", Transform),
        *members(c_float * 3, "mean scale fill"),
    )


class Layer(ctypes.Structure):
    _fields_ = (
        *members(c_char_p, "name op kernel reason"),
        *members(c_int, "backend chain rank"),
        ("shape", POINTER(c_int64)),
        *members(c_double, "cpu_us gpu_us gpu_share predicted_us measured_us"),
    )


class Span(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("lane", c_int), *members(c_double, "start_us duration_us"))


class Counters(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_uint64, "runs gpu_runs binds fallbacks drops"),
        *members(c_double, "bind_us cpu_us gpu_wait_us total_us plan_us"),
        ("arena_bytes", c_uint64),
        *members(c_double, "recomputed imbalance"),
        ("settled", c_int),
    )


class Pose(ctypes.Structure):
    _fields_ = members(c_float, "yaw pitch roll")


class Face(ctypes.Structure):
    _fields_ = (
        ("box", Box),
        ("score", c_float),
        ("landmark_count", c_int),
        ("landmarks", POINTER(Point)),
        ("pose", Pose),
        ("quality", c_float),
    )


class DetectOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_float, "threshold nms min_face max_face"),
        *members(c_int, "max_faces native"),
    )


class Class(ctypes.Structure):
    _fields_ = (("index", c_int), ("score", c_float), ("label", c_char_p))


class ClassifyOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "top width height"),
        ("crop_fraction", c_float),
        *members(c_int, "order axes"),
        *members(c_float * 3, "mean scale"),
        *members(c_int, "scores as_given"),
    )


class EmbedOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "side automatic order"),
        *members(c_float * 3, "mean scale"),
        ("points", POINTER(Point)),
        *members(c_int, "alignment height"),
    )


class Gallery(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_void_p, "vectors people"),
        *members(c_size_t, "count length"),
        *members(c_float, "threshold margin min_quality"),
    )


class TrackedFace(ctypes.Structure):
    _fields_ = (
        ("id", c_uint64),
        ("face", c_void_p),
        *members(c_int, "arrived best_view person"),
        ("similarity", c_float),
        ("recognized", c_int),
    )


class TrackOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_float, "threshold nms min_face max_face"),
        *members(c_int, "max_faces native"),
        ("patience", c_float),
    )


class Overrides(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "width height order"),
        *members(POINTER(c_float), "mean scale"),
        ("labels", POINTER(c_char_p)),
        ("label_count", c_size_t),
    )


class Description(ctypes.Structure):
    _fields_ = (
        ("task", c_int),
        ("family", c_char_p),
        ("class_count", c_size_t),
        ("labels", POINTER(c_char_p)),
        ("label_count", c_size_t),
        *members(c_int, "keypoint_count has_masks"),
        ("input", c_size_t),
        *members(c_int, "width height fit is_top_left"),
        *members(c_float, "fill crop_fraction"),
        ("order", c_int),
        *members(c_float * 3, "mean scale"),
        *members(c_int, "task_origin labels_origin size_origin normalization_origin"),
        ("defaults_taken", c_char_p),
    )


class Keypoint(ctypes.Structure):
    _fields_ = members(c_float, "x y score")


class Object(ctypes.Structure):
    _fields_ = (
        ("box", Box),
        ("score", c_float),
        ("index", c_int),
        ("label", c_char_p),
        ("keypoint_count", c_int),
        ("keypoints", POINTER(Keypoint)),
    )


class Mask(ctypes.Structure):
    _fields_ = (
        *members(c_int, "x y width height"),
        ("pixels", c_void_p),
        ("is_probability", c_int),
    )


class ObjectOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), *members(c_float, "threshold nms"), ("max_objects", c_int))


class SegmentClass(ctypes.Structure):
    _fields_ = (("index", c_int), ("share", c_float), ("label", c_char_p))


class SegmentOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("threshold", c_float), ("scores", c_int))


Struct = TypeVar("Struct", bound=ctypes.Structure)


def c_text(text: object) -> bytes:
    """A name or a path, as the library takes it."""
    encoded = os.fsencode(text if isinstance(text, os.PathLike | bytes) else str(text))
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null character")
    return encoded


def enum_value(member: str, name: str) -> int:
    if name not in ENUMS[member]:
        choices = ", ".join(choice for choice in ENUMS[member] if choice != "none")
        raise ValueError(f"{member} is one of {choices}, not {name!r}")
    return ENUMS[member].index(name)


@functools.cache
def member_kinds(struct: Any) -> dict[str, Any]:
    return dict(struct._fields_)


def flat(name: str, kind: Any, value: Any) -> tuple[Any, ...]:
    """The numbers of an array or a nested struct. One number stands for all three channels."""
    length = 6 if kind is Transform else getattr(kind, "_length_", None) or len(kind._fields_)
    numbers = np.ravel(value).tolist()
    if length == 3 and len(numbers) == 1:
        numbers *= 3
    if len(numbers) != length:
        raise ValueError(f"{name} takes {length} numbers, not {len(numbers)}")
    return (tuple(numbers),) if kind is Transform else tuple(numbers)


def assign(struct: Struct, values: Mapping[str, Any]) -> Struct:
    """Sets members by name. None leaves a member as it is."""
    kinds = member_kinds(type(struct))

    for name, value in values.items():
        kind = kinds[name]
        if value is None:
            continue

        if kind in (c_int, c_uint64):
            value = enum_value(name, value) if name in ENUMS and type(value) is str else value
            if kind(value).value != value:
                raise OverflowError(f"{name} cannot be {value}")
        elif kind is c_char_p:
            value = c_text(value)
        elif kind is POINTER(Point):
            value = five_points(value)
        elif issubclass(kind, ctypes.Array | ctypes.Structure):
            value = flat(name, kind, value)
        setattr(struct, name, value)

    return struct


def five_points(points: Any) -> ctypes.Array[Point]:
    array = np.ascontiguousarray(points, np.float32)
    if array.shape != (5, 2):
        raise ValueError(f"a face needs five landmarks of x and y, not an array of {array.shape}")
    return (Point * 5).from_buffer_copy(array.data)


def sized(kind: type[Struct]) -> Struct:
    """A zeroed struct whose size member is set."""
    return kind(ctypes.sizeof(kind))


def allowed(values: Mapping[str, Any], offered: Any) -> Mapping[str, Any]:
    """`offered` is the TypedDict of a caller's options. Other members may be sizes and pointers."""
    for name in values:
        if name not in offered.__annotations__:
            raise TypeError(f"no option is called {name}: use {', '.join(offered.__annotations__)}")
    return values


def with_defaults(kind: type[Struct], defaults: Any, values: Mapping[str, Any]) -> Struct:
    """A struct filled by one of the library's defaults functions, and then from `values`."""
    struct = kind()
    defaults(struct, ctypes.sizeof(kind))
    return assign(struct, values)


class Settings:
    """The options that a handle was opened with. `offered` has the name of their struct."""

    def __init__(self, offered: Any, defaults: Any, values: Mapping[str, Any]) -> None:
        self.offered = offered
        self.struct = with_defaults(globals()[offered.__name__], defaults, allowed(values, offered))

    def updated(self, values: Mapping[str, Any]) -> Any:
        """The struct for a call that has options of its own."""
        if not values:
            return self.struct
        copy = type(self.struct).from_buffer_copy(self.struct)
        return assign(copy, allowed(values, self.offered))


def record(struct: ctypes.Structure) -> SimpleNamespace:
    """A copy in plain Python values, which outlives the library's memory."""
    values = {}

    for name, *_ in struct._fields_:
        value = getattr(struct, name)
        if name in ENUMS:
            value = ENUMS[name][value]
        elif name == "shape":
            value = tuple(value[axis] for axis in range(struct.rank))
        elif isinstance(value, bytes):
            value = value.decode(errors="replace")
        elif isinstance(value, ctypes.Array):
            value = tuple(value)
        values[name] = value

    values.pop("size", None)
    return SimpleNamespace(**values)
