"""Clips that are composed from the corpus's photos, and how a tracker's lines are judged."""

import math
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from apunn import overlap

Line = dict[str, Any]

# A face's centre and height in pixels at a time in seconds, or None while it is not there.
Place = tuple[float, float, float]
Route = Callable[[float], Place | None]

# Each photo, and the centre and height of a face in it.
HEADS = {
    "astronaut": ("images/astronaut.png", 223, 120, 114),
    "hopper": ("images/grace_hopper.jpg", 262, 220, 235),
    **{f"s{n}": (f"people/s{n}/2.pgm", 46, 61, 95) for n in range(1, 21)},
}

SURE = 0.85
LEAST_OVERLAP = 0.6
LONGEST_WAIT = 0.3


class Actor(NamedTuple):
    head: str
    route: Route
    has_body: bool = True


def walk(start: Place, end: Place, begin: float, finish: float, stay: float = math.inf) -> Route:
    """Appears at `begin`, gets to `end` at `finish`, and is gone `stay` seconds later."""

    def place(time: float) -> Place | None:
        share = min((time - begin) / (finish - begin), 1)
        x, y, size = (a + (b - a) * share for a, b in zip(start, end, strict=True))
        return (x, y, size) if begin <= time <= finish + stay else None

    return place


def stand(place: Place, begin: float = 0, end: float = math.inf) -> Route:
    return lambda time: place if begin <= time < end else None


def sway(x: float, y: float, size: float, reach: float = 0.5) -> Route:
    return lambda time: (
        x + reach * size * math.sin(1.7 * time),
        y + reach * size * math.sin(2.9 * time) / 5,
        size * (1 + 0.08 * math.sin(time)),
    )


@dataclass
class Clip:
    """Later actors pass in front of earlier ones, and the pillar stands before them all."""

    actors: Sequence[Actor] = ()
    seconds: float = 3
    rate: int = 30
    size: tuple[int, int] = (640, 480)
    noise: float = 3
    backdrop: str = "noface_plane.jpg"
    gain: Callable[[float], float] = lambda _: 1
    pan: Callable[[float], float] = lambda _: 0
    pillar: tuple[int, int] | None = None

    def frames(self, corpus: Path) -> Iterator[NDArray[np.uint8]]:
        """Each as I420 in full range."""
        width, height = self.size
        with Image.open(corpus / "images" / self.backdrop) as photo:
            scenery = ImageOps.fit(photo.convert("YCbCr"), (2 * width, height))
        sprites = [sprite(corpus, actor) for actor in self.actors]
        random = np.random.default_rng(0)
        grain = random.normal(0.5, self.noise, 3 * width * height).astype(np.float32)

        for index in range(round(self.seconds * self.rate)):
            time = index / self.rate
            left = width // 2 + round(self.pan(time))
            scene = scenery.crop((left, 0, left + width, height))
            for actor, (image, mask) in zip(self.actors, sprites, strict=True):
                if place := actor.route(time):
                    paste(scene, image, mask, (place[0] - self.pan(time), *place[1:]))
            if self.pillar:
                scene.paste((90, 120, 135), (self.pillar[0], 0, self.pillar[1], height))

            luma, *chroma = scene.split()
            planes = [np.asarray(luma, np.float32) * self.gain(time)]
            planes += [np.asarray(plane.reduce(2), np.float32) for plane in chroma]
            values = np.concatenate([plane.ravel() for plane in planes])
            values += grain[random.integers(len(values)) :][: len(values)]
            yield values.clip(0, 255).astype(np.uint8)

    def write(self, corpus: Path, path: Path) -> Path:
        width, height = self.size
        with path.open("wb") as file:
            file.write(f"YUV4MPEG2 W{width} H{height} F{self.rate}:1 XCOLORRANGE=FULL\n".encode())
            for frame in self.frames(corpus):
                file.write(b"FRAME\n" + frame.tobytes())
        return path

    def ids(self, lines: Sequence[Line]) -> list[set[int]]:
        """The ids that each actor was given, where no other actor was near."""
        ids: list[set[int]] = [set() for _ in self.actors]
        for line in lines:
            time = line["frame"] / self.rate
            places = [actor.route(time) for actor in self.actors]
            for face in line["faces"]:
                x, y, width, height = face["box"]
                centre = (x + width / 2 + self.pan(time), y + height / 2)
                near = [
                    i for i, p in enumerate(places) if p and math.dist(p[:2], centre) < p[2] / 2
                ]
                if len(near) == 1:
                    ids[near[0]].add(face["id"])
        return ids


