"""The corpus's trained models, with inputs for each and onnxruntime's outputs for those."""

import functools
from typing import NamedTuple

import numpy as np
from PIL import Image

from support.reference import RELATIVE, Reference


class Entry(NamedTuple):
    shapes: list
    low: float = -1
    high: float = 1
    plain: str = ""  # the operators that may stay in the plain layout
    relative: float = RELATIVE


YUNET_SHAPES = [(1, 3, 480, 640), (1, 3, 32, 32), (1, 3, 352, 96), (2, 3, 64, 160)]
MODELS = {
    "age": Entry([(1, 3, 64, 64), (5, 3, 64, 64)], 0, 1, "Mul"),
    "fastestdet": Entry([(1, 3, 352, 352)], 0, 1),
    "mnist_8": Entry([(1, 1, 28, 28), (1, 1, 29, 27)], 0, 255),
    "mtcnn/onet": Entry([(16, 3, 48, 48), (1, 3, 48, 48)]),
    "mtcnn/pnet": Entry([(1, 3, 289, 385), (1, 3, 12, 12), (3, 3, 37, 14)]),
    "mtcnn/rnet": Entry([(37, 3, 24, 24), (1, 3, 24, 24)]),
    "ppocrv3_det": Entry([(1, 3, 160, 224), (1, 3, 32, 96)], -2, 2),
    "squeezenet_fp16": Entry([(1, 3, 224, 224), (2, 3, 99, 130)], -120, 130, "Cast", 1e-2),
    "super_resolution": Entry([(1, 1, 224, 224)], 0, 1, "Transpose"),
    "ultraface_rfb_320": Entry(
        [(1, 3, 240, 320), (2, 3, 240, 320)], plain="Add Concat Div Exp Mul Slice Softmax Sub"
    ),
    "yunet_2023mar": Entry(YUNET_SHAPES, 0, 255),
    "yunet_n_dynamic": Entry(YUNET_SHAPES, 0, 255),
}
QUANTIZED = {"yunet_2023mar_int8": 640, "yunet_n_320_qdq": 320}


def path_of(corpus, name):
    return corpus / "models" / f"{name}.onnx"


def photo(corpus, name, shape):
    """From 0 to 1, in BGR order, and shifted a little in each image of a batch."""
    batch, channels, height, width = shape
    with Image.open(corpus / "images" / name) as image:
        pixels = np.asarray(image.convert("RGB").resize((width, height)), np.float32) / 255

    planes = pixels.transpose(2, 0, 1)[::-1][:channels]
    return np.stack([np.roll(planes, index, axis=2) for index in range(batch)])


@functools.cache
def samples(corpus, name):
    entry = MODELS[name]
    reference = Reference(path_of(corpus, name))
    dtype = np.float16 if "fp16" in name else np.float32
    random = np.random.default_rng(0)

    pairs = []
    for shape in entry.shapes:
        for unit in (photo(corpus, "astronaut.png", shape), random.random(shape, np.float32)):
            array = (entry.low + unit * (entry.high - entry.low)).astype(dtype)
            pairs.append((array, reference.run(array)))
    return pairs
