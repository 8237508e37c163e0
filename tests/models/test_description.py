"""What a model says of itself: its task, its labels and its preprocessing, and their origins."""

import json
import random

import numpy as np
import pytest

from support.embedders import pooled, pooled_picture
from support.frames import load
from support.spellings import with_preamble
from support.task_models import NAMES, giving, instance_model, ultralytics

from apunn import Classifier, Context, Detector, Embedder, Error, Model, ObjectDetector, Segmenter
from apunn import describe as describe_model

SCORES = {"y": np.array([[0.1, 0.7, 0.2]])}
IMAGENET = (123.675, 116.28, 103.53)


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=1)


def describe(*words, **metadata):
    return describe_model(giving(SCORES, *words, **metadata))


@pytest.mark.parametrize(
    "metadata",
    [
        {"names": dict(enumerate(NAMES))},
        {"names": NAMES},
        {"names": {2: NAMES[2], 0: NAMES[0], 1: NAMES[1]}},
        {"names": ascii(dict(enumerate(NAMES)))},
        {"names": json.dumps(dict(enumerate(NAMES)), indent=1)},
        {"labels": "\n".join(NAMES)},
        {"labels": "\ufeff" + "\r\n".join(NAMES) + "\r\n\r\n"},
    ],
)
def test_carried_labels_are_read_in_every_spelling(context, metadata):
    assert (describe(**metadata).labels, describe(**metadata).labels_origin) == (NAMES, "carried")

    best = Classifier(giving(SCORES, **metadata), context).classify(np.zeros((9, 9, 3), "u1"))[0]
    assert (best.index, best.label) == (1, NAMES[1])


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": "a\nb"},
        {"labels": "a\nb\nc\nd"},
        {"names": "{0: 'a', 1: 'b', 3: 'c'}"},
        {"names": "{0: 'a', 1: 'b', 1: 'c'}"},
        {"names": "{0: 'a', 1: 'b', 99999999999999999999: 'c'}"},
        {"names": "{0: 'a', 1: 'b', 2: 'c"},
        {"names": "['a', 'b', 'c\\"},
    ],
)
def test_carried_labels_that_would_mislead_are_not_used(metadata):
    assert describe(**metadata).labels == []


def test_any_metadata_gives_a_description():
    chance = random.Random(0)
    pieces = [*"{}[],:'\"\\ \n01", "\\u", "\\x", "17", "1e39", "nan", "-", "é", "pose"]
    keys = ["names", "labels", "mean", "std", "imgsz", "kpt_shape", "task", "crop_fraction"]
    outputs = [SCORES, {"y": np.zeros((1, 56, 126))}]

    for _ in range(300):
        texts = {key: "".join(chance.choices(pieces, k=chance.randrange(9))) for key in keys}
        found = describe_model(giving(chance.choice(outputs), (1, 3, "h", "w"), **texts))
        assert np.isfinite([*found.mean, *found.scale]).all()
        assert 0 < found.crop_fraction <= 1


def test_each_source_outranks_the_one_before():
    def normalization(model, **overrides):
        found = describe_model(model, **overrides)
        return found.normalization_origin, round(found.mean[0], 3), round(1 / found.scale[0], 3)

    def self_normalising(**metadata):
        model = with_preamble(lambda g, x: g.Div(g.Sub(x, 127.5), 127.5), shape=(1, 3, 32, 32))
        for key, value in metadata.items():
            model.metadata_props.add(key=key, value=value)
        return model

    assert normalization(giving(SCORES)) == ("default", 123.675, 58.395)
    assert normalization(giving(SCORES, **ultralytics("classify"))) == ("family", 0, 255)
    assert normalization(self_normalising()) == ("graph", 0, 1)
    assert normalization(self_normalising(mean="1, 2, 3", std="4.5")) == ("carried", 1, 4.5)
    assert normalization(giving(SCORES, mean=[0.5], std=[0.25])) == ("carried", 127.5, 63.75)
    assert normalization(self_normalising(mean="1", std="0")) == ("graph", 0, 1)
    assert normalization(self_normalising(mean="1", std="4"), mean=9) == ("given", 9, 4)
    assert normalization(giving(SCORES), order="bgr") == ("default", 103.53, 57.375)


