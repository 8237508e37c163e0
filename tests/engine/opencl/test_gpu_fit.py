"""Programs keep within what a device and its compiler report."""

import re

import pytest

from support.gpu import assert_no_fallback, subject
from support.nets import Net, Sample
from support.reference import assert_outputs_close
from support.rigs import require_rig
from tools.dev.rigs import RIGS, Worker, open_context

from apunn import Model, Runner


def on_variant(rig, environment, function, *arguments):
    require_rig(RIGS[rig])
    with Worker(RIGS[rig].with_environment(**environment)) as worker:
        result = worker.call(function, *arguments)
        assert not worker.new_errors()
    return result


def messages(context, pattern):
    return {match[1] for _, text in context.log if (match := re.match(pattern, text))}


def run_with_large_weights(sample, cache_dir):
    with (
        open_context(backend="gpu", cache_dir=cache_dir, log_level="debug") as context,
        Runner(Model(sample.model), context) as runner,
    ):
        outputs = runner.run(*sample.inputs)
        assert_no_fallback(context, runner)
        return outputs, messages(context, r"built pointwise from .*-DCONSTANT=(\d)")


@pytest.mark.slow
def test_weights_may_pass_the_limit_of_constant_memory(tmp_path):
    """Oclgrind refuses a launch with more. The pair's weights fit apart, but not together."""
    net = Net()
    pair = net.depthwise(net.conv(net.image(96, 3, 3), 144), 5)
    sample = Sample(net.model(net.conv(net.Relu(pair), 128)), net.inputs)

    limit = {"OCLGRIND_CONSTANT_MEM_SIZE": "65536"}
    outputs, spaces = on_variant("oclgrind", limit, run_with_large_weights, sample, str(tmp_path))
    assert spaces == {"0", "1"}
    assert_outputs_close(outputs, sample.expected)


def tune(cache_dir):
    options = {"backend": "auto", "gemm": "own", "cache_dir": cache_dir, "log_level": "debug"}
    with open_context(**options) as context:
        context.probe()
        return messages(context, r"(convolve \S+): \d+ us for"), context.devices()[0].tiles


@pytest.mark.slow
def test_a_tile_that_spills_is_neither_timed_nor_chosen(tmp_path):
    timed, chosen = on_variant("strict", {"RIG_COMPILER": "spills"}, tune, str(tmp_path))
    assert "2x16" not in chosen

    # On a very busy machine, the engine gives up timing.
    assert timed in ({"convolve 1x16", "convolve 2x8", "convolve 1x8"}, set())


def run_small_network():
    with subject().opened(backend="gpu") as (context, runner):
        subject().check(runner)
        assert_no_fallback(context, runner)
        return [layer.kernel for layer in runner.layers() if layer.backend == "gpu"]


def test_a_compiler_with_little_room_gets_small_tiles():
    spills = on_variant("strict", {"RIG_COMPILER": "spills"}, run_small_network)
    assert spills[0] == "stem 1x16"

    small_groups = on_variant("strict", {"RIG_COMPILER": "small-groups"}, run_small_network)
    assert small_groups == ["stem 1x8", "pointwise 1x8", "depthwise 1x4"]
