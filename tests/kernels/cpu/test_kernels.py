"""Every CPU kernel of every tier against the plain version, here and on emulated processors."""

import platform
from pathlib import Path

import pytest

from support.cross import TARGETS
from support.programs import make, require, run
from tools.dev import BUILD
from tools.dev.bench import kernel_cycles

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
    *("lrn", "softmax", "layer norm", "from plain", "to plain", "plain loops"),
    *("byte pointwise", "byte dense", "byte matrix-vector", "byte stem", "byte direct"),
    "byte transposed",
    *("byte depthwise", "byte pool", "table", "byte scale", "byte binary", "byte channels"),
    *("bytes from plain", "bytes to plain"),
    *("to bytes", "from bytes", "to halves", "from halves"),
}
FURTHER_KERNELS = {"scalar": set(), "neon": {"narrow groups"}}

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
    assert checked == KERNELS | FURTHER_KERNELS.get(tier, {"narrow groups", "byte winograd"})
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


def test_avx_vnni_matches_the_plain_version_in_the_longer_encoding():
    """Few processors and no emulator at hand have AVX-VNNI. The other tests run it where it is."""
    if "avx512_vnni" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this CPU lacks AVX-512 VNNI")
    checker = "tests/kernels/cpu/long_vnni/check"
    make(checker)

    assert "avx_vnni" in features(BUILD / checker)[1]
    check(BUILD / checker, tier="avx2", rounds=2)


def features(*command):
    """Whether the best tier's kernels use a feature, and the features that were found."""
    lines = dict(line.split(": ") for line in run(*command, "all", 0, "none").stdout.splitlines())
    use, *names = lines["features"].split()
    return use == "used", set(names)


def test_the_features_are_those_that_linux_reports(checker):
    known = {"f16c", "avx_vnni", "avx512_vnni"} if X86 else {"asimddp"}
    assert features(checker)[1] == known & set(Path("/proc/cpuinfo").read_text().split())


@pytest.mark.skipif(not X86, reason="the build is not for x86-64")
def test_a_feature_picks_kernels_within_a_tier(checker):
    require("qemu-x86_64")
    jaguar = OLD_PROCESSORS["avx"]
    without = ("qemu-x86_64", "-cpu", jaguar.replace("+f16c,", ""), checker)

    assert features("qemu-x86_64", "-cpu", jaguar, checker) == (True, {"f16c"})
    assert features(*without) == (False, set())
    assert "to halves" in run(*without, "avx", 1, "conversion").stdout


@pytest.mark.slow
@pytest.mark.parametrize(("core", "found"), [("cortex-a53", set()), ("cortex-a76", {"asimddp"})])
def test_arm_features_are_found_and_used(core, found):
    target = TARGETS["aarch64"]
    command = (*target.emulator, "-cpu", core, target.make(CHECK) / CHECK)
    assert features(*command) == (bool(found), found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "core"),
    [
        ("aarch64", "cortex-a76"),  # runs bytes with SDOT and without
        ("aarch64", "cortex-a53"),
        ("armv7", "cortex-a7"),
    ],
)
def test_neon_matches_the_plain_version(name, core):
    target = TARGETS[name]
    command = (*target.emulator, "-cpu", core, target.make(CHECK) / CHECK)
    assert check(*command, tier="neon", rounds=1) == "neon"


@pytest.mark.slow
@pytest.mark.parametrize("target", kernel_cycles.TARGETS, ids=lambda target: target.name)
def test_the_inner_loops_do_not_spill(target):
    require(target.compiler)
    loops = kernel_cycles.inner_loops(target)

    assert [name for name in target.kernels if not loops[name].multiplies] == []
    assert {name: loops[name].spills for name in target.kernels} == dict.fromkeys(target.kernels, 0)
