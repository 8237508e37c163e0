"""SCRFD in the forms that its exporters give, and its trained model against YuNet's faces."""

import numpy as np
import pytest

from support.faces import assert_overlapping_faces, best_match, expected_faces
from support.frames import load
from support.task_models import giving

from apunn import Context, Detector, Model, Tracker

SIDE = 128
OFFSETS = np.arange(10).reshape(5, 2) / 8


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=2)


def model_with_one_face(grids, has_points, has_batch, order):
    """At the last anchor of the cell in row 2 and column 3 of the grid with a stride of 16."""
    each = 2 if grids == 3 else 1
    outputs = []

    for stride in (8 << grid for grid in range(grids)):
        for values in [[0.9], [1, 0.5, 2, 1.5], OFFSETS.ravel()][: 2 + has_points]:
            head = np.zeros((each * (SIDE // stride) ** 2, len(values)))
            if stride == 16:
                head[(2 * 8 + 3) * each + each - 1] = values
            outputs.append(head[None] if has_batch else head)

    places = np.random.default_rng(order).permutation(len(outputs))
    return Model(giving({str(i): outputs[i] for i in places}, (1, 3, SIDE, SIDE)))


@pytest.mark.parametrize("grids", [3, 5])
@pytest.mark.parametrize("has_points", [False, True])
@pytest.mark.parametrize(("has_batch", "order"), [(False, 0), (True, 1)])
def test_every_export_gives_the_same_face(context, grids, has_points, has_batch, order):
    detector = Detector(model_with_one_face(grids, has_points, has_batch, order), context)
    (face,) = detector.detect(np.zeros((SIDE, SIDE, 3), np.uint8), native=True)

    assert (tuple(face.box), face.score) == ((32, 24, 48, 32), pytest.approx(0.9))
    expected = (OFFSETS + np.array([3, 2])) * 16 if has_points else []
    np.testing.assert_allclose(face.landmarks, expected)


@pytest.mark.parametrize("name", ["apollo11_crew.jpg", "astronaut.png", "noface_cat.png"])
def test_the_trained_model_finds_yunet_s_faces(context, corpus, name):
    detector = Detector(corpus / "faces/scrfd_2.5g_kps.onnx", context)
    found, expected = (
        detector.detect(load(corpus / "images" / name)),
        expected_faces(corpus, "yunet", name),
    )

    assert_overlapping_faces(found, expected, 0.7)
    for face in expected:
        near = best_match(face, found)
        np.testing.assert_allclose(near.landmarks, face.landmarks, atol=0.1 * near.box[2])


def test_it_follows_a_face(context, corpus):
    tracker = Tracker(corpus / "faces/scrfd_2.5g_kps.onnx", context)
    rgb = load(corpus / "images/astronaut.png", (256, 256))
    seen = [tracker.track(np.roll(rgb, 3 * i, 1), i / 30) for i in range(8)]

    assert {face.id for frame in seen[3:] for face in frame} == {1}
    assert seen[7][0].box.x - seen[3][0].box.x == pytest.approx(12, abs=5)
