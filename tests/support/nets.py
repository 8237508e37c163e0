"""Builds small ONNX models with seeded weights, and knows each tensor's shape as it goes."""

import functools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.reference import Reference


class Net:
    """`net.Relu(x)` adds a node of that operator, whose operands may be names, numbers or arrays.

    `scale` multiplies the height and width of the inputs that `image` adds.
    """

    def __init__(self, seed=0, opset=20, scale=1):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.scale = scale
        self.nodes = []
        self.declared = []
        self.inputs = []
        self.constants = {}
        self.types = {}
        self.prefix = ""  # of its names, in a subgraph
        self.values = {}  # of the constants and shape arithmetic that are known

    def __getattr__(self, operator):
        if not operator[0].isupper():
            raise AttributeError(operator)
        return functools.partial(self.node, operator)

    def feed(self, array, declared=None):
        name = f"{self.prefix}input{len(self.inputs)}"
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(array)
        self.declared.append(helper.make_tensor_value_info(name, kind, declared or array.shape))
        self.types[name] = helper.make_tensor_type_proto(kind, array.shape)
        return name

    def tensor(self, *shape, declared=None, deviation=1.0):
        return self.feed(self.draw(*shape, deviation=deviation), declared)

    def image(self, channels, height=9, width=11, batch=1, **options):
        return self.tensor(batch, channels, height * self.scale, width * self.scale, **options)

    def draw(self, *shape, deviation=1.0):
        return np.asarray(self.random.standard_normal(shape, np.float32) * np.float32(deviation))

    def positive(self, *shape):
        return self.random.uniform(0.5, 1.5, shape).astype(np.float32)

    def constant(self, value):
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic) and array.dtype.kind == "f":
            array = array.astype(np.float32)

        name = f"{self.prefix}constant{len(self.constants)}"
        tensor = self.constants[name] = numpy_helper.from_array(array, name)
        self.types[name] = helper.make_tensor_type_proto(tensor.data_type, array.shape)
        if array.size <= 16:
            self.values[name] = tensor
        return name

    def name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        return self.constant(operand)

    def node(self, operator, *operands, results=1, shape=None, **attributes):
        """`shape` is the result's, where it depends on shape arithmetic."""
        name = f"{self.prefix}{operator}{len(self.nodes)}"
        inputs = [self.name(operand) for operand in operands]
        outputs = [f"{name}_{index}" for index in range(results)]
        node = helper.make_node(operator, inputs, outputs, name, **attributes)
        self.nodes.append(node)

        self.types |= onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(operator, self.opset),
            node,
            {operand: self.types.get(operand, onnx.TypeProto()) for operand in inputs},
            {operand: self.values[operand] for operand in inputs if operand in self.values},
        )
        if shape is not None:
            self.types[outputs[0]] = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shape)
        return outputs[0] if results == 1 else outputs

    def unchecked(self, operator, *operands, results=1, kind=onnx.TensorProto.FLOAT, **attributes):
        """A node that ONNX's own inference never sees, whose results are of one `kind`."""
        name = f"{self.prefix}{operator}{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(results)]
        inputs = [self.name(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        self.types |= dict.fromkeys(outputs, helper.make_tensor_type_proto(kind, None))
        return outputs[0] if results == 1 else outputs

    def shape(self, value):
        return tuple(dim.dim_value for dim in self.types[value].tensor_type.shape.dim)

    def channels(self, value):
        return self.shape(value)[1]

    def conv(self, x, channels, size=1, stride=1, group=1, bias=True, **attributes):
        """Unless told otherwise, the padding keeps the size."""
        rank = len(self.shape(x)) - 2
        size, stride = (np.broadcast_to(item, rank).tolist() for item in (size, stride))
        if "auto_pad" not in attributes:
            reaches = np.multiply(attributes.get("dilations", 1), np.subtract(size, 1))
            attributes.setdefault("pads", (reaches // 2).tolist() * 2)

        inputs = self.channels(x) // group
        deviation = math.sqrt(1.5 / (inputs * math.prod(size)))
        weights = self.draw(channels, inputs, *size, deviation=deviation)
        biases = [self.draw(channels, deviation=0.3)] if bias else []
        return self.Conv(x, weights, *biases, strides=stride, group=group, **attributes)

    def depthwise(self, x, size=3, stride=1, **options):
        return self.conv(x, self.channels(x), size, stride, self.channels(x), **options)

    def deconv(self, x, channels, size, stride, group=1, **attributes):
        rank = len(self.shape(x)) - 2
        size, stride = (np.broadcast_to(item, rank).tolist() for item in (size, stride))
        inputs = self.channels(x)
        weights = self.draw(inputs, channels // group, *size, deviation=math.sqrt(group / inputs))
        biases = self.draw(channels, deviation=0.3)
        return self.ConvTranspose(x, weights, biases, strides=stride, group=group, **attributes)

    def dense(self, x, outputs):
        inputs = self.channels(x)
        weights = self.draw(outputs, inputs, deviation=inputs**-0.5)
        return self.Gemm(x, weights, self.draw(outputs, deviation=0.3), transB=1)

    def matmul(self, x, outputs):
        inputs = self.shape(x)[-1]
        return self.MatMul(x, self.draw(inputs, outputs, deviation=inputs**-0.5))

    def batch_norm(self, x):
        count = self.channels(x)
        shift, mean = self.draw(2, count, deviation=0.3)
        return self.BatchNormalization(x, self.positive(count), shift, mean, self.positive(count))

    def prelu(self, x):
        ones = (1,) * (len(self.shape(x)) - 2)
        return self.PRelu(x, self.draw(self.channels(x), *ones, deviation=0.5))

    def pool(self, kind, x, size, stride=1, **attributes):
        rank = len(self.shape(x)) - 2
        size, stride = (np.broadcast_to(item, rank).tolist() for item in (size, stride))
        return self.node(f"{kind}Pool", x, kernel_shape=size, strides=stride, **attributes)

    def pad(self, x, top, left, bottom, right, value=None, **attributes):
        return self.Pad(x, [0, 0, top, left, 0, 0, bottom, right], value, **attributes)

    def resize(self, x, scales=None, sizes=None, coordinates="half_pixel", **attributes):
        operands = [[1.0, 1.0, *scales]] if scales else [None, [*self.shape(x)[:2], *sizes]]
        return self.Resize(
            x, None, *operands, coordinate_transformation_mode=coordinates, **attributes
        )

    def shuffle(self, x, groups):
        batch, channels, *sides = self.shape(x)
        grouped = self.Reshape(x, [batch, groups, channels // groups, *sides])
        return self.Reshape(self.Transpose(grouped, perm=[0, 2, 1, 3, 4]), [batch, -1, *sides])

    def round_trip(self, x, scale, zero_point):
        return self.DequantizeLinear(self.QuantizeLinear(x, scale, zero_point), scale, zero_point)

    def subgraph(self, build, *examples):
        """`build` gets a Net that sees this one's values, and an input like each of the arrays."""
        inner = Net(self.random.integers(2**32), self.opset, self.scale)
        inner.prefix = f"{self.prefix}{inner.random.integers(2**32):x}/"
        inner.types = self.types
        inputs = [inner.feed(np.asarray(example)) for example in examples]
        return inner.graph(build(inner, *inputs))

    def control(self, operator, *operands, shapes=(), **attributes):
        """An If, Loop or Scan. `shapes` are those of its first results."""
        body = attributes.get("body") or attributes["then_branch"]
        outputs = body.output[operator == "Loop" :]
        names = self.unchecked(operator, *operands, results=len(outputs), **attributes)
        for index, name in enumerate(np.atleast_1d(names)):
            shape = shapes[index] if index < len(shapes) else None
            kind = outputs[index].type.tensor_type.elem_type
            self.types[name] = helper.make_tensor_type_proto(kind, shape)
        return names

    def branch(self, condition, then, otherwise, shapes=()):
        graphs = {"then_branch": self.subgraph(then), "else_branch": self.subgraph(otherwise)}
        return self.control("If", condition, shapes=shapes, **graphs)

    def loop(self, count, condition, states, build, shapes=()):
        """`build` gets a Net, the counter, the condition and the states."""
        names = [self.name(state) for state in states]
        kinds = [
            helper.tensor_dtype_to_np_dtype(self.types[x].tensor_type.elem_type) for x in names
        ]
        examples = [np.zeros(self.shape(x), kind) for x, kind in zip(names, kinds, strict=True)]
        body = self.subgraph(build, np.int64(0), True, *examples)
        for declared in body.input[2:]:
            declared.type.tensor_type.ClearField("shape")
        return self.control("Loop", count, condition, *names, shapes=shapes, body=body)

    def graph(self, outputs):
        outputs = [outputs] if isinstance(outputs, str) else outputs
        results = [
            helper.make_tensor_value_info(name, self.types[name].tensor_type.elem_type, None)
            for name in outputs
        ]
        return helper.make_graph(self.nodes, "net", self.declared, results, self.constants.values())

    def model(self, outputs):
        graph = self.graph(outputs)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


@dataclass(frozen=True)
class Sample:
    """A model's bytes and inputs for it."""

    model: bytes
    inputs: list

    @functools.cached_property
    def expected(self):
        return Reference(self.model).run(*self.inputs)


@dataclass(frozen=True)
class Case:
    """`build` adds nodes to a Net and returns the outputs. `layers`, unless None, are the `op` of
    each step that its plan should have, in any order and leaving out the changes of layout."""

    name: str
    build: Callable
    layers: str | None = None
    opset: int = 20

    def sample(self, scale=1):
        return _sample(self, scale)

    def __str__(self):
        return self.name


@functools.lru_cache(maxsize=1024)
def _sample(case, scale):
    net = Net(zlib.crc32(case.name.encode()), case.opset, scale)
    return Sample(net.model(case.build(net)), net.inputs)


def collect(cases):
    """Gives a decorator that adds a function to `cases`, under its own name."""

    def case(layers=None, opset=20):
        def add(build):
            cases.append(Case(build.__name__, build, layers, opset))
            return build

        return add

    return case
