"""A classifier's scores are probabilities, whatever its graph ends with."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from PIL import Image

from support.command import complaint, lines
from support.spellings import with_head

from apunn import Classifier, Context, Error, Model

LOGITS = np.array([4.0, 3.0, -4.0])
SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum()
SIGMOID = 1 / (1 + np.exp(-LOGITS))
PICTURE = np.zeros((20, 20, 3), np.uint8)
STEP = 1 / 256


def through_bytes(g, x, scale):
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, np.uint8(0)), scale, np.uint8(0))


def spelled_softmax(g, x):
    powers = g.Exp(g.Sub(x, g.ReduceMax(x)))
    return g.Div(powers, g.Expand(g.ReduceSum(powers), g.Shape(x)))


def of_powers(finish):
    return lambda g, x: finish(g, g.Exp(x))


def softmax_of(logits):
    return np.exp(logits) / np.exp(logits).sum()


def pooled_sigmoid(g, x):
    return g.GlobalAveragePool(g.Sigmoid(g.Reshape(x, [1, 3, 1, 1])))


def by_gemm(g, x, weights, bias=0.0):
    return g.Gemm(x, np.float32(weights), np.full(len(weights[0]), bias, np.float32))


MERGE = np.float32([[1, 0], [0, 1], [0, 1]])
UNMIX = np.float32([[1.1, -0.1], [0, 1], [0, 1]])

HEADS = {
    "merged": (lambda g, x: g.MatMul(g.Softmax(x), MERGE), SOFTMAX @ MERGE),
    "merged sigmoids": (lambda g, x: by_gemm(g, g.Sigmoid(x), MERGE), SIGMOID @ MERGE),
    "calibrated": (lambda g, x: by_gemm(g, g.Softmax(x), UNMIX), SOFTMAX @ UNMIX),
    "mean of two heads": (
        lambda g, x: g.ReduceMean(g.Concat(g.Softmax(x), g.Softmax(g.Neg(x)), axis=0), axes=[0]),
        (SOFTMAX + softmax_of(-LOGITS)) / 2,
    ),
    "by way of percent": (lambda g, x: g.Div(g.Abs(g.Mul(g.Softmax(x), 100.0)), 100.0), SOFTMAX),
    "hidden sigmoid": (
        lambda g, x: by_gemm(g, g.Sigmoid(x), UNMIX, -2),
        softmax_of(SIGMOID @ UNMIX),
    ),
    "logits": (lambda g, x: x, SOFTMAX),
    "softmax": (lambda g, x: g.Softmax(x), SOFTMAX),
    "sigmoid": (lambda g, x: g.Sigmoid(x), SIGMOID),
    "log-softmax": (lambda g, x: g.LogSoftmax(x), SOFTMAX),
    "log-sigmoid": (lambda g, x: g.Log(g.Sigmoid(x)), SIGMOID),
    "exp of log-softmax": (lambda g, x: g.Exp(g.LogSoftmax(x)), SOFTMAX),
    "hard sigmoid": (lambda g, x: g.HardSigmoid(x, alpha=0.1), LOGITS / 10 + 0.5),
    "reshaped": (lambda g, x: g.Transpose(g.Unsqueeze(g.Identity(g.Sigmoid(x)), [0])), SIGMOID),
    "cast": (lambda g, x: g.Cast(g.Cast(g.Sigmoid(x), to=TensorProto.DOUBLE), to=1), SIGMOID),
    "quantised": (lambda g, x: through_bytes(g, g.Sigmoid(x), STEP), SIGMOID),
    "pooled": (pooled_sigmoid, SIGMOID),
    "sliced": (lambda g, x: g.Slice(g.Softmax(x), [1], [3], [1]), SOFTMAX[1:]),
    "joined": (lambda g, x: g.Concat(g.Softmax(x), g.Sigmoid(x), axis=1), [*SOFTMAX, *SIGMOID]),
    "ensemble": (
        lambda g, x: g.Div(g.Add(g.Softmax(x), g.Sigmoid(x)), 2.0),
        (SOFTMAX + SIGMOID) / 2,
    ),
    "complement": (lambda g, x: g.Sub(1.0, g.Sigmoid(x)), 1 - SIGMOID),
    "spelled softmax": (spelled_softmax, SOFTMAX),
    "spelled sigmoid": (lambda g, x: g.Reciprocal(g.Add(g.Exp(g.Neg(x)), 1.0)), SIGMOID),
    "sigmoid by tanh": (lambda g, x: g.Add(g.Mul(g.Tanh(g.Mul(x, 0.5)), 0.5), 0.5), SIGMOID),
    "by log-sum-exp": (lambda g, x: g.Exp(g.Sub(x, g.ReduceLogSumExp(x))), SOFTMAX),
    "by reciprocal": (of_powers(lambda g, e: g.Mul(e, g.Reciprocal(g.ReduceSum(e)))), SOFTMAX),
    "with epsilon": (of_powers(lambda g, e: g.Div(e, g.Add(g.ReduceSum(e), 1e-9))), SOFTMAX),
    "by norm": (of_powers(lambda g, e: g.LpNormalization(e, p=1)), SOFTMAX),
    "sigmoid as a share": (of_powers(lambda g, e: g.Div(e, g.Add(e, 1.0))), SIGMOID),
    "summed": (lambda g, x: g.ReduceSum(g.Softmax(x), [0]), SOFTMAX),
    "padded": (lambda g, x: g.Pad(g.Softmax(x), [0, 1, 0, 0]), [0, *SOFTMAX]),
    "geometric mean": (lambda g, x: g.Sqrt(g.Mul(g.Softmax(x), g.Softmax(x))), SOFTMAX),
    "swish": (lambda g, x: g.Mul(x, g.Sigmoid(x)), softmax_of(LOGITS * SIGMOID)),
    "gated": (lambda g, x: g.Mul(g.Sigmoid(x), g.Relu(x)), softmax_of(LOGITS.clip(0) * SIGMOID)),
    "spelled softplus": (
        of_powers(lambda g, e: g.Log(g.Add(e, 1.0))),
        softmax_of(np.log1p(np.exp(LOGITS))),
    ),
}


@pytest.fixture(scope="module")
def scores():
    context = Context(backend="cpu", threads=1)

    def classify(model, **options):
        classes = Classifier(Model(model), context).classify(PICTURE, top=9, **options)
        return [score for _, score, _ in sorted(classes)]

    return classify


@pytest.mark.parametrize("name", HEADS)
def test_each_ending_gives_its_probabilities(scores, name):
    head, expected = HEADS[name]
    tolerance = STEP if name == "quantised" else 1e-6
    np.testing.assert_allclose(scores(with_head(LOGITS, head)), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("logits", "expected"), [([0.3], [0.574443]), ([0.25, 0.75], [0.377541, 0.622459])]
)
def test_logits_that_look_like_probabilities_are_logits(scores, logits, expected):
    np.testing.assert_allclose(scores(with_head(logits, lambda g, x: x)), expected, atol=1e-6)


def test_a_gate_before_the_last_layer_leaves_its_logits_logits(scores):
    model = with_head([0.5], lambda g, x: by_gemm(g, g.Mul(x, g.Sigmoid(x)), [[1]]))
    np.testing.assert_allclose(scores(model), [0.577185], atol=1e-5)


@pytest.mark.parametrize("zero_point", [np.uint8(128), np.int8(0)])
def test_integer_outputs_are_read_by_their_scale(scores, zero_point):
    def logits(g, x):
        return g.Flatten(g.QuantizeLinear(x, 0.125, zero_point))

    def sigmoid(g, x):
        return g.QuantizeLinear(g.Sigmoid(x), STEP, zero_point.dtype.type(int(zero_point) - 128))

    gives = zero_point.dtype
    np.testing.assert_allclose(scores(with_head(LOGITS, logits, gives)), SOFTMAX, atol=1e-6)
    np.testing.assert_allclose(scores(with_head(LOGITS, sigmoid, gives)), SIGMOID, atol=STEP / 2)


def test_bytes_without_a_scale_are_255ths(scores):
    def head(g, x):
        return g.Cast(g.Mul(g.Sigmoid(x), 255.0), to=TensorProto.UINT8)

    np.testing.assert_allclose(scores(with_head(LOGITS, head, "u1")), SIGMOID, atol=1 / 255)


def test_the_model_says_what_its_output_is():
    kinds = {"logits": "logits", "sigmoid": "probabilities", "log-softmax": "log-probabilities"}
    for name, kind in kinds.items():
        model = Model(with_head(LOGITS, HEADS[name][0]))
        assert (model.scores(), model.scores(1)) == (kind, "auto")


def test_an_option_overrides_the_graph(scores):
    model = with_head([0.5, 0.25], lambda g, x: x)
    assert scores(model, scores="probabilities") == [0.5, 0.25]
    np.testing.assert_allclose(scores(model, scores="log-probabilities"), np.exp([0.5, 0.25]), 1e-6)
    with pytest.raises(Error, match="scores is 4"):
        scores(model, scores=4)


def test_the_command_follows_the_graph_or_its_option(apunn, tmp_path):
    onnx.save(with_head(LOGITS, HEADS["sigmoid"][0]), tmp_path / "model.onnx")
    Image.fromarray(PICTURE).save(tmp_path / "a.png")

    def best(*words):
        result = apunn("classify", "-m", "model.onnx", "--json", "a.png", *words, cwd=tmp_path)
        return lines(result)[0]["classes"][0]["score"]

    assert best() == pytest.approx(0.982, abs=1e-3)
    assert best("--scores", "logits") == pytest.approx(0.425, abs=1e-3)


def test_the_command_says_when_it_goes_by_the_values(apunn, tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    for name in ("calibrated", "merged"):
        onnx.save(with_head(LOGITS, HEADS[name][0]), tmp_path / name)

    def classify(*words):
        return apunn("classify", "--mean", 0, "--std", 1, "-m", *words, "a.png", cwd=tmp_path)

    assert "--scores" in complaint(classify("calibrated"))
    assert classify("calibrated", "--scores", "probabilities").stderr == ""
    assert classify("merged").stderr == ""
