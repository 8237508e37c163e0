"""Boxes, keypoints and masks against the Ultralytics package's own, on its own seeded exports.

ULTRALYTICS_PYTHON names an interpreter that has the package, if this one does not.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support.frames import load
from tools.dev import ROOT

from apunn import Context, ObjectDetector

pytestmark = pytest.mark.slow

NAMES = ["yolov8n", "yolo11n-pose", "yolov8n-seg", "yolov10n", "yolo26n-pose", "yolov8n-seg+nms"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    python = os.environ.get("ULTRALYTICS_PYTHON", sys.executable)
    look = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('ultralytics'))"
    if subprocess.run([python, "-c", look], check=False).returncode:
        pytest.skip("needs the ultralytics package, here or in $ULTRALYTICS_PYTHON")

    folder = tmp_path_factory.mktemp("ultralytics")
    coarse = np.random.default_rng(0).integers(0, 256, (9, 13, 3), np.uint8)
    Image.fromarray(coarse).resize((160, 107), Image.Resampling.BICUBIC).save(folder / "small.png")
    Image.new("RGB", (403, 301)).save(folder / "large.png")

    subprocess.run([python, ROOT / "tests/support/ultralytics_peer.py", folder, *NAMES], check=True)
    return folder


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("form", "photo"), [("whole", "small.png"), ("frozen", "large.png")])
def test_the_results_are_the_package_s(folder, name, form, photo):
    expected = np.load(folder / f"{name}_{form}.npz")
    detector = ObjectDetector(folder / f"{name}_{form}.onnx", Context(backend="cpu", threads=1))
    found = detector.detect(load(folder / photo), masks="masks" in expected)

    # The package drops an object whose mask is empty.
    found = [each for each in found if not each.mask or each.mask.pixels.any()]
    assert len(found) == len(expected["boxes"]) >= 3

    ours = np.array([[*each.box, each.score, each.index] for each in found])
    ours[:, 2:4] += ours[:, :2]
    order = [np.abs(ours - row).sum(1).argmin() for row in expected["boxes"]]
    np.testing.assert_allclose(ours[order, :4], expected["boxes"][:, :4], atol=0.05)
    np.testing.assert_allclose(ours[order, 4:], expected["boxes"][:, 4:], atol=1e-3)

    if "keypoints" in expected:
        keypoints = [found[i].keypoints for i in order]
        np.testing.assert_allclose(keypoints, expected["keypoints"], atol=0.05)

    for i, theirs in zip(order, expected.get("masks", []), strict=False):
        pixels, x, y, _ = found[i].mask
        mask = np.zeros(theirs.shape, bool)
        mask[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
        assert (mask != theirs).sum() <= 0.001 * pixels.size + 1
