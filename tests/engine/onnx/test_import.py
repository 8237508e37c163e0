"""Reading ONNX files: every way to write a good one, and a clear refusal of each bad one."""

import gzip
import io
import lzma
import os
import pickle
import re
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.operator_list import DOCUMENTED
from support.random_cnn import random_cnn
from support.reference import Reference, assert_outputs_close
from tools.dev import ROOT

from apunn import Context, Error, Model, Runner, Status

X = np.float32([[1, -2, 3]])
node = helper.make_node


def model_of(*nodes, constants=(), outputs=("y",), opset=17, kind=TensorProto.FLOAT, shape=(1, 3)):
    declared = [helper.make_tensor_value_info("x", kind, shape)]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", declared, results, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def run(source, *inputs, **options):
    with Context(backend="cpu", threads=1) as context, Model(source, **options) as model:
        return Runner(model, context).run(*(inputs or [X]))


def refusal(source, status, *inputs, **options):
    with pytest.raises(Error) as caught:
        run(source, *inputs, **options)

    assert caught.value.status == status, caught.value.message
    assert "\n" not in caught.value.message
    return caught.value.message


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, contents):
    return varint(number << 3 | 2) + varint(len(contents)) + contents


# ---- Good files ---------------------------------------------------------------------------------


@pytest.mark.parametrize(
    "kind", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
@pytest.mark.parametrize("raw", [False, True])
def test_a_constant_of_each_type_in_each_encoding(kind, raw):
    values = np.int64([0, 1, -3, 100]).astype(kind)
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("y", element, [4], values.tobytes() if raw else values, raw)
    model = model_of(constants=[tensor])
    model.graph.output[0].type.tensor_type.elem_type = element

    assert_outputs_close(run(model), [values], relative=0)


def test_lists_may_be_packed_unpacked_or_split():
    floats = [np.float32(value).tobytes() for value in (1, 2, 3)]
    tensor = field(1, b"\x03") + b"\x10\x01" + field(8, b"w")
    tensor += b"\x25" + floats[0] + field(4, floats[1]) + b"\x25" + floats[2]
    model = model_of(node("Add", ["x", "w"], ["y"]))
    graph = model.graph.SerializeToString() + field(5, tensor)
    model.ClearField("graph")

    assert run(model.SerializeToString() + field(7, graph))[0].tolist() == [[2, 0, 6]]


def in_pieces(message, random):
    """The bytes of a message, with each field that is not repeated written more than once: a number
    or a string after a wrong value, and a message in two pieces."""
    pieces = []
    for descriptor, value in message.ListFields():
        is_single = not hasattr(value, "append")
        if descriptor.message_type:
            for item in [value] if is_single else value:
                inner = in_pieces(item, random)
                cuts = [random.integers(len(inner) + 1)] if is_single else []
                for start, end in zip([0, *cuts], [*cuts, len(inner)], strict=True):
                    pieces.append(field(descriptor.number, b"".join(inner[start:end])))
            continue

        wrong = [value + value if isinstance(value, str | bytes) else 3] if is_single else []
        for each in (*wrong, value):
            pieces.append(type(message)(**{descriptor.name: each}).SerializeToString())
    return pieces


@pytest.mark.parametrize("seed", range(12))
def test_messages_in_pieces_are_merged(seed, tmp_path):
    sample = random_cnn(seed).sample()
    model = onnx.load_from_string(sample.model)
    constant = model.graph.initializer.pop()
    model.graph.node.append(node("Constant", [], [constant.name], value=constant))
    data = b"".join(in_pieces(model, np.random.default_rng(seed)))
    assert onnx.load_from_string(data) == model

    (tmp_path / "model.onnx").write_bytes(data)
    assert Model(data).inputs == Model(model).inputs
    assert_outputs_close(run(tmp_path / "model.onnx", *sample.inputs), sample.expected)


def test_large_weights_in_a_second_piece_of_the_graph(tmp_path):
    weights = np.arange(30_000, dtype=np.float32).reshape(-1, 3)
    second = field(5, numpy_helper.from_array(weights, "w").SerializeToString())
    data = model_of(node("Add", ["x", "w"], ["y"])).SerializeToString() + field(7, second)
    (tmp_path / "model.onnx").write_bytes(data)
    assert_outputs_close(run(tmp_path / "model.onnx"), [X + weights])


def test_the_last_member_of_a_oneof_counts():
    dimensions = field(1, b"\x08\x05" + field(2, b"n")) + field(1, field(2, b"c") + b"\x08\x03")
    tensor, sequence = field(1, b"\x08\x01" + field(2, dimensions)), field(4, b"")
    model = model_of(node("Neg", ["x"], ["y"]))
    del model.graph.input[:]

    def declaring(kinds):
        return model.SerializeToString() + field(7, field(11, field(1, b"x") + field(2, kinds)))

    assert Model(declaring(tensor + sequence + tensor)).inputs[0].shape == (-1, 3)
    assert "sequences" in refusal(declaring(tensor + sequence), Status.UNSUPPORTED)


def test_a_message_may_not_be_cut_inside_a_field():
    graph = model_of(node("Neg", ["x"], ["y"])).graph.SerializeToString()
    assert "damaged" in refusal(field(7, graph[:3]) + field(7, graph[3:]), Status.FORMAT)


def test_nodes_in_any_order():
    sample = random_cnn(3).sample()
    model = onnx.load_from_string(sample.model)
    nodes = list(model.graph.node)
    del model.graph.node[:]
    model.graph.node.extend(
        nodes[index] for index in np.random.default_rng(0).permutation(len(nodes))
    )

    assert_outputs_close(run(model, *sample.inputs), sample.expected)


def test_an_output_may_be_an_input_a_constant_or_another_output():
    constant = node("Constant", [], ["c"], value_ints=[4, 5])
    outputs = run(model_of(constant, node("Neg", ["x"], ["y"]), outputs="xcyy"))
    assert_outputs_close(outputs, [X, np.int64([4, 5]), -X, -X])


def test_an_initializer_that_is_listed_as_an_input_is_no_input():
    model = model_of(node("Mul", ["x", "w"], ["y"]), constants=[numpy_helper.from_array(X, "w")])
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, X.shape))
    model.opset_import.extend([helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("", 17)])

    assert [declared.name for declared in Model(model).inputs] == ["x"]
    assert_outputs_close(run(model), [X * X])


