"""One suite for every backend: each layer kind, activation and odd parameter in a tiny model.

    for case in CASES:
        sample = case.sample()  # .model, .inputs, and onnxruntime's .expected

Every step of these plans is a layer. No case has more than about 300,000 multiply-adds, unless
`sample` is given a scale for the height and width.
"""

import numpy as np

from support.nets import Case, collect

CASES = []
case = collect(CASES)


def add(name, layers, build):
    CASES.append(Case(name, build, layers))


# ---- Convolutions -------------------------------------------------------------------------------


def add_conv(name, shape, *arguments, **options):
    add(f"conv_{name}", "Conv", lambda net: net.conv(net.image(*shape), *arguments, **options))


add_conv("pointwise", (16,), 32)
add_conv("pointwise_odd", (13, 7, 5), 37)
add_conv("pointwise_narrow", (21,), 1)
add_conv("pointwise_wide", (70, 3, 5), 131)
add_conv("pointwise_strided", (12,), 20, 1, 2)
add_conv("pointwise_padded", (6,), 7, pads=[1, 2, 0, 1])
add_conv("pointwise_batch", (8, 5, 3, 3), 12, bias=False)
add_conv("3x3", (16, 8, 9), 16, 3)
add_conv("3x3_odd", (10, 7, 11), 19, 3)
add_conv("3x3_valid", (9,), 28, 3, pads=[0, 0, 0, 0])
add_conv("3x3_strided", (8, 10, 13), 17, 3, 2)
add_conv("3x3_batch", (8, 4, 5, 3), 16, 3)
add_conv("3x3_one_pixel", (9, 1, 1), 5, 3)
add_conv("3x3_dilated", (7,), 9, 3, dilations=[2, 3])
add_conv("2x2", (12,), 16, 2)
add_conv("5x5", (8, 7, 8), 12, 5)
add_conv("1x7", (6,), 10, (1, 7))
add_conv("7x1", (6,), 10, (7, 1))
add_conv("uneven_strides", (5, 11, 13), 6, (3, 2), (3, 1))
add_conv("uneven_pads", (5,), 6, 3, pads=[0, 2, 3, 1])
add_conv("rows_of_padding", (5, 3, 4), 6, 2, pads=[4, 3, 4, 3])
add_conv("same_upper", (5, 10, 8), 6, 3, 2, auto_pad="SAME_UPPER")
add_conv("same_lower", (5, 10, 9), 6, 4, 2, auto_pad="SAME_LOWER")
add_conv("stem", (3, 17, 21), 16, 3, 2)
add_conv("stem_valid", (3, 12, 12, 2), 10, 3, pads=[0, 0, 0, 0])
add_conv("stem_7x7", (3, 14, 15), 24, 7, 2)
add_conv("stem_patches", (4, 12, 16), 9, 4, 4, pads=[0, 0, 0, 0])
add_conv("stem_grey", (1, 13, 17), 1, 5)
add_conv("stem_two_channels", (2,), 33, 3)
add_conv("grouped", (16,), 32, 3, group=2)
add_conv("grouped_odd", (9,), 15, 3, 2, group=3)
add_conv("grouped_pointwise", (12,), 18, group=3)
add_conv("depthwise", (32,), 32, 3, group=32)
add_conv("depthwise_odd", (19, 5, 23), 19, 3, group=19)
add_conv("depthwise_strided", (24, 10, 13), 24, 3, 2, group=24)
add_conv("depthwise_5x5", (10,), 10, 5, group=10)
add_conv("depthwise_5x5_strided", (10, 9, 12, 2), 10, 5, 2, group=10)
add_conv("depthwise_7x7", (8,), 8, 7, group=8)
add_conv("depthwise_dilated", (6,), 6, 3, group=6, dilations=[2, 2])
add_conv("depthwise_1x5", (5,), 5, (1, 5), group=5, bias=False)
add_conv("depthwise_multiplier", (5,), 15, 3, group=5)
add("conv_1d", "Conv", lambda net: net.conv(net.tensor(2, 6, 23), 9, 5, 2))


def add_deconv(name, shape, *arguments, **options):
    def build(net):
        return net.deconv(net.image(*shape), *arguments, **options)

    add(f"deconv_{name}", "ConvTranspose", build)


