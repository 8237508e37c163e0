"""The direction of includes: models/ and kernels/ stand on apunn.h and engine/base alone."""

import re

from tools.dev import ROOT

FACE_FILES = {"apunn_vision.h", "face.h", "align.h"}
TASK_NEUTRAL = ("candidates", "finder", "picture", "pyramid", "scan", "tensors")


def includes(pattern):
    """Each file that matches, and each of the project's headers that it names."""
    paths = [path for path in ROOT.glob(pattern) if path.suffix in (".c", ".h")]
    assert paths
    for path in paths:
        for name in re.findall(r'^\s*#\s*include\s*["<](.*)[">]', path.read_text(), re.M):
            places = (path.parent, ROOT / "engine", ROOT / "models", ROOT)
            found = [place / name for place in places if (place / name).is_file()]
            if found:
                yield path.relative_to(ROOT), found[0].resolve().relative_to(ROOT)


def lies_in(header, *places):
    return any(header.is_relative_to(place) for place in places)


def test_models_use_only_the_public_engine_and_its_base():
    allowed = ("models", "engine/base", "engine/apunn.h")
    assert [pair for pair in includes("models/**/*") if not lies_in(pair[1], *allowed)] == []
    assert [pair for pair in includes("engine/base/*") if not lies_in(pair[1], *allowed[1:])] == []


def test_the_engine_knows_nothing_of_models():
    pairs = [*includes("engine/**/*"), *includes("kernels/**/*")]
    assert [pair for pair in pairs if lies_in(pair[1], "models")] == []


def test_kernels_use_only_the_public_engine_and_its_base():
    allowed = ("kernels", "engine/base", "engine/apunn.h")
    assert [pair for pair in includes("kernels/**/*") if not lies_in(pair[1], *allowed)] == []


def test_what_tasks_share_knows_nothing_of_faces():
    pairs = [pair for name in TASK_NEUTRAL for pair in includes(f"models/{name}.*")]
    assert [pair for pair in pairs if pair[1].name in FACE_FILES] == []
