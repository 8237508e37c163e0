"""The plain-layout operators at the shapes of detection heads, beside onnxruntime."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import apunn
from . import tables, timing
from apunn._library import api, check

# A tuple is the shape of an input, and anything else a constant.
CASES: list[tuple[str, Sequence[Any], dict[str, Any]]] = [
    ("MatMul", [(4, 400, 32), (4, 32, 400)], {}),
    ("MatMul", [(1, 32, 32), (1, 32, 25600)], {}),
    ("Gemm", [(8, 512), (1000, 512)], {"transB": 1}),
    ("Transpose", [(1, 84, 8400)], {"perm": [0, 2, 1]}),
    ("Transpose", [(1, 3, 85, 40, 40)], {"perm": [0, 1, 3, 4, 2]}),
    ("Softmax", [(1, 4420, 2)], {}),
    ("Softmax", [(4, 400, 400)], {}),
    ("Softmax", [(1, 16, 33600)], {"axis": 1}),
    ("Concat", [(1, 84, 6400), (1, 84, 1600)], {"axis": 2}),
    ("Concat", [(1, 4420, 2), (1, 4420, 2)], {"axis": 2}),
    ("Slice", [(1, 25200, 85), [0], [4], [2]], {}),
    ("Gather", [(8400, 84), list(range(0, 8400, 7))], {}),
    ("Add", [(1, 4, 8400), (1, 1, 8400)], {}),
    ("Mul", [(1, 4420, 2), (2,)], {}),
    ("Greater", [(1, 80, 8400), ()], {}),
    ("Sigmoid", [(1, 80, 8400)], {}),
    ("Exp", [(1, 4420, 2)], {}),
    ("ReduceMax", [(1, 8400, 80), [2]], {}),
    ("ReduceMean", [(1, 80, 8400), [1]], {}),
    ("ArgMax", [(1, 21, 16384)], {"axis": 1}),
    ("TopK", [(1, 24000), [300]], {}),
    ("InstanceNormalization", [(1, 32, 112, 112), (32,), (32,)], {}),
    ("LayerNormalization", [(1, 3136, 96), (96,), (96,)], {}),
    ("Pad", [(1, 32, 112, 112), [0, 0, 1, 1, 0, 0, 1, 1]], {"mode": "wrap"}),
    ("Resize", [(1, 16, 64, 64), None, [1.0, 1.0, 2.0, 2.0]], {"mode": "cubic"}),
    ("DepthToSpace", [(1, 36, 112, 112)], {"blocksize": 2, "mode": "CRD"}),
]


def one_node(operator: str, operands: Sequence[Any], attributes: dict[str, Any]) -> bytes:
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    inputs, constants = [], []
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, tuple):
            inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, operand))
        elif operand:
            kind = np.float32 if isinstance(operand[0], float) else np.int64
            constants.append(numpy_helper.from_array(np.array(operand, kind), name))

    results = ["y", "indices"][: 1 + (operator == "TopK")]
    node = helper.make_node(operator, names, results, **attributes)
    outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], operator, inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return bytes(model.SerializeToString())


def measure(context: apunn.Context, model: bytes, shapes: list[tuple[int, ...]]) -> list[object]:
    """Both engines get their inputs in place and keep their outputs. Each is timed from Python."""
    random = np.random.default_rng(0)
    arrays = [np.asarray(random.standard_normal(shape, np.float32)) for shape in shapes]
    runner = apunn.Runner(apunn.Model(model), context)
    dims = [(ctypes.c_int64 * len(shape))(*shape) for shape in shapes]
    handle = runner._handle
    lent = [(i, dims[i], array.ndim, array.ctypes.data) for i, array in enumerate(arrays)]

    def ours() -> None:
        for arguments in lent:
            api.runner_set_input(handle, *arguments)
        check(api.runner_run(handle))

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    bound = session.io_binding()
    for declared, array in zip(session.get_inputs(), arrays, strict=True):
        bound.bind_cpu_input(declared.name, array)
    for declared in session.get_outputs():
        bound.bind_output(declared.name)

    calls = {"ours": ours, "theirs": lambda: session.run_with_iobinding(bound)}
    times = timing.interleave(calls, rounds=5, seconds=0.008)
    ratio = tables.ratio(times["theirs"] / times["ours"])
    return [1000 * times["ours"], 1000 * times["theirs"], ratio]


def main() -> None:
    rows = []
    with apunn.Context(backend="cpu", threads=1) as context:
        for operator, operands, attributes in CASES:
            shapes = [operand for operand in operands if isinstance(operand, tuple)]
            title = f"{operator} {'×'.join(map(str, shapes[0]))}"
            rows.append(
                [title, *measure(context, one_node(operator, operands, attributes), shapes)]
            )

    tables.heading("Plain operators", "One node on one thread, with all operands fed at run time.")
    tables.table(["Microseconds", "apunn", "onnxruntime", "Speed-up"], rows)


if __name__ == "__main__":
    main()
