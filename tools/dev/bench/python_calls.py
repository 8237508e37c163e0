"""What a call costs in the Python package, beyond the time inside the library."""

import functools
import statistics
import time
from collections.abc import Callable

import numpy as np
from PIL import Image

import apunn
from ..networks import NETWORKS
from . import tables
from .cpu_faces import yunet_and_pixels
from apunn._library import api

ROUNDS = 300


def extra_microseconds(call: Callable[[], object], name: str) -> float:
    """The whole call less its one C function, so with caches as cold as the network leaves them."""
    function = getattr(api, name)
    inside = 0.0

    def timed(*arguments: object) -> object:
        nonlocal inside
        start = time.perf_counter()
        status = function(*arguments)
        inside = time.perf_counter() - start
        return status

    setattr(api, name, timed)
    extras = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        call()
        extras.append(time.perf_counter() - start - inside)

    setattr(api, name, function)
    return 1e6 * statistics.median(extras)


def main() -> None:
    context = apunn.Context(backend="cpu", threads=1)
    model, portrait = yunet_and_pixels()
    detector, tracker = apunn.Detector(model, context), apunn.Tracker(model, context)
    runner = apunn.Runner(NETWORKS["cifar10"].build(), context)

    small = np.array(Image.fromarray(portrait).resize((160, 120)))
    pictures = np.array(Image.fromarray(portrait).resize((96, 72))), 0 * portrait, portrait
    rows: list[tuple[str, object, float]] = []
    for pixels in (*pictures, np.tile(small, (4, 4, 1))):
        call = functools.partial(detector.detect, pixels)
        name = f"detect, {pixels.shape[1]}×{pixels.shape[0]}"
        rows.append((name, len(call()), extra_microseconds(call, "detect")))

    follow = functools.partial(tracker.track, portrait)
    extra = extra_microseconds(follow, "track")
    rows.append(("track, 640×480", len(follow()), extra))
    run = functools.partial(runner.run, NETWORKS["cifar10"].input())
    rows.append(("run, CIFAR", None, extra_microseconds(run, "runner_run")))

    tables.heading("Calls from Python", f"Medians of {ROUNDS} calls, less the time in the library.")
    tables.table(["Call", "Faces", "Extra µs"], rows)


if __name__ == "__main__":
    main()
