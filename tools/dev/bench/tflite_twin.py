"""Spells an ONNX file of the benchmark as a TFLite file, so that LiteRT can run the same network.

It writes what a converter would: images with channels last, the input too; rectifiers fused into
the operator before; and signed bytes in place of each QuantizeLinear and DequantizeLinear. It knows
only the operators of the seeded networks, at fixed shapes. The race checks LiteRT's results.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from ..networks.tflite import Writer
from .workers import Array

CHANNELS_LAST = (0, 2, 3, 1)
CHANNELS_FIRST = (0, 3, 1, 2)
RECTIFIERS = {
    "Relu": schema.ActivationFunctionType.RELU,
    "Clip": schema.ActivationFunctionType.RELU6,
}

# A scale and a zero point, or None for float32.
Format = tuple[float, int] | None


@dataclass(frozen=True)
class Tensor:
    """`shape` is as TFLite stores it. An `image` is an ONNX tensor with its channels moved last."""

    index: int
    shape: tuple[int, ...]
    format: Format
    image: bool = False


def permuted(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in order)


class File(Writer):
    """A writer whose tensors know their shapes and formats."""

    def tensor(self, shape: Sequence[int], format: Format, image: bool) -> Tensor:
        index = self.declare(shape, "int8" if format else "float32", *(format or (None, 0)))
        return Tensor(index, tuple(shape), format, image)

    def operator(
        self, name: str, inputs: Sequence[Tensor | int], *outputs: Tensor, options: Any = None
    ) -> Tensor:
        places = [each.index if isinstance(each, Tensor) else each for each in inputs]
        self.add_operator(name, places, [each.index for each in outputs], options)
        return outputs[0]


class Translation(File):
    """Has a method for each ONNX operator, which translates `self.node`."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__()
        self.constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        self.shapes = {
            value.name: tuple(each.dim_value for each in value.type.tensor_type.shape.dim)
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        self.readers = {name: node for node in graph.node for name in node.input}
        self.scales: dict[str, Array] = {}
        self.converted: dict[tuple[object, ...], Tensor] = {}

        name = graph.input[0].name
        self.tensors = {name: self.tensor(permuted(self.shapes[name], CHANNELS_LAST), None, True)}
        self.graph.inputs = [self.tensors[name].index]

        for self.node in graph.node:
            self.attributes = {
                each.name: onnx.helper.get_attribute_value(each) for each in self.node.attribute
            }
            if self.node.output[0] not in self.tensors:
                getattr(self, self.node.op_type.lower())()

        results = [self.as_format(self.tensors[each.name], None) for each in graph.output]
        self.graph.outputs = [self.as_layout(each, False).index for each in results]

    def format_of(self, quantizer: onnx.NodeProto) -> Format:
        scale, zero = (self.constants[name] for name in quantizer.input[1:])
        return float(scale), int(zero) - (128 if zero.dtype == np.uint8 else 0)

    def wanted(self) -> Format:
        """The format that the node's result is quantised to."""
        reader = self.readers.get(self.node.output[0])
        return self.format_of(reader) if reader and reader.op_type == "QuantizeLinear" else None

    def as_format(self, source: Tensor, format: Format) -> Tensor:
        if source.format != format and (source, format) not in self.converted:
            result = self.tensor(source.shape, format, source.image)
            self.operator("QUANTIZE" if format else "DEQUANTIZE", [source], result)
            self.converted[source, format] = result
        return self.converted.get((source, format), source)

    def reordered(self, source: Tensor, order: Sequence[int], image: bool) -> Tensor:
        if list(order) == sorted(order):
            return Tensor(source.index, source.shape, source.format, image)
        result = self.tensor(permuted(source.shape, order), source.format, image)
        return self.operator("TRANSPOSE", [source, self.integers(order)], result)

    def as_layout(self, source: Tensor, image: bool) -> Tensor:
        if source.image == image:
            return source
        return self.reordered(source, CHANNELS_LAST if image else CHANNELS_FIRST, image)

    def source(self, index: int = 0, image: bool | None = None) -> Tensor:
        """An input, as floats unless the node's result is quantised."""
        name = self.node.input[index]
        if name in self.constants:
            array = self.constants[name]
            return Tensor(self.constant(array), array.shape, None)

        tensor = self.tensors[name] if self.wanted() else self.as_format(self.tensors[name], None)
        return tensor if image is None else self.as_layout(tensor, image)

    def result(self, format: Format, image: bool, index: int = 0) -> Tensor:
        name = self.node.output[index]
        shape = permuted(self.shapes[name], CHANNELS_LAST) if image else self.shapes[name]
        self.tensors[name] = self.tensor(shape, format, image)
        return self.tensors[name]

    def rectified(self, name: str, inputs: Sequence[Tensor | int], options: Any) -> None:
        """An operator that takes on the rectifier after it."""
        image = any(isinstance(each, Tensor) and each.image for each in inputs)
        result = self.operator(name, inputs, self.result(self.wanted(), image), options=options)

        reader = self.readers.get(self.node.output[0])
        if reader and reader.op_type in RECTIFIERS:
            options.fusedActivationFunction = RECTIFIERS[reader.op_type]
            self.tensors[reader.output[0]] = result

    def axis(self, source: Tensor) -> int:
        axis = self.attributes["axis"] % len(source.shape)
        return int(CHANNELS_FIRST[axis] if source.image else axis)

    def quantizelinear(self) -> None:
        source = self.tensors[self.node.input[0]]
        self.tensors[self.node.output[0]] = self.as_format(source, self.format_of(self.node))

    def dequantizelinear(self) -> None:
        source, result = self.node.input[0], self.node.output[0]
        if source in self.constants:
            self.constants[result] = self.constants[source]
            self.scales[result] = self.constants[self.node.input[1]]
        else:
            self.tensors[result] = self.tensors[source]

    def parameters(self, order: Sequence[int]) -> list[int]:
        weights, *biases = self.node.input[1:]
        array = self.constants[weights]
        bias = self.constants[biases[0]] if biases else np.zeros(len(array), np.float32)
        return [
            self.constant(array.transpose(order), self.scales.get(weights), order.index(0)),
            self.constant(bias, self.scales.get(biases[0]) if biases else None),
        ]

    def windowed(self, options: Any) -> Tensor:
        """The input, padded if neither of TFLite's modes fits. Zeros suit a rectified maximum."""
        source = self.source(image=True)
        (side, _), (stride, _) = self.attributes["kernel_shape"], self.attributes["strides"]
        options.strideH = options.strideW = stride
        pads = self.attributes.get("pads", [0] * 4)
        sizes = source.shape[1:3]

        counts = tuple(math.ceil(size / stride) for size in sizes)
        before = [max(0, side - 1 - (size - 1) % stride) // 2 for size in sizes]
        if counts == self.shapes[self.node.output[0]][2:] and before == pads[:2]:
            options.padding = schema.Padding.SAME
            return source

        options.padding = schema.Padding.VALID
        if not any(pads):
            return source
        widths = np.array([[0, 0], pads[::2], pads[1::2], [0, 0]])
        padded = self.tensor((widths.sum(1) + source.shape).tolist(), source.format, True)
        return self.operator("PAD", [source, self.integers(widths)], padded)

    def conv(self) -> None:
        self.attributes.setdefault("strides", (1, 1))
        if self.attributes.get("group", 1) > 1:
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1)
            inputs: list[Tensor | int] = [self.windowed(options), *self.parameters((1, 2, 3, 0))]
            self.rectified("DEPTHWISE_CONV_2D", inputs, options)
        else:
            options = schema.Conv2DOptionsT()
            inputs = [self.windowed(options), *self.parameters(CHANNELS_LAST)]
            self.rectified("CONV_2D", inputs, options)

    def gemm(self) -> None:
        inputs: list[Tensor | int] = [self.source(), *self.parameters((0, 1))]
        self.rectified("FULLY_CONNECTED", inputs, schema.FullyConnectedOptionsT())

    def maxpool(self) -> None:
        options = schema.Pool2DOptionsT()
        options.filterHeight, options.filterWidth = self.attributes["kernel_shape"]
        source = self.windowed(options)
        self.operator("MAX_POOL_2D", [source], self.result(source.format, True), options=options)

    def globalaveragepool(self) -> None:
        inputs: list[Tensor | int] = [self.source(image=True), self.integers([1, 2])]
        options = schema.ReducerOptionsT(keepDims=True)
        self.operator("MEAN", inputs, self.result(self.wanted(), True), options=options)

    def resize(self) -> None:
        source = self.source(image=True)
        result = self.result(source.format, True)
        inputs: list[Tensor | int] = [source, self.integers(result.shape[1:3])]
        options = schema.ResizeNearestNeighborOptionsT()
        self.operator("RESIZE_NEAREST_NEIGHBOR", inputs, result, options=options)

    def arithmetic(self) -> None:
        options = getattr(schema, f"{self.node.op_type}OptionsT")()
        self.rectified(self.node.op_type.upper(), [self.source(0), self.source(1)], options)

    add = sub = mul = div = arithmetic

    def sigmoid(self) -> None:
        """TFLite fixes the format of its result, so the QuantizeLinear after it is dropped."""
        source = self.source()
        result = self.result((1 / 256, -128) if source.format else None, source.image)
        self.operator("LOGISTIC", [source], result)
        if source.format:
            self.tensors[self.readers[self.node.output[0]].output[0]] = result

    def prelu(self) -> None:
        source = self.source()
        slopes = self.constant(self.constants[self.node.input[1]].ravel())
        self.operator("PRELU", [source, slopes], self.result(None, source.image))

    def lrn(self) -> None:
        size, alpha, beta = (self.attributes[name] for name in ("size", "alpha", "beta"))
        options = schema.LocalResponseNormalizationOptionsT(size // 2, 1.0, alpha / size, beta)
        inputs, result = [self.source(image=True)], self.result(None, True)
        self.operator("LOCAL_RESPONSE_NORMALIZATION", inputs, result, options=options)

    def softmax(self) -> None:
        """Across channels."""
        source = self.source(image=len(self.shapes[self.node.output[0]]) == 4)
        options = schema.SoftmaxOptionsT(beta=1.0)
        self.operator("SOFTMAX", [source], self.result(None, source.image), options=options)

    def concat(self) -> None:
        """TFLite wants the parts in the format of the whole."""
        parts = [self.source(index) for index in range(len(self.node.input))]
        parts = [self.as_format(part, self.wanted()) for part in parts]
        options = schema.ConcatenationOptionsT(axis=self.axis(parts[0]))
        result = self.result(self.wanted(), parts[0].image)
        self.operator("CONCATENATION", parts, result, options=options)

    def split(self) -> None:
        source = self.source()
        axis, start = self.axis(source), [0] * len(source.shape)

        for index in range(len(self.node.output)):
            part = self.result(source.format, source.image, index)
            self.operator("SLICE", [source, self.integers(start), self.integers(part.shape)], part)
            start[axis] += part.shape[axis]

    def transpose(self) -> None:
        source, order = self.source(), self.attributes["perm"]
        order = permuted(CHANNELS_FIRST, order) if source.image else order
        self.tensors[self.node.output[0]] = self.reordered(source, order, False)

    def reshape(self) -> None:
        source = self.source()
        if source.shape[1:3] != (1, 1):
            source = self.as_layout(source, False)
        result = self.result(source.format, False)
        self.operator("RESHAPE", [source, self.integers(result.shape)], result)

    flatten = reshape


def translate(source: Path, target: Path) -> None:
    """`source` holds the shape of every tensor."""
    target.write_bytes(Translation(onnx.load(source).graph).to_bytes())
