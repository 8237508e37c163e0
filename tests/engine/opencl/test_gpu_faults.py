"""A GPU that fails never costs a frame, and the log, the state and the counters say why."""

from collections import Counter

import numpy as np
import pytest

from support.application import SEEDED_THRESHOLD
from support.faces import assert_same_faces
from support.gpu import (
    UNPROBED,
    assert_no_fallback,
    check_pyramid,
    favour_gpu,
    fill_cache,
    spread,
    subject,
)
from support.rigs import on_rig
from tools.dev.rigs import Layer, open_context

from apunn import Detector, Error, Runner, Status

slow = pytest.mark.slow

RIG_OF_ROUTE = {
    "mapped": "strict",
    "copy": "strict",
    "coarse-svm": "strict-svm",
    "fine-svm": "layered",
}

# The failure of these leaves the results in no doubt, so the engine may go on with the GPU.
HARMLESS = ("clRelease", "clGetEventProfilingInfo")

# A device that fails to describe itself is taken for another, whose programs are not stored.
PAST_THE_LISTING = 30


def assert_gave_up(context, runner, why=""):
    state = context.state()
    assert state.gpu == "failed" and state.reason and why in state.reason, state
    assert runner.counters().fallbacks == 1, runner.counters()
    assert any(level == "warning" and why in text for level, text in context.log), context.log

    subject().check(runner)
    assert {layer.backend for layer in runner.layers()} == {"cpu"}
    assert runner.counters().fallbacks == 1, runner.counters()


def fail_a_call(function, number, earlier_runs, **options):
    """False if a run makes fewer calls of the function."""
    with subject().opened(**options) as (context, runner), Layer() as layer:
        for _ in range(earlier_runs):
            subject().check(runner)

        layer.fail_calls(number, function=function)
        subject().check(runner)
        if not layer.struck():
            assert_no_fallback(context, runner)
        elif runner.counters().fallbacks or not function.startswith(HARMLESS):
            assert_gave_up(context, runner, function)
        return bool(layer.struck())


def fail_each_call(earlier_runs, **options):
    """Returns the calls that were made to fail. They are taken function by function, since how
    often a wait looks at its event differs from run to run."""
    layer = Layer()
    with subject().opened(**options) as (_, runner), layer.counting(*layer.functions()) as made:
        subject().check(runner)

    failed = Counter()
    for function in made:
        while fail_a_call(function, failed[function] + 1, earlier_runs, **options):
            failed[function] += 1
    return failed


@pytest.mark.parametrize(
    ("memory", "backend", "earlier_runs"),
    [
        ("mapped", "both", 0),
        ("fine-svm", "gpu", 0),
        pytest.param("mapped", "gpu", 1, marks=slow),
        pytest.param("fine-svm", "both", 1, marks=slow),
        pytest.param("coarse-svm", "both", 0, marks=slow),
        pytest.param("copy", "both", 0, marks=slow),
    ],
)
def test_each_call_of_a_run_may_fail(memory, backend, earlier_runs):
    rig = RIG_OF_ROUTE[memory]
    failed = on_rig(rig, fail_each_call, earlier_runs, memory=memory, backend=backend)

    assert failed["clEnqueueNDRangeKernel"] >= 2
    assert earlier_runs or failed["clCreateBuffer"] + failed["clSVMAlloc"] >= 2


def fail_for_good(first):
    with subject().opened(backend="both") as (context, runner), Layer() as layer:
        subject().check(runner)
        layer.fail_calls(first, count=10**6)
        for _ in range(10):
            subject().check(runner)
        assert_gave_up(context, runner)


@pytest.mark.parametrize("first", [1, 6, 11, 16, 21])
def test_every_call_may_fail_from_some_point_on(first):
    on_rig("strict", fail_for_good, first)


def fail_calls_of_a_group(growth, **options):
    """Returns how many of the failures the CPU made up for."""
    fallbacks = 0

    for number in spread(growth):
        with open_context(**options) as context, Layer() as layer:
            runners = [Runner(subject().model, context) for _ in range(3)]
            layer.fail_calls(number)
            check_pyramid(runners)
            check_pyramid(runners)

            fallbacks += any(runner.counters().fallbacks for runner in runners)
            if not layer.struck():
                return fallbacks


@pytest.mark.parametrize("growth", [0.15, pytest.param(0, marks=slow)])
def test_a_group_of_runs_survives_a_failed_call(growth):
    assert on_rig("strict", fail_calls_of_a_group, growth, backend="both") > 10


def detect_despite_a_loss(path):
    pixels = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    with open_context(backend="both") as context, Detector(path, context) as detector:
        before = detector.detect(pixels, native=True, threshold=SEEDED_THRESHOLD)
        with Layer() as layer:
            layer.lose_device(9)
            after = detector.detect(pixels, native=True, threshold=SEEDED_THRESHOLD)
        assert context.state().gpu == "failed"
    return before, after


