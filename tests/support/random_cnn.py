"""Seeded random CNNs: odd sizes, channel counts that fit no tile, branches, and every fusion.

`random_cnn(seed).sample()` has the model, its input and onnxruntime's outputs. A network has about
a million multiply-adds; `sample(scale)` multiplies the input's height and width.
"""

import functools

from support.nets import Case
from support.operator_suite import ACTIVATIONS, silu

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 10, 12, 13, 16, 17, 22, 24, 28, 33)
BLOCKS = []


def block(function):
    BLOCKS.append(function)
    return function


def choose(net, *options):
    return options[net.random.integers(len(options))]


def chance(net, probability):
    return net.random.random() < probability


def width(net):
    return choose(net, *CHANNELS)


def shortest_side(net, x):
    return min(net.shape(x)[2:])


def hard_swish(net, x):
    gate = net.Clip(net.Add(x, 3.0), 0.0, 6.0)
    return net.Div(net.Mul(x, gate), 6.0) if chance(net, 0.5) else net.Mul(x, net.Mul(gate, 1 / 6))


def mish(net, x):
    return net.Mul(net.Tanh(net.Softplus(x)), x)


def gelu(net, x):
    gate = net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0)
    return net.Mul(net.Mul(x, gate), 0.5) if chance(net, 0.5) else net.Mul(net.Mul(0.5, x), gate)


def activate(net, x):
    common = [ACTIVATIONS["Relu"], ACTIVATIONS["PRelu"], lambda net, x: x] * 4
    return choose(net, *common, *ACTIVATIONS.values(), silu, hard_swish, mish, gelu)(net, x)


@block
def affine(net, x):
    shape = choose(net, (), (1,), (net.channels(x), 1, 1), (1, net.channels(x), 1, 1))
    operator = choose(net, "Add", "Sub", "Mul", "Div", "BatchNormalization")
    if operator == "BatchNormalization":
        return net.batch_norm(x)

    operands = [x, net.positive(*shape)]
    return net.node(operator, *operands[:: 1 if operator == "Div" else choose(net, 1, -1)])


def finish(net, x):
    return activate(net, affine(net, x) if chance(net, 0.4) else x)


@block
def same_size(net, x, channels=None):
    channels = channels or width(net)
    return finish(net, net.conv(x, channels, choose(net, 1, 1, 3, 3, (1, 3), (5, 1))))


