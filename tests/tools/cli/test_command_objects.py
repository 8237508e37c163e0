"""objects, segment, embed --whole, info, and run on a photo."""

import io

import numpy as np
import pytest
from PIL import Image

from support.command import complaint, lines
from support.embedders import pooled, pooled_picture
from support.task_models import (
    NAMES,
    cells,
    echo,
    giving,
    instance_model,
    save,
    table,
    ultralytics,
)

RGB = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
CLASSES = np.zeros((64, 96), np.uint8)
CLASSES[16:, 72:], CLASSES[48:, :24] = 1, 2
PROBABILITY = np.linspace(0, 1, 96)[None].repeat(64, 0)


@pytest.fixture
def command(apunn, tmp_path):
    """Runs in a folder with a photo and a model for each task."""
    row = [48, 40, 48, 32, 0.9, 0, 30, 30, 0.8, 60, 50, 0.1]
    pose = table(cells(), len(row), {3: row}).transpose(0, 2, 1)
    models = {
        "pose": giving({"y": pose}, **ultralytics("pose", NAMES[:2], kpt_shape=[2, 3])),
        "instances": instance_model(),
        "classes": giving({"y": np.eye(3)[CLASSES].transpose(2, 0, 1)[None]}, mean=0, std=1),
        "matte": giving({"y": PROBABILITY[None, None]}),
    }
    for name, model in models.items():
        save(model, tmp_path / name)
    Image.fromarray(RGB).save(tmp_path / "a.png")

    return lambda line, **options: apunn(*line.split(), "--backend", "cpu", cwd=tmp_path, **options)


@pytest.fixture
def written(tmp_path):
    return lambda name: np.array(Image.open(tmp_path / name))


def test_objects_prints_boxes_labels_and_keypoints(command):
    result = command("objects -m pose --json a.png")
    found = {"box": [24, 24, 48, 32], "score": 0.9, "index": 0, "label": "cat"}
    found["keypoints"] = [[30, 30, 0.8], [60, 50, 0.1]]

    assert lines(result) == [{"image": "a.png", "width": 96, "height": 64, "objects": [found]}]
    assert not result.stderr
    assert "cat: 48x32 at (24, 24), score 0.90" in command("objects -m pose a.png").stdout
    assert command("objects -m pose --threshold 0.95 a.png").stdout == "a.png: 0 objects\n"


def test_a_large_jpeg_is_reduced_and_keeps_its_own_pixels(command, tmp_path):
    Image.new("RGB", (1920, 1280)).save(tmp_path / "large.jpg")
    (found,) = lines(command("objects -m pose --json large.jpg"))[0]["objects"]
    assert (found["box"], found["keypoints"][0]) == ([480, 480, 960, 640], [600, 600, 0.8])


def test_labels_override_the_carried_ones_if_they_fit(command, tmp_path):
    (tmp_path / "two").write_text("x\ny\n")
    (tmp_path / "three").write_text("x\ny\nz\n")

    assert "x: 48x32" in command("objects -m pose --labels two a.png").stdout
    assert "three has 3 labels, but the model has 2 classes" in complaint(
        command("objects -m pose --labels three a.png", status=1)
    )
    (line,) = lines(command("segment -m instances --labels three --json a.png"))
    assert {each["index"]: each["label"] for each in line["classes"]} == {
        0: "background",
        1: "x",
        2: "y",
    }


def test_info_shows_the_labels_that_are_given(command, tmp_path):
    (tmp_path / "two").write_text("x\ny\n")
    (line,) = lines(command("info pose --labels two --json"))

    assert (line["labels"], line["origins"]["labels"]) == (["x", "y"], "given")
    assert "has 2 labels" in complaint(command("info classes --labels two", status=1))


def test_a_numbered_list_with_gaps_serves_a_model_that_hides_its_classes(command, tmp_path):
    outputs = {"boxes": np.array([[0, 0, 9, 9.0]] * 2), "labels": np.array([1, 4])}
    save(giving({**outputs, "scores": np.array([0.9, 0.8])}), tmp_path / "lists")
    (tmp_path / "names").write_text("1 person\n2 bicycle\n4 stop sign\n")

    def labels(words):
        result = command(f"objects -m lists --json a.png {words}")
        return [each["label"] for each in lines(result)[0]["objects"]], result.stderr

    assert labels("--labels names") == (["person", "stop sign"], "")
    assert labels("")[0] == ["1", "4"]
    assert "--labels" in labels("")[1]


