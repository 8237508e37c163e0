"""Models that each need one rewrite of the graph, or must not get it, and their expected plans.

A star marks an operator that stays in the plain layout.
"""

import numpy as np
import onnx

from support.nets import collect
from support.operator_suite import silu

CASES = []
case = collect(CASES)

TO_NCHW = [0, 3, 1, 2]
TO_NHWC = [0, 2, 3, 1]
END = 2**63 - 1


def features(net, channels=8, **options):
    return net.conv(net.image(3, 8, 10, **options), channels, 3)


def dimension(net, x, axis):
    return net.Unsqueeze(net.Gather(net.Shape(x), axis), [0])


# ---- Constants and dead code --------------------------------------------------------------------


@case("Conv")
def weights_are_computed_at_load(net):
    levels = net.random.integers(-128, 128, (3, 3, 3, 8), np.int8)
    weights = net.DequantizeLinear(levels, net.positive(8) / 300, axis=3)
    return net.Conv(net.image(3), net.Transpose(weights, perm=[3, 2, 0, 1]))


@case("Conv")
def idle_nodes_go(net):
    x = net.Dropout(net.Identity(features(net)), 0.5, results=2)[0]
    net.Exp(x)
    return net.Identity(net.Relu(net.Cast(net.Mul(x, 1.0), to=onnx.TensorProto.FLOAT)))


@case("Conv")
def outputs_may_be_constants_inputs_or_repeats(net):
    x = net.image(3)
    y = net.conv(x, 5)
    return [y, net.Identity(y), net.Identity(x), net.Add(net.draw(3), 1.0), net.Shape(y), y]


@case("Conv Conv Conv")
def shared_weights_fold_apart(net):
    x = net.image(16)
    weights, bias = net.constant(net.draw(16, 16, 1, 1)), net.constant(net.draw(16))
    reshaped = net.Reshape(weights, [16, 16, 1, 1])
    return [net.batch_norm(net.Conv(x, each, bias)) for each in (weights, weights, reshaped)]


@case("Conv*")
def weights_that_arrive_at_run_time(net):
    return net.Conv(net.image(3), net.tensor(4, 3, 2, 2))


# ---- Scales, pads and residuals -----------------------------------------------------------------


@case("Conv")
def constant_arithmetic_folds_backward(net):
    x = net.batch_norm(net.Sub(net.draw(8, 1, 1), net.Div(net.Neg(features(net)), 3.0)))
    return net.Max(net.Mul(net.Add(x, net.draw(1, 8, 1, 1)), net.draw(8, 1, 1)), 0.25)


@case("Conv")
def normalization_folds_forward(net):
    x = net.Div(net.Sub(net.image(6), net.draw(6, 1, 1)), net.positive(6, 1, 1))
    return net.conv(x, 8, 3, group=2, bias=False, pads=[0] * 4)


def far_from_zero(net, mean, deviation=1.0):
    return net.feed(net.draw(1, 6, 9, 11, deviation=deviation) + np.float32(mean))


@case("Conv Sub")
def a_large_mean_is_subtracted_first(net):
    return net.conv(net.Sub(far_from_zero(net, 1e5), 1e5), 8)


@case("Conv Sub")
def a_large_mean_does_not_pass_a_division(net):
    return net.conv(net.Div(net.Sub(far_from_zero(net, 1e5), 1e5), 700.0), 8, bias=False)


@case("Conv Sub")
def a_mean_is_large_beside_a_small_deviation(net):
    return net.conv(net.Div(net.Sub(far_from_zero(net, 200, 0.003), 200.0), 0.003), 8)


@case("Gemm")
def an_addend_times_zero_is_not_read(net):
    return net.Gemm(net.tensor(2, 3), net.draw(3, 3), [np.nan, np.inf, 1.0], beta=0.0)


@case("Conv Sub")
def a_bias_does_not_pass_padding(net):
    return net.conv(net.Sub(net.image(3), 0.5), 8, 3)


@case("Conv Sub")
def a_bias_does_not_pass_a_pad(net):
    return net.conv(net.pad(net.Sub(net.image(3), 0.5), 0, 0, 1, 1), 8, 3, pads=[0] * 4)


