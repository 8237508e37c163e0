"""A driver call that blocks holds nothing past its deadline, and waiting is lawful and asleep."""

import _ctypes
import ctypes
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support.gpu import assert_no_fallback, subject
from support.rigs import on_rig, require_rig, wait_until
from tools.dev import BUILD
from tools.dev.rigs import RIGS, Layer, Worker, open_context

from apunn import Runner, Status
from apunn import _structs as structs
from apunn._library import api

# Nothing lets a held call go before a test has got past it, so a missing deadline is a hang.
HANG_S = 120
QUICK = {"gpu_timeout_ms": 500}


def own_threads():
    names = []
    for task in Path("/proc/self/task").iterdir():
        try:
            names.append((task / "comm").read_text().strip())
        except OSError:
            continue
    return [name for name in names if name in ("apunn-submit", "apunn-wait", "apunn-worker")]


def hold_in_a_frame(function, earlier_runs, **options):
    with subject().opened(**QUICK, **options) as (context, runner), Layer() as layer:
        for _ in range(earlier_runs):
            subject().check(runner)

        layer.hold_call(1, function)
        subject().check(runner)
        assert layer.struck() == function
        assert context.state().gpu == "failed" and "did not answer" in context.state().reason

        # The call returns at last, and nothing that is in use may change.
        layer.reset()
        for _ in range(10):
            subject().check(runner)


@pytest.mark.parametrize(
    ("function", "earlier_runs", "memory"),
    [
        ("clCreateCommandQueue", 0, "mapped"),
        ("clCreateKernel", 0, "mapped"),
        ("clCreateBuffer", 0, "mapped"),
        ("clSVMAlloc", 0, "fine-svm"),
        ("clSetKernelArg", 0, "mapped"),
        ("clEnqueueNDRangeKernel", 1, "fine-svm"),
        ("clEnqueueMapBuffer", 1, "mapped"),
        ("clEnqueueUnmapMemObject", 1, "mapped"),
        ("clEnqueueReadBuffer", 1, "copy"),
        ("clEnqueueSVMMap", 1, "coarse-svm"),
        ("clFlush", 1, "fine-svm"),
        ("clWaitForEvents", 1, "mapped"),
        ("clGetEventInfo", 1, "mapped"),
        ("clReleaseEvent", 1, "mapped"),
    ],
)
def test_a_blocked_call_does_not_hold_a_frame(function, earlier_runs, memory):
    options = {"backend": "both", "memory": memory}
    on_rig("layered", hold_in_a_frame, function, earlier_runs, timeout=HANG_S, **options)


def hold_in_closing(function):
    with Layer() as layer:
        with subject().opened(backend="gpu", memory="mapped", **QUICK) as (_, runner):
            subject().check(runner)
            layer.hold_call(1, function)
        assert layer.struck() == function


@pytest.mark.parametrize(
    "function",
    [
        "clEnqueueUnmapMemObject",
        "clReleaseKernel",
        "clReleaseMemObject",
        "clReleaseCommandQueue",
        "clReleaseProgram",
        "clReleaseContext",
    ],
)
def test_a_blocked_call_does_not_hold_the_closing(function):
    on_rig("layered", hold_in_closing, function, timeout=HANG_S)


def hold_in_a_warm_up(function):
    options = {"backend": "auto", "warm_up_after_ms": 0, "log_level": "debug", "threads": 2}
    with Layer() as layer:
        layer.hold_call(1, function)
        with subject().opened(**QUICK, **options) as (context, runner):
            wait_until(lambda: subject().check(runner) or layer.struck())
        log = list(context.log)
        assert "has not returned" in log[-1][1]

    # The thread that was left behind frees the context, with its workers, and says nothing.
    wait_until(lambda: "apunn-worker" not in own_threads())
    assert context.log == log


@pytest.mark.parametrize("function", ["clGetPlatformIDs", "clCreateContext", "clBuildProgram"])
def test_a_context_closes_while_its_warm_up_is_blocked(function):
    require_rig(RIGS["layered"])
    with Worker(RIGS["layered"]) as worker:
        worker.call(hold_in_a_warm_up, function, timeout=HANG_S)


def hold_a_models_build():
    with open_context(backend="gpu", **QUICK) as context, Layer() as layer:
        layer.hold_call(1, "clBuildProgram")
        with Runner(subject().model, context) as runner:
            subject().check(runner)
        assert context.state().gpu == "failed" and "did not answer" in context.state().reason
        context.close()


@pytest.mark.slow
def test_a_blocked_build_does_not_hold_the_opening_of_a_runner():
    on_rig("layered", hold_a_models_build, timeout=HANG_S)


def unload_while_hung(path):
    """Gives the status of opening a context in a copy of the library."""
    options = {"backend": "gpu", "device": "0", "cache_dir": "", **QUICK}
    struct = structs.with_defaults(structs.ContextOptions, api.context_defaults, options)
    library = ctypes.CDLL(str(path))

    with Layer() as layer:
        layer.hang_launch(12)
        status = library.apunn_context_open(ctypes.byref(struct), ctypes.byref(ctypes.c_void_p()))
        assert layer.struck()
        _ctypes.dlclose(library._handle)

    wait_until(lambda: "apunn-wait" not in own_threads())
    time.sleep(0.5)
    return status


def test_a_device_that_wakes_after_dlclose_does_no_harm(tmp_path):
    require_rig(RIGS["layered"])
    library = shutil.copy(BUILD / "libapunn.so", tmp_path / "libplugin.so")
    with Worker(RIGS["layered"]) as worker:
        assert worker.call(unload_while_hung, library, timeout=HANG_S) == Status.DEVICE


def stop_during_a_wait():
    with subject().opened(backend="gpu", gpu_timeout_ms=2000) as (context, runner):
        subject().check(runner)

        def stop_and_continue():
            wait_until(layer.struck)
            time.sleep(0.05)
            script = 'kill -STOP "$0"; sleep 3; kill -CONT "$0"'
            subprocess.run(["sh", "-c", script, str(os.getpid())], check=True)
            time.sleep(0.1)
            layer.reset()

        with Layer() as layer:
            layer.hang_launch(1)
            thread = threading.Thread(target=stop_and_continue)
            thread.start()
            subject().check(runner)
            thread.join()
        assert_no_fallback(context, runner)


def test_a_process_that_is_stopped_and_continued_keeps_its_gpu():
    on_rig("layered", stop_during_a_wait, timeout=HANG_S)


def calls_of_waiting(memory):
    with subject().opened(backend="gpu", memory=memory) as (_, runner):
        subject().check(runner)
        with Layer().counting("clWaitForEvents", "clSetEventCallback") as calls:
            subject().check(runner)
    return set(calls)


@pytest.mark.parametrize("memory", ["fine-svm", "mapped"])
def test_a_wait_synchronises_and_asks_for_no_callback(memory):
    assert on_rig("layered", calls_of_waiting, memory) == {"clWaitForEvents"}


def spins_once_noticed():
    with subject().opened(backend="gpu") as (context, runner), Layer() as layer:
        layer.spin_in_waits(3000)

        def five_frames_sleep():
            before = layer.spins()
            for _ in range(5):
                subject().check(runner)
            return layer.spins() == before

        wait_until(lambda: five_frames_sleep() and layer.spins() > 0, seconds=30)
        assert five_frames_sleep()
        assert_no_fallback(context, runner)


def test_a_driver_that_spins_is_asked_only_when_it_has_finished():
    on_rig("layered", spins_once_noticed)
