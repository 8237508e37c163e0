"""Pixels to faces, beside OpenCV's FaceDetectorYN and facenet-pytorch, and as pictures grow."""

import argparse
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import apunn
from ...fetch.torch_weights import TorchWeights
from ..networks import NETWORKS
from . import inputs, tables, timing
from .race import progress, take_turns
from .workers import Array, Engine, Job, Session, WorkerError, hired

WIDTH = 640
HEIGHT = 480
LARGER_SIZES = ((1280, 960), (2560, 1920), (4000, 3000), (6400, 4800))

# The peers' boxes must overlap apunn's by this much for their times to be compared.
SAME_FACE = 0.85


def open_apunn(job: Job, native: bool) -> Session:
    detector = apunn.Detector(job.model, apunn.Context(backend="cpu", threads=job.threads))
    frame = apunn.Frame(job.inputs["rgb"])

    def run() -> list[apunn.Face]:
        return detector.detect(frame, native=native)

    return Session(run, lambda: [np.array(face.box) for face in run()])


def open_face_detector_yn(job: Job, _setting: None) -> Session:
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    cv2.setNumThreads(job.threads)
    detector = cv2.FaceDetectorYN.create(str(job.model), "", (WIDTH, HEIGHT), 0.7, 0.3)
    pixels = np.ascontiguousarray(job.inputs["rgb"][..., ::-1])

    def run() -> Any:
        return detector.detect(pixels)[1]

    return Session(run, lambda: [face[:4] for face in run()])


def open_facenet(job: Job, _setting: None) -> Session:
    import facenet_pytorch
    import torch

    def load(path: str) -> dict[str, Any]:
        weights = TorchWeights(Path(path).read_bytes())
        return {
            name: torch.tensor(np.frombuffer(weights(name, view.shape), "<f4").reshape(view.shape))
            for name, view in weights.views.items()
        }

    # PyTorch's own safe loader no longer reads the old format of the package's weights.
    with mock.patch("torch.load", load):
        detector = facenet_pytorch.MTCNN(device="cpu")
    torch.set_num_threads(job.threads)

    def run() -> Any:
        return detector.detect(job.inputs["rgb"], landmarks=True)[0]

    def results() -> list[Array]:
        return [np.array([x0, y0, x1 - x0, y1 - y0]) for x0, y0, x1, y1 in run()]

    return Session(run, results)


NATIVE = Engine("apunn, native", "apunn", open_apunn, (True,))
ALL_SIZES = Engine("apunn, all sizes", "apunn", open_apunn, (False,))

# By model: apunn doing the peer's work, the peer, and whatever else is timed beside them.
RACES = {
    "yunet": [NATIVE, Engine("OpenCV FaceDetectorYN", "cv2", open_face_detector_yn), ALL_SIZES],
    "mtcnn": [ALL_SIZES, Engine("facenet-pytorch", "facenet_pytorch", open_facenet)],
}


def race_detectors(name: str, job: Job, rounds: int) -> list[list[object]]:
    own, peer, *_ = (engine.name for engine in RACES[name])

    with hired(RACES[name]) as workers:
        faces = {key: worker.call("prepare", job) for key, worker in workers.items()}
        if not any(apunn.overlap(a, b) > SAME_FACE for a in faces[own] for b in faces[peer]):
            raise WorkerError(f"apunn and {peer} found different faces")
        times = take_turns(workers, "turn", rounds)

    leads = {key: tables.ratio(times[peer] / time) for key, time in times.items() if key != peer}
    return [
        [f"{name}: {key}", job.threads, len(faces[key]), time, leads.get(key, "")]
        for key, time in times.items()
    ]


def faces(options: argparse.Namespace) -> None:
    photo = inputs.fetched("astronaut")
    rows = []
    notes = ["The photo is the catalogue's `astronaut`."]

    for name in RACES:
        model = inputs.fetched(name)
        if not model or not photo:
            notes.append(f"Not run: {name}, whose weights or photo could not be fetched.")
            continue

        for threads in options.threads:
            progress(f"pixels to faces, {name}, threads: {threads}")
            job = Job(model, {"rgb": inputs.photo(photo, WIDTH, HEIGHT)}, threads=threads)
            rows += race_detectors(name, job, options.rounds)

    tables.heading(f"Pixels to faces, {WIDTH}×{HEIGHT}", " ".join(notes))
    tables.table(["Detector", "Threads", "Faces", "Milliseconds", "Lead"], rows)


def yunet_and_pixels() -> tuple[Path, Array]:
    """Seeded weights and noise stand in for what could not be fetched."""
    photo = inputs.fetched("astronaut")
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    model = inputs.fetched("yunet") or NETWORKS["yunet"].write(inputs.WORK)
    return model, inputs.photo(photo, WIDTH, HEIGHT) if photo else noise


def picture_sizes(options: argparse.Namespace) -> None:
    progress("picture sizes")
    model, tile = yunet_and_pixels()
    calls = {}

    for width, height in ((WIDTH, HEIGHT), *LARGER_SIZES):
        padding = ((0, height - HEIGHT), (0, width - WIDTH), (0, 0))
        calls[width, height] = open_apunn(
            Job(model, {"rgb": np.pad(tile, padding, "wrap")}), True
        ).run

    times = timing.interleave(calls, min(options.rounds, 3))
    rates = {size: time * 1e6 / (size[0] * size[1]) for size, time in times.items()}
    growth = {size: tables.ratio(rate / rates[WIDTH, HEIGHT]) for size, rate in rates.items()}

    tables.heading("Picture sizes", "YuNet's native pass on one thread, over a tiled photo.")
    tables.table(
        ["Picture", "Megapixels", "Milliseconds", "Nanoseconds a pixel", "Growth"],
        [[f"{w}×{h}", w * h / 1e6, times[w, h], rates[w, h], growth[w, h]] for w, h in times],
    )
