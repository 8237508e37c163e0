"""The command's help, wrong usage, and models that cannot be used."""

import re

import numpy as np
import pytest
from onnx import helper

from support import photo_forms
from support.command import complaint, lines, write_model
from tools.dev import ROOT

COMMANDS = [
    "detect",
    "track",
    "objects",
    "segment",
    "classify",
    "embed",
    "info",
    "run",
    "bench",
    "explain",
    "probe",
]


def test_version_is_the_headers(apunn):
    version = re.search(r'APUNN_VERSION "(.*)"', (ROOT / "engine/apunn.h").read_text())[1]
    assert apunn("--version").stdout == f"apunn {version}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_terminal_and_the_manuals_have_every_option(apunn, command):
    text = apunn(command, "--help").stdout
    assert text == apunn("help", command).stdout
    assert f"  {command} " in apunn("--help").stdout
    assert max(map(len, text.splitlines())) <= 80

    page = (ROOT / "tools/cli/apunn.1").read_text().replace("\\-", "-")
    manual = (ROOT / "docs/command-line.md").read_text()
    options = re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)
    assert "--backend" in options
    for option in options:
        assert re.search(rf"{option}(?![\w-])", page), option
        assert re.search(rf"{option}(?![\w-])", manual), option


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "give a command"),
        ("find a.jpg", "unknown command 'find'"),
        ("--json detect a.jpg", "a command must come before '--json'"),
        ("detect", "needs an image"),
        ("detect --top 3 a.jpg", "no option '--top'"),
        ("detect --thresh 0.5 a.jpg", "no option '--thresh'"),
        ("detect a.jpg --threshold", "--threshold needs a value"),
        ("detect --threshold 70 a.jpg", "from 0 to 1, not '70'"),
        ("detect --threshold 0,5 a.jpg", "not '0,5'"),
        ("detect --nms nan a.jpg", "not 'nan'"),
        ("detect --min-face 90 --max-face 80 a.jpg", "larger than --max-face"),
        ("detect --backend cuda a.jpg", "auto, cpu, gpu or both, not 'cuda'"),
        ("detect --precision int8 a.jpg", "full or half, not 'int8'"),
        ("classify -m m.onnx --rotate auto a.jpg", "are for --faces"),
        ("detect --threads -1 a.jpg", "whole number"),
        ("detect --memory-budget lots a.jpg", "number of bytes"),
        ("detect --size 640x480 -", "both --size and --format"),
        ("detect --pin conv1 a.jpg", "LAYER=cpu"),
        ("detect --draw out.tiff a.jpg", ".png, .jpg or .bmp"),
        ("detect --draw out.png a.jpg b.jpg", "a folder for several"),
        ("classify a.jpg", "needs a model"),
        ("classify -m m.onnx --mean 1,2 a.jpg", "one number, or three"),
        ("classify -m m.onnx --std 0 a.jpg", "cannot be 0"),
        ("classify -m m.onnx --top 0 a.jpg", "from 1"),
        ("run m.onnx --input a.npy", "--output-dir"),
        ("bench", "needs a model"),
        ("bench m.onnx --shape 1x3x", "a shape such as"),
        ("bench m.onnx --shape 1x3 --image a.jpg", "leave --shape out"),
        ("explain m.onnx n.onnx", "unexpected argument 'n.onnx'"),
    ],
)
def test_wrong_usage(apunn, line, cause):
    result = apunn(*line.split(), status=2)
    assert cause in complaint(result)
    assert not result.stdout


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "operator"])
def test_a_bad_model_gets_one_line_with_its_name(apunn, network_file, tmp_path, command, fault):
    model, photo = tmp_path / "model.onnx", tmp_path / "photo.png"
    photo_forms.pattern().save(photo)
    np.save(tmp_path / "x.npy", np.zeros(1, "f4"))

    if fault == "operator":
        nodes = [helper.make_node("Teleport", ["x"], ["y"])]
        write_model(model, nodes, {"x": ("f4", [1])}, {"y": "f4"})
    elif fault != "missing":
        model.write_bytes(network_file("pnet").read_bytes()[: 0 if fault == "empty" else 9000])

    rest = {"run": ["--input", "x.npy", "--output-dir", "out"]}.get(command, [])
    rest = [photo] if command in COMMANDS[: COMMANDS.index("info")] else rest
    result = apunn(command, "--backend", "cpu", "-m", model, *rest, status=1, cwd=tmp_path)

    cause = {"missing": "No such file", "empty": "empty", "operator": "Teleport"}.get(fault, "")
    assert complaint(result).count(str(model)) == 1
    assert cause in complaint(result).replace(str(model), "")


@pytest.mark.parametrize("command", ["bench", "explain", "probe"])
def test_the_precision_is_reported(apunn, network_file, command):
    words = [command, "-m", network_file("rnet"), "--backend", "cpu", "--threads", 1]
    assert lines(apunn(*words, "--json"))[0]["precision"] == "full"
    assert lines(apunn(*words, "--json", "--precision", "half"))[0]["precision"] == "half"
    assert "half" in apunn(*words, "--precision", "half").stdout


def test_without_a_model_detect_says_how_to_get_one(apunn):
    assert "apunn-fetch" in complaint(apunn("detect", "-m", "nonesuch", "a.jpg", status=1))
