"""A runner's inputs, outputs, groups and reports, and the rings of streamed chains."""

import ctypes

import numpy as np
import onnx
import pytest

from support.nets import Net
from support.reference import Reference, assert_outputs_close
from tools.dev.networks import NETWORKS
from tools.dev.networks.architectures import Seeded

from apunn import Context, Error, Frame, Model, Runner, Status
from apunn._library import api, check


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
            runner = Runner(Model(model), context)
            assert_outputs_close(runner.run(data), Reference(model).run(data))
            chains = [layer.chain for layer in runner.layers()]
            longest_chain = max(longest_chain, *map(chains.count, chains))

    assert longest_chain >= 8


def test_an_input_is_needed_anew_for_each_run(context):
    runner = Runner(one_node("Exp", (2,)), context)
    runner.run(np.zeros(2, np.float32))
    with pytest.raises(Error, match="input has not been set"):
        runner.execute()
    assert runner.outputs() == []


def test_an_output_does_not_point_into_the_callers_memory(context):
    runner = Runner(one_node("Identity", (3,)), context)
    data = np.arange(3, dtype=np.float32)
    runner.run(data)
    data[:] = 9
    assert runner.outputs()[0].tolist() == [0, 1, 2]


def floats_at(address, shape):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)


def input_memory(runner, shape):
    """The package leaves this out, since the array could outlive its memory."""
    data, dims = ctypes.c_void_p(), (ctypes.c_int64 * len(shape))(*shape)
    check(api.runner_input_memory(runner._handle, 0, dims, len(shape), data))
    return floats_at(data, shape)


def test_the_runners_own_memory_can_be_filled_in_place(context):
    runner = Runner(one_node("Neg", ("n",)), context)
    for length in (2, 5000, 3):
        input_memory(runner, (length,))[:] = np.arange(length)
        runner.execute()
        np.testing.assert_array_equal(runner.outputs()[0], -np.arange(length))


def test_a_runner_goes_on_after_a_wrong_shape(context):
    network = NETWORKS["pnet"]
    runner = Runner(Model(network.build(), "pnet"), context)
    good = network.input((1, 3, 20, 31))
    expected = runner.run(good)

    for shape in [(1, 3, 4, 4), (1, 5, 20, 31), (3, 20, 31)]:
        with pytest.raises(Error, match=r"^pnet: ") as caught:
            runner.run(np.zeros(shape, np.float32))
        assert caught.value.status == Status.SHAPE
        assert_outputs_close(runner.run(good), expected)


def test_only_a_new_shape_is_planned(context):
    network = NETWORKS["pnet"]
    runner = Runner(Model(network.build()), context)
    for side in (20, 20, 20, 33, 33):
        runner.run(network.input((1, 3, side, side)))
    assert (runner.counters().runs, runner.counters().binds) == (5, 2)


def test_a_runner_outlives_its_context_and_model():
    context, model = Context(backend="cpu"), one_node("Neg", (1,))
    runner = Runner(model, context)
    context.close()
    model.close()
    assert runner.run(np.ones(1, np.float32))[0] == -1


def test_a_group_gives_each_runner_its_own_result_even_if_one_fails(context):
    network = NETWORKS["pnet"]
    model, reference = Model(network.build()), Reference(network.build())
    inputs = [network.input((1, 3, side, side + 3)) for side in (40, 150, 12, 4, 90, 41)]
    runners = [Runner(model, context) for _ in inputs]
    for runner, data in zip(runners, inputs, strict=True):
        runner.set_inputs(data)

    with pytest.raises(Error) as caught:
        Runner.run_all(runners)

    assert caught.value.status == Status.SHAPE
    for runner, data in zip(runners, inputs, strict=True):
        assert_outputs_close(runner.outputs(), reference.run(data) if data.shape[2] > 4 else [])
    with pytest.raises(Error, match="repeated"):
        Runner.run_all([runners[0], runners[0]])


@pytest.mark.parametrize(("other_width", "is_divided"), [(78, False), (40, True)])
def test_runs_of_about_one_size_get_a_thread_each(context, other_width, is_divided):
    network = NETWORKS["pnet"]
    model = Model(network.build())
    runners = [Runner(model, context) for _ in range(2)]
    for runner, width in zip(runners, (80, other_width), strict=True):
        runner.set_inputs(network.input((1, 3, 200, width)))

    Runner.run_all(runners)
    assert (runners[0].counters().recomputed > 0) == is_divided


def test_a_profiled_run_times_every_layer(context):
    network = NETWORKS["yunet"]
    runner = Runner(Model(network.build()), context)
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
        Runner(one_node("Neg", (1,)), context).pin("nothing", "cpu")


def passes_through(*ops):
    """Each input is also an output, through an operator that moves no data."""
    net = Net()
    return Model(net.model([net.node(op, net.tensor(2, 3, declared=("n", "m"))) for op in ops]))


