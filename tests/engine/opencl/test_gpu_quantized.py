"""Quantised models on the GPU and on both processors: their answers, launches and traffic."""

import functools
import random

import numpy as np
import pytest

from support.corpus_models import path_of, photo
from support.faces import best_overlap, expected_faces
from support.frames import load
from support.gpu import ROUTES, UNTUNED, assert_heavy_layers_on, assert_no_fallback
from support.nets import Net, Sample
from support.quantized import SCHEMES, Oracle, quantize, quantized_cnn
from support.rigs import on_rig, require_rig
from tools.dev.networks import NETWORKS
from tools.dev.rigs import RIGS, counts, open_context

from apunn import Detector, Model, Runner

slow = pytest.mark.slow

STRICT = [("strict", "mapped"), ("strict", "copy"), ("strict-svm", "coarse-svm")]
EVERY_ROUTE = [*(("pocl", memory) for memory in ROUTES), *STRICT, ("real", "auto")]
YUNET = "yunet_2023mar_int8"


def run_samples(samples, backend, **options):
    """Gives each sample's outputs, and the kernels and backends of all. "mixed" pins at random."""
    chance = random.Random(0)
    outputs, layers = [], []

    with open_context(backend=backend.replace("mixed", "gpu"), **options) as context:
        for sample in samples:
            with Runner(Model(sample.model), context) as runner:
                runner.run(*(np.flip(array) for array in sample.inputs))
                for layer in runner.layers() if backend == "mixed" else ():
                    runner.pin(layer.name, chance.choice(("cpu", "gpu", "both")))

                outputs.append(runner.run(*sample.inputs))
                layers += runner.layers()
                assert_no_fallback(context, runner)
                if backend != "mixed":
                    assert_heavy_layers_on(runner, "gpu", backend)

    return outputs, {layer.kernel for layer in layers} | {layer.backend for layer in layers}


oracle = functools.cache(Oracle)


def check(rig, samples, backend, **options):
    outputs, used = on_rig(rig, run_samples, samples, backend, **options)
    for sample, ours in zip(samples, outputs, strict=True):
        oracle(sample.model).check(ours, sample.inputs)
    assert backend.replace("mixed", "both") in used
    return used


@functools.cache
def quantized_network(name, shape):
    network = NETWORKS[name]
    return quantize(Sample(network.build(), [network.input(shape)]), SCHEMES["qdq_u8_s8_channels"])


def yunet_on_a_photo(corpus):
    pixels = np.rint(255 * photo(corpus, "astronaut.png", (1, 3, 160, 128)))
    return Sample(path_of(corpus, YUNET).read_bytes(), [pixels])


@pytest.mark.parametrize("backend", ["gpu", "both"])
@pytest.mark.parametrize(("rig", "memory"), EVERY_ROUTE)
def test_yunet_agrees_with_onnxruntime(corpus, rig, memory, backend):
    check(rig, [yunet_on_a_photo(corpus)], backend, memory=memory)


@pytest.mark.parametrize("precision", ["full", "half"])
def test_layers_of_bytes_are_fused(corpus, precision):
    used = check("strict", [yunet_on_a_photo(corpus)], "gpu", precision=precision, **UNTUNED)
    assert used >= {"pointwise+depthwise", "pointwise+depthwise+pool", "resize+add"}
    assert "convert" not in used


@slow
@pytest.mark.parametrize("backend", ["gpu", "both", "mixed"])
@pytest.mark.parametrize(("rig", "memory"), [("pocl", "fine-svm"), ("strict", "mapped")])
def test_random_cnns_and_classifiers(rig, memory, backend):
    schemes = ["qdq_u8_s8_channels", "qdq_s8_s8", "qdq_as_trained", "operators_u8_u8"]
    samples = [quantized_cnn(seed, schemes[seed % len(schemes)]) for seed in range(12)]
    samples += [quantized_cnn(2, "dynamic")]
    samples += [quantized_network("rnet", (3, 3, 24, 24))]
    samples += [quantized_network("mobilenet_v2", (1, 3, 67, 75))]
    assert "connected" in check(rig, samples, backend, memory=memory)


def find_faces(corpus, name, backend):
    with (
        open_context(backend=backend) as context,
        Detector(path_of(corpus, YUNET), context) as detector,
    ):
        found = detector.detect(load(corpus / "images" / name), native=True)
        for runner in detector.runners():
            assert_no_fallback(context, runner)
        assert any(runner.counters().gpu_runs for runner in detector.runners())
    return found


@pytest.mark.parametrize(("rig", "backend"), [("pocl", "both"), ("strict", "gpu")])
@pytest.mark.parametrize("name", ["astronaut.png", "women_phones.jpg"])
def test_yunet_finds_the_faces_of_its_twin_in_floats(corpus, rig, backend, name):
    found = on_rig(rig, find_faces, corpus, name, backend)
    expected = expected_faces(corpus, "yunet", name)
    assert len(found) == len(expected) > 0
    assert all(best_overlap(face, found) >= 0.8 for face in expected)


def launches(model, shape, **options):
    require_rig(RIGS["oclgrind"])
    return counts.launches(counts.Job(model, shape), **options)


@slow
def test_yunet_writes_only_a_byte_for_each_number():
    """Its twin in floats writes 24 MB at most, on a picture of 25 times as many pixels."""
    shape = (1, 3, 96, 128)
    counted = launches(quantized_network("yunet", shape).model, shape, sampled=True)
    assert 0 < 25 * sum(launch.written for launch in counted) <= 24e6 / 4


@slow
def test_a_dense_layer_loads_its_weights_as_bytes():
    net = Net()
    sample = Sample(net.model(net.Gemm(net.tensor(1, 2048), net.draw(2048, 64))), net.inputs)
    (launch,) = launches(quantize(sample, SCHEMES["qdq_u8_s8_channels"]).model, (1, 2048))
    assert 2048 * 64 < launch.loaded < 1.5 * 2048 * 64
