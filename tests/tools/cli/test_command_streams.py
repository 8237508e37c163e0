"""Motion JPEG, padded raw frames, and pixels that are not square."""

import json
import resource
import select
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

from support.command import COMMAND, assert_same_faces, complaint, lines
from support.photo_forms import (
    MOTION_JPEG,
    WITH_MORE_BEHIND,
    noisy,
    pattern,
    saved,
    with_jpeg_segment,
    without_huffman_tables,
)
from support.programs import require, run

COLOURS = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
FRAMES = [saved(Image.new("RGB", (32, 24), colour), "JPEG") for colour in COLOURS]
NO_FACES = ["--native", "--threshold", 1, "--max-face", 0.001]


@pytest.mark.parametrize("form", MOTION_JPEG)
@pytest.mark.parametrize("name", ["-", "clip"])
def test_motion_jpeg_gives_every_frame(detect, tmp_path, form, name):
    stream = MOTION_JPEG[form]([without_huffman_tables(frame) for frame in FRAMES])
    (tmp_path / "clip").write_bytes(stream)

    result = detect(*NO_FACES, "--draw", "out", name, input=stream)
    assert [line["frame"] for line in lines(result)] == [0, 1, 2]
    drawn = [Image.open(path).getpixel((9, 9)) for path in sorted((tmp_path / "out").iterdir())]
    np.testing.assert_allclose(drawn, COLOURS, atol=4)


def test_motion_jpeg_is_found_under_any_name_and_may_change_size(detect, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"".join(FRAMES[:2]))
    (tmp_path / "b.mjpeg").write_bytes(FRAMES[0] + saved(pattern(), "JPEG"))

    found = [(line["image"], line["frame"], line["width"]) for line in lines(detect("."))]
    assert found == [
        ("./a.jpg", 0, 32),
        ("./a.jpg", 1, 32),
        ("./b.mjpeg", 0, 32),
        ("./b.mjpeg", 1, 37),
    ]


@pytest.mark.parametrize("form", WITH_MORE_BEHIND)
def test_a_phones_photo_is_one_picture(detect, tmp_path, form):
    photo = WITH_MORE_BEHIND[form](pattern())
    (tmp_path / "a.jpg").write_bytes(photo)

    found = lines(detect("a.jpg", "-", input=photo))
    assert [(line["width"], "frame" in line) for line in found] == [(37, False)] * 2
    assert [line["frame"] for line in lines(detect("-", input=photo * 3))] == [0, 1, 2]


def test_a_cameras_unannounced_pictures_are_no_frames(detect, tmp_path):
    (tmp_path / "preview.JPG").write_bytes(saved(pattern(), "JPEG") + bytes(9) + FRAMES[0])
    (tmp_path / "original.jpg").write_bytes(FRAMES[0] + b"\0\0\xb1\x0aDualShot_1" + FRAMES[1])
    assert ["frame" in line for line in lines(detect("."))] == [False, False]


def test_unannounced_previews_on_standard_input_are_no_frames(detect):
    photo, larger = saved(pattern(), "JPEG"), saved(noisy(), "JPEG")

    def frames(*parts):
        return [
            (line["width"], line.get("frame")) for line in lines(detect("-", input=b"".join(parts)))
        ]

    assert frames(photo, FRAMES[0]) == frames(photo, bytes(9), FRAMES[0], larger) == [(37, None)]
    assert frames(photo, *FRAMES[:2]) == [(37, 0), (32, 1), (32, 2)]
    assert frames(photo, FRAMES[0], photo) == [(37, 0), (32, 1), (37, 2)]


def test_a_picture_that_has_lost_its_companions_takes_no_frame_for_one(detect):
    mpo = WITH_MORE_BEHIND["mpo"](pattern())
    first = mpo[: mpo.index(b"\xff\xd9\xff\xd8") + 2]
    assert [line["frame"] for line in lines(detect("-", input=first * 4))] == [0, 1, 2, 3]


def test_a_photo_from_a_slow_writer_is_no_video(arguments):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([COMMAND, *arguments, "-"], bufsize=0, **pipes) as command:
        command.stdin.write(FRAMES[0])
        time.sleep(1)
        assert "frame" not in json.loads(command.communicate()[0])


def test_a_damaged_frame_does_not_end_the_stream(detect):
    frame = saved(noisy(), "JPEG")
    stream = frame + frame[:-500] + frame + frame[:-500]

    result = detect("-", input=stream, status=1)
    assert ["error" in line for line in lines(result)] == [False, True, False, True]
    assert "standard input: frame 1: the file ends" in result.stderr
    lenient = lines(detect("--allow-damaged", "-", input=stream))
    assert ["warning" in line for line in lenient] == [False, True, False, True]


@pytest.mark.parametrize("form", ["plain", "multipart"])
def test_a_live_frame_is_answered_before_the_next(arguments, form):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([COMMAND, *arguments, "-"], **pipes) as camera:
        for index in range(5):
            camera.stdin.write(MOTION_JPEG[form](FRAMES[:1]))
            camera.stdin.flush()
            assert select.select([camera.stdout], [], [], 60)[0]
            assert json.loads(camera.stdout.readline())["frame"] == index


