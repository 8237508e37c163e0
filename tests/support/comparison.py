"""Runs a sample on the CPU and compares it with onnxruntime."""

import contextlib

import pytest

from support.reference import assert_outputs_close

from apunn import Context, Error, Model, Runner

TIERS = ("scalar", "sse2", "avx", "avx2", "avx512", "neon")
THREADS = (1, 2, 3, 4, 8)
CONVERSIONS = ("FromPlain", "ToPlain")


def cpu_context(isa="auto", threads=1):
    try:
        return Context(backend="cpu", isa=isa, threads=threads)
    except Error as error:
        if isa not in str(error):
            raise
        pytest.skip(f"this CPU lacks {isa}")


@contextlib.contextmanager
def cpu_runner(model, isa="auto", threads=1):
    with (
        cpu_context(isa, threads) as context,
        Model(model) as loaded,
        Runner(loaded, context) as runner,
    ):
        yield runner


def check(context, case, scale=1):
    """Returns the steps of the plan."""
    sample = case.sample(scale)
    try:
        with Model(sample.model) as model, Runner(model, context) as runner:
            assert_outputs_close(runner.run(*sample.inputs), sample.expected)
            return runner.layers()
    except (AssertionError, Error) as error:
        raise AssertionError(f"{case} at scale {scale}: {error}") from error


def summary(steps):
    """The sorted operators of a plan. Those in the plain layout have a star, and what moves no
    data or only changes the layout is left out."""
    return sorted(
        step.op + ("*" if step.kernel == "plain" else "")
        for step in steps
        if step.op not in CONVERSIONS and step.kernel != "alias"
    )
