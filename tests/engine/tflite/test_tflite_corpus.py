"""The corpus's trained TFLite models against LiteRT, on photos."""

import numpy as np
import pytest
from PIL import Image

from support.comparison import cpu_runner
from support.reference import assert_outputs_close
from support.tflite_nets import BACK_ENDS, litert

from apunn import Model

FLOAT = ("face_detection_short_range", "selfie_segmentation")
QUANTIZED = (
    "deeplabv3_uint8",
    "mobilenet_v1_uint8",
    "mobilenet_v2_int8",
    "movenet_int8",
    "traffic_ssd_uint8",
    "yolov8n_int8",
    "yolox_nano_dynamic_range",
)

# The step of outputs that are floats, but were made from bytes.
FLOAT_STEPS = {"movenet_int8": 1 / 244, "traffic_ssd_uint8": 1 / 256}

# These files have transposes of their own among the boxes at their ends.
OWN_TRANSPOSES = {"yolov8n_int8": 2, "yolox_nano_dynamic_range": 1}


def test_every_model_of_the_corpus_is_listed(corpus):
    assert {path.stem for path in (corpus / "tflite").iterdir()} == {*FLOAT, *QUANTIZED}


def picture_for(declared, path):
    """A bytes' input takes the pixels, and so does YOLOX. Any other takes them from 0 to 1."""
    if 3 not in declared.shape:
        return np.random.default_rng(0).integers(0, 40, declared.shape, declared.dtype)

    is_planar = declared.shape[1] == 3
    height, width = declared.shape[2:] if is_planar else declared.shape[1:3]
    pixels = np.asarray(Image.open(path).convert("RGB").resize((width, height)))[None]
    if is_planar:
        return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), declared.dtype)
    if declared.dtype == np.int8:
        return np.rint(pixels / 255 / declared.scale + declared.zero_point).astype(np.int8)
    return pixels if declared.dtype == np.uint8 else np.float32(pixels / 255)


def distance(a, b):
    return np.abs(a.astype(np.float64) - b).mean()


def compare(corpus, name, photo, threads):
    data = (corpus / "tflite" / f"{name}.tflite").read_bytes()
    with Model(data) as model:
        inputs = [picture_for(each, corpus / "images" / photo) for each in model.inputs]
    with cpu_runner(data, threads=threads) as runner:
        outputs = runner.run(*inputs)
        transposes = [layer.name for layer in runner.layers() if layer.op == "Transpose"]

    expected = litert(data, inputs, BACK_ENDS[0])
    if name in FLOAT:
        assert_outputs_close(outputs, expected)
    else:
        others = litert(data, inputs, BACK_ENDS[1])
        for ours, theirs, other in zip(outputs, expected, others, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            step = 1 if ours.itemsize == 1 else FLOAT_STEPS.get(name, 0)
            assert distance(ours, theirs) <= 3 * distance(other, theirs) + step
    assert len(transposes) <= OWN_TRANSPOSES.get(name, 0), transposes


@pytest.mark.parametrize("name", FLOAT + QUANTIZED)
def test_a_model_matches_and_has_no_transposes_left(corpus, name):
    compare(corpus, name, "astronaut.png", threads=2)


@pytest.mark.slow
@pytest.mark.parametrize("photo", ["jockey.jpg", "woman_dog.jpg", "women_phones.jpg"])
@pytest.mark.parametrize("name", FLOAT + QUANTIZED)
def test_a_model_matches_on_more_photos(corpus, name, photo):
    compare(corpus, name, photo, threads=1)
