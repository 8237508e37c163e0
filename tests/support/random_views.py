"""Seeded models that transpose, reshape and slice a convolution's output at random, and compute on
whatever comes of it. Sides of 1 are common, since sizes cannot tell such axes apart."""

import functools
import math

from support.nets import Case
from support.random_cnn import chance, choose

MOVES = []


def move(function):
    """A move may return None where it does not apply."""
    MOVES.append(function)
    return function


def rank(net, x):
    return len(net.shape(x))


def any_axis(net, x):
    return int(net.random.integers(-rank(net, x), rank(net, x)))


def some_axes(net, x):
    return net.random.permutation(rank(net, x))[: choose(net, 1, 2, 2)].tolist()


@move
@move
def transpose(net, x):
    order = net.random.permutation(rank(net, x)).tolist()
    if chance(net, 0.7):
        order = [0, *(axis for axis in order if axis != 0)]
    return net.Transpose(x, perm=order)


@move
@move
def reshape(net, x):
    """Splits an axis, merges two, or both, and leaves some sizes for the model to work out."""
    shape = list(net.shape(x))
    if len(shape) < 6 and chance(net, 0.6):
        axis = any_axis(net, x) % len(shape)
        size = shape[axis]
        part = choose(net, *(count for count in range(1, size + 1) if size % count == 0))
        shape[axis : axis + 1] = part, size // part
    if len(shape) > 2 and chance(net, 0.6):
        axis = net.random.integers(len(shape) - 1)
        shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]

    for axis, size in enumerate(net.shape(x)[: len(shape)]):
        if shape[axis] == size and chance(net, 0.7):
            shape[axis] = 0
    shape[net.random.integers(len(shape))] = -1
    return net.Reshape(x, shape)


@move
def change_rank(net, x):
    ones = [axis for axis, size in enumerate(net.shape(x)) if size == 1]
    if ones and rank(net, x) > 2 and chance(net, 0.4):
        return net.Squeeze(x, [choose(net, *ones)])
    if rank(net, x) < 6 and chance(net, 0.5):
        return net.Unsqueeze(x, [any_axis(net, x)])
    return net.Flatten(x, axis=choose(net, 1, 1, any_axis(net, x)))


@move
def select(net, x):
    axis = any_axis(net, x)
    size = net.shape(x)[axis]
    if chance(net, 0.4):
        count = choose(net, (), (1,), (3,)) if rank(net, x) > 2 else (2,)
        return net.Gather(x, net.random.integers(-size, size, count), axis=axis)
    if size > 1 and chance(net, 0.4):
        return choose(net, *net.Split(x, [size // 2, size - size // 2], axis=axis, results=2))

    end = choose(net, size, 2**62, -1 if size > 2 else size)
    forward = [size // 3], [end], [axis], [choose(net, 1, 2)]
    return net.Slice(x, *choose(net, forward, forward, ([-1], [-(2**62)], [axis], [-1])))


@move
def concat(net, x):
    return net.Concat(x, net.Relu(x), axis=any_axis(net, x))


@move
def pad(net, x):
    amounts = net.random.integers(0, 2, (2, 1)) + 1
    return net.Pad(x, amounts.ravel(), choose(net, 0.0, 0.5), [any_axis(net, x)])


@move
def reduce(net, x):
    operator = choose(net, "ReduceMean", "ReduceMax", "ReduceSum")
    keep = choose(net, 0, 1) if rank(net, x) > 3 else 1
    reduced = net.node(operator, x, some_axes(net, x), keepdims=keep)
    return net.Sub(reduced, net.Mul(x, 0.5)) if keep and chance(net, 0.5) else reduced


@move
def with_constant(net, x):
    axis = any_axis(net, x) % rank(net, x)
    constant = net.draw(net.shape(x)[axis], *[1] * (rank(net, x) - 1 - axis))
    return net.node(choose(net, "Add", "Sub", "Mul", "Max", "PRelu"), x, constant)


@move
def elementwise(net, x):
    return choose(net, net.Tanh, net.batch_norm, lambda x: net.Softmax(x, axis=any_axis(net, x)))(x)


@move
def multiply(net, x):
    return net.dense(x, 6) if rank(net, x) == 2 else net.matmul(x, choose(net, 1, 4, 6))


@move
@move
def window(net, x):
    if rank(net, x) not in (3, 4):
        return None
    if chance(net, 0.3):
        return choose(net, net.GlobalAveragePool, lambda x: net.pool("Max", x, 1, 2))(x)
    return net.conv(x, choose(net, 1, 4, 6), choose(net, 1, 3))


def build(net):
    shape = [choose(net, 1, 1, 2), 3, choose(net, 1, 2, 4, 6), choose(net, 1, 3, 4)]
    x = net.tensor(*shape, declared=choose(net, shape, ["n", *shape[1:]], ["n", 3, "h", "w"]))
    values = [net.conv(x, choose(net, 1, 4, 6, 12))]
    for _ in range(net.random.integers(2, 9)):
        values.append(choose(net, *MOVES)(net, values[-1]) or values[-1])

    return list(dict.fromkeys([values[-1], choose(net, *values, *[values[-1]] * 8)]))


@functools.cache
def random_views(seed):
    return Case(f"random_views_{seed}", build)