def test_a_frame_is_sampled_again_after_a_failure(network_file):
    before, after = on_rig("strict", detect_despite_a_loss, network_file("yunet"))
    assert len(before) > 3
    assert_same_faces(after[:3], before[:3], 0.01)


def hang(launch, **options):
    with subject().opened(gpu_timeout_ms=500, **options) as (context, runner), Layer() as layer:
        subject().check(runner)
        layer.hang_launch(launch)
        subject().check(runner)
        assert layer.struck()
        assert_gave_up(context, runner, " ms")

        # The device wakes, and finishes a frame long past. Nothing that is in use may change.
        layer.reset()
        for _ in range(50):
            subject().check(runner)


@pytest.mark.parametrize(
    ("memory", "backend", "launch"),
    [("fine-svm", "both", 1), ("mapped", "gpu", 2), ("coarse-svm", "both", 2), ("copy", "gpu", 1)],
)
def test_a_hung_launch_is_given_up(memory, backend, launch):
    on_rig(RIG_OF_ROUTE[memory], hang, launch, memory=memory, backend=backend)


def close_while_hung(**options):
    with Layer() as layer:
        with subject().opened(backend="gpu", gpu_timeout_ms=500, **options) as (_, runner):
            layer.hang_launch(1)
            subject().check(runner)
        assert layer.struck()

    # The device now wakes and writes to memory, which must not have been freed.
    with subject().opened(backend="gpu", **options) as (context, runner):
        subject().check(runner)
        assert_no_fallback(context, runner)


@pytest.mark.parametrize("memory", ["fine-svm", "mapped"])
def test_closing_does_not_wait_for_a_hung_device(memory):
    on_rig(RIG_OF_ROUTE[memory], close_while_hung, memory=memory, timeout=60)


def lose_device(**options):
    with subject().opened(**options) as (context, runner), Layer() as layer:
        context.wait()
        if options["backend"] == "auto":
            favour_gpu(context)

        with Runner(subject().model, context) as bystander:
            subject().check(bystander)
            layer.lose_device(2)
            subject().check(runner)
            assert_gave_up(context, runner)
            subject().check(bystander)

        with Runner(subject().model, context) as latecomer:
            subject().check(latecomer)


@pytest.mark.parametrize("backend", ["gpu", "both", "auto"])
def test_a_lost_device_is_given_up_by_every_runner(backend):
    on_rig("strict", lose_device, backend=backend)


def probe_with_wrong_results(kernel, **options):
    fill_cache()
    with Layer() as layer, subject().opened(**UNPROBED, **options) as (context, runner):
        layer.corrupt(kernel)
        context.wait()
        assert layer.struck()

        for _ in range(10):
            subject().check(runner)
        assert runner.counters().gpu_runs == 0
        return context.state(), context.log


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        *((name, {}) for name in ("convolve", "pointwise", "depthwise", "pool", "elementwise")),
        ("", {"cache_dir": ""}),
    ],
)
def test_the_probe_rejects_a_device_that_computes_wrongly(kernel, options):
    state, log = on_rig("strict", probe_with_wrong_results, kernel, **options)
    assert state.gpu == "off" and "wrong" in state.reason
    assert any(level == "warning" and "wrong" in text for level, text in log)


def hang_the_probe():
    fill_cache()
    with Layer() as layer, subject().opened(gpu_timeout_ms=500, **UNPROBED) as (context, runner):
        layer.hang_launch(30)
        context.wait()
        subject().check(runner)
        assert layer.struck() and runner.counters().gpu_runs == 0
        return context.state()


def test_a_device_that_hangs_in_the_probe_is_not_used():
    state = on_rig("strict", hang_the_probe, timeout=200)
    assert state.gpu == "off" and "did not answer" in state.reason


def fail_each_call_of_opening(first, growth, **options):
    """Returns how often the GPU was done without."""
    fill_cache()
    refusals = 0

    for number in spread(growth):
        with Layer() as layer:
            layer.fail_calls(first + number - 1)
            try:
                with subject().opened(**options) as (context, runner):
                    context.wait()
                    if not layer.struck():
                        return refusals

                    layer.reset()
                    subject().check(runner)
                    refusals += context.state().gpu != "ready"
            except Error as error:
                assert options["backend"] == "gpu" and error.status == Status.DEVICE, number
                refusals += 1


@pytest.mark.parametrize(
    ("first", "growth", "options"),
    [
        (PAST_THE_LISTING, 0.3, UNPROBED),
        pytest.param(PAST_THE_LISTING, 0.05, UNPROBED, marks=slow),
        pytest.param(1, 0, {"backend": "gpu", "cache_read_only": 1}, marks=slow),
    ],
)
def test_each_call_of_a_warm_up_may_fail(first, growth, options):
    assert on_rig("strict", fail_each_call_of_opening, first, growth, **options) > 3
