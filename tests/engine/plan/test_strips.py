"""Chains whose rings would outgrow the cache run in strips of columns, with the same results."""

import numpy as np
import pytest

from support.comparison import TIERS, cpu_context
from support.nets import Case
from support.random_cnn import random_cnn
from support.reference import assert_outputs_close
from tools.dev.networks import NETWORKS

from apunn import Model, Runner


def small_cache(kilobytes, isa="auto", threads=1):
    context = cpu_context(isa, threads)
    context.assume({"cpu.cache_kb": kilobytes})
    return context


def has_strips(runner):
    """On one thread nothing else is computed twice."""
    return runner.counters().recomputed > 0


def compare(context, sample):
    with Model(sample.model) as model, Runner(model, context) as runner:
        assert_outputs_close(runner.run(*sample.inputs), sample.expected)
        return has_strips(runner)


@pytest.mark.slow
@pytest.mark.parametrize("tier", TIERS)
def test_random_cnns(tier):
    with small_cache(16, tier) as context:
        results = [compare(context, random_cnn(seed).sample(16)) for seed in range(200, 240)]
    assert sum(results) >= 8


def any_window(net, x):
    size = net.random.integers(1, 6, 2).tolist()
    options = {
        "strides": [1, int(net.random.choice([1, 1, 2, 3]))],
        "pads": [int(net.random.integers(side)) for side in size * 2],
    }
    kind = net.random.integers(4)
    if kind == 0:
        return net.MaxPool(x, kernel_shape=size, **options)
    if kind == 1:
        counts, ceil = net.random.integers(2, size=2).tolist()
        return net.AveragePool(
            x, kernel_shape=size, count_include_pad=counts, ceil_mode=ceil, **options
        )

    groups = 12 if kind == 2 else 1
    weights = net.random.normal(0, 0.3, (12, 12 // groups, *size)).astype(np.float32)
    dilations = [1, int(net.random.integers(1, 4))]
    return net.Conv(x, weights, group=groups, dilations=dilations, **options)


def wide_chain(net):
    x = net.tensor(1, 12, 20, int(net.random.integers(1500, 3000)))
    for _ in range(3):
        x = any_window(net, x)

    pads = net.random.permutation([0, 4]).tolist()
    branch = net.Conv(x, net.draw(12, 1, 1, 5), group=12, pads=[0, pads[0], 0, pads[1]])
    x = net.Add(net.Sigmoid(branch), x)
    return [net.ReduceMax(x, [1]), net.Relu(x)]


def test_windows_of_any_stride_padding_and_dilation():
    samples = [Case(f"wide_{seed}", wide_chain).sample() for seed in range(50)]
    with small_cache(64) as alone, small_cache(64, "scalar", threads=3) as shared:
        assert sum(compare(alone, sample) for sample in samples) >= 25
        for sample in samples:
            compare(shared, sample)


@pytest.mark.parametrize("feed", [{}, {"fit": "letterbox", "width": 2048, "height": 64}])
def test_a_frame_is_sampled_strip_by_strip(feed):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 1280, 3), np.uint8)
    outputs, stripped = [], []

    for kilobytes in (128, 1 << 20):
        with small_cache(kilobytes) as context, Model(NETWORKS["yunet"].build()) as model:
            runner = Runner(model, context)
            runner.set_frame(pixels, **{"width": 1280, "height": 64, **feed})
            runner.execute()
            outputs.append(runner.outputs())
            stripped.append(has_strips(runner))

    assert stripped == [True, False]
    assert_outputs_close(*outputs)
