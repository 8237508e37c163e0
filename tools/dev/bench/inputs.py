"""The models and photos that the benchmarks run on."""

import dataclasses
import functools
import hashlib
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PIL import Image, ImageOps

from .. import BUILD
from ..networks import EVERY_NETWORK
from ..networks.quantized import quantize
from .workers import Array, Job

WORK = BUILD / "bench"

# What the corpus has for each entry of the catalogue, and the name that apunn-fetch gives it.
FETCHED = {
    "yunet": ("models/yunet_2023mar.onnx", "yunet.onnx"),
    "mtcnn": ("models/mtcnn", "mtcnn"),
    "astronaut": ("images/astronaut.png", "astronaut.png"),
}


def corpus() -> Path | None:
    return Path(os.environ["CORPUS"]).resolve() if os.environ.get("CORPUS") else None


def fetched(name: str) -> Path | None:
    """An entry of the catalogue, from the corpus or from where `make bench` fetches it to."""
    places = zip((corpus(), WORK / "fetched"), FETCHED[name], strict=True)
    paths = (folder / path for folder, path in places if folder)
    return next((path for path in paths if path.exists()), None)


def photo(path: Path, width: int, height: int) -> Array:
    """RGB pixels, cropped to the proportions from the top and resized."""
    with Image.open(path) as image:
        return np.array(ImageOps.fit(image.convert("RGB"), (width, height), centering=(0.5, 0)))


def fed_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {constant.name for constant in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def dimensions(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    """An open one is 0."""
    return tuple(max(each.dim_value, 0) for each in value.type.tensor_type.shape.dim)


def make_job(model: onnx.ModelProto, *arrays: Array) -> Job:
    """Fixes the model to the arrays' shapes, which is what the peers optimise best.

    The file's folder is named after its content, and keeps the peers' conversions of it.
    """
    feeds = {}
    for value, array in zip(fed_inputs(model), arrays, strict=True):
        feeds[value.name] = array
        for dimension, size in zip(value.type.tensor_type.shape.dim, array.shape, strict=True):
            dimension.dim_value = size

    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    data = onnx.shape_inference.infer_shapes(model, data_prop=True).SerializeToString()

    path = WORK / "models" / hashlib.sha256(data).hexdigest()[:16] / "model.onnx"
    if not path.exists() or path.stat().st_size != len(data):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    outputs = tuple(output.name for output in model.graph.output)
    quantized = any("QuantizeLinear" in node.op_type for node in model.graph.node)
    return Job(path, feeds, outputs, quantized=quantized)


@functools.cache
def network_job(name: str) -> Job:
    network = EVERY_NETWORK[name]
    return make_job(onnx.load_from_string(network.build()), network.input())


@functools.cache
def quantized_job(name: str) -> Job:
    """The network's quantised twin, calibrated on the input that it is timed on."""
    job = network_job(name)
    path = job.model.with_name("quantized.onnx")
    if not path.exists():
        quantize(job.model, path, job.inputs.values())
    return make_job(onnx.load(path), *job.inputs.values())


def picture(shape: Sequence[int], dtype: Any) -> Array:
    """Noise over all bytes, or from 0 to 1."""
    noise = np.random.default_rng(0).random(shape, np.float32)
    if np.issubdtype(dtype, np.integer):
        noise = noise * 256 - (128 if dtype == np.int8 else 0)
    return noise.astype(dtype)


def tflite_job(path: Path) -> Job:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path))
    arrays = {x["name"]: picture(x["shape"], x["dtype"]) for x in interpreter.get_input_details()}
    types = {np.dtype(each["dtype"]) for each in interpreter.get_tensor_details()}
    return Job(path, arrays, quantized=any(each.itemsize == 1 for each in types))


def file_job(path: Path) -> Job:
    """At the declared shape, with 1×3×480×640 where that is open."""
    if path.suffix == ".tflite":
        return tflite_job(path)

    model = onnx.load(path)
    arrays = []
    for value in fed_inputs(model):
        sizes = zip(dimensions(value), (1, 3, 480, 640), strict=False)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        arrays.append(picture([declared or default for declared, default in sizes], dtype))
    job = make_job(model, *arrays)

    # Engines round to float16 in different places, so their results differ as quantised ones do.
    return dataclasses.replace(job, quantized=job.quantized or arrays[0].dtype == np.float16)


def megaflop(job: Job) -> float:
    """Two operations for each multiply-add of the convolutions and dense layers, done directly."""
    graph = onnx.load(job.model).graph
    shapes = {value.name: dimensions(value) for value in (*graph.value_info, *graph.output)}
    weights = {constant.name: constant.dims for constant in graph.initializer}

    return 2e-6 * sum(
        math.prod(shapes[node.output[0]]) * math.prod(weights[node.input[1]][1:])
        for node in graph.node
        if node.op_type in ("Conv", "Gemm")
    )
