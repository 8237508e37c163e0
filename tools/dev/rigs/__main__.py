"""The rigs' instruments. `make rigs rig-programs` prepares them."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import Any

from ..bench import tables
from ..bench.gpu_compilers import usage_table
from ..bench.kalindi import instructions
from ..networks import NETWORKS
from . import counts
from .catalogue import RIGS
from .compilers import COMPILERS, CompilerError
from .programs import listed_programs, parse_program


def require(reason: str | None) -> None:
    if reason:
        sys.exit(f"rigs: this {reason}")


def run(options: argparse.Namespace) -> None:
    """Runs a program on a rig. Give its path: it is not searched for."""
    rig = RIGS[options.rig]
    require(rig.lacking())
    command = [*rig.launcher, *options.command]
    os.execve(command[0], command, {**os.environ, **rig.environment})


def compile_programs(options: argparse.Namespace) -> None:
    """Prints what a GPU's compiler makes of the programs that the engine may build there."""
    compiler = COMPILERS[options.compiler]
    require(compiler.lacking())
    if options.program:
        programs = [parse_program(line) for line in options.program]
    else:
        programs = listed_programs("lockstep")
    programs = [each for each in programs if re.search(options.matching, str(each))]

    try:
        usages = compiler.chosen(options.narrow) if options.default else compiler.usages(programs)
    except CompilerError as error:
        sys.exit(str(error))
    if options.log:
        print(*map(compiler.log, usages))
    usage_table(usages)


def job_of(options: argparse.Namespace) -> tuple[counts.Job, dict[str, Any]]:
    network = NETWORKS.get(options.model)
    if options.shape:
        shape = tuple(map(int, options.shape.split("x")))
    elif network:
        shape = network.shape
    else:
        sys.exit("rigs: a model's file needs --shape")

    model = network.build() if network else Path(options.model).read_bytes()
    settings = {"precision": options.precision} if options.precision else {}
    return counts.Job(model, shape, options.frame), settings


def count_submissions(options: argparse.Namespace) -> None:
    """Prints the submissions of ten steady runs on the mock Kalindi."""
    require(RIGS["kalindi"].lacking())
    job, settings = job_of(options)
    print(*counts.submissions(job, **settings))


def count_launches(options: argparse.Namespace) -> None:
    """Prints the launches of a run on Oclgrind, with the bytes that they move."""
    require(RIGS["oclgrind"].lacking())
    job, settings = job_of(options)
    launches = counts.launches(job, options.sampled, **settings)

    rows = [
        (each.loaded, each.stored, each.read, each.written, instructions(each)) for each in launches
    ]
    totals = (f"All {len(rows)}", *map(sum, zip(*rows, strict=True)))
    tables.table(
        ["Launch", "Loaded", "Stored", "Read", "Written", "Instructions"],
        [*((number, *row) for number, row in enumerate(rows, 1)), totals],
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.dev.rigs", description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("run", help=run.__doc__)
    command.add_argument("rig", choices=RIGS)
    command.add_argument("command", nargs=argparse.REMAINDER)
    command.set_defaults(action=run)

    command = commands.add_parser("compile", help=compile_programs.__doc__)
    command.add_argument("compiler", choices=COMPILERS)
    command.add_argument("matching", nargs="?", default="", help="a pattern for the first column")
    command.add_argument(
        "--default", action="store_true", help="instead, all that an untuned engine takes"
    )
    command.add_argument(
        "--narrow", action="store_true", help="with --default: for halves and bytes"
    )
    command.add_argument("--program", action="append", help="'KERNEL OPTIONS', listed or not")
    command.add_argument("--log", action="store_true", help="also print the compiler's words")
    command.set_defaults(action=compile_programs)

    for name, action in (("submissions", count_submissions), ("launches", count_launches)):
        command = commands.add_parser(name, help=action.__doc__)
        command.add_argument("model", help=f"a file, or one of {', '.join(NETWORKS)}")
        command.add_argument("--shape", help="such as 1x3x96x128")
        command.add_argument("--frame", action="store_true", help="feed pixels, not a tensor")
        command.add_argument("--precision", choices=["full", "half"])
        command.set_defaults(action=action)
    command.add_argument("--sampled", action="store_true", help="two work-groups of each launch")

    options = parser.parse_args()
    options.action(options)


if __name__ == "__main__":
    main()
