"""How loading grows with a model's size, and how memory grows with rising input sizes."""

import math
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

import apunn
from . import tables
from .workers import peak_resident_megabytes

USUAL = 6000
BUDGET = 24 << 20
PICTURE = np.ones((1, 4, 2, 2), np.float32)


class Graph:
    """Has one input, "x", and constants for the usual operators."""

    def __init__(self) -> None:
        self.proto = GraphProto(name="graph")
        self.proto.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, "nchw"))

    def constant(self, value: Any) -> str:
        name = f"c{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, operator: str, *inputs: str, results: int = 1, **attributes: Any) -> str:
        """Gives the first output."""
        outputs = [f"v{len(self.proto.node)}.{index}" for index in range(results)]
        self.proto.node.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0]

    def conv(self, x: str) -> str:
        return self.add("Conv", x, self.constant(np.eye(4, dtype=np.float32)[..., None, None]))

    def model(self, outputs: list[str]) -> bytes:
        self.proto.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        model = helper.make_model(self.proto, opset_imports=[helper.make_opsetid("", 17)])
        return bytes(model.SerializeToString())


Build = Callable[[Graph, int], list[str]]


def chain(step: Callable[[Graph, str], str], nodes: int) -> Build:
    def build(graph: Graph, count: int) -> list[str]:
        x = graph.conv("x")
        for _ in range(count // nodes):
            x = step(graph, x)
        return [x]

    return build


def joined(operator: str, branch: Callable[[Graph], str], **attributes: Any) -> Build:
    return lambda graph, count: [
        graph.add(operator, *(branch(graph) for _ in range(count)), **attributes)
    ]


def split(graph: Graph, count: int) -> list[str]:
    tiled = graph.add("Tile", "x", graph.constant([count, 1, 1, 1]))
    graph.add("Split", tiled, results=count)
    return [graph.add("Concat", *graph.proto.node[-1].output, axis=1)]


def scales(graph: Graph, count: int) -> list[str]:
    x = graph.add(
        "Conv", "x", graph.constant(np.ones((16, 4, count, 1), "f4")), pads=[0, 0, count, 0]
    )
    for index in range(count):
        x = graph.add("Mul", x, graph.constant(np.float32(0.5 if index % 2 else 2.5)))
    return [x]


def round_trip(graph: Graph, x: str) -> str:
    scale = graph.constant(np.float32(1 + len(graph.proto.node)))
    return graph.add("DequantizeLinear", graph.add("QuantizeLinear", x, scale), scale)


def reshape(graph: Graph, x: str) -> str:
    return graph.add("Relu", graph.add("Reshape", x, graph.add("Shape", x)))


MODELS: dict[str, Build] = {
    "A Concat of plain operators": joined("Concat", lambda g: g.add("Sin", "x"), axis=1),
    "A Concat of convolutions": joined("Concat", lambda g: g.conv("x"), axis=1),
    "A Concat of constants": joined("Concat", lambda g: g.constant(PICTURE), axis=1),
    "A Concat of one value": joined("Concat", lambda g: "x", axis=1),
    "A Split and its Concat": split,
    "Outputs": lambda g, count: [g.add("Sin", "x") for _ in range(count)],
    "A chain of plain operators": chain(lambda g, x: g.add("Sin", x), 1),
    "A chain of identities": chain(lambda g, x: g.add("Identity", x), 1),
    "A chain of residual blocks": chain(lambda g, x: g.add("Add", g.conv(x), x), 2),
    "A chain of computed reshapes": chain(reshape, 3),
    "A chain of quantisations": chain(round_trip, 2),
    "A chain of scales after as many weights": scales,
}


def first_answer_ms(context: apunn.Context, build: Build, count: int) -> float:
    """The least CPU time of two tries to load, plan and run."""
    graph = Graph()
    data = graph.model(build(graph, count))
    times = []
    for _ in range(2):
        start = time.thread_time()
        with apunn.Model(data) as model, apunn.Runner(model, context) as runner:
            runner.run(PICTURE)
        times.append(time.thread_time() - start)
    return 1000 * min(times)


def rising_sizes(operator: str) -> float:
    """What the peak of resident memory gains, with sizes that rise until the budget stops them."""
    graph = Graph()
    x = "x"
    if operator == "TopK":
        x = graph.add("TopK", x, graph.constant([1]), results=2)
    elif operator == "NonZero":
        x = graph.add("NonZero", x)
    else:
        x = graph.add("Resize", x, "", graph.constant(np.array([1, 1, 1, 0.5], "f4")), mode="cubic")
    data = graph.model([graph.add("ReduceMax", x)])
    values = np.ones(BUDGET // 4, np.float32)

    with apunn.Context(backend="cpu", threads=1, memory_budget=BUDGET) as context:
        runner = apunn.Runner(apunn.Model(data), context)
        Path("/proc/self/clear_refs").write_text("5")
        before = peak_resident_megabytes()
        for count in np.geomspace(20_000, len(values), 150).astype(int):
            try:
                runner.run(values[:count].reshape(1, 1, 1, -1))
            except apunn.Error as error:
                if "budget" not in error.message:
                    raise
                break
        return peak_resident_megabytes() - before


def main() -> None:
    tables.heading(
        "Loading",
        f"Milliseconds of CPU time to load, plan and run once, with {USUAL:,} nodes or operands "
        "and ten times as many. Growth as n log n is "
        f"{10 * math.log(10 * USUAL, USUAL):.1f}×, and as n² 100×.",
    )
    rows = []
    with apunn.Context(backend="cpu", threads=1) as context:
        for name, build in MODELS.items():
            usual, tenfold = (first_answer_ms(context, build, n * USUAL) for n in (1, 10))
            rows.append([name, usual, tenfold, tables.ratio(tenfold / usual)])
    tables.table(["Model", "Usual", "Tenfold", "Growth"], rows)

    tables.heading("Rising sizes", f"Peak memory added under a budget of {BUDGET >> 20} MiB.")
    operators = ["TopK", "NonZero", "Cubic Resize"]
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        tables.table(
            ["Operator", "MB"], zip(operators, pool.map(rising_sizes, operators), strict=True)
        )


if __name__ == "__main__":
    main()
