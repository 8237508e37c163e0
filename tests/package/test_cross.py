"""The library built for AArch64, for ARMv7, and with musl and no OpenCL finds the right faces."""

import json

import numpy as np
import pytest
from PIL import Image

from support.application import as_rows, check_seeded_faces, find_faces
from support.cross import TARGETS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["aarch64", "armv7", "musl"])
def target(request):
    TARGETS[request.param].make("lib", "tests/package/faces")
    return TARGETS[request.param]


def command(target):
    return (*target.emulator, target.build / "tests/package/faces")


def test_it_agrees_with_the_native_build(target, network_file):
    tier = check_seeded_faces(command(target), network_file("yunet"))
    assert tier == "neon" or not target.emulator


def test_it_finds_the_face_of_a_photo(corpus, target):
    records = map(json.loads, (corpus / "expected/yunet.jsonl").read_text().splitlines())
    (record,) = (each for each in records if each["image"].endswith("astronaut.png"))
    expected = as_rows((face["box"], face["score"], face["landmarks"]) for face in record["faces"])
    pixels = np.array(Image.open(corpus / "images/astronaut.png").convert("RGB"))

    _, faces = find_faces(command(target), corpus / "models/yunet_2023mar.onnx", pixels, 0.7)

    np.testing.assert_allclose(faces, expected, atol=1)
    np.testing.assert_allclose(faces[:, 4], expected[:, 4], atol=0.01)


def test_only_a_build_with_opencl_names_its_loader(target):
    assert (b"libOpenCL" in (target.build / "libapunn.so").read_bytes()) == bool(target.opencl)
