"""Runs the benchmarks, and prints their results as Markdown."""

import argparse
import importlib.metadata
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import apunn
from ..networks import EVERY_NETWORK
from . import cpu_faces, cpu_networks, cpu_resources, inputs, tables, timing
from .peers import PEERS
from .race import progress
from .workers import WorkerError

PARTS = {
    "networks": cpu_networks.networks,
    "int8": cpu_networks.quantized,
    "tiers": cpu_networks.tiers,
    "tflite": cpu_networks.tflite_files,
    "models": cpu_networks.other_models,
    "faces": cpu_faces.faces,
    "sizes": cpu_faces.picture_sizes,
    "scaling": cpu_resources.scaling,
    "memory": cpu_resources.memory,
}

# Any other module here that has a main function is a part too, and runs in a process of its own.
SCRIPTS = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if "\ndef main(" in path.read_text()
)

# It is no comparison of speed, and its table is on another page of the manual.
ON_REQUEST = ("soak",)

DISTRIBUTIONS = (
    *("onnxruntime", "openvino", "ai-edge-litert", "ncnn", "MNN"),
    *("opencv-python-headless", "facenet-pytorch", "torch"),
)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.dev.bench", description=__doc__)

    def choose(flag: str, choices: list[str], default: list[str] | None = None) -> None:
        """With no default, each part has its own."""
        parser.add_argument(flag, nargs="+", choices=choices, default=default)

    parts = [*PARTS, "load", *SCRIPTS]
    choose("--parts", parts, [name for name in parts if name not in ON_REQUEST])
    choose("--networks", list(EVERY_NETWORK))
    choose("--peers", [peer.name.lower() for peer in PEERS])
    choose("--isa", ["auto", *cpu_networks.OLDER_TIERS], list(cpu_networks.OLDER_TIERS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=timing.ROUNDS)
    parser.add_argument(
        "--models", nargs="+", type=Path, help="files for the models or tflite part"
    )
    parser.add_argument("--chart", type=Path, default=inputs.WORK / "speed.svg")

    options = parser.parse_args()
    if "load" in options.parts:
        options.parts.append("networks")
    return options


def describe_machine() -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    processor = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        processor += f" (family {facts['cpu family']}, model {facts['model']})"

    installed = {
        each.name.lower().replace("_", "-"): each.version
        for each in importlib.metadata.distributions()
    }
    versions = [
        f"{name} {installed[name.lower()]}" for name in DISTRIBUTIONS if name.lower() in installed
    ]
    tables.heading(
        "Machine",
        f"{processor}, {len(os.sched_getaffinity(0))} cores. "
        f"apunn {apunn.__version__}, {', '.join(versions)}.",
    )


def run_part(name: str, options: argparse.Namespace) -> bool:
    if name in SCRIPTS:
        progress(name)
        return subprocess.run([sys.executable, "-m", f"{__package__}.{name}"]).returncode == 0

    try:
        PARTS[name](options)
    except WorkerError as error:
        progress(str(error))
        return False
    return True


def main() -> None:
    options = parse_options()
    # numpy's own threads would spin in every worker.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    describe_machine()

    chosen = [name for name in (*PARTS, *SCRIPTS) if name in options.parts]
    failed = []
    for name in chosen:
        start = time.monotonic()
        if not run_part(name, options):
            failed.append(name)
        progress(f"{name} took {time.monotonic() - start:.0f} s")

    if failed:
        sys.exit(f"bench: these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
