"""Runs a build of tests/package/faces.c, and checks it against the library under test."""

import numpy as np

from support.programs import run

from apunn import Context, Detector
from apunn._structs import ENUMS

# Seeded weights give scores near a half, so this keeps faces to compare.
SEEDED_THRESHOLD = 0.3


def find_faces(command, model, pixels, threshold, **options):
    """The CPU tier's name, and a row for each face: box, score and landmarks."""
    height, width, _ = pixels.shape
    result = run(*command, model, width, height, threshold, input=pixels.tobytes(), **options)
    tier, *faces = result.stdout.splitlines()
    return ENUMS["isa"][int(tier)], np.loadtxt(faces, ndmin=2)


def as_rows(faces):
    return np.array([[*box, score, *np.ravel(landmarks)] for box, score, landmarks, *_ in faces])


def check_seeded_faces(command, path, name=None, **options):
    """`name` is what the application calls the seeded YuNet at `path`. Returns the CPU tier."""
    pixels = np.random.default_rng(0).integers(0, 256, (40, 70, 3), np.uint8)
    with Detector(path, Context(backend="cpu")) as detector:
        expected = as_rows(detector.detect(pixels, native=True, threshold=SEEDED_THRESHOLD))

    tier, faces = find_faces(command, name or path, pixels, SEEDED_THRESHOLD, **options)
    assert len(expected) > 3
    np.testing.assert_allclose(faces[:3], expected[:3], atol=0.01)
    return tier
