"""Small quantised graphs, each with the steps that its plan should have."""

import math

import numpy as np

from support.nets import collect

CASES = []
case = collect(CASES)


def rounded(net, x, reach=4.0, zero_point=None):
    """Through bytes of a scale of its own, which span about twice `reach`."""
    scale = np.float32(reach * net.random.uniform(0.9, 1.1) / 128)
    zero_point = np.uint8(net.random.integers(100, 156)) if zero_point is None else zero_point
    return net.round_trip(x, scale, zero_point)


def weights(net, *shape, axis=0, fan_in=None, dtype=np.uint8, by_channel=True):
    """Bytes over their whole range, with zero points near its middle."""
    lowest = np.iinfo(dtype).min
    factors = (shape[axis],) if by_channel else ()
    fan_in = fan_in or math.prod(shape) // shape[axis]
    scales = net.random.uniform(0.5, 1.5, factors) / (74 * math.sqrt(fan_in))
    zero_points = lowest + net.random.integers(120, 136, factors)
    values = lowest + net.random.integers(0, 256, shape)
    operands = values.astype(dtype), np.asarray(scales, "f"), np.asarray(zero_points, dtype)
    return net.DequantizeLinear(*operands, axis=axis)


def conv(net, x, channels, size=1, group=1, **options):
    filters = weights(net, channels, net.channels(x) // group, size, size, **options)
    bias = net.draw(channels, deviation=0.3)
    return net.Conv(x, filters, bias, group=group, pads=[size // 2] * 4)


def depthwise(net, x):
    return conv(net, x, net.channels(x), 3, net.channels(x))


def features(net, channels=12):
    return rounded(net, conv(net, rounded(net, net.image(5)), channels))


# ---- Tables -------------------------------------------------------------------------------------


@case("Conv Conv")
def silu_is_a_table_in_its_convolution(net):
    x = features(net)
    gate = net.round_trip(net.Sigmoid(x), 1 / 256, np.int8(-128))
    return rounded(net, conv(net, rounded(net, net.Mul(x, gate)), 7))


@case("Conv")
def hard_swish_in_four_quantised_steps(net):
    x = features(net)
    gate = rounded(net, net.Clip(rounded(net, net.Add(x, 3.0), 8), 0.0, 6.0), 7)
    return rounded(net, net.Div(rounded(net, net.Mul(x, gate), 24), 6.0))


@case("Conv")
def a_function_that_no_layer_has(net):
    return rounded(net, net.Sin(net.Abs(features(net))), 1)


@case("Conv Table Add")
def bytes_with_two_readers_keep_their_table_apart(net):
    x = features(net)
    return [x, rounded(net, net.Add(rounded(net, net.Tanh(x), 1), rounded(net, net.image(12))))]


@case("Conv Add")
def a_sum_takes_a_table(net):
    total = rounded(net, net.Add(features(net), rounded(net, net.image(12))), 2)
    return rounded(net, net.LeakyRelu(total, alpha=0.1), 2)


@case("Conv PRelu")
def slopes_by_channel_are_no_table(net):
    return rounded(net, net.prelu(features(net)))


@case("Conv Mul* FakeQuantize*")
def a_scalar_that_adds_axes_is_no_table(net):
    return rounded(net, net.Mul(features(net), np.full((1,) * 5, 0.5, "f")))


# ---- Weights ------------------------------------------------------------------------------------


@case("Conv")
def a_batch_norm_goes_into_the_scales(net):
    x = net.batch_norm(conv(net, rounded(net, net.image(5)), 6, 3))
    return rounded(net, net.Mul(x, np.float32([1, -1, 0, 2, -0.5, 1]).reshape(6, 1, 1)))


@case("Conv Conv Conv")
def weights_take_the_order_of_a_shuffle(net):
    x = rounded(net, depthwise(net, net.shuffle(features(net), 3)))
    return rounded(net, conv(net, x, 7, 3))


@case("Conv")
def a_selection_goes_into_the_weights_before_it(net):
    return net.Gather(rounded(net, net.Tanh(features(net)), 1), [7, 0, 3, 11, 4], axis=1)


@case("Conv Gemm")
def a_flatten_goes_into_the_weights_after_it(net):
    x = net.Flatten(net.Transpose(features(net, 3), perm=[0, 2, 3, 1]))
    matrix = weights(net, 10, net.channels(x), dtype=np.int8)
    return rounded(net, net.Gemm(x, matrix, net.draw(10), transB=1, alpha=0.5))


@case("Conv MatMul")
def a_matrix_is_scaled_by_column(net):
    x = net.Transpose(features(net), perm=[0, 2, 3, 1])
    return rounded(net, net.MatMul(x, weights(net, 12, 9, axis=1)))


@case("Conv ConvTranspose")
def transposed_groups_share_their_scales(net):
    filters = weights(net, 12, 5, 3, 3, axis=1, fan_in=24)
    return rounded(net, net.ConvTranspose(features(net), filters, strides=[2, 2], group=2))


@case("Conv Conv Conv")
def two_layers_share_unsigned_weights(net):
    filters = weights(net, 12, 12, 1, 1, by_channel=False)
    return rounded(net, net.Conv(rounded(net, net.Conv(features(net), filters)), filters))


@case("Conv Conv")
def weights_scaled_by_input_become_floats(net):
    return rounded(net, net.Conv(features(net), weights(net, 12, 12, 1, 1, axis=1)))


@case("Conv")
def weights_alone_are_quantised(net):
    return conv(net, net.Mul(net.image(5), net.positive(5, 1, 1)), 6, 3)


@case("Conv Conv")
def padding_goes_into_the_window(net):
    grid = 0.03, np.uint8(77)
    x = net.QuantizeLinear(conv(net, rounded(net, net.image(5)), 6), *grid)
    x = net.DequantizeLinear(net.pad(x, 0, 1, 2, 1, grid[1]), *grid)
    return rounded(net, conv(net, x, 6, 3))


@case("Conv Conv")
def siblings_of_one_format_merge(net):
    x = features(net)
    return [
        net.round_trip(conv(net, x, channels, dtype=dtype), 0.03, np.uint8(128))
        for channels, dtype in ((3, np.int8), (5, np.uint8))
    ]


# ---- Moving bytes -------------------------------------------------------------------------------


@case("Conv Conv Concat Conv")
def a_concat_of_two_scales(net):
    x = features(net)
    joined = rounded(net, net.Concat(x, rounded(net, conv(net, x, 6), 2), axis=1), 3)
    return rounded(net, conv(net, joined, 7))


@case("Conv Conv Concat Concat")
def a_narrow_range_between_two_concats_still_saturates(net):
    x = features(net)
    narrow = rounded(net, net.Concat(x, rounded(net, conv(net, x, 6)), axis=1), 0.5)
    return rounded(net, net.Concat(narrow, x, axis=1))


@case("Conv Split MaxPool Concat")
def integers_are_split_and_joined(net):
    grid = 0.03, np.int8(5)
    x = net.QuantizeLinear(conv(net, rounded(net, net.image(5)), 12), *grid)
    kept, other = net.Split(net.Cast(x, to=3), [4, 8], axis=1, results=2)
    pooled = net.pool("Max", other, 3, pads=[1] * 4)
    return net.DequantizeLinear(net.Concat(pooled, kept, axis=1), *grid)


@case("Conv DequantizeLinear Softmax QuantizeLinear")
def softmax_has_floats(net):
    return net.round_trip(net.Softmax(features(net), axis=1), 1 / 256, np.uint8(0))


@case("Conv QuantizeLinear* DequantizeLinear* Conv")
def activations_scaled_by_channel_stay_floats(net):
    grid = net.positive(6) / 32, np.full(6, 128, np.uint8)
    return conv(net, net.round_trip(conv(net, net.image(5), 6), *grid), 6)


@case("Conv QuantizeLinear* DequantizeLinear* Conv", opset=21)
def sixteen_bits_stay_floats(net):
    return conv(net, net.round_trip(conv(net, net.image(5), 6), 1e-4, np.int16(7)), 6)


@case("Conv Conv Conv Conv Concat* Concat*")
def joined_levels_take_their_tables_along(net):
    x = rounded(net, net.image(5))
    levels = []
    for size in (1, 3):
        parts = [rounded(net, conv(net, x, channels, size)) for channels in (16, 32)]
        levels.append(net.Reshape(rounded(net, net.Concat(*parts, axis=1)), [1, 48, -1]))
    joined = rounded(net, net.Concat(*levels, axis=2))
    boxes, scores = net.Split(joined, [16, 32], axis=1, results=2)
    return [boxes, rounded(net, net.Sigmoid(scores), 1)]


# ---- Dynamic quantisation -----------------------------------------------------------------------


def dynamic(net, operator, x, shape, scales, **attributes):
    values = net.random.integers(0, 256, shape).astype(np.uint8)
    steps, scale, zero_point = net.DynamicQuantizeLinear(x, results=3)
    sums = net.node(operator, steps, values, zero_point, np.uint8(121), **attributes)
    return net.Mul(net.Cast(sums, to=1), net.Mul(scale, scales))


DYNAMIC = "Range Factors* DynamicQuantizeLinear Mul "


@case(DYNAMIC * 3 + "Pad Conv Conv MatMul")
def a_batch_is_quantised_dynamically(net):
    x = dynamic(net, "ConvInteger", net.image(3, batch=2), (10, 3, 3, 3), 0.01, pads=[1, 0, 2, 1])
    x = net.Relu(net.Add(x, net.draw(10, 1, 1)))
    x = dynamic(net, "ConvInteger", x, (10, 1, 3, 3), 0.01, group=10, pads=[1] * 4)
    x = net.Transpose(x, perm=[0, 2, 3, 1])
    return dynamic(net, "MatMulInteger", x, (10, 7), net.positive(7) / 100)


# ---- Inputs and outputs -------------------------------------------------------------------------


def add_borders(dtype, channels_last):
    def build(net):
        shape = (2, 9, 11, 3) if channels_last else (2, 3, 9, 11)
        lowest = np.iinfo(dtype).min
        x = net.feed((lowest + net.random.integers(0, 256, shape)).astype(dtype))
        x = net.Transpose(x, perm=[0, 3, 1, 2]) if channels_last else x
        x = conv(net, net.DequantizeLinear(x, 0.02, dtype(lowest + 120)), 7, 3)
        x = net.QuantizeLinear(x, 0.05, dtype(lowest + 131))
        return net.Transpose(x, perm=[0, 2, 3, 1]) if channels_last else x

    build.__name__ = f"{dtype.__name__}_in_and_out_{'nhwc' if channels_last else 'nchw'}"
    case("Conv")(build)


for dtype in (np.uint8, np.int8):
    for channels_last in (False, True):
        add_borders(dtype, channels_last)


@case("Conv ArgMax*")
def a_segmenter_ranks_bytes(net):
    x = net.QuantizeLinear(conv(net, rounded(net, net.image(5)), 21), 0.2, np.int8(3))
    return net.ArgMax(net.Transpose(x, perm=[0, 2, 3, 1]), axis=3)