def with_defaults(model):
    """Lists each initializer as an input too, ahead of the others."""
    for tensor in model.graph.initializer:
        declared = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.insert(0, declared)
    return model


@pytest.mark.parametrize("seed", range(12))
def test_an_optional_input_may_be_overridden(seed):
    sample = random_cnn(seed).sample()
    model = with_defaults(onnx.load_from_string(sample.model))
    floats = [each for each in model.graph.initializer if each.data_type == TensorProto.FLOAT]
    weights = [each for each in floats if len(each.dims) > 1]
    given = {each.name: numpy_helper.to_array(each) * 1.5 for each in (weights[-1], weights[0])}

    loaded = Model(model, overrides=list(given))
    assert [each.name for each in loaded.inputs] == ["input0", *given]
    assert len(loaded.optional_inputs) == len(model.graph.initializer)
    assert_outputs_close(
        run(model, *sample.inputs, *given.values(), overrides=list(given)),
        Reference(model).run({"input0": sample.inputs[0], **given}),
    )


def test_optional_inputs_that_nobody_overrides_stay_constants():
    sample = random_cnn(0).sample()
    plans = []
    with Context(backend="cpu", threads=1) as context:
        for model in (sample.model, with_defaults(onnx.load_from_string(sample.model))):
            runner = Runner(Model(model), context)
            runner.run(*sample.inputs)
            plans.append([(step.op, step.kernel) for step in runner.layers()])

    assert plans[0] == plans[1]


def test_an_override_may_decide_a_shape_or_be_float16():
    reshape = with_defaults(with_operand("Reshape", [3, 1]))
    assert run(reshape, X, np.int64([1, 3]), overrides=["w"])[0].shape == (1, 3)

    product = with_defaults(with_operand("Mul", np.float16([1, 1, 1])))
    assert [declared[:3] for declared in Model(product).optional_inputs] == [
        ("w", np.float16, (3,))
    ]
    assert_outputs_close(run(product, X, np.float16([2, 2, 2]), overrides=["w"]), [2 * X])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["x"], 'no optional input named "x"'),
        (["hidden"], 'no optional input named "hidden"'),
        ([""], 'no optional input named ""'),
        (["w", "w"], '"w" is overridden twice'),
    ],
)
def test_only_an_optional_input_can_be_overridden(names, cause):
    model = with_defaults(with_operand("Mul", X))
    model.graph.initializer.append(numpy_helper.from_array(X, "hidden"))
    assert cause in refusal(model, Status.ARGUMENT, overrides=names)


