"""Masks from one channel, from many, from a model's own classes, and from objects."""

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from support.frames import ORIENTATIONS, frame_of, load
from support.task_models import NAMES, giving, graph_model, instance_model, ultralytics

from apunn import Context, Error, Frame, Segmenter

PICTURE = np.zeros((75, 131, 3), np.uint8)
LOGITS = np.random.default_rng(0).normal(0, 3, (3, 16, 24)).astype("f4")
PROBABILITY = 1 / (1 + np.exp(-LOGITS[0]))


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=1)


def enlarged(plane, method=Image.Resampling.BILINEAR):
    return np.array(Image.fromarray(plane).resize((131, 75), method))


def assert_shares(result, classes):
    indices, counts = np.unique(classes, return_counts=True)
    shares = {each.index: each.share for each in result.classes}

    assert shares == pytest.approx(dict(zip(indices, counts / classes.size, strict=True)))
    assert list(shares.values()) == sorted(shares.values(), reverse=True)


@pytest.mark.parametrize("values", [PROBABILITY, LOGITS[0]], ids=["probability", "logit"])
@pytest.mark.parametrize("shape", [(1, 1, 16, 24), (1, 16, 24, 1), (1, 16, 24), (16, 24)])
def test_one_channel_gives_a_probability(context, values, shape):
    result = Segmenter(giving({"y": values.reshape(shape)}), context).segment(PICTURE)

    assert result.is_probability
    np.testing.assert_allclose(result.mask, enlarged(PROBABILITY) * 255, atol=0.51)
    assert_shares(result, result.mask >= 128)
    assert {each.index: each.label for each in result.classes} == {0: "background", 1: "foreground"}


def test_the_options_say_what_one_channel_means(context):
    segmenter = Segmenter(giving({"y": PROBABILITY[None, None]}), context, labels=["me"])
    result = segmenter.segment(PICTURE, threshold=0.9)
    assert_shares(result, result.mask >= 0.9 * 255)
    assert [each.label for each in result.classes] == ["background", "me"]

    mask = segmenter.segment(PICTURE, scores="logits").mask
    np.testing.assert_allclose(mask, enlarged(1 / (1 + np.exp(-PROBABILITY))) * 255, atol=0.51)


@pytest.mark.parametrize("output_axes", [(0, 1, 2), (1, 2, 0)])
@pytest.mark.parametrize("picture", [(1, 3, 64, 96), (1, 64, 96, 3)])
def test_scores_are_stretched_before_the_best_is_taken(context, output_axes, picture):
    model = giving({"y": LOGITS.transpose(output_axes)[None]}, picture, labels="\r\n".join(NAMES))
    result = Segmenter(model, context).segment(PICTURE)

    assert not result.is_probability
    np.testing.assert_array_equal(result.mask, np.argmax([enlarged(each) for each in LOGITS], 0))
    assert_shares(result, result.mask)
    assert all(each.label == NAMES[each.index] for each in result.classes)


@pytest.mark.parametrize("dtype", ["i8", "i4", "u1"])
@pytest.mark.parametrize("shape", [(1, 16, 24), (1, 1, 16, 24)])
def test_a_map_of_classes_is_written_as_it_is(context, dtype, shape):
    classes = np.array([0, 15, 255], np.uint8)[LOGITS.argmax(0)]
    model = giving({"y": classes.astype(dtype).reshape(shape)})
    result = Segmenter(model, context).segment(np.zeros((48, 120, 3), np.uint8))

    np.testing.assert_array_equal(result.mask, classes.repeat(3, 0).repeat(5, 1))
    assert_shares(result, result.mask)


def test_classes_that_were_cast_to_floats_are_classes(context):
    nodes = [
        helper.make_node("ArgMax", ["x"], ["best"], axis=1),
        helper.make_node("Cast", ["best"], ["y"], to=1),
    ]
    model = graph_model(nodes, {"x": ("f4", (1, 3, 2, 3))}, {"y": ("f4", (1, 1, 2, 3))})
    classes = np.array([[0, 1, 1], [1, 0, 0]])
    rgb = (np.eye(3)[classes] * 255).astype(np.uint8)
    np.testing.assert_array_equal(Segmenter(model, context).segment(rgb).mask, classes)


