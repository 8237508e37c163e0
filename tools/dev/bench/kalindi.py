"""Estimates the networks' times on a Kalindi, from the instructions and bytes that Oclgrind counts.

docs/internals/benchmarks.md gives the formula, and what it leaves out.
"""

import argparse
import json
import math
import re
from types import SimpleNamespace
from typing import NamedTuple

from .. import ROOT
from ..networks import NETWORKS
from ..rigs import RIGS, counts
from . import tables
from apunn import Context, Model, Runner

PROFILE = ROOT / "models/machines/a4-5000.json"

# Two compute units of four SIMDs at 496 MHz, each of which takes four cycles over a wave's
# instruction. The share of the time for which one is busy is an assumption.
SIMDS = 8
BUSY_SHARE = 0.7
INSTRUCTION_US = 4 / 496 / BUSY_SHARE

# GCN's vector instructions for each element of one of LLVM's, or of a built-in function. Those at
# a quarter of the rate count four times. Whatever is not here takes one.
COSTS = {
    0: "alloca barrier bitcast br extractelement extractvalue fabs fneg freeze get_.* insertelement"
    " insertvalue llvm.lifetime.* phi ret sext shufflevector switch trunc zext",
    2: "clamp getelementptr",
    4: "mul mul_hi native_.*",
    8: "fdiv rsqrt sqrt",
    16: "exp exp2 fma log log2",
    32: "erf log1p pow powr sdiv srem tanh udiv urem",
}
MEMORY = re.compile(r"v?(load|store)")


class Estimate(NamedTuple):
    launches: int
    megabytes: float
    instructions_ms: float  # what the instructions alone would take
    bytes_ms: float
    overhead_ms: float
    total_ms: float
    bound_by_bytes_ms: float  # in the launches whose bytes take longer than their instructions


def operation(text: str) -> str:
    """An instruction's opcode, or the function that it calls."""
    if mangled := re.search(r"call .*?@_Z(\d+)(\w+)", text):
        return mangled[2][: int(mangled[1])]
    if called := re.search(r"call .*?@([\w.]+)", text):
        return called[1] if called[1].startswith("llvm.") else "br"
    return text.partition(" = ")[2].split()[0] if text.startswith("%") else text.split()[0]


def cost(executed: counts.Executed) -> int:
    name = operation(executed.text)
    if MEMORY.match(name) or name == "getelementptr":
        # No program has scratch memory, so what is private is in registers.
        on_vector_unit = executed.varies and "addrspace" in executed.text
    else:
        # The scalar unit works beside the vector units, but only on integers that all lanes share.
        on_vector_unit = executed.varies or "float" in executed.text

    listed = (each for each, names in COSTS.items() if re.fullmatch(names.replace(" ", "|"), name))
    return on_vector_unit * executed.width * next(listed, 1)


def instructions(launch: counts.Launch) -> int:
    """The vector instructions that the busiest SIMD issues."""
    of_group = sum(each.times * cost(each) for each in launch.instructions)
    return math.ceil(launch.groups * launch.waves / SIMDS) * of_group // launch.waves


def profile_figures() -> dict[str, float]:
    return dict(json.loads(PROFILE.read_text())["figures"])


def predicted_ms(name: str) -> float:
    """The GPU's time by the profile, as the planner sees it, without launching and waiting."""
    network = NETWORKS[name]
    with (
        Context(backend="cpu") as context,
        Model(network.build()) as model,
        Runner(model, context) as runner,
    ):

        def plan() -> list[SimpleNamespace]:
            runner.set_input(0, network.input())
            runner.simulate(profile_figures())
            return runner.layers()

        for layer in plan():
            runner.pin(layer.name, "gpu")
        return float(sum(x.predicted_us for x in plan() if x.backend == "gpu")) / 1000


def estimate(name: str) -> Estimate:
    figures = profile_figures()
    network = NETWORKS[name]
    job = counts.Job(network.build(), network.shape, figures=figures)
    launches = counts.launches(job, sampled=True)

    megabytes = [(launch.read + launch.written) / 1e6 for launch in launches]
    moving = [each / figures["gpu.bandwidth_gbs"] for each in megabytes]
    issuing = [instructions(launch) * INSTRUCTION_US / 1000 for launch in launches]
    overhead = (len(launches) * figures["gpu.launch_us"] + figures["gpu.wait_us"]) / 1000
    return Estimate(
        launches=len(launches),
        megabytes=sum(megabytes),
        instructions_ms=sum(issuing),
        bytes_ms=sum(moving),
        overhead_ms=overhead,
        total_ms=sum(map(max, issuing, moving)) + overhead,
        bound_by_bytes_ms=sum(m for i, m in zip(issuing, moving, strict=True) if m > i),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    names = parser.parse_args().networks

    reason = RIGS["oclgrind"].lacking()
    tables.heading(
        "An estimate for Kalindi",
        f"Not made: this {reason}." if reason else "In ms, on the GPU alone. Counted, not timed.",
    )
    if reason:
        return

    rows = []
    for name in names:
        found = estimate(name)
        rows.append(
            [
                *(NETWORKS[name].title, found.launches, found.megabytes),
                *(found.instructions_ms, found.bytes_ms, found.overhead_ms, found.total_ms),
                f"{found.bound_by_bytes_ms / found.total_ms:.0%}",
                predicted_ms(name) + found.overhead_ms,
            ]
        )
    parts = ["Launches", "MB", "Instructions", "Bytes", "Overhead", "Estimate", "Bound by bytes"]
    tables.table(["Network", *parts, "Profile"], rows)


if __name__ == "__main__":
    main()
