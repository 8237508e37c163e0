"""The public headers' structs and enumerations, and their conversion to and from Python values."""

import ctypes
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

LogCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)


def members(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ContextOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "backend memory gemm isa threads niceness"),
        ("cpu_mask", c_uint64 * 4),
        *members(c_char_p, "device opencl_library cache_dir"),
        *members(c_int, "cache_read_only log_level"),
        ("log", LogCallback),
        ("log_user", c_void_p),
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
    _fields_ = (("index", c_int), ("score", c_float))


class ClassifyOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "top width height"),
        ("crop_fraction", c_float),
        *members(c_int, "order axes"),
        *members(c_float * 3, "mean scale"),
        ("scores", c_int),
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
        ("face", POINTER(Face)),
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


Struct = TypeVar("Struct", bound=ctypes.Structure)


def assign(struct: Struct, values: Mapping[str, Any]) -> Struct:
    """Sets members by name. Arrays and nested structs take any flat sequence."""
    kinds = {field[0]: field[1] for field in struct._fields_}

    for name, value in values.items():
        if name not in kinds:
            raise TypeError(f"{type(struct).__name__} has no member {name}")

        if name in ENUMS and isinstance(value, str):
            value = ENUMS[name].index(value)
        elif kinds[name] is c_char_p and value is not None:
            value = os.fsencode(str(value))
        elif kinds[name] is Transform and not isinstance(value, Transform):
            value = Transform(tuple(value))
        elif hasattr(value, "__len__"):
            value = tuple(value)
        setattr(struct, name, value)

    return struct


def sized(kind: type[Struct]) -> Struct:
    """A zeroed struct whose size member is set."""
    return kind(ctypes.sizeof(kind))


def with_defaults(kind: type[Struct], defaults: Any, values: Mapping[str, Any]) -> Struct:
    """A struct filled by one of the library's defaults functions, and then from `values`."""
    struct = kind()
    defaults(struct, ctypes.sizeof(kind))
    return assign(struct, values)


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
