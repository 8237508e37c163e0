"""A runner's inputs, outputs, groups and reports, and the rings of streamed chains."""

import numpy as np
import pytest

from support.reference import Reference, assert_outputs_close
from tools.binding import Context, Error, Model, Runner, Status
from tools.networks import NETWORKS
from tools.networks.architectures import Seeded


@pytest.fixture(scope="module")
def context():
    with Context(backend="cpu", threads=2) as opened:
        yield opened


def one_node(op, shape):
    graph = Seeded(op)
    graph.node(op, "input", output="output")
    return Model(graph.model({"input": shape}, {"output": shape}))


def window(graph, random, source, stride):
    """A convolution that divides the height by `stride`, with the padding anywhere."""
    size, dilation = int(random.integers(1, 6)), int(random.integers(1, 4))
    padding = (size - 1) * dilation
    top = int(random.integers(0, padding + 1))
    return graph.node(
        "Conv",
        source,
        *graph.parameters((8, 8, size, 1), 1.0),
        dilations=(dilation, 1),
        strides=(stride, 1),
        pads=(top, 0, padding - top, 0),
    )


def forked(graph, random, source, depth, stride=None):
    """Two branches of different reach that join again, and may fork in turn."""
    stride = stride or int(random.choice([1, 1, 1, 2, 3]))
    ends = []
    for _ in range(2):
        end = source if stride == 1 and random.random() < 0.3 else None
        end = end or window(graph, random, source, stride)
        if depth and random.random() < 0.5:
            end = forked(graph, random, end, depth - 1, 1)
        ends.append(end)

    joined = graph.node("Max", *ends)
    if depth and stride == 1 and random.random() < 0.5:
        joined = graph.node("Add", window(graph, random, joined, 1), source)
    return joined


@pytest.mark.parametrize("threads", [1, 3])
def test_rings_hold_what_every_branch_of_a_fork_needs(threads):
    longest_chain = 0

    with Context(backend="cpu", threads=threads) as context:
        for seed in range(60):
            random = np.random.default_rng(seed)
            graph = Seeded("forks")
            end = forked(graph, random, forked(graph, random, graph.conv("input", 8, 3), 1), 1)
            graph.node("Relu", end, output="output")
            model = graph.model({"input": (1, 3, 9, 9)}, {"output": ("n", 8, "h", "w")})

            shape = (int(random.choice([1, 1, 2, 9])), 3, *random.integers(1, 200, 2))
            data = random.standard_normal(shape, np.float32)
            runner = Runner(context, Model(model))
            assert_outputs_close(runner.run(data), Reference(model).run(data))
            chains = [layer.chain for layer in runner.layers()]
            longest_chain = max(longest_chain, *map(chains.count, chains))

    assert longest_chain >= 8


def test_an_input_is_needed_anew_for_each_run(context):
    runner = Runner(context, one_node("Exp", (2,)))
    runner.run(np.zeros(2, np.float32))
    with pytest.raises(Error, match="input has not been set"):
        runner.execute()
    assert runner.outputs() == []


def test_an_output_does_not_point_into_the_callers_memory(context):
    runner = Runner(context, one_node("Identity", (3,)))
    data = np.arange(3, dtype=np.float32)
    runner.run(data)
    data[:] = 9
    assert runner.outputs()[0].tolist() == [0, 1, 2]


def test_the_runners_own_memory_can_be_filled_in_place(context):
    runner = Runner(context, one_node("Neg", ("n",)))
    for length in (2, 5000, 3):
        runner.input_memory(0, (length,))[:] = np.arange(length)
        runner.execute()
        np.testing.assert_array_equal(runner.outputs()[0], -np.arange(length))


def test_a_runner_goes_on_after_a_wrong_shape(context):
    network = NETWORKS["pnet"]
    runner = Runner(context, Model(network.build(), "pnet"))
    good = network.input((1, 3, 20, 31))
    expected = runner.run(good)

    for shape in [(1, 3, 4, 4), (1, 5, 20, 31), (3, 20, 31)]:
        with pytest.raises(Error, match=r"^pnet: ") as caught:
            runner.run(np.zeros(shape, np.float32))
        assert caught.value.status == Status.SHAPE
        assert_outputs_close(runner.run(good), expected)


def test_only_a_new_shape_is_planned(context):
    network = NETWORKS["pnet"]
    runner = Runner(context, Model(network.build()))
    for side in (20, 20, 20, 33, 33):
        runner.run(network.input((1, 3, side, side)))
    assert (runner.counters().runs, runner.counters().binds) == (5, 2)


def test_a_runner_outlives_its_context_and_model():
    context, model = Context(backend="cpu"), one_node("Neg", (1,))
    runner = Runner(context, model)
    context.close()
    model.close()
    assert runner.run(np.ones(1, np.float32))[0] == -1


def test_a_group_gives_each_runner_its_own_result_even_if_one_fails(context):
    network = NETWORKS["pnet"]
    model, reference = Model(network.build()), Reference(network.build())
    inputs = [network.input((1, 3, side, side + 3)) for side in (40, 150, 12, 4, 90, 41)]
    runners = [Runner(context, model) for _ in inputs]
    for runner, data in zip(runners, inputs, strict=True):
        runner.set_inputs(data)

    with pytest.raises(Error) as caught:
        Runner.run_all(runners)

    assert caught.value.status == Status.SHAPE
    for runner, data in zip(runners, inputs, strict=True):
        assert_outputs_close(runner.outputs(), reference.run(data) if data.shape[2] > 4 else [])
    with pytest.raises(Error, match="repeated"):
        Runner.run_all([runners[0], runners[0]])


def test_a_profiled_run_times_every_layer(context):
    network = NETWORKS["yunet"]
    runner = Runner(context, Model(network.build()))
    runner.run(network.input())
    assert {layer.measured_us for layer in runner.layers()} == {-1}
    assert runner.spans() == []

    runner.profile()
    runner.run(network.input())
    assert all(layer.measured_us > 0 for layer in runner.layers() if layer.op == "Conv")
    assert {span.name for span in runner.spans()} <= {layer.name for layer in runner.layers()}
    assert {span.lane for span in runner.spans()} in ({0}, {0, 1})


def test_a_pin_names_a_layer(context):
    with pytest.raises(Error, match='no layer named "nothing"'):
        Runner(context, one_node("Neg", (1,))).pin("nothing", "cpu")
