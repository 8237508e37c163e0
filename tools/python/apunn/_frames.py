"""Frames over numpy arrays, whose bounds are checked here, since the library cannot see them."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Mapping
from struct import Struct, calcsize
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _structs as structs
from ._library import api, check
from ._options import FrameOptions, SamplingOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

Pixels = NDArray[np.uint8]
Matrix = NDArray[np.float64]

FRAME_SIZE = ctypes.sizeof(structs.Frame)
FRAME_START = f"N3iP{2 * ctypes.sizeof(ctypes.c_void_p)}xn"  # as far as the first stride
pack_frame = Struct(f"{FRAME_START}{FRAME_SIZE - calcsize(FRAME_START)}x").pack

PIXEL_BYTES = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "grey": 1, "yuyv": 2, "uyvy": 2}
FORMAT_BY_PIXEL = {(): "grey", (1,): "grey", (3,): "rgb", (4,): "rgba"}


def address_of(view: memoryview) -> int:
    """Of contiguous memory. numpy's own way is written in Python, and takes twice as long."""
    if view.readonly or not view.nbytes:
        return int(np.asarray(view).ctypes.data)
    return ctypes.addressof(ctypes.c_char.from_buffer(view))


def matrix(transform: structs.Transform) -> Matrix:
    return np.array(transform.m).reshape(2, 3)


def plane_sizes(format: str, width: int, height: int) -> list[tuple[int, int]]:
    """The rows of each plane, and the bytes in one."""
    half_width, half_height = (width + 1) // 2, (height + 1) // 2
    if format in ("yuyv", "uyvy"):
        return [(height, 4 * half_width)]
    if format in PIXEL_BYTES:
        return [(height, PIXEL_BYTES[format] * width)]
    if format in ("nv12", "nv21"):
        return [(height, width), (half_height, 2 * half_width)]

    chroma = (half_height if format == "i420" else height, half_width)
    return [(height, width), chroma, chroma]


def as_rows(pixels: Any) -> Pixels:
    """An array of its own, over the same memory if the bytes of each row are together."""
    if isinstance(pixels, str) or hasattr(pixels, "__fspath__"):
        raise TypeError("apunn takes pixels, not a file: open it with Pillow or OpenCV")
    if hasattr(pixels, "getbands") and pixels.mode not in ("RGB", "RGBA", "L"):
        pixels = pixels.convert("RGB")

    array = np.asarray(memoryview(pixels) if isinstance(pixels, bytes) else pixels)
    if array.dtype != np.uint8 or not 1 <= array.ndim <= 3:
        raise TypeError(f"pixels must be rows of uint8, not {array.dtype} of shape {array.shape}")

    row = array[:1] if array.ndim > 1 else array
    apart = array.ndim == 1 or abs(array.strides[0]) >= row.nbytes
    return array.view() if row.flags.c_contiguous and apart else array.copy()


def picture_size(array: Pixels, format: str) -> tuple[int, int]:
    """The planes of a YUV picture lie under each other, as OpenCV has them."""
    pixel = PIXEL_BYTES.get(format, 1)
    if array.ndim == 1 or array.size != array.shape[0] * array.shape[1] * pixel:
        raise ValueError(
            f"an array of shape {array.shape} is not height × width × {pixel}, as {format} is "
            "unless a width and a height are given"
        )

    rows = array.shape[0]
    if format not in PIXEL_BYTES:
        rows = rows // 2 if format == "i422" else rows * 2 // 3
    return array.shape[1], rows


def holds(array: Pixels, start: int, stride: int, rows: int, length: int) -> bool:
    """Whether an array has so many rows of `length` bytes, from `start` bytes past its own."""
    if array.ndim == 1:
        return start + stride * (rows - 1) + length <= array.size

    row = array[:1].nbytes
    if start == 0 and length > row:
        return False
    if stride < 0:
        return start == 0 and rows <= len(array)
    return start + stride * (rows - 1) + length <= array.strides[0] * (len(array) - 1) + row


