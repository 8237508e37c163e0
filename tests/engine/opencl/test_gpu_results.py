"""The GPU's results against onnxruntime's, alone and beside the CPU, on every rig and route.

PoCL as it is runs the kernels' tiles for CPUs. The strict rigs and Oclgrind run a GPU's.
"""

import ctypes.util
import random

import numpy as np
import pytest

from support.corpus_models import MODELS, path_of, samples
from support.faces import PHOTOS, assert_same_faces, best_overlap, expected_faces
from support.frames import load
from support.gpu import ROUTES, assert_heavy_layers_on, assert_no_fallback, check_pyramid, subject
from support.operator_suite import CASES
from support.random_cnn import random_cnn
from support.reference import assert_outputs_close
from support.rigs import on_rig
from tools.dev.networks import NETWORKS
from tools.dev.rigs import Layer, open_context

from apunn import Detector, Model, Runner

slow = pytest.mark.slow

STRICT = [("strict", "mapped"), ("strict", "copy"), ("strict-svm", "coarse-svm")]
OTHER_COMPILERS = [("llvmpipe", "auto"), ("intel-cpu", "auto")]
RIGS = [*(("pocl", memory) for memory in ROUTES), *STRICT, *OTHER_COMPILERS, ("real", "auto")]
BACKENDS = ("gpu", "both", "mixed")

# Small enough to be quick, and odd where the network allows it.
NETWORK_SHAPES = {
    "yunet": (1, 3, 96, 160),
    "pnet": (1, 3, 71, 45),
    "rnet": (9, 3, 24, 24),
    "onet": (3, 3, 48, 48),
    "cifar10": (1, 3, 24, 24),
    "mobilenet_v2": (1, 3, 67, 75),
    "resnet18": (2, 3, 45, 67),
}


def opened(backend, **options):
    options.setdefault("gpu_timeout_ms", 300_000)  # llvmpipe takes seconds over one layer
    return open_context(backend="gpu" if backend == "mixed" else backend, **options)


def check(context, source, runs, backend, name, relative=1e-4):
    """`runs` are pairs of inputs and outputs. "mixed" pins each layer to a backend at random.

    Returns the layers of the last plan.
    """
    with Model(source) as model, Runner(model, context) as runner:
        chance = random.Random(name)
        for inputs, expected in runs:
            if backend == "mixed":
                # Also leaves other values in every buffer than the run that is checked needs.
                runner.run(*(np.flip(array) for array in inputs))
                for layer in runner.layers():
                    runner.pin(layer.name, chance.choice(("cpu", "gpu", "both")))

            try:
                assert_outputs_close(runner.run(*inputs), expected, relative)
                assert_no_fallback(context, runner)
                if backend != "mixed":
                    assert_heavy_layers_on(runner, "gpu", backend)
            except AssertionError as error:
                plan = [(layer.name, layer.kernel, layer.backend) for layer in runner.layers()]
                raise AssertionError(f"{name}: {error}\n{plan}") from None
        return runner.layers()


def check_case(context, case, backend, scale=1):
    sample = case.sample(scale)
    runs = [(sample.inputs, sample.expected)] * (2 if backend == "mixed" else 1)
    return check(context, sample.model, runs, backend, case.name)


def run_suite(backend, scale=1, **options):
    """Returns the layers of all the plans, less the changes of layout."""
    with opened(backend, **options) as context:
        layers = [layer for case in CASES for layer in check_case(context, case, backend, scale)]
    return [layer for layer in layers if "Plain" not in layer.op and layer.kernel != "alias"]


@pytest.mark.parametrize(("rig", "memory"), [*RIGS, ("rusticl", "auto"), ("oclgrind", "mapped")])
def test_the_operator_suite_runs_on_the_device(rig, memory):
    layers = on_rig(rig, run_suite, "gpu", memory=memory)
    assert [layer.name for layer in layers if layer.backend != "gpu"] == []


@pytest.mark.parametrize(("rig", "memory"), RIGS)
def test_the_operator_suite_is_shared_between_the_processors(rig, memory):
    layers = on_rig(rig, run_suite, "both", scale=2, memory=memory)
    assert sum(0 < layer.gpu_share < 1 for layer in layers) > 0.8 * len(layers)


@slow
@pytest.mark.parametrize("rig", ["rusticl", "oclgrind"])
def test_the_operator_suite_is_shared_on_other_drivers(rig):
    assert "both" in {layer.backend for layer in on_rig(rig, run_suite, "both", memory="mapped")}


def run_random_cnns(backend, seeds, scale, **options):
    with opened(backend, **options) as context:
        plans = [check_case(context, random_cnn(seed), backend, scale) for seed in seeds]
    return {layer.backend for layers in plans for layer in layers}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("rig", "memory"), RIGS)
def test_random_cnns(rig, memory, backend):
    threads = 1 + (RIGS.index((rig, memory)) + BACKENDS.index(backend)) % 4
    used = on_rig(rig, run_random_cnns, backend, range(40), 2, memory=memory, threads=threads)
    assert used >= ({"cpu", "gpu", "both"} if backend == "mixed" else {backend})


@slow
@pytest.mark.parametrize("threads", [1, 2, 3, 8])
@pytest.mark.parametrize(("rig", "memory"), [("pocl", "fine-svm"), *STRICT])
def test_more_random_cnns(rig, memory, threads):
    seeds = range(100 * threads, 100 * threads + 50)
    for backend in BACKENDS:
        on_rig(
            rig, run_random_cnns, backend, seeds, 1 + threads % 5, memory=memory, threads=threads
        )


def run_random_cnns_late(backend):
    with Layer() as layer:
        layer.start_late()
        return run_random_cnns(backend, range(60), 2, memory="fine-svm")


