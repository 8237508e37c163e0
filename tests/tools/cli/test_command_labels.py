"""Labels files that are numbered, or JSON or YAML."""

import json

import pytest
from onnx import helper
from PIL import Image

from support.command import complaint, lines, write_model
from support.label_forms import FORMS, NAMES


@pytest.fixture
def classify(apunn, tmp_path):
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["y"]),
    ]
    model = write_model(tmp_path / "m.onnx", nodes, {"x": ("f4", [1, 3, 8, 8])}, {"y": "f4"})
    Image.new("RGB", (8, 8), (200, 120, 40)).save(tmp_path / "a.png")

    def run(text, status=0):
        (tmp_path / "labels").write_bytes(text.encode())
        words = ["classify", "-m", model, "--json", "--labels", "labels", "a.png"]
        return apunn(*words, cwd=tmp_path, status=status)

    return run


def names(result):
    (line,) = lines(result)
    return [found["label"] for found in sorted(line["classes"], key=lambda found: found["index"])]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_names_the_same_classes(classify, form):
    assert names(classify(FORMS[form])) == NAMES


@pytest.mark.parametrize(
    "plain",
    [
        ["0", "2", "1"],
        ["0-2", "1-4", "5-9"],
        ["0.5", "1.0", "1.5"],
        ["1 star", "2 stars", "3 stars"],
        ["50 km/h", "30 zone", "20 tons"],
        ["0 to 2", "3 to 9", "10 or more"],
        ["nobody", "1 person", "2 people"],
        ["0 people", "1 person", "a crowd"],
        ["Class 2", "Class 0", "Class 1"],
        ["0:00", "1:00", "2:00"],
        ["0:00-0:29", "0:30-0:59", "later"],
        ["1:1", "2:1", "3:2"],
        ["{unknown}", "cat", "{other}"],
        ["{", "|", "}"],
        ["[", '"', "a, b"],
        ["- none -", "cat", "dog"],
        ["item", "cat", "dog"],
        ["16:9", "4:3", "21:9"],
        ["[unused]", "#", "n01440764 tench, Tinca tinca"],
    ],
    ids=str,
)
def test_names_keep_numbers_and_marks_of_their_own(classify, plain):
    assert names(classify("\n".join(plain))) == plain


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 cat\n2 car\n", ["cat", "1", "car"]),
        ("1: dog\n2: car\n", ["0", "dog", "car"]),
        ("0:cat\n2:7up\n1:dog\n", ["cat", "dog", "7up"]),
        ("[cat, dog,\n car] # animals\n", ["cat", "dog", "car"]),
        ("0 0\n1 10\n2 2 euro\n", ["0", "10", "2 euro"]),
        ('0,"a, ""b"""\n1,c d\n2,é\n', ['a, "b"', "c d", "é"]),
        ("names: [no, 007, ~]", ["no", "007", "~"]),
        ('{"7": 1, "10": 2, "3": 0}', ["3", "7", "10"]),
        (json.dumps([7, "顔 😀", ""]), ["7", "顔 😀", ""]),
    ],
)
def test_names_stay_as_written_and_a_gap_goes_by_its_index(classify, text, expected):
    assert names(classify(text)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 cat\n1 dog\n1 car\n", "class 1 is named twice"),
        ("0 cat\n1 dog\n3 car\n", "numbered 0 to 3, but the model has 3 classes"),
        ("0 cat\n1 dog\n", "2 labels"),
        ("2 car\n0 cat\ndog\n", "line 3 has no class number"),
        ('["cat",\n"dog",\n"car"', "neither JSON nor YAML"),
        ('["cat", "dog", "car"]\nbus\n', "line 2"),
        ('["cat", "", "dog", "car"]', "4 labels"),
        ('["cat", null, "car"]', "item 2"),
        ('{"model_type": "vit",\n"size": 8}', "no labels at 'model_type'"),
        ('```json\n["cat", "dog", "car"]\n```\n', "Markdown"),
        ("".join(f"item {{ id: {n} name: 'a{n}' }}\n" for n in (1, 2, 3)), ".pbtxt"),
        ("# pets\nitem: {\n  id: 1\n  name: 'cat'\n}\n", ".pbtxt"),
        ("[]", "no labels"),
        ("names: &a [*a, *a, *a]", "item 1"),
        ("names: " + "[" * 999, "limit of 32 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_labels_that_cannot_be_trusted_are_refused(classify, text, cause):
    assert cause in complaint(classify(text, status=1))