@pytest.mark.parametrize(("rotation", "mirror"), ORIENTATIONS)
def test_the_mask_is_in_stored_pixels(context, rotation, mirror):
    segmenter = Segmenter(giving({"y": LOGITS[None]}), context)
    upright = segmenter.segment(PICTURE).mask
    stored = segmenter.segment(frame_of(PICTURE, rotation=rotation, mirror=mirror)).mask
    expected = np.rot90(upright[:, ::-1] if mirror else upright, rotation // 90)
    np.testing.assert_array_equal(stored, expected)


def test_a_region_is_like_a_cropped_frame(context):
    segmenter = Segmenter(giving({"y": LOGITS[None]}), context)
    frame = Frame(np.zeros((99, 200, 3), np.uint8), region=(7, 9, 131, 75))
    np.testing.assert_array_equal(segmenter.segment(frame).mask, segmenter.segment(PICTURE).mask)


def test_a_letterbox_is_taken_off_again(context):
    classes = np.arange(64, dtype=np.uint8).repeat(96).reshape(1, 64, 96)
    model = giving({"y": classes}, **ultralytics("semantic"))
    mask = Segmenter(model, context).segment(np.zeros((32, 96, 3), np.uint8)).mask
    np.testing.assert_array_equal(mask, classes[0, 16:48])


def test_objects_become_classes_over_a_background(context):
    result = Segmenter(instance_model(), context).segment(np.zeros((64, 96, 3), np.uint8))
    expected = np.zeros((64, 96), np.uint8)
    expected[8:32, 8:56], expected[16:48, 24:48] = 2, 1

    np.testing.assert_array_equal(result.mask, expected)
    assert {each.index: each.label for each in result.classes} == dict(
        enumerate(["background", *NAMES[:2]])
    )


def test_a_mask_is_found_behind_other_outputs(context):
    outputs = {"landmarks": np.ones((1, 195)), "y": LOGITS[:1, ..., None]}
    mask = Segmenter(giving(outputs), context).segment(PICTURE).mask
    np.testing.assert_allclose(mask, enlarged(PROBABILITY) * 255, atol=0.51)


@pytest.mark.parametrize("shape", [(1, 195), (1, 896, 16)])
def test_a_list_or_a_table_is_no_mask(context, shape):
    with pytest.raises(Error, match="not a map"):
        Segmenter(giving({"y": np.ones(shape), "z": np.ones(1)}), context).segment(PICTURE)


def test_what_no_mask_can_hold_is_refused(context):
    with pytest.raises(Error, match="300 classes, and a mask holds 256"):
        Segmenter(giving({"y": np.zeros((1, 300, 16, 24))}), context)
    with pytest.raises(Error, match="class 256"):
        Segmenter(giving({"y": np.full((1, 16, 24), 256)}), context).segment(PICTURE)
    with pytest.raises(Error, match="not a map"):
        Segmenter(giving({"y": np.zeros(9)}, shapes={"y": None}), context).segment(PICTURE)


def test_trained_models_find_the_woman_and_the_dog(context, corpus):
    rgb = load(corpus / "images/woman_dog.jpg")
    woman, dog, sky = (420, 180), (420, 420), (40, 100)

    classes = Segmenter(corpus / "tflite/deeplabv3_uint8.tflite", context).segment(rgb).mask
    assert [classes[place] for place in (woman, dog, sky)] == [15, 12, 0]

    result = Segmenter(corpus / "tflite/selfie_segmentation.tflite", context).segment(rgb)
    assert result.mask[woman] > 200 > 20 > result.mask[sky]
    assert [each.label for each in result.classes] == ["background", "selfie"]
