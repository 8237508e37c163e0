"""Seeded cases of the plain-layout operators, at random shapes and with operands fed at run time.

A sample's scale stretches one axis, so that the loops get long and threads take part.
"""

import numpy as np
from onnx import TensorProto, helper

from support.nets import Case

FAMILIES = {}


def family(opset=20):
    def add(build):
        FAMILIES[build.__name__] = (build, opset)
        return build

    return add


def plain_case(name, seed):
    build, opset = FAMILIES[name]
    return Case(f"{name}_{seed}", build, opset=opset)


def pick(net, *options):
    return options[net.random.integers(len(options))]


def number(net, lowest, highest):
    return int(net.random.integers(lowest, highest + 1))


def any_shape(net, fewest=1, most=5):
    shape = [pick(net, 1, 2, 3, 4, 5) for _ in range(number(net, fewest, most))]
    shape[number(net, 0, len(shape) - 1)] = pick(net, 2, 7, 16, 37) * net.scale
    return shape


def any_axis(net, shape):
    return number(net, -len(shape), len(shape) - 1)


def some_axes(net, shape):
    return net.random.permutation(len(shape))[: number(net, 1, len(shape))].tolist()


def narrowed(net, shape):
    """A shape that broadcasts to the given one."""
    return [pick(net, size, size, 1) for size in shape[number(net, 0, len(shape)) :]]


def numbers(net, shape, *types):
    """Never zero, so that they can divide."""
    kind = np.dtype(pick(net, *types or ("f4", "f4", "i4", "i8", "f8")))
    values = net.draw(*shape, deviation=9)
    values = np.abs(values) + 1 if kind.kind == "u" else values + np.sign(values)
    return net.feed(np.asarray(values).astype(kind))


def movable(net, shape):
    return numbers(net, shape, "f4", "f4", "u1", "i4", "i8")


# ---- Elementwise --------------------------------------------------------------------------------


@family()
def functions(net):
    x = net.tensor(*any_shape(net), deviation=pick(net, 1e-3, 1, 10))
    names = "Relu LeakyRelu Sigmoid HardSigmoid HardSwish Tanh Elu Selu Mish Gelu Erf Exp Softplus"
    results = [net.node(name, x) for name in f"{names} Neg Floor Ceil Round".split()]
    results += [net.Pow(x, power) for power in (2.0, 3.0, 4.0)]
    return [*results, net.Sqrt(net.Abs(x)), net.Gelu(x, approximate="tanh"), net.Clip(x, -0.5, 2.0)]


@family()
def broadcasts(net):
    shape, kind = any_shape(net), pick(net, "f4", "f4", "f4", "i4", "i8")
    a, b, c = (numbers(net, each, kind) for each in (narrowed(net, shape), shape, shape[-1:]))
    a, b = pick(net, (a, b), (b, a))
    names = ("Add", "Sub", "Mul", "Div", "Less", "GreaterOrEqual", "Equal")
    results = [net.node(name, a, b) for name in names]
    return [*results, net.Max(a, c, b), net.Mod(a, b, fmod=1), net.Where(net.Less(a, c), b, c)]


@family()
def casts(net):
    x = numbers(net, any_shape(net), "f4", "f2", "f8", "u1", "i1", "i2", "i4", "i8")
    names = ("FLOAT", "DOUBLE", "INT8", "INT32", "INT64", "BOOL", "FLOAT16")
    return [net.Cast(x, to=getattr(TensorProto, name)) for name in names]


@family(opset=21)
def quantization(net):
    shape = any_shape(net)
    axis = any_axis(net, shape)
    factors = pick(net, (), (shape[axis],))
    scale = net.feed(np.asarray(2 ** net.random.integers(0, 3, factors) / 64, np.float32))
    zero = numbers(net, factors, "u1", "i1", "i2")
    whole = net.QuantizeLinear(net.tensor(*shape), scale, zero, axis=axis)
    return [whole, net.DequantizeLinear(whole, scale, zero, axis=axis)]


# ---- Moving data --------------------------------------------------------------------------------


@family()
def transposes(net):
    shape = any_shape(net, 2, 6)
    return net.Transpose(movable(net, shape), perm=net.random.permutation(len(shape)).tolist())


@family()
def blocks(net):
    size = number(net, 2, 3)
    x = net.tensor(2, 2 * size * size, size * number(net, 1, 3), size * 3 * net.scale)
    mode = pick(net, "DCR", "CRD")
    return [net.DepthToSpace(x, blocksize=size, mode=mode), net.SpaceToDepth(x, blocksize=size)]


