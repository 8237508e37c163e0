"""The list of cases, and the random choices that several of them make."""

import numpy as np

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


def truths(net, shape):
    return net.feed(np.asarray(net.random.random(shape) < 0.5))
