"""Fixtures for the command's tests."""

import itertools

import numpy as np
import pytest
from PIL import Image

from support.command import COMMAND, lines
from support.programs import run


@pytest.fixture
def arguments(network_file):
    return ["detect", "-m", network_file("yunet"), "--json", "--backend", "cpu"]


@pytest.fixture
def detect(apunn, arguments, tmp_path):
    return lambda *words, **options: apunn(*arguments, *words, cwd=tmp_path, **options)


@pytest.fixture
def read_photos(arguments, tmp_path):
    """Gives each file's line, with its upright "pixels" as --draw writes them with no face."""
    calls = itertools.count()

    def read(files, *words, command=COMMAND):
        folder = tmp_path / f"photos-{next(calls)}"
        folder.mkdir()
        names = [f"{index}.png" for index in range(len(files))]
        for name, data in zip(names, files, strict=True):
            (folder / name).write_bytes(data)

        words = [*words, "--native", "--threshold", 1, "--max-face", 0.001, "--draw", "drawn"]
        result = run(command, *arguments, *words, *names, status=None, cwd=folder)
        results = lines(result)

        assert result.returncode == any("error" in line for line in results)
        assert all(line.startswith("apunn: ") for line in result.stderr.splitlines())
        for name, line in zip(names, results, strict=True):
            if "error" in line:
                line["error"] = line["error"].removeprefix(f"{name}: ")
            else:
                line["pixels"] = np.asarray(Image.open(folder / "drawn" / name))
        return results

    return read


@pytest.fixture
def decode(read_photos):
    """Gives each file's pixels, or else its error."""
    return lambda *words, **options: [
        line.get("pixels", line.get("error")) for line in read_photos(*words, **options)
    ]
