"""Random CNNs that onnxruntime has quantised, and how close to its answers apunn's must be."""

import functools
import logging
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from support.nets import Sample
from support.random_cnn import random_cnn
from support.reference import Reference, resizable

U8, S8, U16 = QuantType.QUInt8, QuantType.QInt8, QuantType.QUInt16
QDQ, OPERATORS = QuantFormat.QDQ, QuantFormat.QOperator


class Scheme(NamedTuple):
    spelling: QuantFormat | None  # None: dynamic
    activations: QuantType
    weights: QuantType
    per_channel: bool = False
    options: tuple = ()


SCHEMES = {
    "qdq_u8_s8_channels": Scheme(QDQ, U8, S8, True),
    "qdq_s8_s8": Scheme(QDQ, S8, S8),
    "qdq_u8_u8_channels": Scheme(QDQ, U8, U8, True),
    "qdq_as_trained": Scheme(
        QDQ,
        S8,
        S8,
        True,
        (("AddQDQPairToWeight", True), ("DedicatedQDQPair", True), ("ActivationSymmetric", True)),
    ),
    "qdq_u16": Scheme(QDQ, U16, S8, options=(("UseQDQContribOps", True),)),
    "operators_u8_s8_channels": Scheme(OPERATORS, U8, S8, True),
    "operators_u8_u8": Scheme(OPERATORS, U8, U8),
    "operators_s8_s8": Scheme(OPERATORS, S8, S8),
    "dynamic": Scheme(None, U8, U8),
}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


def quantize(sample, scheme):
    model = onnx.load_from_string(sample.model)
    feed = dict(zip((value.name for value in model.graph.input), sample.inputs, strict=True))
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
            onnx.save(model, source)
            if scheme.spelling is None:
                quantization.quantize_dynamic(source, target, weight_type=scheme.weights)
            else:
                quantization.quantize_static(
                    source,
                    target,
                    Calibration(feed),
                    scheme.spelling,
                    per_channel=scheme.per_channel,
                    activation_type=scheme.activations,
                    weight_type=scheme.weights,
                    extra_options=dict(scheme.options),
                )
            return Sample(target.read_bytes(), sample.inputs)
    finally:
        logging.disable(logging.NOTSET)


@functools.cache
def quantized_cnn(seed, scheme):
    return quantize(random_cnn(seed).sample(), SCHEMES[scheme])


def output_steps(model, outputs):
    """The scale of each output's bytes, or for one that has none, a 255th of its range."""
    graph = model.graph
    constants = {constant.name: constant for constant in graph.initializer}
    scales = {
        node.output[0]: numpy_helper.to_array(constants[node.input[1]]).max()
        for node in graph.node
        if node.op_type == "DequantizeLinear" and node.input[1] in constants
    }
    return [
        scales.get(declared.name, np.ptp(output) / 255 if output.dtype.kind == "f" else 1)
        for declared, output in zip(graph.output, outputs, strict=True)
    ]


def without_mixed_signs(model):
    """Spells the signed weights of unsigned activations as unsigned, which means the same. On AVX2
    without VNNI, onnxruntime's products of mixed signs saturate."""
    constants = {constant.name: constant for constant in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type not in ("QLinearConv", "QLinearMatMul", "QGemm"):
            continue

        zero, *weights = (constants.get(node.input[index]) for index in (2, 3, 5))
        types = [constant and constant.data_type for constant in (zero, *weights)]
        if types == [onnx.TensorProto.UINT8, onnx.TensorProto.INT8, onnx.TensorProto.INT8]:
            for index, constant in zip((3, 5), weights, strict=True):
                node.input[index] = f"{node.output[0]}_unsigned_{index}"
                values = numpy_helper.to_array(constant).view(np.uint8) ^ np.uint8(128)
                model.graph.initializer.append(numpy_helper.from_array(values, node.input[index]))

    return model


class Oracle:
    """One flipped rounding spreads through a network, so onnxruntime's own answers differ with its
    optimisations. On average, apunn's may be three times as far off, plus one step."""

    def __init__(self, model):
        self.model = without_mixed_signs(resizable(model))
        self.plain = Reference(self.model)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.optimized = onnxruntime.InferenceSession(self.model.SerializeToString(), options)

    def distances(self, outputs, inputs):
        """Each output's mean distance, as a share of what is allowed."""
        names = [declared.name for declared in self.optimized.get_inputs()]
        expected = self.plain.run(*inputs)
        others = self.optimized.run(None, dict(zip(names, inputs, strict=True)))
        steps = output_steps(self.model, expected)

        shares = []
        for ours, theirs, other, step in zip(outputs, expected, others, steps, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            exact = theirs.astype(np.float64)
            allowed = 3 * np.abs(other - exact).mean() + step
            shares.append(np.abs(ours - exact).mean() / max(allowed, 1e-6))
        return shares

    def check(self, outputs, inputs):
        shares = self.distances(outputs, inputs)
        assert all(share <= 1 for share in shares), shares
