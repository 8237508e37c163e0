"""The face detectors on real photos, against OpenCV, facenet-pytorch and onnxruntime."""

import functools

import numpy as np
import onnx
import pytest
from PIL import Image

from support.command import lines
from support.faces import (
    PHOTOS,
    assert_overlapping_faces,
    assert_same_faces,
    best_match,
    best_overlap,
    expected_faces,
    greedy,
    moved,
    yunet_reference,
)
from support.frames import FORMATS, ORIENTATIONS, PACKED, frame_of, load
from support.reference import Reference

from apunn import Context, Detector, Error, Face, Frame, Model

FILES = {
    "yunet": "yunet_2023mar.onnx",
    "mtcnn": "mtcnn",
    "ultraface": "ultraface_rfb_320.onnx",
    "scrfd": "../faces/scrfd_2.5g_kps.onnx",
}
LARGE_PHOTOS = ("noface_plane.jpg", "solvay_1927.jpg", "women_phones.jpg")


@pytest.fixture(scope="module")
def context():
    return Context(backend="cpu", threads=2)


@pytest.fixture(scope="module")
def detector(context, corpus):
    return functools.cache(
        lambda name: Detector(corpus / "models" / FILES.get(name, name), context)
    )


@pytest.fixture(scope="module")
def photo(corpus):
    return functools.cache(lambda name, size=None: load(corpus / "images" / name, size))


def check_native_yunet(corpus, photo, isa, names):
    try:
        context = Context(backend="cpu", threads=1, isa=isa)
    except Error as error:
        pytest.skip(str(error))

    with Detector(corpus / "models" / FILES["yunet"], context) as yunet:
        for name in names:
            found = yunet.detect(photo(name), native=True)
            assert_same_faces(found, expected_faces(corpus, "yunet", name))
            assert [face.score for face in found] == sorted(face.score for face in found)[::-1]


@pytest.mark.parametrize("isa", ["auto", "scalar", "sse2", "avx", "avx2"])
def test_native_yunet_finds_opencvs_faces(corpus, photo, isa):
    names = [name for name in PHOTOS if isa == "auto" or name not in LARGE_PHOTOS]
    check_native_yunet(corpus, photo, isa, names)


@pytest.mark.slow
@pytest.mark.parametrize("isa", ["scalar", "sse2", "avx", "avx2"])
def test_native_yunet_finds_opencvs_faces_in_large_photos(corpus, photo, isa):
    check_native_yunet(corpus, photo, isa, LARGE_PHOTOS)


@pytest.mark.parametrize("name", ["yunet_2023mar_int8", "yunet_n_320_qdq", "yunet_n_dynamic"])
def test_other_yunets_find_onnxruntimes_faces(corpus, photo, detector, name):
    reference = Reference(corpus / "models" / f"{name}.onnx")

    for rgb in map(
        photo, ["apollo11_crew.jpg", "astronaut.png", "noface_cat.png", "woman_dog.jpg"]
    ):
        found = detector(f"{name}.onnx").detect(rgb, native=True)
        assert_overlapping_faces(found, yunet_reference(reference, rgb), 0.85)


def test_a_yunet_that_runs_only_at_its_declared_size(context, corpus, photo):
    model = onnx.load(corpus / "models" / FILES["yunet"])
    shapes = {value.name: value.type.tensor_type.shape.dim for value in model.graph.output}
    for node in model.graph.node:
        if node.op_type == "Reshape" and node.output[0] in shapes:
            shape = np.array([dimension.dim_value for dimension in shapes[node.output[0]]])
            node.input[1] = f"{node.output[0]}_shape"
            model.graph.initializer.append(onnx.numpy_helper.from_array(shape, node.input[1]))

    with Detector([Model(model)], context) as fixed:
        found = fixed.detect(photo("apollo11_crew.jpg"), native=True)
        assert_same_faces(found, expected_faces(corpus, "yunet", "apollo11_crew.jpg"))

        tiled = fixed.detect(photo("solvay_1927.jpg"))
        assert_overlapping_faces(tiled, expected_faces(corpus, "yunet", "solvay_1927.jpg"), 0.8)


@pytest.mark.parametrize("name", PHOTOS)
def test_looking_for_every_size_finds_each_face_once_and_nothing_else(
    corpus, photo, detector, name
):
    found = detector("yunet").detect(photo(name))
    assert_overlapping_faces(found, expected_faces(corpus, "yunet", name), 0.6)


def close_up(corpus, name, size, share):
    """The photo's face, enlarged to be `share` of the height. Gives the pixels and the face."""
    (face,) = expected_faces(corpus, "yunet", name)
    x, y, width, height = face.box
    scale = share * size[1] / height
    left, top = x + (width - size[0] / scale) / 2, y + (height - size[1] / scale) / 2

    with Image.open(corpus / "images" / name) as image:
        box = (left, top, left + size[0] / scale, top + size[1] / scale)
        pixels = np.array(image.convert("RGB").resize(size, Image.Resampling.BILINEAR, box))
    return pixels, moved([face], [[scale, 0, -left * scale], [0, scale, -top * scale]])


