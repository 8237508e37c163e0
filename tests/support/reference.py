"""onnxruntime as the oracle, and the tolerance within which apunn must agree with it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

RELATIVE = 1e-4
ABSOLUTE = 1e-6


def resizable(model):
    """A copy of a model (path, bytes or ModelProto) that onnxruntime will run at any size."""
    if isinstance(model, str | Path):
        model = onnx.load(model)
    else:
        data = model if isinstance(model, bytes) else model.SerializeToString()
        model = onnx.load_from_string(data)

    constants = {constant.name for constant in model.graph.initializer}
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output):
        if value.name not in constants:
            value.type.tensor_type.ClearField("shape")

    return model


class Reference:
    """A model in onnxruntime, on one thread and with no fusions, called like Runner.run."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(
            resizable(model).SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def run(self, *inputs):
        if inputs and isinstance(inputs[0], Mapping):
            return self.session.run(None, dict(inputs[0]))

        names = [declared.name for declared in self.session.get_inputs()]
        return self.session.run(None, dict(zip(names, inputs, strict=True)))


def assert_close(actual, expected, relative=RELATIVE, label="output"):
    """Floats may differ by `relative` times the largest finite magnitude, plus ABSOLUTE."""
    actual = np.asarray(actual)
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), label

    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return

    expected = expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    bound = relative * largest + ABSOLUTE
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=label)


def assert_outputs_close(actual, expected, relative=RELATIVE):
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert_close(ours, theirs, relative, f"output {index}")
