"""Single TFLite operators against LiteRT, at random shapes and options, in each number form."""

import re

import numpy as np
import pytest

from support.comparison import cpu_context
from support.reference import assert_close
from support.tflite_nets import sample
from support.tflite_suite import CASES
from tools.dev import ROOT

from apunn import Model, Runner

EVERY_CASE = [(name, form) for name, (_, forms) in CASES.items() for form in forms]


@pytest.fixture(scope="module")
def context():
    with cpu_context() as opened:
        yield opened


def used_rows(outputs):
    """LiteRT leaves the rows after the last detection as it found them."""
    count = int(outputs[3][0])
    rows = np.count_nonzero(outputs[0].any(axis=2))
    assert rows % max(count, 1) == 0
    return rows


def compare(context, name, form, seed):
    case = sample(CASES[name][0], form, seed)
    with Model(case.model) as model, Runner(model, context) as runner:
        outputs, declared = runner.run(*case.inputs), model.outputs
    rows = used_rows(outputs) if name == "detection" else None

    for index, (ours, theirs) in enumerate(zip(outputs, case.expected, strict=True)):
        label = f"seed {seed}, output {index}"
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), label
        if rows is not None and index < 3:
            assert_close(ours[:, :rows], theirs[:, :rows], label=label)
        elif form == "dynamic":
            # LiteRT rounds the activations to bytes on their way in, and apunn does not.
            assert_close(ours, case.unquantized[index], label=label)
            np.testing.assert_allclose(ours, theirs, atol=0.1, err_msg=label)
        elif ours.dtype.name == form != "float32":
            assert declared[index].scale > 0, label
            assert np.abs(ours.astype(int) - theirs).max(initial=0) <= 1, label
        else:
            assert_close(ours, theirs, label=label)


@pytest.mark.parametrize(("name", "form"), EVERY_CASE)
def test_an_operator_matches(context, name, form):
    for seed in range(4):
        compare(context, name, form, seed)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "form"), EVERY_CASE)
def test_an_operator_matches_at_more_shapes(context, name, form):
    for seed in range(4, 30):
        compare(context, name, form, seed)


def test_the_rules_are_those_that_are_documented_and_tested():
    source = "".join(path.read_text() for path in (ROOT / "engine/tflite").glob("*.c"))
    rules = set(re.findall(r'^    \{"(\w+)", \w+, ', source, re.MULTILINE))
    section = (ROOT / "docs/operators.md").read_text().split("## TFLite")[1].split("\n## ")[0]
    table = " ".join(re.findall(r"^\| .+? \| (`.+`) \|$", section, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", table)) == rules | {"STABLEHLO_COMPOSITE"}

    tested = set()
    for function, forms in CASES.values():
        with Model(sample(function, forms[0], 0).model) as model:
            tested |= set(model.operators)
    assert rules - tested == {"DENSIFY"}  # which test_tflite_files.py has
