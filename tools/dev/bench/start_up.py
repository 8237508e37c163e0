"""What a first result, a new shape and the probe cost."""

import argparse
import functools
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from ...fetch.onnx_writer import Graph
from .. import BUILD
from ..networks import NETWORKS, Network
from ..rigs import RIGS
from . import inputs, tables, timing
from .rigging import frame_call, on_rig, rig_context, settle, usual_rig
from apunn import Context, Model, Runner

Row = list[object]

PROCESSES = 5
NEW_SHAPES = 40
PLANNING_TARGETS_US = {"yunet": 100, "pnet": 20}


def lone_convolution() -> bytes:
    graph = Graph("convolution")
    weights = graph.constant((1, 1, 5, 5), np.full(25, 0.04, "<f4").tobytes())
    graph.node("Conv", "input", weights, output="output")
    return graph.model({"input": (1, 1, 200, 200)}, {"output": (1, 1, 196, 196)})


LONE = Network("lone", "5×5 convolution, 200×200", (1, 1, 200, 200), lone_convolution)


def time_first_frames(network: Network, path: Path) -> list[float]:
    """In a new process: all up to an open runner, the first run, the second, and a steady one."""
    frame = network.input()

    start = time.perf_counter()
    with Context(backend="auto") as context, Model(path) as model, Runner(model, context) as runner:
        opening = (time.perf_counter() - start) * 1000
        call = frame_call(runner, frame)
        return [opening, timing.time_once(call), timing.time_once(call), timing.take_turn(call)]


def first_frames(network: Network, path: Path) -> list[float]:
    samples = [on_rig("layered", time_first_frames, network, path) for _ in range(PROCESSES)]
    return [statistics.median(column) for column in zip(*filter(None, samples), strict=True)]


def first_results(folder: Path) -> list[Row]:
    if RIGS["layered"].lacking():
        return []

    yunet = NETWORKS["yunet"]
    opening, first, _, steady = first_frames(yunet, inputs.fetched("yunet") or yunet.write(folder))
    _, lone_first, lone_second, _ = first_frames(LONE, LONE.write(folder))
    return [
        [
            f"Loading YuNet to its first result, {opening + first:.2f} ms, in steady frames",
            *(tables.ratio((opening + first) / steady), "3×"),
        ],
        [
            f"{LONE.title}: first run, {lone_first:.3f} ms, over the second, {lone_second:.3f} ms",
            *(tables.ratio(lone_first / lone_second), "2×, or 0.2 ms more"),
        ],
    ]


def one_photo(folder: Path) -> list[Row]:
    model, photo = inputs.fetched("yunet"), inputs.fetched("astronaut")
    if not model or not photo:
        return [["`apunn detect` on one photo", None, "needs YuNet and a photo"]]

    def detect(backend: str) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            subprocess.run(
                [BUILD / "apunn", "detect", "-m", model, "--backend", backend, photo],
                env={**os.environ, **RIGS["layered"].environment, "XDG_CACHE_HOME": cache},
                stdout=subprocess.DEVNULL,
                check=True,
            )

    times = timing.interleave({name: functools.partial(detect, name) for name in ("auto", "cpu")})
    title = f"`apunn detect` on one photo, {times['auto']:.1f} ms, over `--backend cpu`"
    return [[title, tables.ratio(times["auto"] / times["cpu"]), "1.15×"]]


def time_planning() -> list[Row]:
    """With the GPU ready, so that every way of sharing the work is weighed."""
    rows: list[Row] = []

    with rig_context(backend="auto", log_level="info") as context:
        for name, target in PLANNING_TARGETS_US.items():
            network = NETWORKS[name]
            with Model(network.build()) as model, Runner(model, context) as runner:
                settle(context, runner, network.input())
                context.assume(context.figures())
                times = []

                for step in range(NEW_SHAPES):
                    _, _, height, width = network.shape
                    runner.run(network.input((1, 3, height - step % 5 * 32, width - step % 8 * 32)))
                    times.append(runner.counters().plan_us)

            title = f"Binding and placing a new shape of {network.title.split(',')[0]}"
            rows.append([title, f"{statistics.median(times):.1f} µs", f"{target} µs"])

        (milliseconds,) = re.findall(r"the probe measured for (\d+) ms", str(context.log))
    return [*rows, ["The probe's measuring, builds aside", f"{milliseconds} ms", "1,000 ms"]]


def planning(_folder: Path) -> list[Row]:
    return on_rig(usual_rig(), time_planning) or []


def choosing(_folder: Path) -> list[Row]:
    output = subprocess.run([BUILD / "bench/choose"], capture_output=True, text=True, check=True)
    return [
        [f"Choosing a {side} kernel: 3×3 stride 2 of 128×192×17×17", f"{ns} ns", "1,000 ns"]
        for side, ns in map(str.split, output.stdout.splitlines())
    ]


PARTS = {"first": first_results, "photo": one_photo, "planning": planning, "choosing": choosing}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()

    tables.heading(
        "Starting",
        "With `auto` and an empty cache. First results are medians over new processes, in which "
        f"PoCL is reported as a GPU; planning and the probe are timed on the rig {usual_rig()}.",
    )
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for part in options.parts for row in PARTS[part](Path(folder))]
    tables.table(["Measure", "Result", "At most"], rows)


if __name__ == "__main__":
    main()
