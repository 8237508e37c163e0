"""The tracker against detect on every frame: CPU time, faces kept, ids, names and memory."""

import argparse
import collections
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import apunn
from .. import BUILD
from . import clips, inputs, tables
from .clips import CLIPS, Actor, Clip, Line

COMMAND = BUILD / "apunn"
FAMILIES = {"YuNet": "yunet_2023mar.onnx", "MTCNN": "mtcnn", "UltraFace": "ultraface_rfb_320.onnx"}
COLUMNS = ("Clip", "Detect ms", "Track ms", "Saving", "Worst frame", "Kept", "Wait s", "Jitter")

FULL_HD = (1920, 1080)
LARGE_CLIPS = {
    "still, noisy, 1080p": Clip(seconds=4, noise=6, size=FULL_HD),
    "one person, 1080p": Clip([Actor("astronaut", clips.sway(900, 340, 200))], 3, size=FULL_HD),
}


def run(*words: object) -> tuple[list[Line], float]:
    """The command's lines, and the milliseconds of CPU time that its process took for each."""
    with tempfile.TemporaryFile() as output:
        command = [str(word) for word in (COMMAND, *words, "--json", "--threads", 1)]
        process = subprocess.Popen([*command, "--backend", "cpu"], stdout=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)

        output.seek(0)
        lines = [json.loads(line) for line in output]
    return lines, 1000 * (usage.ru_utime + usage.ru_stime) / len(lines)


