"""The releases that must keep working, and ways to see what a build's commands offer.

tests/package/record_release.py writes each release's record, and test_releases.py checks them.
"""

import json
import os
import re

import numpy as np
from PIL import Image

from support.embedders import pooled_picture
from support.programs import run
from tools.dev import ROOT
from tools.dev.networks import NETWORKS
from tools.dev.rigs import RIGS

# Each version, with its commit.
RELEASES = {
    "0.1.0": "f06ee01",
}

RECORDS = ROOT / "tests/package/releases"


def accepts(build, command, flag, values):
    """`command` is such as "apunn detect". Only options are parsed. Wrong usage gives 2."""
    program, *words = command.split()
    words += [word for value in values for word in (flag, value)] or [flag]

    # argparse would print the help before it complains of unknown options.
    last = "--list" if program == "apunn-fetch" else "--help"
    return run(build / program, *words, last, status=None).returncode in (0, 1)


def lost_options(build, commands, values):
    """`commands` maps each to its flags, and `values` each flag that takes a value to some."""
    return [
        f"{command} {flag}"
        for command, flags in commands.items()
        for flag in flags
        if not accepts(build, command, flag, values.get(flag, []))
    ]


def variables(build, sources):
    """The environment variables that a build's programs name."""
    paths = [build / "apunn", build / "libapunn.so", *sources.glob("tools/fetch/*.py")]
    name = r"\b((?:APUNN|XDG|HF)_[A-Z_]+)"
    found = set()

    for path in paths:
        if path.suffix == ".py":
            found |= set(re.findall(rf'environ\.get\("{name}"', path.read_text()))
        else:
            strings = run("readelf", "--string-dump=.rodata", path).stdout
            found |= set(re.findall(rf"\]  {name}$", strings, re.M))
    return found


def write_inputs(folder):
    """The files that the recorded command lines name."""
    pixels = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    Image.fromarray(pixels).save(folder / "photo.png")
    (folder / "video.rgb").write_bytes(pixels.tobytes())
    (folder / "pooled.onnx").write_bytes(pooled_picture((1, 3, 112, 112)))
    (folder / "profile.json").write_bytes((ROOT / "models/machines/a4-5000.json").read_bytes())
    NETWORKS["yunet"].write(folder)


def json_output(build, line, folder):
    """What a command line prints, or the trace that it writes. Only `--device` gets a driver."""
    env = RIGS["pocl"].environment if "--device" in line else {"APUNN_BACKEND": "cpu"}
    env = {**env, "APUNN_MODELS": folder, "XDG_CACHE_HOME": folder / "cache"}
    status = 1 if os.devnull in line else 0
    printed = run(build / "apunn", *line.split(), cwd=folder, env=env, status=status).stdout
    return json.loads((folder / "trace.json").read_text() if "--trace" in line else printed)


def json_keys(value, path=""):
    """Each path into a JSON value with the kind found there, such as "faces[].score: number"."""
    kinds = {dict: "object", list: "array", str: "text", bool: "bool", type(None): "null"}
    keys = {f"{path}: {kinds.get(type(value), 'number')}"} if path else set()

    if isinstance(value, dict):
        keys.update(*(json_keys(each, f"{path}.{key}".lstrip(".")) for key, each in value.items()))
    if isinstance(value, list):
        keys.update(*(json_keys(each, f"{path}[]") for each in value))
    return keys


def lost_keys(recorded, value):
    """Where a run found null, another may find a value, so only the key itself is required."""
    keys = json_keys(value)
    paths = {key.rpartition(": ")[0] for key in keys}
    return [key for key in recorded if key not in keys and key.removesuffix(": null") not in paths]
