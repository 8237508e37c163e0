"""The engine's OpenCL programs, as text and options that any compiler can be given."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from .. import BUILD, ROOT

KERNELS = ROOT / "kernels/opencl"
USUAL_DEFINES = {"LOCAL": 64}


class Program(NamedTuple):
    kernel: str
    options: str
    source: str

    @property
    def defines(self) -> dict[str, int]:
        return {name: int(value) for name, value in re.findall(r"-D(\w+)=(\d+)", self.options)}

    @property
    def group(self) -> int:
        return self.defines["LOCAL"]

    @property
    def tile(self) -> int:
        return self.defines["PIXELS"] * self.defines["CHANNELS"]

    def __str__(self) -> str:
        defines = self.defines
        tile = f"{defines.pop('PIXELS', 1)}×{defines.pop('CHANNELS', 1)}"
        others = [
            f"{name.lower()}={value}"
            for name, value in defines.items()
            if value != USUAL_DEFINES.get(name, 0)
        ]
        return " ".join([self.kernel, tile, *others])


def with_includes(path: Path, seen: set[Path]) -> str:
    if path in seen:
        return ""
    seen.add(path)

    def included(match: re.Match[str]) -> str:
        return with_includes(path.parent / match[1], seen)

    return re.sub(r'^#include "(.*)"', included, path.read_text(), flags=re.MULTILINE)


def parse_program(line: str) -> Program:
    """From a kernel's name and its build options."""
    kernel, _, options = line.strip().partition(" ")
    return Program(kernel, options, with_includes(KERNELS / f"{kernel}.cl", set()))


def listed_programs(*words: str, reports: str = "") -> list[Program]:
    """Those that tools/dev/variants prints when it is given these words and this input."""
    command = [str(BUILD / "tools/dev/variants/variants"), *words]
    listing = subprocess.check_output(command, input=reports, text=True)
    return sorted(map(parse_program, listing.splitlines()), key=str)
