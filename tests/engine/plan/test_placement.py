"""The planner on machines that are only figures, and its mixed plans on PoCL."""

import json

import numpy as np
import pytest

from support.gpu import UNTUNED
from support.reference import Reference, assert_outputs_close
from support.rigs import on_rig
from tools.dev import ROOT
from tools.dev.networks import NETWORKS
from tools.dev.networks.architectures import Seeded

from apunn import Context, Error, Model, Runner

FAMILIES = [
    "general",
    "dense3x3",
    "pointwise",
    "stem",
    "depthwise",
    "connected",
    "pool",
    "elementwise",
    "normalize",
]


def machine(gpu_gflops, threads=1, shared_writes=1, wait_us=50, **others):
    """A CPU of 10 GFLOPS a thread, beside a GPU of the given rate."""
    return {
        **{f"cpu.{family}.gflops": 10 for family in FAMILIES},
        **{f"gpu.{family}.gflops": gpu_gflops for family in FAMILIES},
        "cpu.threads": threads,
        "cpu.cache_kb": 512,
        "cpu.slowdown": 1,
        "gpu.slowdown": 1,
        "gpu.launch_us": 5,
        "gpu.wait_us": wait_us,
        "gpu.hand_off_us": 5,
        "gpu.hand_off_us_per_mb": 0,
        "gpu.shared_writes": shared_writes,
        **others,
    }


def heavy_then_small():
    """Three large convolutions, and then a head of a few hundred operations."""
    graph = Seeded("heavy_then_small")
    trunk = graph.conv(graph.conv(graph.conv("input", 32, 3), 32, 5), 32, 5)
    features = graph.node("Flatten", graph.node("GlobalAveragePool", trunk))
    graph.dense(graph.dense(features, 32, 8), 8, 4, output="output")
    return graph.model({"input": (1, 3, 64, 64)}, {"output": (1, 4)})


def plan(model, shape, figures):
    with Context(backend="cpu", isa="scalar") as context, Runner(Model(model), context) as runner:
        runner.set_input(0, np.empty(shape, np.float32))
        runner.simulate(figures)
        return runner.layers(), runner.counters()


def backends(layers, op):
    return [layer.backend for layer in layers if layer.op == op]


def test_a_fast_gpu_gets_the_heavy_layers_and_the_cpu_keeps_the_small():
    layers, _ = plan(heavy_then_small(), (1, 3, 64, 64), machine(2000))
    assert backends(layers, "Conv") == ["gpu"] * 3
    assert backends(layers, "Gemm") == ["cpu"] * 2
    assert all("too small" in layer.reason for layer in layers if layer.op == "Gemm")


def test_the_same_layers_stay_on_the_cpu_when_the_picture_is_tiny():
    layers, _ = plan(heavy_then_small(), (1, 3, 2, 2), machine(2000, wait_us=200))
    assert {layer.backend for layer in layers} == {"cpu"}


@pytest.mark.parametrize(
    "figures",
    [
        machine(0.2),
        machine(0),
        machine(100, wait_us=1e6),
        machine(100, **{"gpu.launch_us": 1e6}),
        machine(100, shared_writes=0, **{"gpu.hand_off_us_per_mb": 1e9}),
        machine(9, **{"cpu.slowdown": 2, "gpu.slowdown": 2}),
    ],
    ids=["slow", "absent", "slow to answer", "slow to launch", "slow to copy", "on the same cores"],
)
def test_a_gpu_that_cannot_help_is_refused(figures):
    layers, _ = plan(heavy_then_small(), (1, 3, 64, 64), figures)
    assert {layer.backend for layer in layers} == {"cpu"}


@pytest.mark.parametrize("shared_writes", [0, 1])
@pytest.mark.parametrize("gpu_gflops", [5, 10, 30])
def test_a_batch_is_shared_in_proportion_to_strength(gpu_gflops, shared_writes):
    graph = Seeded("strided")
    graph.node("Relu", graph.conv(graph.conv("input", 32, 3, 2), 64, 3, 2), output="output")
    shape = (128, 3, 24, 24)
    model = graph.model({"input": shape}, {"output": (128, 64, 6, 6)})

    layers, _ = plan(model, shape, machine(gpu_gflops, 1, shared_writes))
    heaviest = max(layers, key=lambda layer: layer.cpu_us)
    assert heaviest.backend == "both"
    assert heaviest.gpu_share == pytest.approx(gpu_gflops / (gpu_gflops + 10), abs=0.15)


