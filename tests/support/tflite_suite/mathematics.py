"""Functions of elements, arithmetic, reductions and conversions."""

import numpy as np

from ..tflite_nets import options
from .common import (
    FLOATS,
    MOST,
    SIGNED,
    activation,
    any_axis,
    broadcast,
    case,
    truths,
)


@case(MOST, "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH")
@case(SIGNED, "ABS", "ELU", "EXP")
@case(FLOATS, "NEG", "SIGN", "FLOOR", "CEIL", "ROUND", "SIN", "COS", "SQUARE", "ZEROS_LIKE")
def unary(net, name):
    net.op(name, [net.input(net.shape(), -3, 7 if "6" in name else 3)])


@case(SIGNED, "RSQRT")
@case(FLOATS, "LOG", "SQRT")
def positive(net, name):
    net.op(name, [net.input(net.shape(), 1, 9)])


@case(MOST, "LEAKY_RELU")
@case(SIGNED, "GELU")
def with_option(net, name):
    leaky = options("LeakyRelu", alpha=net.pick(0.1, 0.3))
    gelu = options("Gelu", approximate=net.pick(True, False))
    net.op(name, [net.input(net.shape())], gelu if name == "GELU" else leaky)


@case(MOST, "LOGISTIC", "TANH", "SOFTMAX", "L2_NORMALIZATION")
@case(FLOATS, "LOG_SOFTMAX")
def fixed_format(net, name):
    lowest = -128 if net.form == "int8" else 0
    format = (1 / 256, lowest) if name in ("LOGISTIC", "SOFTMAX") else (1 / 128, lowest + 128)
    settings = {"SOFTMAX": options("Softmax", beta=net.pick(1, 0.5))}.get(name)
    net.op(name, [net.input(net.shape())], settings, format=format)


def operands(net, low=-2, is_alike=False):
    shape = net.shape()
    x = net.input(shape, low)
    make = net.pick(net.input, net.numbers)
    return [x, make(broadcast(net, shape), low, like=x if is_alike else None)][:: net.pick(1, -1)]


@case((*MOST, "float16"), "ADD", "SUB", "MUL")
@case(FLOATS, "DIV")
def arithmetic(net, name):
    inputs = operands(net, 1 if name == "DIV" else -2)
    net.op(name, inputs, options(name.title(), **activation(net)))


@case(SIGNED, "SQUARED_DIFFERENCE")
@case(FLOATS, "POW", "FLOOR_DIV", "FLOOR_MOD")
def binary(net, name):
    net.op(name, operands(net, 0.5 if name == "POW" else -2))


@case(MOST, "MAXIMUM", "MINIMUM")
def bound(net, name):
    net.op(name, operands(net, is_alike=True), like=0)


@case((*MOST, "float16"))
def prelu(net):
    shape = net.picture()
    net.op("PRELU", [net.input(shape), net.numbers([1, 1, shape[3]], -1, 1)])


@case(FLOATS)
def add_n(net):
    shape = net.shape()
    net.op("ADD_N", [net.input(shape) for _ in range(net.draw(2, 4))])


@case(FLOATS)
def integer_arithmetic(net):
    shape = net.shape()
    x = net.feed(net.random.integers(-99, 99, shape, np.int32))
    y = net.integers(net.random.choice([-7, -2, 3, 8], broadcast(net, shape)))
    for name in ("ADD", "SUB", "MUL", "DIV"):
        net.op(name, [x, y], options(name.title(), **activation(net)), ["int32"])
    for name in ("FLOOR_DIV", "FLOOR_MOD"):
        net.op(name, [x, y], kinds=["int32"])
    net.graph.outputs = list(net.results)


@case(FLOATS, "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def compare(net, name):
    shape = net.shape()
    sides = [net.random.integers(0, 3, each, np.int32) for each in (shape, broadcast(net, shape))]
    net.op(name, [net.feed(side) for side in sides], kinds=["bool"])


@case(FLOATS, "LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
def logic(net, name):
    shape = net.shape()
    net.op(name, [truths(net, shape) for _ in range(1 if "NOT" in name else 2)], kinds=["bool"])


@case(MOST, "SELECT", "SELECT_V2")
def select(net, name):
    shape = [*net.shape(0, 3), net.draw(2, 6)]
    x = net.input(shape)
    chooser = broadcast(net, shape) if "2" in name else net.pick(shape, shape[:1])
    net.op(name, [truths(net, chooser), x, net.input(shape, like=x)], like=x)


@case(MOST, "MEAN", "REDUCE_MAX", "REDUCE_MIN")
@case(SIGNED, "SUM")
@case(FLOATS, "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL")
def reduce(net, name):
    shape, kind = net.shape(), "bool" if name[-3:] in ("ANY", "ALL") else None
    x = truths(net, shape) if kind else net.input(shape)
    axes = [any_axis(net, len(shape)) for _ in range(net.draw(1, 3))]
    inputs = [x, net.integers(net.pick(axes, axes, axes[0]))]
    settings = options("Reducer", keepDims=net.pick(True, False))
    net.op(name, inputs, settings, [kind], like=x if "_M" in name else None)


@case(FLOATS)
def cumsum(net):
    shape = net.shape()
    settings = options("Cumsum", exclusive=net.draw(0, 1), reverse=net.draw(0, 1))
    net.op("CUMSUM", [net.input(shape), net.integers(any_axis(net, len(shape)))], settings)


@case(("int8", "uint8", "int16"))
def quantize(net):
    x = net.input(net.shape())
    if net.is_quantized:
        x = net.op("DEQUANTIZE", [net.op("QUANTIZE", [x], format=(0.03, 0))], kinds=["float32"])
        net.op("QUANTIZE", [x], format=(0.03, 0))
    else:
        net.op("ABS", [net.op("ABS", [net.op("ABS", [x])])])


@case(FLOATS)
def cast(net):
    x = net.input(net.shape(), 0, 100)
    for _ in range(3):
        x = net.op("CAST", [x], kinds=[net.pick("int32", "int64", "uint8", "float32", "bool")])
