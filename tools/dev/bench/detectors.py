"""The detectors on new sizes, on each frame format, and over each range of face sizes."""

import functools
import statistics
from pathlib import Path
from typing import Any

import numpy as np

import apunn
from . import inputs, tables, timing
from .cpu_faces import HEIGHT, WIDTH, yunet_and_pixels
from .workers import Array

PHOTO_COUNT = 50
FORMATS = ("rgb", "bgra", "grey", "yuyv", "nv12", "i420")


def open_detector(model: Path) -> apunn.Detector:
    return apunn.Detector(model, apunn.Context(backend="cpu", threads=1))


def resident_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


def first_over_repeated(detector: apunn.Detector, pixels: Array) -> float:
    first, *repeated = (timing.time_once(lambda: detector.detect(pixels)) for _ in range(4))
    return first / statistics.median(repeated)


def new_sizes() -> None:
    model = inputs.fetched("mtcnn")
    photo = inputs.fetched("astronaut")
    if not model or not photo:
        tables.heading("MTCNN at new sizes", "Not run: the weights or the photo were not fetched.")
        return

    sizes = np.random.default_rng(0).integers((240, 180), (800, 600), (3 * PHOTO_COUNT, 2))
    photos = [inputs.photo(photo, int(width), int(height)) for width, height in sizes]
    detector = open_detector(model)
    before = resident_megabytes()
    rows = []

    for start in range(0, len(photos), PHOTO_COUNT):
        ratios = [first_over_repeated(detector, each) for each in photos[start:][:PHOTO_COUNT]]
        quantiles = map(tables.ratio, np.quantile(ratios, (0.5, 0.9, 1)))
        rows.append(
            [f"{start + 1} to {start + PHOTO_COUNT}", *quantiles, resident_megabytes() - before]
        )

    tables.heading(
        "MTCNN at new sizes",
        "The first run at each random size from 240×180 to 800×600, over a repeated run, on one "
        "thread. The slowest are those in which the arenas grow. MB is what all runs have added.",
    )
    tables.table(["Sizes", "Median", "90th percentile", "Slowest", "MB"], rows)


def frame_formats() -> None:
    model, _ = yunet_and_pixels()
    detector = open_detector(model)
    buffer = np.full(4 * WIDTH * HEIGHT, 128, np.uint8)
    calls = {
        (name, rotation): functools.partial(
            detector.detect,
            apunn.Frame(buffer, name, *size, rotation=rotation),
            native=True,
            threshold=1,
        )
        for name in FORMATS
        for rotation, size in ((0, (WIDTH, HEIGHT)), (90, (HEIGHT, WIDTH)))
    }

    times = timing.interleave(calls, 5)
    tables.heading("Frame formats", f"YuNet's native pass at {WIDTH}×{HEIGHT}, on one thread.")
    tables.table(
        ["Milliseconds", "Upright", "Turned by 90°"],
        [[name, times[name, 0], times[name, 90]] for name in FORMATS],
    )


def face_sizes() -> None:
    model, tile = yunet_and_pixels()
    settings: dict[str, dict[str, Any]] = {
        "Native": {"native": 1},
        "Every size": {},
        "From 48 pixels": {"min_face": 48},
        "From 200 pixels": {"min_face": 200},
    }
    rows = []

    for width, height in ((WIDTH, HEIGHT), (4000, 3000), (6400, 4800)):
        pixels = np.pad(tile, ((0, height - HEIGHT), (0, width - WIDTH), (0, 0)), "wrap")
        calls = {
            name: functools.partial(open_detector(model).detect, pixels, **options)
            for name, options in settings.items()
        }
        rows.append([f"{width}×{height}", *timing.interleave(calls, 3).values()])

    tables.heading("Face sizes", "YuNet on one thread, over a tiled photo.")
    tables.table(["Milliseconds", *settings], rows)


def main() -> None:
    new_sizes()
    frame_formats()
    face_sizes()


if __name__ == "__main__":
    main()