@family()
def repeats(net):
    shape = any_shape(net, 1, 4)
    tiled = net.Tile(movable(net, shape), [number(net, 1, 3) for _ in shape])
    return [tiled, net.Expand(movable(net, narrowed(net, shape)), shape)]


@family()
def slices(net):
    shape = any_shape(net)
    axes = some_axes(net, shape)
    steps = [pick(net, 1, 1, 2, -1, -3) for _ in axes]
    starts = [pick(net, 0, 1, -2) if step > 0 else pick(net, -1, 99999, 1) for step in steps]
    ends = [pick(net, 2**62, -1) if step > 0 else pick(net, -(2**62), 0) for step in steps]
    return net.Slice(movable(net, shape), starts, ends, axes, steps)


@family()
def splits(net):
    shape = any_shape(net)
    axis = any_axis(net, shape)
    first = number(net, 0, shape[axis])
    x = movable(net, shape)
    parts = net.Split(x, [first, shape[axis] - first], axis=axis, results=2)
    return [*parts, net.Concat(parts[1], x, parts[0], axis=axis)]


@family()
def pads(net):
    shape = any_shape(net)
    mode = pick(net, "constant", "edge", "reflect", "wrap")
    lowest = -1 if mode == "constant" else 0
    amounts = [number(net, lowest * (size > 2), min(size - 1, 2)) for size in shape * 2]
    return net.Pad(net.tensor(*shape), amounts, 1.5, mode=mode)


@family()
def gathers(net):
    shape = any_shape(net, 2)
    axis = any_axis(net, shape)
    x = movable(net, shape)

    def indices(size, layout):
        return net.feed(np.asarray(net.random.integers(-size, size, layout)))

    elements = indices(shape[axis], [number(net, 1, size) for size in shape])
    picked = net.GatherElements(x, elements, axis=axis)
    rows = net.feed(net.random.permutation(shape[0])[:2, None])
    return [
        net.Gather(x, indices(shape[axis], pick(net, (), (3,), (2, 2))), axis=axis),
        net.GatherND(x, indices(shape[1], (shape[0], 2, 1)), batch_dims=1),
        net.ScatterElements(x, elements, picked, axis=axis, reduction="max"),
        net.ScatterND(net.Add(x, x), rows, net.GatherND(x, rows)),
        picked,
    ]


