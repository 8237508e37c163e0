"""run, with a value for an input that has a default."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.command import write_model


@pytest.mark.parametrize(("given", "expected"), [("", 7), ("b", 12), ("ba", 20)])
def test_a_named_input_overrides_its_initializer(apunn, tmp_path, given, expected):
    nodes = [helper.make_node("Mul", ["x", "a"], ["m"]), helper.make_node("Add", ["m", "b"], ["y"])]
    inputs = dict.fromkeys("axb", ("f4", [1]))
    path = write_model(tmp_path / "model.onnx", nodes, inputs, {"y": "f4"})
    model = onnx.load(path)
    for name, default in (("a", 1), ("b", 5)):
        model.graph.initializer.append(numpy_helper.from_array(np.float32([default]), name))
    onnx.save(model, path)

    words = []
    for name, value in {"x": 2, "a": 5, "b": 10}.items():
        np.save(tmp_path / name, np.float32([value]))
        if name in given:
            words += ["--input", f"{name}={tmp_path / name}.npy"]

    apunn("run", path, *words, "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    assert np.load(tmp_path / "0.npy").tolist() == [expected]