# A sprite's face is this high, and has its centre at (2, 1) in these units.
UNIT = 120


def sprite(corpus: Path, actor: Actor) -> tuple[Image.Image, Image.Image]:
    path, x, y, size = HEADS[actor.head]
    step = size / UNIT
    shape = (4 * UNIT, (5 if actor.has_body else 2) * UNIT)
    with Image.open(corpus / path) as photo:
        image = resampled(photo.convert("YCbCr"), shape, step, (x - 2 * size, y - size))

    mask = Image.new("L", shape)
    if actor.has_body:
        shirt = np.random.default_rng(len(actor.head) + x).integers(30, 200, (12, 12, 3), np.uint8)
        top = round(1.55 * UNIT)
        image.paste(Image.fromarray(shirt).resize(shape).convert("YCbCr"), (0, top))
        ImageDraw.Draw(mask).rounded_rectangle((UNIT, top, 3 * UNIT, 6 * UNIT), UNIT // 2, 255)
    ImageDraw.Draw(mask).ellipse((1.54 * UNIT, 0.38 * UNIT, 2.46 * UNIT, 1.56 * UNIT), 255)
    return image, mask.filter(ImageFilter.BoxBlur(2))


def resampled(
    image: Image.Image, shape: tuple[int, int], step: float, corner: tuple[float, float]
) -> Image.Image:
    factor = max(int(step), 1)
    matrix = [value / factor for value in (step, 0, corner[0], 0, step, corner[1])]
    reduced = image.reduce(factor)
    return reduced.transform(shape, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


def paste(scene: Image.Image, image: Image.Image, mask: Image.Image, place: Place) -> None:
    x, y, size = place
    left, top = max(math.floor(x - size) - 2, 0), max(math.floor(y - size), 0)
    right = min(math.ceil(x + size) + 2, scene.width)
    bottom = min(math.ceil(y - size + image.height * size / UNIT), scene.height)

    if right > left and bottom > top:
        step = UNIT / size
        shape = (right - left, bottom - top)
        corner = ((left - x + 2 * size) * step, (top - y + size) * step)
        colours, shown = (resampled(each, shape, step, corner) for each in (image, mask))
        scene.paste(colours, (left, top), shown)


def decode(video: Path, path: Path, *options: str) -> Path:
    command = ["ffmpeg", "-v", "error", "-y", "-i", str(video), *options, "-pix_fmt", "yuv420p"]
    subprocess.run([*command, str(path)], check=True)
    return path


class Verdict(NamedTuple):
    sure: int  # faces that detect is sure of, once they have been in view for LONGEST_WAIT
    kept: int
    wait: float  # the longest, in seconds, from the first sure sight of a face to its track
    jitter: float | None  # the mean second difference of the boxes, over detect's


def closest(box: Sequence[float], faces: Sequence[Line], least: float) -> Line | None:
    best = max(faces, key=lambda face: overlap(box, face["box"]), default=None)
    return best if best and overlap(box, best["box"]) >= least else None


def chains(detected: Sequence[Line]) -> list[list[tuple[int, Line]]]:
    """Each face's frames and finds, for as long as detect finds it without a gap."""
    found: list[list[tuple[int, Line]]] = []
    for index, line in enumerate(detected):
        faces = list(line["faces"])
        for chain in found:
            if chain[-1][0] == index - 1 and (face := closest(chain[-1][1]["box"], faces, 0.2)):
                chain.append((index, face))
                faces.remove(face)
        found += [[(index, face)] for face in faces]
    return found


def judge(detected: Sequence[Line], tracked: Sequence[Line], rate: float) -> Verdict:
    sure = kept = 0
    wait = 0.0
    bends = np.zeros(2)

    for chain in chains(detected):
        ours = [closest(face["box"], tracked[i]["faces"], LEAST_OVERLAP) for i, face in chain]
        ages = [age for age, (_, face) in enumerate(chain) if face["score"] >= SURE]
        due = [age for age in ages if age / rate >= LONGEST_WAIT - 1e-6]
        sure += len(due)
        kept += sum(ours[age] is not None for age in due)
        if due:
            first = next((age for age, face in enumerate(ours) if face), len(ours))
            wait = max(wait, (first - ages[0]) / rate)

        for age in range(len(chain) - 2):
            faces = [face for face in ours[age : age + 3] if face]
            if len(faces) == 3 and len({face["id"] for face in faces}) == 1:
                theirs = [face for _, face in chain[age : age + 3]]
                boxes = [[face["box"] for face in each] for each in (faces, theirs)]
                bends += np.abs(np.diff(boxes, 2, axis=1)).sum(axis=(1, 2))

    return Verdict(sure, kept, wait, float(bends[0] / bends[1]) if bends[1] else None)


def newcomers(sizes: Sequence[int], seed: int, width: int = 640, height: int = 480) -> list[Actor]:
    """One after another, each for 0.6 s, anywhere."""
    random = np.random.default_rng(seed)
    actors = []
    for index, size in enumerate(sizes):
        x, y = (random.uniform(size / 2, side - size / 2) for side in (width, height))
        begin = 0.2 + 0.47 * index
        head = str(random.choice(list(HEADS)))
        actors.append(Actor(head, stand((x, y, size), begin, begin + 0.6), has_body=False))
    return actors


def crowd(count: int) -> list[Actor]:
    places = [(70 + 100 * (n % 6), 70 + 110 * (n // 6), 36 + 7 * (n % 4)) for n in range(count)]
    return [
        Actor(f"s{n + 1}", sway(*place, reach=0.1 * (n % 5)), has_body=False)
        for n, place in enumerate(places)
    ]


ONE = Actor("astronaut", sway(300, 150, 90))
CROSSING = (
    Actor("astronaut", walk((120, 150, 80), (520, 150, 80), 0, 3)),
    Actor("hopper", walk((520, 155, 90), (120, 155, 90), 0, 3)),
)

CLIPS = {
    "still, noisy": Clip(seconds=10, noise=6),
    "exposure drifts": Clip(seconds=5, gain=lambda time: 1 + 0.25 * math.sin(time)),
    "one person": Clip([ONE], seconds=5),
    "one walks by": Clip([Actor("s4", walk((-50, 170, 70), (700, 140, 110), 0.3, 3.3, 0))], 4.5),
    "one comes close": Clip([Actor("hopper", walk((200, 120, 30), (340, 230, 330), 0, 4))], 4),
    "one darts about": Clip(
        [Actor("s7", lambda t: (320 + 220 * math.sin(4 * t), 200 + 60 * math.sin(6 * t), 70))]
    ),
    "behind a pillar": Clip(CROSSING[:1], pillar=(290, 350)),
    "two cross": Clip(CROSSING),
    "two cross, 10 a second": Clip(CROSSING, rate=10),
    "newcomers": Clip(newcomers([24, 200, 32, 64, 20, 120, 44, 300], 1), seconds=4.2),
    "newcomers beside one": Clip([ONE, *newcomers([40, 24, 70, 30, 22, 50], 2)], seconds=3.3),
    "camera pans": Clip([ONE], seconds=2, pan=lambda time: 120 * math.sin(2 * time)),
    "crowd of 18": Clip(crowd(18), seconds=2),
}