def test_draw_marks_and_labels_an_object(command, written):
    command("objects -m pose --draw out.png a.png")
    drawn, green = written("out.png"), [0, 255, 0]

    assert (drawn[24:56, 24] == green).all() and (drawn[56, 24:72] == green).all()
    assert {tuple(pixel) for pixel in drawn[12:23, 23:50].reshape(-1, 3)} == {(0, 0, 0), (*green,)}
    assert list(drawn[30, 30]) == [255, 0, 0]
    np.testing.assert_array_equal(drawn[40:54, 40:70], RGB[40:54, 40:70])


def test_objects_numbers_their_masks(command, written):
    result = command("objects -m instances --json --mask m.png --cut-out c.png --draw d.png a.png")
    expected = np.zeros((64, 96), np.uint8)
    expected[8:32, 8:56], expected[16:48, 24:48] = 2, 1

    assert [each["area"] for each in lines(result)[0]["objects"]] == [32 * 24, 24 * 48]
    np.testing.assert_array_equal(written("m.png"), expected)
    np.testing.assert_array_equal(written("c.png")[..., 3], 255 * (expected > 0))
    np.testing.assert_allclose(written("d.png")[40, 30], (RGB[40, 30] + [0, 255, 0]) / 2, atol=1)
    assert "gives no masks" in complaint(command("objects -m pose --mask m.png a.png", status=1))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_segment_writes_the_upright_picture(command, written, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    turned = RGB.transpose(1, 0, 2) if orientation > 4 else RGB
    Image.fromarray(turned).save(tmp_path / "b.png", exif=exif)

    result = command("segment -m classes --json --mask m.png --cut-out c.png --draw d.png b.png")
    assert not result.stderr
    assert lines(result)[0]["classes"] == [
        {"index": index, "label": str(index), "share": share}
        for index, share in enumerate([0.75, 0.1875, 0.0625])
    ]
    np.testing.assert_array_equal(written("m.png"), CLASSES)
    np.testing.assert_array_equal(written("c.png")[..., 3], 255 * (CLASSES > 0))

    is_changed = (written("d.png") != written("c.png")[..., :3]).any(2)
    np.testing.assert_array_equal(is_changed[24:], CLASSES[24:] > 0)
    assert is_changed[:22, :20].all()


def test_a_probability_becomes_the_transparency(command, written):
    result = command("segment -m matte --mask m.png --cut-out c.png a.png")

    assert "by default it gets RGB with mean 123.675" in complaint(result)
    assert " 50.0%  foreground" in result.stdout
    np.testing.assert_allclose(written("m.png"), 255 * PROBABILITY, atol=0.51)
    np.testing.assert_array_equal(written("c.png"), np.dstack([RGB, written("m.png")]))


def test_folders_and_video_get_a_file_for_each_picture(command, written, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(RGB).save(tmp_path / "in/a.jpg")
    (tmp_path / "in/bad.png").write_bytes(b"")

    result = command("segment -m classes --json --mask masks in", status=1)
    assert ["error" in line for line in lines(result)] == [False, True]
    np.testing.assert_array_equal(written("masks/a.jpg.png"), CLASSES)

    raw = "--size 96x64 --format rgb --json -"
    result = command(f"objects -m instances --mask masks {raw}", input=RGB.tobytes() * 2)
    assert [line["frame"] for line in lines(result)] == [0, 1]
    assert written("masks/frame-000001.png").max() == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("segment -m matte --mask a.png a.png", "--mask will not overwrite an input"),
        ("segment -m matte --cut-out c.jpg a.png", "--cut-out writes .png files, not c.jpg"),
        ("segment -m matte --mask - a.png", "not to standard output"),
        ("segment -m matte --mask x --draw x a.png", "a name of their own"),
        ("objects a.png", "needs a model"),
        ("objects -m pose --rotate auto a.png", "--rotate takes"),
        ("embed -m pose --whole --known . a.png", "--whole looks for no faces"),
    ],
)
def test_wrong_usage(command, line, cause):
    assert cause in complaint(command(line, status=2))


