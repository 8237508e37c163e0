"""Small TFLite models in any number form, and what LiteRT makes of them.

A case is a function that adds operators to a Net. It is called twice with one seed: in float32,
where LiteRT tells each result's shape and range, and then in the form that is wanted.
"""

import math
import zlib
from types import SimpleNamespace

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tools.dev.networks.tflite import Writer

REFERENCE = OpResolverType.BUILTIN_REF
BACK_ENDS = (OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def litert(model, inputs, back_end=REFERENCE):
    interpreter = Interpreter(
        model_content=model, num_threads=1, experimental_op_resolver_type=back_end
    )
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(details["shape"]) != array.shape:
            interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def options(name, **fields):
    return getattr(schema, f"{name}OptionsT")(**fields)


def quantize(values, kind, scale, zero):
    limits = np.iinfo(kind)
    return np.asarray(np.clip(np.rint(values / scale) + zero, limits.min, limits.max), kind)


class Net(Writer):
    """`form` is float32, float16, dynamic, int8, uint8 or int16."""

    def __init__(self, seed=0, form="float32", rehearsal=None):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.form = form
        self.is_quantized = "int" in form
        self.rehearsal = rehearsal and iter(rehearsal)
        self.back_end = REFERENCE
        self.arrays, self.results, self.formats = [], [], {}

    def draw(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.draw(0, len(choices) - 1)]

    def shape(self, least=1, most=4):
        return [self.draw(1, 6) for _ in range(self.draw(least, most))]

    def picture(self, least=1):
        return [self.draw(1, 2), *(self.draw(least, least + 9) for _ in "yx"), self.draw(1, 20)]

    def format_of(self, values):
        low, high = min(values.min(initial=0), 0), max(values.max(initial=0), 1e-3)
        if self.form == "int16":
            return float(np.float32(max(high, -low) / 32767)), 0
        scale = float(np.float32((high - low) / 255))
        return scale, int(np.iinfo(self.form).min - round(low / scale))

    def real(self, shape, low, high, like):
        """An array in the net's form, and its format: that of the tensor `like`, if given."""
        values = np.asarray(self.random.uniform(low, high, shape), np.float32)
        if not self.is_quantized:
            return values, (None, 0)
        format = self.format_of(values) if like is None else self.formats[like]
        return quantize(values, self.form, *format), format

    def feed(self, array, format=(None, 0)):
        index = self.declare(array.shape, array.dtype.name, *format)
        self.graph.inputs.append(index)
        self.arrays.append(array)
        self.formats[index] = format
        return index

    def input(self, shape, low=-2, high=3, like=None):
        return self.feed(*self.real(shape, low, high, like))

    def numbers(self, shape, low=-2, high=3, like=None):
        array, (scale, zero) = self.real(shape, low, high, like)
        return self.floats(array) if scale is None else self.constant(array, scale, zero=zero)

    def listed(self, values):
        """Integers that are a constant, or are known only when the model runs."""
        return self.pick(self.integers, lambda each: self.feed(np.array(each, np.int32)))(values)

    def floats(self, array):
        if self.form != "float16":
            return self.constant(array)
        widened = self.declare(array.shape, "float32")
        self.add_operator("DEQUANTIZE", [self.constant(array.astype(np.float16))], [widened])
        return widened

    def layer(self, data, shape, axis=0):
        """Weights that every form holds exactly, and a bias, for outputs along `axis`."""
        steps = self.random.integers(-127, 128, shape)
        depth = math.prod(shape) // shape[axis]
        scales = self.random.integers(4, 8, shape[axis]) * 2.0 ** -(9 + depth.bit_length() // 2)
        if self.pick(True, False, False) or self.form == "uint8":
            scales = np.full_like(scales, scales[0]) if self.form == "dynamic" else scales[:1]
        bias = self.random.uniform(-1, 1, shape[axis]).astype(np.float32)

        if self.is_quantized:
            units = scales * self.formats[data][0]
            wide = np.int64 if self.form == "int16" else np.int32
            bias = self.constant(np.rint(bias / units).astype(wide), units)
        else:
            bias = self.floats(bias)

        if self.form == "uint8":
            return self.constant(quantize(steps, "uint8", 1, 121), scales, zero=121), bias
        if self.form in ("int8", "int16", "dynamic"):
            return self.constant(steps.astype(np.int8), scales, axis), bias
        spread = scales.reshape([-1] + [1] * (len(shape) - 1 - axis))
        return self.floats((steps * spread).astype(np.float32)), bias

    def result(self, kind, like, format):
        known = next(self.rehearsal) if self.rehearsal else np.zeros(())
        if kind is None and self.is_quantized:
            kind = self.form
            format = format or (self.format_of(known) if like is None else self.formats[like])
        else:
            format = (None, 0)
        index = self.declare(known.shape, kind or "float32", *format)
        self.formats[index] = format
        self.results.append(index)
        return index

    def op(self, name, inputs, settings=None, kinds=(None,), like=None, format=None):
        """Gives one result, or a list. Their `kinds` are the net's own unless given."""
        outputs = [self.result(kind, like, format) for kind in kinds]
        self.add_operator(name, inputs, outputs, settings)
        self.graph.outputs = outputs
        return outputs if len(outputs) > 1 else outputs[0]


def sample(case, form, seed):
    """The file, its inputs, LiteRT's results, and those of the float32 model."""
    seed = [zlib.crc32(case.__name__.encode()), seed]
    first = Net(seed)
    case(first)
    last = [first.results.index(output) for output in first.graph.outputs]
    first.graph.outputs = first.results
    rehearsal = litert(first.to_bytes(), first.arrays, first.back_end)

    net = Net(seed, form, rehearsal)
    case(net)
    model = net.to_bytes()
    return SimpleNamespace(
        model=model,
        inputs=net.arrays,
        expected=litert(model, net.arrays, net.back_end),
        unquantized=[rehearsal[place] for place in last],
    )
