"""Whole networks through fused launches, at half precision, and from frames of bytes."""

import numpy as np
import pytest

from support.faces import PHOTOS, assert_same_faces, expected_faces
from support.frames import load
from support.gpu import UNTUNED, assert_no_fallback, small_network, subject
from support.nets import Net, Sample
from support.reference import Reference, assert_outputs_close
from support.rigs import on_rig, require_rig
from tools.dev.rigs import RIGS, Layer, counts, open_context

from apunn import Detector, Model, Runner

FUSED = {"pointwise+depthwise+pool", "pointwise+depthwise", "depthwise+pointwise", "resize+add"}
BACKENDS = ("gpu", "both")

# A half keeps 11 bits, and the errors of a network's layers add up.
HALF_TOLERANCE = 1e-2


def every_pattern(height=46, width=38):
    net = Net()
    x = net.Relu(net.conv(net.image(3, height, width), 16, 3))
    fine = net.pool("Max", net.Relu(net.depthwise(net.conv(x, 16))), 2, 2)
    coarse = net.HardSwish(net.depthwise(net.prelu(net.conv(fine, 40)), 5, 2))
    joined = net.Add(fine, net.resize(net.conv(coarse, 16, 3), sizes=net.shape(fine)[2:]))
    projected = net.Add(net.conv(net.Relu(net.depthwise(joined)), 16), joined)
    return Sample(net.model(projected), net.inputs)


def run_sample(sample, **options):
    with (
        open_context(**UNTUNED, **options) as context,
        Runner(Model(sample.model), context) as runner,
    ):
        outputs = runner.run(*sample.inputs)
        assert_no_fallback(context, runner)
        return outputs, {layer.kernel for layer in runner.layers() if layer.backend != "cpu"}


@pytest.mark.parametrize(
    ("rig", "backend"),
    [
        *((rig, backend) for rig in ("strict", "layered") for backend in BACKENDS),
        *((rig, "both") for rig in ("oclgrind", "llvmpipe")),
    ],
)
def test_every_pattern_is_fused_and_right(rig, backend):
    sample = every_pattern()
    outputs, kernels = on_rig(rig, run_sample, sample, backend=backend)
    assert kernels >= FUSED
    assert_outputs_close(outputs, sample.expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_fused_launches_read_and_write_halves(backend):
    sample = every_pattern()
    outputs, kernels = on_rig("strict", run_sample, sample, backend=backend, precision="half")
    assert kernels >= FUSED
    assert_outputs_close(outputs, sample.expected, HALF_TOLERANCE)
    with pytest.raises(AssertionError):
        assert_outputs_close(outputs, sample.expected, 1e-5)


def uploads_and_convolutions():
    network = subject("yunet", (1, 3, 64, 64))
    with open_context(backend="gpu", **UNTUNED) as context:
        Runner(network.model, context).close()  # which builds the programs

        with Layer().counting("clCreateBuffer") as calls:
            runner = Runner(Model(network.source), context)
        network.check(runner)
        layers = [layer for layer in runner.layers() if layer.backend == "gpu"]
        return calls["clCreateBuffer"], layers


def test_a_layers_weights_are_uploaded_once():
    uploads, layers = on_rig("layered", uploads_and_convolutions)
    assert any(layer.kernel in FUSED for layer in layers)
    assert uploads == len(layers)


def test_conversions_ride_in_loads_and_stores():
    net = Net()
    pooled = net.pool("Max", net.image(8, 20, 22), 3)
    rounded = net.round_trip(pooled, np.float32(2**-5), np.uint8(100))
    sample = Sample(net.model(net.conv(rounded, 16, 3)), net.inputs)

    outputs, kernels = on_rig("strict", run_sample, sample, backend="gpu")
    assert kernels == {"pool", "convolve 2x16"}
    assert_outputs_close(outputs, sample.expected)


def run_networks_at_half(backend):
    """Also says whether a new size, with its new formats, builds anything."""
    with open_context(backend=backend, precision="half") as context, Layer() as layer:
        for name, shapes in {
            "yunet": [(1, 3, 96, 160), (1, 3, 32, 32)],
            "mobilenet_v2": [(1, 3, 67, 75), (2, 3, 32, 32)],
        }.items():
            runner = Runner(subject(name, shapes[0]).model, context)
            with layer.counting("clBuildProgram") as calls:
                for frame, expected in (subject(name, shape).next_frame() for shape in shapes):
                    assert_outputs_close(runner.run(frame), expected, HALF_TOLERANCE)
            assert_no_fallback(context, runner)
            assert not calls


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_networks_at_half_precision(backend):
    on_rig("strict", run_networks_at_half, backend)


def find_faces_at_half(corpus, backend):
    with (
        open_context(backend=backend, precision="half") as context,
        Detector(corpus / "models/yunet_2023mar.onnx", context) as detector,
    ):
        found = [detector.detect(load(corpus / "images" / name), native=True) for name in PHOTOS]
        for runner in detector.runners():
            assert_no_fallback(context, runner)
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rig", "backend"), [("pocl", "both"), ("layered", "gpu"), ("intel-cpu", "gpu")]
)
def test_faces_at_half_precision(corpus, rig, backend):
    for name, faces in zip(PHOTOS, on_rig(rig, find_faces_at_half, corpus, backend), strict=True):
        assert_same_faces(faces, expected_faces(corpus, "yunet", name), pixels=1, score=0.02)


def run_frame(pixels, backend, mean, scale):
    with subject().opened(backend=backend) as (context, runner):
        runner.set_frame(pixels, mean=(mean,) * 3, scale=(scale,) * 3)
        runner.execute()
        assert_no_fallback(context, runner)
        return runner.outputs()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("rig", ["pocl", "strict"])
@pytest.mark.parametrize(
    ("mean", "scale"), [(0, 1), (127, 2**-7), (127.5, 2**-7)], ids=["bytes", "centred", "halves"]
)
def test_a_frame_loses_nothing_on_its_way(rig, backend, mean, scale):
    pixels = np.random.default_rng(0).integers(256, size=(37, 50, 3), dtype=np.uint8)
    tensor = (pixels.transpose(2, 0, 1)[None].astype(np.float32) - mean) * scale
    outputs = on_rig(rig, run_frame, pixels, backend, mean, scale)
    assert_outputs_close(outputs, Reference(small_network()).run(tensor))


@pytest.mark.slow
def test_the_first_layer_reads_a_frame_as_bytes():
    require_rig(RIGS["oclgrind"])
    shape = (1, 3, 32, 48)
    floats, frame = (
        counts.launches(counts.Job(small_network(), shape, as_frame))[0].read
        for as_frame in (False, True)
    )
    assert floats - frame == pytest.approx(32 * 48 * (16 - 4), abs=16)
