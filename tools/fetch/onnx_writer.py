"""Writes ONNX files by their protobuf field numbers, so that converting needs no packages."""

import struct
from collections.abc import Mapping, Sequence

IR_VERSION = 8
OPSET = 13
FLOAT32 = 1
INT64 = 7

Attribute = int | float | str | Sequence[int]
Shapes = Mapping[str, Sequence[int | str]]


def varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    encoded = bytearray()

    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7

    return bytes([*encoded, value])


def field(number: int, *values: int | float | str | bytes) -> bytes:
    """One field, repeated for each value. Bytes are also how a message nests in another."""
    parts = []

    for value in values:
        if isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        elif isinstance(value, float):
            parts += [varint(number << 3 | 5), struct.pack("<f", value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(data)), data]

    return b"".join(parts)


def attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, float):
        return field(1, name) + field(2, value) + field(20, 1)
    if isinstance(value, int):
        return field(1, name) + field(3, value) + field(20, 2)
    if isinstance(value, str):
        return field(1, name) + field(4, value) + field(20, 3)
    return field(1, name) + field(8, *value) + field(20, 7)


def declarations(shapes: Shapes) -> list[bytes]:
    """Float32 ValueInfoProtos. A dimension given as text is left open."""
    declared = []

    for name, shape in shapes.items():
        dimensions = [field(2 if isinstance(size, str) else 1, size) for size in shape]
        tensor_type = field(1, FLOAT32) + field(2, field(1, *dimensions))
        declared.append(field(1, name) + field(2, field(1, tensor_type)))

    return declared


class Graph:
    """Collects constants and nodes in order. Each method returns the name of the new tensor."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes: list[bytes] = []
        self.constants: list[bytes] = []

    def constant(self, shape: Sequence[int], data: bytes, kind: int = FLOAT32) -> str:
        """`data` is little-endian and row-major."""
        name = f"constant_{len(self.constants)}"
        self.constants.append(field(1, *shape) + field(2, kind) + field(8, name) + field(9, data))
        return name

    def node(
        self, op: str, *inputs: str, output: str | list[str] = "", **attributes: Attribute
    ) -> str:
        """Of several outputs, returns the first."""
        name = f"{op.lower()}_{len(self.nodes)}"
        outputs = output if isinstance(output, list) else [output or name]
        self.nodes.append(
            field(1, *inputs)
            + field(2, *outputs)
            + field(3, name)
            + field(4, op)
            + field(5, *(attribute(key, value) for key, value in attributes.items()))
        )
        return outputs[0]

    def model(self, inputs: Shapes, outputs: Shapes) -> bytes:
        graph = (
            field(1, *self.nodes)
            + field(2, self.name)
            + field(5, *self.constants)
            + field(11, *declarations(inputs))
            + field(12, *declarations(outputs))
        )
        opset = field(1, "") + field(2, OPSET)
        return field(1, IR_VERSION) + field(2, "apunn") + field(7, graph) + field(8, opset)


def with_metadata(model: bytes, metadata: Mapping[str, str]) -> bytes:
    """Fields may follow a whole message, so a model of any origin stays as it is before them."""
    return model + field(14, *(field(1, key) + field(2, text) for key, text in metadata.items()))
