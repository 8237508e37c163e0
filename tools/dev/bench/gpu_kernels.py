"""Our OpenCL kernels beside CLBlast's on one device, and whole networks beside its float4 peak."""

import argparse
import functools
import statistics
from collections.abc import Callable
from ctypes import c_float, c_int

import numpy as np

from ...fetch.onnx_writer import Graph
from ..binding import Context, Model, Runner
from ..networks import NETWORKS
from ..rigs import RIGS, open_context
from ..rigs.opencl import Device, Floats
from . import tables, timing
from .clblast import Clblast, Shape, layer_shapes
from .rigging import frame_call, on_rig, usual_rig

LAYER_ROUNDS = 2

# Enough independent chains to fill any processor's multiply-add pipelines, and no loads.
CHAINS, PEAK_STEPS, PEAK_ITEMS = 14, 1024, 4096
PEAK_SOURCE = f"""
kernel void peak(global float4 *results, float factor, int steps)
{{
    float4 sums[{CHAINS}];
    #pragma unroll
    for (int chain = 0; chain < {CHAINS}; chain++)
        sums[chain] = results[get_global_id(0)] + (float4)(chain);

    for (int step = 0; step < steps; step++) {{
        #pragma unroll
        for (int chain = 0; chain < {CHAINS}; chain++)
            sums[chain] = MULTIPLY_ADD(sums[chain], (float4)(factor));
    }}

    #pragma unroll
    for (int chain = 1; chain < {CHAINS}; chain++)
        sums[0] += sums[chain];
    results[get_global_id(0)] = sums[0];
}}"""

# A compiler may fuse either spelling and not the other, so the peak is that of the better one.
SPELLINGS = ("mad(x, y, y)", "(x * y + y)")


def lone_layer(shape: Shape, weights: Floats) -> Model:
    graph = Graph("layer")
    operands = ("input", graph.constant(shape.weights, weights.tobytes()))
    if len(shape.input) == 2:
        graph.node("Gemm", *operands, output="output", transB=1)
    else:
        strides, pads = (shape.stride,) * 2, (shape.pad,) * 4
        graph.node("Conv", *operands, output="output", strides=strides, pads=pads)
    return Model(graph.model({"input": shape.input}, {"output": shape.output}))


def time_layer(context: Context, device: Device, shape: Shape) -> tuple[float, float]:
    """The device's seconds for our kernel, and for the quickest of CLBlast's routines."""
    random = np.random.default_rng(0)
    source = random.standard_normal(shape.input, np.float32)
    weights = random.standard_normal(shape.weights, np.float32)
    peer = Clblast(device, shape, source, weights)

    with lone_layer(shape, weights) as model, Runner(context, model) as runner:
        runner.profile()
        (result,) = runner.run(source)
        for routine in peer.routines():
            routine()
            peers_result = device.read(peer.result, shape.output)
            np.testing.assert_allclose(result, peers_result, atol=1e-4 * np.abs(result).max())

        ours, theirs = [], []
        for _ in range(LAYER_ROUNDS):
            runner.run(source)
            ours.append(sum(span.duration_us for span in runner.spans() if span.lane < 0) * 1e-6)
            theirs += [device.busy_seconds(routine) for routine in peer.routines()]

    return min(ours), min(theirs)


def summarise(title: str, ratios: list[float]) -> list[object]:
    return [
        title,
        len(ratios),
        *map(tables.ratio, (statistics.geometric_mean(ratios), min(ratios))),
    ]


def compare_layers(options: argparse.Namespace) -> None:
    device = Device()
    ratios: dict[Shape, float] = {}
    rows, summary = [], []

    with open_context(backend="gpu", gemm="own", threads=1) as context:
        for name in options.networks:
            shapes = [shape for shape in layer_shapes(name) if shape.weights[1] == shape.input[1]]
            for shape in shapes:
                if shape not in ratios:
                    ours, theirs = time_layer(context, device, shape)
                    ratios[shape] = theirs / ours
                    rates = [shape.operations / seconds * 1e-9 for seconds in (ours, theirs)]
                    rows.append([f"{name}: {shape}", *rates, tables.ratio(ratios[shape])])
            summary.append(
                summarise(NETWORKS[name].title, [ratios[shape] for shape in set(shapes)])
            )

    tables.heading(
        "OpenCL kernels against CLBlast",
        f"On {device.name} (rig: {options.rig}), by the device's clock. Each distinct convolution "
        "and dense layer meets the quicker of Sgemm and Convgemm. Depthwise layers are left out, "
        "as CLBlast has none. The target is 1.5× in geometric mean.",
    )
    summary.append(summarise("All", list(ratios.values())))
    tables.table(["Network", "Layers", "Geometric mean", "Worst layer"], summary)
    if options.each_layer:
        tables.table(["Layer", "Our GFLOPS", "CLBlast's", "Ratio"], rows)


def peak_timer(device: Device) -> Callable[[], float]:
    """Gives a function that returns the peak kernel's best time, in milliseconds."""
    results = device.buffer(np.zeros((PEAK_ITEMS, 4), np.float32))
    launches = []

    for spelling in SPELLINGS:
        kernel = device.kernel(f"#define MULTIPLY_ADD(x, y) {spelling}{PEAK_SOURCE}", "peak")
        device.set_arguments(kernel, results, c_float(0.5), c_int(PEAK_STEPS))
        launches.append(functools.partial(device.launch, kernel, PEAK_ITEMS, 64))

    return lambda: 1000 * min(map(device.busy_seconds, launches * 3))


def compare_with_peak(options: argparse.Namespace) -> None:
    device = Device()
    time_peak = peak_timer(device)
    rows = []

    with open_context(backend="gpu", threads=1) as context:
        for name in options.networks:
            with Model(NETWORKS[name].build()) as model, Runner(context, model) as runner:
                run = frame_call(runner, NETWORKS[name].input())
                times = timing.alternate(
                    {
                        "network": functools.partial(timing.take_turn, run),
                        "peak": time_peak,
                    },
                    rounds=5,
                )
                assert not runner.counters().fallbacks, context.log

            peak = 8 * CHAINS * PEAK_STEPS * PEAK_ITEMS / times["peak"] * 1e-6
            rate = sum(shape.operations for shape in layer_shapes(name)) / times["network"] * 1e-6
            rows.append([NETWORKS[name].title, times["network"], rate, peak, f"{rate / peak:.0%}"])

    tables.heading(
        "Whole networks on the device alone",
        f"On {device.name} (rig: {options.rig}), from input to output, beside a kernel of nothing "
        "but float4 multiply-adds. The target is 50% for YuNet and ResNet-18. On a CPU's "
        "device the kernels use wider vectors than float4, and so can pass 100%.",
    )
    tables.table(["Network", "ms", "GFLOPS", "Peak", "Share of the peak"], rows)


PARTS = {"layers": compare_layers, "peak": compare_with_peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--rig", choices=RIGS, default=usual_rig())
    parser.add_argument("--each-layer", action="store_true")
    options = parser.parse_args()

    for part in options.parts:
        on_rig(options.rig, PARTS[part], options)


if __name__ == "__main__":
    main()
