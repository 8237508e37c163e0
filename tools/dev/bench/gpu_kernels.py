"""Whole networks on an OpenCL device alone, beside its float4 peak."""

import argparse
import functools
from collections.abc import Callable
from ctypes import c_float, c_int

import numpy as np

from ..networks import NETWORKS
from ..rigs import RIGS, open_context
from ..rigs.opencl import Device
from . import inputs, tables, timing
from .rigging import frame_call, on_rig, usual_rig
from apunn import Model, Runner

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
            with Model(NETWORKS[name].build()) as model, Runner(model, context) as runner:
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
            rate = inputs.megaflop(inputs.network_job(name)) / times["network"]
            rows.append([NETWORKS[name].title, times["network"], rate, peak, f"{rate / peak:.0%}"])

    tables.heading(
        "Whole networks on the device alone",
        f"On {device.name} (rig: {options.rig}), from input to output, beside a kernel of nothing "
        "but float4 multiply-adds. The target is 50% for YuNet and ResNet-18. On a CPU's "
        "device the kernels use wider vectors than float4, and so can pass 100%.",
    )
    tables.table(["Network", "ms", "GFLOPS", "Peak", "Share of the peak"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--rig", choices=RIGS, default=usual_rig())
    options = parser.parse_args()
    on_rig(options.rig, compare_with_peak, options)


if __name__ == "__main__":
    main()
