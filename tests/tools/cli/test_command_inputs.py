"""Folders, names, --draw, video, and the ways to stop."""

import contextlib
import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image

from support.command import COMMAND, assert_same_faces, complaint, lines
from support.photo_forms import oriented, pattern, saved
from support.programs import require

PHOTO = saved(pattern(), "PNG")
Y4M_HEADER = b"YUV4MPEG2 W32 H32 F25:1 C420jpeg\n"
Y4M_FRAME = b"FRAME\n" + bytes(32 * 48)


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def names(result):
    return [line["image"] for line in lines(result)]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_folder_is_read_in_byte_order(detect, tmp_path, threads):
    order = ["in/10", "in/9", "in/B.png", "in/a.png", "in/a/z.png", "in/b.png", "in/é.png"]
    sizes = {name: 300 - 40 * index for index, name in enumerate(order)}
    fill(tmp_path, {name: saved(pattern(size, 9), "PNG") for name, size in sizes.items()})
    fill(tmp_path, {"in/notes.txt": b"You", "in/._a.png": b"\0\5\x16\7"})
    (tmp_path / "in/a/loop").symlink_to("..")
    os.mkfifo(tmp_path / "in/pipe")

    deep = detect("--recursive", "in/", "--threads", threads)
    assert [(line["image"], line["width"]) for line in lines(deep)] == list(sizes.items())
    assert "skipped 3 files" in complaint(deep)

    flat = detect("in", "--threads", threads)
    assert names(flat) == [name for name in order if name.count("/") == 1]
    assert "--recursive" in flat.stderr


def test_a_bad_photo_does_not_stop_the_others(detect, tmp_path):
    fill(tmp_path, {"a.png": PHOTO[:99], "b.heic": b"\0\0\0\x18ftypheic", "c.jpg": b"", "d": PHOTO})
    result = detect(".", "gone", "d", status=1)

    assert names(result) == ["./a.png", "./b.heic", "./c.jpg", "./d", "gone", "d"]
    assert ["faces" in line for line in lines(result)] == [False, False, False, True, False, True]
    errors = [f"apunn: {line['error']}" for line in lines(result) if "error" in line]
    assert result.stderr.splitlines() == errors


def test_any_name_stays_valid_json(detect, tmp_path):
    valid = ['"quoted" \\ %s.png', "two\nlines\t\x01", "-dash", "顔 😀", "null"]
    invalid = [b"latin\xe9.png", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80"]
    fill(tmp_path, {os.fsdecode(name): PHOTO for name in valid + invalid})

    expected = valid + [name.decode(errors="replace") for name in invalid]
    assert names(detect("--", *valid, *invalid)) == expected
    assert "no?such" in complaint(detect("no\nsuch", status=1))


def test_draw_never_overwrites_an_input(detect, tmp_path):
    fill(tmp_path, {"in/a.png": PHOTO, "in/b.png": PHOTO})
    (tmp_path / "soft.png").symlink_to("in/a.png")
    os.link(tmp_path / "in/a.png", tmp_path / "hard.png")

    for target in ("in/a.png", "./in/../in/a.png", "soft.png", "hard.png"):
        assert "will not overwrite" in complaint(detect("--draw", target, "in/a.png", status=2))
    detect("--draw", "new/../in/a.png", "in/a.png", status=1)
    with open(tmp_path / "in/a.png") as redirected:
        detect("--draw", "in/a.png", "-", stdin=redirected, status=2)
    assert detect("--draw", "in", "in", status=1).stderr.count("will not overwrite") == 2
    assert [path.read_bytes() for path in (tmp_path / "in").iterdir()] == [PHOTO, PHOTO]


def test_draw_gives_each_input_a_file_of_its_own(detect, tmp_path):
    fill(tmp_path, dict.fromkeys(["x/a.jpg", "y/a.jpg", "y/a.webp", "y/deep/a.bmp"], PHOTO))
    detect("--draw", "out", "--recursive", "x", "y")

    out = tmp_path / "out"
    formats = {str(path.relative_to(out)): Image.open(path).format for path in out.rglob("*.*")}
    assert formats == {"a.jpg": "JPEG", "a-2.jpg": "JPEG", "a.webp.png": "PNG", "deep/a.bmp": "BMP"}


def test_rotate_and_mirror_follow_the_files_own_orientation(detect, tmp_path):
    fill(tmp_path, {"a": oriented(pattern(), 5, "PNG")})
    detect("a", "--rotate", 90, "--mirror", "--max-face", 0.001, "--draw", "out.png")
    expected = np.rot90(pattern(), -1)[:, ::-1]
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), expected)


def test_draw_marks_the_face_and_plain_text_gives_it(apunn, corpus, tmp_path):
    photo, out = corpus / "images/astronaut.png", tmp_path / "out.png"
    words = ["detect", "-m", corpus / "models/yunet_2023mar.onnx", photo]
    ((face,),) = [line["faces"] for line in lines(apunn(*words, "--json", "--draw", out))]
    x, y, width, height = face["box"]

    changed = np.any(np.asarray(Image.open(out)) != Image.open(photo).convert("RGB"), axis=2)
    outline = Image.fromarray(changed).getbbox()
    label_height = 22
    np.testing.assert_allclose(outline, [x, y - label_height, x + width, y + height], atol=2)
    assert apunn(*words).stdout.startswith(f"{photo}: 1 face\n  {width:.0f}x{height:.0f} at")


