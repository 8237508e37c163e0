"""Frames over numpy arrays, and the options that feed them to a model."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import structs
from .library import api, check

Pixels = NDArray[np.uint8]


def feed_options(**options: Any) -> structs.Feed:
    return structs.with_defaults(structs.Feed, api.feed_defaults, options)


def matrix(transform: structs.Transform) -> NDArray[np.float64]:
    return np.array(transform.m).reshape(2, 3)


class Frame:
    """Pixels that are read in place.

    `pixels` is an array of rows, with any row stride; or, with `width` and `height`, one flat
    buffer or a list of planes. `options` are further members of apunn_frame.
    """

    def __init__(
        self,
        pixels: Pixels | Sequence[Pixels],
        format: str = "rgb",
        width: int | None = None,
        height: int | None = None,
        **options: Any,
    ) -> None:
        self.planes = [pixels] if isinstance(pixels, np.ndarray) else list(pixels)
        if not all(plane.dtype == np.uint8 and plane[:1].flags.contiguous for plane in self.planes):
            raise ValueError("each row of a frame must be contiguous bytes")

        first = self.planes[0]
        self.struct = structs.Frame()
        api.frame_init(
            self.struct,
            ctypes.sizeof(self.struct),
            structs.ENUMS["format"].index(format),
            first.shape[1] if width is None else width,
            first.shape[0] if height is None else height,
            first.ctypes.data,
            first.strides[0] if first.ndim > 1 else 0,
        )

        for index, plane in enumerate(self.planes[1:], 1):
            self.struct.plane[index] = plane.ctypes.data
            self.struct.stride[index] = plane.strides[0]
        structs.assign(self.struct, options)

    def upright(self) -> NDArray[np.float64]:
        """The 2×3 transform from stored pixels to upright ones."""
        return matrix(api.frame_upright(self.struct))

    def render(self, width: int, height: int, **feed: Any) -> tuple[Pixels, NDArray[np.float64]]:
        """What a model would see, and the transform from there to the frame."""
        options = feed_options(width=width, height=height, **feed)
        pixels = np.zeros((height, width, 3), np.uint8)
        to_frame = structs.Transform()

        check(api.frame_render(self.struct, options, pixels.ctypes.data, width * 3, to_frame))
        return pixels, matrix(to_frame)


def as_frame(frame: Frame | Pixels) -> Frame:
    """A bare array is taken to be RGB."""
    return frame if isinstance(frame, Frame) else Frame(frame)
