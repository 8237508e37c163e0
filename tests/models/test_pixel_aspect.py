"""Every task sees a frame whose pixels are not square in its true proportions."""

import numpy as np
import pytest
from PIL import Image

from support.embedders import pooled_picture
from support.faces import assert_overlapping_faces, best_match, moved
from support.frames import frame_of, load

from apunn import Classifier, Context, Detector, Embedder, Error, Frame, Model, align

LANDMARKS = np.array([[90, 80], [140, 86], [112, 110], [92, 136], [132, 140]])
COARSE = np.random.default_rng(1).integers(0, 256, (6, 8, 3), np.uint8)
SCENERY = np.array(Image.fromarray(COARSE).resize((240, 180), Image.Resampling.BICUBIC))

# The squeeze of the upright picture's width and height, and the frame's rotation and mirror.
FORMS = [((2, 1), 0, 0), ((1, 1.5), 0, 1), ((2, 1), 90, 1), ((1, 1.5), 270, 0)]
each_form = pytest.mark.parametrize("form", FORMS, ids=str)


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=2)


def squeezed(rgb, form):
    """A frame of the picture, and the transform from its stored pixels to the picture's."""
    (across, down), rotation, mirror = form
    size = (round(rgb.shape[1] / across), round(rgb.shape[0] / down))
    pixels = np.array(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC))
    aspect = down / across if rotation % 180 else across / down

    frame = frame_of(pixels, rotation=rotation, mirror=mirror)
    frame._struct.pixel_aspect = aspect
    return frame, np.diag([across, down]) @ frame.upright()


@each_form
@pytest.mark.parametrize("model", ["yunet_2023mar.onnx", "mtcnn", "ultraface_rfb_320.onnx"])
def test_a_detector_finds_the_faces_of_the_true_picture(context, corpus, model, form):
    detector = Detector(corpus / "models" / model, context)
    rgb = load(corpus / "images/apollo11_crew.jpg")[:300]
    frame, to_picture = squeezed(rgb, form)

    options = {"min_face": 48, "threshold": 0.99 if model == "mtcnn" else 0.7}
    expected = detector.detect(rgb, **options)
    found = moved(detector.detect(frame, **options), to_picture)
    assert len(expected) == 3
    assert_overlapping_faces(found, expected, 0.85)
    for face in expected:
        np.testing.assert_allclose(best_match(face, found).landmarks, face.landmarks, atol=3)


def test_a_region_is_in_stored_pixels(context, corpus):
    detector = Detector(corpus / "models/yunet_2023mar.onnx", context)
    frame, _ = squeezed(load(corpus / "images/apollo11_crew.jpg")[:300], FORMS[0])
    leftmost = min(detector.detect(frame), key=lambda face: face.box[0])

    frame._struct.region = (25, 91, 90, 209)
    assert_overlapping_faces(detector.detect(frame), [leftmost], 0.85)


@each_form
def test_alignment_and_embedding_undo_the_squeeze(context, form):
    frame, to_picture = squeezed(SCENERY, form)
    to_stored = np.linalg.inv(np.vstack([to_picture, [0, 0, 1]]))[:2]
    stored = [to_stored @ [x, y, 1] for x, y in LANDMARKS]
    assert np.abs(align(frame, stored) - align(SCENERY, LANDMARKS).astype(int)).mean() < 1

    embedder = Embedder(Model(pooled_picture((1, 3, 32, 32))), context)
    assert embedder.embed(frame, stored) @ embedder.embed(SCENERY, LANDMARKS) > 0.9999


@each_form
def test_a_classifier_crops_the_true_centre(context, form):
    classifier = Classifier(Model(pooled_picture((1, 3, 32, 48))), context)
    found, expected = (
        [each[:2] for each in classifier.classify(x, top=48)]
        for x in (squeezed(SCENERY, form)[0], SCENERY)
    )
    np.testing.assert_allclose(sorted(found), sorted(expected), rtol=0.02)


def test_a_frame_that_stretches_past_the_limit_is_refused(context, network_file):
    frame = Frame(np.zeros((2400, 2400), np.uint8), "grey", pixel_aspect=100)
    with pytest.raises(Error, match="240000x2400, over 512 megapixels"):
        Detector(network_file("yunet"), context).detect(frame)
