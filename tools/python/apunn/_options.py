"""The keyword options. Each is the member of that name in the C headers, which explain it.

An enumeration is given by the name that the command line uses, such as "cpu" or "fine-svm".
"""

import os
from collections.abc import Sequence
from typing import TypedDict

from numpy.typing import ArrayLike

Path = str | os.PathLike[str]
Channels = float | Sequence[float]


class ContextOptions(TypedDict, total=False):
    backend: str
    memory: str
    gemm: str
    precision: str
    isa: str
    threads: int
    niceness: int
    cpu_mask: Sequence[int]
    device: str | int
    opencl_library: Path
    cache_dir: Path
    cache_read_only: bool
    log_level: str
    memory_budget: int
    warm_up_after_ms: float
    gpu_timeout_ms: float
    max_submission_ms: float


class FrameOptions(TypedDict, total=False):
    range: str
    matrix: str
    rotation: int
    mirror: bool
    region: Sequence[int]
    pixel_aspect: float


class Preprocessing(TypedDict, total=False):
    order: str
    mean: Channels
    scale: Channels


class SamplingOptions(Preprocessing, total=False):
    fit: str
    filter: str
    crop: Sequence[float]
    warp: ArrayLike
    fill: Channels


class FeedOptions(SamplingOptions, total=False):
    width: int
    height: int
    batch: int
    axes: str


class DetectOptions(TypedDict, total=False):
    threshold: float
    nms: float
    min_face: float
    max_face: float
    max_faces: int
    native: bool


class TrackOptions(DetectOptions, total=False):
    patience: float


class Overrides(Preprocessing, total=False):
    width: int
    height: int
    labels: Sequence[str]


class ObjectOptions(TypedDict, total=False):
    threshold: float
    nms: float
    max_objects: int


class ObjectDetectorOptions(ObjectOptions, Overrides):
    pass


class SegmentOptions(TypedDict, total=False):
    threshold: float
    scores: str


class SegmenterOptions(SegmentOptions, Overrides):
    pass


class ClassifyOptions(Preprocessing, total=False):
    top: int
    width: int
    height: int
    crop_fraction: float
    axes: str
    scores: str


class ClassifierOptions(ClassifyOptions, total=False):
    labels: Sequence[str]


class TemplateOptions(TypedDict, total=False):
    height: int
    alignment: str
    points: ArrayLike


class EmbedOptions(Preprocessing, TemplateOptions, total=False):
    side: int


class GalleryOptions(TypedDict, total=False):
    threshold: float
    margin: float
    min_quality: float
