"""Every OpenCL program against the plain version, in bands and between guards."""

import functools

import numpy as np
import pytest

from support.nets import Net, Sample
from support.programs import run
from support.reference import assert_outputs_close
from support.rigs import on_rig, require_rig
from tools.dev import BUILD
from tools.dev.rigs import RIGS, open_context

from apunn import Model, Runner

TILE_CHOICES = {"serial": 3, "lockstep": 4}
ONLY_FLOATS = {"layer_norm", "lrn", "softmax"}


def check(rig, style, choice=0, every=1, families=()):
    """Runs tests/kernels/opencl/check.c, and returns the programs that it has checked."""
    require_rig(RIGS[rig])
    command = [BUILD / "tests/kernels/opencl/check", style, choice, every, *families]
    result = run(*RIGS[rig].launcher, *command, env=RIGS[rig].environment, timeout=900)
    assert not result.stderr
    return set(result.stdout.splitlines())


@functools.cache
def listed(style):
    return set(run(BUILD / "tools/dev/variants/variants", style).stdout.splitlines())


def kernels(programs):
    return {program.split()[0] for program in programs}


def test_every_kernel_with_its_default_tile():
    assert kernels(check("pocl", "serial")) == kernels(listed("serial"))


def is_plain(program):
    """For tensors of floats, and for weights that fit constant memory if it could use that."""
    in_constant_memory = program.replace("-DCONSTANT=0", "-DCONSTANT=1")
    has_twin = in_constant_memory != program and in_constant_memory in listed("lockstep")
    return "-DNARROW=0" in program and not has_twin


@pytest.mark.slow
@pytest.mark.parametrize("style", TILE_CHOICES)
def test_every_tile_that_can_be_built(style):
    checked = set.union(*(check("pocl", style, choice) for choice in range(TILE_CHOICES[style])))
    assert set(filter(is_plain, listed(style))) <= checked <= listed(style)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rig", "style", "every"),
    [("pocl", "serial", 1), ("strict", "lockstep", 1), ("oclgrind", "lockstep", 7)],
)
def test_every_kernel_with_halves_and_bytes(rig, style, every):
    checked = check(rig, f"{style}+narrow", every=every)
    assert kernels(checked) == kernels(listed(style))
    assert all("-DNARROW=1" in program for program in checked)


@pytest.mark.slow
@pytest.mark.parametrize(("rig", "style"), [("pocl", "serial"), ("strict", "lockstep+narrow")])
def test_the_layers_of_quantized_models(rig, style):
    checked = check(rig, f"{style}+bytes")
    assert kernels(checked) == kernels(listed(style.split("+")[0])) - ONLY_FLOATS


@pytest.mark.slow
@pytest.mark.parametrize("rig", ["oclgrind", "llvmpipe"])
def test_some_of_them_on_other_drivers(rig):
    families = ["dense", "binary", "channels", "depthwise+pointwise"]
    checked = check(rig, "lockstep+bytes", every=9, families=families)
    assert kernels(checked) >= {"connected", "elementwise", "channels", "depthwise_pointwise"}


@pytest.mark.slow
def test_clblast_leaves_bytes_to_the_own_kernels():
    checked = check("pocl", "clblast+bytes", families=["pointwise", "dense"])
    assert "clblast" not in kernels(checked) and "connected" in kernels(checked)


@pytest.mark.slow
def test_weights_outside_constant_memory():
    families = ["dense", "general", "transposed", "pointwise+depthwise", "depthwise+pointwise"]
    checked = check("strict", "lockstep+global", every=2, families=families)
    assert kernels(checked) >= {
        "convolve",
        "transposed",
        *(each.replace("+", "_") for each in families[-2:]),
    }
    assert all("-DCONSTANT=0" in program for program in checked)


@pytest.mark.slow
@pytest.mark.parametrize(("rig", "every"), [("strict", 1), ("strict-svm", 5), ("oclgrind", 7)])
def test_gpu_tiles_on_a_strict_device(rig, every):
    assert kernels(check(rig, "lockstep", every=every)) == kernels(listed("lockstep"))


@pytest.mark.slow
def test_clblast_in_bands_by_every_route():
    assert kernels(check("pocl", "clblast", families=["pointwise", "dense"])) == {"clblast"}


def run_on_gpu(sample):
    with open_context(backend="gpu") as context, Runner(Model(sample.model), context) as runner:
        outputs = runner.run(*sample.inputs)
        return outputs, runner.counters()


@pytest.mark.parametrize(
    ("shape", "build"),
    [
        ((1, 1, 2100, 2101), lambda net, x: net.pool("Max", x, 2)),
        ((65003, 2, 1, 2), lambda net, x: net.GlobalMaxPool(x)),
    ],
    ids=["pixels", "images"],
)
def test_more_work_groups_than_one_dimension_holds(shape, build):
    net = Net()
    sample = Sample(net.model(build(net, net.tensor(*shape))), net.inputs)

    outputs, counters = on_rig("pocl", run_on_gpu, sample)
    assert (counters.gpu_runs, counters.fallbacks) == (1, 0)
    np.testing.assert_array_equal(outputs[0], sample.expected[0])


def test_a_global_average_keeps_its_accuracy_on_a_large_map():
    net = Net()
    sample = Sample(
        net.model(net.GlobalAveragePool(net.feed(np.full((1, 1, 1000, 1000), 0.1, np.float32)))),
        net.inputs,
    )

    outputs, counters = on_rig("pocl", run_on_gpu, sample)
    assert (counters.gpu_runs, counters.fallbacks) == (1, 0)
    assert_outputs_close(outputs, [np.full((1, 1, 1, 1), 0.1, np.float32)])


def profile_on_gpu(sample):
    with open_context(backend="gpu") as context, Runner(Model(sample.model), context) as runner:
        runner.profile(True)
        runner.run(*sample.inputs)
        return [layer.measured_us for layer in runner.layers() if layer.backend == "gpu"]


def test_the_placeholder_times_of_a_driver_are_not_believed():
    """Mesa 22's rusticl says that every kernel took a nanosecond."""
    net = Net()
    sample = Sample(net.model(net.pool("Max", net.image(8, 64, 64), 3)), net.inputs)

    (measured_us,), _ = on_rig("rusticl", profile_on_gpu, sample, complaints=True)
    assert measured_us > 0.1