@case("Conv Mul*")
def a_constant_along_the_width_is_no_scale(net):
    return net.Mul(features(net, 10), net.draw(10))


@case("Conv Add*")
def a_constant_that_adds_an_axis_is_no_scale(net):
    return net.Add(features(net), net.draw(1, 1, 1, 1, 1))


@case("Conv Add")
def a_constant_picture_is_no_residual(net):
    return net.Add(features(net), net.draw(1, 8, 8, 10))


@case("Conv BatchNormalization")
def a_value_with_two_readers_stays(net):
    x = features(net)
    return [net.prelu(net.batch_norm(x)), x]


@case("Conv Conv")
def a_pad_folds_into_each_reader(net):
    x = net.pad(net.image(4), 0, 1, 2, 1)
    return [net.conv(x, 16, 3, 2, pads=[0] * 4), net.depthwise(x)]


@case("Conv Pad Conv")
def pads_computed_from_a_shape(net):
    x = features(net)
    sides = net.Shape(x, start=2)
    odd = net.Sub(sides, net.Mul(net.Div(sides, 3), 3))
    padded = net.Pad(x, net.Concat([0, 0, -1, 1, 0, 0], odd, axis=0), shape=(1, 8, 9, 12))
    return net.conv(padded, 5, 3, 2)


@case("Conv Pad")
def a_pad_of_ones_stays(net):
    return net.conv(net.pad(net.image(4), 1, 1, 1, 1, 1.0), 5, 3)


@case("Conv MaxPool AveragePool")
def zeros_fold_into_pools_where_they_count_alike(net):
    x = net.pool("Max", net.pad(net.Relu(features(net)), 1, 1, 1, 1), 3, 2)
    return net.pool("Average", net.pad(x, 1, 0, 0, 1), 2)


@case("Conv Pad MaxPool")
def zeros_may_be_the_maximum(net):
    return net.pool("Max", net.pad(features(net), 1, 1, 1, 1), 3, 2)


@case("Conv Conv Conv")
def a_projected_shortcut_is_a_residual(net):
    x = net.image(16)
    inner = net.batch_norm(net.conv(net.Relu(net.conv(x, 16, 3, 2)), 32, 3))
    return net.Relu(net.Add(inner, net.batch_norm(net.conv(x, 32, 1, 2))))


@case("Conv GlobalAveragePool Add")
def a_broadcast_is_no_residual(net):
    x = net.image(5)
    return net.Add(net.conv(x, 5), net.GlobalAveragePool(x))


@case("Conv Conv Resize Add")
def a_residual_sized_from_its_partner(net):
    x = net.image(4)
    lateral = net.conv(x, 16)
    coarse = net.conv(x, 16, 3, 2)
    sizes = net.Concat(net.Shape(coarse, end=2), net.Shape(lateral, start=2), axis=0)
    return net.Add(lateral, net.Resize(coarse, None, None, sizes, mode="linear"))


# ---- Spelled-out activations --------------------------------------------------------------------


def add_spelling(name, apply, layers="Conv"):
    def build(net):
        return apply(net, features(net, deviation=3))

    build.__name__ = name
    case(layers)(build)


def relu6_gate(net, x):
    return net.Clip(net.Add(x, 3.0), 0.0, 6.0)


def erf_gate(net, x):
    return net.Add(1.0, net.Erf(net.Mul(x, 0.5**0.5)))