def test_the_defaults_that_were_taken_are_named():
    open_sides = (1, 3, "height", "width")
    carried = {"mean": 0, "std": 255}

    assert "mean 123.675,116.28,103.53 and std 58.395,57.12,57.375" in describe().defaults_taken
    assert describe(open_sides, **carried).defaults_taken.endswith("gets a size of 224x224")
    assert describe(**carried).defaults_taken is None

    found = describe(open_sides, **ultralytics("classify"))
    assert (found.width, found.height, found.size_origin) == (96, 64, "carried")
    assert (found.crop_fraction, found.defaults_taken) == (1, None)


def test_a_classifier_is_fed_as_it_says_unless_it_is_told_otherwise(context):
    model = Model(pooled_picture((1, 3, 32, 32)) + carrying(mean="10,20,30", std=50, order="bgr"))
    classifier = Classifier(model, context)
    rgb = np.full((40, 40, 3), (200, 100, 50), np.uint8)

    def seen(**options):
        found = classifier.classify(rgb, top=48, scores="probabilities", **options)
        return [each.score for each in sorted(found) if each.index % 16 == 0]

    assert seen() == pytest.approx([0.8, 1.6, 3.4])
    given = seen(order="rgb", mean=IMAGENET, scale=1 / np.array([58.395, 57.12, 57.375]))
    assert given == pytest.approx((rgb[0, 0] - np.array(IMAGENET)) / [58.395, 57.12, 57.375])


def carrying(**metadata):
    """Bytes to append to a model's: Protocol Buffers merges the two."""
    model = giving({}, **metadata)
    for field in ("graph", "opset_import", "ir_version"):
        model.ClearField(field)
    return model.SerializeToString()


def test_the_whole_picture_is_embedded(context):
    embedder = Embedder(Model(pooled_picture((1, 3, 32, 32)) + carrying(mean=9, std=2)), context)
    rgb = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    expected = pooled(rgb - 9.0)

    np.testing.assert_allclose(
        embedder.embed_whole(rgb), expected / np.linalg.norm(expected), atol=1e-5
    )
    assert embedder.embed_whole(rgb.repeat(3, 1)) @ embedder.embed_whole(rgb) > 0.999


def test_a_pooled_vector_is_taken_from_behind_the_tokens(context):
    model = giving({"tokens": np.ones((1, 5, 2)), "pooled": np.array([[3.0, 4.0]])})
    vector = Embedder(model, context).embed_whole(np.zeros((9, 9, 3), np.uint8))
    np.testing.assert_allclose(vector, [0.6, 0.8])


TASKS = {
    "detect": Detector,
    "classify": Classifier,
    "embed": Embedder,
    "objects": ObjectDetector,
    "segment": Segmenter,
}


@pytest.mark.parametrize("asked", TASKS)
@pytest.mark.parametrize("right", TASKS)
def test_a_model_for_another_task_is_refused_with_that_task(context, network_file, asked, right):
    model = {
        "detect": lambda: network_file("yunet"),
        "classify": lambda: giving(SCORES),
        "embed": lambda: giving({"y": np.ones((1, 512))}),
        "objects": lambda: giving({"y": np.zeros((1, 84, 126))}),
        "segment": lambda: giving({"y": np.zeros((1, 21, 64, 96))}),
    }[right]()
    assert describe_model(model).task == right

    if asked == right or {asked, right} == {"classify", "embed"}:
        TASKS[asked](Model(model), context)
    else:
        with pytest.raises(Error, match=f"for `apunn {right}`"):
            TASKS[asked](Model(model), context)


def test_masks_and_models_without_a_picture():
    assert describe_model(instance_model()).has_masks
    assert describe((1, 7)).task == "unknown"


@pytest.mark.parametrize("name", ["mobilenet_v1_uint8.tflite", "mobilenet_v2_int8.tflite"])
def test_tflite_classifiers_get_the_pixels_and_name_their_classes(context, corpus, name):
    classifier = Classifier(corpus / "tflite" / name, context)
    rgb = load(corpus / "images/noface_cat.png")
    best = classifier.classify(rgb)[0]

    assert (best.index, best.label) == (286, "Egyptian cat")
    assert classifier.classify(rgb, mean=127.5, scale=1 / 127.5)[0].index == 286
