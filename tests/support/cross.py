"""Builds for other processors and C libraries, which every test of a run shares."""

import os
from dataclasses import dataclass

from support.programs import make, require
from tools.dev import BUILD


@dataclass(frozen=True)
class Target:
    name: str
    compiler: str
    emulator: tuple[str, ...]  # goes before a program's command line
    opencl: int = 1
    flags: str = "-O2"  # no debug information, which takes a while to write

    @property
    def build(self):
        return BUILD / "cross" / self.name

    def make(self, *targets):
        """Skips the test if the tools are missing."""
        require(self.compiler, *self.emulator[:1])
        make(
            *targets,
            build=self.build,
            CC=self.compiler,
            CFLAGS=self.flags,
            OPENCL=self.opencl,
            WERROR=os.environ.get("WERROR", ""),
        )
        return self.build


def emulated(name, triplet, emulator):
    return Target(name, f"{triplet}-gcc", (emulator, "-L", f"/usr/{triplet}"))


TARGETS = {
    target.name: target
    for target in (
        emulated("aarch64", "aarch64-linux-gnu", "qemu-aarch64"),
        emulated("armv7", "arm-linux-gnueabihf", "qemu-arm"),
        # Its kernels are the native build's, so optimising them again would show nothing.
        Target("musl", "musl-gcc", (), opencl=0, flags="-O0"),
    )
}
