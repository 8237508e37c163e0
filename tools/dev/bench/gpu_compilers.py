"""What the compilers of real GPUs make of the programs that the engine chooses for them."""

from collections.abc import Mapping

from ..rigs.compilers import COMPILERS, Usage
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


def main() -> None:
    for compiler in COMPILERS.values():
        reason = compiler.lacking()
        tables.heading(
            f"Programs for {compiler.title}", f"Not compiled: this {reason}." if reason else ""
        )
        if not reason:
            usage_table(compiler.chosen())


if __name__ == "__main__":
    main()