add_deconv("2x2", (12, 5, 6), 9, 2, 2)
add_deconv("4x4", (8, 5, 6, 2), 16, 4, 2, pads=[1, 1, 1, 1])
add_deconv("output_padding", (5, 4, 7), 3, 3, 2, pads=[1, 1, 1, 1], output_padding=[1, 1])
add_deconv("gaps", (5, 4, 3), 6, 2, (3, 4))
add_deconv("dilated", (5, 4, 6), 6, 3, (1, 2), dilations=[2, 2], pads=[0, 1, 2, 0])
add_deconv("grouped", (6, 4, 5), 10, 3, 2, group=2)
add_deconv("depthwise", (7, 4, 5), 7, 4, 2, group=7, pads=[1, 1, 1, 1])
add_deconv("same", (4, 4, 5), 5, 3, 2, auto_pad="SAME_UPPER")
add("deconv_1d", "ConvTranspose", lambda net: net.deconv(net.tensor(1, 4, 9), 5, 3, 2))

add("dense", "Gemm", lambda net: net.dense(net.tensor(1, 67), 45))
add("dense_batch", "Gemm", lambda net: net.dense(net.tensor(13, 40), 18))
add("dense_long", "Gemm", lambda net: net.dense(net.tensor(2, 1030), 3))
add("matmul", "MatMul", lambda net: net.matmul(net.tensor(4, 4), 4))
add("matmul_rows", "MatMul", lambda net: net.matmul(net.tensor(2, 7, 19), 21))
add("matmul_pixels", "MatMul", lambda net: net.matmul(net.tensor(2, 3, 5, 9), 6))


@case("Conv Gemm")
def dense_over_picture(net):
    return net.prelu(net.dense(net.Flatten(net.conv(net.tensor(5, 3, 3, 4), 10)), 21))


# ---- Pools --------------------------------------------------------------------------------------


def add_pools(name, shape, *arguments, kinds=("Max", "Average"), **options):
    for kind in kinds:

        def build(net, kind=kind):
            return net.pool(kind, net.image(*shape), *arguments, **options)

        add(f"{kind.lower()}_pool_{name}", f"{kind}Pool", build)


add_pools("2x2", (16, 8, 10), 2, 2)
add_pools("3x3_padded", (7, 9, 12, 2), 3, 2, pads=[1, 1, 1, 1])
add_pools("ceil", (10, 10, 8), 3, 2, ceil_mode=1)
add_pools("5x5_dense", (5,), 5, pads=[2, 2, 2, 2])
add_pools("uneven", (21,), (2, 3), (1, 2), pads=[1, 0, 0, 2])
add_pools("same", (3, 10, 9), 3, 2, auto_pad="SAME_UPPER")
add_pools("dilated", (6,), 2, dilations=[2, 3])
COUNTED = {"kinds": ["Average"], "count_include_pad": 1, "pads": [1, 1, 1, 1]}
add_pools("counting_pads", (6,), 3, **COUNTED)
add_pools("counting_pads_ceil", (6, 8, 10), 3, 2, ceil_mode=1, **COUNTED)
add("max_pool_1d", "MaxPool", lambda net: net.pool("Max", net.tensor(2, 5, 17), 3, 2))

add("global_average", "GlobalAveragePool", lambda net: net.GlobalAveragePool(net.image(37)))
add("global_max", "GlobalMaxPool", lambda net: net.GlobalMaxPool(net.image(6, 23, 19, 3)))
add("reduce_mean", "ReduceMean", lambda net: net.ReduceMean(net.image(9), [2, 3], keepdims=0))
add("reduce_max", "ReduceMax", lambda net: net.ReduceMax(net.image(9, batch=2), [-1, -2]))

# ---- Activations --------------------------------------------------------------------------------

ACTIVATIONS = {
    "Relu": lambda net, x: net.Relu(x),
    "Clip": lambda net, x: net.Clip(x, -0.5, 1.25),
    "PRelu": lambda net, x: net.prelu(x),
    "LeakyRelu": lambda net, x: net.LeakyRelu(x, alpha=0.1),
    "HardSigmoid": lambda net, x: net.HardSigmoid(x, alpha=0.3, beta=0.4),
    "HardSwish": lambda net, x: net.HardSwish(x),
    "Sigmoid": lambda net, x: net.Sigmoid(x),
    "Tanh": lambda net, x: net.Tanh(x),
    "Elu": lambda net, x: net.Elu(x, alpha=0.7),
    "Selu": lambda net, x: net.Selu(x),
    "Softplus": lambda net, x: net.Softplus(x),
    "Mish": lambda net, x: net.Mish(x),
    "Gelu": lambda net, x: net.Gelu(x),
}


def silu(net, x):
    return net.Mul(x, net.Sigmoid(x))


