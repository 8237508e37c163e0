"""What an ONNX file says about itself."""

import onnx

from apunn import Model

TEXT = """<ir_version: 8, opset_import: ["": 17]>
    graph (float[2] x) => (float[2] y) { a = Relu(x) b = Dropout(a) y = Relu(b) }"""


def with_entries(entries):
    model = onnx.parser.parse_model(TEXT)
    for key, value in entries:
        model.metadata_props.add(key=key, value=value)
    return model.SerializeToString()


def test_format_operators_and_metadata():
    entries = [("task", "detect"), ("", "no key"), ("names", "{0: 'café'}"), ("task", "pose")]
    with Model(with_entries(entries)) as model:
        assert model.format == "onnx"
        assert list(model.operators.items()) == [("Relu", 2), ("Dropout", 1)]
        assert list(model.metadata.items()) == [("task", "pose"), ("names", "{0: 'café'}")]


def test_a_damaged_entry_and_those_past_the_limit_are_left_out():
    cut_short = b"\x72\x03\x0a\x09k"
    with Model(cut_short + with_entries((str(key), "") for key in range(300))) as model:
        assert list(model.metadata) == [str(key) for key in range(256)]
