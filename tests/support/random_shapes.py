"""Seeded models whose inputs leave dimensions open, and which compute with shapes."""

import functools

import numpy as np
from onnx import TensorProto, load_from_string

from support import random_views
from support.nets import Case
from support.random_cnn import chance, choose
from support.random_views import any_axis, rank


def size_of(net, x, axis):
    """One dimension as a list of one, in any of the ways that exporters spell it."""
    axis %= rank(net, x)
    signed = choose(net, axis, axis - rank(net, x))
    return choose(
        net,
        lambda: net.Gather(net.Shape(x), [signed]),
        lambda: net.Unsqueeze(net.Gather(net.Shape(x), signed), [0]),
        lambda: net.Slice(net.Shape(x), [signed], [axis + 1]),
        lambda: net.Shape(x, start=signed, end=axis + 1),
    )()


def any_size(net, values):
    x = choose(net, values[0], *values)
    size = size_of(net, x, choose(net, 1, -1, any_axis(net, x)))
    if chance(net, 0.3):
        size = net.node(choose(net, "Add", "Mul", "Max"), size, size_of(net, x, any_axis(net, x)))
    return size


def scale_by_a_size(net, values):
    size = net.Cast(any_size(net, values), to=TensorProto.FLOAT)
    return net.Div(values[-1], net.Sqrt(size), shape=net.shape(values[-1]))


def merge_two_axes(net, values):
    x = values[-1]
    if rank(net, x) < 3:
        return None

    axis = net.random.integers(rank(net, x) - 1)
    sizes = [size_of(net, x, index) for index in range(rank(net, x))]
    sizes[axis : axis + 2] = [net.Mul(*sizes[axis : axis + 2])]
    shape = list(net.shape(x))
    shape[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
    return net.Reshape(x, net.Concat(*sizes, axis=0), shape=shape)


def take_the_first_half(net, values):
    x = values[-1]
    axis = choose(net, 1, any_axis(net, x))
    shape = list(net.shape(x))
    shape[axis] = (shape[axis] + 1) // 2
    half = net.Div(net.Add(size_of(net, x, axis), [1]), [2])
    return net.Slice(x, [0], half, [axis], shape=shape)


def add_a_ramp(net, values):
    x = values[-1]
    length = net.Cast(net.Squeeze(size_of(net, x, -1), [0]), to=TensorProto.FLOAT)
    return net.Add(x, net.Div(net.Range(0.0, length, 1.0), length), shape=net.shape(x))


def any_move(net, values):
    return choose(net, *random_views.MOVES)(net, values[-1])


STEPS = (scale_by_a_size, merge_two_axes, take_the_first_half, add_a_ramp, any_move, any_move)


def build(net):
    shape = [choose(net, 1, 2, 3, 4, 6) for _ in range(choose(net, 2, 3, 3, 4, 4, 4))]
    declared = [f"open{axis}" if chance(net, 0.7) else size for axis, size in enumerate(shape)]
    values = [net.tensor(*shape, declared=declared)]
    first = choose(net, random_views.multiply, random_views.window, random_views.transpose)
    values.append(first(net, values[0]) or values[0])
    for _ in range(net.random.integers(1, 6)):
        values.append(choose(net, *STEPS)(net, values) or values[-1])

    return [net.Neg(values[-1]), any_size(net, values), net.Shape(choose(net, *values))]


@functools.cache
def random_shapes(seed):
    return Case(f"random_shapes_{seed}", build)


def other_inputs(sample, random):
    """The sample's input with each open axis longer in turn."""
    array = sample.inputs[0]
    declared = load_from_string(sample.model).graph.input[0].type.tensor_type.shape.dim
    for axis, dimension in enumerate(declared):
        if dimension.dim_param:
            yield random.choice(array.ravel(), np.add(array.shape, np.arange(array.ndim) == axis))
