"""What a TFLite file says about itself, as keys and values."""

import ast
import json

import numpy as np
import pytest

from support.tflite_files import description, plain, with_archive, with_buffers

from apunn import Model

# As Ultralytics has it. Its ONNX exports carry str() of each value.
FACTS = {
    "task": "pose",
    "description": 'A "model", with: {braces} and\ta tab',
    "stride": 32,
    "imgsz": [640, 480],
    "kpt_shape": [17, 3],
    "names": {0: "person", 1: "café", 2: "猫 😀", 3: "a\\b", 4: "7"},
    "args": {"nms": False, "int8": True, "data": None, "conf": 0.25},
}


def metadata(model):
    with Model(model) as loaded:
        return loaded.metadata


def of_files(files, **settings):
    return metadata(with_archive(plain().to_bytes(), files, **settings))


@pytest.mark.parametrize(
    "text",
    [
        str(FACTS),
        ascii(FACTS),
        json.dumps(FACTS),
        json.dumps(FACTS, separators=(",", ":"), ensure_ascii=False),
        "\ufeff" + json.dumps(FACTS, indent=2).replace("\n", "\r\n") + "\r\n",
    ],
)
def test_a_dictionary_is_spelled_as_in_onnx(text):
    expected = {key: str(value) for key, value in FACTS.items()}
    assert of_files({"metadata.json": text}) == expected
    assert metadata(with_buffers({"metadata": text.encode()})) == expected


@pytest.mark.parametrize("spell", [str, json.dumps])
def test_names_with_quotes_stay_whole(spell):
    names = {0: "jack-o'-lantern", 1: "5\" o'clock\n"}
    assert ast.literal_eval(of_files({"meta.txt": spell({"names": names})})["names"]) == names


@pytest.mark.parametrize("is_joined", [False, True])
@pytest.mark.parametrize("level", [None, 0, 1, 9])
@pytest.mark.parametrize("count", [1, 30, 20000])
def test_labels_are_unpacked(count, level, is_joined):
    numbers = np.random.default_rng(0).integers(0, 3000, count)
    labels = "".join(f"class {number}{'!' * (300 if number < 9 else 0)}\n" for number in numbers)
    files = {"readme.txt": "Hello", "labelmap.txt": labels}
    assert of_files(files, level=level, is_joined=is_joined) == {"labels": labels}


def test_the_standard_description():
    model = with_buffers({"min_runtime_version": b"1.5.0\0\0\0", "TFLITE_METADATA": description()})
    files = {"labels_fr.txt": "chat", "notes.txt": "No labels", "classes.txt": "cat\ndog\n"}
    assert metadata(with_archive(model, files)) == {
        "min_runtime_version": "1.5.0",
        "name": "Example",
        "description": "Tells things apart",
        "version": "v2",
        "author": "A maker",
        "license": "MIT",
        "mean": "123.675, 116.28, 103.53",
        "std": "58.395",
        "output_names": "score, extra",
        "labels": "cat\ndog\n",
    }


def test_a_dictionary_that_is_listed_as_labels_is_none():
    model = with_buffers({"TFLITE_METADATA": description("temp_meta.txt")})
    found = metadata(with_archive(model, {"temp_meta.txt": str(FACTS)}))
    assert "labels" not in found
    assert found["description"] == FACTS["description"]


def test_a_broken_dictionary_is_left_out():
    text = json.dumps(FACTS)
    for length in range(1, len(text), 3):
        assert of_files({"metadata.json": text[:length], "labels.txt": "cat"}) == {"labels": "cat"}


@pytest.mark.parametrize("level", [None, 9])
def test_damage_to_the_archive_loses_only_labels(level):
    labels = "".join(f"class {number}\n" for number in range(30))
    model = plain().to_bytes()
    whole = with_archive(model, {"labels.txt": labels}, level)
    for place in range(len(model), len(whole)):
        changed = bytearray(whole)
        changed[place] ^= 0x91
        assert metadata(changed) in ({}, {"labels": labels})
        assert metadata(whole[:place]) in ({}, {"labels": labels})


def test_damage_to_the_description_does_the_model_no_harm():
    whole = description()
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + b"\xfe" + whole[place + 1 :]):
            with Model(with_buffers({"TFLITE_METADATA": damaged})) as model:
                assert model.operators == {"FULLY_CONNECTED": 1}


def test_a_huge_file_in_the_archive_is_passed_over():
    files = {"labels.txt": "x" * (9 << 20), "more_labels.txt": "cat"}
    assert of_files(files, level=1) == {"labels": "cat"}
