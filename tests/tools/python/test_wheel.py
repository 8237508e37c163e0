"""The package as pip installs it, in a new environment and away from the checkout."""

import json
import re
import shutil
import sys
import tarfile
import zipfile

import pytest

from support.programs import require, run
from tools.dev import ROOT

pytestmark = pytest.mark.slow

# Optimising would only slow the test. Settings of an outer make must not reach this one.
ALONE = {"MAKEFLAGS": None, "PYTHONPATH": None, "BUILD": None, "CFLAGS": "-O0", "TIERS": "scalar"}


def pip(python, *arguments):
    result = run(python, "-m", "pip", "--quiet", *arguments, env=ALONE, status=None, timeout=1200)
    if re.search(r"No matching distribution found for (hatchling|numpy|pillow)", result.stderr):
        pytest.skip("needs a package index")
    assert result.returncode == 0, result.stderr[-4000:]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The folder of the source archive, made a repository."""
    require("git")
    work = tmp_path_factory.mktemp("sources")
    run("make", "dist", f"BUILD={work}", cwd=ROOT, env=ALONE)
    with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
        run("tar", "-xf", archive.name, "-C", work)
        folder = work / archive.getnames()[0].split("/")[0]

    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(sources):
    pip(
        sys.executable, "wheel", "--no-deps", "--wheel-dir", sources.parent, f"git+file://{sources}"
    )
    return next(sources.parent.glob("*.whl"))


def test_the_wheel_has_the_library_and_needs_only_numpy(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))

    assert re.fullmatch(r"apunn-[\d.]+-py3-none-linux_\w+\.whl", wheel.name)
    assert {"apunn/libapunn.so", "apunn/py.typed", "apunn/catalogue.json"} < set(names)
    assert {name.split("/")[0].split("-")[0] for name in names} == {"apunn"}
    assert re.findall(rb"^Requires-Dist: (\w+)", metadata, re.M) == [b"numpy"]


def test_the_readmes_python_runs_as_written(wheel, corpus, tmp_path):
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip(python, "install", wheel, "pillow")

    # The model is there already, so fetching it needs no network.
    shutil.copy(corpus / "models/yunet_2023mar.onnx", tmp_path / "yunet.onnx")
    shutil.copy(corpus / "images/grace_hopper.jpg", tmp_path / "photo.jpg")
    options = {"cwd": tmp_path, "env": {**ALONE, "APUNN_MODELS": tmp_path}}
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    (line,) = run(python, "-c", example, **options).stdout.splitlines()

    records = map(json.loads, (corpus / "expected/yunet.jsonl").read_text().splitlines())
    (face,) = next(record["faces"] for record in records if "hopper" in record["image"])
    box = [float(number) for number in re.findall(r"=([\d.]+)", line)]
    assert box == pytest.approx(face["box"], abs=15)
    assert run(tmp_path / "venv/bin/apunn-fetch", **options).stdout.startswith("yunet")
