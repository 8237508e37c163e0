"""Quantised models: that they stay bytes, and that they give onnxruntime's answers."""

import functools
import re

import numpy as np
import onnx
import pytest

from support import byte_rewrites
from support.comparison import TIERS, cpu_runner, summary
from support.corpus_models import QUANTIZED, path_of, photo
from support.frames import frame_of
from support.nets import Net, Sample
from support.quantized import SCHEMES, Oracle, output_steps, quantize, quantized_cnn
from support.reference import Reference, resizable
from tools.dev import ROOT

STATIC = [name for name, scheme in SCHEMES.items() if scheme.spelling is not None]


@pytest.mark.parametrize("case", byte_rewrites.CASES, ids=str)
def test_a_rewrite_of_bytes(case):
    """These are so shallow that only the odd rounding near a tie may differ."""
    sample = case.sample()
    with cpu_runner(sample.model) as runner:
        assert_nearly_exact(runner.run(*sample.inputs), sample)
        assert summary(runner.layers()) == sorted(case.layers.split())

    # Without declared shapes, other operators stay plain.
    with cpu_runner(resizable(sample.model)) as runner:
        assert_nearly_exact(runner.run(*sample.inputs), sample)


def assert_nearly_exact(outputs, sample):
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
    """Not every seed is fair to a QOperator file, on which onnxruntime's two answers are the same:
    in seed 20, a QLinearAdd of a constant rounds an eighth of its elements the other way."""
    check_random_cnns(scheme, range(4, 20))


@pytest.mark.parametrize("seed", range(8))
def test_dynamic_quantization_is_done_by_layers(seed):
    sample = quantized_cnn(seed, "dynamic")
    with cpu_runner(sample.model, threads=1 + seed % 3) as runner:
        Oracle(sample.model).check(runner.run(*sample.inputs), sample.inputs)
        assert {"range", "steps", "rescale"} <= {layer.kernel for layer in runner.layers()}


@pytest.mark.parametrize("tier", TIERS)
def test_a_dynamic_yunet_rounds_as_onnxruntime_does(corpus, tier):
    """Noise in the input's last bit would take it to twice the distance that is allowed."""
    sample = dynamic_yunet(corpus)
    with cpu_runner(sample.model, tier, threads=2) as runner:
        Oracle(sample.model).check(runner.run(*sample.inputs), sample.inputs)
        assert {op for op in summary(runner.layers()) if "*" in op} == {"Factors*"}


@functools.cache
def dynamic_yunet(corpus):
    array = 255 * photo(corpus, "astronaut.png", (2, 3, 160, 192))
    original = Sample(path_of(corpus, "yunet_n_dynamic").read_bytes(), [array])
    return quantize(original, SCHEMES["dynamic"])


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


def byte_model(dtype, scale, zero_point):
    """Gives back what its input stands for. A float input is quantised inside."""
    net = Net()
    x = net.feed(np.zeros((1, 20, 30, 3), dtype))
    x = net.QuantizeLinear(x, scale, zero_point) if dtype == np.float32 else x
    x = net.Transpose(net.DequantizeLinear(x, scale, zero_point), perm=[0, 3, 1, 2])
    return net.model(net.Conv(x, np.eye(3, dtype="f")[..., None, None]))


@pytest.mark.parametrize("order", ["rgb", "bgr"])
@pytest.mark.parametrize(
    ("dtype", "zero_point", "feed"),
    [
        (np.uint8, np.uint8(100), {}),
        (np.int8, np.int8(-3), {"mean": 128}),
        (np.float32, np.int8(-128), {"scale": 1 / 255}),
        (np.float32, np.uint8(90), {"mean": 120, "scale": 0.003}),
    ],
)
def test_a_frame_is_sampled_as_the_bytes_that_the_first_layer_reads(dtype, zero_point, feed, order):
    scale = np.float32(0.00392157)
    picture = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    views = [
        (frame_of(picture), {}),
        (frame_of(picture, "bgra", padding=5), {}),
        (frame_of(picture, "bgr", mirror=1), {}),
        (frame_of(picture, "grey"), {}),
        (frame_of(picture, rotation=90), {}),
        (frame_of(picture), {"crop": (-4, 6, 30, 20), "fill": (10, 20, 30)}),
        (frame_of(picture[:, :22]), {"fit": "letterbox", "fill": 114}),
        (frame_of(picture[:11, :17]), {}),
        (frame_of(picture, "nv12"), {}),
    ]
    floats = Net()
    sampler = floats.model(floats.Identity(floats.feed(np.zeros((1, 20, 30, 3), "f"))))
    model = byte_model(dtype, scale, zero_point)
    reference = Reference(model)

    with cpu_runner(model) as runner, cpu_runner(sampler) as plain:
        for frame, options in views:
            for each in (runner, plain):
                each.set_frame(frame, order=order, **feed, **options)
            (samples,) = plain.run()
            if dtype != np.float32:
                samples = np.rint(samples).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            np.testing.assert_array_equal(runner.run()[0], reference.run(samples.astype(dtype))[0])
            assert [layer.op for layer in runner.layers()] == ["Sample", "Conv", "ToPlain"]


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
