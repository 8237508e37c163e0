"""What placement gains from two processors, what it risks, and how well it predicts."""

import argparse
import contextlib
import itertools
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...fetch.onnx_writer import Graph
from ..networks import NETWORKS, Network
from ..rigs import RIGS, Layer
from . import tables, timing
from .rigging import frame_call, on_rig, rig_context, settle, usual_rig
from apunn import Error, Model, Runner

Row = list[object]

GAIN_NETWORKS = ("yunet", "pnet", "rnet")
GAIN_TARGETS = {"fine-svm": "50%", "mapped": "35%"}
HARM_RIGS = {
    "stand-in": "Stand-in",
    "pocl": "PoCL on all cores",
    "rusticl": "rusticl",
    "delayed": "1 ms a launch",
    "real": "Real GPU",
}
PROFILED_RUNS = 7
SUBMISSION_BOUNDS_MS = (0, 16, 4)


def small_product() -> bytes:
    graph = Graph("product")
    matrix = graph.constant((4, 4), np.arange(16, dtype="<f4").tobytes())
    graph.node("MatMul", "input", matrix, output="output")
    return graph.model({"input": (4, 4)}, {"output": (4, 4)})


SUBJECTS = {**NETWORKS, "matmul": Network("matmul", "MatMul, 4×4", (4, 4), small_product)}


@contextlib.contextmanager
def settled_runners(
    name: str, settings: Mapping[str, Mapping[str, Any]]
) -> Iterator[dict[str, Runner]]:
    """A runner of the network for each set of context options."""
    with contextlib.ExitStack() as stack:
        model = stack.enter_context(Model(SUBJECTS[name].build(), name))
        runners = {}

        for key, options in settings.items():
            context = stack.enter_context(rig_context(**options))
            runners[key] = stack.enter_context(Runner(model, context))
            settle(context, runners[key], SUBJECTS[name].input())
        yield runners


def race(name: str, runners: Mapping[str, Runner]) -> dict[str, float]:
    frame = SUBJECTS[name].input()
    return timing.interleave({key: frame_call(runner, frame) for key, runner in runners.items()})


def gpu_share(runner: Runner) -> float:
    """Of the work, as the CPU would time it."""
    layers = runner.layers()
    total = sum(layer.cpu_us for layer in layers)
    return float(sum(layer.cpu_us * layer.gpu_share for layer in layers) / total) if total else 0


def measure_gain(names: list[str], memory: str) -> list[Row]:
    settings = {
        backend: {"backend": backend, "memory": memory} for backend in ("cpu", "gpu", "auto")
    }
    rows: list[Row] = []

    for name in names:
        with settled_runners(name, settings) as runners:
            times = race(name, runners)
            share = gpu_share(runners["auto"])

        single = min(times["cpu"], times["gpu"])
        ideal = 1 / (1 / times["cpu"] + 1 / times["gpu"])
        gain = (single - times["auto"]) / (single - ideal)
        rows.append(
            [
                *(SUBJECTS[name].title, memory, *times.values(), ideal, f"{share:.0%}"),
                *(tables.ratio(single / times["auto"]), f"{gain:.0%}", GAIN_TARGETS[memory]),
            ]
        )
    return rows


def gain(options: argparse.Namespace) -> None:
    tables.heading(
        "Both processors at once",
        "In ms. The gain is how far `auto` gets from the better single "
        "processor towards the ideal, 1 / (1/cpu + 1/gpu).",
    )
    names = options.networks or GAIN_NETWORKS
    columns = ["Route", "cpu", "gpu", "auto", "Ideal", "On the GPU", "Speed-up", "Gain", "Target"]

    for rig in options.rig:
        parts = (on_rig(rig, measure_gain, names, memory) or [] for memory in options.memory)
        tables.table([f"Network, on the rig {rig}", *columns], itertools.chain(*parts))


def measure_harm(names: list[str]) -> list[str]:
    cells = []
    for name in names:
        settings = {backend: {"backend": backend} for backend in ("cpu", "auto")}
        with settled_runners(name, settings) as runners:
            times = race(name, runners)
            cells.append(f"{times['auto'] / times['cpu']:.2f} ({gpu_share(runners['auto']):.0%})")
    return cells