@pytest.mark.parametrize("op", ["Identity", "Flatten"])
@pytest.mark.parametrize("shape", [(2, 3), (300, 500)])
def test_an_output_lasts_while_the_next_input_is_set(context, op, shape):
    runner = Runner(passes_through(op), context)
    data = np.arange(6, dtype=np.float32).reshape(2, 3)

    for turn in range(3):
        expected = runner.run(data + turn)
        runner.set_input(0, np.full(shape, -1, np.float32))
        assert_outputs_close(runner.outputs(), expected)
        input_memory(runner, shape)[:] = -2
        assert_outputs_close(runner.outputs(), expected)


def test_outputs_can_be_fed_back_crosswise(context):
    runner = Runner(passes_through("Identity", "Identity"), context)
    expected = runner.run(np.zeros((2, 3), np.float32), np.ones((2, 3), np.float32))

    for _ in range(3):
        for index in (0, 1):
            output = api.runner_output(runner._handle, 1 - index).contents
            runner.set_input(index, floats_at(output.data, (2, 3)))
        expected.reverse()
        assert_outputs_close(runner.run(), expected)


def test_an_input_that_decides_a_shape_is_not_lent_on_as_an_output(context):
    net = Net()
    x, shape = net.tensor(6), net.feed(np.int64([2, 3]))
    runner = Runner(Model(net.model([net.Reshape(x, shape), net.Unsqueeze(shape, [0])])), context)
    runner.run(*net.inputs)
    net.inputs[1][:] = 9
    assert runner.outputs()[1].tolist() == [[2, 3]]


def picture_mean():
    net = Net()
    return Model(net.model(net.GlobalAveragePool(net.image(3, 16, 16))))


def grey_picture(level, side=16):
    return np.full((side, side, 3), level, np.uint8)


def test_slots_are_set_in_any_order_and_the_last_frame_counts(context):
    runner = Runner(picture_mean(), context)
    for slot, level in [(2, 9), (0, 10), (2, 30), (1, 20)]:
        runner.set_frame(grey_picture(level), slot=slot, batch=3)
    np.testing.assert_allclose(runner.run()[0][:, 0, 0, 0], [10, 20, 30], rtol=1e-5)

    runner.set_frame(grey_picture(50), batch=3)
    np.testing.assert_allclose(runner.run(np.ones((3, 3, 16, 16), np.float32))[0], 1)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_refused_frame_leaves_its_slot_empty(context, batch):
    runner = Runner(picture_mean(), context)
    for slot in range(batch):
        runner.set_frame(grey_picture(10), slot=slot, batch=batch)

    with pytest.raises(Error):
        runner.set_frame(Frame(grey_picture(20), rotation=45), batch=batch)
    with pytest.raises(Error, match=r"not been set|slot 0 has no frame"):
        runner.execute()


def test_a_much_larger_frame_for_the_same_input_is_planned_anew(context):
    runner = Runner(picture_mean(), context)
    binds = []
    for side in (18, 20, 1000, 900, 1100, 18):
        runner.set_frame(grey_picture(10, side))
        runner.execute()
        binds.append(runner.counters().binds)
    assert binds == [1, 1, 2, 2, 2, 3]


@pytest.mark.parametrize("shift", range(4))
def test_large_weights_are_right_wherever_they_lie_in_the_file(context, tmp_path, shift):
    graph = Seeded("large")
    graph.dense(graph.dense("input", 64, 64), 64, 99, output="output")
    model = onnx.load_from_string(graph.model({"input": (2, 64)}, {"output": (2, 99)}))
    model.producer_name = "p" * (1 + shift)
    onnx.save(model, tmp_path / "large.onnx")

    data = np.random.default_rng(0).standard_normal((2, 64), np.float32)
    outputs = Runner(Model(tmp_path / "large.onnx"), context).run(data)
    assert_outputs_close(outputs, Reference(model).run(data))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("declared", [1, 2, "n"])
def test_only_a_model_of_one_image_leaves_its_dense_weights_unpacked(declared, threads):
    def classifier(batch):
        graph = Seeded("classifier")
        features = graph.node("Flatten", graph.conv("input", 21, 3))
        graph.node("Relu", graph.dense(features, 21 * 5 * 7, 401), output="output")
        return graph.model({"input": (batch, 3, 5, 7)}, {"output": (batch, 401)})

    with Context(backend="cpu", threads=threads) as context:
        runner = Runner(Model(classifier(declared)), context)

    for batch in (1, 5):
        data = np.random.default_rng(batch).standard_normal((batch, 3, 5, 7), np.float32)
        assert_outputs_close(runner.run(data), Reference(classifier("n")).run(data))
        assert ("dot products" in {layer.kernel for layer in runner.layers()}) == (declared == 1)
