"""Classification, alignment and embedding, against Pillow, numpy and onnxruntime."""

import math

import numpy as np
import pytest
from PIL import Image

from support.embedders import inception_resnet_v1, pooled, pooled_picture, sface
from support.frames import ORIENTATIONS, frame_of, load
from support.reference import Reference

from apunn import Classifier, Context, Embedder, Error, Frame, Model, align
from apunn._library import api

TEMPLATE = np.array(
    [
        *([38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366]),
        *([41.5493, 92.3655], [70.7299, 92.2041]),
    ]
)
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406]) * 255
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225]) * 255


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=2)


def scenery(width, height):
    coarse = np.random.default_rng(1).integers(0, 256, (9, 12, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def centre_crop(rgb, width, height, fraction):
    scale = fraction * min(rgb.shape[1] / width, rgb.shape[0] / height)
    left, top = (rgb.shape[1] - width * scale) / 2, (rgb.shape[0] - height * scale) / 2
    box = (left, top, left + width * scale, top + height * scale)
    return np.array(Image.fromarray(rgb).resize((width, height), Image.Resampling.BILINEAR, box))


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def all_scores(classes):
    return [score for _, score, _ in sorted(classes)]


@pytest.mark.parametrize(
    ("shape", "size", "has_softmax"),
    [
        ((1, 3, 32, 48), (48, 32), False),
        ((1, 32, 48, 3), (48, 32), False),
        (("n", 3, "h", "w"), (224, 224), False),
        ((1, 3, 32, 32), (32, 32), True),
    ],
)
def test_the_default_is_imagenets_centre_crop(context, shape, size, has_softmax):
    rgb = scenery(300, 200)
    seen = (centre_crop(rgb, *size, 0.875) - IMAGENET_MEAN) / IMAGENET_DEVIATION
    classifier = Classifier(Model(pooled_picture(shape, has_softmax)), context)

    classes = classifier.classify(rgb, top=1000)
    np.testing.assert_allclose(all_scores(classes), softmax(pooled(seen)), rtol=0.01)
    assert classes == sorted(classes, key=lambda each: -each[1])
    assert classifier.classify(rgb) == classes[:5]


def test_order_mean_scale_crop_and_rotation_are_honoured(context):
    rgb = scenery(120, 200)
    options = {"order": "bgr", "mean": (1, 50, 99), "scale": (0.01, 0.02, 0.005)}
    seen = (centre_crop(rgb, 32, 32, 1)[..., ::-1] - options["mean"]) * options["scale"]

    classifier = Classifier(Model(pooled_picture((1, 3, 32, 32))), context)
    frame = frame_of(rgb, "bgra", rotation=270, mirror=1)
    classes = classifier.classify(frame, top=48, crop_fraction=1, **options)
    np.testing.assert_allclose(all_scores(classes), softmax(pooled(seen)), rtol=0.01)


def test_a_float16_classifier_agrees_with_onnxruntime(context, corpus):
    path = corpus / "models" / "squeezenet_fp16.onnx"
    rgb = load(corpus / "images" / "noface_cat.png", (224, 224))
    expected = Reference(path).run(rgb[..., ::-1].transpose(2, 0, 1)[None].astype(np.float16))

    raw = {"order": "bgr", "mean": (0, 0, 0), "scale": (1, 1, 1), "crop_fraction": 1}
    classes = Classifier(Model(path), context).classify(rgb, top=1000, **raw)
    np.testing.assert_allclose(all_scores(classes), expected[0].ravel(), atol=0.02)


def test_what_cannot_be_classified_is_refused(context, network_file):
    classifier = Classifier(Model(pooled_picture((1, 3, 32, 32))), context)
    for name, value in [("top", 0), ("crop_fraction", 1.5), ("crop_fraction", math.nan)]:
        with pytest.raises(Error, match=name):
            classifier.classify(scenery(40, 40), **{name: value})

    with pytest.raises(Error, match="a map, not one vector"):
        Classifier(Model(network_file("pnet")), context).classify(scenery(40, 40))


def test_landmarks_on_the_template_give_a_plain_crop():
    rgb = scenery(200, 180)
    np.testing.assert_allclose(
        align(rgb, TEMPLATE + np.array([30, 20])), rgb[20:132, 30:142], atol=1
    )


def test_alignment_is_the_least_squares_similarity():
    rgb = scenery(300, 300)
    landmarks = np.array([[130, 120], [171, 133], [149, 150], [120, 168], [156, 181]], float)

    # Solves u = a x - b y + c and v = b x + a y + d, from the photo to the template.
    rows = [row for x, y in landmarks + 0.5 for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, c, d = np.linalg.lstsq(np.array(rows), (TEMPLATE + 0.5).ravel())[0]
    warp = np.linalg.inv([[a, -b, c], [b, a, d], [0, 0, 1]])[:2].ravel()
    expected = Image.fromarray(rgb).transform(
        (112, 112), Image.Transform.AFFINE, tuple(warp), Image.Resampling.BILINEAR
    )
    np.testing.assert_allclose(align(rgb, landmarks), np.array(expected, int), atol=1)


@pytest.mark.parametrize(("rotation", "mirror"), ORIENTATIONS)
def test_a_face_is_aligned_upright_from_any_orientation(rotation, mirror):
    rgb = scenery(200, 180)
    landmarks = TEMPLATE * 1.3 + 9
    frame = frame_of(rgb, rotation=rotation, mirror=mirror)
    to_stored = np.linalg.inv(np.vstack([frame.upright(), [0, 0, 1]]))[:2]

    stored = [to_stored @ [x, y, 1] for x, y in landmarks]
    np.testing.assert_allclose(align(frame, stored), align(rgb, landmarks).astype(int), atol=1)


@pytest.mark.parametrize("landmarks", [[[5, 5]] * 5, TEMPLATE * math.nan])
def test_impossible_landmarks_are_refused(landmarks):
    with pytest.raises(Error, match="landmarks"):
        align(scenery(40, 40), landmarks)


@pytest.mark.parametrize(
    ("build", "side", "mean", "scale"),
    [
        (sface, 112, 0, 1),
        pytest.param(inception_resnet_v1, 160, 127.5, 1 / 128, marks=pytest.mark.slow),
    ],
)
def test_seeded_embedders_agree_with_onnxruntime(context, build, side, mean, scale):
    model = build()
    rgb = scenery(200, 180)
    landmarks = (TEMPLATE + 0.5) * side / 112 - 0.5
    tensor = ((rgb[:side, :side].astype(np.float32) - mean) * scale).transpose(2, 0, 1)[None]
    (expected,) = Reference(model).run(tensor)[0]

    with Embedder(Model(model), context) as embedder:
        vector = embedder.embed(rgb, landmarks)
        other = embedder.embed(rgb, landmarks + 20)

    np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=5e-5)
    assert np.abs(vector - other).max() > 1e-3


def test_normalisation_is_facenets_unless_it_is_given(context):
    rgb = scenery(112, 112)
    embedder = Embedder(Model(pooled_picture((1, 112, 112, 3))), context)
    given = {"order": "bgr", "mean": (1, 2, 3), "scale": (3, 2, 1)}

    for options, seen in [({}, rgb - 127.5), (given, (rgb[..., ::-1] - [1, 2, 3]) * [3, 2, 1])]:
        expected = pooled(seen) / np.linalg.norm(pooled(seen))
        np.testing.assert_allclose(
            embedder.embed(Frame(rgb), TEMPLATE, **options), expected, atol=1e-4
        )


def test_cosine_similarity():
    def similarity(first, second):
        first, second = np.array(first, np.float32), np.array(second, np.float32)
        return api.cosine_similarity(first.ctypes.data, second.ctypes.data, len(first))

    assert similarity([3, 4], [6, 8]) == 1
    assert similarity([1, 0], [-1, 1]) == pytest.approx(-math.sqrt(0.5))
    assert similarity([0, 0], [1, 1]) == 0
