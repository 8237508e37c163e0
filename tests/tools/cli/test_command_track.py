"""track, --known, classify --faces, --live, and what --draw writes for them."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageFilter

from support import photo_forms
from support.command import COMMAND, complaint, lines
from support.programs import require, run
from tools.dev.bench.clips import Actor, Clip, stand

SIZE = (320, 240)


@pytest.fixture(scope="module")
def yunet(corpus):
    return corpus / "models/yunet_2023mar.onnx"


@pytest.fixture(scope="module")
def embedder(corpus):
    return corpus / "faces/mobileface_v2.onnx"


@pytest.fixture(scope="module")
def video(corpus, tmp_path_factory):
    actors = [Actor("astronaut", stand((90, 100, 90), 0, 1)), Actor("s3", stand((230, 100, 90)))]
    return Clip(actors, 2.4, 10, SIZE).write(corpus, tmp_path_factory.mktemp("video") / "clip.y4m")


@pytest.fixture
def track(apunn, yunet):
    return lambda *words, **options: apunn("track", "-m", yunet, "--threads", 1, *words, **options)


def frames_with(results, key):
    return [line["frame"] for line in results if line[key]]


def test_each_frame_has_a_line_with_its_events(track, video):
    results = lines(track("--json", video))
    assert [line["frame"] for line in results] == list(range(24))
    assert set(results[1]) == {"image", "frame", "width", "height", "arrived", "left", "faces"}
    assert sorted(results[1]["arrived"]) == sorted(face["id"] for face in results[1]["faces"])
    assert frames_with(results, "arrived") == [1] and frames_with(results, "left") in ([19], [20])

    face = results[1]["faces"][0]
    assert set(face) == {"id", "box", "score", "landmarks", "pose", "quality", "best_view"}
    assert set(face["pose"]) == {"yaw", "pitch", "roll"} and 0.5 < face["quality"] <= 1

    text = track(video).stdout
    assert text.count(" arrived") == 2 and text.count(" left") == 1


def test_the_rate_is_the_videos_own_or_else_that_of_fps(track, video):
    assert frames_with(lines(track("--json", "--fps", 4, video)), "left")[0] >= 19
    unstated = video.read_bytes().replace(b" F10:1", b"", 1)
    assert frames_with(lines(track("--json", "--fps", "9/2", "-", input=unstated)), "left") == [14]
    assert frames_with(lines(track("--json", "--patience", 0.25, video)), "left") == [12]


def test_a_second_video_starts_afresh_and_photos_are_frames(track, video, corpus):
    results = lines(track("--json", video, video))
    assert sorted(id for line in results for id in line["arrived"]) == [1, 2, 3, 4]
    assert len(results[24]["left"]) == 1

    results = lines(track("--json", *[corpus / "people/s1/1.pgm"] * 3))
    assert [(line["frame"], line["arrived"]) for line in results] == [(0, []), (1, [1]), (2, [])]


def test_rotate_auto_finds_a_cameras_turn(track, corpus, tmp_path):
    with Image.open(corpus / "images/astronaut.png") as photo:
        photo.reduce(2).rotate(90).save(tmp_path / "side.png")
    results = lines(track("--json", "--rotate", "auto", *[tmp_path / "side.png"] * 3))
    assert [(line["rotation"], len(line["faces"])) for line in results] == [(90, 0), *[(90, 1)] * 2]


def test_track_names_the_known_and_not_a_stranger(track, video, corpus, embedder, tmp_path):
    shutil.copy(corpus / "images/astronaut.png", tmp_path / 'Eileen "É".png')
    shutil.copy(corpus / "images/noface_plane.jpg", tmp_path)
    (tmp_path / "notes.txt").write_text("no photo")
    result = track("--json", "--embedder", embedder, "--known", tmp_path, video)

    faces = sorted(lines(result)[5]["faces"], key=lambda face: face["box"])
    assert [face["name"] for face in faces] == ['Eileen "É"', None]
    assert faces[0]["similarity"] > 0.7 > 0.4 > faces[1]["similarity"]
    assert "noface_plane.jpg: left out, since it shows no face" in result.stderr


def test_three_photos_each_name_the_others(apunn, corpus, yunet, embedder, tmp_path):
    for person in range(1, 16):
        (tmp_path / f"s{person}").mkdir()
        for photo in (1, 2, 3):
            shutil.copy(corpus / f"people/s{person}/{photo}.pgm", tmp_path / f"s{person}")

    photos = [corpus / f"people/s{person}/{n}.pgm" for person in range(1, 21) for n in (5, 7, 9)]
    words = ["embed", "-m", embedder, "--detector", yunet, "--json", "--known", tmp_path]
    names = [line["faces"][0]["name"] for line in lines(apunn(*words, *photos))]

    right = sum(name == photo.parent.name for name, photo in zip(names, photos, strict=True))
    assert right >= 0.95 * 45 and right == sum(name is not None for name in names)


def test_a_poor_view_has_no_name_however_similar(apunn, corpus, yunet, embedder, tmp_path):
    with Image.open(corpus / "people/s1/1.pgm") as photo:
        photo.filter(ImageFilter.GaussianBlur(4)).save(tmp_path / "blur.png")
    words = ["embed", "-m", embedder, "--detector", yunet, "--json", tmp_path / "blur.png"]

    def name(*options):
        return lines(apunn(*words, "--known", *options))[0]["faces"][0]["name"]

    assert name(corpus / "people/s1", "--match-threshold", 0, "--match-margin", 0) is None
    assert name(tmp_path, "--min-quality", 0) == "blur"
    assert "no photo there has a good face" in apunn(*words, "--known", tmp_path, status=1).stderr
    assert "takes a folder" in complaint(apunn(*words, "--known", yunet, status=1))


def test_the_template_changes_the_embedding(apunn, corpus, yunet, embedder):
    def vector(*options):
        words = ["embed", "-m", embedder, "--detector", yunet, "--json", *options]
        return np.array(
            lines(apunn(*words, corpus / "people/s1/1.pgm"))[0]["faces"][0]["embedding"]
        )

    usual = vector()
    arcfaces = "38.2946,51.6963,73.5318,51.5014,56.0252,71.7366,41.5493,92.3655,70.7299,92.2041"
    assert (
        vector("--template", arcfaces) @ usual > 0.9999 > 0.9 > vector("--template", "dlib") @ usual
    )


def test_classify_faces_gives_each_face_its_classes(apunn, corpus, yunet, network_file):
    def faces(*options):
        words = ["classify", "-m", network_file("cifar10"), "--faces", "--detector", yunet]
        photo = corpus / "images/apollo11_crew.jpg"
        return lines(apunn(*words, "--top", 2, "--json", *options, photo))[0]["faces"]

    usual, wide = faces(), faces("--margin", 1)
    assert [len(face["classes"]) for face in usual] == [2, 2, 2]
    assert [face["box"] for face in usual] == [face["box"] for face in wide]
    assert len({json.dumps(face["classes"]) for face in usual + wide}) == 6


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("track --known people clip.y4m", "both --embedder and --known"),
        ("track --json --draw - clip.y4m", "both write to standard output"),
        ("track --fps 0 clip.y4m", "frames a second"),
        ("embed -m m --template 1,2,3 a.jpg", "five points"),
        ("classify -m m --margin 0.3 a.jpg", "are for --faces"),
        ("classify -m m --faces --crop 1 a.jpg", "--faces takes --margin"),
    ],
)
def test_wrong_usage_names_its_cause(apunn, line, cause):
    assert cause in complaint(apunn(*line.split(), status=2))


def test_draw_writes_y4m_that_ffmpeg_reads_with_labels(track, video, tmp_path):
    require("ffmpeg")
    drawn = track("--draw", "-", video).stdout.encode(errors="surrogateescape")
    assert drawn.startswith(b"YUV4MPEG2 W320 H240 F10:1 ")

    def decoded(data):
        words = ["ffmpeg", "-v", "error", "-i", "-", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"]
        pixels = run(*words, input=data).stdout.encode(errors="surrogateescape")
        return np.frombuffer(pixels, np.uint8).reshape(24, 240, 320, 3).astype(int)

    ours, original = decoded(drawn), decoded(video.read_bytes())
    assert np.abs(ours[0] - original[0]).mean() < 2

    for face in lines(track("--json", video))[5]["faces"]:
        x, y = map(round, face["box"][:2])
        label = ours[5, y - 10 : y - 2, x + 2 : x + 30]
        assert np.median(label[..., 1] - label[..., 0]) > 100
        assert 0.1 < np.mean(label[..., 1] < 150) < 0.5


@pytest.mark.parametrize("container", ["raw", "jpeg"])
def test_live_drops_what_comes_while_it_is_busy_and_counts_it(arguments, container):
    """Its reader is what keeps it busy here, by not reading until all has been sent."""
    picture = photo_forms.pattern().convert("RGB").resize((128, 96))
    words = ["--size", "128x96", "--format", "rgb"] if container == "raw" else []
    frame = picture.tobytes() if words else photo_forms.saved(picture, "JPEG")

    command = [COMMAND, *arguments, *words, "--threshold", "0", "--nms", "1", "--live", "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(frame * 1000)
        output, messages = process.communicate(timeout=120)

    results = [json.loads(line) for line in output.splitlines()]
    numbers = [line["frame"] for line in results]
    assert process.returncode == 0 and numbers[-1] == 999 and len(results) < 500
    assert [line["dropped"] for line in results] == (np.diff([-1, *numbers]) - 1).tolist()
    assert f"dropped {1000 - len(results)} of 1000 frames" in messages.decode()


def test_live_drops_nothing_of_a_slow_camera_and_ends_with_its_reader(arguments):
    command = [COMMAND, *arguments, "--size", "64x48", "--format", "grey", "--live", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for index in range(4):
            if index == 3:
                process.stdout.close()
            process.stdin.write(bytes(64 * 48))
            process.stdin.flush()
            assert index == 3 or json.loads(process.stdout.readline())["dropped"] == 0
        assert process.wait(timeout=60) == 0