def test_dropout_gives_its_mask_and_finds_a_later_constant():
    off = node("Constant", [], ["off"], value=numpy_helper.from_array(np.array(False)))
    model = model_of(node("Dropout", ["x", "", "off"], ["y", "m"]), off, outputs="ym")
    assert_outputs_close(run(model), [X, np.ones(X.shape, bool)])


def test_upsample_in_its_oldest_form():
    upsample = node("Upsample", ["x"], ["y"], height_scale=2.0, width_scale=3.0)
    outputs = run(model_of(upsample, opset=6, shape=(1, 1, 1, 3)), X[None, None])
    assert_outputs_close(outputs, [X.repeat(2, 0).repeat(3, 1)[None, None]])


def test_the_longest_chain_loads_even_backwards_and_one_node_more_does_not():
    count = 100_000
    names = ["x", *(f"v{index}" for index in range(count - 1)), "y"]
    model = model_of()
    for index in reversed(range(count)):
        model.graph.node.add(op_type="Sin", input=[names[index]], output=[names[index + 1]])
    assert run(model)[0] == pytest.approx(np.sign(X) * np.sqrt(3 / count), rel=1e-2)

    model.graph.node.append(node("Sin", ["y"], ["z"]))
    assert "more than 100000 nodes" in refusal(model, Status.LIMIT)


# ---- The list of operators ----------------------------------------------------------------------


def is_known(name):
    domain, _, operator = name.rpartition(".")
    try:
        Model(model_of(node(operator, ["x"], ["y"], domain=domain))).close()
    except Error as error:
        return "unsupported operators" not in error.message
    return True


def test_the_documented_operators_are_exactly_the_known_ones():
    sources = [*(ROOT / "engine/graph/ops").glob("*.c"), *(ROOT / "engine/onnx").glob("*.c")]
    text = "".join(path.read_text() for path in sources)
    candidates = {*re.findall(r"\b(?:com\.microsoft\.)?[A-Z]\w+", text), *DOCUMENTED}
    candidates |= {schema.name for schema in onnx.defs.get_all_schemas_with_history()}

    assert set(filter(is_known, candidates)) == DOCUMENTED


def test_unsupported_operators_are_all_named_once():
    nodes = [node(name, ["x"], [f"y{index}"]) for index, name in enumerate(["DFT", "Relu", "DFT"])]
    nodes += [node("Relu", ["x"], ["a"], domain="com.example"), node("Bad\nName", ["x"], ["y"])]
    message = refusal(model_of(*nodes), Status.UNSUPPORTED)
    assert message == "model: unsupported operators: DFT, com.example.Relu, Bad?Name"

    many = [node(f"Operator{index}", ["x"], [f"y{index}"]) for index in range(500)]
    assert refusal(model_of(*many), Status.UNSUPPORTED).endswith(" and more")


# ---- Bad files ----------------------------------------------------------------------------------


def with_constant(dims, kind=TensorProto.FLOAT, **contents):
    tensor = TensorProto(name="w", dims=dims, data_type=kind, **contents)
    return model_of(node("Add", ["x", "w"], ["y"]), constants=[tensor])


def with_operand(operator, operand, **attributes):
    constant = numpy_helper.from_array(np.asarray(operand), "w")
    return model_of(node(operator, ["x", "w"], ["y"], **attributes), constants=[constant])


def nested(depth):
    """An If in an If, and so on, deeper than protobuf's own library will write."""
    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return field(7, graph)


