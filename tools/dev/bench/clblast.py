"""The benchmark networks' layers, and CLBlast's routines for them."""

import ctypes
import math
from collections.abc import Callable, Iterator
from ctypes import byref, c_float
from typing import Any, NamedTuple

import numpy as np
import onnx

from ..networks import NETWORKS
from ..rigs.opencl import Device, Floats, OpenclError, sizes

ROW_MAJOR, AS_IS, TRANSPOSED, CROSS_CORRELATION = 101, 111, 112, 151


class Shape(NamedTuple):
    """A convolution, or a dense layer if `input` has rank 2."""

    input: tuple[int, ...]
    weights: tuple[int, ...]
    output: tuple[int, ...]
    stride: int
    pad: int

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.output) * math.prod(self.weights[1:])

    def __str__(self) -> str:
        kind = "×".join(map(str, self.weights[2:])) or "dense"
        stride = f"/{self.stride}" if self.stride > 1 else ""
        return f"{kind}{stride}, {'×'.join(map(str, self.input))} to {self.weights[0]}"


def layer_shapes(name: str) -> Iterator[Shape]:
    """The convolutions and dense layers of a network at its benchmark size."""
    model = onnx.load_from_string(NETWORKS[name].build())
    declared = model.graph.input[0].type.tensor_type.shape.dim
    for dimension, size in zip(declared, NETWORKS[name].shape, strict=True):
        dimension.dim_value = size
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")

    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {constant.name: tuple(constant.dims) for constant in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = tuple(size.dim_value for size in value.type.tensor_type.shape.dim)

    for node in graph.node:
        if node.op_type in ("Conv", "Gemm"):
            firsts = {entry.name: entry.ints[0] for entry in node.attribute if entry.ints}
            source, weights, result = (shapes[name] for name in (*node.input[:2], node.output[0]))
            yield Shape(source, weights, result, firsts.get("strides", 1), firsts.get("pads", 0))


class Clblast:
    """One layer's tensors on the device, and the CLBlast routines that can compute it."""

    def __init__(self, device: Device, shape: Shape, source: Floats, weights: Floats) -> None:
        self.library = ctypes.CDLL("libclblast.so.1")
        self.device = device
        self.shape = shape
        self.source = device.buffer(source)
        self.weights = device.buffer(weights)
        self.result = device.buffer(np.zeros(shape.output, np.float32))

    def routines(self) -> list[Callable[[], None]]:
        if len(self.shape.input) == 2:
            return [self.dense]
        if self.shape.weights[2:] == (1, 1) and self.shape.stride == self.shape.input[0] == 1:
            return [self.pointwise, self.convolve]
        return [self.convolve]

    def call(self, routine: str, *arguments: Any) -> None:
        if status := self.library[routine](*arguments, byref(self.device.queue), None):
            raise OpenclError(f"{routine}: {status}")

    def multiply(self, left: Any, right: Any, form: int, rows: int, columns: int) -> None:
        depth = self.shape.input[1]
        self.call(
            "CLBlastSgemm",
            *(ROW_MAJOR, AS_IS, form, *sizes(rows, columns, depth), c_float(1)),
            *(left, *sizes(0, depth), right, *sizes(0, columns if form == AS_IS else depth)),
            *(c_float(0), self.result, *sizes(0, columns)),
        )

    def dense(self) -> None:
        self.multiply(self.source, self.weights, TRANSPOSED, *self.shape.output)

    def pointwise(self) -> None:
        _, channels, height, width = self.shape.output
        self.multiply(self.weights, self.source, AS_IS, channels, height * width)

    def convolve(self) -> None:
        shape = self.shape
        window = (*shape.weights[2:], shape.pad, shape.pad, shape.stride, shape.stride, 1, 1)
        self.call(
            "CLBlastSconvgemm",
            *(
                CROSS_CORRELATION,
                *sizes(*shape.input[1:], *window, shape.weights[0], shape.input[0]),
            ),
            *(self.source, *sizes(0), self.weights, *sizes(0), self.result, *sizes(0)),
        )
