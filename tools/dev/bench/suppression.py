"""How the time of non-maximum suppression grows with the boxes, in layouts kind and hostile."""

import math
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import apunn
from . import tables

# The cells of YuNet at 640×480, each of which is a candidate under a threshold of 0.
USUAL = 6300

Boxes = NDArray[np.float32]


def layouts(count: int) -> dict[str, tuple[Boxes, float]]:
    """Each has its boxes as x, y, width and height, and the overlap that it allows."""
    random = np.random.default_rng(0)
    side = math.sqrt(count)
    place = np.arange(count)
    odd = place % 2 == 1

    def uniform(low: float, high: float) -> NDArray[np.float64]:
        return random.uniform(low, high, count)

    def boxes(*columns: object) -> Boxes:
        return np.stack(np.broadcast_arrays(*map(np.asarray, columns)), axis=1).astype(np.float32)

    crowd = boxes(uniform(0, 8 * side), uniform(0, 8 * side), uniform(8, 40), uniform(8, 40))
    giant = np.vstack([crowd[1:], [[0, 0, 8 * side, 8 * side]]]).astype(np.float32)
    strips = np.where(odd[:, None], boxes(0, place, count, 1), boxes(place, 0, 1, count))
    width, height = 2 ** uniform(-30, 30), 2 ** uniform(-30, 30)
    row = 2 * (place // side)
    dots, lines = (
        boxes(2 * (place % side), row, 1, 1),
        boxes(0, row + 1 + place % side / side, 2 * side, 0.25 / side),
    )
    ruled = np.where(odd[:, None], dots, lines)

    return {
        "A crowd": (crowd, 0.3),
        "A crowd, and one box over all": (giant, 0.0001),
        "A column": (boxes(0, place, 10, 1), 0.3),
        "A row": (boxes(place, 0, 1, 10), 0.3),
        "Strips that cross": (strips, 0.3),
        "One centre, every size": (boxes(-width / 2, -height / 2, width, height), 0.95),
        "Every size everywhere": (boxes(uniform(0, 1), uniform(0, 1), width, height), 0.5),
        "Nearly one box": (boxes(uniform(0, 9), uniform(0, 9), uniform(90, 99), 99), 0.999),
        "Hairlines between rows of dots": (ruled, 0.3),
        "The same, no overlap allowed": (ruled, 0),
    }


def operator_model(overlap: float) -> bytes:
    node = helper.make_node("NonMaxSuppression", ["boxes", "scores", "most", "overlap"], ["kept"])
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in node.input[:2]
    ]
    constants = [
        numpy_helper.from_array(np.array(2**40), "most"),
        numpy_helper.from_array(np.array(overlap, np.float32), "overlap"),
    ]
    outputs = [helper.make_empty_tensor_value_info("kept")]
    graph = helper.make_graph([node], "suppression", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return bytes(model.SerializeToString())


def least_milliseconds(call: Callable[[], object]) -> float:
    """Of this thread's CPU time, in up to five calls or a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return 1000 * min(times)


def measure(context: apunn.Context, boxes: Boxes, overlap: float) -> tuple[float, float]:
    scores = np.random.default_rng(1).random(len(boxes), np.float32)
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    runner = apunn.Runner(apunn.Model(operator_model(overlap)), context)

    return (
        least_milliseconds(lambda: apunn.nms(boxes, scores, overlap)),
        least_milliseconds(lambda: runner.run(corners[None], scores[None, None])),
    )


def main() -> None:
    usual, tenfold = layouts(USUAL), layouts(10 * USUAL)
    rows = []

    with apunn.Context(backend="cpu", threads=1) as context:
        for name in usual:
            small, large = measure(context, *usual[name]), measure(context, *tenfold[name])
            growth = [
                tables.ratio(after / before) for before, after in zip(small, large, strict=True)
            ]
            rows.append([name, small[0], large[0], growth[0], small[1], large[1], growth[1]])

    tables.heading(
        "Suppression",
        f"Milliseconds of CPU time for {USUAL:,} boxes and for ten times as many. Growth as "
        f"n log n is {10 * math.log(10 * USUAL) / math.log(USUAL):.1f}×, and as n² 100×.",
    )
    tables.table(
        ["Layout", "`apunn_nms`", "Tenfold", "Growth", "NonMaxSuppression", "Tenfold", "Growth"],
        rows,
    )


if __name__ == "__main__":
    main()
