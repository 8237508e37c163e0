"""The choice of a device and of a memory route, and what the probe measures on them."""

import pytest

from support.gpu import assert_no_fallback, fill_cache, subject
from support.rigs import on_rig, require_rig
from tools.dev.rigs import RIGS, Layer, Worker, open_context

from apunn import Context, Error

USE_HOST_PTR, ALLOC_HOST_PTR, SVM = 1 << 3, 1 << 4, 1 << 10
SHARED = USE_HOST_PTR | ALLOC_HOST_PTR | SVM


def on_layer(function, *arguments, **variables):
    require_rig(RIGS["layered"])
    with Worker(RIGS["layered"].with_environment(**variables)) as worker:
        return worker.call(function, *arguments)


def route_despite(slow_flags):
    """The slowness shows only in a kernel that goes through much of a buffer."""
    with Layer() as layer:
        layer.slow_memory(slow_flags, 400)
        with open_context(backend="gpu", cache_dir="") as context:
            (device,) = context.devices()
    return device.memory, device.zero_copy


@pytest.mark.parametrize(
    ("slow_flags", "expected"),
    [(SVM | ALLOC_HOST_PTR, ("mapped", 1)), (SHARED, ("copy", 0))],
    ids=["one form is quick", "all shared memory is slow"],
)
def test_memory_that_is_slow_to_use_loses_though_it_copies_nothing(slow_flags, expected):
    assert on_rig("layered", route_despite, slow_flags) == expected


def probe_on_slow_shared_memory():
    fill_cache()
    options = {"backend": "auto", "memory": "mapped", "threads": 5, "cache_read_only": 1}
    with Layer() as layer, open_context(**options) as context:
        layer.slow_memory(SHARED, 5000)
        context.wait()
        return context.figures()


def test_rates_are_measured_in_the_devices_own_memory():
    figures = on_rig("layered", probe_on_slow_shared_memory)

    # In shared memory, a work-item's few dozen operations and bytes would take 5 us.
    assert figures["gpu.elementwise.gflops"] > 0.05 and figures["gpu.bandwidth_gbs"] > 0.05


def choose_between_two():
    chosen = []
    for slow in (0, 1):
        with Layer() as layer, Context(backend="auto", cache_dir="", memory="mapped") as context:
            layer.slow_device(slow, 2000)
            context.wait()
            chosen.append(context.state().device)
    return chosen


def test_the_quicker_of_two_gpus_is_chosen():
    assert on_layer(choose_between_two, POCL_DEVICES="pthread pthread") == [1, 0]


def pass_over_the_first():
    with Layer() as layer:
        layer.fail_calls(1, function="clCreateContext")
        with subject().opened(backend="gpu", device=None) as (context, runner):
            subject().check(runner)
            assert_no_fallback(context, runner)
            return context.state().device, context.log


def test_the_next_device_is_tried_when_one_fails():
    device, log = on_layer(pass_over_the_first, POCL_DEVICES="pthread pthread")
    assert device == 1
    assert any(level == "warning" and "clCreateContext" in text for level, text in log)


def reason_for_refusing():
    try:
        Context(backend="gpu").close()
    except Error as error:
        return error.message
    return None


@pytest.mark.parametrize(
    ("lack", "words"), [("arguments", "arguments"), ("int64", "64-bit"), ("infinity", "infinities")]
)
def test_an_embedded_device_must_have_what_the_kernels_need(lack, words):
    assert words in on_layer(reason_for_refusing, RIG_EMBEDDED=lack)


def test_an_embedded_device_that_has_it_is_used():
    assert on_layer(reason_for_refusing, RIG_EMBEDDED="") is None


def dry_run(cache_dir):
    """Every kernel's answers are spoiled, which a real run would notice."""
    with Layer() as layer:
        layer.corrupt()
        with open_context(backend="auto", cache_dir=cache_dir) as context:
            context.probe()
            assert layer.struck()
            return context.state().gpu, context.log


def test_a_dry_run_checks_nothing_stores_no_measurement_and_warns(cache_dir):
    state, log = on_layer(dry_run, cache_dir, RIG_STRICT="1.2", APUNN_DRY_RUN="1")
    assert state == "ready"
    assert any(level == "warning" and "mean nothing" in text for level, text in log)
    assert {path.name.split("-")[0] for path in cache_dir.iterdir()} == {"program"}