@block
def any_conv(net, x):
    size = [choose(net, 1, 2, 3, 3, 4, 5) for _ in range(2)]
    stride = [choose(net, 1, 1, 2, 3) if side > 6 else 1 for side in net.shape(x)[2:]]
    groups = choose(net, *(count for count in (1, 1, 2, 3, 4) if net.channels(x) % count == 0))
    options = {"auto_pad": choose(net, "SAME_UPPER", "SAME_LOWER")}
    if shortest_side(net, x) > 8:
        pads = net.random.integers(0, 4, 4).tolist()
        options = {"pads": pads, "dilations": [choose(net, 1, 1, 2) for _ in range(2)]}
    elif chance(net, 0.5):
        options = {"pads": [side // 2 for side in size * 2]}

    channels = groups * max(width(net) // groups, 1)
    return finish(net, net.conv(x, channels, size, stride, groups, chance(net, 0.7), **options))


@block
def separable(net, x):
    stride = choose(net, 1, 2) if shortest_side(net, x) > 5 else 1
    x = finish(net, net.depthwise(x, choose(net, 3, 3, 5), stride))
    return finish(net, net.conv(x, width(net)))


@block
def residual(net, x):
    inner = same_size(net, x)
    inner = finish(net, net.depthwise(inner)) if chance(net, 0.5) else inner
    inner = net.conv(inner, net.channels(x), choose(net, 1, 3))
    inner = net.batch_norm(inner) if chance(net, 0.5) else inner
    shortcut = net.conv(x, net.channels(x)) if chance(net, 0.3) else x
    return activate(net, net.Add(*[inner, shortcut][:: choose(net, 1, -1)]))


@block
def combine(net, x):
    other = same_size(net, x, choose(net, net.channels(x), 1))
    operator = choose(net, "Sub", "Mul", "Min", "Max", "Sum")
    other = net.Tanh(other) if operator == "Mul" else other
    return activate(net, net.node(operator, *[x, other][:: choose(net, 1, -1)]))


@block
def pool(net, x):
    size = choose(net, 2, 3)
    stride = choose(net, 1, 2) if shortest_side(net, x) > 5 else 1
    pads = net.random.integers(0, 2, 4).tolist() if shortest_side(net, x) > 3 else [1] * 4
    options = {"pads": pads, "ceil_mode": choose(net, 0, 1) if size > stride else 0}
    if chance(net, 0.6):
        return activate(net, net.pool("Max", x, size, stride, **options))
    return net.pool("Average", x, size, stride, count_include_pad=choose(net, 0, 1), **options)


@block
def pad(net, x):
    mode = choose(net, "constant", "constant", "edge", "reflect")
    amounts = net.random.integers(0, min(shortest_side(net, x), 3), 4).tolist()
    return choose(net, same_size, pool)(net, net.pad(x, *amounts, mode=mode))


@block
def inception(net, x):
    branches = [same_size(net, x, choose(net, 1, 3, 4, 6, 8)) for _ in range(choose(net, 1, 2, 3))]
    branches.append(net.pool("Max", x, 3, pads=[1] * 4) if chance(net, 0.5) else x)
    return net.Concat(*net.random.permutation(branches).tolist(), axis=1)


@block
def shuffle_unit(net, x):
    half = choose(net, 2, 3, 5, 8, 11)
    x = same_size(net, x, 2 * half)
    for _ in range(choose(net, 1, 2, 3)):
        kept, changed = net.Split(x, [half, half], axis=1, results=2)
        x = net.shuffle(net.Concat(kept, same_size(net, changed, half), axis=1), 2)
    return x


@block
def select_channels(net, x):
    if chance(net, 0.5):
        return net.Gather(x, net.random.permutation(net.channels(x)), axis=1)
    return net.Slice(x, [net.channels(x) // 3], [1000], [1], [choose(net, 1, 2)])


@block
def squeeze_excite(net, x):
    batch, channels = net.shape(x)[:2]
    if chance(net, 0.5):
        gate = net.conv(net.Relu(net.conv(net.GlobalAveragePool(x), 4)), channels)
        return net.Mul(x, net.HardSigmoid(gate))

    gate = net.dense(net.Relu(net.dense(net.ReduceMean(x, [2, 3], keepdims=0), 5)), channels)
    return net.Mul(net.Reshape(net.Sigmoid(gate), [batch, channels, 1, 1]), x)


@block
def pyramid(net, x):
    coarse = finish(net, net.conv(x, net.channels(x), 3, 2))
    coordinates = choose(net, "half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")
    enlarged = net.resize(coarse, sizes=net.shape(x)[2:], mode="linear", coordinates=coordinates)
    return net.Add(net.conv(x, net.channels(x)), enlarged)


@block
def enlarge(net, x):
    if max(net.shape(x)[2:]) > 12 * net.scale:
        return x
    if chance(net, 0.5):
        return net.resize(x, (2.0, 2.0), coordinates="asymmetric", nearest_mode="floor")

    size = choose(net, 2, 3, 4)
    return finish(net, net.deconv(x, width(net), size, 2, pads=[(size - 1) // 2] * 4))


@block
def normalize(net, x):
    return net.LRN(x, size=3, alpha=0.2) if chance(net, 0.6) else net.Softmax(x, axis=1)


@block
def channels_last(net, x):
    x = net.Transpose(x, perm=[0, 2, 3, 1])
    x = net.Add(x, net.draw(net.shape(x)[3]))
    x = gelu(net, net.matmul(x, width(net))) if chance(net, 0.5) else net.Relu(x)
    return net.Transpose(x, perm=[0, 3, 1, 2])


def classifier(net, x):
    if max(net.shape(x)[2:]) > 12 or chance(net, 0.3):
        x = net.GlobalAveragePool(x)
    if chance(net, 0.5):
        x = net.Transpose(x, perm=[0, *net.random.permutation([1, 2, 3]).tolist()])
    x = net.Flatten(x) if chance(net, 0.5) else net.Reshape(x, [0, -1])
    x = activate(net, net.dense(x, width(net)))
    return [net.dense(x, 4), net.Softmax(net.matmul(x, width(net)))]


def detector(net, x):
    outputs = []
    has_depthwise = chance(net, 0.5)
    for channels in (1, 4, choose(net, 2, 10)):
        head = net.depthwise(net.conv(x, channels)) if has_depthwise else net.conv(x, channels, 3)
        head = net.Reshape(net.Transpose(head, perm=[0, 2, 3, 1]), [0, -1, channels])
        outputs.append(net.Sigmoid(head) if channels < 4 else head)
    return outputs


def build(net):
    height, columns = net.random.integers(5, 20, 2).tolist()
    x = net.image(choose(net, 1, 3, 3, 4, 6), height, columns, choose(net, 1, 1, 1, 2, 3))
    x = same_size(net, affine(net, x) if chance(net, 0.3) else x)

    outputs = []
    for _ in range(net.random.integers(3, 7)):
        if chance(net, 0.12) and x not in outputs:
            outputs.append(x)
        x = choose(net, *BLOCKS)(net, x)

    head = choose(net, classifier, detector, lambda net, x: [same_size(net, x)])
    return outputs + head(net, x)


@functools.cache
def random_cnn(seed):
    return Case(f"random_cnn_{seed}", build)
