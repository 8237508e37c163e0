"""No public function depends on its caller's floating-point mode, or disturbs it."""

import re

import onnx

from support.programs import run
from support.spellings import with_preamble
from support.task_models import instance_model, save
from tools.dev import ROOT

from apunn._library import SIGNATURES


def test_every_function_works_with_traps_and_another_rounding(build, network_file, tmp_path):
    model = with_preamble(lambda g, x: g.Div(g.Sub(x, 127.5), 127.5), shape=(1, 3, 32, 32))
    onnx.save(model, tmp_path / "model.onnx")
    objects = save(instance_model(), tmp_path / "objects.onnx")
    run(build / "tests/models/float_mode", network_file("yunet"), tmp_path / "model.onnx", objects)


def test_the_program_calls_every_function():
    called = re.findall(r"\bapunn_(\w+)\(", (ROOT / "tests/models/float_mode.c").read_text())
    assert set(SIGNATURES) - set(called) == set()