add_spelling("silu", silu)
add_spelling("silu_of_a_sum", lambda net, x: silu(net, net.Add(net.Mul(x, 2.0), 1.0)))
add_spelling("hard_swish_of_opset_11", lambda net, x: net.Mul(x, net.HardSigmoid(x, alpha=1 / 6)))
add_spelling("hard_swish_of_paddle", lambda net, x: net.Div(net.Mul(x, relu6_gate(net, x)), 6.0))
add_spelling("hard_swish_of_keras", lambda net, x: net.Mul(net.Mul(relu6_gate(net, x), 1 / 6), x))
add_spelling("mish", lambda net, x: net.Mul(x, net.Tanh(net.Softplus(x))))
add_spelling("gelu_of_pytorch", lambda net, x: net.Mul(net.Mul(x, erf_gate(net, x)), 0.5))
add_spelling("gelu_of_keras", lambda net, x: net.Mul(net.Mul(0.5, x), erf_gate(net, x)))
add_spelling("quick_gelu", lambda net, x: net.Mul(x, net.Sigmoid(net.Mul(x, 1.702))), "Conv Mul")
add_spelling("times_tanh", lambda net, x: net.Mul(x, net.Tanh(x)), "Conv Tanh Mul")
add_spelling("times_softplus", lambda net, x: net.Mul(x, net.Softplus(x)), "Conv Softplus Mul")
add_spelling(
    "shifted_gate", lambda net, x: net.Mul(x, net.Sigmoid(net.Add(x, 1.0))), "Conv Add Mul"
)
add_spelling("cube", lambda net, x: net.Pow(x, 3.0), "Conv Pow Pow")

# ---- Pools and activations ----------------------------------------------------------------------


@case("Conv MaxPool Conv")
def relu_moves_into_the_convolution(net):
    return net.depthwise(net.Relu(net.pool("Max", features(net), 2, 2)))


@case("Conv MaxPool Activation Conv")
def tanh_moves_after_the_pool(net):
    return net.conv(net.pool("Max", net.Tanh(features(net)), 2, 2), 4)


@case("Conv MaxPool PRelu")
def a_falling_prelu_stays_after_the_pool(net):
    return net.PRelu(net.pool("Max", features(net), 2, 2), -net.positive(8, 1, 1))


# ---- Channels and reshapes ----------------------------------------------------------------------


@case("Conv Conv")
def a_shuffle_folds_into_its_reader(net):
    return net.conv(net.shuffle(net.depthwise(net.image(12)), 3), 5, 3)


@case("Conv Conv")
def a_selection_folds_into_its_producer(net):
    return net.depthwise(net.Gather(net.prelu(features(net)), [5, 1, 7], axis=1))


@case("Conv Conv")
def a_split_and_its_concat_cancel(net):
    parts = net.Split(features(net), [1, 4, 3], axis=1, results=3)
    return net.depthwise(net.Concat(*parts, axis=1))


@case("Conv " * 10 + "Concat Concat")
def a_concat_of_many(net):
    branches = [net.image(2)]
    for _ in range(10):
        branches.append(net.Relu(net.depthwise(branches[-1])))
    return net.Concat(*branches[1:], axis=1)


@case("Conv Gather Gather Mul")
def a_shuffle_through_gather(net):
    pairs = net.Transpose(net.Reshape(features(net), [4, 2, 80]), perm=[1, 0, 2])
    halves = net.Reshape(pairs, [2, -1, 4, 8, 10])
    return net.Mul(net.Gather(halves, 0), net.Gather(halves, 1))


@case("Conv Slice Slice Sub")
def chunks_computed_from_a_shape(net):
    x = features(net, declared=["n", 3, "h", "w"])
    half = net.Div(net.Add(net.Gather(net.Shape(x), [1]), [1]), [2])
    return net.Sub(net.Slice(x, [0], half, [1]), net.Slice(x, half, net.Mul(half, [2]), [1]))


@case("Conv Transpose Conv")
def a_shuffle_computed_from_a_shape(net):
    x = net.depthwise(net.image(12))
    batch, height, width = (dimension(net, x, axis) for axis in (0, 2, 3))
    groups = net.Reshape(
        x, net.Concat(batch, [3, 4], height, width, axis=0), shape=(1, 3, 4, 9, 11)
    )
    mixed = net.Transpose(groups, perm=[0, 2, 1, 3, 4])
    target = net.Concat(batch, [-1], height, width, axis=0)
    return net.depthwise(net.Reshape(mixed, target, shape=net.shape(x)))


def excitation(net, x):
    squeezed = net.Squeeze(net.GlobalAveragePool(x), [2, 3])
    gate = net.Sigmoid(net.dense(net.Relu(net.dense(squeezed, 3)), 8))
    return net.Reshape(gate, [-1, 8, 1, 1])


