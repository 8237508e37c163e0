"""The element in real pipelines, against the command on the same frames."""

import json
import re
import shlex

import numpy as np
import pytest
from PIL import Image

from support.application import SEEDED_THRESHOLD
from support.frames import encode
from support.programs import require, run
from tools.dev import BUILD

PLUGINS = BUILD / "gstreamer-1.0"
WIDTH, HEIGHT = 202, 150  # GStreamer pads rows of this width, in all but the formats of four bytes
FORMATS = {
    "RGB": "rgb",
    "BGR": "bgr",
    "RGBA": "rgba",
    "BGRA": "bgra",
    "RGBx": "rgba",
    "BGRx": "bgra",
    "GRAY8": "grey",
    "YUY2": "yuyv",
    "UYVY": "uyvy",
    "NV12": "nv12",
    "NV21": "nv21",
    "I420": "i420",
    "YV12": "i420",
    "Y42B": "i422",
}


@pytest.fixture(scope="module", autouse=True)
def plugin():
    require("gst-launch-1.0")
    if not (PLUGINS / "libgstapunn.so").exists():
        pytest.skip("the element was not built, for lack of GStreamer's development files")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GST_PLUGIN_PATH", str(PLUGINS))
        patch.setenv("G_DEBUG", "fatal-warnings")
        patch.setenv("APUNN_BACKEND", "cpu")
        yield


class Scene:
    """A photo with a face, or without a corpus noise in which a seeded network finds some."""

    def __init__(self, folder, model, rgb, threshold):
        self.folder, self.model, self.rgb, self.threshold = folder, model, rgb, threshold
        self.element = f"apunn model={model} threshold={threshold} max-results=3"

    def source(self, format="I420", rgb=None, frames=1, settings="", **colour):
        """The start of a pipeline. The same frames are left, with no padding, for the command."""
        rgb = self.rgb if rgb is None else rgb
        height, width, _ = rgb.shape
        planes = encode(rgb, FORMATS[format], **colour)
        self.raw = b"".join(plane.tobytes() for plane in planes) * frames
        self.layout = ("--size", f"{width}x{height}", "--format", FORMATS[format])

        planes = [planes[0], planes[2], planes[1]] if format == "YV12" else planes
        padded = [np.pad(plane, ((0, 0), (0, -plane.shape[1] % 4))) for plane in planes]
        path = self.folder / f"{format}-{width}x{height}.raw"
        path.write_bytes(b"".join(plane.tobytes() for plane in padded) * frames)

        settings += "" if "colorimetry" in settings or format[0] in "RBG" else " colorimetry=bt601"
        size = f"width={width} height={height} framerate=30/1"
        return f"filesrc location={path} ! rawvideoparse format={format.lower()} {size} {settings}"

    def command(self, task, *options):
        common = ("--json", "-m", self.model, "--threshold", self.threshold, "--max-faces", 3)
        result = run(BUILD / "apunn", task, *common, *self.layout, *options, "-", input=self.raw)
        lines = [json.loads(line) for line in result.stdout.splitlines()]
        assert lines[-1]["faces"]
        return lines


@pytest.fixture
def seeded(tmp_path, network_file):
    rgb = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    return Scene(tmp_path, network_file("yunet"), rgb, SEEDED_THRESHOLD)


@pytest.fixture
def portrait(tmp_path, corpus):
    rgb = np.array(Image.open(corpus / "images/astronaut.png").crop((124, 40, 326, 190)))
    return Scene(tmp_path, corpus / "models/yunet_2023mar.onnx", rgb, 0.8)


def launch(pipeline, **options):
    return run("gst-launch-1.0", "-m", *shlex.split(pipeline), **options)


def lines_of(pipeline, element="apunn0"):
    pattern = rf'from element "{element}" \(element\): apunn, json=\(string\)"(.*)", timestamp'
    found = re.findall(pattern, launch(pipeline).stdout)
    return [json.loads(re.sub(r"\\(.)", r"\1", text)) for text in found]


