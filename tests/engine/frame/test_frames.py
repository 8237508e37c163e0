"""What a model sees of a frame, against Pillow and numpy."""

import math

import numpy as np
import pytest
from PIL import Image

from support.frames import FORMATS, MATRICES, ORIENTATIONS, PACKED, YUV, encode, frame_of

from apunn import Error, Frame, Status
from apunn import _structs as structs
from apunn._frames import feed_struct
from apunn._library import api, check

FILL = (10, 20, 30)


def noise(width, height):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)


def blocks(width, height):
    """Noise in squares of two by two, which lose nothing when their chroma is shared."""
    return noise(width, height).repeat(2, 0).repeat(2, 1)[:height, :width]


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).max()


@pytest.mark.parametrize("format", PACKED)
@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_packed_formats_are_read_exactly(format, order):
    rgb = noise(37, 21)
    pixels, _ = frame_of(rgb, format, padding=5).render(37, 21, order=order)
    assert difference(pixels, rgb[..., PACKED[order]]) == 0


@pytest.mark.parametrize("format", YUV)
@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("range", ["limited", "full"])
def test_yuv_gives_back_the_colours(format, matrix, range):
    rgb = blocks(37, 21)
    pixels, _ = frame_of(rgb, format, padding=3, range=range, matrix=matrix).render(37, 21)
    assert difference(pixels, rgb) <= 2


def test_full_range_bt601_is_jpegs_colour_space():
    yuv = blocks(32, 32)
    planes = [yuv[..., 0].copy(), yuv[:, ::2, 1].copy(), yuv[:, ::2, 2].copy()]
    expected = Image.frombytes("YCbCr", (32, 32), yuv.tobytes()).convert("RGB")

    pixels, _ = Frame(planes, "i422", 32, 32, range="full").render(32, 32)
    assert difference(pixels, np.array(expected)) <= 1


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("size", [(1, 1), (6, 4), (7, 5)])
def test_planes_may_follow_each_other_in_one_buffer(format, size):
    rgb = noise(*size)
    buffer = np.concatenate([plane.ravel() for plane in encode(rgb, format)])
    assert api.frame_bytes(structs.ENUMS["format"].index(format), *size) == len(buffer)

    pixels, _ = Frame(buffer, format, *size).render(*size)
    assert difference(pixels, frame_of(rgb, format).render(*size)[0]) == 0


@pytest.mark.parametrize(("format", "strides"), [("nv12", [16, 16]), ("i420", [16, 8, 8])])
def test_chroma_rows_are_padded_like_the_lumas(format, strides):
    rgb = blocks(10, 6)
    planes = zip(encode(rgb, format), strides, strict=True)
    rows = [np.pad(plane, ((0, 0), (0, stride - plane.shape[1]))) for plane, stride in planes]
    buffer = np.concatenate([plane.ravel() for plane in rows]).reshape(-1, 16)

    assert difference(Frame(buffer, format, 10, 6).render(10, 6)[0], rgb) <= 2


@pytest.mark.parametrize(("rotation", "mirror"), ORIENTATIONS)
def test_a_frame_is_turned_upright(rotation, mirror):
    rgb = noise(9, 6)
    frame = frame_of(rgb, rotation=rotation, mirror=mirror)
    pixels, to_frame = frame.render(9, 6)
    assert difference(pixels, rgb) == 0

    round_trip = frame.upright() @ np.vstack([to_frame, [0, 0, 1]])
    np.testing.assert_array_equal(round_trip, np.eye(2, 3))


def test_rotation_is_clockwise_and_comes_before_the_mirror():
    stored = np.array([[1, 2, 3], [4, 5, 6]], np.uint8)
    turned, _ = Frame(stored, "grey", rotation=90).render(2, 3)
    mirrored, _ = Frame(stored, "grey", rotation=90, mirror=1).render(2, 3)

    assert turned[..., 0].tolist() == [[4, 1], [5, 2], [6, 3]]
    assert mirrored[..., 0].tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize("size", [(13, 9), (50, 40), (131, 77), (1, 1)])