class Frame:
    """Pixels in any of the library's formats, which are read in place whatever their row stride.

    `pixels` is an array of rows, a list with one for each plane, or a flat buffer, which needs
    `width` and `height`. `format` is rgb, bgr, rgba, bgra, grey, yuyv, uyvy, nv12, nv21, i420 or
    i422. Without it an array is RGB, or grey or RGBA by its shape: OpenCV's need "bgr".
    """

    __slots__ = ("_planes", "_struct")

    def __init__(
        self,
        pixels: Any,
        format: str | None = None,
        width: int | None = None,
        height: int | None = None,
        **options: Unpack[FrameOptions],
    ) -> None:
        # bgr[..., ::-1] is read where it lies.
        is_array = isinstance(pixels, np.ndarray) and pixels.shape[2:] == (3,)
        if is_array and pixels.strides[2] == -1 and format in (None, "rgb", "bgr"):
            pixels, format = pixels[..., ::-1], "rgb" if format == "bgr" else "bgr"

        given = pixels if isinstance(pixels, list | tuple) else [pixels]
        planes = [as_rows(plane) for plane in given]
        if not planes:
            raise ValueError("a frame needs at least one plane")

        format = format or FORMAT_BY_PIXEL.get(planes[0].shape[2:], "rgb")
        if format in ("i420", "i422") and len(planes) == 1:
            planes = [np.ascontiguousarray(planes[0])]
        if width is None or height is None:
            width, height = picture_size(planes[0], "grey" if len(planes) > 1 else format)

        struct = frame_struct(planes, format, operator.index(width), operator.index(height))
        if options:
            structs.assign(struct, structs.allowed(options, FrameOptions))
        self._planes, self._struct = planes, struct

    def __reduce__(self) -> Any:
        raise TypeError("a Frame cannot be copied or pickled: make another from the pixels")

    def upright(self) -> Matrix:
        """The 2×3 transform from stored pixels, in which results are given, to upright ones."""
        return matrix(api.frame_upright(self._struct))

    def render(
        self, width: int, height: int, **options: Unpack[SamplingOptions]
    ) -> tuple[Pixels, Matrix]:
        """What a model would see, and the 2×3 transform from there to the frame."""
        size = {"width": width, "height": height}
        feed = feed_struct({**structs.allowed(options, SamplingOptions), **size})
        pixels = blank_picture(feed.width, feed.height)
        to_frame = structs.Transform()

        struct, _planes = self._struct, self._planes
        check(api.frame_render(struct, feed, pixels.ctypes.data, 0, to_frame))
        return pixels, matrix(to_frame)


class Photo(Protocol):
    """A Pillow image."""

    def getbands(self) -> tuple[str, ...]: ...


Image = Frame | Photo | ArrayLike


def frame_struct(planes: list[Pixels], format: str, width: int, height: int) -> structs.Frame:
    value = structs.enum_value("format", format)
    if not (0 <= width < 2**31 and 0 <= height < 2**31):
        raise ValueError(f"a frame cannot be {width}×{height}")

    sizes = plane_sizes(format, width, height)
    if len(planes) not in (1, len(sizes)):
        raise ValueError(f"{format} has {len(sizes)} planes, not {len(planes)}")

    struct = structs.Frame()
    address = planes[0].ctypes.data
    stride = planes[0].strides[0] if planes[0].ndim > 1 and height > 1 else 0
    api.frame_init(struct, FRAME_SIZE, value, width, height, address, stride)

    for index, (rows, length) in enumerate(sizes):
        plane = planes[index % len(planes)]
        if index and len(planes) > 1:
            address = struct.plane[index] = plane.ctypes.data
            struct.stride[index] = plane.strides[0] if plane.ndim > 1 and rows > 1 else length

        # A plane that the library could not place is NULL, and it will say why.
        start = struct.plane[index]
        if start and rows and not holds(plane, start - address, struct.stride[index], rows, length):
            raise ValueError(f"too few bytes for plane {index} of {width}×{height} {format}")

    return struct


def feed_struct(members: Mapping[str, Any]) -> structs.Feed:
    return structs.with_defaults(structs.Feed, api.feed_defaults, members)


def blank_picture(width: int, height: int) -> Pixels:
    """To the library a size of 0 means a default, which would not fit."""
    if width < 1 or height < 1:
        raise ValueError(f"a picture cannot be {width}×{height}")
    return np.zeros((height, width, 3), np.uint8)


def lend(image: Image) -> tuple[structs.Frame, object]:
    """An image as the library takes it, and what must be kept while that is in use."""
    if isinstance(image, Frame):
        return image._struct, image._planes

    # The usual case, at a fraction of the cost.
    if type(image) is np.ndarray:
        view = image.data
        shape = view.shape or ()
        if (
            view.format == "B"
            and shape[2:] == (3,)
            and view.c_contiguous
            and 0 < view.nbytes < 2**31
        ):
            height, width, _ = shape
            members = FRAME_SIZE, 1, width, height, address_of(view), 3 * width
            return structs.Frame.from_buffer_copy(pack_frame(*members)), view

    return lend(Frame(image))
