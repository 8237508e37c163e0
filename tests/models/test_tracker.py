"""The tracker through its API, on clips that are composed from the corpus's photos."""

import dataclasses
import math

import numpy as np
import pytest

from support.frames import FORMATS, ORIENTATIONS, frame_of, load
from support.programs import run
from tools.dev.bench import clips
from tools.dev.bench.clips import Actor, Clip, stand, sway, walk

from apunn import Context, Detector, Embedder, Error, Face, Frame, Gallery, Model, Tracker, overlap

YUNET = "yunet_2023mar.onnx"
FAMILIES = [YUNET, "mtcnn", "ultraface_rfb_320.onnx"]
SMALL = (320, 240)
VISIT = Clip([Actor("astronaut", walk((90, 90, 60), (200, 100, 70), 0.3, 1.1, 0))], 2.6, 10, SMALL)


@pytest.fixture(scope="module")
def context():
    with Context(backend="cpu", threads=1) as context:
        yield context


@pytest.fixture
def tracker(context, corpus):
    return Tracker(corpus / "models" / YUNET, context)


def frames_of(corpus, clip):
    return [Frame(pixels, "i420", *clip.size, range="full") for pixels in clip.frames(corpus)]


def play(tracker, frames, clock, **options):
    """Gives the command's lines, and checks what holds for every clip."""
    lines, there, gone = [], set(), set()
    for index, frame in enumerate(frames):
        faces = tracker.track(frame, clock(index), **options)
        arrived, left = [each.id for each in faces if each.arrived], tracker.left()
        assert not set(arrived) & (there | gone) and set(left) <= there
        there, gone = (there | set(arrived)) - set(left), gone | set(left)
        assert len({each.id for each in faces} & there) == len(faces)

        faces = [
            {"id": each.id, "best": each.best_view, **Face(*each[1:6])._asdict()} for each in faces
        ]
        lines.append({"frame": index, "arrived": arrived, "left": left, "faces": faces})
    return lines


@pytest.fixture
def track(tracker, corpus):
    def track(clip, **options):
        return play(tracker, frames_of(corpus, clip), lambda index: index / clip.rate, **options)

    return track


def events(lines, kind):
    return [(line["frame"], id) for line in lines for id in line[kind]]


def runs_of(tracker):
    return tracker.runners()[0].counters().runs


@pytest.mark.parametrize("family", FAMILIES)
def test_two_who_cross_keep_their_ids_and_detects_faces_with_less_jitter(context, corpus, family):
    first = Actor("astronaut", walk((50, 90, 60), (270, 90, 60), 0, 2), has_body=False)
    second = Actor("hopper", walk((270, 95, 64), (50, 95, 64), 0, 2))
    clip = Clip([first, second], 2, 20, SMALL)
    frames, model = frames_of(corpus, clip), corpus / "models" / family

    detector = Detector(model, context)
    detected = [{"faces": [face._asdict() for face in detector.detect(each)]} for each in frames]
    lines = play(Tracker(model, context), frames, lambda index: index / clip.rate)
    verdict = clips.judge(detected, lines, clip.rate)

    assert sorted(map(sorted, clip.ids(lines))) == [[1], [2]] and not events(lines, "left")
    assert verdict.sure > 30 and verdict.kept >= 0.98 * verdict.sure
    assert verdict.jitter <= 0.5


def test_a_pattern_on_a_shirt_makes_no_second_person(apunn, corpus, tmp_path):
    video = clips.decode(corpus / "video/one_person_again.mkv", tmp_path / "clip.y4m")
    text = apunn("track", "-m", corpus / "models" / YUNET, video).stdout
    assert text.count("arrived") == 1 and text.count(": 1 face") == text.count("frame") - 1


@pytest.mark.parametrize("rate", [10, 30])
def test_a_newcomer_of_any_size_arrives_within_three_tenths_of_a_second(track, rate):
    places = [(30, 30, 40), (330, 250, 300), (610, 450, 44), (560, 80, 110)]
    actors = [
        Actor("astronaut", stand(place, 0.2 + 0.4 * n, 0.6 + 0.4 * n), has_body=False)
        for n, place in enumerate(places)
    ]
    arrivals = events(track(Clip(actors, 1.8, rate)), "arrived")

    assert [id for _, id in arrivals] == [1, 2, 3, 4]
    assert all(0 < frame / rate - 0.2 - 0.4 * (id - 1) <= 0.301 for frame, id in arrivals)


