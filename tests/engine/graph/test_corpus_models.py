"""The corpus's trained models on the CPU, against onnxruntime, on photos and on noise."""

import numpy as np
import pytest

from support.comparison import TIERS, cpu_runner, summary
from support.corpus_models import MODELS, QUANTIZED, path_of, photo, samples
from support.reference import Reference, assert_outputs_close

from apunn import Error, nms


def test_every_model_of_the_corpus_is_listed(corpus):
    found = {path.with_suffix("") for path in (corpus / "models").rglob("*.onnx")}
    assert found == {corpus / "models" / name for name in (*MODELS, *QUANTIZED)}


@pytest.mark.parametrize("threads", [1, 2, 4])
@pytest.mark.parametrize("name", MODELS)
def test_a_float_model_matches(corpus, name, threads):
    with cpu_runner(path_of(corpus, name), threads=threads) as runner:
        for array, expected in samples(corpus, name):
            assert_outputs_close(runner.run(array), expected, MODELS[name].relative)

        plain = {op.rstrip("*") for op in summary(runner.layers()) if op.endswith("*")}
        assert plain <= set(MODELS[name].plain.split())


@pytest.mark.parametrize("tier", TIERS)
def test_the_float_models_match_on_a_tier(corpus, tier):
    for name, entry in MODELS.items():
        array, expected = samples(corpus, name)[0]
        with cpu_runner(path_of(corpus, name), tier) as runner:
            assert_outputs_close(runner.run(array), expected, entry.relative)


def faces(outputs, side):
    """YuNet's boxes and their scores, best first, for an input of side × side pixels."""
    boxes, scores = [], []
    for level, stride in enumerate((8, 16, 32)):
        classes, objects, offsets = (outputs[3 * kind + level][0] for kind in range(3))
        score = np.sqrt(classes.clip(0, 1) * objects.clip(0, 1))[:, 0]
        for cell in np.flatnonzero(score > 0.5):
            centre = (np.array(divmod(cell, side // stride)[::-1]) + offsets[cell, :2]) * stride
            size = np.exp(offsets[cell, 2:]) * stride
            boxes.append((*(centre - size / 2), *size))
            scores.append(score[cell])

    return [(boxes[index], scores[index]) for index in nms(boxes, scores, 0.3)]


def assert_found(wanted, found):
    for box, score in wanted:
        if score >= 0.7:
            assert any(
                np.abs(np.subtract(box, other)).max() <= 0.1 * max(box[2:])
                and abs(score - other_score) <= 0.03
                for other, other_score in found
            ), (box, score, found)


@pytest.mark.parametrize("name", QUANTIZED)
def test_a_quantized_yunet_finds_the_same_faces(corpus, name):
    side = QUANTIZED[name]
    reference = Reference(path_of(corpus, name))
    confident = 0

    with cpu_runner(path_of(corpus, name), threads=2) as runner:
        for path in sorted((corpus / "images").iterdir()):
            array = np.rint(255 * photo(corpus, path.name, (1, 3, side, side)))
            ours, theirs = faces(runner.run(array), side), faces(reference.run(array), side)
            assert_found(theirs, ours)
            assert_found(ours, theirs)
            confident += sum(score >= 0.7 for _, score in theirs)

        assert not [op for op in summary(runner.layers()) if op.endswith("*")]
    assert confident >= 10


def test_yunets_heads_are_merged(corpus):
    with cpu_runner(path_of(corpus, "yunet_2023mar")) as runner:
        runner.run(np.zeros((1, 3, 64, 64), np.float32))
        expected = 2 * ["Add"] + (53 - 3 * 6) * ["Conv"] + 4 * ["MaxPool"] + 2 * ["Resize"]
        assert summary(runner.layers()) == expected


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("fastestdet", (1, 3, 320, 320), "cannot reshape .* as the layers after it need"),
        ("mtcnn/rnet", (1, 3, 32, 24), "the weights fit a picture of 3x3 pixels, not 5x3"),
        ("mtcnn/pnet", (1, 4, 20, 20), "expected 3 channels"),
        ("yunet_2023mar", (1, 3, 48, 64), "do not fit together"),
    ],
)
def test_a_size_that_the_model_cannot_take_is_refused(corpus, name, shape, message):
    with cpu_runner(path_of(corpus, name)) as runner, pytest.raises(Error, match=message):
        runner.run(np.zeros(shape, np.float32))
