"""If, Loop and Scan: their results, the plans around them, their limits and their refusals."""

import threading

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from support.comparison import check, cpu_runner, summary
from support.control_suite import CASES, TRUE, is_positive, parts, squeeze_if_one
from support.nets import Net
from support.reference import Reference, assert_outputs_close

from apunn import Context, Error, Model, Runner, Status


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_case_agrees_with_onnxruntime_and_keeps_its_layers(case):
    with Context(backend="cpu", threads=3, log_level="warning") as context:
        for scale in (1, 7):
            steps = check(context, case, scale)
            assert case.layers is None or summary(steps) == sorted(case.layers.split())
        assert not context.log


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_runner_follows_new_data(case):
    sample = case.sample()
    reference = Reference(sample.model)
    with cpu_runner(sample.model) as runner:
        for factor in (1, -1, 0.5):
            inputs = [
                x * np.float32(factor) if x.ndim > 1 and x.dtype == "f4" else x
                for x in sample.inputs
            ]
            assert_outputs_close(runner.run(*inputs), reference.run(*inputs))


@pytest.mark.parametrize("declared", [(1, 5, 8), (3, 5, 8), ("n", 5, 8)])
def test_no_branch_is_chosen_by_a_declared_or_made_up_size(declared):
    net = Net()
    x = squeeze_if_one(net, net.tensor(1, 5, 8, declared=declared), 0, (5, 8))
    model = net.model(net.Relu(net.matmul(net.Neg(x), 4)))
    with cpu_runner(model) as runner:
        for batch in (1, 3, 1):
            x = net.draw(batch, 5, 8)
            assert_outputs_close(runner.run(x), Reference(model).run(x))


def test_a_faulty_branch_fails_only_if_it_is_taken():
    net = Net()
    x = net.tensor(2, 2)
    output = net.branch(net.feed(TRUE), lambda _: x, lambda body: body.Gather(body.draw(2), [5]))
    with cpu_runner(net.model(output)) as runner:
        assert_outputs_close(runner.run(*net.inputs), net.inputs[:1])
        with pytest.raises(Error, match=r"\(If\): .*\(Gather\)"):
            runner.run(net.inputs[0], np.array(False))


def test_the_squeeze_that_pytorch_wrote(corpus):
    path = corpus / "cases/torch_squeeze_if.onnx"
    with cpu_runner(path) as runner:
        for shape, squeezed in [((2, 1, 5), (2, 5)), ((2, 3, 5), (2, 3, 5))]:
            x = Net().draw(*shape)
            assert_outputs_close(runner.run(x), [x.reshape(squeezed)])


def test_a_loop_that_never_starts_stacks_nothing_in_the_declared_shape():
    net = Net()
    x = net.tensor(2, 3)
    stacked = net.loop(np.int64(0), None, [], lambda body, _, more: [more, body.Cast(x, to=6)])
    model = onnx.load_from_string(net.model(stacked))
    declared = model.graph.node[0].attribute[0].g.output[1]
    declared.CopyFrom(onnx.helper.make_tensor_value_info(declared.name, TensorProto.INT32, [2, 3]))
    with cpu_runner(model) as runner:
        assert_outputs_close(runner.run(*net.inputs), [np.zeros((0, 2, 3), np.int32)])


# ---- Limits -------------------------------------------------------------------------------------


def counting(count, elements=1, stacks=False):
    """Adds 1 so many times, or for ever. Since data decide, it cannot be told at bind."""
    net = Net()

    def step(body, _index, _goes_on, state):
        following = body.Add(state, 1.0)
        return [is_positive(body, following), following, *[following][:stacks]]

    x = net.feed(np.zeros((1, elements), np.float32))
    return net.model(net.loop(count and np.int64(count), TRUE, [x], step)), net.inputs


def refusal(model, inputs, status, **options):
    with (
        Context(backend="cpu", **options) as context,
        Runner(model, context) as runner,
        pytest.raises(Error) as caught,
    ):
        runner.run(*inputs)
    assert caught.value.status == status, caught.value.message
    return caught.value.message


def test_a_loop_may_take_a_million_iterations_in_the_memory_of_one():
    model, inputs = counting(1_000_000)
    with Context(backend="cpu", memory_budget=100_000) as context, Runner(model, context) as runner:
        assert runner.run(*inputs)[0] == 1_000_000


def test_loops_inside_each_other_share_the_limit():
    net = Net()

    def outer(body, _index, goes_on, state):
        return [goes_on, body.loop(np.int64(2000), None, [state], lambda _, __, more, x: [more, x])]

    model = net.model(net.loop(np.int64(2000), None, [net.tensor(2, 2)], outer))
    assert "more than 1000000 iterations" in refusal(model, net.inputs, Status.LIMIT)


def test_stacked_outputs_keep_to_the_memory_budget():
    model, inputs = counting(None, 1000, stacks=True)
    assert "memory budget" in refusal(model, inputs, Status.MEMORY, memory_budget=1 << 20)


