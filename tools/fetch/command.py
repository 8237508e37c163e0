"""The apunn-fetch command."""

import argparse
import io
import os
import signal
import sys
from pathlib import Path
from typing import cast

from . import catalogue, store
from .catalogue import Entry, FetchError

EPILOG = """\
Models go to $APUNN_MODELS, or else to apunn/models under $XDG_DATA_HOME or ~/.local/share,
unless apunn/models under one of $XDG_DATA_DIRS has them already.
$HF_ENDPOINT names a mirror of the Hugging Face hub. Packages come from pip's configured index,
and are neither installed nor run. The path of each entry is printed on standard output."""


def name_text(argument: str) -> str:
    """A catalogue's names are UTF-8, whatever the locale."""
    return os.fsencode(argument).decode(errors="surrogateescape")


def make_parser(default_catalogue: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="apunn-fetch", description="Downloads models for apunn.", epilog=EPILOG
    )
    parser.add_argument(
        "names", nargs="*", type=name_text, metavar="NAME", help="entries of the catalogue"
    )
    parser.add_argument("--list", action="store_true", help="show the catalogue (the default)")
    parser.add_argument("--dir", type=Path, help="the folder to save into")
    parser.add_argument("--force", action="store_true", help="replace what is already there")
    parser.add_argument(
        "--catalogue",
        type=Path,
        default=default_catalogue,
        metavar="FILE",
        help="a catalogue of your own",
    )
    return parser


def say(message: object) -> None:
    print(f"apunn-fetch: {message}", file=sys.stderr)


def show(entries: dict[str, Entry]) -> None:
    for name, entry in entries.items():
        origins = " or ".join(source.origin for source in entry.sources)
        print(f"{name:12} {entry.description} ({entry.licence}), from {origins}")


def fetch(name: str, entry: Entry, chosen: Path | None, force: bool) -> bool:
    try:
        path = store.fetch(name, entry, chosen, force, say)
    except (FetchError, OSError) as error:
        say(f"{name}: {error}")
        return False

    # Scripts use the path, so it goes out as the bytes that it is.
    sys.stdout.buffer.write(bytes(path) + b"\n")
    sys.stdout.buffer.flush()
    return True


def run(default_catalogue: Path) -> int:
    parser = make_parser(default_catalogue)
    options = parser.parse_intermixed_args()
    entries = catalogue.load(options.catalogue)

    try:
        catalogue.check_names(entries, options.names)
    except FetchError as error:
        parser.error(str(error))
    if options.list or not options.names:
        show(entries)
        return 0

    fetched = [fetch(name, entries[name], options.dir, options.force) for name in options.names]
    return 0 if all(fetched) else 1


def main(default_catalogue: Path) -> int:
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")

    try:
        return run(default_catalogue)
    except (FetchError, OSError) as error:
        say(error)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
