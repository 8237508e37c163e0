"""A case for each TFLite operator, at random shapes and options, with the forms that LiteRT has."""

import math
import struct

import numpy as np
from flatbuffers import flexbuffers

from .tflite_nets import BACK_ENDS, options

FLOATS = ("float32",)
SIGNED = (*FLOATS, "int8")
MOST = (*SIGNED, "uint8")
WEIGHTED = (*MOST, "float16", "dynamic", "int16")

# By name: the function and its forms.
CASES = {}


def case(forms, *names):
    """Lists a function, or with `names` one that serves each of those operators."""

    def add(function):
        for name in names or [function.__name__]:
            bound = (lambda net, name=name: function(net, name)) if names else function
            bound.__name__ = name
            CASES[name.lower()] = (bound, forms)
        return function

    return add


def activation(net):
    return {"fusedActivationFunction": net.draw(0, 3)}


def window(net):
    return {"padding": net.draw(0, 1), "strideH": net.draw(1, 3), "strideW": net.draw(1, 3)}


def dilated(net):
    dilations = {f"dilation{side}Factor": net.pick(1, 1, 2) for side in "HW"}
    return window(net) | activation(net) | dilations


def any_axis(net, rank):
    return net.draw(-rank, rank - 1)


def broadcast(net, shape):
    return [net.pick(size, size, 1) for size in shape[net.draw(0, len(shape)) :]]


# ---- Windows and matrices ------------------------------------------------------------------------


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


# ---- Mathematics ---------------------------------------------------------------------------------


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


def truths(net, shape):
    return net.feed(np.asarray(net.random.random(shape) < 0.5))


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


# ---- Movement ------------------------------------------------------------------------------------


@case(MOST)
def reshape(net):
    shape = net.shape()
    x, target = net.input(shape), [*shape[:0:-1], -1]
    if net.pick(True, False):
        net.op("RESHAPE", [x, net.listed(target)], like=x)
    else:
        net.op("RESHAPE", [x], options("Reshape", newShape=target), like=x)


@case(MOST)
def squeeze(net):
    shape = net.shape()
    x, axis = net.input(shape), any_axis(net, len(shape) + 1)
    wider = net.op("EXPAND_DIMS", [x, net.integers(net.pick(axis, [axis]))], like=x)
    net.op("SQUEEZE", [wider], options("Squeeze", squeezeDims=net.pick([], [axis])), like=x)


@case(MOST, "TRANSPOSE", "TILE", "BROADCAST_TO", "REVERSE_V2")
def rearrange(net, name):
    shape = net.shape()
    x = net.input(broadcast(net, shape) if name[0] == "B" else shape)
    second = {
        "TRANSPOSE": net.random.permutation(len(shape)),
        "TILE": net.random.integers(1, 4, len(shape)),
        "BROADCAST_TO": shape,
        "REVERSE_V2": [any_axis(net, len(shape))],
    }
    net.op(name, [x, net.integers(second[name])], like=x)
    net.model.operatorCodes[-1].version = 2 if name == "BROADCAST_TO" else 1


@case(FLOATS)
def shapes(net):
    shape = net.shape()
    x = net.input(shape)
    own = net.op("SHAPE", [x], options("Shape", outType=2), ["int32"])
    other = net.integers([2, *(net.pick(1, size) for size in shape)])
    both = net.op("BROADCAST_ARGS", [own, other], kinds=["int32"])
    net.op("FILL", [both, net.numbers([])])
    rank = net.op("RANK", [x], kinds=["int32"])
    net.op("RANGE", [net.integers(-3), rank, net.integers(2)], kinds=["int32"])
    net.graph.outputs = list(net.results)


@case(MOST)
def concatenation(net):
    shape = net.shape()
    x, axis = net.input(shape), any_axis(net, len(shape))
    like, parts = None if net.form == "uint8" else x, [x]
    for _ in range(net.draw(0, 3)):
        shape[axis] = net.draw(1, 5)
        parts.append(net.pick(net.input, net.numbers)(shape, like=like))
    net.op("CONCATENATION", parts, options("Concatenation", axis=axis), like=like)


