"""The compilers of real GPUs' drivers, and what they make of a program. No kernel is run."""

import gzip
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .catalogue import HELPERS, RIGS, Rig
from .gcn import Loop, summing_loop
from .programs import Program, listed_programs
from .unpacked import MESA_ARM, OCLOC, digest

END_OF_PROGRAM = "End of program\n"
BATCH = 16


class CompilerError(Exception):
    pass


class Usage(NamedTuple):
    """What a program needs. None stands for what its compiler does not tell."""

    private_bytes: int  # of a work-item, in memory instead of registers
    spills: int  # registers, or on Intel bytes
    local_bytes: int
    width: int  # of the work-items that run in lockstep
    largest_group: int | None = None
    registers: int | None = None
    waves: int | None = None
    loop: Loop | None = None


def figures(pattern: str, log: str) -> list[int]:
    return [int(value) for value in re.findall(pattern, log, re.MULTILINE)]


@dataclass(frozen=True)
class Compiler:
    title: str
    style: str  # what tools/dev/variants calls this kind of device
    rig: Rig

    def lacking(self) -> str | None:
        return self.rig.lacking()

    def logs(self, programs: Sequence[Program], folder: Path) -> Iterator[str]:
        """What the compiler says of each program. It may write files in the folder."""
        raise NotImplementedError

    def read(self, log: str) -> Usage:
        raise NotImplementedError

    def run(self, *command: str | Path) -> str:
        result = subprocess.run(
            [*self.rig.launcher, *command],
            env={**os.environ, **self.rig.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if result.returncode:
            raise CompilerError(f"{self.title}: {result.stdout[-3000:]}")
        return result.stdout

    def stored_log(self, program: Program) -> Path:
        """Beside the driver, and named after everything else that the log depends on."""
        assert self.rig.driver
        helpers = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.c"))]
        key = digest(self.title, self.rig.environment, helpers, program)
        return self.rig.driver.root / "logs" / f"{key}.gz"

    def log(self, program: Program) -> str:
        self.compile([program])
        return gzip.decompress(self.stored_log(program).read_bytes()).decode()

    def compile(self, programs: Sequence[Program]) -> None:
        """Stores the logs of those that have none yet."""
        if not (new := [each for each in programs if not self.stored_log(each).exists()]):
            return

        logs = self.stored_log(new[0]).parent
        logs.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=logs) as folder:
            for program, log in zip(new, self.logs(new, Path(folder)), strict=True):
                written = Path(folder, "log")
                written.write_bytes(gzip.compress(log.encode(), 1))
                written.rename(self.stored_log(program))

    def usages(self, programs: Sequence[Program]) -> dict[Program, Usage]:
        self.compile(programs)
        return {program: self.read(self.log(program)) for program in programs}

    def report(self, usage: Usage) -> str:
        """What the driver would tell the engine, in the form that tools/dev/variants reads."""
        return f"{usage.largest_group} {usage.width} {usage.private_bytes}"

    def chosen(self, narrow: bool = False) -> dict[Program, Usage]:
        """The programs that an untuned engine ends up with, by its own rule on these reports.

        With `narrow`, they are those that load and store halves and bytes.
        """
        words = [self.style, "default", *["narrow"] * narrow]
        known: dict[Program, Usage] = {}
        while True:
            reports = "".join(
                f"{self.report(usage)} {program.kernel} {program.options}\n"
                for program, usage in known.items()
            )
            programs = listed_programs(*words, reports=reports)
            if known.keys() >= set(programs):
                return {program: known[program] for program in programs}

            # The engine starts with its largest dense tile, whose report may rule out others that
            # would take an emulated compiler minutes.
            dense = [each for each in programs if each.kernel == "convolve"]
            first = max(dense, key=lambda each: each.tile)
            known |= self.usages(programs if first in known else [first])


class Rusticl(Compiler):
    """Mesa compiles each kernel twice, once for any launch and once for the usual kind. The worse
    of the two counts."""

    helper = "compile"
    spills = r"(\d+):\d+ spills:fills"

    def logs(self, programs: Sequence[Program], folder: Path) -> Iterator[str]:
        """In batches, since each start of Mesa costs as much as several programs."""
        for start in range(0, len(programs), BATCH):
            arguments: list[str | Path] = []
            for index, program in enumerate(programs[start : start + BATCH]):
                path = folder / f"{index}.cl"
                path.write_text(program.source)
                arguments += [path, program.kernel, program.options]
            yield from self.run(HELPERS / self.helper, *arguments).split(END_OF_PROGRAM)[:-1]

    def read(self, log: str) -> Usage:
        return Usage(
            private_bytes=max(figures(r"^Private bytes: (\d+)", log)),
            spills=max(figures(self.spills, log)),
            local_bytes=max(figures(r"^Local bytes: (\d+)", log)),
            width=min(figures(r"^Preferred multiple: (\d+)", log)),
            largest_group=min(figures(r"^Largest group: (\d+)", log)),
        )


class Radeonsi(Rusticl):
    spills = r"^Spilled VGPRs: (\d+)"

    def read(self, log: str) -> Usage:
        usage = super().read(log)
        listing = log.rpartition("After lowering to hw instructions:")[2]
        scratch = max(figures(r"^Scratch: (\d+) bytes per wave", log)) // usage.width
        return usage._replace(
            private_bytes=max(scratch, usage.private_bytes),
            registers=max(figures(r"^VGPRS: (\d+)", log)),
            waves=min(figures(r"^Max Waves: (\d+)", log)),
            loop=summing_loop(listing),
        )


class EmulatedRusticl(Rusticl):
    """Debian builds the drivers for Arm boards' GPUs only for Arm."""

    helper = "compile-arm"

    def lacking(self) -> str | None:
        return super().lacking() if shutil.which("qemu-aarch64") else "needs qemu-aarch64"


@dataclass(frozen=True)
class Ocloc(Compiler):
    device: str

    def logs(self, programs: Sequence[Program], folder: Path) -> Iterator[str]:
        """The binary has a section of YAML that describes its kernel."""
        source, binary = folder / "source.cl", folder / "binary"
        for program in programs:
            source.write_text(program.source)
            self.run(
                *(OCLOC.root / "usr/bin/ocloc", "compile", "-file", source, "-device", self.device),
                *("--format", "zebin", "-options", program.options),
                *("-out_dir", folder, "-output", binary.name, "-output_no_suffix"),
            )
            yield re.findall(rb"^kernels:$[^\0]*", binary.read_bytes(), re.MULTILINE)[0].decode()

    def read(self, log: str) -> Usage:
        def memory(kind: str) -> int:
            return sum(figures(rf"usage: +(?:{kind})\n +size: +(\d+)", log))

        (width,) = figures(r"simd_size: +(\d+)", log)
        return Usage(
            private_bytes=memory("private_space") // width,
            spills=memory("spill_fill_space|single_space"),
            local_bytes=sum(figures(r"slm_size: +(\d+)", log)),
            width=width,
        )

    def report(self, usage: Usage) -> str:
        """Intel's driver allows work-groups of 256 at any width, and tells of spills."""
        return f"256 {usage.width} {usage.private_bytes + usage.spills}"


def kalindi() -> Compiler:
    # Mesa 25 prints a shader if the debug flag whose number is that of its stage is set. For
    # kernels that happens to be w32ge, which means nothing else on this generation.
    rig = RIGS["kalindi"].with_environment(
        AMD_DEBUG="cs,w32ge,asm,stats", MESA_SHADER_CACHE_DISABLE="true"
    )
    return Radeonsi("Kalindi", "kalindi", rig)


def intel(title: str, device: str) -> Compiler:
    rig = Rig(device, {"LD_LIBRARY_PATH": str(OCLOC.libraries)}, OCLOC)
    return Ocloc(title, "intel", rig, device)


def arm(title: str, style: str, driver: str, settings: Mapping[str, str]) -> Compiler:
    environment = {
        "OCL_ICD_VENDORS": str(MESA_ARM.root / "etc/OpenCL/vendors/rusticl.icd"),
        "MESA_SHADER_CACHE_DISABLE": "true",
        "RUSTICL_ENABLE": driver,
        **settings,
    }
    qemu = (
        *("qemu-aarch64", "-cpu", "cortex-a72", "-L", str(MESA_ARM.root)),
        *("-E", f"LD_LIBRARY_PATH={MESA_ARM.libraries}"),
        *("-E", f"LD_PRELOAD=lib{driver}_noop_drm_shim.so"),
    )
    return EmulatedRusticl(title, style, Rig(style, environment, MESA_ARM, qemu))


def mali(title: str, identifier: str) -> Compiler:
    settings = {"PAN_GPU_ID": identifier, "BIFROST_MESA_DEBUG": "shaderdb"}
    return arm(title, "mali", "panfrost", settings)


COMPILERS = {
    "kalindi": kalindi(),
    "gen9": intel("Intel Gen9", "skl"),
    "gen12": intel("Intel Gen12", "tgllp"),
    "g52": mali("Mali-G52", "7212"),
    "g610": mali("Mali-G610", "a867"),
    "v3d": arm(
        "V3D", "v3d", "v3d", {"MESA_LOADER_DRIVER_OVERRIDE": "v3d", "V3D_DEBUG": "shaderdb"}
    ),
}
