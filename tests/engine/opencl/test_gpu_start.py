"""Starting costs nothing: OpenCL is loaded late or never, and nobody waits for a warm-up."""

import ctypes
import itertools
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.gpu import UNPROBED, assert_no_fallback, favour_gpu, fill_cache, spread, subject
from support.rigs import on_rig, wait_until
from tools.dev.rigs import RIGS, Layer, Rig, Worker, open_context

from apunn import Context, Error, Runner, Status


def mapped_files():
    return {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}


def loaded_opencl():
    return sorted(name for name in mapped_files() if "libOpenCL" in name or "clblast" in name)


def need(rig):
    if reason := RIGS[rig].lacking():
        pytest.skip(reason)
    return RIGS[rig]


def load_as_needed():
    with subject().opened(backend="cpu", warm_up_after_ms=0) as (context, runner):
        subject().check(runner)
        context.wait()
        assert (context.state().gpu, loaded_opencl()) == ("off", [])

    with subject().opened(backend="auto", warm_up_after_ms=1e9) as (context, runner):
        subject().check(runner)
        assert (context.state().gpu, loaded_opencl()) == ("waiting", [])

    with subject().opened(backend="auto", warm_up_after_ms=1) as (context, runner):
        wait_until(lambda: subject().check(runner) or context.state().gpu == "ready")
    return loaded_opencl()


def test_opencl_is_loaded_only_once_there_is_work_for_it():
    with Worker(need("pocl")) as worker:
        (loaded,) = worker.call(load_as_needed)
    assert "libOpenCL" in loaded


@pytest.mark.parametrize(
    ("options", "loads"), [([], False), (["--backend", "cpu", "--wait"], False), (["--wait"], True)]
)
def test_one_photo_does_not_load_opencl(apunn, network_file, tmp_path, options, loads):
    photo = tmp_path / "photo.png"
    Image.fromarray(np.zeros((480, 640, 3), np.uint8)).save(photo)

    environment = {**need("pocl").environment, "LD_DEBUG": "files", "XDG_CACHE_HOME": str(tmp_path)}
    result = apunn("detect", "-m", network_file("yunet"), *options, photo, env=environment)
    assert ("libOpenCL" in result.stderr) == loads


def do_without_a_device(**options):
    """Returns the reason that `auto` gives, and the message with which `gpu` fails."""
    with subject().opened(backend="auto", device=None, **options) as (context, runner):
        context.wait()
        subject().check(runner)
        state = context.state()
        assert state.gpu == "off"

    with pytest.raises(Error) as failure:
        Context(backend="gpu", **options)
    assert failure.value.status == Status.DEVICE
    return state.reason, failure.value.message


@pytest.mark.parametrize("library", ["/nowhere/libOpenCL.so.1", "libm.so.6"])
def test_without_a_loader_the_cpu_does_the_work(library):
    assert all(library in text for text in do_without_a_device(opencl_library=library))


def test_without_a_driver_the_cpu_does_the_work(tmp_path):
    need("pocl")
    with Worker(Rig("no driver", {"OCL_ICD_VENDORS": str(tmp_path)})) as worker:
        assert all("OpenCL" in text for text in worker.call(do_without_a_device))


def pass_over_the_cpu_device():
    with subject().opened(backend="auto", device=None) as (context, runner):
        context.wait()
        assert context.state().gpu == "off" and "CPU" in context.state().reason, context.state()

    with subject().opened(backend="gpu", device=None) as (context, runner):
        subject().check(runner)
        assert_no_fallback(context, runner)


def test_a_device_that_is_really_the_cpu_is_a_last_resort():
    on_rig("pocl", pass_over_the_cpu_device)


def run_through(library):
    with subject().opened(backend="gpu", opencl_library=library) as (context, runner):
        subject().check(runner)
        assert_no_fallback(context, runner)
    return loaded_opencl()


def find_loader():
    ctypes.CDLL("libOpenCL.so.1")
    return next(name for name in loaded_opencl() if "libOpenCL.so" in name)


