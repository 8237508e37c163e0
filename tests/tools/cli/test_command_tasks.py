"""classify with its labels files, embed, and the options of detect."""

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from support.command import complaint, lines, write_model
from support.photo_forms import oriented

COLOUR = np.array([200, 120, 40])
MEAN = np.array([0.485, 0.456, 0.406]) * 255
DEVIATION = np.array([0.229, 0.224, 0.225]) * 255


def pooling_model(path, side, *, cells=1):
    """Gives the mean of each channel over each of cells by cells parts of its input."""
    window = [side // cells] * 2
    nodes = [
        helper.make_node("AveragePool", ["x"], ["pooled"], kernel_shape=window, strides=window),
        helper.make_node("Flatten", ["pooled"], ["y"]),
    ]
    return write_model(path, nodes, {"x": ("f4", [1, 3, side, side])}, {"y": "f4"})


@pytest.fixture
def classify(apunn, tmp_path):
    model = pooling_model(tmp_path / "colour.onnx", 8)
    Image.new("RGB", (40, 30), tuple(COLOUR)).save(tmp_path / "a.png")
    return lambda *words, **options: apunn(
        "classify", "-m", model, "a.png", *words, cwd=tmp_path, **options
    )


@pytest.mark.parametrize(
    ("words", "logits"),
    [
        ("", (COLOUR - MEAN) / DEVIATION),
        ("--order bgr", ((COLOUR - MEAN) / DEVIATION)[::-1]),
        ("--mean 0 --scale 0.01", COLOUR / 100),
        ("--order bgr --mean 1,2,3 --std 50,60,70", (COLOUR[::-1] - [1, 2, 3]) / [50, 60, 70]),
    ],
)
def test_classify_normalises_as_asked(classify, words, logits):
    (line,) = lines(classify("--json", *words.split()))
    expected = np.exp(logits) / np.exp(logits).sum()

    assert [found["index"] for found in line["classes"]] == list(np.argsort(-expected))
    for found in line["classes"]:
        assert found["score"] == pytest.approx(expected[found["index"]], abs=1e-4)
        assert found["label"] == str(found["index"])


@pytest.mark.parametrize(
    "text",
    [
        'red, "warm"\ngrün\nblue\n',
        'red, "warm"\ngrün\nblue',
        '\ufeffred, "warm"\r\ngrün\r\nblue\r\n\r\n \r\n',
        'red, "warm"\rgrün\rblue\r',
        '\nred, "warm"\n\ngrün\r\r\nblue\n',
        ' red, "warm" \ngrün\t\nblue\n\n\n',
    ],
)
def test_a_labels_file_reads_the_same_however_it_was_saved(classify, tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    (line,) = lines(classify("--json", "--labels", "labels"))
    assert [found["label"] for found in line["classes"]] == ['red, "warm"', "grün", "blue"]


def test_a_blank_label_keeps_its_place(classify, tmp_path):
    (tmp_path / "labels").write_text("\ngreen\nblue\n")
    shown = classify("--labels", "labels", "--top", 2).stdout.splitlines()
    assert [line[10:] for line in shown[1:]] == ["", "green"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n\n", "no labels"),
        (b"Colours\nred\ngreen\nblue\n", "4 labels, but the model has 3 classes"),
        (b"red\ngreen\n", "2 labels, but the model has 3 classes"),
        ("red\ngrün\nblue\n".encode("latin-1"), "line 2 is not UTF-8"),
        ("red\ngreen\nblue\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_labels_that_would_mislead_are_refused(classify, tmp_path, data, cause):
    (tmp_path / "names.txt").write_bytes(data)
    assert cause in complaint(classify("--labels", "names.txt", status=1)).split("names.txt")[1]


def test_embed_gives_each_face_a_unit_vector(apunn, corpus, tmp_path):
    photo = corpus / "images/apollo11_crew.jpg"
    Image.open(photo).rotate(90, expand=True).save(tmp_path / "turned.png")
    model = pooling_model(tmp_path / "parts.onnx", 112, cells=4)
    words = ["embed", "-m", model, "--json", "--mean", 128, "--std", 128, "--detector"]

    def vectors(*rest):
        (line,) = lines(apunn(*words, corpus / "models/yunet_2023mar.onnx", *rest))
        return np.array([face["embedding"] for face in line["faces"]])

    similarity = vectors(photo) @ vectors("--rotate", 90, tmp_path / "turned.png").T
    np.testing.assert_allclose(similarity.diagonal(), [1, 1, 1], atol=1e-3)
    assert (similarity - np.eye(3)).max() < 0.99

    boxes_only = apunn(*words, corpus / "models/ultraface_rfb_320.onnx", photo, status=1)
    assert "no landmarks" in complaint(boxes_only)


def test_the_options_of_detect_reach_the_detector(apunn, corpus):
    photo = corpus / "images/apollo11_crew.jpg"

    def faces(*words, model="yunet_2023mar"):
        result = apunn(
            "detect", "-m", model, "--json", photo, *words, env={"APUNN_MODELS": corpus / "models"}
        )
        return lines(result)[0]["faces"]

    every = faces()
    assert len(every) == 3
    assert faces("--max-faces", 2) == every[:2]
    assert len(faces("--nms", 0.99)) > 3
    assert faces("--threshold", 0.99) == faces("--min-face", 150) == faces("--max-face", 20) == []
    assert [len(face["landmarks"]) for face in faces("--threshold", 0.95, model="mtcnn")] == [5] * 3
    assert [face["landmarks"] for face in faces(model="ultraface_rfb_320")] == [[]] * 3


@pytest.mark.parametrize("command", ["detect", "classify"])
def test_rotate_auto_gives_what_the_right_turn_gives(apunn, corpus, command):
    photo = Image.open(corpus / "images/apollo11_crew.jpg").crop((90, 50, 491, 281))
    classifier = ["--faces", "-m", corpus / "tflite/mobilenet_v1_uint8.tflite", "--detector"]
    words = [
        command,
        "--json",
        "--backend",
        "cpu",
        *(["-m"] if command == "detect" else classifier),
    ]
    words.append(corpus / "models/yunet_2023mar.onnx")

    for degrees, orientation, mirror in ((0, 1, []), (90, 1, ["--mirror"]), (270, 5, [])):
        turned = oriented(photo.rotate(degrees, expand=True), orientation, "PNG")
        (found,) = lines(apunn(*words, *mirror, "--rotate", "auto", "-", input=turned))
        (expected,) = lines(apunn(*words, *mirror, "--rotate", degrees, "-", input=turned))

        assert len(found["faces"]) == 3
        assert found == expected | {"rotation": degrees}


def test_bench_times_a_detector_on_a_photo(apunn, corpus):
    words = ["--image", corpus / "images/apollo11_crew.jpg", "--runs", 2, "--backend", "cpu"]
    (line,) = lines(apunn("bench", corpus / "models/yunet_2023mar.onnx", *words, "--json"))
    assert (line["shape"], line["faces"], line["runs"]) == ([1, 3, 471, 600], 3, 2)