def harm(options: argparse.Namespace) -> None:
    tables.heading(
        "Never slower than the CPU",
        "The time of `auto` over that of `cpu`, and in brackets the GPU's share of the work. "
        "The target is at most 1.05.",
    )
    names = options.networks or list(SUBJECTS)
    columns = {HARM_RIGS[rig]: on_rig(rig, measure_harm, names) for rig in options.harm_rigs}
    measured = {title: cells for title, cells in columns.items() if cells}
    titles = [SUBJECTS[name].title for name in names]
    tables.table(["Network", *measured], zip(titles, *measured.values(), strict=True))


def layer_errors(runner: Runner, call: timing.Call, backend: str) -> list[float]:
    """Each layer's prediction, made before it is profiled, against the median of its times."""
    predictions = [layer.predicted_us for layer in runner.layers()]
    runner.profile()
    runs = []

    for _ in range(PROFILED_RUNS):
        call()
        runs.append(runner.layers())

    runner.profile(False)
    errors = []
    for predicted, *samples in zip(predictions, *runs, strict=True):
        measured = statistics.median(layer.measured_us for layer in samples)
        if measured > 0 and all(layer.backend == backend for layer in samples):
            errors.append(abs(predicted / measured - 1))
    return errors


def measure_errors(names: list[str], backend: str) -> list[list[float]]:
    errors = []
    for name in names:
        with settled_runners(name, {"auto": {"backend": "auto"}}) as runners:
            runner = runners["auto"]
            for layer in runner.layers():
                with contextlib.suppress(Error):
                    runner.pin(layer.name, backend)

            call = frame_call(runner, SUBJECTS[name].input())
            call()
            errors.append(layer_errors(runner, call, backend))
    return errors


def model(options: argparse.Namespace) -> None:
    tables.heading(
        "The cost model",
        f"On the rig {options.rig[0]}: the median error of a layer's predicted time, once "
        "placement has settled, with all layers pinned to one processor. The target is 20%.",
    )
    names = options.networks or list(NETWORKS)
    columns = []

    for backend in ("cpu", "gpu"):
        if errors := on_rig(options.rig[0], measure_errors, names, backend):
            pooled = [error for layers in errors for error in layers]
            columns.append([f"{statistics.median(layers):.0%}" for layers in (*errors, pooled)])

    titles = [*(SUBJECTS[name].title for name in names), "All layers"]
    if columns:
        tables.table(["Network", "CPU", "GPU"], zip(titles, *columns, strict=True))


def measure_submissions(names: list[str]) -> list[Row]:
    rows: list[Row] = []
    for name in names:
        cells: list[object] = []
        for bound_ms in SUBMISSION_BOUNDS_MS:
            with (
                rig_context(backend="gpu", max_submission_ms=bound_ms) as context,
                Runner(Model(SUBJECTS[name].build(), name), context) as runner,
                Layer() as layer,
            ):
                runner.profile()
                call = frame_call(runner, SUBJECTS[name].input())
                layer.reset()
                for _ in range(PROFILED_RUNS):
                    call()
                cells.append(layer.longest_submission_ms())
        rows.append([SUBJECTS[name].title, *cells])
    return rows


def submissions(options: argparse.Namespace) -> None:
    tables.heading(
        "The longest submission",
        f"In ms of the device's own time, over a runner's first {PROFILED_RUNS} runs with "
        "`--backend gpu` and no probe, for each `max_submission_ms`.",
    )
    if rows := on_rig("layered", measure_submissions, options.networks or ["yunet", "resnet18"]):
        tables.table(["Network", *(str(bound or "None") for bound in SUBMISSION_BOUNDS_MS)], rows)


PARTS = {"gain": gain, "harm": harm, "model": model, "submissions": submissions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--networks", nargs="+", choices=SUBJECTS)
    parser.add_argument("--memory", nargs="+", choices=GAIN_TARGETS, default=list(GAIN_TARGETS))
    rigs = ["stand-in", "pinned"] if usual_rig() == "stand-in" else [usual_rig()]
    parser.add_argument("--rig", nargs="+", choices=RIGS, default=rigs, help="for gain and model")
    harm_rigs = [rig for rig in HARM_RIGS if rig != "real" or rig in rigs]
    parser.add_argument("--harm-rigs", nargs="+", choices=HARM_RIGS, default=harm_rigs)
    options = parser.parse_args()

    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