@case("Conv GlobalAveragePool Gemm Gemm Mul")
def a_gate_expanded_as_its_partner(net):
    x = features(net)
    return net.Mul(x, net.Expand(excitation(net, x), net.Shape(x)))


@case("Conv GlobalAveragePool Gemm Gemm Expand Mul")
def a_gate_expanded_to_a_fixed_shape(net):
    x = features(net)
    return net.Mul(x, net.Expand(excitation(net, x), net.shape(x)))


@case("Conv Conv Concat Conv Conv Conv")
def an_order_passes_through_a_depthwise_layer(net):
    x = net.image(6)
    joined = net.Concat(net.depthwise(x), net.Relu(net.conv(x, 6)), axis=1)
    x = net.Concat(net.shuffle(joined, 2), x, axis=1)
    inner = net.prelu(net.batch_norm(net.depthwise(net.pad(x, 1, 1, 1, 1), 3, 2)))
    return [net.conv(inner, 5), net.conv(x, 4, 3)]


@case("Conv Gemm")
def flattening_in_any_order(net):
    x = net.Reshape(net.Transpose(features(net, 6, batch=2), perm=[0, 3, 1, 2]), [-1, 480])
    return net.Gemm(x, net.draw(480, 7), net.draw(1, 7), alpha=0.1, beta=-2.0)


@case("Conv MatMul")
def rows_that_are_not_images(net):
    return net.matmul(net.Reshape(features(net), [-1, 10]), 3)


@case("Conv ReduceMean Sub")
def a_mean_across_channels(net):
    x = features(net)
    return net.Sub(x, net.ReduceMean(x, [1]))


@case("Conv Softmax*", opset=11)
def an_old_softmax_spans_the_picture(net):
    return net.Softmax(features(net), axis=1)


@case("Conv Slice Slice Conv")
def a_spatial_slice(net):
    return net.conv(net.Slice(features(net), [1, 2], [END, -1], [2, 3], [2, 3]), 3)


@case("Conv Slice*")
def a_slice_to_a_fixed_row(net):
    return net.Slice(features(net), [1], [6], [2])


@case("Conv Softmax Transpose*")
def an_order_that_no_conversion_gives(net):
    return net.Softmax(net.Transpose(features(net), perm=[3, 0, 2, 1]), axis=3)


# ---- Channels last ------------------------------------------------------------------------------


def keras_conv(net, x, *arguments, **options):
    convolved = net.conv(net.Transpose(x, perm=TO_NCHW), *arguments, **options)
    return net.Transpose(convolved, perm=TO_NHWC)


@case("Mul Conv Conv ReduceMean MatMul Mul Concat Conv")
def a_keras_model_keeps_no_transpose(net):
    x = net.Sub(net.Mul(net.tensor(1, 9, 10, 3), 0.5), net.draw(3))
    x = net.Pad(x, [0, 0, 0, 0, 0, 1, 1, 0])
    x = silu(net, net.Add(keras_conv(net, x, 8, 3, 2, pads=[0] * 4), net.draw(8)))
    y = net.Add(x, keras_conv(net, x, 8, 3, group=8))
    gate = net.Sigmoid(net.matmul(net.ReduceMean(y, [1, 2], keepdims=0), 8))
    y = net.Mul(y, net.Reshape(gate, [-1, 1, 1, 8]))
    return keras_conv(net, net.Concat(x, y, axis=-1), 5)


@case("Cast* Conv")
def bytes_in_bgr_order(net):
    x = net.feed(net.random.integers(0, 256, (1, 7, 9, 3), np.uint8))
    x = net.Transpose(net.Div(net.Cast(x, to=onnx.TensorProto.FLOAT), 255.0), perm=TO_NCHW)
    return net.conv(net.Gather(x, [2, 1, 0], axis=1), 8, 3)


@case("Relu* Exp*")
def channels_are_not_guessed(net):
    return net.Exp(net.Relu(net.tensor(1, 7, 9, 3)))


# ---- Heads and quantization ---------------------------------------------------------------------