@pytest.mark.parametrize("shared_writes", [0, 1])
@pytest.mark.parametrize("gpu_gflops", [5, 10, 30])
def test_the_cpu_takes_more_where_winograd_saves_it_work(gpu_gflops, shared_writes):
    network = NETWORKS["rnet"]
    layers, _ = plan(network.build(), network.shape, machine(gpu_gflops, 1, shared_writes))
    heaviest = max(layers, key=lambda layer: layer.cpu_us)
    balanced = heaviest.cpu_us / (heaviest.cpu_us + heaviest.gpu_us)
    assert heaviest.backend == "both"
    assert heaviest.gpu_share == pytest.approx(balanced, abs=0.05)
    assert heaviest.gpu_share < gpu_gflops / (gpu_gflops + 10)


def test_a_small_matrix_product_stays_on_the_cpu():
    graph = Seeded("product")
    graph.node("MatMul", "input", graph.parameters((4, 4), 1)[0], output="output")
    layers, _ = plan(graph.model({"input": (4, 4)}, {"output": (4, 4)}), (4, 4), machine(1e6))
    assert {layer.backend for layer in layers} == {"cpu"}


@pytest.mark.parametrize(("threads", "most_recomputed"), [(2, 0.1), (4, 0.1), (8, 0.2)])
def test_yunet_divides_evenly_among_threads(threads, most_recomputed):
    network = NETWORKS["yunet"]
    with Context(backend="cpu", threads=threads) as context:
        runner = Runner(Model(network.build()), context)
        runner.run(network.input())
        counters = runner.counters()

    assert counters.recomputed <= most_recomputed
    assert counters.imbalance <= 0.15
    assert threads > 2 or counters.arena_bytes <= 4e6


def test_the_shipped_profile_is_an_estimate_that_uses_both_processors():
    profile = json.loads((ROOT / "models/machines/a4-5000.json").read_text())
    network = NETWORKS["yunet"]
    layers, _ = plan(network.build(), network.shape, profile["figures"])
    assert profile["estimate"]
    assert "both" in backends(layers, "Conv")


@pytest.mark.parametrize("value", [-1, float("nan"), float("inf")])
def test_an_impossible_figure_is_refused_by_name(value):
    with pytest.raises(Error, match=r"gpu\.wait_us"):
        plan(heavy_then_small(), (1, 3, 8, 8), machine(10, wait_us=value))


@pytest.mark.parametrize(
    "name", ["gpu.general.gflops", "gpu.bandwidth_gbs", "cpu.pointwise.uint8.gflops"]
)
def test_a_vanishing_figure_is_taken_as_none(name):
    def pinned_plan(value):
        with (
            Context(backend="cpu") as context,
            Runner(Model(heavy_then_small()), context) as runner,
        ):
            runner.run(np.zeros((1, 3, 8, 8), np.float32))
            for layer in runner.layers():
                runner.pin(layer.name, "gpu")
            runner.set_input(0, np.empty((1, 3, 8, 8), np.float32))
            runner.simulate(machine(10, **{name: value}))
            return [(layer.backend, layer.predicted_us) for layer in runner.layers()]

    assert pinned_plan(1e-307) == pinned_plan(0)


def widening(shape):
    """One pointwise convolution, which takes nearly all of the time."""
    graph = Seeded("widening")
    graph.node(
        "GlobalAveragePool", graph.conv(graph.conv("input", 256, 1), 256, 1), output="output"
    )
    return graph.model({"input": shape}, {"output": (shape[0], 256, 1, 1)})


def machine_for(shape, gpu_speed):
    """One thread, beside a GPU that runs `widening` so many times as fast."""
    layers, _ = plan(widening(shape), shape, machine(10))
    heaviest = max(layers, key=lambda layer: layer.cpu_us)
    return machine(10 * gpu_speed * heaviest.gpu_us / heaviest.cpu_us, wait_us=1)


@pytest.mark.parametrize(("gpu_speed", "backend"), [(0.04, "cpu"), (0.15, "both")])
def test_the_gpu_is_used_only_for_a_clear_gain(gpu_speed, backend):
    shape = (1, 3, 128, 32)
    layers, _ = plan(widening(shape), shape, machine_for(shape, gpu_speed))
    assert backends(layers, "Conv")[-1] == backend


def share_two_runs(gpu_speed):
    """Returns where each of two equal runs of a group has its heaviest layer."""
    shape = (1, 3, 64, 32)
    with Context(backend="auto", device="0", isa="scalar", threads=1) as context:
        model = Model(widening(shape))
        runners = [Runner(model, context) for _ in range(2)]
        context.wait()
        context.assume(machine_for(shape, gpu_speed))
        for runner in runners:
            runner.set_inputs(np.zeros(shape, np.float32))
        Runner.run_all(runners)
        return [backends(runner.layers(), "Conv")[-1] for runner in runners]


