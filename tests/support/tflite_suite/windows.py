"""Convolutions, matrices, pools, resizing and blocks."""

import math
import struct

import numpy as np

from ..tflite_nets import BACK_ENDS, options
from .common import (
    FLOATS,
    MOST,
    SIGNED,
    WEIGHTED,
    activation,
    broadcast,
    case,
    dilated,
    window,
)


@case(WEIGHTED)
def conv_2d(net):
    *sides, channels = net.picture(7)
    groups = net.pick(1, 1, 1, 2)
    x = net.input([*sides, channels * groups])
    filters = [groups * net.draw(1, 20), net.draw(1, 4), net.draw(1, 4), channels]
    net.op("CONV_2D", [x, *net.layer(x, filters)], options("Conv2D", **dilated(net)))


@case(WEIGHTED)
def depthwise_conv_2d(net):
    shape, multiplier = net.picture(7), net.pick(1, 1, 2, 3)
    x = net.input(shape)
    layer = net.layer(x, [1, net.draw(1, 4), net.draw(1, 4), shape[3] * multiplier], 3)
    settings = options("DepthwiseConv2D", depthMultiplier=multiplier, **dilated(net))
    net.op("DEPTHWISE_CONV_2D", [x, *layer], settings)


@case(FLOATS)
def computed_weights(net):
    shape = net.picture(3)
    inputs = [net.input(shape), net.input([5, 3, 2, shape[3]]), net.input([5])]
    net.op("CONV_2D", inputs, options("Conv2D", **window(net)))


@case((*MOST, "float16"))
def transpose_conv(net):
    shape, settings = net.picture(), window(net)
    filters = [net.draw(1, 9), net.draw(1, 5), net.draw(1, 5), shape[3]]
    sides = [
        (size - 1) * stride + (taps if settings["padding"] else 1) + net.draw(0, stride - 1)
        for size, taps, stride in zip(
            shape[1:3], filters[1:3], (settings["strideH"], settings["strideW"]), strict=True
        )
    ]
    x = net.input(shape)
    weights, bias = net.layer(x, filters)
    inputs = [net.listed([shape[0], *sides, filters[0]]), weights, x, bias][: net.draw(3, 4)]
    net.op("TRANSPOSE_CONV", inputs, options("TransposeConv", **settings))


@case((*FLOATS, "float16"))
def transpose_conv_with_bias(net):
    """Only XNNPACK has this operator, and it takes the output's shape from the file."""
    net.back_end = BACK_ENDS[0]
    shape, stride, is_same = net.picture(), net.draw(1, 2), net.pick(True, False)
    filters = [net.draw(1, 9), net.draw(2, 4), net.draw(2, 4), shape[3]]
    x = net.input(shape)
    settings = struct.pack("3i", 1 if is_same else 2, stride, stride)
    result = net.op("Convolution2DTransposeBias", [x, *net.layer(x, filters)], settings)
    sides = [shape[i] * stride + (0 if is_same else filters[i] - stride) for i in (1, 2)]
    net.graph.tensors[result].shape = [shape[0], *sides, filters[0]]


@case(WEIGHTED)
def fully_connected(net):
    shape, keeps = net.shape(2), net.pick(True, False)
    x = net.input(shape)
    depth = math.prod(shape[-1 if keeps else -net.draw(1, len(shape)) :])
    weights, bias = net.layer(x, [net.draw(1, 30), depth])
    settings = options("FullyConnected", keepNumDims=keeps, **activation(net))
    net.op("FULLY_CONNECTED", [x, weights, net.pick(bias, bias, -1)], settings)


@case(SIGNED)
def batch_matmul(net):
    batch, (rows, depth, columns) = net.shape(0, 2), net.shape(3, 3)
    flips = net.pick(1, -1), net.pick(1, -1)
    left = net.input(batch + [rows, depth][:: flips[0]])
    right = net.pick(net.input, net.numbers)(broadcast(net, batch) + [depth, columns][:: flips[1]])
    settings = options("BatchMatMul", adjX=flips[0] < 0, adjY=flips[1] < 0)
    net.op("BATCH_MATMUL", [left, right], settings)


