"""Helpers for tests of the apunn command."""

import json

import numpy as np
import onnx
from onnx import helper

from tools.dev import BUILD

COMMAND = BUILD / "apunn"
TRUNCATED = "the file ends before the image does"


def lines(result):
    """The JSON lines of a run, which must be strict UTF-8."""
    return [json.loads(line) for line in result.stdout.encode().splitlines()]


def complaint(result):
    """The one line on standard error."""
    (line,) = result.stderr.splitlines()
    assert line.startswith("apunn: ")
    return line


def write_model(path, nodes, inputs, outputs):
    """`inputs` maps names to (dtype, shape), and `outputs` names to dtypes."""

    def declare(name, dtype, shape=None):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, element, shape)

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, *kind) for name, kind in inputs.items()],
        [declare(name, dtype) for name, dtype in outputs.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def overlap(a, b):
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def assert_same_faces(actual, expected, least_overlap=None):
    """Within a pixel, or else with the given overlap."""
    assert (actual["width"], actual["height"]) == (expected["width"], expected["height"])
    assert len(actual["faces"]) == len(expected["faces"])

    for wanted in expected["faces"]:
        found = max(actual["faces"], key=lambda face: overlap(face["box"], wanted["box"]))
        if least_overlap:
            assert overlap(found["box"], wanted["box"]) >= least_overlap
        else:
            np.testing.assert_allclose(found["box"], wanted["box"], atol=1)
            np.testing.assert_allclose(found["landmarks"], wanted["landmarks"], atol=1)
            assert abs(found["score"] - wanted["score"]) <= 0.01
