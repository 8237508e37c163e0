"""TFLite files that store things in the less usual ways, or that carry metadata."""

import io
import zipfile

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .tflite_nets import Net, options


def dense_layer(weights_of, outputs=8, depth=12):
    """A FULLY_CONNECTED whose weights are the tensor that `weights_of` adds to the net."""
    net = Net()
    inputs = [net.input([2, depth]), weights_of(net), -1]
    result = net.op("FULLY_CONNECTED", inputs, options("FullyConnected"))
    net.graph.tensors[result].shape = [2, outputs]
    return net


def plain():
    return dense_layer(lambda net: net.numbers([8, 12]))


def indices(values, kind):
    vector = getattr(schema, f"{kind.title()}VectorT")(values=list(values))
    return getattr(schema.SparseIndexVector, f"{kind.title()}Vector"), vector


def sparse(matrix, block=(1, 1), kind="int32"):
    """Rows of blocks, each with a list of the blocks that are not all zeros."""
    rows, columns = np.floor_divide(matrix.shape, block)
    blocks = matrix.reshape(rows, block[0], columns, block[1]).transpose(0, 2, 1, 3)
    kept = blocks.any(axis=(2, 3))
    blocked = [axis for axis in (0, 1) if block[axis] > 1]
    segments = indices([0, *kept.sum(1).cumsum()], kind)
    levels = [
        schema.DimensionMetadataT(0, rows),
        schema.DimensionMetadataT(1, 0, *segments, *indices(kept.nonzero()[1], kind)),
        *(schema.DimensionMetadataT(0, block[axis]) for axis in blocked),
    ]

    def weights_of(net):
        stored = net.constant(blocks[kept])
        tensor = net.graph.tensors[stored]
        tensor.shape = matrix.shape
        tensor.sparsity = schema.SparsityParametersT(list(range(len(levels))), blocked, levels)
        dense = net.declare(matrix.shape, "float32")
        net.add_operator("DENSIFY", [stored], [dense])
        return dense

    return dense_layer(weights_of, *matrix.shape)


def sparse_matrix():
    random = np.random.default_rng(0)
    return (random.normal(size=(8, 12)) * (random.random((8, 12)) < 0.2)).astype(np.float32)


def four_bits(steps, scale):
    def weights_of(net):
        halves = steps.ravel().astype(np.uint8) & 15
        stored = net.constant(halves[::2] | halves[1::2] << 4, scale)
        net.graph.tensors[stored].shape = steps.shape
        net.graph.tensors[stored].type = schema.TensorType.INT4
        return stored

    return dense_layer(weights_of, *steps.shape)


def by_offset(net):
    """The buffers' bytes follow the FlatBuffer, as in files of over 2 GiB and all of PyTorch's."""
    buffers = [(each, each.data.tobytes()) for each in net.model.buffers if each.data is not None]
    for buffer, data in buffers:
        buffer.data, buffer.offset, buffer.size = None, 1, len(data)

    place = start = len(net.to_bytes()) + 15 & ~15
    for buffer, data in buffers:
        buffer.offset = place
        place += len(data)
    return net.to_bytes().ljust(start, b"\0") + b"".join(data for _, data in buffers)


def composite(target=1):
    """Twice an operator that stands for a subgraph, which gives x * tanh(x)."""
    net = Net()
    x = net.input([3, 4])
    for _ in range(2):
        x = net.op("STABLEHLO_COMPOSITE", [x])
        operator = net.graph.operators[-1]
        operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
        operator.builtinOptions2 = schema.StableHLOCompositeOptionsT("example.gate", target)

    net.graph = schema.SubGraphT(tensors=[], operators=[])
    net.model.subgraphs.append(net.graph)
    net.graph.inputs = [x := net.declare([3, 4], "float32")]
    net.op("MUL", [x, net.op("TANH", [x])])
    return net


def flat_table(builder, *fields):
    """A field is None, an enumeration, text, a table as a tuple, or a list of floats or tables."""

    def place(field):
        if isinstance(field, str):
            return builder.CreateString(field)
        if isinstance(field, tuple):
            return flat_table(builder, *field)
        if isinstance(field[0], float):
            return builder.CreateNumpyVector(np.array(field, np.float32))
        tables = [place(each) for each in field]
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    places = [0 if each is None or isinstance(each, int) else place(each) for each in fields]
    builder.StartObject(len(fields))
    for slot, (field, offset) in enumerate(zip(fields, places, strict=True)):
        if isinstance(field, int):
            builder.PrependInt8Slot(slot, field, 0)
        else:
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    return builder.EndObject()


def description(labels="classes.txt"):
    """A ModelMetadata, with its fields in the order of metadata_schema.fbs."""
    normalization = (1, ([123.675, 116.28, 103.53], [58.395]))
    picture = ("image", None, None, None, [normalization])
    scores = ("score", None, None, None, None, None, [("notes.txt", None, 1), (labels, None, 2)])
    subgraph = (None, None, [picture], [scores, ("extra",)])

    builder = flatbuffers.Builder()
    fields = ("Example", "Tells things apart", "v2", [subgraph], "A maker", "MIT")
    builder.Finish(flat_table(builder, *fields), b"M001")
    return bytes(builder.Output())


def with_buffers(buffers):
    net = plain()
    for name, data in buffers.items():
        net.model.metadata.append(schema.MetadataT(name, net.buffer(data)))
    return net.to_bytes()


def with_archive(model, files, level=None, is_joined=False):
    """Offsets count from the model's start, or if the archive `is_joined` to it, from its own."""
    stream = io.BytesIO(b"" if is_joined else model)
    method = zipfile.ZIP_STORED if level is None else zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(stream, "a", method, compresslevel=level) as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, method, level)
    return (model if is_joined else b"") + stream.getvalue()


def unusual():
    """One file of each kind."""
    text = '{"task": "pose", "names": {"0": "caf\\u00e9", "1": "\\ud83d\\ude00"}, "nms": [true]}'
    described = with_buffers({"TFLITE_METADATA": description(), "notes": text.encode()})
    labels = "".join(f"class {number}\n" for number in range(40))
    files = {"classes.txt": labels, "metadata.json": text}
    return [
        sparse(sparse_matrix()).to_bytes(),
        sparse(sparse_matrix(), (2, 4), "uint8").to_bytes(),
        four_bits(np.arange(96).reshape(8, 12) % 16 - 8, 0.25).to_bytes(),
        by_offset(plain()),
        composite().to_bytes(),
        *(with_archive(described, files, level) for level in (None, 0, 9)),
    ]
