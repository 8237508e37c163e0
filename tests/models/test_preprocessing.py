"""Embedders and classifiers get the pixels that their graphs expect, or are refused."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from PIL import Image

from support.command import complaint, lines
from support.reference import Reference
from support.spellings import (
    SIDE,
    Spelling,
    per_channel,
    with_preamble,
    without_first_nodes,
)

from apunn import Classifier, Context, Detector, Embedder, Error, Model, align

RGB = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
LANDMARKS = [[13, 18], [26, 18], [20, 25], [15, 33], [25, 33]]
MEAN, DEVIATION = per_channel(0.485, 0.456, 0.406), per_channel(0.229, 0.224, 0.225)
CAFFE_MEAN = per_channel(103.939, 116.779, 123.68)
CHANNELS_LAST = {"shape": (1, SIDE, SIDE, 3)}

# What a model must be given for pixels of 0 to 255: the order, the mean and the scale.
PLAIN, PLAIN_BGR = ("rgb", 0, 1), ("bgr", 0, 1)
UNIT, SIGNED = ("rgb", 0, 1 / 255), ("rgb", 127.5, 1 / 128)


def mxnet(g, x):
    return g.Mul(g.Sub(g.Identity(x), [127.5]), [0.0078125])


def keras(g, x):
    centred = g.Sub(g.Mul(x, 1 / 255), MEAN.ravel())
    deviation = g.Max(g.Sqrt(DEVIATION.ravel() ** 2), 1e-7)
    return g.Transpose(g.Div(centred, deviation), perm=[0, 3, 1, 2])


def channel_by_channel(g, x):
    channels = g.Split(x, axis=1, outputs=3)
    means = (123.0, 117.0, 104.0)
    return g.Concat(*map(g.Sub, channels, means), axis=1)


def quantised(g, x):
    def through_bytes(value, scale, zero):
        return g.DequantizeLinear(g.QuantizeLinear(value, scale, zero), scale, zero)

    centred = g.Sub(through_bytes(x, 1.0, np.uint8(0)), g.DequantizeLinear(np.uint8(254), 0.5))
    return through_bytes(g.Mul(through_bytes(centred, 1.0, np.int8(0)), 2**-7), 2**-7, np.int8(0))


def batch_norm(mean, variance):
    return lambda g, x: g.BatchNormalization(x, [1.0] * 3, [0.0] * 3, [mean] * 3, [variance] * 3)


def convolution(g, x):
    return g.Conv(x, np.eye(3, dtype="f4")[..., None, None] / 128, [-1.0] * 3)


def from_constant_nodes(g, x):
    half = g.Constant(value=onnx.numpy_helper.from_array(np.array(127.5)))
    return g.Div(g.Sub(x, g.CastLike(half, x)), g.Cast(128, to=TensorProto.FLOAT))


def as_floats(g, x):
    return g.Cast(x, to=TensorProto.FLOAT)


PREAMBLES = {
    "none": (lambda g, x: x, SIGNED, {}),
    "only moved": (lambda g, x: g.Transpose(x, perm=[0, 3, 1, 2]), SIGNED, CHANNELS_LAST),
    "mxnet": (mxnet, PLAIN, {}),
    "open size": (mxnet, PLAIN, {"shape": ("n", 3, "h", "w")}),
    "divided": (lambda g, x: g.Div(x, 255.0), PLAIN, {}),
    "constant first": (lambda g, x: g.Add(-1.0, g.Mul(2 / 255, x)), PLAIN, {}),
    "keras": (keras, PLAIN, CHANNELS_LAST),
    "channel by channel": (channel_by_channel, PLAIN, {}),
    "mean picture": (lambda g, x: g.Sub(x, np.full((3, SIDE, SIDE), 120, "f4")), PLAIN, {}),
    "fixed reshape": (lambda g, x: mxnet(g, g.Reshape(x, [1, 3, SIDE, SIDE])), PLAIN, {}),
    "own shape": (lambda g, x: mxnet(g, g.Reshape(x, g.Shape(x))), PLAIN, {}),
    "clipped": (lambda g, x: mxnet(g, g.Clip(x, 0.0, 255.0)), PLAIN, {}),
    "quantised": (quantised, PLAIN, {}),
    "batch norm": (batch_norm(120.0, 3600.0), PLAIN, {}),
    "convolution": (convolution, PLAIN, {}),
    "constant nodes": (from_constant_nodes, PLAIN, {}),
    "float16": (lambda g, x: mxnet(g, as_floats(g, x)), PLAIN, {"takes": "f2"}),
    "bytes": (lambda g, x: mxnet(g, as_floats(g, x)), PLAIN, {"takes": "u1"}),
    "signed bytes": (lambda g, x: g.DequantizeLinear(x, 0.01), ("rgb", 128, 1), {"takes": "i1"}),
    "caffe": (lambda g, x: g.Sub(x, CAFFE_MEAN), PLAIN_BGR, {}),
    "turned to caffe's": (
        lambda g, x: g.Sub(g.Gather(x, [2, 1, 0], axis=1), CAFFE_MEAN),
        PLAIN,
        {},
    ),
    "torchvision": (lambda g, x: g.Div(g.Sub(x, MEAN), DEVIATION), UNIT, {}),
    "doubled": (lambda g, x: g.Sub(g.Mul(x, 2.0), 1.0), UNIT, {}),
    "scaled up": (lambda g, x: g.Mul(x, 255.0), UNIT, {}),
    "batch norm of centred values": (batch_norm(0.02, 0.3), SIGNED, {}),
}


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=1)


@pytest.mark.parametrize("name", PREAMBLES)
def test_an_embedder_gets_what_its_graph_expects(context, name):
    preamble, (order, mean, scale), declared = PREAMBLES[name]
    model = with_preamble(preamble, **declared)
    embedder = Embedder(Model(model), context)

    seen = (align(RGB, LANDMARKS, SIDE)[..., :: -1 if order == "bgr" else 1] - float(mean)) * scale
    seen = seen if declared == CHANNELS_LAST else seen.transpose(2, 0, 1)
    tensor = seen[None].astype(declared.get("takes", "f4"))
    (expected,) = Reference(model.SerializeToString()).run(tensor)[0]

    # The reference's pixels are rounded to bytes.
    vector = embedder.embed(RGB, LANDMARKS, side=SIDE)
    np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=0.01)

    chosen = embedder.defaults()
    assert (chosen.order, chosen.mean[0], chosen.scale[0]) == (order, mean, pytest.approx(scale))


def test_the_model_says_how_it_normalises():
    found = Model(with_preamble(keras, **CHANNELS_LAST)).normalization()
    np.testing.assert_allclose(found.mean, MEAN.ravel() * 255, 1e-5)
    np.testing.assert_allclose(found.scale, 1 / (DEVIATION.ravel() * 255), 1e-5)

    assert Model(with_preamble(mxnet)).normalization(1) is None
    for preamble in (
        lambda g, x: g.Mul(x, x),
        lambda g, x: g.Mul(x, 1.0),
        lambda g, x: g.Div(9.0, x),
    ):
        assert Model(with_preamble(preamble)).normalization() is None


def test_sizes_and_names_decide_nothing(context):
    g = Spelling()
    parts = g.Flatten(g.AveragePool("x", kernel_shape=[28, 28], strides=[28, 28]))
    weights = np.random.default_rng(0).standard_normal((48, 128), np.float32)
    model = g.model(g.MatMul(parts, weights), (1, 3, 112, 112))
    model.graph.output[0].type.tensor_type.shape.dim.add(dim_value=1)
    model.graph.output[0].type.tensor_type.shape.dim.add(dim_value=128)

    embedder = Embedder(Model(model), context)
    assert list(embedder.embed(RGB, LANDMARKS)) == list(
        embedder.embed(RGB, LANDMARKS, mean=127.5, scale=1 / 128)
    )


def test_a_classifier_that_normalises_itself_is_not_normalised_twice(context):
    plain = Classifier(Model(with_preamble(lambda g, x: x)), context)
    own = Classifier(Model(with_preamble(keras, **CHANNELS_LAST)), context)

    np.testing.assert_allclose(
        *([each[:2] for each in x.classify(RGB)] for x in (own, plain)), 1e-4
    )
    assert own.defaults().mean == (0, 0, 0) != plain.defaults().mean
    assert own.classify(RGB, mean=(9, 9, 9)) != own.classify(RGB)


def test_settings_that_give_one_vector_are_refused(context):
    embedder = Embedder(Model(with_preamble(mxnet)), context)
    with pytest.raises(Error, match="mean 127.5 .* one vector .* mean 0 and scale 1 it tells them"):
        embedder.embed(RGB, LANDMARKS, mean=127.5, scale=1 / 128)
    assert len(embedder.embed(RGB, LANDMARKS)) == 48

    blind = Embedder(Model(with_preamble(lambda g, x: g.Add(g.Tanh(x), 1000.0))), context)
    with pytest.raises(Error, match="one vector .* trained with"):
        blind.embed(RGB, LANDMARKS)


def test_settings_that_separate_only_very_different_faces_are_refused(context):
    embedder = Embedder(Model(with_preamble(lambda g, x: g.Add(x, 0.1))), context)
    assert len(embedder.embed(RGB, LANDMARKS, mean=127.5, scale=[1 / 100] * 3)) == 48
    with pytest.raises(Error, match="one vector .* mean 127.5 and scale 0.0078"):
        embedder.embed(RGB, LANDMARKS, mean=127.5, scale=[1 / 800] * 3)


def test_a_trained_embedder_tells_people_apart(context, corpus):
    detector = Detector(corpus / "models/yunet_2023mar.onnx", context)
    path = corpus / "faces/mobileface_v2.onnx"
    own, stripped = (
        Embedder(Model(each), context) for each in (path, without_first_nodes(path, 2))
    )
    vectors = {}

    for person, photo in itertools.product(range(1, 7), (1, 2)):
        grey = np.array(Image.open(corpus / f"people/s{person}/{photo}.pgm").convert("RGB"))
        landmarks = detector.detect(grey)[0].landmarks
        vectors[person, photo] = own.embed(grey, landmarks)
        assert vectors[person, photo] @ stripped.embed(grey, landmarks) > 0.999

    for first, second in itertools.combinations(vectors, 2):
        assert (vectors[first] @ vectors[second] > 0.5) == (first[0] == second[0])

    for mean, scale in [(127.5, 1 / 128), (0, 1 / 255), (116, 1 / 57), (0, 0.05), (127.5, 0.05)]:
        with pytest.raises(Error, match="one vector"):
            own.embed(grey, landmarks, mean=[mean] * 3, scale=[scale] * 3)


def test_the_command_says_what_it_chose_and_refuses_what_cannot_work(apunn, corpus, tmp_path):
    onnx.save(with_preamble(mxnet), tmp_path / "model.onnx")
    words = ["embed", "-m", tmp_path / "model.onnx", "--json", corpus / "images/apollo11_crew.jpg"]
    words += ["--detector", corpus / "models/yunet_2023mar.onnx"]

    result = apunn(*words)
    assert len(lines(result)[0]["faces"]) == 3
    assert "gets RGB with mean 0 and scale 1: its graph normalises" in complaint(result)
    assert "gets BGR with mean 0 and scale 1" in complaint(apunn(*words, "--order", "bgr"))
    assert apunn(*words, "--mean", 0, "--scale", 1).stderr == ""
    assert "one vector" in complaint(apunn(*words, "--mean", 127.5, "--std", 128, status=1))