def test_a_library_can_be_named_by_path(tmp_path):
    library = tmp_path / "libvendor.so"
    shutil.copy(on_rig("pocl", find_loader), library)

    with Worker(RIGS["pocl"]) as worker:
        assert worker.call(run_through, library) == []


def refuse(memory):
    with pytest.raises(Error) as failure, subject().opened(backend="gpu", memory=memory):
        pass
    return failure.value.message


@pytest.mark.parametrize(("rig", "memory"), [("strict", "coarse-svm"), ("strict-svm", "fine-svm")])
def test_a_route_that_the_device_lacks_is_refused(rig, memory):
    assert "svm" in on_rig(rig, refuse, memory).lower()


def run_during_a_stalled_warm_up():
    fill_cache()
    with Layer() as layer:
        layer.hold_call(30)
        with subject().opened(backend="auto", warm_up_after_ms=0) as (context, runner):
            wait_until(lambda: subject().check(runner) or layer.struck())
            for _ in range(5):
                subject().check(runner)
            assert (context.state().gpu, runner.counters().gpu_runs) == ("warming", 0)

            layer.reset()
            wait_until(lambda: subject().check(runner) or context.state().gpu == "ready")
            favour_gpu(context)
            subject().check(runner)
            assert runner.counters().gpu_runs
            assert_no_fallback(context, runner)


def test_frames_come_from_the_cpu_until_the_gpu_is_ready():
    on_rig("strict", run_during_a_stalled_warm_up, timeout=200)


def close_at_call(number, **options):
    """Closes a context while its warm-up is inside that call. False if it makes fewer calls."""
    with Layer() as layer:
        layer.hold_call(number)
        with subject().opened(warm_up_after_ms=0, **options) as (context, runner):
            subject().check(runner)
            wait_until(lambda: layer.struck() or context.state().gpu not in ("waiting", "warming"))
            reached = layer.struck()
            if not reached:
                layer.reset()

            timer = threading.Timer(0.003, layer.reset)
            timer.start()

        calls = layer.count()
        timer.join()
        time.sleep(0.002)
        assert layer.count() == calls, f"the warm-up outlived a close at call {number}"
        return bool(reached)


def close_throughout_a_warm_up(growth, **options):
    fill_cache()
    numbers = itertools.takewhile(lambda number: close_at_call(number, **options), spread(growth))
    return len(list(numbers))


@pytest.mark.parametrize(
    ("growth", "options"),
    [
        pytest.param(0.5, UNPROBED, id="probing"),
        pytest.param(0.05, UNPROBED, id="probing, closely", marks=pytest.mark.slow),
        pytest.param(0, {"backend": "auto"}, id="all stored", marks=pytest.mark.slow),
        pytest.param(1, {"backend": "auto", "cache_dir": ""}, id="none", marks=pytest.mark.slow),
    ],
)
def test_closing_is_safe_at_any_moment_of_a_warm_up(growth, options):
    assert on_rig("strict", close_throughout_a_warm_up, growth, **options) >= 8


def probe_after_a_route_failed():
    """The first probe meets a fault on its favourite route, and the second does not."""
    with Layer() as layer:
        layer.fail_calls(1, function="clSVMAlloc")
        context = open_context(backend="gpu", cache_dir="")
        assert layer.struck() == "clSVMAlloc", "no route was passed over"

    with context, Runner(subject().model, context) as runner:
        index = context.state().device
        assert context.devices()[index].memory != "fine-svm"
        context.probe()

        with Layer().counting("clEnqueueMapBuffer", "clEnqueueSVMMap") as calls:
            subject().check(runner)
        assert calls, "the tensors crossed without the hand-overs that the open route needs"
        assert_no_fallback(context, runner)


@pytest.mark.slow
def test_a_second_probe_leaves_the_open_device_on_its_route():
    on_rig("layered", probe_after_a_route_failed)