@case("Conv Conv Conv")
def narrow_heads_merge(net):
    x = net.Relu(features(net, 32))
    outputs = []
    for channels in (1, 4, 1, 10):
        head = net.Transpose(net.depthwise(net.conv(x, channels)), perm=TO_NHWC)
        head = net.Reshape(head, [1, -1, channels])
        outputs.append(net.Sigmoid(head) if channels == 1 else head)
    return outputs


@case("Conv Conv Conv")
def unlike_siblings_stay_apart(net):
    x = net.image(6)
    return [net.conv(x, 5), net.conv(x, 5, 3), net.Relu(net.conv(x, 5))]


@case("Conv")
def merged_siblings_keep_their_slopes(net):
    x = net.image(6)
    return [net.prelu(net.conv(x, 5, bias=False)), net.prelu(net.conv(x, 3))]


@case("MaxPool Resize Conv")
def integers_are_pooled_as_floats(net):
    grid = 0.05, np.uint8(120)
    x = net.pool("Max", net.QuantizeLinear(net.image(5), *grid), 2, 2)
    x = net.round_trip(net.DequantizeLinear(net.resize(x, (2.0, 2.0)), *grid), *grid)
    return net.conv(x, 6)


@case("Conv")
def a_clamp_that_the_range_covers_goes(net):
    return net.conv(net.round_trip(net.Clip(net.image(5), 0.0, 6.0), 6 / 255, np.int8(-128)), 6)


@case("Relu Conv")
def a_clamp_inside_the_range_stays(net):
    return net.conv(net.round_trip(net.Relu(net.image(5)), 0.02, np.uint8(3)), 6)


@case("Conv")
def signed_and_unsigned_bytes_share_a_format(net):
    x = net.round_trip(net.image(5), 0.02, np.int8(-8))
    return net.conv(net.round_trip(x, 0.02, np.uint8(120)), 6)


@case("Table Conv")
def another_zero_point_is_another_format(net):
    x = net.round_trip(net.image(5), 0.02, np.uint8(120))
    return net.conv(net.round_trip(x, 0.02, np.uint8(20)), 6)


# ---- Heads --------------------------------------------------------------------------------------


def joined_levels(net, target):
    x = net.image(5)
    levels = [net.Concat(net.conv(x, 16, 1, n), net.conv(x, 32, 1, n), axis=1) for n in (1, 2)]
    return net.Concat(*(net.Reshape(level, target) for level in levels), axis=2)


@case("Conv Conv Conv Conv Concat* Concat*")
def joined_levels_are_split_and_activated_as_images(net):
    boxes, scores = net.Split(joined_levels(net, [1, 48, -1]), [16, 32], axis=1, results=2)
    return [boxes, net.Sigmoid(scores)]


@case("Conv Conv Concat*")
def joined_levels_are_sliced_as_images(net):
    return net.Slice(joined_levels(net, [1, 48, -1]), [-32], [1000], [1])


@case("Conv Conv Conv Conv Concat Concat Concat* Slice*")
def rows_that_are_no_channels_are_sliced_late(net):
    return net.Slice(joined_levels(net, [1, 24, -1]), [0], [16], [1])


@case("Conv " * 4 + "Slice Softmax Conv " * 8 + "Concat Concat Concat* Concat*")
def distances_as_distributions_are_decoded_as_images(net):
    boxes, scores = net.Split(joined_levels(net, [1, 48, -1]), [16, 32], axis=1, results=2)
    bins = net.Transpose(net.Reshape(boxes, [1, 4, 4, net.shape(boxes)[2]]), perm=[0, 2, 1, 3])
    return [net.conv(net.Softmax(bins, axis=1), 1), scores]


@case("Conv " * 5 + "Concat Concat Concat* Transpose* Softmax*")
def a_softmax_over_the_sides_stays_plain(net):
    boxes = joined_levels(net, [1, 48, -1])
    bins = net.Transpose(net.Reshape(boxes, [1, 4, 12, net.shape(boxes)[2]]), perm=[0, 2, 1, 3])
    return net.conv(net.Softmax(bins, axis=2), 1)


# ---- Focus, pyramids of pools and layer normalisation -------------------------------------------


