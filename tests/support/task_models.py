"""Models whose outputs a test chooses, in the shapes that each family of detectors gives."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

NAMES = ["cat", "dog's toy", 'a "bird", žlutý']


def declare(name, dtype, shape):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def graph_model(nodes, inputs, outputs, constants=None, **metadata):
    """`inputs` and `outputs` map names to (dtype, shape)."""
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, *kind) for name, kind in inputs.items()],
        [declare(name, *kind) for name, kind in outputs.items()],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    return model


def giving(outputs, picture=(1, 3, 64, 96), inputs=None, shapes=None, steps=None, **metadata):
    """Gives these arrays for any picture. `shapes` declares other shapes for some of them, and
    `steps` quantises some to int8 with a scale."""
    nodes, constants, declared = [], {}, {}

    for name, values in outputs.items():
        values = values.astype("f4") if values.dtype == "f8" else values
        constants[f"{name}/values"], dtype = values, values.dtype

        if name in (steps or {}):
            constants |= {f"{name}/scale": np.float32(steps[name]), f"{name}/zero": np.int8(-128)}
            operands = [f"{name}/{part}" for part in ("values", "scale", "zero")]
            nodes.append(helper.make_node("QuantizeLinear", operands, [name]))
            dtype = "i1"
        else:
            nodes.append(helper.make_node("Identity", [f"{name}/values"], [name]))
        declared[name] = dtype, (shapes or {}).get(name, values.shape)

    inputs = {"images": ("f4", picture), **(inputs or {})}
    return graph_model(nodes, inputs, declared, constants, **metadata)


def echo(picture=(1, 3, 64, 96), dtype="f4", **metadata):
    """Gives its input back, so that a test can see what a model would be fed."""
    nodes = [helper.make_node("Identity", ["images"], ["seen"])]
    return graph_model(nodes, {"images": (dtype, picture)}, {"seen": (dtype, picture)}, **metadata)


def ultralytics(task="detect", names=NAMES, **more):
    """The metadata of its exports."""
    return {"task": task, "names": dict(enumerate(names)), "imgsz": [64, 96], **more}


def cells(width=96, height=64):
    return sum((width // stride) * (height // stride) for stride in (8, 16, 32))


def table(rows, columns, filled):
    """One batch of zeros, but for the rows in `filled`, by their index."""
    values = np.zeros((1, rows, columns), "f4")
    for index, row in filled.items():
        values[0, index] = row
    return values


def halves():
    """Two prototypes for a 96×64 input: positive left of x = 48, and positive above y = 32."""
    y, x = np.mgrid[0:16, 0:24] + 0.5
    return np.stack([12 - x, 8 - y])[None].astype("f4")


def instance_model():
    """A cat in the left half of its box, and under it a dog's toy in the upper half of its own."""
    rows = {5: [48, 32, 48, 32, 0.9, 0, 0, 1, 0], 70: [32, 32, 48, 48, 0, 0.6, 0, 0, 1]}
    outputs = {"output0": table(cells(), 9, rows).transpose(0, 2, 1), "output1": halves()}
    return giving(outputs, **ultralytics("segment"))


def save(model, path):
    onnx.save(model, path)
    return path
