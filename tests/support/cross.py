"""Builds for other processors and C libraries, which every test of a run shares."""

import os
from dataclasses import dataclass

from support.programs import make, require
from tools.binding import BUILD


@dataclass(frozen=True)
class Target:
    name: str
    compiler: str
    emulator: tuple[str, ...]  # goes before a program's command line
    opencl: int

    @property
    def build(self):
        return BUILD / "cross" / self.name

    def make(self, *targets):
        """Skips the test if the tools are missing. Leaves out debug information, for speed."""
        require(self.compiler, *self.emulator[:1])
        make(
            *targets,
            build=self.build,
            CC=self.compiler,
            CFLAGS="-O2",
            OPENCL=self.opencl,
            WERROR=os.environ.get("WERROR", ""),
        )
        return self.build


def emulated(name, triplet, emulator):
    return Target(name, f"{triplet}-gcc", (emulator, "-L", f"/usr/{triplet}"), opencl=1)


TARGETS = {
    target.name: target
    for target in (
        emulated("aarch64", "aarch64-linux-gnu", "qemu-aarch64"),
        emulated("armv7", "arm-linux-gnueabihf", "qemu-arm"),
        Target("musl", "musl-gcc", (), opencl=0),
    )
}