@case(MOST)
def pack(net):
    shape, count = net.shape(0, 3), net.draw(1, 3)
    x = net.input(shape)
    parts = [x, *(net.input(shape, like=x) for _ in range(count - 1))]
    settings = options("Pack", valuesCount=count, axis=any_axis(net, len(shape) + 1))
    net.op("PACK", parts, settings, like=x)


@case(MOST, "PAD", "PADV2", "MIRROR_PAD")
def pad(net, name):
    shape, mode, most = net.shape(), net.draw(0, 1), net.pick(1, 3)
    x = net.input(shape)
    pads = [[net.draw(0, min(most, size - 1 + mode)) for _ in "ab"] for size in shape]
    if name == "MIRROR_PAD":
        net.op(name, [x, net.integers(pads)], options("MirrorPad", mode=mode), like=x)
    else:
        value = [net.numbers([], like=x)] if name == "PADV2" else []
        net.op(name, [x, net.listed(pads), *value], like=x)


@case(MOST, "SLICE")
def part(net, name):
    shape = net.shape()
    x, starts = net.input(shape), [net.draw(0, size - 1) for size in shape]
    sizes = [net.pick(-1, net.draw(1, rest)) for rest in np.subtract(shape, starts)]
    net.op(name, [x, net.listed(starts), net.listed(sizes)], like=x)


@case(MOST)
def strided_slice(net):
    shape, entries = net.shape(), []
    masks = dict.fromkeys(("begin", "end", "ellipsis", "newAxis", "shrinkAxis"), 0)
    left, is_fancy = list(shape), net.pick(True, False)
    while left:
        bit, kind = 1 << len(entries), net.draw(0, 5)
        if is_fancy and kind == 0 and not masks["newAxis"]:
            masks["newAxis"] = bit
            entries.append((0, 0, 1))
        elif is_fancy and kind == 1 and not masks["ellipsis"]:
            masks["ellipsis"] = bit
            entries.append((0, 0, 1))
            del left[: net.draw(1, len(left))]
        elif kind == 2:
            masks["shrinkAxis"] |= bit
            index = any_axis(net, left.pop(0))
            entries.append((index, index + 1, 1))
        else:
            masks["begin"] |= bit * net.draw(0, 1)
            masks["end"] |= bit * net.draw(0, 1)
            size, step = left.pop(0), net.pick(1, 1, 2, -1, -2)
            low = net.draw(0, size - 1)
            high = net.draw(low + 1, size + 1)
            ends = (low, high) if step > 0 else (min(high, size) - 1, low - 1 - size)
            entries.append((ends[0] - net.pick(0, size), ends[1], step))

    x, (starts, ends, steps) = net.input(shape), zip(*entries, strict=True)
    settings = options("StridedSlice", **{f"{name}Mask": bits for name, bits in masks.items()})
    inputs = [x, net.listed(starts), net.listed(ends), net.integers(steps)]
    net.op("STRIDED_SLICE", inputs, settings, like=x)


@case(MOST, "SPLIT", "SPLIT_V", "UNPACK")
def split(net, name):
    shape, sizes = net.shape(), net.shape()
    axis, count = any_axis(net, len(shape)), len(sizes)
    shape[axis] = {"SPLIT": count * sizes[0], "SPLIT_V": sum(sizes), "UNPACK": count}[name]
    sizes[-1] = net.pick(-1, sizes[-1])
    x, where = net.input(shape), net.integers(axis)
    inputs, settings = {
        "SPLIT": ([where, x], options("Split", numSplits=count)),
        "SPLIT_V": ([x, net.integers(sizes), where], options("SplitV", numSplits=count)),
        "UNPACK": ([x], options("Unpack", num=count, axis=axis)),
    }[name]
    net.op(name, inputs, settings, [None] * count, like=x)


