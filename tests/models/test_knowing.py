"""Pose and quality, the gallery's matching, other templates, and classifying a box."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from support.embedders import pooled, pooled_picture
from support.frames import ORIENTATIONS, frame_of, load

from apunn import Classifier, Context, Detector, Embedder, Error, Gallery, Model, align

LANDMARKS = [(60, 50), (100, 52), (81, 75), (63, 96), (97, 98)]


@pytest.fixture(scope="module")
def context():
    with Context(backend="cpu", threads=1) as context:
        yield context


@pytest.fixture
def face_of(context, corpus):
    detector = Detector(corpus / "models/yunet_2023mar.onnx", context)
    return lambda pixels: detector.detect(pixels)[0]


@pytest.fixture
def portrait(corpus):
    return Image.fromarray(load(corpus / "images/astronaut.png")[:256, 96:352])


def test_a_pose_has_the_signs_of_the_upright_picture(context, face_of, portrait, corpus):
    assert max(map(abs, face_of(np.array(portrait)).pose)) < 8

    mtcnn = Detector(corpus / "models/mtcnn", context)
    level, tilted = (mtcnn.detect(np.array(portrait.rotate(turn)))[0] for turn in (0, -20))
    assert tilted.pose[2] - level.pose[2] == pytest.approx(20, abs=4)

    looks_right = load(corpus / "images/cameraman.png")
    assert face_of(looks_right).pose[0] > 40 > -40 > face_of(looks_right[:, ::-1].copy()).pose[0]


@pytest.mark.parametrize(("rotation", "mirror"), ORIENTATIONS)
def test_pose_and_quality_do_not_depend_on_the_storing(face_of, portrait, rotation, mirror):
    rgb = np.array(portrait)
    stored, upright = face_of(frame_of(rgb, rotation=rotation, mirror=mirror)), face_of(rgb)
    assert stored.pose == pytest.approx(upright.pose, abs=0.1)
    assert stored.quality == pytest.approx(upright.quality, abs=0.01)


def test_quality_falls_with_size_sharpness_and_pose_but_not_with_light(face_of, portrait, corpus):
    def quality(image):
        return face_of(np.array(image)).quality

    assert quality(portrait) > 0.9 and quality(portrait.point(lambda level: level // 2)) > 0.85
    assert quality(portrait.reduce(4)) < 0.45 < quality(portrait.reduce(2)) < 0.8
    assert quality(portrait.filter(ImageFilter.GaussianBlur(5))) < 0.3
    assert quality(load(corpus / "images/cameraman.png")) < 0.3


def at_angle(degrees):
    return [np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]


def test_a_name_takes_the_threshold_the_margin_and_a_good_view():
    gallery = Gallery([at_angle(a) for a in (0, 4, 60, 62)], [5, 5, 9, 9], threshold=0.8)

    assert gallery.match(at_angle(1)) == (5, pytest.approx(np.cos(np.radians(1))))
    assert gallery.match(np.multiply(at_angle(50), 3))[0] == 9
    assert gallery.match(at_angle(-40)) == (None, pytest.approx(np.cos(np.radians(40))))
    assert [gallery.match(at_angle(a))[0] for a in (27, 31, 33, 37)] == [5, None, None, 9]
    assert gallery.match(at_angle(0), quality=0.2) == (None, pytest.approx(1))
    assert gallery.match([np.nan, 0])[0] is None
    assert Gallery(np.zeros((0, 2)), []).match([1, 0]) == (None, 0)


def test_a_gallery_that_does_not_fit_is_refused():
    with pytest.raises(Error, match="have 2 values, and this one 3"):
        Gallery([[1, 0]], [0]).match([1, 0, 0])
    with pytest.raises(Error, match="person -1"):
        negative = Gallery([[1, 0]], [0])
        negative._struct.arrays[1][0] = -1
        negative.match([1, 0])
    with pytest.raises(Error, match="threshold"):
        Gallery([[1, 0]], [0], threshold=2).match([1, 0])


@pytest.fixture(scope="module")
def scene():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    return np.array(Image.fromarray(pixels).resize((180, 180), Image.Resampling.BICUBIC))


def test_a_narrow_crop_is_the_middle_of_arcfaces(context, scene):
    narrow = align(scene, LANDMARKS, side=96, height=112)
    np.testing.assert_allclose(narrow, align(scene, LANDMARKS)[:, 8:104], atol=1)

    vector = Embedder(Model(pooled_picture((1, 3, 112, 96))), context).embed(scene, LANDMARKS)
    expected = pooled(narrow) - 127.5
    np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=0.01)


def test_a_template_puts_the_landmarks_where_it_says(scene):
    dlibs = [(47.55, 46.6), (100.48, 46.6), (74.01, 76.56), (50.41, 103.02), (97.61, 103.02)]
    shifted = np.add(dlibs, (20, 10))
    for options in ({}, {"alignment": "dlib"}):
        crop = align(scene, shifted, side=150, **options)
        np.testing.assert_allclose(crop, scene[10:160, 20:170], atol=1)
    assert np.abs(align(scene, shifted, side=150, alignment="arcface") - crop * 1.0).mean() > 10

    own = align(scene, LANDMARKS, side=70, height=90, points=np.subtract(LANDMARKS, (40, 30)))
    np.testing.assert_allclose(own, scene[30:120, 40:110], atol=1)


def test_a_box_is_classified_with_its_margin_in_the_inputs_proportions(context, scene):
    classifier = Classifier(Model(pooled_picture((1, 3, 80, 80))), context)
    options = {"top": 48, "mean": (0, 0, 0), "scale": (1, 1, 1), "scores": "probabilities"}
    classes = classifier.classify(scene, (70, 50, 20, 40), 0.5, **options)

    seen = [score for _, score, _ in sorted(classes)]
    np.testing.assert_allclose(seen, pooled(scene[30:110, 40:120]), atol=0.5)
    with pytest.raises(Error, match="is empty"):
        classifier.classify(scene, (70, 50, 0, 40))