def test_the_default_filter_is_pillows_bilinear(size):
    rgb = noise(67, 45)
    expected = Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR)
    assert difference(Frame(rgb).render(*size)[0], np.array(expected)) <= 1


@pytest.mark.parametrize(("width", "height"), [(24, 24), (41, 28), (7, 3), (90, 50)])
def test_the_area_filter_is_adaptive_average_pooling(width, height):
    def means(values, count):
        length = len(values)
        ranges = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
        return np.array([values[start:end].mean(axis=0) for start, end in ranges]).swapaxes(0, 1)

    rgb = noise(67, 45)
    pixels, _ = Frame(rgb).render(width, height, filter="area")
    assert difference(pixels, means(means(rgb, height), width)) <= 0.501


@pytest.mark.parametrize("height", [257, 258, 1000])
def test_the_mean_of_many_white_rows_is_white(height):
    white = np.full((height, 40, 3), 255, np.uint8)
    assert (Frame(white).render(4, 1, filter="area")[0] == 255).all()


def test_a_crop_may_overhang_and_sees_only_the_region():
    rgb = noise(20, 20)
    frame = Frame(rgb, region=(5, 3, 10, 12))
    expected = np.full((16, 16, 3), FILL)
    expected[5:, 3:13] = rgb[3:14, 5:15]

    assert difference(frame.render(16, 16, crop=(2, -2, 16, 16), fill=FILL)[0], expected) == 0
    assert (frame.render(4, 4, crop=(100, 0, 9, 9), fill=FILL)[0] == FILL).all()
    assert difference(frame.render(10, 12)[0], rgb[3:15, 5:15]) == 0


@pytest.mark.parametrize(("rotation", "mirror"), ORIENTATIONS)
def test_letterbox_and_centre_crop_keep_the_proportions(rotation, mirror):
    rgb = blocks(32, 16)
    half = rgb[::2, ::2]
    frame = frame_of(rgb, rotation=rotation, mirror=mirror)

    boxed, to_frame = frame.render(16, 16, fit="letterbox", filter="area", fill=FILL)
    assert difference(boxed[4:12], half) == 0
    assert (boxed[:4] == FILL).all() and (boxed[12:] == FILL).all()
    np.testing.assert_allclose(frame.upright() @ [*to_frame @ [16, 12, 1], 1], [32, 16])

    cropped, to_frame = frame.render(8, 8, fit="center-crop", filter="area")
    assert difference(cropped, half[:, 4:12]) == 0
    np.testing.assert_allclose(frame.upright() @ [*to_frame @ [0, 0, 1], 1], [8, 0])


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("fit", ["letterbox", "center-crop"])
@pytest.mark.parametrize(("axis", "aspect"), [(1, 2), (0, 0.5)])
@pytest.mark.parametrize("size", [(8, 8), (16, 2)])
def test_fits_see_oblong_pixels_in_their_true_shape(rotation, fit, axis, aspect, size):
    stored = noise(8, 16) if axis == 1 else noise(16, 8)
    oblong = Frame(stored, rotation=rotation, pixel_aspect=aspect)
    square = Frame(stored.repeat(2, axis), rotation=rotation)

    pixels, to_frame = oblong.render(*size, fit=fit, filter="area", fill=FILL)
    expected, to_square = square.render(*size, fit=fit, filter="area", fill=FILL)
    assert difference(pixels, expected) <= 1
    np.testing.assert_allclose(to_frame * ([[2], [1]] if axis == 1 else [[1], [2]]), to_square)


def test_a_warp_is_pillows_affine_transform():
    rgb = noise(80, 80)
    warp = (1.2 * math.cos(0.4), -math.sin(0.4), 25.3, math.sin(0.4), math.cos(0.4), 10.6)
    expected = Image.fromarray(rgb).transform(
        (30, 30), Image.Transform.AFFINE, warp, Image.Resampling.BILINEAR
    )

    pixels, to_frame = Frame(rgb).render(30, 30, fit="warp", warp=warp)
    assert difference(pixels, np.array(expected)) <= 1
    assert tuple(to_frame.ravel()) == warp