def test_the_layers_of_a_body_keep_to_the_memory_budget():
    net = Net()
    x = net.image(1, 200, 200)
    wide = [lambda body: body.ReduceL1(body.conv(x, 64), keepdims=0)] * 2
    model = net.model(net.branch(net.feed(TRUE), *wide))
    assert "memory budget" in refusal(model, net.inputs, Status.MEMORY, memory_budget=1 << 20)


def test_an_endless_loop_can_be_cancelled():
    model, inputs = counting(None, 1_000_000)
    finished = threading.Event()
    with cpu_runner(model) as runner:

        def cancel():
            while not finished.wait(0.01):
                runner.cancel()

        thread = threading.Thread(target=cancel)
        thread.start()
        try:
            with pytest.raises(Error) as caught:
                runner.run(*inputs)
        finally:
            finished.set()
            thread.join()
    assert caught.value.status == Status.CANCELLED


def nested_branches(depth):
    net = Net()
    x, condition = net.tensor(2, 2), net.feed(TRUE)

    def level(body, left):
        if left == 0:
            return body.Neg(x)
        return body.branch(condition, lambda inner: level(inner, left - 1), lambda inner: x)

    return net.model(level(net, depth)), net.inputs


def test_a_value_is_captured_through_many_levels():
    model, inputs = nested_branches(25)
    with cpu_runner(model) as runner:
        assert_outputs_close(runner.run(*inputs), [-inputs[0]])


# ---- Malformed nodes ----------------------------------------------------------------------------


def keep(net, inputs):
    return net.subgraph(
        lambda _, *values: list(values[1:]), *[np.int64(0), TRUE, net.draw(2)][:inputs]
    )


def giving(net, *values):
    return net.subgraph(lambda _: list(values))


def growing(body, index, goes_on):
    return [goes_on, body.Range(np.int64(0), index, np.int64(1))]


MALFORMED = {
    "only as the parts of a split": lambda net, x: parts(net, x, [1, 1], [2]),
    'the graph "else_branch" is missing': lambda net, x: net.unchecked(
        "If", TRUE, then_branch=giving(net, x)
    ),
    'the graph "body" is missing': lambda net, x: net.unchecked("Loop", None, None, x, body=1),
    "has 0 inputs and 2 outputs, and needs 0 and 1": lambda net, x: net.unchecked(
        "If", TRUE, then_branch=giving(net, x), else_branch=giving(net, x, x)
    ),
    "has 2 inputs and 1 outputs, and needs 3 and 2": lambda net, x: net.unchecked(
        "Loop", None, TRUE, x, body=keep(net, 2)
    ),
    "it cannot have 0 inputs": lambda net, x: net.unchecked(
        "If", then_branch=giving(net, x), else_branch=giving(net, x)
    ),
    "it cannot have 1 inputs": lambda net, x: net.unchecked(
        "Scan", x, body=keep(net, 3), num_scan_inputs=2
    ),
    '"an input" is missing': lambda net, _: net.unchecked(
        "Loop", None, TRUE, None, body=keep(net, 3)
    ),
    '"cond" has 4 elements, not 1': lambda net, x: net.branch(
        net.Greater(x, x), lambda _: x, lambda _: x
    ),
    '"nowhere" is never defined': lambda net, x: net.branch(
        TRUE, lambda _: x, lambda body: body.unchecked("Neg", "nowhere")
    ),
    "part of a cycle": lambda net, x: net.branch(
        TRUE, lambda _: x, lambda body: body.unchecked("Neg", "If0_0")
    ),
    "unsupported operators: Det": lambda net, x: net.branch(TRUE, lambda _: x, lambda b: b.Det(x)),
    "the shapes 0 and 1 do not fit": lambda net, _: net.loop(np.int64(3), None, [], growing),
    "the shapes 2x2 and 3 do not fit": lambda net, x: net.unchecked(
        "Scan", x, net.draw(3), body=keep(net, 2), num_scan_inputs=2
    ),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_node_is_refused_with_its_cause(cause):
    net = Net()
    model = net.model(MALFORMED[cause](net, net.tensor(2, 2)))
    with pytest.raises(Error) as caught, cpu_runner(model) as runner:
        runner.run(*net.inputs)
    assert cause in caught.value.message


# ---- The warning --------------------------------------------------------------------------------


@pytest.mark.parametrize("in_branch", [False, True])
def test_plain_convolutions_are_warned_of_once(in_branch):
    net = Net()
    x, weights = net.image(2), net.tensor(2, 2, 1, 1)

    def twice(body):
        return body.Conv(body.Conv(x, weights), weights)

    output = net.branch(net.feed(TRUE), twice, lambda _: x) if in_branch else twice(net)
    with (
        Context(backend="cpu", log_level="warning") as context,
        Model(net.model(output)) as model,
    ):
        for _ in range(2):
            with Runner(model, context) as runner:
                runner.run(*net.inputs)
        ((level, warning),) = context.log

    assert level == "warning"
    assert 'Conv0" runs slowly' in warning
    assert warning.endswith("since its weights are not constant (2 in all)")