def play(pipeline, *arguments, **options):
    """What the application prints, by the first key of each line."""
    result = run(BUILD / "tests/tools/gstreamer/application", pipeline, *arguments, **options)
    assert result.stderr == ""

    printed = {}
    for line in map(json.loads, result.stdout.splitlines()):
        printed.setdefault(next(iter(line)), []).append(line)
    return printed


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_commands_line(seeded, format):
    lines = lines_of(f"{seeded.source(format, frames=2)} ! {seeded.element} task=detect ! fakesink")
    assert lines == seeded.command("detect")


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_is_tracked_and_drawn_on(portrait, format):
    drawn = portrait.folder / "drawn"
    to_rgb = f"videoconvert ! video/x-raw,format=RGBA ! filesink location={drawn}"
    source = portrait.source(format, frames=5)
    launch(f"{source} ! {to_rgb}")
    before = np.fromfile(drawn, np.uint8).reshape(5, HEIGHT, WIDTH, 4)[-1, ..., :3].astype(int)

    lines = lines_of(f"{source} ! {portrait.element} draw=true ! {to_rgb}")
    assert lines == portrait.command("track")

    after = np.fromfile(drawn, np.uint8).reshape(5, HEIGHT, WIDTH, 4)[-1, ..., :3]
    changed = np.abs(after - before).max(axis=2) > 8
    x, y, _, height = (round(number) for number in lines[-1]["faces"][0]["box"])
    assert changed[y + 5 : y + height - 5, x - 3 : x + 4].any(axis=1).mean() > 0.9
    assert not changed[:, : x - 8].any() and not changed[y + height + 8 :].any()


def test_colorimetry_and_pixel_aspect_are_the_caps(seeded):
    source = seeded.source(settings="colorimetry=1:3:5:1", range="full", matrix="bt709")
    lines = lines_of(f"{source} ! {seeded.element} task=detect ! fakesink")
    assert lines == seeded.command("detect", "--range", "full", "--matrix", "bt709")
    assert lines != seeded.command("detect", "--range", "full")

    source = seeded.source(settings="pixel-aspect-ratio=4/3")
    lines = lines_of(f"{source} ! {seeded.element} task=detect ! fakesink")
    assert lines != seeded.command("detect")
    seeded.raw, seeded.layout = b"YUV4MPEG2 W202 H150 F30:1 A4:3 C420\nFRAME\n" + seeded.raw, ()
    assert lines == seeded.command("detect")


def test_strides_are_those_of_the_buffers_metadata(seeded):
    source = seeded.source("RGB", settings=f'plane-strides="<{3 * WIDTH}>"')
    next(seeded.folder.glob("*.raw")).write_bytes(seeded.raw)
    assert lines_of(f"{source} ! {seeded.element} task=detect ! fakesink") == seeded.command(
        "detect"
    )


@pytest.mark.parametrize(
    ("before", "setting", "options"),
    [
        ("identity", "rotate=270", ["--rotate", "270"]),
        ("taginject tags=image-orientation=flip-rotate-90", "", ["--rotate", "90", "--mirror"]),
    ],
)
def test_the_picture_is_turned_as_told_or_tagged(seeded, before, setting, options):
    if run("gst-inspect-1.0", "--exists", before.split()[0], status=None).returncode:
        pytest.skip("needs GStreamer's good plugins")
    pipeline = f"{seeded.source()} ! {before} ! {seeded.element} task=detect {setting} ! fakesink"
    assert lines_of(pipeline) == seeded.command("detect", *options)


def test_a_change_of_size_and_format_is_followed(seeded):
    first = seeded.source()
    (expected,) = seeded.command("detect")
    second = seeded.source("BGR", seeded.rgb[:90, :121])
    (later,) = seeded.command("detect")

    pipeline = f"concat name=both ! {seeded.element} task=detect ! fakesink"
    lines = lines_of(f"{pipeline} {first} ! both. {second} ! both.")
    assert lines == [expected, {**later, "frame": 1}]


def test_two_elements_work_side_by_side_on_shared_buffers(portrait):
    branch = f"split. ! queue ! {portrait.element}"
    pipeline = f"{portrait.source(frames=6)} ! tee name=split"
    pipeline += f" {branch} name=a draw=true ! fakesink {branch} name=b task=detect ! fakesink"

    assert lines_of(pipeline, "a") == portrait.command("track")
    assert lines_of(pipeline, "b") == portrait.command("detect")


