"""The programs suit real GPUs, by what those GPUs' own compilers make of them."""

import pytest

from support.rigs import require_rig
from tools.dev.rigs.compilers import COMPILERS
from tools.dev.rigs.programs import listed_programs

pytestmark = pytest.mark.slow

FUSED = {"pointwise_depthwise", "depthwise_pointwise"}
DENSE = {"convolve", "pointwise", "transposed", *FUSED}

precisions = pytest.mark.parametrize("narrow", [False, True], ids=["floats", "narrow"])


def compiler(name):
    require_rig(COMPILERS[name])
    return COMPILERS[name]


def offenders(usages, is_wrong):
    return {str(program): usage for program, usage in usages.items() if is_wrong(program, usage)}


@pytest.fixture(scope="module")
def on_kalindi():
    """Every program that can exist, whether or not a Kalindi would choose it."""
    usages = compiler("kalindi").usages(listed_programs("lockstep"))
    assert {program.kernel for program in usages} > DENSE
    return usages


def test_no_program_uses_scratch_memory_on_kalindi(on_kalindi):
    assert not offenders(on_kalindi, lambda _, usage: usage.private_bytes or usage.spills)


def test_dense_loops_take_their_weights_from_scalar_registers_on_kalindi(on_kalindi):
    def is_wrong(program, usage):
        if program.kernel not in DENSE or not program.defines["CONSTANT"]:
            return False
        loop = usage.loop
        return loop.fused or not loop.scalar_loads or loop.by_scalars < loop.multiply_adds

    assert not offenders(on_kalindi, is_wrong)


@precisions
def test_the_default_tiles_have_enough_waves_on_kalindi(narrow):
    chosen = compiler("kalindi").chosen(narrow)
    assert {program.kernel for program in chosen} > DENSE
    assert not offenders(
        chosen, lambda program, usage: usage.waves < (3 if program.kernel in FUSED else 4)
    )


@precisions
@pytest.mark.parametrize("name", ["gen9", "gen12"])
def test_the_tiles_for_intel_are_wide_and_do_not_spill(name, narrow):
    chosen = compiler(name).chosen(narrow)
    assert {program.kernel for program in chosen} > DENSE - FUSED
    assert not offenders(chosen, lambda _, usage: usage.width < 16 or usage.spills)


def test_intels_compiler_survives_the_smallest_convolutions():
    """It tries 32 lanes on them, and has crashed while estimating their loops' lengths."""
    small = [
        program
        for program in listed_programs("lockstep")
        if program.kernel == "convolve" and program.tile <= 8 and program.defines["PIXELS"] == 1
        if program.defines["NARROW"] and program.defines["CONSTANT"]
    ]
    assert small and len(compiler("gen9").usages(small)) == len(small)