@family()
def resizes(net):
    shape = [2, 3, number(net, 2, 9), number(net, 2, 9) * min(net.scale, 40)]
    options = {
        "mode": pick(net, "nearest", "linear", "cubic"),
        "nearest_mode": pick(net, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "coordinates": pick(net, "half_pixel", "asymmetric", "pytorch_half_pixel"),
    }
    scales = [pick(net, 0.5, 2.0, 4.0), pick(net, 0.5, 1.0, 2.0)]
    x = net.Sin(net.tensor(*shape))
    sizes = [number(net, 2, 12), number(net, 2, 12)]
    smooth = {"mode": "cubic", "coordinates": "align_corners"}
    return [net.resize(x, scales, **options), net.resize(x, sizes=sizes, **smooth)]


# ---- Along axes ---------------------------------------------------------------------------------


@family()
def reductions(net):
    shape = any_shape(net)
    x = net.Abs(net.tensor(*shape))
    options = {"keepdims": number(net, 0, 1)}
    axes = some_axes(net, shape)
    names = ("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    whole = numbers(net, shape, "i4", "i8")
    return [
        *(net.node(f"Reduce{name}", x, axes, **options) for name in names),
        *(net.node(f"Reduce{name}", whole, axes, **options) for name in ("Sum", "Max", "Min")),
        net.CumSum(whole, axes[0], exclusive=number(net, 0, 1), reverse=number(net, 0, 1)),
    ]


@family()
def softmaxes(net):
    shape = any_shape(net)
    x = net.tensor(*shape, deviation=pick(net, 1, 30))
    axis = any_axis(net, shape)
    return [net.node(name, x, axis=axis) for name in ("Softmax", "LogSoftmax", "Hardmax")]


@family(opset=9)
def older_forms(net):
    shape = any_shape(net, 2)
    x = net.tensor(*shape)
    return [
        net.Softmax(x, axis=number(net, 0, len(shape) - 1)),
        net.Clip(x, min=-0.25),
        net.Pad(x, pads=[1] * 2 * len(shape), value=3.0),
        net.Slice(x, starts=[-1], ends=[99999], axes=[1]),
        net.Squeeze(net.ReduceMax(x, axes=[0]), axes=[0]),
        net.Upsample(x, [1.0] * (len(shape) - 1) + [2.5]),
        *net.TopK(x, k=1, results=2),
        net.Dropout(x, results=2)[0],
    ]


@family()
def rankings(net):
    shape = any_shape(net)
    axis = any_axis(net, shape)
    x = net.Round(net.tensor(*shape, deviation=3)) if pick(net, 0, 1) else numbers(net, shape, "i4")
    count = [number(net, 1, shape[axis])]
    return [
        net.ArgMax(x, axis=axis, keepdims=number(net, 0, 1), select_last_index=number(net, 0, 1)),
        net.ArgMin(x, axis=axis),
        *net.TopK(x, count, axis=axis, largest=number(net, 0, 1), results=2),
        net.NonZero(net.Relu(x)),
    ]


@family()
def suppression(net):
    count = 20 * min(net.scale, 50)
    centres = net.draw(2, count, 2, deviation=2)
    boxes = net.feed(np.concatenate([centres, centres + net.positive(2, count, 2)], axis=2))
    kept = net.NonMaxSuppression(boxes, net.tensor(2, 3, count), [pick(net, 3, 9999)], [0.3], [0.1])
    return [kept, net.Gather(boxes, net.Gather(kept, 2, axis=1), axis=1), net.Shape(kept)]


@family(opset=21)
def normalizations(net):
    shape = [2, 6, 5, 7 * net.scale]
    x = net.Add(net.tensor(*shape), 3.0)
    scale, bias, mean = (net.tensor(6) for _ in range(3))
    axis = any_axis(net, shape)
    return [
        net.InstanceNormalization(x, scale, bias),
        net.GroupNormalization(x, scale, bias, num_groups=pick(net, 1, 2, 6)),
        net.BatchNormalization(x, scale, bias, mean, net.feed(net.positive(6))),
        net.LayerNormalization(x, net.tensor(*shape[axis:]), net.tensor(*shape[axis:]), axis=axis),
        net.LpNormalization(x, axis=axis, p=number(net, 1, 2)),
    ]


# ---- Products and windows -----------------------------------------------------------------------


@family()
def products(net):
    rows, depth, columns = (pick(net, 1, 2, 5, 9, 33, 20 + min(net.scale, 130)) for _ in range(3))
    stack = [number(net, 1, 3) for _ in range(number(net, 0, 2))]
    left = pick(net, [*narrowed(net, stack), rows, depth], [*stack, rows, depth], [depth])
    right = pick(net, [*narrowed(net, stack), depth, columns], [*stack, depth, columns], [depth])

    turn_a, turn_b = number(net, 0, 1), number(net, 0, 1)
    a = net.tensor(*[rows, depth][:: 1 - 2 * turn_a])
    b = net.tensor(*[depth, columns][:: 1 - 2 * turn_b])
    c = net.tensor(*narrowed(net, [rows, columns]))
    return [
        net.MatMul(net.tensor(*left), net.tensor(*right)),
        net.Gemm(a, b, c, alpha=0.5, beta=-2.0, transA=turn_a, transB=turn_b),
    ]


def window(net):
    sides = [number(net, 7, 9), 7 * min(net.scale, 60)][number(net, 0, 1) :]
    size = [number(net, 2, 3) for _ in sides]
    options = {
        "strides": [number(net, 1, 3) for _ in sides],
        "dilations": [number(net, 1, 2) for _ in sides],
        "pads": [number(net, 0, 1) for _ in sides * 2],
    }
    return sides, size, options


@family()
def convolutions(net):
    sides, size, options = window(net)
    groups, inputs, outputs = number(net, 1, 3), pick(net, 1, 3, 8), pick(net, 1, 2, 9)
    x = net.tensor(number(net, 1, 2), groups * inputs, *sides)
    bias = pick(net, None, net.tensor(groups * outputs))
    forward = net.tensor(groups * outputs, inputs, *size)
    backward = net.tensor(groups * inputs, outputs, *size)
    return [
        net.Conv(x, forward, bias, group=groups, **options),
        net.ConvTranspose(x, backward, bias, group=groups, **options),
    ]


@family()
def pools(net):
    sides, size, options = window(net)
    x = net.tensor(2, 3, *sides)
    options |= {"kernel_shape": size, "ceil_mode": number(net, 0, 1)}
    return [
        *net.MaxPool(x, storage_order=number(net, 0, 1), results=2, **options),
        net.MaxPool(numbers(net, [1, 2, *sides], "u1", "i1"), **options),
        net.LpPool(x, **options),
    ]


# ---- Operators that are spelled out in others ---------------------------------------------------


def microsoft(net, operator, *operands, kind=np.float32, **attributes):
    name = f"{operator}{len(net.nodes)}"
    inputs = [net.name(operand) for operand in operands]
    node = helper.make_node(operator, inputs, [name], name, domain="com.microsoft", **attributes)
    net.nodes.append(node)

    element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    net.types[name] = helper.make_tensor_type_proto(element, None)
    return name


@family()
def fused(net):
    x, weights, bias = net.tensor(1, 3, 5, net.scale), net.draw(4, 3, 1, 1), net.draw(4)
    addend = pick(net, None, net.tensor(1, 4, 5, net.scale))
    activation, values = pick(
        net, ("Relu", []), ("LeakyRelu", [0.3]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])
    )
    options = {"activation": activation} | ({"activation_params": values} if values else {})
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.2}
    return [
        microsoft(net, "FusedConv", x, weights, bias, addend, **options),
        microsoft(net, "FusedGemm", net.tensor(2, 3), net.draw(3, 4), bias, **leaky),
        microsoft(net, "QuickGelu", x),
        microsoft(net, "Gelu", x),
    ]


