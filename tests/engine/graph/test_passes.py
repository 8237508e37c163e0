"""The graph's rewrites: that they happen, and that they hold at sizes they were not made for."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as reference_errors

from support import operator_suite, rewrites
from support.comparison import check, cpu_context, cpu_runner, summary
from support.nets import Net
from support.random_cnn import random_cnn
from support.random_shapes import other_inputs, random_shapes
from support.random_views import random_views
from support.reference import Reference, assert_outputs_close, resizable

from apunn import Error

EXCUSES = "as the layers after it need|the weights fit a picture of|cannot resize|is empty"
REFUSALS = (
    reference_errors.Fail,
    reference_errors.InvalidArgument,
    reference_errors.RuntimeException,
)


@pytest.mark.parametrize("case", rewrites.CASES, ids=str)
def test_a_rewrite(case):
    with cpu_context() as context:
        assert summary(check(context, case)) == sorted(case.layers.split())


def declare(model, rank_is_known):
    """A copy of the model whose inputs have no shapes, or only open dimensions."""
    bare = resizable(model)
    for given, declared in zip(
        bare.graph.input, onnx.load_from_string(model).graph.input, strict=True
    ):
        for _ in declared.type.tensor_type.shape.dim if rank_is_known else ():
            given.type.tensor_type.shape.dim.add()
    return bare


@pytest.mark.parametrize("rank_is_known", [False, True])
def test_a_model_that_declares_no_sizes(rank_is_known):
    views = [random_views(seed) for seed in range(300)]
    for case in (*rewrites.CASES, *operator_suite.CASES, *views):
        sample = case.sample()
        with cpu_runner(declare(sample.model, rank_is_known)) as runner:
            assert agrees(runner, Reference(sample.model), sample.inputs, case), case


def other_sizes(inputs, random):
    """The same inputs with another batch, other sides, or the same pixels in other proportions."""
    first = inputs[0].shape
    if len(first) != 4:
        return

    y, x = (1, 2) if first[3] == 3 else (2, 3)
    changes = [{0: first[0] + 2}, {y: first[y] + 1, x: 2 * first[x]}, {y: first[x], x: first[y]}]
    for change in changes:
        yield [
            random.choice(array.ravel(), [change.get(*item) for item in enumerate(array.shape)])
            if array.shape[2:] == first[2:]
            else array
            for array in inputs
        ]


def count_answers(cases):
    """Checks each case at its own size and at others, and counts the answers at those."""
    random = np.random.default_rng(0)
    answers = 0

    for case in cases:
        sample = case.sample()
        reference = Reference(sample.model)
        reference.session.disable_fallback()
        with cpu_runner(sample.model) as runner:
            assert_outputs_close(runner.run(*sample.inputs), reference.run(*sample.inputs))
            for inputs in other_sizes(sample.inputs, random):
                answers += agrees(runner, reference, inputs, case)

    return answers


@pytest.mark.parametrize(
    "cases",
    [
        pytest.param(rewrites.CASES, id="rewrites"),
        pytest.param(operator_suite.CASES, id="suite"),
        pytest.param([random_cnn(seed) for seed in range(60)], id="cnns"),
        pytest.param([random_views(seed) for seed in (*range(500), 1010, 2268)], id="views"),
        pytest.param(
            [random_views(seed) for seed in range(500, 5000)], id="more", marks=pytest.mark.slow
        ),
    ],
)
def test_another_size_gets_the_same_answer_or_a_refusal(cases):
    assert count_answers(cases) >= len(cases)


def agrees(runner, reference, inputs, case):
    """A refusal is right where onnxruntime refuses too, where a model's constants would cut across
    the pictures, and where nothing is left of a picture."""
    try:
        expected = reference.run(*inputs)
    except REFUSALS:
        with pytest.raises(Error):
            runner.run(*inputs)
        return False

    try:
        assert_outputs_close(runner.run(*inputs), expected)
    except Error as error:
        assert re.search(EXCUSES, str(error)), f"{case}: {error}"
        return False
    except AssertionError as error:
        raise AssertionError(f"{case} at {inputs[0].shape}: {error}") from error
    return True


@pytest.mark.parametrize(
    "seeds", [range(400), pytest.param(range(400, 5000), marks=pytest.mark.slow)], ids=str
)
def test_arithmetic_on_open_shapes(seeds):
    random = np.random.default_rng(0)
    answers = 0
    for case in map(random_shapes, seeds):
        sample = case.sample()
        reference = Reference(sample.model)
        reference.session.disable_fallback()
        with cpu_runner(sample.model) as runner:
            for array in (*sample.inputs, *other_inputs(sample, random)):
                answers += agrees(runner, reference, [array], case)

    assert answers >= 2 * len(seeds)


def test_a_size_is_not_folded_from_one_that_was_made_up():
    net = Net()
    x = net.tensor(2, 5, 64, declared=["n", "t", "c"])
    product = net.matmul(x, 8)
    sizes = [net.Gather(net.Shape(each), 2) for each in (x, product)]
    with cpu_runner(net.model([*sizes, product])) as runner:
        assert [int(size) for size in runner.run(*net.inputs)[:2]] == [64, 8]


def test_open_channels_may_be_more_than_a_selection_leaves():
    net = Net()
    model = net.model(net.conv(net.Slice(net.image(4, declared="nchw"), [0], [3], [1]), 5))
    with cpu_runner(model) as runner:
        assert_outputs_close(runner.run(*net.inputs), Reference(model).run(*net.inputs))


def test_an_input_that_decides_a_size_is_read_at_each_run():
    net = Net()
    model = net.model(rewrites.an_input_decides_a_size(net))
    with cpu_runner(model) as runner:
        for scales in ([1, 1, 2, 3], [1, 1, 0.5, 1.5]):
            inputs = net.inputs[0], np.float32(scales)
            assert_outputs_close(runner.run(*inputs), Reference(model).run(*inputs))


@pytest.mark.parametrize("second", [(4, 3, 8, 8), (1, 3, 8, 8), (4, 3, 1, 1)])
def test_two_open_inputs_may_be_broadcast_against_each_other(second):
    net = Net()
    branches = [net.conv(net.image(3, declared=("n", 3, "h", "w")), 8) for _ in range(2)]
    model = net.model(net.conv(net.Add(*branches), 4))
    inputs = net.draw(4, 3, 8, 8), net.draw(*second)
    with cpu_runner(model) as runner:
        assert_outputs_close(runner.run(*inputs), Reference(model).run(*inputs))


def test_an_empty_batch_gives_empty_outputs():
    net = Net()
    model = net.model(rewrites.flattening_in_any_order(net))
    with cpu_runner(model) as runner:
        assert runner.run(net.inputs[0][:0])[0].shape == (0, 7)


def test_a_huge_constant_is_not_computed_at_load():
    net = Net()
    huge = net.ConstantOfShape([1 << 18, 1 << 18])
    with cpu_runner(net.model(net.Add(net.tensor(1), huge))) as runner:
        assert runner.layers() == []


def test_a_chain_as_long_as_the_limit():
    steps = [("Conv", ["weight"]), ("Transpose", []), ("Relu", []), ("Transpose", [])]
    count = 100_000
    nodes = [
        helper.make_node(operator, [f"{index}", *operands], [f"{index + 1}"])
        for index, (operator, operands) in enumerate(steps * (count // len(steps)))
    ]
    ends = [helper.make_tensor_value_info(f"{end}", 1, [1, 1, 2, 3]) for end in (0, count)]
    weight = onnx.numpy_helper.from_array(np.ones((1, 1, 1, 1), np.float32), "weight")
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], [weight])
    array = np.arange(-3, 3, dtype=np.float32).reshape(1, 1, 2, 3)

    with cpu_runner(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    ) as runner:
        np.testing.assert_array_equal(runner.run(array)[0], array.clip(0))
        assert len(runner.layers()) == count // len(steps) + 2
