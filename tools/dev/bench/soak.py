"""A detector left running: memory and files over many frame sizes, and the cost of waiting."""

import argparse
import os
import random
import statistics
import time
from pathlib import Path

import apunn
from . import inputs, tables
from .workers import Array

WIDTH = 640
HEIGHT = 480
FRAMES_A_SECOND = 5


def resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def soak(model: Path, pixels: Array, frames: int, threads: int) -> None:
    sizes = random.Random(0)
    marks = {frames // 20, frames // 4, frames // 2, frames}
    rows = []

    with apunn.Context(backend="cpu", threads=threads) as context:
        detector = apunn.Detector(model, context)
        for frame in range(1, frames + 1):
            detector.detect(pixels[: sizes.randint(16, HEIGHT), : sizes.randint(16, WIDTH)])
            if frame in marks:
                resident = f"{resident_megabytes():.2f}"
                rows.append([frame, resident, len(os.listdir("/proc/self/fd"))])

    print(f"Frames of random sizes up to {WIDTH}×{HEIGHT}, in a Python process:\n")
    tables.table(["Frames", "Resident MB", "Open files"], rows)


def pace(model: Path, pixels: Array, threads: int, seconds: float) -> list[object]:
    """The work itself is a frame's CPU time in a stream with no pauses."""
    with apunn.Context(backend="cpu", threads=threads) as context:
        detector = apunn.Detector(model, context)
        frame = apunn.Frame(pixels)
        detector.detect(frame)

        def cpu_ms(frames: int, pause: float) -> float:
            start = time.process_time()
            for _ in range(frames):
                detector.detect(frame)
                if pause:
                    time.sleep(pause)
            return (time.process_time() - start) * 1000 / frames

        busy, paced = [], []
        for _ in range(round(seconds)):
            paced.append(cpu_ms(FRAMES_A_SECOND, 1 / FRAMES_A_SECOND))
            cpu_ms(2, 0)
            busy.append(cpu_ms(10, 0))

        time.sleep(0.1)
        start = time.process_time() - time.thread_time()
        time.sleep(2)
        idle = max(time.process_time() - time.thread_time() - start, 0) * 1000 / 2

    work, at_pace = statistics.median(busy), statistics.median(paced)
    return [threads, work, at_pace, tables.ratio(at_pace / work), f"{idle:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.dev.bench.soak", description=__doc__)
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=5, help="of paced frames")
    parser.add_argument("--model", type=Path, default=inputs.fetched("yunet"))
    options = parser.parse_args()

    tables.heading("Staying up")
    photo = inputs.fetched("astronaut")
    if not options.model or not photo:
        print("Left out: this needs YuNet and a photo, from CORPUS or `make bench`.\n")
        return

    pixels = inputs.photo(photo, WIDTH, HEIGHT)
    if options.frames:
        soak(options.model, pixels, options.frames, threads=2)
    if options.seconds:
        print("CPU time of the whole process, in milliseconds:\n")
        tables.table(
            ["Threads", "Frame, no pauses", "Frame, 5 a second", "Ratio", "Idle second"],
            [pace(options.model, pixels, threads, options.seconds) for threads in (1, 2)],
        )


if __name__ == "__main__":
    main()