@family()
def integer_products(net):
    x, scale, zero = net.DynamicQuantizeLinear(net.tensor(1, 3, 6, 6 * net.scale), results=3)
    weights = net.random.integers(0, 256, (6, 3, 3, 3), np.uint8)
    matrix = net.random.integers(-60, 60, (6, 5), np.int8)
    return [
        net.ConvInteger(x, weights, zero, np.uint8(120), pads=[1, 1, 1, 1]),
        net.MatMulInteger(numbers(net, (4, 6), "u1"), matrix, zero, np.arange(5, dtype=np.int8)),
        scale,
    ]


def quantized(net):
    """Results may differ by one step, as onnxruntime computes them in integers."""
    kind = pick(net, np.uint8, np.int8)
    middle = 128 if kind is np.uint8 else 0

    def factors(scale=0.05):
        return np.float32(scale * net.random.uniform(0.8, 1.2)), kind(middle + number(net, -9, 9))

    def operand(*shape):
        return net.feed((net.random.integers(-60, 60, shape) + middle).astype(kind)), *factors()

    def weights(*shape, channels):
        values = net.random.integers(-60, 60, shape, np.int8)
        return values, net.positive(channels) / 99, np.zeros(channels, np.int8)

    def contributed(operator, *operands, **attributes):
        return microsoft(net, operator, *operands, kind=kind, **attributes)

    x, y, matrix = operand(1, 4, 6, 6), operand(1, 4, 6, 6), operand(3, 8)
    bias = net.random.integers(-999, 999, 5, np.int32)
    last = {"channels_last": number(net, 0, 1)}
    dense = weights(5, 8, channels=5)
    return [
        net.QLinearConv(*x, *weights(5, 4, 3, 3, channels=5), *factors(0.1), bias),
        net.QLinearMatMul(*matrix, *weights(8, 5, channels=5), *factors()),
        contributed("QLinearAdd", *x, *y, *factors()),
        contributed("QLinearMul", *x, *operand(1, 4, 1, 1), *factors()),
        contributed("QLinearSigmoid", *x, *factors(0.01)),
        contributed("QLinearLeakyRelu", *x, *factors(), alpha=0.2),
        contributed("QLinearSoftmax", *matrix, np.float32(1 / 256), kind(middle - 128), opset=13),
        contributed("QLinearAveragePool", *x, *factors(), kernel_shape=[2, 2], **last),
        contributed("QLinearGlobalAveragePool", *x, *factors(0.01), **last),
        contributed("QLinearConcat", *factors(), *x, *y, axis=1),
        contributed("QLinearWhere", net.feed(net.draw(6) > 0), *x, *y, *factors()),
        contributed("QGemm", *matrix, *dense, bias, *factors(), alpha=0.5, transB=1),
    ]
