"""Cases with If, Loop and Scan. Their `layers` leave out what is inside a body."""

import numpy as np
from onnx import TensorProto

from support.nets import collect

CASES = []
case = collect(CASES)

TRUE = np.array(True)


def size(net, x, axis):
    return net.Gather(net.Shape(x), np.int64(axis))


def is_positive(net, x):
    return net.Greater(net.ReduceSum(x, keepdims=0), 0.0)


def squeeze_if_one(net, x, axis, shape):
    """As PyTorch writes x.squeeze(axis)."""
    return net.branch(
        net.Equal(size(net, x, axis), np.int64(1)),
        lambda body: body.unchecked("Squeeze", x, [axis]),
        lambda body: body.Identity(x),
        [shape],
    )


@case("Conv Conv")
def known_branch_is_inlined(net):
    x = net.conv(net.image(3), 8, 3)

    def outer(body):
        weights = body.constant(body.draw(8, 8, 1, 1))
        wide = body.Greater(size(body, weights, 0), np.int64(4))
        return body.branch(wide, lambda inner: inner.Conv(x, weights), lambda inner: inner.Neg(x))

    return net.Relu(net.branch(net.Not(TRUE), lambda body: body.Abs(x), outer))


@case("Conv If* Conv")
def layers_follow_a_squeeze(net):
    x = net.conv(net.tensor(2, 3, 3, 9 * net.scale), 8, (3, 1), pads=[0, 0, 0, 0])
    return net.conv(squeeze_if_one(net, x, 2, (2, 8, 9 * net.scale)), 4, 3)


@case("Conv If* Conv")
def an_input_chooses_between_convolutions(net):
    x = net.conv(net.image(3), 8, 3)
    weights = net.constant(net.draw(8, 8, 1, 1))
    chosen = net.branch(
        net.feed(np.array(net.scale > 1)),
        lambda body: body.batch_norm(body.Conv(x, weights)),
        lambda body: body.Add(body.Relu(body.Mul(body.Conv(x, weights), 3.0)), x),
        [net.shape(x)],
    )
    return net.Conv(chosen, weights)


@case("Conv ReduceSum* Greater* If* Sequel*")
def data_choose_between_convolutions(net):
    x = net.conv(net.image(3), 4, 3)
    results = []
    for _ in range(2):
        gate = net.branch(
            is_positive(net, x),
            lambda body, x=x: body.depthwise(x),
            lambda body, x=x: body.pool("Max", body.conv(x, 4), 2),
            [net.shape(x)],
        )
        x = net.conv(net.conv(gate, 4, 3), 4)
        results.append(x)
    return results


@case("Conv")
def a_branch_computes_a_shape(net):
    x = net.conv(net.image(3), 4)
    wide = net.Greater(size(net, x, 3), np.int64(20))
    target = net.branch(
        wide, lambda body: body.Identity([2, -1]), lambda body: body.Slice(body.Shape(x), [1], [4])
    )
    return net.unchecked("Reshape", x, target)


@case()
def branches_give_constants_and_one_value_twice(net):
    x = net.tensor(3, net.scale)

    def twice(body):
        result = body.Exp(x)
        return [result, body.Identity(result), body.constant([1, 2])]

    def other(body):
        return [body.constant(body.draw(2)), body.Identity(x), body.Shape(x)]

    return [*net.branch(is_positive(net, x), twice, other), *net.branch(TRUE, other, twice)]


@case("Cast* Loop* Conv")
def each_picture_is_resized_in_a_loop(net):
    """As TensorFlow's detectors start."""
    pictures = net.Cast(net.feed(net.random.integers(0, 255, (3, 7, 9 * net.scale, 3), "u1")), to=1)
    count = size(net, pictures, 0)

    def resize(body, _index, _goes_on, position):
        picture = body.Unsqueeze(body.Gather(pictures, position), [0])
        resized = body.Resize(picture, None, None, [1, 6, 6, 3], mode="linear")
        following = body.Add(position, np.int64(1))
        return [body.Less(following, count), following, body.Squeeze(resized, [0])]

    goes_on = net.Less(np.int64(0), count)
    _, stacked = net.loop(np.int64(2**63 - 1), goes_on, [np.int64(0)], resize, [(), (3, 6, 6, 3)])
    return net.conv(net.Transpose(stacked, perm=[0, 3, 1, 2]), 4, 3)


@case()
def boxes_are_suppressed_in_a_loop(net):
    """As they end."""
    corners = net.random.uniform(0, 1, (2, 20 * net.scale, 2)).astype(np.float32)
    boxes = net.feed(np.concatenate([corners, corners + 0.4], 2))
    scores = net.tensor(2, 3, 20 * net.scale)

    def suppress(body, index, goes_on, found):
        own = [body.Gather(x, body.Unsqueeze(index, [0])) for x in (boxes, scores)]
        kept = body.NonMaxSuppression(*own, [9], [0.3], [0.5])
        return [body.Identity(goes_on), body.Concat(found, kept, axis=0), size(body, kept, 0)]

    return net.loop(size(net, boxes, 0), TRUE, [np.zeros((0, 3), np.int64)], suppress)


