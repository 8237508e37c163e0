"""Compiles every OpenCL program to Kalindi's instruction set, and reads off what it would use."""

import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..binding import BUILD, ROOT
from . import tables

COMPILER = "clang-15"
BUILT_INS = Path("/usr/lib/clc/kabini-amdgcn-mesa-mesa3d.bc")
TARGET = ("-x", "cl", "-target", "amdgcn-mesa-mesa3d", "-mcpu=kabini", "-O3", "-nogpulib")

# Loads and stores count as vector instructions too, although another unit executes them.
VECTOR = ("v_", "flat_", "buffer_", "ds_")
STORE = ("flat_store", "buffer_store")
MULTIPLY_ADD = ("v_mad_f32", "v_mac_f32")


class Variant(NamedTuple):
    kernel: str
    options: tuple[str, ...]

    def define(self, name: str) -> int:
        (value,) = re.findall(rf"-D{name}=(\d+)", " ".join(self.options))
        return int(value)

    @property
    def is_dense(self) -> bool:
        return self.kernel in ("convolve", "pointwise", "transposed") and not self.define("STEM")

    def __str__(self) -> str:
        name = "stem" if self.define("STEM") else self.kernel
        slide = f", sliding by {self.define('SLIDE')}" if self.define("SLIDE") else ""
        return f"{name} {self.define('PIXELS')}×{self.define('CHANNELS')}{slide}"


class Usage(NamedTuple):
    registers: int
    scratch_bytes: int
    waves: int
    multiply_adds: float | None  # their share in the summing loop that has the most of them
    slow_instructions: int  # fused multiply-adds, which run at a sixteenth of the rate


def lacking() -> str | None:
    present = shutil.which(COMPILER) and BUILT_INS.exists()
    return None if present else f"needs {COMPILER} and {BUILT_INS}"


def variants() -> list[Variant]:
    listing = subprocess.check_output([BUILD / "tools/dev/variants/variants"], text=True)
    found = [Variant(name, tuple(rest)) for name, *rest in map(str.split, listing.splitlines())]
    return sorted(found, key=str)


def assemble(source: Path, options: tuple[str, ...]) -> str:
    link = ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(BUILT_INS))
    command = [COMPILER, *TARGET, *link, *options, "-S", "-o", "-", str(source)]
    return subprocess.check_output(command, text=True)


def innermost_loops(assembly: str) -> Iterator[list[str]]:
    """Each one's mnemonics, by the compiler's notes on which loop a basic block belongs to."""
    loops: dict[str, list[str]] = defaultdict(list)
    innermost = []

    for block in re.split(r"^(?=\.LBB\w+:|; %bb\.\d+:)", assembly, flags=re.MULTILINE):
        member = re.search(r"in Loop: Header=(\w+)", block)
        header = member[1] if member else block[2:].partition(":")[0]
        loops[header] += re.findall(r"^\t([a-z]\w+)", block, re.MULTILINE)
        if "This Inner Loop Header" in block:
            innermost.append(header)

    return (loops[header] for header in innermost)


def usage(assembly: str) -> Usage:
    def note(name: str) -> int:
        return max(map(int, re.findall(rf"; {name}: (\d+)", assembly)))

    def count(mnemonics: list[str], prefixes: tuple[str, ...]) -> int:
        return sum(mnemonic.startswith(prefixes) for mnemonic in mnemonics)

    # A loop that stores is applying an activation, not summing products.
    summing = (loop for loop in innermost_loops(assembly) if not count(loop, STORE))
    loop = max(summing, key=lambda each: count(each, MULTIPLY_ADD), default=[])
    useful = count(loop, MULTIPLY_ADD)
    share = useful / count(loop, VECTOR) if useful else None
    slow = sum(mnemonic.startswith("v_fma_") for mnemonic in loop)
    return Usage(note("NumVgprs"), note("ScratchSize"), note("Occupancy"), share, slow)


def compile_variant(variant: Variant) -> Usage:
    return usage(assemble(ROOT / f"kernels/opencl/{variant.kernel}.cl", variant.options))


def main() -> None:
    tables.heading(
        "Kernels on Kalindi's instruction set",
        lacking()
        or "Compiled, not run. The targets are no scratch memory, at least 4 waves on each SIMD, "
        "and 85% multiply-adds in the inner loop of a dense or pointwise convolution.",
    )
    if lacking():
        return

    rows = []
    for variant in variants():
        used = compile_variant(variant)
        share = f"{used.multiply_adds:.0%}" if variant.is_dense else None
        rows.append([variant, used.registers, used.scratch_bytes, used.waves, share])
    tables.table(["Kernel, pixels × channels", "VGPRs", "Scratch", "Waves", "Multiply-adds"], rows)


if __name__ == "__main__":
    main()
