"""The classes for each task, as an application uses and misuses them."""

import numpy as np
import pytest

from support.embedders import pooled, pooled_picture
from support.frames import load
from support.task_models import echo, giving, instance_model

import apunn
from apunn import Classifier, Detector, Embedder, Error, ObjectDetector, Runner, Segmenter

RGB = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
SCORES = {"y": np.array([[0.1, 0.7, 0.2]])}


def test_a_classifier_takes_labels_that_fit():
    found = Classifier(giving(SCORES), labels=["a", b"b", "c"], top=2).classify(RGB)
    assert [each.label for each in found] == ["b", "c"]

    with pytest.raises(Error, match="2 labels, but the model has 3"):
        Classifier(giving(SCORES), labels=["a", "b"])
    with pytest.raises(TypeError, match="a list"):
        Classifier(giving(SCORES), labels="labels.txt")


@pytest.mark.parametrize(
    "use",
    [
        lambda **options: Classifier(giving(SCORES), **options).classify(RGB),
        lambda **options: Segmenter(echo(), **options).segment(RGB),
        lambda **options: Embedder(giving(SCORES), **options).embed_whole(RGB),
        lambda **options: Embedder(giving(SCORES)).embed_whole(RGB, **options),
    ],
)
def test_a_default_is_named_unless_it_is_overridden(caplog, use):
    use(mean=0, scale=1)
    assert "by default" not in caplog.text
    use()
    assert caplog.text.count("by default") == 1


def test_one_option_leaves_the_others_of_a_whole_picture_alone():
    rgb = RGB[:4, :4].repeat(56, 0).repeat(56, 1)
    embedder = Embedder(pooled_picture((1, 3, 224, 224)))
    expected = pooled(rgb / np.array([0.229, 0.224, 0.225]))

    found = embedder.embed_whole(rgb, mean=0)
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-4)


def test_results_and_descriptions_outlive_their_task():
    with ObjectDetector(instance_model()) as detector, Segmenter(instance_model()) as segmenter:
        first = detector.detect(RGB, masks=True)[0]
        description, result = detector.description, segmenter.segment(RGB)
        detector.detect(RGB[:9], masks=True)
        segmenter.segment(RGB[:9])

    assert (first.label, description.labels[0]) == ("cat", "cat")
    assert (first.mask.pixels == 255).sum() == (result.mask == 1).sum() == 32 * 24
    with pytest.raises(Error, match="closed"):
        detector.detect(RGB)


def test_every_task_takes_a_files_bytes_and_none_is_no_model(network_file):
    assert Detector(network_file("yunet").read_bytes()).family == "yunet"

    for task in (Classifier, Embedder, ObjectDetector, Segmenter, Runner, apunn.describe):
        with pytest.raises(TypeError, match="a model is needed"):
            task(None)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i4"])
def test_integers_reach_an_input_whole_or_not_at_all(dtype):
    runner = Runner(echo((1, 2), dtype))
    assert runner.run([[3, 127]])[0].tolist() == [[3, 127]]

    with pytest.raises(ValueError, match="cannot hold"):
        runner.run([[3, 2**32 + 1]])


def test_a_tflite_runner_keeps_the_files_types_and_says_their_scales(corpus):
    runner = Runner(corpus / "tflite/mobilenet_v1_uint8.tflite")
    (scores,) = runner.run(load(corpus / "images/noface_cat.png", (128, 128))[None])

    assert (scores.dtype, runner.model.outputs[0].scale) == (np.uint8, 1 / 256)
    assert "cat" in apunn.describe(runner.model).labels[scores.argmax()]
    with pytest.raises(TypeError, match="takes uint8, not float32"):
        runner.run(np.zeros((1, 128, 128, 3), "f4"))


def test_a_tracker_names_people_by_the_gallerys_keys(corpus):
    yunet = corpus / "models/yunet_2023mar.onnx"
    embedder, tracker = Embedder(corpus / "faces/mobileface_v2.onnx"), apunn.Tracker(yunet)
    photos = {
        name: load(corpus / "images" / name) for name in ("grace_hopper.jpg", "astronaut.png")
    }
    vectors = [embedder.embed(rgb, Detector(yunet).detect(rgb)[0]) for rgb in photos.values()]
    gallery, rgb = apunn.Gallery(vectors, photos), photos["astronaut.png"]

    named = []
    for frame in range(10):
        tracker.track(rgb, frame / 30)
        named += tracker.identify(rgb, embedder, gallery)

    assert [face.person for face in named if face.recognized] == ["astronaut.png"]
    with pytest.raises(Error, match="the gallery's vectors have 3 values"):
        for frame in range(10, 50):  # a name is checked once a second
            tracker.track(rgb, frame / 30)
            tracker.identify(rgb, embedder, apunn.Gallery(np.ones((1, 3)), ["short"]))
