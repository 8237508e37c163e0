"""Writes the seeds of a fuzz target: python -m fuzz.seeds TARGET FOLDER."""

import struct
import sys
from pathlib import Path

from onnx import helper, load_from_string

from support import (
    byte_rewrites,
    control_suite,
    functions,
    network_suite,
    rewrites,
    tflite_files,
    tflite_nets,
    tflite_suite,
)
from support.nets import Case
from support.operator_suite import CASES
from support.plain_suite import FAMILIES, plain_case, quantized
from support.random_cnn import random_cnn
from support.random_shapes import random_shapes

from . import command_seeds
from apunn import Context
from apunn._library import api

LARGEST_SEED = 8 << 10


def with_optional_inputs(data):
    model = load_from_string(data)
    for tensor in model.graph.initializer:
        model.graph.input.append(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
    return model.SerializeToString()


def onnx():
    cases = [plain_case(name, seed) for name in FAMILIES for seed in range(6)]
    cases += [Case(f"quantized_{seed}", quantized) for seed in range(2)]
    cases += [*CASES, *map(random_cnn, range(120)), *map(random_shapes, range(60))]
    cases += [*byte_rewrites.CASES, *rewrites.CASES]
    cases += [
        network_suite.network_case(name, seed)
        for name in network_suite.FAMILIES
        for seed in range(6)
    ]
    models = [case.sample().model for case in (*cases, *control_suite.CASES)]
    models += [model.SerializeToString() for model in functions.MODELS.values()]
    models += [with_optional_inputs(case.sample().model) for case in CASES[::8]]
    return (model for model in models if len(model) <= LARGEST_SEED)


def tflite():
    models = [
        tflite_nets.sample(case, form, seed).model
        for case, forms in tflite_suite.CASES.values()
        for form in forms
        for seed in range(2)
    ]
    return (model for model in [*models, *tflite_files.unusual()] if len(model) <= LARGEST_SEED)


def checksum(data):
    result = 0xCBF29CE484222325
    for byte in data:
        result = (result ^ byte) * 0x100000001B3 % 2**64
    return result


def cache():
    with Context(backend="cpu") as context:
        figures = context.figures()
    families = sum(name.endswith(".gflops") for name in figures)

    for speed in (0, 0.5, 30, 900):
        cpu = [8] * families + [4, 512, 6, 2, 1.1]
        gpu = [speed] * families + [5, 60, 3, 0, 1, 1.2]
        contents = struct.pack(f"q{len(cpu + gpu)}d", 0, *cpu, *gpu)
        library = checksum(api.version() + b"\0")
        header = (b"apunn\n", 1, library, 1, len(contents), checksum(contents))
        yield struct.pack("8s5Q", *header) + contents


def main(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    write = getattr(command_seeds, target, None) or globals()[target]
    for index, seed in enumerate(write()):
        (folder / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