KERNEL = np.ones((1, 1, 3, 3), np.float32)
BAD_FILES = {
    Status.FORMAT: {
        "it is empty": b"",
        "not an ONNX model": b"\x89PNG\r\n\x1a\n" + bytes(40),
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "it has no graph": b"\x08\x07",
        "damaged": b"\x3a" + b"\xff" * 11,
        "has no outputs": model_of(outputs=()),
        '"y" is never defined': model_of(),
        '"w" is never defined': model_of(node("Add", ["x", "w"], ["y"])),
        '"y" is defined twice': model_of(node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])),
        '"x" is defined twice': model_of(node("Neg", ["y"], ["x"])),
        "part of a cycle": model_of(node("Add", ["x", "z"], ["y"]), node("Neg", ["y"], ["z"])),
        "(Neg): it is part of a cycle": model_of(node("Neg", ["y"], ["y"])),
        "input 1 is missing": model_of(node("Concat", ["x", "", "x"], ["y"], axis=0)),
        "2 inputs are too many": model_of(node("Relu", ["x", "x"], ["y"])),
        "zero byte": model_of(node("Relu", ["x"], ["y\0"])),
        "8 bytes do not fill the shape 3": with_constant([3], raw_data=bytes(8)),
        "4 bytes do not fill the shape 1073741824": with_constant([2**30], float_data=[1]),
        "kernel_shape is missing": model_of(node("MaxPool", ["x"], ["y"])),
        "0 is out of range for strides": with_operand("Conv", KERNEL, strides=[0, 1]),
        "pads does not have 2 dimensions": with_operand("Conv", KERNEL, pads=[1, 1]),
        "perm names an axis twice": model_of(node("Transpose", ["x"], ["y"], perm=[1, 1])),
        "float32 and int64 differ": with_operand("Mul", [2]),
    },
    Status.UNSUPPORTED: {
        "element type bfloat16": with_constant([1], TensorProto.BFLOAT16, raw_data=bytes(2)),
        "element type string": model_of(node("Identity", ["x"], ["y"]), kind=TensorProto.STRING),
        "not 3-D": with_operand("Conv", KERNEL[None]),
        'mode "mirror" is none of': with_operand("Pad", [0] * 4, mode="mirror"),
    },
    Status.SHAPE: {
        "negative dimension": with_constant([-1, -3], raw_data=bytes(12)),
        "1x3 and 2 do not fit": with_operand("Reshape", [2]),
        "axis 2 is out of range": model_of(node("Softmax", ["x"], ["y"], axis=2)),
    },
    Status.LIMIT: {
        "nested more than 32 deep": nested(3000),
        "4294967296x4294967296 is too large": with_constant([2**32, 2**32]),
        "0x4611686018427387904x8 is too large": with_constant([0, 2**62, 8]),
        "9 axes": with_constant([1] * 9, raw_data=bytes(4)),
        "(Expand): a tensor of shape": with_operand("Expand", [2**40, 2**40, 1]),
        "pads of axis 0 are too large": with_operand("Pad", [2**63 - 1, 0, 2**63 - 1, 0]),
    },
}


@pytest.mark.parametrize(
    ("status", "cause"), [(status, cause) for status in BAD_FILES for cause in BAD_FILES[status]]
)
def test_a_bad_file_is_refused_with_the_cause(status, cause):
    assert cause in refusal(BAD_FILES[status][cause], status)


def test_a_file_that_ends_anywhere_in_its_graph_is_refused():
    model = with_operand("Conv", KERNEL, strides=[1, 1])
    data = field(7, model.graph.SerializeToString())
    for size in range(len(data)):
        assert "not an ONNX model" in refusal(data[:size], Status.FORMAT)


def zipped(*names):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in names:
            archive.writestr(name, "contents")
    return data.getvalue()


def tarred():
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return data.getvalue()