@case("Conv Loop* Conv")
def a_block_is_repeated(net):
    x = net.conv(net.image(3), 8, 3)

    def repeat(body, index, goes_on, state):
        y = body.Tanh(body.Add(body.conv(body.Add(state, x), 8, 3), state))
        return [body.Identity(goes_on), y, body.Gather(y, index, axis=1)]

    last, channels = net.loop(net.feed(np.array(4)), None, [x], repeat, [net.shape(x)])
    return [net.conv(last, 2), channels]


@case()
def a_picture_shrinks_until_it_is_small(net):
    def shrink(body, _index, _goes_on, state):
        y = body.conv(state, 4, 3, stride=2)
        return [body.Greater(size(body, y, 3), np.int64(2)), y]

    return net.loop(None, TRUE, [net.image(4)], shrink)


@case()
def data_end_a_loop_whose_states_change_places(net):
    def step(body, index, _goes_on, first, second):
        total = body.Add(first, second)
        small = body.Less(body.ReduceMax(total, keepdims=0), 1e4)
        return [small, body.Identity(second), total, body.Identity(index), body.Identity(first)]

    return net.loop(None, TRUE, [net.feed(net.positive(5 * net.scale)) for _ in range(2)], step)


@case()
def loops_are_nested(net):
    x = net.tensor(2, 3 * net.scale)

    def outer(body, row, goes_on, total):
        def inner(deeper, column, more, value):
            odd = deeper.Equal(deeper.Mod(column, np.int64(2)), np.int64(1))
            value = deeper.branch(odd, lambda b: b.Add(value, x), lambda b: b.Mul(value, total))
            return [deeper.Identity(more), deeper.Tanh(value)]

        result = body.loop(row, None, [total], inner)
        return [body.Identity(goes_on), result, body.Neg(result)]

    return net.loop(np.int64(5), None, [x], outer)


@case()
def a_loop_never_starts(net):
    def step(body, _index, goes_on, state):
        return [body.Identity(goes_on), body.Neg(state), body.Cast(state, to=TensorProto.INT32)]

    x = net.tensor(2, 3)
    return [net.loop(*start, [x], step)[0] for start in [(np.int64(0), None), (None, ~TRUE)]]


@case()
def scan_along_any_axis(net):
    x, y, state = net.tensor(3, 4 * net.scale, 2), net.tensor(4 * net.scale, 2), net.draw(3, 2)

    def step(body, total, first, second):
        total = body.Add(total, body.Mul(first, second))
        return [total, body.Neg(total), body.ArgMax(total)]

    return net.control(
        "Scan",
        state,
        x,
        y,
        body=net.subgraph(step, state, state, state[0]),
        num_scan_inputs=2,
        scan_input_axes=[-2, 0],
        scan_input_directions=[0, 1],
        scan_output_axes=[1, -1],
        scan_output_directions=[1, 0],
    )


def unoptimised_conv(net, x, channels):
    """As PyTorch's exporter writes a convolution without a bias."""
    weights = net.constant(net.draw(channels, net.channels(x), 3, 3, deviation=0.2))
    zeros = net.Expand(net.CastLike(0.0, x), net.Expand(net.Shape(weights, end=1), [1]))
    return net.Clip(net.Conv(x, weights, zeros), *(net.CastLike(np.int64(n), x) for n in (0, 6)))


@case("Conv Conv")
def a_bias_needs_only_a_type(net):
    return unoptimised_conv(net, unoptimised_conv(net, net.image(3), 8), 4)


@case("If*")
def a_bias_in_a_branch_needs_only_a_type(net):
    x = net.image(3)
    return net.branch(net.feed(TRUE), *[lambda body: unoptimised_conv(body, x, 4)] * 2)


@case("Conv ReduceMean")
def axes_need_only_a_rank(net):
    x = net.conv(net.image(3), 8)
    axes = net.Sub(net.Size(net.Shape(x)), [2, 1])
    return net.unchecked("ReduceMean", x, axes)


def parts(net, x, sizes, positions, **attributes):
    sequence = net.unchecked("SplitToSequence", x, sizes, **attributes)
    return [net.unchecked("SequenceAt", sequence, np.int64(position)) for position in positions]


@case("Conv Slice Slice Conv Conv")
def a_chunk_is_a_sequence(net):
    chunks = parts(net, net.conv(net.image(3), 12), np.int64(8), [0, 1], axis=1)
    return [
        net.unchecked("Conv", x, net.draw(2, n, 3, 3)) for x, n in zip(chunks, (8, 4), strict=True)
    ]


@case()
def any_split_is_a_sequence(net):
    x = net.tensor(3, 6, 2 * net.scale)
    return [
        *parts(net, x, [1, 3, 2], [1, -1], axis=-2),
        *parts(net, x, None, [1, -1, -2], axis=2, keepdims=0),
        *parts(net, net.constant(net.draw(3, 2)), None, [2]),
    ]
