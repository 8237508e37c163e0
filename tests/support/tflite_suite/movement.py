"""Operators that move elements, and those that select them."""

import numpy as np
from flatbuffers import flexbuffers

from ..tflite_nets import options
from .common import (
    FLOATS,
    MOST,
    any_axis,
    broadcast,
    case,
    truths,
)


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
