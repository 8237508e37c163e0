"""What the engine asks of a driver, as counted by the OpenCL layer."""

import pytest

from support.gpu import UNTUNED, ZERO_COPY_ROUTES, assert_no_fallback, subject
from support.rigs import on_rig
from tools.dev.networks import NETWORKS
from tools.dev.rigs import RIGS, Layer, Worker

COPIES = (
    "clEnqueueReadBuffer",
    "clEnqueueWriteBuffer",
    "clEnqueueCopyBuffer",
    "clEnqueueSVMMemcpy",
)
ALLOCATIONS = ("clCreateBuffer", "clCreateSubBuffer", "clSVMAlloc", "clCreateKernel")
BUILDS = ("clCreateProgramWithSource", "clCreateProgramWithBinary", "clBuildProgram")
LAUNCH = "clEnqueueNDRangeKernel"

PAIRS = {
    "clCreateContext": "clReleaseContext",
    "clCreateCommandQueue": "clReleaseCommandQueue",
    "clCreateBuffer": "clReleaseMemObject",
    "clCreateKernel": "clReleaseKernel",
    "clSVMAlloc": "clSVMFree",
    "clEnqueueMapBuffer": "clEnqueueUnmapMemObject",
}


def yunet():
    return subject("yunet", (1, 3, 128, 96))


def calls_of_a_frame(functions, **options):
    with yunet().opened(**options) as (context, runner):
        yunet().check(runner)
        with Layer().counting(*functions) as calls:
            yunet().check(runner)
        assert_no_fallback(context, runner)
    return calls


@pytest.mark.parametrize("backend", ["gpu", "both"])
@pytest.mark.parametrize("memory", ZERO_COPY_ROUTES)
def test_a_frame_copies_and_allocates_nothing(memory, backend):
    watched = (*COPIES, *ALLOCATIONS, *BUILDS, LAUNCH)
    calls = on_rig("layered", calls_of_a_frame, watched, memory=memory, backend=backend)
    assert set(calls) == {LAUNCH}


def test_the_copy_route_is_seen_to_copy():
    calls = on_rig("layered", calls_of_a_frame, COPIES, memory="copy", backend="gpu")
    assert set(calls) == {"clEnqueueReadBuffer", "clEnqueueWriteBuffer"}


def calls_of_new_sizes():
    with subject("pnet").opened(backend="gpu") as (context, runner):
        with Layer().counting(*BUILDS, LAUNCH) as calls:
            for step in range(20):
                runner.run(NETWORKS["pnet"].input((1 + step % 3, 3, 12 + 7 * step, 141 - 5 * step)))
        assert_no_fallback(context, runner)
    return calls


def test_new_sizes_build_nothing():
    assert set(on_rig("layered", calls_of_new_sizes)) == {LAUNCH}


def calls_of_a_lifetime(functions, **options):
    with Layer().counting(*functions) as calls, subject().opened(**options) as (context, runner):
        subject().check(runner)
        runner.run(NETWORKS["pnet"].input((2, 3, 200, 150)))
        assert_no_fallback(context, runner)
    return calls


def test_a_second_process_builds_nothing_from_source(cache_dir):
    first = on_rig("layered", calls_of_a_lifetime, BUILDS, backend="gpu", cache_dir=cache_dir)
    with Worker(RIGS["layered"]) as worker:
        second = worker.call(calls_of_a_lifetime, BUILDS, backend="gpu", cache_dir=cache_dir)

    assert first["clCreateProgramWithSource"] > 0
    assert second["clCreateProgramWithSource"] == 0
    assert second["clCreateProgramWithBinary"] > 0


@pytest.mark.parametrize("memory", [*ZERO_COPY_ROUTES, "copy"])
def test_closing_releases_all_that_was_created(memory):
    watched = (*PAIRS, *PAIRS.values(), *BUILDS, "clReleaseProgram")
    calls = on_rig("layered", calls_of_a_lifetime, watched, backend="both", memory=memory)

    assert {made: calls[made] for made in PAIRS} == {made: calls[PAIRS[made]] for made in PAIRS}
    assert calls["clBuildProgram"] == calls["clReleaseProgram"] > 0


def submit_within(bound_ms):
    """Gives a frame's predicted milliseconds on a device of 1 GFLOPS, and its calls."""
    with subject().opened(backend="gpu", max_submission_ms=bound_ms, **UNTUNED) as (
        context,
        runner,
    ):
        context.assume({name: 1 for name in context.figures() if name.endswith("gflops")})
        subject().check(runner)
        with Layer().counting("clFlush", LAUNCH) as calls:
            subject().check(runner)

        assert_no_fallback(context, runner)
        return sum(
            layer.gpu_us for layer in runner.layers() if layer.backend == "gpu"
        ) / 1000, calls


def test_a_bound_on_submissions_divides_the_work():
    predicted_ms, unbounded = on_rig("strict", submit_within, 0)
    _, bounded = on_rig("strict", submit_within, predicted_ms / 16)

    assert unbounded[LAUNCH] == 2 and unbounded["clFlush"] < 8
    assert bounded[LAUNCH] >= 16 and bounded["clFlush"] >= 16
