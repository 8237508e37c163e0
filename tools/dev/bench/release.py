"""This build beside a release, on the CPU, in one process: a check that nothing has got slower."""

import argparse
import contextlib
import ctypes
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .. import BUILD, ROOT
from ..networks import NETWORKS, Network
from . import tables, timing
from apunn import _structs as structs

LATEST_RELEASE = "f06ee01"


def build_release(commit: str) -> Path:
    folder = BUILD / "bench" / commit
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run(["make", "-sj2", "-C", folder, "lib", "BUILD=build"], check=True)
    return folder / "build"


@contextlib.contextmanager
def frame_call(build: Path, network: Network, threads: int, isa: str) -> Iterator[timing.Call]:
    """The package serves one library, and one that has today's functions, so this does without."""
    library = ctypes.CDLL(str(build / "libapunn.so"))
    library.apunn_last_error.restype = ctypes.c_char_p

    def call(name: str, *arguments: object) -> None:
        if getattr(library, f"apunn_{name}")(*arguments):
            raise RuntimeError(library.apunn_last_error().decode())

    options = structs.ContextOptions()
    library.apunn_context_defaults(ctypes.byref(options), ctypes.c_size_t(ctypes.sizeof(options)))
    options.backend = structs.ENUMS["backend"].index("cpu")
    options.isa = structs.ENUMS["isa"].index(isa)
    options.threads = threads

    context, model, runner = (ctypes.c_void_p() for _ in range(3))
    source = network.build()
    call("context_open", ctypes.byref(options), ctypes.byref(context))
    call("model_load_memory", source, ctypes.c_size_t(len(source)), None, ctypes.byref(model))
    call("runner_open", context, model, ctypes.byref(runner))

    frame = network.input()
    shape = (ctypes.c_int64 * frame.ndim)(*frame.shape)
    given = (ctypes.c_size_t(0), shape, frame.ndim, ctypes.c_void_p(frame.ctypes.data))

    def run() -> None:
        call("runner_set_input", runner, *given)
        call("runner_run", runner)

    yield run
    library.apunn_runner_close(runner)
    library.apunn_model_close(model)
    library.apunn_context_close(context)


def compare(release: Path, network: Network, threads: int, isa: str, rounds: int) -> str:
    with (
        frame_call(release, network, threads, isa) as before,
        frame_call(BUILD, network, threads, isa) as now,
    ):
        times = timing.interleave({"before": before, "now": now}, rounds)
    return f"{times['now'] / times['before']:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default=LATEST_RELEASE)
    parser.add_argument("--build", type=Path, help="a build of the release, to spare making one")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--isa", choices=structs.ENUMS["isa"], default="auto")
    parser.add_argument("--rounds", type=int, default=3 * timing.ROUNDS)
    options = parser.parse_args()

    tables.heading(
        "Beside the release",
        f"This build's time over that of {options.commit}. The target is at most 1.03.",
    )
    if not options.build and not (ROOT / ".git").exists():
        print("Not measured: building the release takes the project's git history.\n")
        return

    release = options.build or build_release(options.commit)
    rows = [
        [
            network.title,
            *(compare(release, network, n, options.isa, options.rounds) for n in options.threads),
        ]
        for network in map(NETWORKS.__getitem__, options.networks)
    ]
    tables.table(["Threads", *map(str, options.threads)], rows)


if __name__ == "__main__":
    main()
