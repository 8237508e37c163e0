"""What the compilers of real GPUs make of the programs that the engine chooses for them."""

import argparse
import sys
from collections.abc import Iterator, Mapping

from ..rigs.compilers import COMPILERS, Compiler, Usage
from ..rigs.programs import Program
from . import tables


def usage_cells(usage: Usage) -> dict[str, object]:
    cells: dict[str, object] = {
        "Registers": usage.registers,
        "Waves": usage.waves,
        "Scratch": usage.private_bytes,
        "Spills": usage.spills,
        "Local": usage.local_bytes,
        "SIMD": usage.width,
        "Largest group": usage.largest_group,
    }
    if loop := usage.loop:
        cells["Multiply-adds"] = f"{loop.multiply_adds} of {loop.vector}"
        cells["By scalars"] = loop.by_scalars
        cells["Scalar, vector loads"] = f"{loop.scalar_loads}, {loop.vector_loads}"
    return cells


def usage_table(usages: Mapping[Program, Usage]) -> None:
    rows = {program: usage_cells(usage) for program, usage in usages.items()}
    told = (name for row in rows.values() for name, cell in row.items() if cell is not None)
    columns = list(dict.fromkeys(told))
    tables.table(
        ["Program", *columns], ([program, *map(row.get, columns)] for program, row in rows.items())
    )


def misses(compiler: Compiler, usages: Mapping[Program, Usage]) -> Iterator[str]:
    """On V3D a program must launch, and may spill."""
    for program, usage in usages.items():
        if program.group > (usage.largest_group or program.group):
            yield f"{compiler.title} cannot launch {program}"
        if compiler.style != "v3d" and (usage.spills or usage.private_bytes):
            yield f"{program} spills on {compiler.title}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compilers", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    missed: list[str] = []

    for compiler in (COMPILERS[name] for name in parser.parse_args().compilers):
        reason = compiler.lacking()
        tables.heading(
            f"Programs for {compiler.title}", f"Not compiled: this {reason}." if reason else ""
        )
        if not reason:
            usages = compiler.chosen() | compiler.chosen(narrow=True)
            usage_table(usages)
            missed += misses(compiler, usages)

    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