@case(MOST)
def gather(net):
    shape = net.shape()
    x, axis = net.input(shape), net.draw(0, len(shape) - 1)
    batch = net.pick(0, axis)
    indices = net.listed(net.random.integers(0, shape[axis], shape[:batch] + net.shape(0, 2)))
    settings = options("Gather", axis=axis - net.pick(0, len(shape)), batchDims=batch)
    net.op("GATHER", [x, indices], settings, like=x)


@case(MOST, "GATHER_ND")
@case(FLOATS, "SCATTER_ND", "EMBEDDING_LOOKUP")
def tuples(net, name):
    shape, rows = net.shape(2), net.draw(1, 5)
    depth = net.draw(1, len(shape))
    indices = net.random.integers(0, shape[:depth], [rows, depth])
    if name == "SCATTER_ND":
        net.op(name, [net.listed(indices), net.input([rows, *shape[depth:]]), net.integers(shape)])
    elif name == "GATHER_ND":
        net.op(name, [net.input(shape), net.listed(indices)], like=0)
    else:
        net.op(name, [net.listed(indices[:, 0]), net.input(shape)])


# ---- Selection -----------------------------------------------------------------------------------


@case(MOST, "ARG_MAX", "ARG_MIN")
def extreme(net, name):
    shape, (kind, code) = net.shape(), net.pick(("int32", 2), ("int64", 4))
    shape[-1] = net.pick(shape[-1], net.draw(14, 40), net.draw(120, 136))
    inputs = [net.input(shape), net.integers(net.pick(-1, any_axis(net, len(shape))))]
    net.op(name, inputs, options(name.title().replace("_", ""), outputType=code), [kind])


@case(MOST)
def topk_v2(net):
    shape = net.shape()
    x = net.input(shape)
    net.op("TOPK_V2", [x, net.listed(net.draw(1, shape[-1]))], kinds=[None, "int32"], like=x)


@case(FLOATS)
def where(net):
    net.op("WHERE", [truths(net, [*net.shape(0, 3), 20])], kinds=["int64"])


@case(FLOATS)
def one_hot(net):
    shape = net.shape(1, 3)
    indices = net.feed(net.random.integers(-2, 6, shape, np.int32))
    inputs = [indices, net.integers(5), net.numbers([]), net.numbers([])]
    net.op("ONE_HOT", inputs, options("OneHot", axis=net.draw(-1, len(shape))))


@case(FLOATS, "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppression(net, name):
    count, extra = net.draw(1, 60), int(name[-1]) - 4
    inputs = [net.input([count, 4]), net.input([count], 0, 1), net.integers(net.draw(1, 30))]
    inputs += [net.numbers([], 0.1, 0.7), net.numbers([], 0, 1), net.numbers([], 0, 0)][: 2 + extra]
    net.op(name, inputs, kinds=["int32", *[None] * extra, "int32"])


@case((*FLOATS, "uint8"))
def detection(net):
    count, classes, is_regular = net.draw(1, 300), net.draw(1, 6), net.pick(True, False)
    settings = {
        "num_classes": classes,
        "max_detections": net.draw(1, 40),
        "max_classes_per_detection": 1 if is_regular else net.draw(1, min(2, classes)),
        "nms_score_threshold": net.pick(-1.0, 0.5, 0.97),
        "nms_iou_threshold": net.pick(0.3, 0.6),
        "use_regular_nms": is_regular,
        **net.pick({}, {"detections_per_class": net.draw(1, 9)}),
        **{f"{side}_scale": net.pick(5.0, 10, 1.0) for side in "yxhw"},
    }
    inputs = [
        net.input([1, count, net.pick(4, 4, 6)]),
        net.input([1, count, classes + net.draw(0, 1)], 0, 1),
        net.numbers([count, 4], 0.1, 1),
    ]
    net.op("TFLite_Detection_PostProcess", inputs, flexbuffers.Dumps(settings), ["float32"] * 4)
