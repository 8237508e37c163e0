"""Running out of things: test_exhaustion.c on many models and tasks, and having no home."""

import numpy as np
import onnx
import pytest
from PIL import Image

from support import byte_rewrites, control_suite, functions, network_suite, rewrites
from support.nets import Case, Net
from support.plain_suite import FAMILIES, plain_case, quantized
from support.programs import run
from support.random_cnn import random_cnn
from support.reference import assert_outputs_close
from tools.dev.rigs import RIGS

QUICK = [Case("quantized", quantized), plain_case("older_forms", 0), *map(random_cnn, range(2))]
FURTHER = [*(plain_case(name, 1) for name in FAMILIES), *map(random_cnn, range(2, 10))]
FURTHER += [*byte_rewrites.CASES[::3], *(case for case in rewrites.CASES if "decoded" in case.name)]
FURTHER += [case for case in byte_rewrites.CASES if "dynamic" in case.name and case not in FURTHER]
QUICK += [case for case in control_suite.CASES if case.name == "a_block_is_repeated"]
FURTHER += [case for case in control_suite.CASES if case not in QUICK]
FURTHER += [network_suite.network_case(name, 1) for name in network_suite.FAMILIES]


@pytest.fixture
def exhaust(build, tmp_path):
    def check(task, model, pixels=bytes(range(256)) * 48):
        if isinstance(model, bytes):
            (tmp_path / "model.onnx").write_bytes(model)
            model = tmp_path / "model.onnx"
        print(run(build / "tests/engine/run/test_exhaustion", task, model, input=pixels).stdout)

    return check


@pytest.mark.parametrize(
    "case", [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in FURTHER)], ids=str
)
def test_a_model(exhaust, case):
    exhaust("run", case.sample().model)


def test_a_model_with_functions(exhaust):
    exhaust("run", functions.MODELS["branches call and are called"].SerializeToString())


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


def pocl_environment():
    if reason := RIGS["pocl"].lacking():
        pytest.skip(reason)
    return RIGS["pocl"].environment


def small_convolution():
    return Case("small", lambda net: net.conv(net.image(8), 8)).sample()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gpu", "auto"])
def test_with_a_device(build, tmp_path, backend):
    (tmp_path / "model.onnx").write_bytes(small_convolution().model)
    program = build / "tests/engine/run/test_exhaustion"
    print(run(program, backend, tmp_path / "model.onnx", env=pocl_environment()).stdout)


@pytest.mark.parametrize("home", [None, "/proc/self"], ids=["no home", "read-only home"])
def test_without_a_home_only_the_cache_is_lost(apunn, tmp_path, home):
    sample = small_convolution()
    (tmp_path / "model.onnx").write_bytes(sample.model)
    np.save(tmp_path / "input.npy", sample.inputs[0])

    env = {**pocl_environment(), "HOME": home, "XDG_CACHE_HOME": None, "XDG_DATA_HOME": None}
    command = ["run", "model.onnx", "--input", "input.npy", "--output-dir", ".", "--backend", "gpu"]
    assert not apunn(*command, env=env, cwd=tmp_path).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "input.npy", "0.npy"}
    assert_outputs_close([np.load(tmp_path / "0.npy")], sample.expected)