def test_a_face_behind_a_pillar_keeps_its_id_and_then_leaves_once(track):
    actor = Actor("astronaut", walk((50, 90, 60), (270, 90, 60), 0, 2, 0))
    lines = track(Clip([actor], 3.3, 20, SMALL, pillar=(135, 185)))

    assert events(lines, "arrived") == [(1, 1)]
    assert not lines[20]["faces"] and lines[38]["faces"]
    assert events(lines, "left") in ([(60, 1)], [(61, 1)])


def test_a_find_that_lasts_one_frame_makes_no_track(track):
    flashes = Actor("astronaut", lambda time: (160, 100, 80) if round(time * 5) % 2 else None)
    assert not events(track(Clip([flashes], 2, 5, SMALL)), "arrived")


@pytest.mark.parametrize("gain", [lambda _: 1, lambda time: 1 + 0.2 * math.sin(time)])
def test_noise_and_exposure_are_no_change(track, tracker, gain):
    lines = track(Clip(seconds=1.5, size=SMALL, noise=8, gain=gain, backdrop="noface_cat.png"))
    assert runs_of(tracker) == 1 and not events(lines, "arrived")


def test_a_moving_camera_gets_full_scans_and_makes_no_false_track(track, tracker):
    lines = track(Clip(seconds=0.5, size=SMALL, pan=lambda t: 200 * t, backdrop="noface_cat.png"))
    assert runs_of(tracker) == len(lines) and not events(lines, "arrived")


def test_the_sweep_finds_a_face_that_came_without_a_change(tracker, corpus):
    """The tracker watches only the green of an RGB frame."""
    with_face = load(corpus / "images/astronaut.png", (384, 384))
    with_face[..., 1] = 110
    frames = [Frame(np.full_like(with_face, 110)), *[Frame(with_face)] * 110]

    ((frame, _),) = events(play(tracker, frames, lambda index: index / 10), "arrived")
    assert frame > 5


def test_size_limits_have_hysteresis(track):
    sizes = [60] * 5 + [*range(60, 100, 4)] + [*range(100, 44, -2)]
    actor = Actor("astronaut", lambda time: (160, 110, sizes[round(time * 10)]))
    lines = track(Clip([actor], len(sizes) / 10, 10, SMALL), min_face=80)
    seen = [max(face["box"][2:]) for line in lines for face in line["faces"]]

    assert len(events(lines, "arrived")) == 1 and not lines[-1]["faces"]
    assert seen[0] >= 76 and 60 < seen[-1] < 76


def test_with_max_faces_a_newcomer_waits_for_a_place(track):
    first = Actor("astronaut", stand((80, 90, 70), 0, 1))
    lines = track(
        Clip([first, Actor("hopper", stand((230, 90, 70), 0.3))], 3, 10, SMALL), max_faces=1
    )
    ((freed, _),) = events(lines, "left")
    assert events(lines, "arrived") == [(1, 1), (freed + 2, 2)]


def test_the_best_view_is_told_a_few_times_as_someone_comes_closer(track):
    lines = track(
        Clip([Actor("hopper", walk((160, 110, 40), (160, 110, 130), 0, 2))], 2, 20, SMALL)
    )
    faces = [face for line in lines for face in line["faces"]]
    best = [face["quality"] for face in faces if face["best"]]

    assert faces[0]["best"] and 3 <= len(best) <= 12 and best == sorted(best)
    assert best[-1] > max(face["quality"] for face in faces) - 0.05


