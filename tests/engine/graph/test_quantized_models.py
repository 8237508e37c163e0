"""Quantised models: that they stay bytes, and that they give onnxruntime's answers."""

import re

import numpy as np
import onnx
import pytest

from support import byte_rewrites
from support.comparison import TIERS, cpu_runner, summary
from support.corpus_models import QUANTIZED, path_of, photo
from support.gpu import assert_heavy_layers_on, assert_no_fallback
from support.nets import Net, Sample
from support.quantized import SCHEMES, Oracle, output_steps, quantized_cnn
from support.random_cnn import random_cnn
from support.rigs import on_rig
from tools.dev import ROOT
from tools.dev.rigs import open_context

from apunn import Model, Runner

STATIC = [name for name, scheme in SCHEMES.items() if scheme.spelling is not None]


@pytest.mark.parametrize("case", byte_rewrites.CASES, ids=str)
def test_a_rewrite_of_bytes(case):
    """These are so shallow that only the odd rounding near a tie may differ."""
    sample = case.sample()
    with cpu_runner(sample.model) as runner:
        outputs = runner.run(*sample.inputs)
        assert summary(runner.layers()) == sorted(case.layers.split())

    steps = output_steps(onnx.load_from_string(sample.model), sample.expected)
    for ours, theirs, step in zip(outputs, sample.expected, steps, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert np.abs(ours.astype(float) - theirs).mean() <= 0.01 * step


def check_random_cnns(scheme, seeds):
    for seed in seeds:
        sample = quantized_cnn(seed, scheme)
        with cpu_runner(sample.model, threads=1 + seed % 3) as runner:
            Oracle(sample.model).check(runner.run(*sample.inputs), sample.inputs)


@pytest.mark.parametrize("scheme", STATIC)
def test_random_cnns_that_onnxruntime_has_quantized(scheme):
    check_random_cnns(scheme, range(4))


@pytest.mark.slow
@pytest.mark.parametrize("scheme", STATIC)
def test_many_more_random_cnns(scheme):
    check_random_cnns(scheme, range(4, 24))


@pytest.mark.parametrize("seed", range(6))
def test_dynamic_quantization_runs_as_floats_and_loses_no_more_than_onnxruntime(seed):
    original, dynamic = random_cnn(seed).sample(), quantized_cnn(seed, "dynamic")
    with cpu_runner(original.model) as runner:
        runner.run(*original.inputs)
        float_steps = summary(runner.layers())
    with cpu_runner(dynamic.model) as runner:
        outputs = runner.run(*dynamic.inputs)
        assert len(summary(runner.layers())) <= len(float_steps)

    for ours, theirs, exact in zip(outputs, dynamic.expected, original.expected, strict=True):
        assert np.abs(ours - exact).mean() <= np.abs(theirs - exact).mean() + np.ptp(exact) / 255


def yunet_sample(corpus, name):
    side = QUANTIZED[name]
    array = np.rint(255 * photo(corpus, "astronaut.png", (1, 3, side // 2, side // 2)))
    return Sample(path_of(corpus, name).read_bytes(), [array])


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("name", QUANTIZED)
def test_yunet_is_bytes_from_first_to_last(corpus, name, tier):
    sample = yunet_sample(corpus, name)
    with cpu_runner(sample.model, tier, threads=2) as runner:
        Oracle(sample.model).check(runner.run(*sample.inputs), sample.inputs)
        assert not [op for op in summary(runner.layers()) if "uantize" in op or "*" in op]


def run_with_gpu(samples, backend):
    results = []
    with open_context(backend=backend) as context:
        for sample in samples:
            with Model(sample.model) as model, Runner(model, context) as runner:
                results.append(runner.run(*sample.inputs))
                assert_no_fallback(context, runner)
                assert_heavy_layers_on(runner, "gpu", backend)
    return results


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gpu", "both"])
def test_quantized_models_on_the_gpu(corpus, backend):
    samples = [yunet_sample(corpus, "yunet_n_320_qdq"), quantized_cnn(2, "operators_u8_u8")]
    for sample, outputs in zip(
        samples, on_rig("pocl", run_with_gpu, samples, backend), strict=True
    ):
        Oracle(sample.model).check(outputs, sample.inputs)


def test_the_manual_quantizes_a_model(tmp_path, monkeypatch):
    net = Net()
    x = net.Relu(net.conv(net.image(3, 16, 16), 16, 3))
    sample = Sample(net.model(net.conv(x, 8)), net.inputs)
    (tmp_path / "model.onnx").write_bytes(sample.model)
    monkeypatch.chdir(tmp_path)

    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)
    (lines,) = (block for block in blocks if "quantize_static" in block)
    exec(lines, {"feeds": [{"input0": sample.inputs[0]}]})

    with cpu_runner(tmp_path / "model_int8.onnx") as runner:
        outputs = runner.run(*sample.inputs)
        assert [layer.kernel for layer in runner.layers() if "pointwise" in layer.kernel] == [
            "byte pointwise"
        ]
    Oracle(tmp_path / "model_int8.onnx").check(outputs, sample.inputs)