def test_a_stream_longer_than_the_memory_is_read(detect):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (24 << 20, 24 << 20))

    bulky = FRAMES[0]
    for _ in range(16):
        bulky = with_jpeg_segment(bulky, 0xFE, bytes(65000))
    endless = FRAMES[0][:-2] + bytes(32 << 20)

    stream = bulky * 32 + endless + FRAMES[0] + bytes(32 << 20) + FRAMES[0]
    result = detect("--threads", 1, "-", input=stream, preexec_fn=limit_memory)
    assert [line["frame"] for line in lines(result)] == list(range(35))


def test_motion_jpeg_from_ffmpeg(detect, tmp_path):
    require("ffmpeg")
    words = ["-v", "error", "-f", "lavfi", "-i", "testsrc=s=64x48:r=4:d=1"]
    run("ffmpeg", *words, "-f", "mjpeg", "a", "-f", "mpjpeg", "b", cwd=tmp_path, input=b"")
    assert [line["frame"] for line in lines(detect("a", "b"))] == [0, 1, 2, 3] * 2


# For a frame of 21 by 9: each plane's bytes a row, its rows, and its share of the stride.
PLANES = {
    "i420": [(21, 9, 1), (11, 5, 0.5), (11, 5, 0.5)],
    "i422": [(21, 9, 1), (11, 9, 0.5), (11, 9, 0.5)],
    "nv12": [(21, 9, 1), (22, 5, 1)],
    "yuyv": [(44, 9, 1)],
    "rgb": [(63, 9, 1)],
    "grey": [(21, 9, 1)],
}


@pytest.mark.parametrize("format", PLANES)
def test_padded_rows_give_the_same_frames(detect, tmp_path, format):
    random = np.random.default_rng(0)
    tight = padded = b""
    for length, rows, share in PLANES[format] * 2:
        plane = random.integers(0, 256, (rows, int(64 * share)), np.uint8)
        tight += plane[:, :length].tobytes()
        padded += plane.tobytes()

    raw = [*NO_FACES, "--size", "21x9", "--format", format, "-"]
    detect(*raw, "--draw", "tight", input=tight)
    assert len(lines(detect(*raw, "--draw", "padded", "--stride", 64, input=padded))) == 2
    for path in (tmp_path / "tight").iterdir():
        assert path.read_bytes() == (tmp_path / "padded" / path.name).read_bytes()

    cause = f"a row takes {PLANES[format][0][0]} bytes"
    assert cause in complaint(detect(*raw, "--stride", 20, input=padded, status=1))


def test_stride_needs_raw_video(detect):
    assert "--size" in complaint(detect("--stride", 64, "-", status=2))


def test_the_pixel_aspect_reaches_the_detector(apunn, corpus, tmp_path):
    photo = Image.open(corpus / "images/apollo11_crew.jpg").crop((90, 50, 492, 282)).convert("L")
    narrow = photo.resize((photo.width // 3, photo.height))
    header = f"YUV4MPEG2 W{narrow.width} H{narrow.height} A3:1 Cmono XCOLORRANGE=FULL\nFRAME\n"
    (tmp_path / "y4m").write_bytes(header.encode() + narrow.tobytes())
    require("ffmpeg")
    run(
        "ffmpeg",
        "-v",
        "error",
        "-i",
        "y4m",
        "-q:v",
        1,
        "-f",
        "mjpeg",
        "jpeg",
        cwd=tmp_path,
        input=b"",
    )
    files = {
        "whole": saved(photo, "PNG"),
        "tiff": saved(narrow, "TIFF", dpi=(100, 300)),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)

    words = ["detect", "--json", "--backend", "cpu", "-m", corpus / "models/yunet_2023mar.onnx"]
    expected, *found = lines(apunn(*words, *files, "y4m", "jpeg", cwd=tmp_path))
    expected["width"] = narrow.width
    for face in expected["faces"]:
        face["box"] = np.divide(face["box"], [3, 1, 3, 1])

    assert (len(expected["faces"]), len(found)) == (3, 3)
    for line in found:
        assert_same_faces(line, expected, 0.8)


def test_densities_that_could_mean_either_shape_are_ignored(apunn, corpus, tmp_path):
    require("ffmpeg")
    for name, aspect in {"square": 1, "wide": 3}.items():
        words = ["-v", "error", "-i", corpus / "images/astronaut.png"]
        output = ["-vf", f"scale=128:128,setsar={aspect}", "-bitexact"]
        run(
            "ffmpeg",
            *words,
            *output,
            f"{name}.png",
            *output,
            f"{name}.jpg",
            cwd=tmp_path,
            input=b"",
        )

    words = ["detect", "--json", "--backend", "cpu", "-m", corpus / "models/yunet_2023mar.onnx"]
    faces = [line["faces"] for line in lines(apunn(*words, tmp_path))]
    assert len(faces) == 4 and all(faces)
    assert faces[:2] == faces[2:]
