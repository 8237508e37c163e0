"""What the benchmarks on OpenCL rigs share."""

import os
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

from ..rigs import RIGS, Worker, open_context
from . import timing
from apunn import Context, Runner
from apunn._runner import Array

Result = TypeVar("Result")

MOST_SETTLING_RUNS = 100


def usual_rig() -> str:
    return "stand-in" if RIGS["real"].lacking() else "real"


def on_rig(name: str, function: Callable[..., Result], *arguments: Any) -> Result | None:
    """Calls a function in a new process with an empty cache, or says why the rig is not there."""
    rig = RIGS[name]
    if reason := rig.lacking():
        print(f"Not measured on the rig {name}, which {reason}.\n", flush=True)
        return None

    with (
        tempfile.TemporaryDirectory() as cache,
        Worker(rig.with_environment(XDG_CACHE_HOME=cache)) as worker,
    ):
        return worker.call(function, *arguments)


def rig_context(**options: Any) -> Context:
    """Where the device is one of the CPU's cores, the CPU is given one core and float4 too."""
    if os.environ.get("POCL_AFFINITY") == "1":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # PoCL takes the first core
    if os.environ.get("POCL_MAX_PTHREAD_COUNT") == "1":
        narrow = "sse2" if os.uname().machine == "x86_64" else "auto"
        options = {"threads": 1, "isa": narrow, **options}
    return open_context(**options)


def frame_call(runner: Runner, frame: Array) -> timing.Call:
    def call() -> None:
        runner.set_input(0, frame)
        runner.execute()

    return call


def settle(context: Context, runner: Runner, frame: Array) -> timing.Call:
    """Finishes the warm-up and lets placement find its plan. Returns a call that runs one frame."""
    context.wait()
    call = frame_call(runner, frame)

    for _ in range(MOST_SETTLING_RUNS):
        call()
        if runner.counters().settled:
            break

    assert not runner.counters().fallbacks, context.log
    return call
