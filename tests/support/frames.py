"""Turns RGB pixels into each camera format, and into each way of storing a picture askew."""

import numpy as np
from PIL import Image

from apunn import Frame

PACKED = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2, 1], "bgra": [2, 1, 0, 1]}
YUV = ("yuyv", "uyvy", "nv12", "nv21", "i420", "i422")
FORMATS = (*PACKED, "grey", *YUV)
ORIENTATIONS = [(rotation, mirror) for rotation in (0, 90, 180, 270) for mirror in (0, 1)]

# The shares of red and blue in the luma.
MATRICES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}


def load(path, size=None):
    with Image.open(path) as image:
        rgb = image.convert("RGB")
    return np.array(rgb.resize(size, Image.Resampling.BICUBIC) if size else rgb)


def to_bytes(values):
    return np.ascontiguousarray(np.rint(values).clip(0, 255), np.uint8)


def yuv_planes(rgb, rows_shared, range, matrix):
    red, blue = MATRICES[matrix]
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = np.dstack([(rgb[..., 2] - luma) / (1 - blue), (rgb[..., 0] - luma) / (1 - red)]) / 2
    if range == "limited":
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255

    height, width = luma.shape
    chroma = np.pad(chroma, ((0, -height % rows_shared), (0, width % 2), (0, 0)), "edge")
    chroma = chroma.reshape(-1, rows_shared, (width + 1) // 2, 2, 2).mean(axis=(1, 3)) + 128
    return to_bytes(luma), to_bytes(chroma[..., 0]), to_bytes(chroma[..., 1])


def encode(rgb, format, range="limited", matrix="bt601"):
    """The planes of a frame, each as rows of bytes."""
    if format in PACKED:
        return [to_bytes(rgb[..., PACKED[format]]).reshape(len(rgb), -1)]
    if format == "grey":
        return [yuv_planes(rgb, 1, "full", "bt601")[0]]

    y, u, v = yuv_planes(rgb, 2 if format in ("nv12", "nv21", "i420") else 1, range, matrix)
    if format in ("i420", "i422"):
        return [y, u, v]
    if format in ("nv12", "nv21"):
        return [y, np.dstack([u, v] if format == "nv12" else [v, u]).reshape(len(u), -1)]

    y = np.pad(y, ((0, 0), (0, y.shape[1] % 2)), "edge")
    left, right = y[:, ::2], y[:, 1::2]
    samples = [left, u, right, v] if format == "yuyv" else [u, left, v, right]
    return [np.dstack(samples).reshape(len(y), -1)]


def frame_of(rgb, format="rgb", padding=0, rotation=0, mirror=0, **colour):
    """A frame that shows `rgb` once it is turned upright. `colour` is its range and matrix."""
    stored = np.rot90(rgb[:, ::-1] if mirror else rgb, rotation // 90)
    planes = [
        np.pad(plane, ((0, 0), (0, padding)), constant_values=77).copy()[:, : plane.shape[1]]
        for plane in encode(stored, format, **colour)
    ]

    height, width = stored.shape[:2]
    return Frame(planes, format, width, height, rotation=rotation, mirror=mirror, **colour)