def test_a_shrinking_warp_does_not_alias():
    stripes = np.tile(np.array([0, 240, 0], np.uint8), (30, 10))
    frame = Frame(stripes, "grey")
    warp = (3, 0, 0, 0, 3, 0)

    assert (frame.render(10, 10, fit="warp", warp=warp)[0] == 80).all()
    assert (frame.render(10, 10, fit="warp", warp=warp, filter="linear")[0] == 240).all()


def test_a_transform_inverts_and_maps_boxes():
    transform = structs.Transform((0, -2, 10, 3, 0, 1))
    inverse = structs.Transform()
    check(api.transform_invert(transform, inverse))

    box = api.transform_box(transform, structs.Box(1, 2, 3, 4))
    back = api.transform_box(inverse, box)
    assert (box.x, box.y, box.width, box.height) == (-2, 4, 8, 9)
    assert (back.x, back.y, back.width, back.height) == pytest.approx((1, 2, 3, 4))
    assert api.transform_invert(structs.Transform((1, 2, 0, 2, 4, 0)), inverse) == Status.ARGUMENT


@pytest.mark.parametrize(
    ("members", "status", "cause"),
    [
        ({"format": 0}, Status.ARGUMENT, "format"),
        ({"format": 12}, Status.ARGUMENT, "format"),
        ({"format": "nv12"}, Status.ARGUMENT, "plane 1 of the NV12 frame is NULL"),
        ({"format": "rgba"}, Status.ARGUMENT, "stride of 24"),
        ({"width": 0}, Status.ARGUMENT, "no pixels"),
        ({"width": 16001, "height": 16000}, Status.LIMIT, "256 megapixels"),
        ({"width": 2**31 - 1, "height": 2**31 - 1}, Status.LIMIT, "256 megapixels"),
        ({"width": 2**20 + 1, "height": 1}, Status.LIMIT, "limit of 1048576 pixels a side"),
        ({"pixel_aspect": -1}, Status.ARGUMENT, "pixel aspect is -1"),
        ({"pixel_aspect": 101}, Status.ARGUMENT, "pixel aspect"),
        ({"pixel_aspect": math.nan}, Status.ARGUMENT, "pixel aspect"),
        ({"rotation": 45}, Status.ARGUMENT, "rotation is 45"),
        ({"range": 2}, Status.ARGUMENT, "range"),
        ({"matrix": -1}, Status.ARGUMENT, "matrix"),
        ({"region": (4, 4, 5, 4)}, Status.ARGUMENT, "region"),
        ({"region": (2**31 - 1, 0, 2**31 - 1, 1)}, Status.ARGUMENT, "region"),
        ({"size": 0}, Status.ARGUMENT, "size"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(members, status, cause):
    frame = Frame(noise(8, 8))
    structs.assign(frame._struct, members)

    assert api.frame_check(frame._struct) == status
    with pytest.raises(Error, match=cause):
        frame.render(4, 4)


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        ({"fit": 9}, "unknown"),
        ({"batch": 0}, "batch"),
        ({"crop": (1, 1, -2, 2)}, "crop"),
        ({"crop": (math.nan, 1, 2, 2)}, "crop"),
        ({"crop": (0, 0, 1e30, 2)}, "crop"),
        ({"fill": (0, math.inf, 0)}, "finite"),
        ({"fit": "warp", "warp": (math.nan, 0, 0, 0, 1, 0)}, "warp"),
    ],
)
def test_a_bad_feed_is_refused_with_its_cause(feed, cause):
    with pytest.raises(Error, match=cause):
        options = feed_struct({"width": 4, "height": 4, **feed})
        frame, pixels = Frame(noise(8, 8)), noise(4, 4)
        check(api.frame_render(frame._struct, options, pixels.ctypes.data, 0, None))
