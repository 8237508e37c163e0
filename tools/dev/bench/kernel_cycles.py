"""Estimates the CPU kernels' inner loops with llvm-mca, on cores that are not at hand."""

import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from . import tables

ROOT = Path(__file__).resolve().parents[3]
ITERATIONS = 200

# By the first word of a kernel's name. The others are in depthwise.c.
SOURCES = {"product": "product", "byte": "byte_product", "word": "byte_product"}

# The multiply-adds that an instruction does for each 32 bits of its result.
MULTIPLIES = {
    re.compile(r"v?mulps|vfn?madd\d+ps|fmla|vmla\.f32"): 1,
    re.compile(r"v?pmaddwd|(\{vex\} )?vpdpwssd|smull|smlsl|vmull\.s8|vmlsl\.s8"): 2,
    re.compile(r"(\{vex\} )?vpdpbusd|sdot"): 4,
}
BRANCH = re.compile(r"(?:j\w+|b\.?(?:ne|eq|gt|lt|ge|le|hi|ls|cc|cs)?|cbn?z)\s.*?(\.L\d+)$")
VECTOR_REGISTER = re.compile(r"%[xyz]mm|\b[qdv]\d+\b")
STACK = re.compile(r"\(%rsp\)|\[sp\b")


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    flags: tuple[str, ...]
    kernels: tuple[str, ...]
    # Each core's least cycles for one vector multiply-add of floats, in llvm-mca's model of it.
    cores: dict[str, float] = field(default_factory=dict)

    @property
    def sources(self) -> set[str]:
        return {SOURCES.get(name.split("_")[0], "depthwise") for name in self.kernels}

    @property
    def compiler(self) -> str:
        return f"{self.triple}-gcc"


X86 = "x86_64-linux-gnu"
SLIDING = ("rolling", "sliding_3_2", "sliding_5_1")
NEON_SLIDING = ("sliding_3_1", *SLIDING[1:])

AARCH64 = "aarch64-linux-gnu"
AVX2 = ("-DAPN_TIER_avx2", "-mavx2", "-mfma")
AVX512 = ("-DAPN_TIER_avx512", "-mavx512f", "-mavx512vl", "-mavx512bw")
DOT = "-DAPN_WITH_DOT"


def products(*tiles: str, kinds: tuple[str, ...] = ("", "byte_")) -> tuple[str, ...]:
    return tuple(f"{kind}product_{tile}" for kind in kinds for tile in tiles)


TARGETS = (
    Target("sse2", X86, ("-DAPN_TIER_sse2",), (*products("6x2"), *SLIDING), {"btver2": 1}),
    Target(
        "avx",
        X86,
        ("-DAPN_TIER_avx", "-mavx"),
        (*products("6x2"), "product_10x1", *SLIDING),
        {"btver2": 2},
    ),
    Target("avx2", X86, AVX2, (*products("6x2", "10x1"), *SLIDING)),
    Target("avx-vnni", X86, (*AVX2, DOT), products("6x2", "10x1", kinds=("byte_", "word_"))),
    Target("avx512", X86, AVX512, (*products("6x4", "8x1"), *SLIDING)),
    Target("avx512-vnni", X86, (*AVX512, DOT), products("6x4", "8x1", kinds=("byte_", "word_"))),
    Target(
        "aarch64",
        AARCH64,
        ("-DAPN_TIER_neon",),
        (*products("4x4", "8x2"), *NEON_SLIDING),
        {"cortex-a53": 1, "cortex-a72": 1},
    ),
    Target(
        "sdot",
        AARCH64,
        ("-DAPN_TIER_neon", "-march=armv8.2-a+dotprod", DOT),
        products("4x4", "8x2"),
        {"cortex-a55": 0.5},
    ),
    Target(
        "armv7",
        "arm-linux-gnueabihf",
        ("-DAPN_TIER_neon", "-march=armv7-a", "-mfpu=neon"),
        (*products("4x2"), *NEON_SLIDING),
    ),
)


@dataclass(frozen=True)
class Loop:
    instructions: list[str]

    @property
    def multiplies(self) -> int:
        return sum(bool(kind.match(line)) for line in self.instructions for kind in MULTIPLIES)

    @property
    def multiply_adds(self) -> int:
        return sum(
            each * (16 if "%zmm" in line else 8 if "%ymm" in line else 4)
            for line in self.instructions
            for kind, each in MULTIPLIES.items()
            if kind.match(line)
        )

    @property
    def spills(self) -> int:
        """Instructions that move a vector register to or from the stack."""
        return sum(bool(STACK.search(x) and VECTOR_REGISTER.search(x)) for x in self.instructions)


def busiest_loop(lines: list[str]) -> Loop:
    """Of the loops with no branch inside, the one that multiplies most."""
    loops = [Loop([])]
    label = ""
    body: list[str] = []

    for line in lines:
        branch = BRANCH.match(line)
        if line.endswith(":"):
            label, body = line[:-1], []
        elif line and not line.startswith((".", "#", "@", "//")):
            body.append(line)
        if branch:
            if branch[1] == label:
                loops.append(Loop(body))
            label, body = "", []

    return max(loops, key=lambda loop: loop.multiplies)


def inner_loops(target: Target) -> dict[str, Loop]:
    """By function, as the target's GCC compiles them with the library's default flags."""
    loops = {}
    for source in target.sources:
        flags = ("-std=c11", "-O2", "-fPIC", "-Iengine", "-I.", *target.flags, "-S", "-o-")
        command = [target.compiler, *flags, f"kernels/cpu/{source}.c"]
        assembly = subprocess.check_output(command, cwd=ROOT, text=True)

        for name, body in re.findall(
            r"^([a-z]\w+)[\w.]*:\n(.*?)\.size\s+\1\b", assembly, re.M | re.S
        ):
            loops[name] = busiest_loop([line.strip() for line in body.splitlines()])
    return loops


def cycles(mca: str, target: Target, core: str, loop: Loop) -> float:
    command = [mca, f"-mtriple={target.triple}", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(loop.instructions), text=True)
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / ITERATIONS


def main() -> None:
    title = "CPU inner loops, estimated by llvm-mca"
    mca = shutil.which("llvm-mca-15") or shutil.which("llvm-mca")
    if not mca:
        tables.heading(title, "Not run: llvm-mca is not installed.")
        return

    rows = []
    for target in (each for each in TARGETS if each.cores):
        if not shutil.which(target.compiler):
            print(f"Left out: {target.name}, as {target.compiler} is not installed.\n")
            continue

        loops = inner_loops(target)
        for core, least in target.cores.items():
            rates: dict[str, float] = {}
            for name in target.kernels:
                loop = loops[name]
                taken = cycles(mca, target, core, loop)
                rate = loop.multiply_adds / taken
                if twin := rates.get(name.removeprefix("byte_")):
                    shares = ["", f"{rate / twin:.2f}"]
                else:
                    shares = [f"{loop.multiplies * least / taken:.0%}", ""]
                rates[name] = rate
                figures = [len(loop.instructions), loop.spills, round(taken), f"{rate:.1f}"]
                rows.append([core, target.name, name, *figures, *shares])

    tables.heading(
        title, "The rate is in multiply-adds a cycle, and its limit is that of the pipes."
    )
    columns = ["Core", "Tier", "Kernel", "Instructions", "Spills", "Cycles", "Rate"]
    tables.table([*columns, "Of limit", "Times float"], rows)


if __name__ == "__main__":
    main()