@pytest.mark.parametrize("backend", ["both", "mixed"])
def test_fine_grain_svm_never_runs_ahead_of_the_device(backend):
    assert "both" in on_rig("layered", run_random_cnns_late, backend)


@slow
@pytest.mark.parametrize("backend", ["both", "mixed"])
def test_co_execution_on_oclgrind(backend):
    assert "both" in on_rig("oclgrind", run_random_cnns, backend, range(3), 1, memory="mapped")


def run_networks(backend, names=NETWORKS, **options):
    kernels = set()
    with opened(backend, **options) as context:
        for name in names:
            network = subject(name, NETWORK_SHAPES[name])
            runs = [([frame], expected) for frame, expected in network.frames]
            kernels |= {
                layer.kernel for layer in check(context, network.source, runs, backend, name)
            }
    return kernels


@pytest.mark.parametrize(
    "backend", ["gpu", pytest.param("both", marks=slow), pytest.param("mixed", marks=slow)]
)
@pytest.mark.parametrize(("rig", "memory"), RIGS)
def test_the_benchmark_networks_run_on_the_device(rig, memory, backend):
    on_rig(rig, run_networks, backend, memory=memory)


def run_changing_sizes(backend, **options):
    """One runner, whose buffers grow and are used again for other tensors."""
    sizes = [(1, 3, 30, 30), (4, 3, 12, 40), (1, 3, 90, 71), (1, 3, 12, 12), (2, 3, 99, 80)]
    networks = [subject("pnet", size) for size in (*sizes, *sizes[:2])]
    runs = [([frame], expected) for frame, expected in (each.next_frame() for each in networks)]
    with opened(backend, **options) as context:
        check(context, networks[0].source, runs, backend, "pnet")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("rig", "memory"), RIGS)
def test_sizes_may_change_from_run_to_run(rig, memory, backend):
    on_rig(rig, run_changing_sizes, backend, memory=memory)


def share_a_pyramid(**options):
    """Between processors of equal strength. Returns the backends of each level's layers."""
    with open_context(backend="auto", threads=1, **options) as context:
        runners = [Runner(subject().model, context) for _ in range(4)]
        context.wait()
        figures = context.figures()
        context.assume(
            {name: 0.01 for name in figures if name.endswith("gflops")}
            | {name: 0 for name in figures if "_us" in name}
            | {"cpu.slowdown": 1, "gpu.slowdown": 1}
        )

        check_pyramid(runners)
        check_pyramid(runners)
        for runner in runners:
            assert_no_fallback(context, runner)
        return [{layer.backend for layer in runner.layers()} for runner in runners]


@pytest.mark.parametrize(("rig", "memory"), [("layered", "fine-svm"), ("strict", "mapped")])
def test_the_levels_of_a_pyramid_are_shared_out(rig, memory):
    levels = on_rig(rig, share_a_pyramid, memory=memory)
    assert {"cpu"} in levels and {"cpu", "gpu"} in levels


def run_corpus(corpus, backend, **options):
    with opened(backend, **options) as context:
        for name, entry in MODELS.items():
            everything = name.startswith(("yunet_2023", "mtcnn"))
            runs = [([array], expected) for array, expected in samples(corpus, name)]
            source = path_of(corpus, name)
            check(context, source, runs if everything else runs[:1], backend, name, entry.relative)


@slow
@pytest.mark.parametrize("backend", ["gpu", "both"])
@pytest.mark.parametrize(("rig", "memory"), RIGS)
def test_the_corpus_models(corpus, rig, memory, backend):
    on_rig(rig, run_corpus, corpus, backend, memory=memory)


def find_faces(corpus, model, names, backend, memory, **options):
    with (
        open_context(backend=backend, memory=memory) as context,
        Detector(corpus / "models" / model, context) as detector,
    ):
        found = [detector.detect(load(corpus / "images" / name), **options) for name in names]
        assert context.state().gpu == "ready", context.log
        assert any(runner.counters().gpu_runs for runner in detector.runners())
    return found


@pytest.mark.parametrize("memory", ["fine-svm", "mapped"])
def test_yunet_finds_opencvs_faces(corpus, memory):
    model = "yunet_2023mar.onnx"
    found = on_rig("pocl", find_faces, corpus, model, PHOTOS, "gpu", memory, native=True)
    for name, faces in zip(PHOTOS, found, strict=True):
        assert_same_faces(faces, expected_faces(corpus, "yunet", name))


@pytest.mark.parametrize("backend", ["gpu", "both"])
@pytest.mark.parametrize(("rig", "memory"), [("pocl", "fine-svm"), ("strict", "mapped")])
def test_mtcnn_finds_its_faces(corpus, rig, memory, backend):
    name = "astronaut.png"
    (faces,) = on_rig(rig, find_faces, corpus, "mtcnn", [name], backend, memory)
    expected = [face for face in expected_faces(corpus, "mtcnn", name) if face.score >= 0.95]
    assert expected and all(best_overlap(face, faces) >= 0.9 for face in expected)


def run_with_clblast(backend, **options):
    used = {layer.kernel for layer in run_suite(backend, gemm="clblast", **options)}
    return used & run_networks(backend, ["yunet", "rnet"], gemm="clblast", **options)


@slow
@pytest.mark.parametrize(("rig", "memory"), [*(("pocl", memory) for memory in ROUTES), *STRICT])
@pytest.mark.parametrize("backend", ["gpu", "both"])
def test_clblast_gives_the_same_results(rig, memory, backend):
    if not ctypes.util.find_library("clblast"):
        pytest.skip("needs CLBlast")
    assert "clblast" in on_rig(rig, run_with_clblast, backend, memory=memory)