CLOCKS = {
    "stands": lambda index: 5.0,
    "runs back": lambda index: -index,
    "is not a number": lambda index: math.nan,
    "is infinite": lambda index: math.inf if index % 2 else -math.inf,
    "jumps ahead": lambda index: index / 30 + 1e9 * (index // 20),
    "jumps back": lambda index: index / 30 - 1e9 * (index // 20),
    "ticks in seconds": lambda index: index // 30,
}


@pytest.fixture(scope="module")
def stay(corpus):
    route = sway(160, 100, 70)
    actor = Actor("astronaut", lambda time: route(time) if 0.2 <= time < 1.5 else None)
    return frames_of(corpus, Clip([actor], 2.7, size=SMALL))


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_bad_clock_does_no_harm(tracker, stay, clock):
    lines = play(tracker, stay, CLOCKS[clock])
    ((arrival, _),), ((departure, _),) = events(lines, "arrived"), events(lines, "left")

    assert arrival <= 15 and 73 <= departure <= 76
    assert all(line["faces"] for line in lines[arrival:45])


def test_trackers_that_share_a_context_are_independent(context, corpus, stay):
    first, second, alone = (Tracker(corpus / "models" / YUNET, context) for _ in range(3))
    for index, frame in enumerate(stay[:30]):
        second.track(stay[40 - index], index / 30)
        assert first.track(frame, index / 30) == alone.track(frame, index / 30)
    assert first.faces() and second.faces()


LAYOUTS = [
    *({"format": format, "padding": 5} for format in FORMATS),
    *({"rotation": rotation, "mirror": mirror} for rotation, mirror in ORIENTATIONS[1:]),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_format_and_orientation_shows_a_change(context, tracker, corpus, layout):
    empty = np.full((250, 330, 3), 90, np.uint8)
    scene = empty.copy()
    scene[-100:, -90:] = load(corpus / "images/astronaut.png", (256, 256))[10:110, 70:160]
    frames = [frame_of(empty, **layout), *[frame_of(scene, **layout)] * 4]

    (face,) = play(tracker, frames, lambda index: index / 10)[-1]["faces"]
    (expected,) = Detector(corpus / "models" / YUNET, context).detect(frames[-1])
    assert overlap(face["box"], expected.box) > 0.75
    assert np.allclose(face["landmarks"], expected.landmarks, atol=4)
    assert face["quality"] == pytest.approx(expected.quality, abs=0.15)


def test_only_the_region_is_watched_and_another_geometry_starts_afresh(tracker, corpus):
    rgb = load(corpus / "images/astronaut.png", (256, 256))
    frames = [Frame(rgb, region=(50, 10, 150, 130))] * 3 + [
        Frame(rgb, region=(0, 120, 256, 136))
    ] * 3
    lines = play(tracker, [*frames, *[Frame(rgb)] * 2], lambda index: index / 30)

    assert events(lines, "arrived") == [(1, 1), (7, 2)] and events(lines, "left") == [(3, 1)]
    assert overlap(lines[2]["faces"][0]["box"], lines[7]["faces"][0]["box"]) > 0.8

    tracker.reset()
    assert tracker.track(rgb, 0) == [] and tracker.left() == [2]


@pytest.mark.parametrize("family", FAMILIES)
def test_frames_of_odd_sizes_are_tracked(context, corpus, family):
    tracker, random = Tracker(corpus / "models" / family, context), np.random.default_rng(0)
    for height, width in [(1, 1), (7, 300), (300, 9), (17, 23)]:
        for index in range(3):
            assert not tracker.track(random.integers(0, 256, (height, width, 3), np.uint8), index)


@pytest.mark.parametrize("bad", [{"patience": -1}, {"threshold": 2}, {"min_face": math.nan}])
def test_a_refused_frame_loses_no_departure(tracker, stay, bad):
    play(tracker, stay[:20], lambda index: index / 30)
    tracker.reset()
    with pytest.raises(Error, match=next(iter(bad))):
        tracker.track(stay[0], 0, **bad)

    assert tracker.faces() == tracker.left() == []
    tracker.track(stay[0], 0)
    assert tracker.left() == [1]


def test_a_steady_frame_allocates_nothing_and_a_failure_loses_nothing(build, corpus):
    clip = dataclasses.replace(VISIT, size=(256, 160))
    frames = list(clip.frames(corpus))
    program = [build / "tests/models/tracker_memory", corpus / "models" / YUNET]
    run(*program, *clip.size, len(frames), input=np.concatenate(frames).tobytes())


def test_a_name_is_given_once_checked_again_and_not_passed_on(context, tracker, corpus):
    embedder = Embedder(Model(corpus / "faces/mobileface_v2.onnx"), context)
    detector = Detector(corpus / "models" / YUNET, context)
    photos = [load(corpus / "images" / name) for name in ("astronaut.png", "grace_hopper.jpg")]
    vectors = [embedder.embed(rgb, detector.detect(rgb)[0].landmarks) for rgb in photos]
    gallery = Gallery(vectors, [4, 7])

    turns = [("astronaut", 0, 2.5), ("s3", 2.5, 3), ("hopper", 3, 3.5)]
    clip = Clip(
        [Actor(head, stand((160, 100, 100), *span)) for head, *span in turns], 3.5, 10, SMALL
    )
    faces, runs = [], []
    for index, frame in enumerate(frames_of(corpus, clip)):
        tracker.track(frame, index / 10)
        faces += tracker.identify(frame, embedder, gallery)
        runs.append(embedder.runner().counters().runs)

    assert [face.person for face in faces] == [4] * 24 + [None] * 5 + [7] * 5
    assert [face.person for face in faces if face.recognized] == [4, 7]
    assert runs[24] - runs[0] == 3