def test_each_face_is_a_region_of_interest(portrait):
    printed = play(f"{portrait.source(frames=4)} ! {portrait.element} ! fakesink name=sink", 1)
    faces = [(line["frame"], face) for line in printed["image"] for face in line["faces"]]

    assert faces
    for region, (frame, face) in zip(printed["region"], faces, strict=True):
        assert (region["region"], region["frame"], region["id"]) == ("face", frame, face["id"])
        assert region["box"] == pytest.approx(face["box"], abs=1)
        assert region["score"] == pytest.approx(face["score"], abs=1e-4)


def test_objects_are_the_commands_and_their_labels_name_the_regions(portrait, corpus):
    model, labels = corpus / "objects/yolox_nano.onnx", corpus / "labels/coco_80.txt"
    source = portrait.source(
        rgb=np.array(Image.open(corpus / "images/jockey.jpg").resize((320, 240)))
    )
    element = f"apunn task=objects model={model} labels={labels} draw=true"
    printed = play(f"{source} ! {element} ! fakesink name=sink", 1)

    arguments = ("objects", "--json", "-m", model, "--labels", labels, *portrait.layout, "-")
    assert printed["image"] == [
        json.loads(run(BUILD / "apunn", *arguments, input=portrait.raw).stdout)
    ]
    assert {"person", "horse"} <= {region["region"] for region in printed["region"]}


def test_after_a_seek_everybody_leaves_and_arrives_anew(portrait):
    pipeline = f"{portrait.source(frames=12)} ! {portrait.element} ! fakesink name=sink sync=true"
    lines = play(pipeline, 1, 5)["image"]

    assert [number for line in lines for number in line["arrived"]] == [1, 2]
    assert [number for line in lines for number in line["left"]] == [1]


def test_late_frames_are_skipped(seeded):
    slow = "identity sleep-time=100000 ! fakesink name=sink sync=true qos=true"
    printed = play(f"{seeded.source(frames=12)} ! {seeded.element} name=it ! {slow}", 1)
    skipped = printed["skipped"].count({"skipped": "it"})

    assert skipped > 0 and skipped + len(printed["image"]) == 12


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("model=absent", "apunn-fetch absent"),
        ("task=objects", "needs a model"),
        ("model={model} task=objects", "detect"),
        ("model={model} min-face=90 max-face=20", "max_face"),
    ],
)
def test_a_failure_is_an_error_on_the_bus(seeded, settings, cause):
    element = f"apunn {settings.format(model=seeded.model)}"
    result = launch(f"{seeded.source()} ! {element} ! fakesink", status=None)

    assert result.returncode in (1, 255)
    assert re.search(f"ERROR: from element .*apunn0: .*{cause}", result.stderr)


def test_every_property_is_described():
    text = run("gst-inspect-1.0", "apunn").stdout.partition("Element Properties:")[2]
    described = dict(re.findall(r"^  ([a-z-]+) *: (.*)", text, re.M))

    assert {"model", "task", "draw", "threshold", "labels", "qos"} < set(described)
    assert all(len(description.split()) > 2 for description in described.values())


# Freed blocks that an allocator keeps at hand, and its arenas for threads, would count as used.
TUNABLES = "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"
NO_CACHES = {"G_SLICE": "always-malloc", "GLIBC_TUNABLES": TUNABLES}


def assert_flat(readings, key):
    """One block of 32 bytes lost on each frame or start would be more than this. A message may be
    on its way at any one reading."""
    half = len(readings) // 2
    assert readings[-1]["files"] == readings[0]["files"]
    assert (
        min(each[key] for each in readings[half:])
        < min(each[key] for each in readings[:half]) + 1000
    )


@pytest.mark.slow
def test_ten_thousand_frames_leak_nothing(portrait):
    source = portrait.source(frames=1) + " ! imagefreeze num-buffers=10000"
    printed = play(
        f"{source} ! {portrait.element} draw=true ! fakesink name=sink", 1, env=NO_CACHES
    )
    assert len(printed["region"]) > 9990
    assert_flat(printed["playing"][1:], "playing")


@pytest.mark.slow
def test_a_hundred_restarts_leak_nothing(portrait):
    pipeline = f"{portrait.source(frames=3)} ! {portrait.element} draw=true ! fakesink name=sink"
    printed = play(pipeline, 110, env=NO_CACHES)
    assert [line["frame"] for line in printed["image"]] == [0, 1, 2] * 110
    assert_flat(printed["stopped"][10:], "stopped")
