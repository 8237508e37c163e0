"""Small models that spell a normalisation, or the end of a classifier, as exporters do."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIDE = 16


class Spelling:
    """Builds a graph: `spelling.Sub(x, 127.5)` adds a node, with what is no name as a constant."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def constant(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        is_python = not isinstance(value, np.ndarray | np.generic)
        array = array.astype(np.float32) if is_python and array.dtype == float else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
            inputs = [self.constant(each) for each in inputs]
            self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def model(self, output, shape=(1, 3, SIDE, SIDE), takes="f4", gives="f4"):
        def declare(name, dtype, dimensions):
            element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            return [helper.make_tensor_value_info(name, element, dimensions)]

        ends = declare("x", takes, shape), declare(output, gives, None)
        graph = helper.make_graph(self.nodes, "spelling", *ends, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def per_channel(*values):
    return np.array(values, np.float32).reshape(1, 3, 1, 1)


def with_head(logits, head, gives="f4"):
    """A classifier whose last layer gives these logits for any picture, followed by `head`."""
    g = Spelling()
    features = g.Flatten(g.GlobalAveragePool("x"))
    weights = np.zeros((3, len(logits)), np.float32)
    return g.model(head(g, g.Gemm(features, weights, list(map(float, logits)))), gives=gives)


def with_preamble(preamble, shape=(1, 3, SIDE, SIDE), takes="f4"):
    """A model that gives the means of the 4×4 parts of what `preamble` makes of its input."""
    g = Spelling()
    window = [SIDE // 4] * 2
    means = g.AveragePool(preamble(g, "x"), kernel_shape=window, strides=window)
    return g.model(g.Flatten(means), shape, takes)


def without_first_nodes(path, count):
    """The model of a file, less the normalisation that it starts with."""
    model = onnx.load(path)
    for node in [node for node in model.graph.node if node.op_type != "Constant"][:count]:
        node.op_type = "Identity"
        del node.input[1:], node.attribute[:]
    return model