def read_y4m(path: Path) -> tuple[list[apunn.Frame], float]:
    with path.open("rb") as file:
        header = file.readline().decode()
    fields = {word[0]: word[1:] for word in header.split()[1:]}
    width, height = int(fields["W"]), int(fields["H"])
    frames, seconds = map(int, fields["F"].split(":"))
    colours = "full" if "RANGE=FULL" in header else "limited"

    marker = len("FRAME\n")
    rows = np.memmap(path, np.uint8, "r", len(header)).reshape(-1, marker + width * height * 3 // 2)
    return [
        apunn.Frame(row[marker:], "i420", width, height, range=colours) for row in rows
    ], frames / seconds


def worst_frame(model: Path, path: Path, isa: str) -> float:
    """The first frame and the dearest three, each over detect on that frame, at the best of 3."""
    frames, rate = read_y4m(path)
    ours = np.full(len(frames), math.inf)
    theirs: dict[int, float] = {}

    for _ in range(4):
        with apunn.Context(backend="cpu", threads=1, isa=isa) as context:
            tracker, detector = apunn.Tracker(model, context), apunn.Detector(model, context)
            for index, frame in enumerate(frames[: max(theirs, default=len(frames)) + 1]):
                start = time.thread_time()
                tracker.track(frame, index / rate)
                middle = time.thread_time()
                ours[index] = min(ours[index], middle - start)
                if index in theirs:
                    detector.detect(frame)
                    theirs[index] = min(theirs[index], time.thread_time() - middle)
        theirs = theirs or dict.fromkeys([0, *np.argsort(ours)[-3:].tolist()], math.inf)

    return max(float(ours[index]) / cost for index, cost in theirs.items())


def compare(name: str, model: Path, path: Path, clip: Clip | None, isa: str) -> list[object]:
    words = ("-m", model, path, "--isa", isa)
    tracked, first = run("track", *words)
    detected, detect_ms = run("detect", *words)
    track_ms = (first + run("track", *words)[1]) / 2

    verdict = clips.judge(detected, tracked, read_y4m(path)[1])
    ids = f"{sum(len(line['arrived']) for line in tracked)}"
    if clip:
        given = clip.ids(tracked)
        changes = sum(map(len, given)) - sum(map(bool, given))
        ids += f" for {len(clip.actors)}" + (f", {changes} changed" if changes else "")

    return [
        *(name, detect_ms, track_ms, f"{detect_ms / track_ms:.1f}×"),
        tables.ratio(worst_frame(model, path, isa)),
        f"{verdict.kept}/{verdict.sure}" if verdict.sure else None,
        f"{verdict.wait:.2f}" if verdict.sure else None,
        *(tables.ratio(verdict.jitter), ids),
    ]


def rows(corpus: Path, names: Sequence[str], family: str, isa: str) -> Iterator[list[object]]:
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "clip.y4m"
            if clip := {**CLIPS, **LARGE_CLIPS}.get(name):
                clip.write(corpus, path)
            else:
                clips.decode(corpus / "video" / name, path)

            label = name if family == "YuNet" else f"{name}, {family}"
            label += "" if isa == "auto" else f", {isa}"
            yield compare(label, corpus / "models" / FAMILIES[family], path, clip, isa)


def following(corpus: Path) -> None:
    videos = sorted(path.name for path in (corpus / "video").iterdir())
    table = [*rows(corpus, [*videos, *CLIPS, *LARGE_CLIPS], "YuNet", "auto")]
    if os.uname().machine == "x86_64":
        table += rows(corpus, ["still, noisy", "one_person_walk.mkv"], "YuNet", "sse2")
    for family in ("MTCNN", "UltraFace"):
        table += rows(corpus, ["one_person_walk.mkv", "two cross"], family, "auto")
    tables.table([*COLUMNS, "Ids"], table)


def naming(corpus: Path, splits: int = 1000) -> None:
    embedder, detector = corpus / "faces/mobileface_v2.onnx", corpus / "models" / FAMILIES["YuNet"]
    lines, _ = run("embed", "-m", embedder, "--detector", detector, "-r", corpus / "people")
    _, people = np.unique([Path(line["image"]).parent.name for line in lines], return_inverse=True)
    faces = [line["faces"][0] for line in lines]
    vectors = np.array([face["embedding"] for face in faces], np.float32)
    table = []

    for threshold in (0.4, 0.5, 0.58, 0.65):
        random = np.random.default_rng(0)
        rates = []
        for _ in range(splits):
            known = random.permutation(people.max() + 1)[:15]
            chosen = np.ravel([random.permutation(np.flatnonzero(people == n))[:3] for n in known])
            gallery = apunn.Gallery(vectors[chosen], people[chosen], threshold=threshold)

            others = np.setdiff1d(np.arange(len(faces)), chosen)
            counts: collections.Counter[str] = collections.Counter()
            for index in others:
                person, _ = gallery.match(vectors[index], faces[index]["quality"])
                counts["right" if person == people[index] else "wrong"] += person is not None
            right = counts["right"] / np.isin(people[others], known).sum()
            rates.append((right, counts["wrong"] / len(others)))

        right, wrong = np.transpose(rates)
        shares = (right.mean(), right.min(), wrong.mean(), wrong.max())
        both = np.mean((right >= 0.95) & (wrong < 0.01))
        table.append([f"{threshold}", *(f"{share:.1%}" for share in shares), f"{both:.0%}"])

    print(f"Three photos each of 15 of the 20 people are known, in {splits} random choices:\n")
    columns = ["Threshold", "Right name", "At worst", "Wrong name", "At worst"]
    tables.table([*columns, "Choices with 95% right and under 1% wrong"], table)


def resident_megabytes(pid: int) -> str:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return f"{pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.2f}"


def endurance(corpus: Path, frames: int) -> None:
    width, height, length = 128, 96, 1000
    visitor = Actor("astronaut", clips.walk((40, 40, 48), (90, 44, 56), 1, 2, 0))
    clip = Clip([visitor], length / 30, size=(width, height))
    loop = b"".join(frame[: width * height].tobytes() for frame in clip.frames(corpus))
    words = [COMMAND, "track", "-m", corpus / "models" / FAMILIES["YuNet"], "--json", "-"]
    words += ["--size", f"{width}x{height}", "--format", "grey", "--threads", 1, "--backend", "cpu"]
    loops = frames // length
    table = []

    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            list(map(str, words)), stdin=subprocess.PIPE, stdout=output
        ) as process:
            assert process.stdin
            for done in range(1, loops + 1):
                process.stdin.write(loop)
                if done in (loops // 100, loops // 10, loops // 2, loops):
                    table.append([f"{done * length:,}", resident_megabytes(process.pid)])

        output.seek(0)
        arrivals = sum(b'"arrived":[]' not in line for line in output)

    print(f"A looped clip of {width}×{height}, with {loops} visits and {arrivals} arrivals:\n")
    tables.table(["Frames", "Resident MB"], table)


def main() -> None:
    sections = ["following", "naming", "endurance"]
    parser = argparse.ArgumentParser(prog="python -m tools.dev.bench.tracking", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--frames", type=int, default=1_000_000, help="of the looped clip")
    options = parser.parse_args()

    tables.heading("Tracking")
    corpus = inputs.corpus()
    if not corpus or not (corpus / "video").is_dir():
        print("Left out: this needs the videos and people of CORPUS.\n")
        return

    if "following" in options.only:
        following(corpus)
    if "naming" in options.only:
        naming(corpus)
    if "endurance" in options.only:
        endurance(corpus, options.frames)


if __name__ == "__main__":
    main()