def add_activation(name, apply):
    add(name.lower(), name, lambda net: apply(net, net.image(7, 5, 6, deviation=4)))
    add(f"conv_{name.lower()}", "Conv", lambda net: apply(net, net.conv(net.image(6, 4, 5), 18)))


for name, apply in ACTIVATIONS.items():
    add_activation(name, apply)

add("conv_silu", "Conv", lambda net: silu(net, net.conv(net.image(6, deviation=3), 18)))
add("stem_prelu", "Conv", lambda net: net.prelu(net.conv(net.image(3), 10, 3)))
add("3x3_prelu", "Conv", lambda net: net.prelu(net.conv(net.image(10, 6, 7), 16, 3)))
add("depthwise_prelu", "Conv", lambda net: net.prelu(net.depthwise(net.image(22))))
add("depthwise_silu", "Conv", lambda net: silu(net, net.depthwise(net.image(9), 5, 2)))
add("grouped_prelu", "Conv", lambda net: net.prelu(net.conv(net.image(6), 10, 3, group=2)))
add("deconv_prelu", "ConvTranspose", lambda net: net.prelu(net.deconv(net.image(5, 4), 6, 2, 2)))
add("dense_tanh", "Gemm", lambda net: net.Tanh(net.dense(net.tensor(3, 20), 11)))
add("output_sigmoid", "Conv", lambda net: net.Sigmoid(net.conv(net.image(6), 2)))


@case("Sigmoid")
def sigmoid_far_out(net):
    return net.Sigmoid(net.image(5, deviation=100))


@case("Mish")
def mish_far_out(net):
    return net.Mish(net.image(5, deviation=30))


def add_quantized(name, zero_point):
    """Whole numbers over a scale of 3 are never near a tie, whatever the order of the sums."""

    def build(net):
        x = net.feed(np.rint(net.draw(1, 6, 5 * net.scale, 7 * net.scale, deviation=30)))
        return net.round_trip(
            net.Conv(x, np.rint(net.draw(9, 6, 1, 1, deviation=3))), 3.0, zero_point
        )

    add(f"conv_quantize_{name}", "Conv", build)


add_quantized("uint8", np.uint8(100))
add_quantized("int8", np.int8(-7))

# ---- Arithmetic ---------------------------------------------------------------------------------

add("batch_norm", "BatchNormalization", lambda net: net.batch_norm(net.image(13, batch=2)))
add("scale_only", "Mul", lambda net: net.Mul(net.image(6), net.draw(6, 1, 1)))
add("bias_only", "Sub", lambda net: net.Sub(net.image(18), net.draw(1, 18, 1, 1)))

for operator in ("Add", "Sub", "Mul", "Min", "Max"):
    add(
        operator.lower(),
        operator,
        lambda net, op=operator: net.node(op, net.image(7), net.image(7)),
    )


@case("Div")
def div(net):
    x = net.image(7)
    return net.Div(x, net.feed(net.positive(*net.shape(x))))


def add_broadcast(name, operator, first, second):
    def build(net):
        return net.node(operator, net.tensor(*first), net.tensor(*second))

    add(f"broadcast_{name}", operator, build)


add_broadcast("pixel", "Mul", (2, 10, 5, 6), (2, 10, 1, 1))
add_broadcast("channel", "Sub", (2, 1, 5, 6), (2, 10, 5, 6))
add_broadcast("image", "Add", (3, 5, 4, 6), (1, 5, 4, 6))
add_broadcast("row_and_column", "Sub", (1, 6, 5, 1), (2, 6, 1, 7))


@case("Conv MaxPool Add")
def add_prelu(net):
    x = net.Relu(net.conv(net.image(4), 10))
    return net.prelu(net.Add(x, net.pool("Max", x, 3, pads=[1, 1, 1, 1])))


def add_residual(name, channels, apply):
    def build(net):
        x = net.image(channels, 6, 7, 2)
        return net.Relu(net.Add(apply(net, x), x))

    add(f"residual_{name}", "Conv", build)


add_residual("pointwise", 21, lambda net, x: net.conv(x, 21))
add_residual("3x3", 16, lambda net, x: net.conv(x, 16, 3))
add_residual("5x5", 6, lambda net, x: net.conv(x, 6, 5))
add_residual("stem", 3, lambda net, x: net.conv(x, 3, 3))
add_residual("depthwise", 18, lambda net, x: net.depthwise(x))
add_residual("grouped", 6, lambda net, x: net.conv(x, 6, 3, group=2))


@case("Gemm Gemm")
def residual_dense(net):
    x = net.Relu(net.dense(net.tensor(3, 9), 14))
    return net.Add(x, net.dense(x, 14))