def test_a_photo_on_standard_input(detect):
    (line,) = lines(detect("-", input=PHOTO))
    assert (line["image"], line["width"], "frame" in line) == ("-", 37, False)
    assert complaint(detect("-", input=b"", status=1)) == "apunn: standard input: the file is empty"


def test_one_photo_never_loads_opencl(apunn, network_file):
    words = ["detect", "-m", network_file("yunet"), "-"]
    libraries = apunn(*words, input=PHOTO, env={"LD_DEBUG": "libs"}).stderr
    assert "libjpeg" in libraries
    assert "OpenCL" not in libraries


Y4M = ["yuv420p", "yuvj420p", "yuv422p", "yuv444p", "gray"]
RAW = [
    "rgb24",
    "bgr24",
    "rgba",
    "bgra",
    "gray",
    "yuyv422",
    "uyvy422",
    "nv12",
    "nv21",
    "yuv420p",
    "yuv422p",
]


def test_video_from_ffmpeg_has_the_photos_faces_and_colours(apunn, corpus, tmp_path):
    require("ffmpeg")
    photo = Image.open(corpus / "images/apollo11_crew.jpg").crop((90, 50, 491, 281))
    photo.save(tmp_path / "photo.png")
    streams = [("yuv4mpegpipe", name) for name in Y4M] + [("rawvideo", name) for name in RAW]

    ffmpeg = ["ffmpeg", "-v", "error", "-loop", "1", "-i", "photo.png"]
    for muxer, name in streams:
        ffmpeg += ["-frames", "2", "-pix_fmt", name, "-f", muxer, f"{name}.{muxer}"]
    subprocess.run(ffmpeg, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)

    words = ["detect", "-m", corpus / "models/yunet_2023mar.onnx", "--json", "--backend", "cpu"]
    (expected,) = lines(apunn(*words, tmp_path / "photo.png"))
    assert len(expected["faces"]) == 3

    for muxer, name in streams:
        raw = ["--size", "401x231", "--format", name] if muxer == "rawvideo" else []
        video = (tmp_path / f"{name}.{muxer}").read_bytes()
        frames = lines(apunn(*words, *raw, "--draw", tmp_path, "-", input=video))

        assert [frame["frame"] for frame in frames] == [0, 1]
        assert_same_faces(frames[1], expected, None if name[:3] in ("rgb", "bgr") else 0.85)
        colours = photo.convert("L").convert("RGB") if name == "gray" else photo
        drawn = np.asarray(Image.open(tmp_path / "frame-000001.jpg"), int)
        assert np.median(np.abs(drawn - colours)) <= 2, (muxer, name)


@pytest.mark.parametrize(
    ("stream", "frames", "cause"),
    [
        (Y4M_HEADER + Y4M_FRAME + Y4M_FRAME[:106], 1, "after 100 of its 1536 bytes"),
        (Y4M_HEADER + Y4M_FRAME + b"garbage\n", 1, "FRAME line"),
        (Y4M_HEADER, 0, "no frames"),
        (Y4M_HEADER[:15], 0, "ends inside a Y4M header"),
        (b"YUV4MPEG2 W32 H32 C420p10\n", 0, "C420p10 is not supported"),
        (b"YUV4MPEG2 W32\n", 0, "no pixels"),
        (b"YUV4MPEG2 W99999999999 H32\n", 0, "256 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_video_keeps_its_good_frames(detect, stream, frames, cause):
    *good, bad = lines(detect("-", input=stream, status=1))
    assert [line["frame"] for line in good] == list(range(frames))
    assert cause in bad["error"]


@pytest.fixture
def camera(arguments):
    """The command on a live stream, after it has answered a frame with nothing behind it."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)

    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [COMMAND, *arguments, "-"], bufsize=0, preexec_fn=interruptible, **pipes
    ) as process:
        process.stdin.write(Y4M_HEADER + Y4M_FRAME)
        assert json.loads(process.stdout.readline())["frame"] == 0
        yield process
        process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_a_stream_quietly(camera, number):
    camera.send_signal(number)
    assert camera.wait(30) == -number
    assert camera.stdout.read() + camera.stderr.read() == b""


def test_a_closed_pipe_ends_a_stream_quietly(camera):
    camera.stdout.close()
    camera.stdin.write(Y4M_FRAME)
    assert camera.wait(30) == 0
    assert camera.stderr.read() == b""


def test_a_full_disk_is_a_failure(arguments):
    with open("/dev/full", "w") as full:
        command = [COMMAND, *arguments, "-"]
        result = subprocess.run(command, input=PHOTO, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr == b"apunn: standard output: No space left on device\n"


def test_progress_shows_on_a_terminal_only(arguments, detect, tmp_path):
    fill(tmp_path, {"a.png": PHOTO, "b.png": PHOTO})
    assert detect(".").stderr == ""

    screen, terminal = pty.openpty()
    command = [COMMAND, *arguments, tmp_path]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)

    shown = b""
    with open(screen, "rb", 0) as reader, contextlib.suppress(OSError):
        while part := reader.read(999):
            shown += part
    assert b"1/2 files" in shown
    assert shown.endswith(b"\r\033[K")
