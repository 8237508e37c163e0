"""How TFLite files store things, what they declare, and what is refused."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support import tflite_files as files
from support.comparison import cpu_context, cpu_runner, summary
from support.reference import assert_close, assert_outputs_close
from support.tflite_nets import Net, litert, options, sample

from apunn import Error, Model, Runner, Status


def run(model, *inputs):
    with cpu_runner(model) as runner:
        return runner.run(*inputs)


@pytest.mark.parametrize(
    ("block", "kind"), [((1, 1), "int32"), ((1, 4), "uint16"), ((2, 3), "uint8")]
)
def test_sparse_weights(block, kind):
    net = files.sparse(files.sparse_matrix(), block, kind)
    outputs = run(net.to_bytes(), *net.arrays)
    assert_outputs_close(outputs, litert(net.to_bytes(), net.arrays))
    assert_close(outputs[0], net.arrays[0] @ files.sparse_matrix().T)


def test_weights_of_four_bits():
    steps = np.random.default_rng(0).integers(-8, 8, (8, 12))
    net = files.four_bits(steps, 0.25)
    assert_close(run(net.to_bytes(), *net.arrays)[0], net.arrays[0] @ np.float32(steps.T / 4))


def test_the_first_dynamic_range_files_call_signed_weights_unsigned():
    steps = np.random.default_rng(0).integers(-127, 128, (8, 12), np.int8)
    net = files.dense_layer(lambda net: net.constant(steps.view(np.uint8), 0.01))
    (ours,) = run(net.to_bytes(), *net.arrays)
    assert_close(ours, net.arrays[0] @ np.float32(steps.T / 100))
    assert_close(ours, litert(net.to_bytes(), net.arrays)[0], relative=0.02)


def test_buffers_that_follow_the_flatbuffer():
    net = files.plain()
    expected = litert(net.to_bytes(), net.arrays)
    model = files.by_offset(net)
    assert_outputs_close(litert(model, net.arrays), expected)
    assert_outputs_close(run(model, *net.arrays), expected)


def test_a_composite_operator_is_its_subgraph():
    net = files.composite()
    once = net.arrays[0] * np.tanh(net.arrays[0])
    assert_close(run(net.to_bytes(), *net.arrays)[0], once * np.tanh(once))


def test_a_file_is_known_by_its_contents(apunn, tmp_path):
    net = files.plain()
    (tmp_path / "model.onnx").write_bytes(net.to_bytes())
    np.save(tmp_path / "x.npy", net.arrays[0])
    apunn(
        "run",
        tmp_path / "model.onnx",
        "--input",
        tmp_path / "x.npy",
        "--output-dir",
        tmp_path / "out",
    )
    assert_outputs_close(
        list(map(np.load, (tmp_path / "out").iterdir())), litert(net.to_bytes(), net.arrays)
    )


def test_inputs_and_outputs_are_declared_as_the_file_has_them():
    net = Net(form="int8", rehearsal=[np.ones((1, 6)), np.ones((1, 6))])
    x, y = net.input([1, 2, 3]), net.input([1, 6], 0, 9)
    flat = net.op("RESHAPE", [x, net.integers([-1, 6])], like=x)
    total = net.op("ADD", [flat, y], format=(0.5, -3))
    net.graph.tensors[x].shapeSignature = [-1, 2, 3]
    net.graph.inputs, net.graph.outputs = [y, x], [total, flat, y, total]

    def declared(index, shape):
        return (str(index), np.int8, shape, *net.formats[index])

    with Model(net.to_bytes()) as model:
        assert model.format == "tflite"
        assert model.operators == {"RESHAPE": 1, "ADD": 1}
        assert model.inputs == [declared(y, (1, 6)), declared(x, (-1, 2, 3))]
        assert model.outputs == [declared(index, (1, 6)) for index in net.graph.outputs]

    inputs = net.arrays[::-1]
    assert_outputs_close(run(net.to_bytes(), *inputs)[1:3], [inputs[1].reshape(1, 6), inputs[0]])


def encoder_and_decoder(net):
    """With a slice as PyTorch's converter writes it, and a dilation as TensorFlow's does."""
    x = net.input([1, 8, 12, 3])
    halve = {"strideH": 2, "strideW": 2}
    y = net.op("CONV_2D", [x, *net.layer(x, [16, 3, 3, 3])], options("Conv2D", **halve))
    half = net.op("SLICE", [y, net.integers([0, 0, 0, 8]), net.integers([1, 4, 6, 8])], like=y)
    y = net.op(
        "MUL",
        [half, net.op("LOGISTIC", [half], format=(1 / 256, -128 if net.form == "int8" else 0))],
    )

    block, plainly = net.integers([2, 2]), options("Conv2D", padding=1, strideH=1, strideW=1)
    y = net.op("SPACE_TO_BATCH_ND", [y, block, net.integers([[2, 2], [2, 2]])], like=y)
    y = net.op("CONV_2D", [y, *net.layer(y, [8, 3, 3, 8])], plainly)
    y = net.op("BATCH_TO_SPACE_ND", [y, block, net.integers([[0, 0], [0, 0]])], like=y)
    weights, bias = net.layer(y, [4, 2, 2, 8])
    inputs = [net.integers([1, 8, 12, 4]), weights, y, bias]
    net.op("TRANSPOSE_CONV", inputs, options("TransposeConv", **halve))


@pytest.mark.parametrize("form", ["float32", "float16", "int8"])
def test_a_network_is_all_layers_and_runs_at_other_sizes(form):
    case = sample(encoder_and_decoder, form, 0)
    with cpu_runner(case.model) as runner:
        (ours,) = runner.run(*case.inputs)
        assert np.abs(ours.astype(float) - case.expected[0]).max() <= (
            3 if form == "int8" else 1e-4
        )
        assert {op for op in summary(runner.layers()) if "*" in op and "uantize" not in op} == set()
        assert runner.run(np.tile(case.inputs[0], (2, 2, 1, 1)))[0].shape == (2, 16, 12, 4)


@pytest.mark.parametrize(("form", "mean"), [("float32", 0), ("uint8", 0), ("int8", 128)])
def test_a_frame_feeds_an_input_of_any_form(form, mean):
    case = sample(encoder_and_decoder, form, 0)
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    with cpu_runner(case.model) as runner:
        expected = runner.run((pixels[None].astype(int) - mean).astype(form))
        runner.set_frame(pixels, mean=[mean] * 3)
        runner.execute()
        assert_outputs_close(runner.outputs(), expected)


def test_open_dimensions():
    def network(net):
        x = net.input([1, 5, 5, 3])
        settings = options("Conv2D", strideH=2, strideW=2)
        y = net.op("CONV_2D", [x, *net.layer(x, [6, 3, 3, 3])], settings)
        shape = net.op("SHAPE", [x], options("Shape", outType=2), ["int32"])
        sides = net.op("SLICE", [shape, net.integers([1]), net.integers([2])], kinds=["int32"])
        z = net.op("RESIZE_BILINEAR", [y, sides], options("ResizeBilinear"))
        for index in (x, y, z):
            tensor = net.graph.tensors[index]
            tensor.shapeSignature = [-1, -1, -1, *tensor.shape[3:]]

    model = sample(network, "float32", 0).model
    with cpu_runner(model) as runner:
        for shape in [(1, 5, 5, 3), (2, 16, 9, 3)]:
            x = np.random.default_rng(0).random(shape, np.float32)
            assert_outputs_close(runner.run(x), litert(model, [x]))
        assert "Transpose*" not in summary(runner.layers())


# ---- Refusals ------------------------------------------------------------------------------------


def refusal(model):
    with pytest.raises(Error) as caught:
        Model(model)
    return caught.value


def test_unknown_operators_are_all_named():
    net = Net()
    x = net.input([4])
    for name in ("RFFT2D", "FlexErf", "RELU", "RFFT2D", "WHILE", "ABS", "Sin"):
        x = net.op(name, [x])
    net.model.operatorCodes[-2].builtinCode = 999
    net.model.operatorCodes[-1].customCode = "SIN"

    error = refusal(net.to_bytes())
    assert error.status == Status.UNSUPPORTED
    assert str(error).endswith("operators: RFFT2D, FlexErf, WHILE, builtin operator 999, SIN")


def test_an_edge_tpu_file_is_named():
    net = Net()
    net.op("edgetpu-custom-op", [net.input([4])], b"compiled")
    assert "compiled for the Edge TPU" in str(refusal(net.to_bytes()))


FAULTS = {
    "version 4": lambda net: setattr(net.model, "version", 4),
    "subgraph 0 is missing": lambda net: net.model.subgraphs.clear(),
    "no outputs": lambda net: setattr(net.graph, "outputs", []),
    "there is no tensor 9": lambda net: setattr(net.graph.operators[0], "inputs", [0, 9]),
    "input 1 is missing": lambda net: setattr(net.graph.operators[0], "inputs", [0, -1]),
    "code of operator 0": lambda net: setattr(net.graph.operators[0], "opcodeIndex", 5),
    '"0" is read before it is written': lambda net: net.graph.inputs.clear(),
    '"2" is defined twice': lambda net: net.graph.operators.append(net.graph.operators[0]),
    "384 bytes do not fill": lambda net: setattr(net.graph.tensors[1], "shape", [9, 12]),
    "STRING": lambda net: setattr(net.graph.tensors[0], "type", schema.TensorType.STRING),
    "damaged": lambda net: setattr(net.graph.tensors[1], "buffer", 7),
    "another file": lambda net: setattr(net.graph.tensors[1], "externalBuffer", 1),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(cause):
    net = files.plain()
    FAULTS[cause](net)
    assert cause in str(refusal(net.to_bytes()))


@pytest.mark.parametrize(
    ("format", "cause"),
    [((0.0, 0), "has no scale"), ((1e-44, 0), "out of range"), ((1.0, 200), "out of range")],
)
def test_a_format_that_cannot_hold_a_result_is_refused(format, cause):
    net = Net(form="int8")
    net.op("RELU", [net.input([4])], format=format)
    assert cause in str(refusal(net.to_bytes()))


def test_a_file_that_is_cut_short_is_refused():
    for model in (files.plain().to_bytes(), files.by_offset(files.plain())):
        for length in range(8, len(model) - 8, 7):
            assert "damaged or cut short" in str(refusal(model[:length]))


def test_a_subgraph_that_stands_for_itself_is_refused():
    assert refusal(files.composite(target=0).to_bytes()).status == Status.LIMIT


def test_shared_weights_cannot_unpack_without_bound():
    net = files.sparse(files.sparse_matrix())
    net.graph.tensors[1].shape = [8, 1 << 30]
    assert refusal(net.to_bytes()).status == Status.LIMIT

    net = Net()
    constant = net.constant(np.zeros(1 << 14, np.float32))
    net.op("CONCATENATION", [constant] * 2000, options("Concatenation"))
    assert refusal(net.to_bytes()).status == Status.LIMIT


def test_changed_bytes_give_a_model_or_an_error():
    random, ran = np.random.default_rng(0), 0
    with cpu_context() as context:
        for model in files.unusual():
            for _ in range(60):
                changed = bytearray(model)
                changed[random.integers(8, len(model))] = random.choice([0, 1, 4, 128, 255])
                try:
                    with Model(changed) as loaded, Runner(loaded, context) as runner:
                        runner.run(np.ones((2, 12), np.float32))
                    ran += 1
                except Error as error:
                    assert error.message
                except (TypeError, ValueError):
                    continue  # the input is now another
    assert 100 < ran < 450