@case(MOST, "MAX_POOL_2D", "AVERAGE_POOL_2D")
@case(FLOATS, "L2_POOL_2D")
def pool(net, name):
    x = net.input(net.picture(4))
    size = {"filterHeight": net.draw(1, 4), "filterWidth": net.draw(1, 4)}
    net.op(name, [x], options("Pool2D", **size, **window(net), **activation(net)), like=x)


@case(FLOATS)
def unpooling(net):
    """Only XNNPACK has these two, and its places mean something only to itself."""
    net.back_end = BACK_ENDS[0]
    small, side = net.picture(), net.draw(2, 3)
    large = np.multiply(small, [1, side, side, 1]).tolist()
    settings = struct.pack("10i", 2, side, side, side, side, *[0] * 5)
    pooled, places = (net.declare(small, "float32") for _ in range(2))
    net.add_operator("MaxPoolingWithArgmax2D", [net.input(large)], [pooled, places], settings)
    result = net.op("MaxUnpooling2D", [pooled, places], settings)
    net.graph.tensors[result].shape = large


@case(MOST, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(net, name):
    x = net.input([net.draw(1, 2), net.draw(1, 30), net.draw(1, 30), net.draw(1, 5)])
    mode = net.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
    settings = options(name.title().replace("_", ""), **mode)
    sizes, make = [net.draw(1, 90), net.draw(1, 90)], net.listed
    if name == "RESIZE_BILINEAR" and net.form == "int8":
        # LiteRT's own kernel has only ten bits for its step, so XNNPACK's is the judge.
        net.back_end, make = BACK_ENDS[0], net.integers
    net.op(name, [x, make(sizes)], settings, like=x)


@case(FLOATS)
def local_response_normalization(net):
    net.back_end = BACK_ENDS[1]  # the reference kernel leaves out the window's last channel
    numbers = {"radius": net.draw(0, 3), "bias": 1.5, "alpha": 0.2, "beta": net.pick(0.5, 0.75)}
    settings = options("LocalResponseNormalization", **numbers)
    net.op("LOCAL_RESPONSE_NORMALIZATION", [net.input(net.picture())], settings)


@case(MOST, "DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def blocks(net, name):
    size = net.draw(1, 3)
    factors = [1, 1, 1, size * size] if name[0] == "D" else [1, size, size, 1]
    x = net.input(np.multiply(net.picture(), factors).tolist())
    net.op(name, [x], options(name.title().replace("_", ""), blockSize=size), like=x)


@case(MOST, "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def batches(net, name):
    block = [net.draw(1, 3) for _ in range(net.draw(1, 2))]
    margins = [[net.draw(0, 1), net.draw(0, 1)] for _ in block]
    sides, batch = [net.draw(3, 5) for _ in block], net.draw(1, 2)
    if name[0] == "S":
        sides = (np.multiply(sides, block) - np.sum(margins, 1)).tolist()
    x = net.input([batch * (1 if name[0] == "S" else math.prod(block)), *sides, 3])
    net.op(name, [x, net.integers(block), net.listed(margins)], like=x)


@case(MOST)
def dilation_spelled_out(net):
    block, pads = [net.draw(1, 3), net.draw(2, 3)], net.random.integers(0, 3, (2, 2))
    sides = np.multiply([net.draw(5, 7), net.draw(5, 7)], block) - pads.sum(1)
    x = net.input([net.draw(1, 2), *sides.tolist(), 4])
    x = net.op("SPACE_TO_BATCH_ND", [x, net.integers(block), net.listed(pads)], like=x)

    settings = {"padding": net.pick(1, 1, 0), "strideH": 1, "strideW": 1} | activation(net)
    if net.pick(True, False):
        x = net.op("CONV_2D", [x, *net.layer(x, [5, 3, 2, 4])], options("Conv2D", **settings))
    else:
        settings = options("DepthwiseConv2D", depthMultiplier=1, **settings)
        x = net.op("DEPTHWISE_CONV_2D", [x, *net.layer(x, [1, 3, 3, 4], 3)], settings)
    crops = net.listed(net.random.integers(0, 2, (2, 2)))
    net.op("BATCH_TO_SPACE_ND", [x, net.integers(block), crops], like=x)
