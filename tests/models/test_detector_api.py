"""Finding, opening, configuring and cancelling detectors, on seeded networks."""

import math
import threading

import numpy as np
import pytest

from support.faces import assert_same_faces, yunet_reference
from support.reference import Reference

from apunn import Context, Detector, Error, Model, Status, find_model

NOISE = np.random.default_rng(0).integers(0, 256, (90, 150, 3), np.uint8)


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=2)


@pytest.fixture(scope="module")
def seeded(network_file):
    stages = [network_file(name) for name in ("pnet", "rnet", "onet")]
    return {"yunet": network_file("yunet"), "mtcnn": stages[0].parent}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The places where models are looked for, in order, and empty."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("APUNN_MODELS", str(tmp_path / "chosen"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("HOME", str(tmp_path))

    places = ("chosen", "data/apunn/models", ".local/share/apunn/models")
    for place in places:
        (tmp_path / place).mkdir(parents=True)
    return [tmp_path / place for place in places]


def test_a_name_is_looked_for_in_each_folder_in_turn(folders, monkeypatch):
    for folder in folders:
        (folder / "mine.onnx").touch()
    assert find_model("mine") == find_model("mine.onnx") == folders[0] / "mine.onnx"

    monkeypatch.delenv("APUNN_MODELS")
    assert find_model("mine") == folders[1] / "mine.onnx"

    monkeypatch.setenv("XDG_DATA_HOME", "")
    assert find_model("mine") == folders[2] / "mine.onnx"
    assert str(find_model("chosen/mine.onnx")) == "chosen/mine.onnx"


def test_the_default_is_yunet_or_else_mtcnn(folders):
    (folders[0] / "mtcnn").mkdir()
    assert find_model("mtcnn") == folders[0] / "mtcnn"

    (folders[1] / "yunet.onnx").touch()
    assert find_model() == folders[1] / "yunet.onnx"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "absent: .*run `apunn-fetch absent`"),
        ("absent.onnx", "absent.onnx: No such file"),
        ("nowhere/absent", "nowhere/absent: No such file"),
        ("", "empty"),
    ],
)
def test_a_missing_model_is_named(folders, name, message):
    with pytest.raises(Error, match=message):
        find_model(name)


def test_what_is_no_detector_is_refused_by_name(context, network_file, tmp_path):
    with pytest.raises(Error, match="rnet.onnx: not a known face detector"):
        Detector(network_file("rnet"), context)
    with pytest.raises(Error, match="pnet.onnx: No such file"):
        Detector(tmp_path, context)
    with pytest.raises(Error, match="not a known face detector"):
        Detector([Model(network_file(name)) for name in ("onet", "rnet", "pnet")], context)


@pytest.mark.parametrize("family", ["yunet", "mtcnn"])
def test_the_family_is_recognised_and_any_size_runs(context, seeded, family):
    with Detector(seeded[family], context) as detector:
        assert detector.family == family
        runners = len(detector.runners())

        for height, width in [(1, 1), (1, 150), (90, 1), (19, 21), (33, 65)]:
            for face in detector.detect(NOISE[:height, :width], threshold=0):
                assert np.isfinite(face.box).all() and len(face.landmarks) == 5
        assert len(detector.runners()) == runners


def test_yunets_cells_are_decoded_as_numpy_decodes_them(context, seeded):
    expected = yunet_reference(Reference(seeded["yunet"]), NOISE, 0.5)
    found = Detector(seeded["yunet"], context).detect(NOISE, native=True, threshold=0.5)

    assert len(expected) > 5
    assert_same_faces(found, expected, 0.05, 1e-4)


def test_options_apply_to_one_frame(context, seeded):
    detector = Detector(seeded["yunet"], context)
    everything = detector.detect(NOISE, threshold=0, nms=1, native=True)
    thinned = detector.detect(NOISE, threshold=0, native=True)

    assert len(everything) == 12 * 20 + 6 * 10 + 3 * 5 > len(thinned) > 3
    assert detector.detect(NOISE, threshold=0, native=True, max_faces=3) == thinned[:3]
    assert detector.detect(NOISE, threshold=1) == []
    assert detector.detect(NOISE, threshold=0, min_face=1e30) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": 70}, "threshold"),
        ({"nms": math.nan}, "nms"),
        ({"min_face": -1}, "min_face"),
        ({"max_faces": -1}, "max_faces"),
        ({"min_face": 50, "max_face": 40}, "less than min_face"),
    ],
)
def test_bad_options_are_refused(context, seeded, options, cause):
    with pytest.raises(Error, match=cause):
        Detector(seeded["yunet"], context).detect(NOISE, **options)


@pytest.mark.parametrize("family", ["yunet", "mtcnn"])
def test_another_thread_cancels_only_the_detection_in_progress(context, seeded, family):
    detector = Detector(seeded[family], context)
    expected = detector.detect(NOISE, threshold=0.5)
    stop = threading.Event()

    def keep_cancelling():
        while not stop.wait(0.001):
            detector.cancel()

    canceller = threading.Thread(target=keep_cancelling)
    canceller.start()
    try:
        with pytest.raises(Error) as raised:
            for _ in range(20):
                detector.detect(np.zeros((1500, 1500, 3), np.uint8))
    finally:
        stop.set()
        canceller.join()

    detector.cancel()
    assert raised.value.status == Status.CANCELLED
    assert detector.detect(NOISE, threshold=0.5) == expected