@pytest.mark.parametrize(
    ("name", "size", "share"),
    [
        ("grace_hopper.jpg", (3000, 4000), 0.9),
        ("astronaut.png", (1280, 720), 0.8),
        ("astronaut.png", (640, 480), 1.0),
        ("grace_hopper.jpg", (480, 640), 1.0),
    ],
)
def test_a_face_that_fills_the_frame_is_found_once(corpus, detector, name, size, share):
    pixels, expected = close_up(corpus, name, size, share)
    assert_overlapping_faces(detector("yunet").detect(pixels), expected, 0.6)


def test_inside_a_close_up_a_good_face_stays_and_a_weak_one_goes(corpus, photo, detector):
    pixels, (large,) = close_up(corpus, "grace_hopper.jpg", (900, 900), 1.0)
    pixels[740:, 90:250] = photo("astronaut.png")[40:200, 145:305]
    pixels[768:864, 640:736] = photo("astronaut.png", (96, 96))
    (good,) = moved(expected_faces(corpus, "yunet", "astronaut.png"), [[1, 0, -55], [0, 1, 700]])
    weak = Face((673, 780, 18, 21), 0.72, [])
    detect = functools.partial(detector("yunet").detect, pixels, threshold=0.6)

    assert best_overlap(weak, detect(native=True)) > 0.6
    assert_overlapping_faces(detect(), [large, good], 0.6)


@pytest.mark.parametrize("height", [170, 190, 215, 240, 255, 270, 300])
def test_no_size_falls_between_two_levels(corpus, detector, height):
    pixels, expected = close_up(corpus, "grace_hopper.jpg", (320, 320), height / 320)
    assert_overlapping_faces(detector("yunet").detect(pixels), expected, 0.7)


def test_faces_across_the_tiles_of_a_huge_picture_are_found_once(corpus, photo, detector):
    strip = photo("solvay_1927.jpg")[220:380]
    one = detector("yunet").detect(strip)
    expected = [moved(one, [[1, 0, strip.shape[1] * copy], [0, 1, 0]]) for copy in range(6)]

    assert len(one) >= 8
    assert_overlapping_faces(
        detector("yunet").detect(np.tile(strip, (1, 6, 1))),
        [face for faces in expected for face in faces],
        0.7,
    )


@pytest.mark.parametrize("family", FILES)
def test_face_sizes_choose_among_the_faces(corpus, photo, detector, family):
    rgb = photo("women_phones.jpg", (1729, 1141))
    halved = moved(expected_faces(corpus, "yunet", "women_phones.jpg"), np.eye(2, 3) / 2)
    small, large = sorted(halved, key=lambda face: face.box[3])
    sure = 0.6 if family == "scrfd" else 0.85  # its scores stay under about 0.9
    detect = functools.partial(detector(family).detect, rgb, threshold=sure)

    assert (
        best_overlap(large, detect(min_face=150)) > 0.5 > best_overlap(small, detect(min_face=150))
    )
    only_small = detect(min_face=60, max_face=150)
    assert best_overlap(small, only_small) > 0.5 > best_overlap(large, only_small)
    assert detect(min_face=60, max_faces=1) == detect(min_face=60)[:1]


@pytest.mark.parametrize("name", PHOTOS)
def test_mtcnn_finds_facenet_pytorchs_faces(corpus, photo, detector, name):
    found = detector("mtcnn").detect(photo(name))
    expected = expected_faces(corpus, "mtcnn", name)

    for face in (face for face in expected if face.score >= 0.95):
        assert best_overlap(face, found) >= 0.9
        reach = max(1, face.box[2] / 20)
        np.testing.assert_allclose(best_match(face, found).landmarks, face.landmarks, atol=reach)
    assert all(best_overlap(face, expected) >= 0.9 for face in found if face.score >= 0.95)


@pytest.mark.parametrize("name", ["apollo11_crew.jpg", "grace_hopper.jpg"])
def test_native_ultraface_finds_onnxruntimes_faces(corpus, photo, detector, name):
    rgb = photo(name, (320, 240))
    tensor = (rgb.transpose(2, 0, 1)[None].astype(np.float32) - 127) / 128
    scores, corners = Reference(corpus / "models" / FILES["ultraface"]).run(tensor)

    boxes = np.hstack([corners[0, :, :2], corners[0, :, 2:] - corners[0, :, :2]]) * ([320, 240] * 2)
    faces = [Face(box, score, []) for box, score in zip(boxes, scores[0, :, 1], strict=True)]
    expected = greedy([face for face in faces if face.score >= 0.7], 0.3)

    assert expected
    assert_same_faces(detector("ultraface").detect(rgb, native=True), expected, 0.05, 0.001)


