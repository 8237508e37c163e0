"""Programs on the public headers: the kiosk, a user's own detector, and a watch on allocations."""

import re
import select
import subprocess

import numpy as np
import pytest
from PIL import Image

from support.embedders import pooled_picture
from support.frames import encode, load
from support.nets import Net
from support.programs import run
from support.reference import Reference
from support.task_models import echo, instance_model
from tools.dev import ROOT

from apunn import overlap

PERSON, HORSE = 0, 17


def raw(rgb, format):
    return b"".join(plane.tobytes() for plane in encode(rgb, format))


def run_on_frame(*command, rgb):
    return run(*command, rgb.shape[1], rgb.shape[0], input=raw(rgb, "nv12"))


def best_object(model, photo):
    """FastestDet's best cell by Pillow and onnxruntime: its class, score, and box in fractions."""
    rgb = np.array(Image.fromarray(photo).resize((352, 352), Image.Resampling.BILINEAR))
    tensor = rgb[..., ::-1].transpose(2, 0, 1)[None].astype(np.float32) / 255
    (cells,) = Reference(model).run(tensor)[0]

    scores = cells[0] ** 0.6 * cells[5:].max(axis=0) ** 0.4
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    cell = cells[:, row, column]
    centre = (np.tanh(cell[1:3]) + np.array([column, row])) / 22
    size = 1 / (1 + np.exp(-cell[3:5]))
    return cell[5:].argmax(), scores.max(), np.array([*(centre - size / 2), *size])


@pytest.mark.parametrize(("photo", "subject"), [("woman_dog.jpg", PERSON), ("jockey.jpg", HORSE)])
def test_fastestdet_runs_from_a_frame_to_boxes(build, corpus, photo, subject):
    model = corpus / "models/fastestdet.onnx"
    rgb = load(corpus / "images" / photo)
    lines = run_on_frame(build / "tests/models/fastestdet", model, rgb=rgb).stdout.splitlines()
    found = np.loadtxt(lines, ndmin=2)
    kind, score, box = best_object(model, rgb)

    assert found[0, 0] == kind == subject
    assert found[0, 1] == pytest.approx(score, abs=0.02)
    assert overlap(found[0, 2:], box * (rgb.shape[1::-1] * 2)) > 0.95
    assert all(overlap(found[0, 2:], other[2:]) <= 0.45 for other in found[1:])


@pytest.mark.parametrize("model", ["yunet_2023mar.onnx", "mtcnn", "ultraface_rfb_320.onnx"])
def test_detecting_allocates_only_at_first_and_survives_failures(build, corpus, model):
    rgb = load(corpus / "images/grace_hopper.jpg", (96, 112))
    run_on_frame(build / "tests/models/allocations", "detect", corpus / "models" / model, rgb=rgb)


@pytest.mark.parametrize(
    ("verb", "contents"),
    [
        ("classify", lambda: pooled_picture((1, 3, 32, 32))),
        ("embed", lambda: pooled_picture((1, 3, 32, 32))),
        ("objects", lambda: instance_model().SerializeToString()),
        ("segment", lambda: instance_model().SerializeToString()),
        ("segment", lambda: echo().SerializeToString()),
    ],
)
def test_the_other_tasks_allocate_only_at_first_and_survive_failures(
    build, tmp_path, verb, contents
):
    model = tmp_path / "model.onnx"
    model.write_bytes(contents())
    rgb = np.full((60, 80, 3), 200, np.uint8)
    run_on_frame(build / "tests/models/allocations", verb, model, rgb=rgb)


def test_loops_and_their_layers_allocate_only_at_first(build, tmp_path):
    net = Net()
    x = net.conv(net.image(3, 32, 32), 8, 3)

    def step(body, _index, goes_on, state):
        smaller = body.conv(state, 8, 3, stride=2)
        return [body.And(goes_on, body.Less(body.ReduceMax(smaller, keepdims=0), 1e9)), smaller]

    last = net.loop(np.int64(3), None, [x], step, [(1, 8, 4, 4)])
    model = tmp_path / "model.onnx"
    model.write_bytes(net.model(net.Flatten(net.GlobalAveragePool(net.conv(last, 8)))))
    rgb = np.full((60, 80, 3), 200, np.uint8)
    run_on_frame(build / "tests/models/allocations", "classify", model, rgb=rgb)


def test_the_kiosk_announces_each_arrival_and_departure_once(build, corpus):
    visitor = load(corpus / "images/astronaut.png", (256, 256))
    scenes = {"someone arrived": visitor, "someone left": np.zeros_like(visitor)}
    command = [build / "tests/models/kiosk", "256", "256", corpus / "models/yunet_2023mar.onnx"]

    def show_until_it_speaks(kiosk, rgb):
        frame = raw(rgb, "yuyv")
        for _ in range(3000):
            kiosk.stdin.write(frame)
            kiosk.stdin.flush()
            if select.select([kiosk.stdout], [], [], 0.01)[0]:
                return kiosk.stdout.readline().decode().strip()
        return None

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as kiosk:
        for announcement in [*scenes] * 2:
            assert show_until_it_speaks(kiosk, scenes[announcement]) == announcement
        assert kiosk.communicate(timeout=60)[0] == b""

    assert kiosk.returncode == 0


def test_the_kiosk_greets_whom_it_knows_once(apunn, build, corpus, tmp_path):
    models = [corpus / "models/yunet_2023mar.onnx", corpus / "faces/mobileface_v2.onnx"]
    for name, photo in {"Grace": "grace_hopper.jpg", "Eileen": "astronaut.png"}.items():
        text = apunn("embed", "--detector", models[0], "-m", models[1], corpus / "images" / photo)
        (tmp_path / name).write_text(text.stdout.splitlines()[-1])

    video = raw(load(corpus / "images/astronaut.png", (384, 384)), "yuyv") * 40
    command = [build / "tests/models/kiosk", 384, 384, *models, "Grace", "Eileen"]
    assert run(*command, input=video, cwd=tmp_path).stdout == "someone arrived\nhello, Eileen\n"


def test_the_kiosk_explains_wrong_usage_and_a_missing_model(build):
    kiosk = build / "tests/models/kiosk"
    assert "usage" in run(kiosk, 640, status=2).stderr
    assert "absent.onnx: No such file" in run(kiosk, 640, 480, "absent.onnx", status=1).stderr


def test_the_manuals_examples_compile_and_link(build, tmp_path):
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("api.md", "tracking.md"))
    examples = re.findall(r"```c\n(.*?)```", pages, re.S)
    source = tmp_path / "manual.c"
    source.write_text("".join(examples))

    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-I{ROOT}/engine", f"-I{ROOT}/models"]
    run("cc", *flags, source, build / "libapunn.so", "-o", tmp_path / "manual")
    result = run(tmp_path / "manual", input=b"", env={"LD_LIBRARY_PATH": build}, status=None)
    assert result.returncode == 0 or "apunn-fetch yunet" in result.stderr
