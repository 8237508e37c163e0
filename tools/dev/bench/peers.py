"""apunn and its peers behind one interface: never in 16 bits, tuned for latency, copying no more
than each must. A peer is imported only in its own worker."""

import importlib.util
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import apunn
from .workers import Array, Engine, Job, Session


def open_apunn(job: Job, _setting: None) -> Session:
    context = apunn.Context(backend="cpu", threads=job.threads, isa=job.isa, cache_dir="")
    runner = apunn.Runner(apunn.Model(job.model), context)
    inputs = list(job.inputs.values())

    def run() -> None:
        runner.set_inputs(*inputs)
        runner.execute()

    return Session(run, lambda: runner.run(*inputs))


def open_onnxruntime(job: Job, optimized: bool) -> Session:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if optimized else levels.ORT_DISABLE_ALL
    )
    options.intra_op_num_threads = job.threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(job.model, options, providers=["CPUExecutionProvider"])

    def run() -> Any:
        return session.run(job.outputs, job.inputs)

    return Session(run, run)


def open_openvino(job: Job, pinned: bool) -> Session:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": pinned,
    }
    model = openvino.Core().compile_model(job.model, "CPU", settings)
    request = model.create_infer_request()
    inputs = dict(job.inputs)

    def run() -> Any:
        return request.infer(inputs, share_inputs=True, share_outputs=True)

    return Session(run, lambda: [run()[name] for name in job.outputs])


def convert_for_litert(job: Job) -> None:
    from . import tflite_twin

    if not job.model.with_suffix(".tflite").exists():
        tflite_twin.translate(job.model, job.model.with_suffix(".tflite"))


def open_litert(job: Job, xnnpack: bool) -> Session:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(
        str(job.model.with_suffix(".tflite")),
        num_threads=job.threads,
        experimental_op_resolver_type=kernels,
    )
    interpreter.allocate_tensors()

    # The inputs are written once, in LiteRT's own layout, and the outputs are left in place.
    for details, array in zip(interpreter.get_input_details(), job.inputs.values(), strict=True):
        translated = job.model.suffix == ".onnx"
        interpreter.set_tensor(details["index"], np.moveaxis(array, 1, -1) if translated else array)

    def results() -> list[Array]:
        interpreter.invoke()
        return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]

    return Session(interpreter.invoke, results)


def convert_with(command: list[str], result: Path) -> None:
    if not result.exists():
        subprocess.run(command, cwd=result.parent, capture_output=True, check=True)


def convert_for_ncnn(job: Job) -> None:
    # The converter is a program inside its package, whose Python side would load PyTorch.
    package = importlib.util.find_spec("pnnx")
    if not package or not package.origin:
        raise ModuleNotFoundError("pnnx is not installed")

    command = [str(Path(package.origin).with_name("pnnx")), job.model.name, "fp16=0"]
    convert_with(command, job.model.with_suffix(".ncnn.bin"))


def open_ncnn(job: Job, setting: tuple[str, bool]) -> Session:
    """`setting` is a convolution method to turn off, and whether to run a batch item by item."""
    import ncnn

    method, by_item = setting
    net = ncnn.Net()
    net.opt.num_threads = job.threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "bf16_packed"):
        setattr(net.opt, f"use_{option}", False)
    if method:
        setattr(net.opt, f"use_{method}_convolution", False)

    paths = [str(job.model.with_suffix(suffix)) for suffix in (".ncnn.param", ".ncnn.bin")]
    if net.load_param(paths[0]) or net.load_model(paths[1]):
        raise RuntimeError("the converted model does not load")

    (batch,) = job.inputs.values()
    whole = not by_item and len(batch) > 1
    items = [ncnn.Mat(batch, batch_index=0)] if whole else [ncnn.Mat(item) for item in batch]
    names = [f"out{index}" for index in range(len(job.outputs))]

    def run_item(item: Any) -> list[Any]:
        extractor = net.create_extractor()
        extractor.input("in0", item)
        return [extractor.extract(name)[1] for name in names]

    def run() -> list[list[Any]]:
        return [run_item(item) for item in items]

    def results() -> list[Array]:
        arrays = [[mat.numpy(batch_index=0).copy() for mat in mats] for mats in run()]
        return [np.concatenate(parts) for parts in zip(*arrays, strict=True)]

    return Session(run, results)


def convert_for_mnn(job: Job) -> None:
    # This is the converter without its wrapper, which reports each conversion to a server.
    script = "import sys, _tools; _tools.mnnconvert(sys.argv)"
    result = job.model.with_suffix(".mnn")
    files = ["--modelFile", str(job.model), "--MNNModel", str(result)]
    convert_with([sys.executable, "-c", script, "-f", "ONNX", *files], result)


def open_mnn(job: Job, _setting: None) -> Session:
    import MNN

    interpreter = MNN.Interpreter(str(job.model.with_suffix(".mnn")))
    session = interpreter.createSession(
        {"backend": "CPU", "precision": "high", "numThread": job.threads}
    )

    def on_host(array: Array) -> Any:
        return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)

    inputs = [
        (interpreter.getSessionInput(session, name), on_host(array))
        for name, array in job.inputs.items()
    ]
    tensors = [interpreter.getSessionOutput(session, name) for name in job.outputs]
    outputs = [(each, on_host(np.zeros(each.getShape(), np.float32))) for each in tensors]

    def run() -> None:
        for tensor, host in inputs:
            tensor.copyFrom(host)
        interpreter.runSession(session)
        for tensor, host in outputs:
            tensor.copyToHostTensor(host)

    def results() -> list[Array]:
        run()
        return [host.getNumpyData() for _, host in outputs]

    return Session(run, results)


def open_opencv(job: Job, winograd: bool) -> Session:
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    cv2.setNumThreads(job.threads)
    net = cv2.dnn.readNetFromONNX(str(job.model))
    net.enableWinograd(winograd)

    def run() -> Any:
        for name, array in job.inputs.items():
            net.setInput(array, name)
        return net.forward(job.outputs)

    return Session(run, run)


NCNN_SETTINGS = tuple(
    (method, by_item) for method in ("", "winograd63", "winograd") for by_item in (False, True)
)

APUNN = Engine("apunn", "apunn", open_apunn)
ONNXRUNTIME = Engine("onnxruntime", "onnxruntime", open_onnxruntime, (True,))
OPENVINO = Engine("OpenVINO", "openvino", open_openvino, (False, True))
LITERT = Engine("LiteRT", "ai_edge_litert.interpreter", open_litert, (True,), convert_for_litert)
QUANTIZED_PEERS = [ONNXRUNTIME, OPENVINO, LITERT]
PEERS = [
    *QUANTIZED_PEERS,
    Engine("ncnn", "ncnn", open_ncnn, NCNN_SETTINGS, convert_for_ncnn),
    Engine("MNN", "MNN", open_mnn, convert=convert_for_mnn),
    Engine("OpenCV", "cv2", open_opencv, (True, False)),
]