HEADER = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'
OTHER_FILES = [
    (b"<!DOCTYPE html>\n<html></html>", "HTML page", "download"),
    (b"\xef\xbb\xbf\n\n\n  <html lang=en></html>", "HTML page", "download"),
    (b'<?xml version="1.0"?>\n<net name="n"><layers></layers></net>', "OpenVINO", "ONNX file"),
    (b'{"error": "Entry not found"}', "JSON", "download"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS", "git lfs pull"),
    (zipped("best/data/0", "best/data.pkl"), "PyTorch", "torch.onnx.export"),
    (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch", "torch.onnx.export"),
    (pickle.dumps({}, 4), "pickle", "torch.onnx.export"),
    (b"\x14\0\0\0ORTM" + bytes(24), ".ort", "ONNX file that it was made from"),
    (len(HEADER).to_bytes(8, "little") + HEADER + bytes(4), "safetensors", "export"),
    (zipped("config.json", "model.weights.h5"), "Keras", "model.export"),
    (b"\x89HDF\r\n\x1a\n" + bytes(24), "Keras", "model.export"),
    (field(1, field(1, b"x") + field(2, b"Placeholder")), "TensorFlow", "tf2onnx"),
    (zipped("model.onnx"), "zip archive", "unpack"),
    (gzip.compress(b"model"), "gzip archive", "unpack"),
    (lzma.compress(b"model"), "xz archive", "unpack"),
    (tarred(), "tar archive", "unpack"),
]


@pytest.mark.parametrize(("data", "name", "advice"), OTHER_FILES, ids=[x[1] for x in OTHER_FILES])
def test_another_kind_of_file_is_named_with_the_way_forward(data, name, advice, tmp_path):
    (tmp_path / "model.onnx").write_bytes(data)
    for source in (data, tmp_path / "model.onnx"):
        what, _, rest = refusal(source, Status.FORMAT).split("ONNX model, but")[1].partition(": ")
        assert name in what
        assert advice in rest


# ---- External data ------------------------------------------------------------------------------


@pytest.fixture
def folder(tmp_path):
    """The model's folder, with weights inside it and a copy outside."""
    inner = tmp_path / "model"
    for place in (inner / "parts", tmp_path / "model-other"):
        place.mkdir(parents=True)
        (place / "w.bin").write_bytes(b"12345" + X.tobytes())

    (inner / "inward").symlink_to("parts/w.bin")
    (inner / "outward").symlink_to("../model-other/w.bin")
    (inner / "elsewhere").symlink_to("../model-other")
    os.mkfifo(inner / "pipe")
    return inner


def external(folder, dims=(3,), **entries):
    model = with_constant(dims, data_location=TensorProto.EXTERNAL)
    for key, value in {"offset": 5, **entries}.items():
        model.graph.initializer[0].external_data.add(key=key, value=str(value))

    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("location", ["parts/w.bin", "./parts/../parts/w.bin", "inward"])
def test_external_data_inside_the_folder(folder, location, monkeypatch):
    path = external(folder, location=location, length=12)
    assert_outputs_close(run(path), [2 * X])

    monkeypatch.chdir(folder)
    assert_outputs_close(run(path.name), [2 * X])


@pytest.mark.parametrize("location", ["../model-other/w.bin", "outward", "elsewhere/w.bin", None])
def test_external_data_outside_the_folder(folder, location):
    path = external(folder, location=location or folder / "parts/w.bin")
    assert "not inside the model's folder" in refusal(path, Status.FILE)


@pytest.mark.parametrize(
    ("entries", "status", "cause"),
    [
        ({"location": "absent.bin"}, Status.FILE, '"absent.bin": No such file'),
        ({"location": "pipe"}, Status.FILE, "not a regular file"),
        ({"location": ""}, Status.FORMAT, "no location"),
        ({"offset": 6}, Status.FORMAT, "ends before the tensor does"),
        ({"offset": -1}, Status.FORMAT, "bad offset"),
        ({"offset": 2**64 + 5}, Status.FORMAT, "bad offset"),
        ({"length": 8}, Status.FORMAT, "wrong length"),
        ({"dims": [2**28]}, Status.FORMAT, "ends before the tensor does"),
        ({"dims": [2**29]}, Status.LIMIT, "larger than 2 GiB"),
    ],
)
def test_bad_external_data(folder, entries, status, cause):
    assert cause in refusal(external(folder, **{"location": "parts/w.bin", **entries}), status)


def test_a_cache_that_links_the_model_and_its_data_into_one_folder(folder):
    """As Hugging Face's does, from snapshots/REVISION into blobs."""
    snapshot = folder.parent / "snapshots/revision"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../model/model.onnx")
    (snapshot / "data").symlink_to("../../model/parts/w.bin")
    (snapshot / "outward").symlink_to("../../model-other/w.bin")
    (snapshot / "twice").symlink_to("../../model/outward")

    external(folder, location="data")
    assert_outputs_close(run(snapshot / "model.onnx"), [2 * X])

    for location in ("outward", "twice", "../../model-other/w.bin", folder / "parts/w.bin"):
        external(folder, location=location)
        assert "not inside the model's folder" in refusal(snapshot / "model.onnx", Status.FILE)


def test_a_model_in_memory_has_no_folder(folder):
    data = external(folder, location="parts/w.bin").read_bytes()
    assert "in memory cannot have external data" in refusal(data, Status.UNSUPPORTED)
