"""A maximum or minimum over a NaN is NaN, wherever the NaN lies and whatever computes it."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.nets import Case

from apunn import Context, Error, Model, Runner, Status


@pytest.fixture(scope="module", params=["scalar", "sse2", "avx", "avx2", "avx512", "neon"])
def context(request):
    try:
        opened = Context(backend="cpu", isa=request.param)
    except Error as error:
        assert error.status == Status.UNSUPPORTED
        pytest.skip(error.message)

    with opened:
        yield opened


def spotted(seed, share=0.05):
    random = np.random.default_rng(seed)
    x = random.standard_normal((1, 19, 9, 13), np.float32)
    return np.where(random.random(x.shape) < share, np.float32("nan"), x)


def run(context, build):
    sample = Case("not_numbers", build).sample()
    with Model(sample.model) as model, Runner(model, context) as runner:
        return runner.run(*sample.inputs)


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 2), (3, 1)])
@pytest.mark.parametrize("results", [1, 2], ids=["layer", "plain, with indices"])
def test_max_pool(context, size, stride, results):
    x = spotted(0)
    window = {"kernel_shape": [size] * 2, "strides": [stride] * 2}
    maxima, *indices = run(context, lambda net: net.MaxPool(net.feed(x), results=results, **window))

    windows = sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]
    np.testing.assert_array_equal(maxima, windows.max((4, 5)))
    for places in indices:
        np.testing.assert_array_equal(x.ravel()[places], maxima)


def test_global_max_pool(context):
    x = spotted(1, share=0.005)
    (maxima,) = run(context, lambda net: net.GlobalMaxPool(net.feed(x)))
    np.testing.assert_array_equal(maxima, x.max((2, 3), keepdims=True))


@pytest.mark.parametrize(("operator", "function"), [("Min", np.minimum), ("Max", np.maximum)])
@pytest.mark.parametrize("between_layers", [True, False])
def test_min_and_max(context, operator, function, between_layers):
    a, b = spotted(2), spotted(3)

    def build(net):
        operands = [net.feed(a), net.feed(b)]
        if between_layers:
            operands = [net.MaxPool(x, kernel_shape=[1, 1], strides=[1, 2]) for x in operands]
        return net.node(operator, *operands)

    (result,) = run(context, build)
    np.testing.assert_array_equal(result, function(a, b)[..., :: 2 if between_layers else 1])
