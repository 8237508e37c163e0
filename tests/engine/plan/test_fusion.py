"""Fused launches and narrow tensors among pins, split chains and short submissions."""

import numpy as np
import pytest

from support.gpu import UNTUNED
from support.rigs import on_rig
from tools.dev.networks.architectures import Seeded

from apunn import Context, Model, Runner


def residual_pyramid():
    """Separable blocks with a shortcut, a pooling, and a resize that is added to a finer level."""
    graph = Seeded("residual_pyramid")

    def separable(source):
        return graph.conv(graph.relu(graph.conv(source, 16, 1)), 0, 3)

    stem = graph.conv("input", 16, 3, 2)
    fine = graph.add(graph.conv(graph.conv(stem, 0, 3), 16, 1), stem)
    coarse = separable(graph.max_pool(separable(fine), 2))
    enlarged = graph.node("Resize", coarse, "", graph.floats(1, 1, 2, 2))
    graph.node("Relu", separable(graph.add(fine, enlarged)), output="output")
    return graph.model({"input": ("n", 3, "h", "w")}, {"output": ("n", 16, "y", "x")})


def run_on(runner, pictures):
    for slot, picture in enumerate(pictures):
        runner.set_frame(picture, slot=slot, width=56, height=40, batch=len(pictures))
    runner.execute()
    return runner.outputs()[0]


def run_with_pins(memory, precision):
    """Returns the largest error, as a share of the outputs' range, and where the kernels ran."""
    random = np.random.default_rng(5)
    model = Model(residual_pyramid())
    worst, placed = 0, set()
    options = {"memory": memory, "precision": precision, "max_submission_ms": 1, "threads": 2}

    with Context(backend="cpu") as alone, Context(backend="gpu", **UNTUNED, **options) as context:
        reference, runner = Runner(model, alone), Runner(model, context)
        for turn in range(24):
            rates = {name: random.choice([0.1, 100]) for name in context.figures()}
            rates = {name: rate for name, rate in rates.items() if name.endswith("gflops")}
            context.assume({**rates, "gpu.fused.gflops": 3 * rates["gpu.pointwise.gflops"]})

            backend = ("gpu", "both")[turn % 2]
            for layer in runner.layers():
                if turn > 3 and random.random() < 0.25:
                    backend = random.choice(["cpu", "gpu", "both"])
                runner.pin(layer.name, backend)

            # Frames of the input's size reach the GPU as bytes.
            size = (40, 56, 3) if turn % 3 else (47, 70, 3)
            pictures = random.integers(0, 256, (random.choice([1, 1, 3]), *size), np.uint8)
            expected = run_on(reference, pictures)
            error = np.abs(run_on(runner, pictures) - expected).max() / np.abs(expected).max()
            worst = np.maximum(worst, error)
            placed |= {(layer.kernel, layer.backend) for layer in runner.layers()}

        assert runner.counters().fallbacks == 0
    return worst, placed


@pytest.mark.parametrize(
    ("rig", "memory", "precision"),
    [("pocl", "fine-svm", "full"), ("strict", "copy", "full"), ("strict", "mapped", "half")],
)
def test_fused_launches_give_the_cpus_results_wherever_they_are_placed(rig, memory, precision):
    worst, placed = on_rig(rig, run_with_pins, memory, precision)
    assert worst <= (1e-5 if precision == "full" else 5e-3)

    # With its own tiles PoCL fuses no convolutions.
    through_local_memory = [
        "depthwise+pointwise",
        "pointwise+depthwise",
        "pointwise+depthwise+pool",
    ]
    for kernel in ["resize+add", *(through_local_memory if rig == "strict" else [])]:
        assert {(kernel, "gpu"), (kernel, "both")} <= placed


def kernels_before_and_after_timing():
    with (
        Context(backend="gpu", **UNTUNED) as context,
        Runner(Model(residual_pyramid()), context) as runner,
    ):
        pictures = np.zeros((1, 40, 56, 3), np.uint8)
        runner.profile()
        plans = []
        for _ in range(3):
            run_on(runner, pictures)
            plans.append([layer.kernel for layer in runner.layers()])
            runner.pin(runner.layers()[0].name, "auto")  # makes the next run plan anew
        return plans


def test_timings_do_not_talk_the_gpu_alone_out_of_fusing():
    first, *later = on_rig("strict", kernels_before_and_after_timing)
    assert "pointwise+depthwise" in first
    assert later == [first, first]
