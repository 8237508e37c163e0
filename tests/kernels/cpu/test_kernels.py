"""Every CPU kernel of every tier against the plain version, here and on emulated processors."""

import platform

import pytest

from support.cross import TARGETS
from support.programs import make, require, run
from tools.dev.bench import kernel_cycles
from tools.dev.binding import BUILD

CHECK = "tests/kernels/cpu/check"

KERNELS = {
    *(
        "pointwise",
        "dense",
        "matrix-vector",
        "dot products",
        "stem",
        "sliding stem",
        "direct",
        "transposed",
        "depthwise",
    ),
    *("winograd F(4,3)", "winograd F(2,5)", "max pool", "average pool", "global pool"),
    *("activation", "scale", "binary", "nearest resize", "linear resize", "channels", "pad"),
    *("lrn", "softmax", "from plain", "to plain"),
}

# An instruction that the emulated processor lacks ends the checker with SIGILL.
OLD_PROCESSORS = {
    "avx": "qemu64,vendor=AuthenticAMD,family=22,"
    "+ssse3,+sse4.1,+sse4.2,+popcnt,+xsave,+avx,+f16c,+bmi1",
    "sse2": "qemu64,-pni",
}

X86 = platform.machine() == "x86_64"


def check(*command, tier, rounds):
    """Returns the tier that the processor picks for itself."""
    lines = dict(line.split(": ") for line in run(*command, tier, rounds).stdout.splitlines())
    if tier not in lines:
        pytest.skip(f"this CPU lacks {tier}")

    checked = {entry.partition("=")[0] for entry in lines[tier].split("; ")}
    assert checked == KERNELS | (set() if tier == "scalar" else {"narrow groups"})
    return lines["best"]


@pytest.fixture(scope="module")
def checker():
    make(CHECK)
    return BUILD / CHECK


@pytest.mark.parametrize(
    "tier", ["scalar", *(["sse2", "avx", "avx2", "avx512"] if X86 else ["neon"])]
)
def test_a_tier_matches_the_plain_version(checker, tier):
    check(checker, tier=tier, rounds=10)


@pytest.mark.skipif(not X86, reason="the build is not for x86-64")
@pytest.mark.parametrize("tier", OLD_PROCESSORS)
def test_an_old_processor_picks_its_tier_and_runs_it(checker, tier):
    require("qemu-x86_64")
    assert check("qemu-x86_64", "-cpu", OLD_PROCESSORS[tier], checker, tier=tier, rounds=1) == tier


@pytest.mark.parametrize("name", ["aarch64", pytest.param("armv7", marks=pytest.mark.slow)])
def test_neon_matches_the_plain_version(name):
    target = TARGETS[name]
    assert check(*target.emulator, target.make(CHECK) / CHECK, tier="neon", rounds=1) == "neon"


@pytest.mark.slow
@pytest.mark.parametrize("target", kernel_cycles.TARGETS, ids=lambda target: target.name)
def test_the_inner_loops_do_not_spill(target):
    require(target.compiler)
    loops = kernel_cycles.inner_loops(target)

    assert set(target.kernels) <= set(loops)
    assert {name: loops[name].spills for name in target.kernels} == dict.fromkeys(target.kernels, 0)
