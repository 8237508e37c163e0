"""The whole command on a folder of 12-megapixel photos, and on one small photo."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from .. import BUILD
from . import inputs, tables, timing

PHOTO_COUNT = 12
WIDTH, HEIGHT = 4000, 3000


def write_photos(source: Path, folder: Path) -> float:
    """An enlarged portrait with a sensor's noise, so that it decodes as slowly as a phone's photo.

    Gives the size of one in megabytes.
    """
    noise = np.random.default_rng(0).integers(-6, 7, (HEIGHT, WIDTH, 1), np.int16)
    pixels = np.clip(inputs.photo(source, WIDTH, HEIGHT) + noise, 0, 255).astype(np.uint8)
    first = folder / "0.jpg"
    Image.fromarray(pixels).save(first, quality=90)

    for index in range(1, PHOTO_COUNT):
        (folder / f"{index}.jpg").hardlink_to(first)
    return first.stat().st_size / 1e6


def time_command(*words: object) -> float:
    command = [str(BUILD / "apunn"), "detect", "--json", *map(str, words)]
    return timing.time_once(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def large_photos(model: Path, source: Path, folder: Path) -> None:
    megabytes = write_photos(source, folder)
    sizes = {"every size": 0, "64 (1/2 scale)": 64, "128 (1/4 scale)": 128, "256 (1/8 scale)": 256}
    common = ("-m", model, "--backend", "cpu", folder)
    turns = {
        (size, threads): functools.partial(
            time_command, *common, "--min-face", size, "--threads", threads
        )
        for size in sizes.values()
        for threads in (1, 2)
    }
    times = timing.alternate(turns, rounds=3)

    tables.heading(
        "Photos a second at 12 megapixels",
        f"`apunn detect --backend cpu` with YuNet on {PHOTO_COUNT} JPEGs of {WIDTH}×{HEIGHT} and "
        f"{megabytes:.1f} MB, start-up included. As many threads again decode ahead.",
    )
    tables.table(
        ["--min-face", "--threads 1", "--threads 2"],
        (
            [title, *(1000 * PHOTO_COUNT / times[size, threads] for threads in (1, 2))]
            for title, size in sizes.items()
        ),
    )


def one_photo(model: Path, source: Path, folder: Path) -> None:
    photo = folder / "small.jpg"
    Image.fromarray(inputs.photo(source, 640, 480)).save(photo, quality=90)
    common = ("-m", model, photo, "--cache-dir", folder / "empty", "--backend")
    turns = {name: functools.partial(time_command, *common, name) for name in ("cpu", "auto")}
    times = timing.alternate(turns, rounds=41)

    tables.heading(
        "One photo",
        "`apunn detect` with YuNet on a 640×480 JPEG, from start to exit, with an empty cache.",
    )
    tables.table(
        ["--backend", "ms", "against cpu"],
        ([name, time, tables.ratio(time / times["cpu"])] for name, time in times.items()),
    )


def main() -> None:
    model = inputs.fetched("yunet")
    source = inputs.fetched("astronaut")
    if not model or not source:
        tables.heading("The command on photos", "Not run: YuNet or the photo was not fetched.")
        return

    with tempfile.TemporaryDirectory() as folder:
        large_photos(model, source, Path(folder))
        one_photo(model, source, Path(folder))


if __name__ == "__main__":
    main()