def test_an_ultraface_that_leaves_its_boxes_undecoded(context, corpus, photo, detector):
    model = onnx.load(corpus / "models" / FILES["ultraface"])
    makers = {node.output[0]: node for node in model.graph.node}
    (exponential,) = (node for node in model.graph.node if node.op_type == "Exp")
    model.graph.output[1].name = makers[makers[exponential.input[0]].input[0]].input[0]

    with Detector([Model(model)], context) as undecoded:
        for name in ("apollo11_crew.jpg", "grace_hopper.jpg", "noface_cat.png"):
            options = {"native": True, "threshold": 0.1, "nms": 1}
            expected = detector("ultraface").detect(photo(name), **options)
            assert_same_faces(undecoded.detect(photo(name), **options), expected, 0.5, 1e-6)


@pytest.mark.parametrize("name", ["noface_cat.png", "noface_plane.jpg"])
def test_ultraface_drops_a_close_up_that_is_no_face(photo, detector, name):
    assert detector("ultraface").detect(photo(name), native=True)
    assert detector("ultraface").detect(photo(name), min_face=100) == []


@pytest.mark.parametrize("name", ["astronaut.png", "grace_hopper.jpg", "woman_dog.jpg"])
@pytest.mark.parametrize("share", [0.55, 0.7, 0.85])
def test_ultraface_keeps_a_close_up_that_is_a_face(corpus, detector, name, share):
    pixels, expected = close_up(corpus, name, (400, 400), share)
    assert_overlapping_faces(detector("ultraface").detect(pixels, min_face=100), expected, 0.5)


def test_ultraface_finds_a_crowd_by_tiles(corpus, photo, detector):
    found = detector("ultraface").detect(photo("solvay_1927.jpg"), min_face=40)
    assert_overlapping_faces(found, expected_faces(corpus, "yunet", "solvay_1927.jpg"), 0.5)


@pytest.mark.parametrize("family", FILES)
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_faces(photo, detector, family, format):
    rgb = photo("apollo11_crew.jpg")[:301, :599]
    expected = detector(family).detect(rgb)
    found = detector(family).detect(frame_of(rgb, format, padding=7))

    assert len(expected) == 3
    if format in PACKED:
        assert_same_faces(found, expected, 0.01)
    else:
        assert_overlapping_faces(found, expected, 0.85)


@pytest.mark.parametrize("family", FILES)
@pytest.mark.parametrize(("rotation", "mirror"), ORIENTATIONS)
def test_every_orientation_gives_the_same_faces(photo, detector, family, rotation, mirror):
    rgb = photo("apollo11_crew.jpg")[:301, :599]
    frame = frame_of(rgb, rotation=rotation, mirror=mirror)
    found = moved(detector(family).detect(frame), frame.upright())
    assert_same_faces(found, detector(family).detect(rgb))


@pytest.mark.parametrize("family", FILES)
def test_a_region_is_like_a_cropped_frame(photo, detector, family):
    rgb = photo("apollo11_crew.jpg")
    expected = moved(detector(family).detect(rgb[91:300, 51:230]), [[1, 0, 51], [0, 1, 91]])

    assert len(expected) == 1
    assert_same_faces(
        detector(family).detect(Frame(rgb, region=(51, 91, 179, 209))), expected, 0.01
    )


@pytest.mark.parametrize("family", FILES)
@pytest.mark.parametrize(("rotation", "mirror"), [(0, 0), (90, 1), (180, 0), (270, 0)])
def test_the_quarter_turn_with_the_best_faces_is_chosen(photo, detector, family, rotation, mirror):
    frame = frame_of(photo("apollo11_crew.jpg")[:301, :599], rotation=rotation, mirror=mirror)
    expected = detector(family).detect(frame, min_face=40)

    frame._struct.rotation = 180
    assert detector(family).detect_any_rotation(frame, min_face=40) == (rotation, expected)


def test_a_frame_without_faces_keeps_its_rotation(detector):
    frame = Frame(np.zeros((40, 60, 3), np.uint8), rotation=270)
    assert detector("yunet").detect_any_rotation(frame) == (270, [])


@pytest.mark.parametrize("words", [(), ("--mirror",)])
@pytest.mark.parametrize("exif_orientation", [1, 2, 6])
def test_the_command_finds_the_turn(apunn, corpus, photo, tmp_path, exif_orientation, words):
    exif = Image.Exif()
    exif[0x0112] = exif_orientation
    Image.fromarray(np.rot90(photo("apollo11_crew.jpg"))).save(tmp_path / "a.jpg", exif=exif)

    def detect(rotate):
        command = ("detect", "-m", corpus / "models" / FILES["yunet"], "--json", "--rotate", rotate)
        return lines(apunn(*command, *words, tmp_path / "a.jpg"))[0]

    line = detect("auto")
    rotation = line.pop("rotation")
    assert rotation == {1: 90, 2: 270, 6: 0}[exif_orientation]
    assert line == detect(rotation) and len(line["faces"]) == 3