@pytest.mark.parametrize(("gpu_speed", "expected"), [(2, ["gpu", "cpu"]), (0.6, ["both", "both"])])
def test_a_group_gives_the_gpu_whole_runs_only_if_they_fit_its_share(gpu_speed, expected):
    assert on_rig("pocl", share_two_runs, gpu_speed) == expected


def run_mixed_plans(memory):
    """Returns, for each of several machines and pinnings, YuNet's backends and outputs."""
    network = NETWORKS["yunet"]
    data = network.input((1, 3, 96, 128))
    results = []

    with Context(backend="gpu", memory=memory, threads=2) as context:
        runner = Runner(Model(network.build()), context)
        runner.run(data)
        names = [layer.name for layer in runner.layers()]
        random = np.random.default_rng(2)
        for _ in range(12):
            for name in names:
                runner.pin(name, random.choice(["cpu", "gpu", "both", "both"]))
            results.append((runner.run(data), {layer.backend for layer in runner.layers()}))
        assert runner.counters().fallbacks == 0

    with Context(backend="auto", device="0", memory=memory, threads=2) as context:
        runner = Runner(Model(network.build()), context)
        context.wait()
        for figures in (machine(10000, wait_us=20), machine(20, wait_us=1), machine(0.1)):
            context.assume(figures)
            results.append((runner.run(data), {layer.backend for layer in runner.layers()}))
        assert runner.counters().fallbacks == 0

    with Context(
        backend="auto", device="0", memory=memory, threads=1, memory_budget=600_000
    ) as context:
        runner = Runner(Model(network.build()), context)
        context.wait()
        context.assume(machine(10000, wait_us=20))
        results.append((runner.run(data), {layer.backend for layer in runner.layers()}))

    return results


@pytest.mark.parametrize("memory", ["fine-svm", "mapped"])
def test_mixed_plans_give_the_same_outputs(memory):
    network = NETWORKS["yunet"]
    expected = Reference(network.build()).run(network.input((1, 3, 96, 128)))
    *pinned, fast, even, slow, cramped = on_rig("pocl", run_mixed_plans, memory)

    for outputs, _ in (*pinned, fast, even, slow, cramped):
        assert_outputs_close(outputs, expected)
    assert all(used == {"cpu", "gpu", "both"} for _, used in pinned)
    assert {"cpu", "gpu"} <= fast[1]
    assert "both" in even[1]
    assert slow[1] == cramped[1] == {"cpu"}


def run_on_frames(memory, backend):
    """Returns YuNet's outputs for frames that change, and its first two layers."""
    random = np.random.default_rng(3)
    results = []

    with Context(backend=backend, memory=memory, threads=2, **UNTUNED) as context:
        runner = Runner(Model(NETWORKS["yunet"].build()), context)
        context.wait()
        context.assume(machine(10, threads=2))
        for height, width, batch in ((96, 128, 1), (96, 128, 1), (150, 170, 1), (96, 128, 3)):
            for slot in range(batch):
                pixels = random.integers(0, 256, (height, width, 3), np.uint8)
                runner.set_frame(pixels, slot=slot, width=128, height=96, batch=batch)
            runner.execute()
            results.append(runner.outputs())

        assert runner.counters().fallbacks == 0
        return results, runner.layers()[:2]


@pytest.mark.parametrize("memory", ["fine-svm", "mapped"])
def test_a_split_chain_samples_its_frame_for_both_processors(memory):
    expected, _ = run_on_frames("auto", "cpu")
    results, (sample, stem) = on_rig("pocl", run_on_frames, memory, "both")

    for outputs, wanted in zip(results, expected, strict=True):
        assert_outputs_close(outputs, wanted)
    assert (sample.kernel, sample.backend, stem.backend) == ("sample", "cpu", "both")
    assert sample.chain == stem.chain


def test_assumed_figures_replace_the_optional_ones_too():
    narrow = "gpu.pointwise.float16.gflops"
    with Context(backend="cpu") as context:
        context.assume(machine(10, **{narrow: 15, "gpu.bandwidth_gbs": 9}))
        assert (context.figures()[narrow], context.figures()["gpu.bandwidth_gbs"]) == (15, 9)

        context.assume(machine(10))
        assert not {narrow, "gpu.bandwidth_gbs"} & set(context.figures())


def test_a_gpu_that_is_short_of_bandwidth_is_refused():
    figures = machine(2000, **{"gpu.bandwidth_gbs": 1e-4})
    layers, _ = plan(heavy_then_small(), (1, 3, 64, 64), figures)
    assert {layer.backend for layer in layers} == {"cpu"}