def focus(net, starts, in_one_slice=False):
    x = net.image(3, 10, 14)

    def quarter(top, left):
        if in_one_slice:
            return net.Slice(x, [top, left], [END, END], [2, 3], [2, 2])
        return net.Slice(net.Slice(x, [top], [END], [2], [2]), [left], [END], [-1], [2])

    return net.Concat(*(quarter(*start) for start in starts), axis=1)


@case("Conv")
def a_focus_goes_into_the_filter(net):
    return net.conv(focus(net, [(0, 0), (1, 0), (0, 1), (1, 1)]), 20, 3)


@case("Conv")
def a_focus_in_another_order_before_an_uneven_filter(net):
    stacked = focus(net, [(1, 1), (0, 0), (0, 1), (1, 0)], in_one_slice=True)
    return net.Conv(stacked, net.draw(5, 12, 2, 3), pads=[1, 0, 0, 2])


@case("Conv Concat* Slice* Slice* Slice* Slice*")
def a_repeated_quarter_is_no_focus(net):
    return net.conv(focus(net, [(0, 0), (1, 0), (1, 0), (1, 1)], in_one_slice=True), 8, 3)


@case("Conv MaxPool MaxPool MaxPool MaxPool Concat")
def wide_pools_build_on_narrow_ones(net):
    x = features(net)
    pools = [net.pool("Max", x, size, pads=[size // 2] * 4) for size in (3, 7, 13, 5)]
    return net.Concat(x, *pools, axis=1)


def channels_last(net, channels=21):
    return net.Transpose(features(net, channels), perm=TO_NHWC)


@case("Conv LayerNormalization MatMul")
def a_layer_norm_gives_its_factors_to_the_next_product(net):
    x = net.LayerNormalization(channels_last(net), net.draw(21), net.draw(21), epsilon=0.01)
    return net.Transpose(net.matmul(x, 6), perm=TO_NCHW)


@case("Conv LayerNormalization*")
def a_layer_norm_across_pixels_stays_plain(net):
    return net.LayerNormalization(channels_last(net), net.draw(21), axis=2)


def spelled_norm(net, x, axis, variance_axis):
    centred = net.Sub(x, net.ReduceMean(x, [axis]))
    variance = net.ReduceMean(net.Pow(centred, 2.0), [variance_axis])
    return net.Div(centred, net.Sqrt(net.Add(variance, 1e-3)))


@case("Conv LayerNormalization LayerNormalization")
def a_layer_norm_is_spelled_out_in_either_layout(net):
    x = spelled_norm(net, features(net, 21), 1, 1)
    return spelled_norm(net, net.Transpose(x, perm=TO_NHWC), -1, 3)


@case("Conv ReduceMean Sub Pow ReduceMean* Add* Sqrt* Div")
def a_variance_along_another_axis_is_no_layer_norm(net):
    return spelled_norm(net, features(net), 1, 2)


@case("Conv InstanceNormalization* Relu Concat Resize")
def an_instance_norm_tells_its_channels(net):
    x = features(net)
    normal = net.Relu(net.InstanceNormalization(x, net.draw(8), net.draw(8)))
    return net.resize(net.Concat(x, normal, axis=1), scales=(2, 2), mode="linear")


# ---- Phases -------------------------------------------------------------------------------------


@case("Conv Resize")
def an_input_decides_a_size(net):
    x = features(net)
    return net.Resize(x, None, net.feed(np.float32([1, 1, 2, 3])), mode="linear")


@case("Conv ArgMax* Add* Mul* Slice* Sequel*")
def a_computed_size_starts_a_sequel(net):
    x = features(net)
    rows = net.Mul(net.Add(net.ArgMax(net.Reshape(x, [-1])), [1]), [2])
    return net.Conv(net.Slice(x, [0], rows, [2]), net.draw(2, 8, 1, 1))


@case("Conv Concat Conv")
def a_tensor_made_from_a_shape(net):
    x = features(net)
    sizes = net.Concat(net.Shape(x, end=1), [2], net.Shape(x, start=2), axis=0)
    ones = net.ConstantOfShape(sizes, value=onnx.numpy_helper.from_array(np.float32([1])))
    return net.conv(net.Concat(x, ones, axis=1, shape=(1, 10, 8, 10)), 4, 3)
