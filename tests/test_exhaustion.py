"""tests/c/test_exhaustion.c again, on models that reach the rest of the importer and the passes."""

import onnx
import pytest
from PIL import Image

from support.nets import Case, Net
from support.plain_suite import FAMILIES, plain_case, quantized
from support.programs import run
from support.random_cnn import random_cnn

QUICK = [Case("quantized", quantized), plain_case("older_forms", 0), *map(random_cnn, range(2))]
FURTHER = [*(plain_case(name, 1) for name in FAMILIES), *map(random_cnn, range(2, 10))]


@pytest.fixture
def exhaust(build, tmp_path):
    def check(task, model, pixels=bytes(range(256)) * 48):
        if isinstance(model, bytes):
            (tmp_path / "model.onnx").write_bytes(model)
            model = tmp_path / "model.onnx"
        print(run(build / "tests/c/test_exhaustion", task, model, input=pixels).stdout)

    return check


@pytest.mark.parametrize(
    "case", [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in FURTHER)], ids=str
)
def test_a_model(exhaust, case):
    exhaust("run", case.sample().model)


def test_external_data(exhaust, tmp_path):
    model = onnx.load_from_string(random_cnn(0).sample().model)
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, size_threshold=0)
    exhaust("run", tmp_path / "split.onnx")


@pytest.mark.parametrize("task", ["classify", "embed"])
def test_a_task(exhaust, task):
    net = Net()
    features = net.Flatten(net.GlobalAveragePool(net.conv(net.image(3, 32, 32), 8, 3)))
    exhaust(task, net.model(net.dense(features, 16)))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["yunet_2023mar.onnx", "mtcnn"])
def test_a_detector(exhaust, corpus, model):
    face = Image.open(corpus / "images/astronaut.png").convert("RGB").crop((128, 24, 320, 216))
    exhaust("detect", corpus / "models" / model, face.resize((64, 64)).tobytes())
