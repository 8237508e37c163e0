"""Boxes and points, in the pixels of the array that was given."""

import ctypes
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _structs as structs
from ._library import api


class Point(NamedTuple):
    """Pixel (x, y) covers [x, x + 1) by [y, y + 1)."""

    x: float
    y: float


class Box(NamedTuple):
    """The top left corner and the size. It may overhang the picture."""

    x: float
    y: float
    width: float
    height: float


# Several times quicker than the constructors, which counts in a crowd.
make_point = functools.partial(tuple.__new__, Point)
make_box = functools.partial(tuple.__new__, Box)


def overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """The intersection of two boxes over their union."""
    return float(api.box_overlap(structs.Box(*Box(*first)), structs.Box(*Box(*second))))


def nms(boxes: ArrayLike, scores: ArrayLike, most_overlap: float) -> list[int]:
    """The indices of the boxes that overlap no better kept box by more than that, best first."""
    values = np.array(scores, np.float32, order="C")
    corners = np.array(boxes, np.float32, order="C")
    if values.ndim != 1 or (corners.shape != (len(values), 4) and corners.size + values.size):
        raise ValueError(f"boxes of shape {corners.shape} do not fit scores of {values.shape}")

    kept = (ctypes.c_size_t * len(values))()
    count = api.nms(corners.ctypes.data, values.ctypes.data, len(values), most_overlap, kept)
    return list(kept[:count])