# ---- Resizing and padding -----------------------------------------------------------------------


def add_resize(name, shape=(6, 5, 7), **options):
    add(f"resize_{name}", "Resize", lambda net: net.resize(net.image(*shape), **options))


FLOOR = {"coordinates": "asymmetric", "nearest_mode": "floor"}
add_resize("double", (16, 4, 5), scales=(2.0, 2.0), **FLOOR)
add_resize("third", (5, 12, 15, 2), scales=(1 / 3, 1 / 3), **FLOOR)
add_resize("half_prefer_floor", (5, 8, 10), scales=(0.5, 0.5))
add_resize("half_prefer_ceil", (5, 8, 10), scales=(0.5, 0.5), nearest_mode="round_prefer_ceil")
add_resize("ceil", scales=(2.0, 1.5), nearest_mode="ceil")
add_resize("nearest_sizes", sizes=(13, 11), **FLOOR)
add_resize("ties_tipped_down", (3, 14, 26), sizes=(2, 2), **FLOOR)
add_resize("ties_tipped_up", (3, 14, 22), sizes=(38, 26), **FLOOR | {"nearest_mode": "ceil"})
add_resize("linear_double", (18, 4, 5, 2), scales=(2.0, 2.0), mode="linear")
add_resize("linear_shrink", (3, 13, 17), scales=(0.6, 0.3), mode="linear")
add_resize("linear_corners", sizes=(12, 9), mode="linear", coordinates="align_corners")
add_resize("linear_asymmetric", scales=(1.7, 3.0), mode="linear", coordinates="asymmetric")
add_resize("linear_to_one_row", sizes=(1, 4), mode="linear", coordinates="pytorch_half_pixel")
add_resize("linear_symmetric", scales=(1.3, 2.2), mode="linear", coordinates="half_pixel_symmetric")
add_resize("linear_from_pixel", (6, 1, 1), sizes=(4, 5), mode="linear")

add("pad_constant", "Pad", lambda net: net.pad(net.image(5, batch=2), 1, 2, 3, 0, 1.5))
add("pad_edge", "Pad", lambda net: net.pad(net.image(9), 2, 1, 4, 3, mode="edge"))
add("pad_reflect", "Pad", lambda net: net.pad(net.image(3), 4, 3, 2, 5, mode="reflect"))
add("pad_crop", "Pad", lambda net: net.pad(net.image(6), -2, 1, 2, -3))
add("pad_channels", "Pad", lambda net: net.Pad(net.image(6), [0, 3, 0, 0, 0, 2, 0, 0]))

# ---- Across channels ----------------------------------------------------------------------------

add("lrn", "LRN", lambda net: net.LRN(net.image(19), size=5, alpha=0.3, beta=0.75, bias=2.0))
add(
    "layer_norm",
    "Conv LayerNormalization LayerNormalization",
    lambda net: net.LayerNormalization(
        net.Transpose(net.conv(net.image(3, batch=2), 19, 3), perm=[0, 2, 3, 1]), net.draw(19)
    ),
)
add("lrn_wide", "LRN", lambda net: net.LRN(net.image(3, batch=2), size=9, alpha=0.5, beta=0.6))
add("softmax_pair", "Softmax", lambda net: net.Softmax(net.image(2, deviation=5), axis=1))
add("softmax", "Softmax", lambda net: net.Softmax(net.image(21, batch=2, deviation=40), axis=1))
add("softmax_row", "Gemm Softmax", lambda net: net.Softmax(net.dense(net.tensor(2, 5), 301)))


def add_concat(name, layers, counts, after=lambda net, x: x):
    def build(net):
        x = net.image(4, 5, 6, 2)
        branches = [
            net.pool("Max", net.conv(x, count, 2 * index + 1), 1) for index, count in counts
        ]
        return after(net, net.Concat(*branches, axis=1))

    add(name, f"{'Conv MaxPool ' * len(counts)}{layers}", build)


add_concat("concat_aligned", "Concat", [(0, 16), (1, 8)])
add_concat("concat_odd", "Concat", [(0, 3), (1, 1), (2, 7)])
add_concat(
    "concat_shuffle",
    "Transpose PRelu",
    [(0, 10), (1, 10)],
    lambda net, x: net.prelu(net.shuffle(x, 2)),
)


@case("Conv Split Split Mul")
def split(net):
    return net.Mul(*net.Split(net.conv(net.image(4), 14), axis=1, num_outputs=2, results=2))


@case("Conv Gather")
def gather_channels(net):
    return net.Gather(net.depthwise(net.image(9)), [8, 0, 0, -3, 5], axis=1)
