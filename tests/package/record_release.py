"""Builds a release from its commit, and records what it offers and the files that it writes.

PYTHONPATH=.:tests .venv/bin/python tests/package/record_release.py VERSION
"""

import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from support import releases
from support.programs import run
from tools.dev import ROOT

COPIED = (
    *("engine/apunn.h", "models/apunn_vision.h"),
    *("models/catalogue.json", "models/machines/a4-5000.json"),
)

# Every form that a value can take. A flag's record keeps those that the release accepts.
ANY_TEXT = "text"
VALUES = (
    *(
        "0",
        "1",
        "90",
        "180",
        "270",
        "0.5",
        "-1",
        "1e3",
        "64K",
        "64M",
        "1G",
        "32x24",
        "1,2,3",
        "0.5,-1,2",
    ),
    *("1x3x8x8", "1x3x8x8,1x4", "a=auto", "a=cpu", "a=gpu", "a=both"),
)

FACES = "--native --threshold 0.3 --max-faces 2"
PROBE = "probe --json --device 0"
JSON_LINES = (
    f"detect --json {FACES} photo.png",
    f"detect --json {FACES} --size 96x64 --format rgb video.rgb",
    f"detect --json {os.devnull}",
    "classify --json -m pooled.onnx photo.png",
    f"embed --json -m pooled.onnx --mean 128 --std 128 {FACES} photo.png",
    "bench --json yunet --shape 1x3x64x64 --runs 2",
    "bench --json yunet --image photo.png --runs 2",
    "bench yunet --shape 1x3x64x64 --runs 2 --trace trace.json",
    "explain --json yunet --shape 1x3x64x64",
    "explain --json yunet --shape 1x3x480x640 --machine profile.json",
    "probe --json",
    PROBE,
)

# The release's own converter, on made-up weights that repeat, and so take little room.
CONVERT_MTCNN = """
import math, pathlib, struct, sys
from tools.fetch.mtcnn import STAGES

def weights(name, shape):
    scale = 0.1 if len(shape) == 1 else math.prod(shape[1:]) ** -0.5
    values = [scale * math.sin((index % 31) ** 2) for index in range(math.prod(shape))]
    return struct.pack(f"<{len(values)}f", *values)

for name, stage in STAGES.items():
    pathlib.Path(sys.argv[1], name + ".onnx").write_bytes(stage(weights))
"""


def build_release(commit, work):
    run("git", "archive", "--prefix=sources/", "--output", work / "sources.tar", commit, cwd=ROOT)
    run("tar", "-xf", "sources.tar", cwd=work)
    run("make", "-j2", "BUILD=build", cwd=work / "sources", timeout=1200)
    return work / "sources"


def accepted_values(build, command, flag, choices):
    if releases.accepts(build, command, flag, [ANY_TEXT]):
        return [ANY_TEXT]
    candidates = dict.fromkeys([*VALUES, *choices])
    return [value for value in candidates if releases.accepts(build, command, flag, [value])]


def list_options(build, sources):
    """The help gives the flags. It leaves out the aliases of choices, which the source has."""
    table = "".join(path.read_text() for path in sorted(sources.glob("tools/cli/*.c")))
    choices = re.findall(r'\{"([a-z][\w-]*)", \w+\}', table)
    names = re.findall(r"^  (\w+)  +\w", run(build / "apunn", "--help").stdout, re.M)
    commands, values = {}, {}

    for command in (*(f"apunn {name}" for name in names), "apunn-fetch"):
        program, *words = command.split()
        text = run(build / program, *words, "--help").stdout
        commands[command] = []

        for short, long, value in re.findall(r"^  (?:(-\w), )?(--[\w-]+)( \S)?", text, re.M):
            for flag in filter(None, (short, long)):
                commands[command].append(flag)
                if value and flag not in values:
                    values[flag] = accepted_values(build, command, flag, choices)

    # Where the help shows the model as an operand, it may be a flag as well.
    for command, flags in commands.items():
        unlisted = (flag for flag in ("-m", "--model") if flag not in flags)
        flags += [flag for flag in unlisted if releases.accepts(build, command, flag, [ANY_TEXT])]
    return commands, values


def pack_mtcnn(sources, work, path):
    (work / "mtcnn").mkdir()
    run(sys.executable, "-c", CONVERT_MTCNN, work / "mtcnn", cwd=sources, env={"PYTHONPATH": None})

    with zipfile.ZipFile(path, "w") as archive:
        for stage in sorted(work.glob("mtcnn/*")):
            member = zipfile.ZipInfo(f"mtcnn/{stage.name}")
            archive.writestr(member, stage.read_bytes(), zipfile.ZIP_DEFLATED)


def as_lines(sections):
    """JSON with a line for each list, which is short and easy to search."""

    def section(name, lists):
        rows = (f"  {json.dumps(key)}: {json.dumps(items)}" for key, items in lists.items())
        return f' "{name}": {{\n' + ",\n".join(rows) + "\n }"

    return "{\n" + ",\n".join(section(*each) for each in sections.items()) + "\n}\n"


def record(version, work):
    sources = build_release(releases.RELEASES[version], work)
    build = sources / "build"
    folder = releases.RECORDS / version
    folder.mkdir(parents=True, exist_ok=True)

    for name in COPIED:
        shutil.copy(sources / name, folder)
    pack_mtcnn(sources, work, folder / "mtcnn.zip")

    releases.write_inputs(work)
    outputs = {line: releases.json_output(build, line, work) for line in JSON_LINES}
    (folder / "probe.json").write_text(json.dumps(outputs[PROBE]) + "\n")

    commands, values = list_options(build, sources)
    interface = {
        "commands": commands,
        "values": values,
        "environment": {"variables": sorted(releases.variables(build, sources))},
        "keys": {line: sorted(releases.json_keys(output)) for line, output in outputs.items()},
    }
    (folder / "interface.json").write_text(as_lines(interface))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        record(sys.argv[1], Path(work))