@pytest.mark.parametrize("name", ["detect", "track", "classify", "embed --whole", "segment"])
def test_a_model_for_another_command_names_that_one(command, name):
    message = complaint(command(f"{name} -m pose a.png", status=1))
    assert message.startswith("apunn: pose: ") and "`apunn objects`" in message


def test_a_tflite_file_is_found_by_its_name(command, corpus):
    found = {"APUNN_MODELS": str(corpus / "tflite")}
    result = command("segment -m selfie_segmentation a.png", env=found)
    assert "background" in result.stdout and not result.stderr


def test_embed_whole(command, tmp_path):
    (tmp_path / "pooled").write_bytes(pooled_picture((1, 3, 64, 96)))
    (line,) = lines(command("embed --whole -m pooled --mean 9 --std 2 --order bgr --json a.png"))
    expected = pooled(RGB[..., ::-1] - 9.0)

    np.testing.assert_allclose(line["embedding"], expected / np.linalg.norm(expected), atol=1e-5)
    assert "mean 127.5 and std 128" in complaint(command("embed --whole -m pooled a.png"))


def test_info(command):
    (info,) = lines(command("info instances --json"))

    assert (info["format"], info["task"], info["family"]) == ("onnx", "objects", "yolo")
    assert (info["labels"], info["masks"]) == (NAMES, True)
    assert info["inputs"] == [{"name": "images", "type": "float32", "shape": [1, 3, 64, 96]}]
    assert [each["name"] for each in info["outputs"]] == ["output0", "output1"]
    assert (info["metadata"]["task"], info["operators"]) == ("segment", {"Identity": 2})
    assert (info["preprocessing"]["fit"], info["preprocessing"]["std"]) == ("letterbox", [255] * 3)
    assert (info["origins"]["labels"], info["origins"]["normalization"]) == ("carried", "family")

    assert "(a default: the model does not say)" in command("info matte").stdout
    assert "RGB, mean 5, std 2 (as given)" in command("info matte --mean 5 --std 2").stdout


def test_mtcnn_s_folder_is_a_face_detector(command, network_file):
    folder = network_file("pnet").parent
    (info,) = lines(command(f"info {folder} --json"))

    assert (info["task"], info["family"]) == ("detect", "mtcnn")
    assert "`apunn detect`" in complaint(command(f"objects -m {folder} a.png", status=1))


def test_info_shows_open_sizes_and_keeps_a_file_s_text_as_text(command, tmp_path):
    model = echo(("n", 3, "height", 9), **{"k\x1b": "@@\x1b[2J" + "é" * 99}).SerializeToString()
    (tmp_path / "odd").write_bytes(model.replace(b"@@", b"\xff\xfe"))
    (info,) = lines(command("info odd --json"))

    assert info["inputs"][0]["shape"] == [-1, 3, -1, 9]
    assert info["metadata"]["k\x1b"].startswith("\ufffd\ufffd\x1b[2J")
    assert "\x1b" not in command("info odd").stdout


def test_run_takes_a_photo_and_says_what_it_wrote(command, tmp_path):
    save(echo(mean="1,2,3", std=2), tmp_path / "echo")

    result = command("run echo --input a.png --output-dir out")
    assert (result.stdout, result.stderr) == ("out/0.npy: seen, float32 1x3x64x96\n", "")
    expected = (RGB - np.array([1, 2, 3])).transpose(2, 0, 1)[None] / 2
    np.testing.assert_allclose(np.load(tmp_path / "out/0.npy"), expected)

    (line,) = lines(command("run echo a.png --input-size 48x32 --json --output-dir out"))
    assert line["outputs"] == [
        {"name": "seen", "type": "float32", "shape": [1, 3, 32, 48], "file": "out/0.npy"}
    ]


def test_run_blames_a_damaged_photo(command, tmp_path):
    data = io.BytesIO()
    Image.fromarray(RGB).save(data, "JPEG")
    (tmp_path / "cut.jpg").write_bytes(data.getvalue()[:2000])
    assert "cut.jpg: " in complaint(command("run matte cut.jpg --output-dir out", status=1))
