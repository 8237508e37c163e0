"""Photo files in every form: their pixels, their faces, and the refusals."""

import json
import struct

import numpy as np
import pytest
from PIL import Image

from support import photo_forms
from support.command import TRUNCATED, assert_same_faces, complaint, lines
from support.photo_forms import FORMS, LOSSLESS, LOSSY, as_pillow_decodes, pattern, saved


def test_every_form_decodes_as_in_pillow_whatever_its_extension(decode):
    files = [write(pattern()) for write in FORMS.values()]

    for name, data, pixels in zip(FORMS, files, decode(files), strict=True):
        expected = np.asarray(pattern()) if name in LOSSLESS else as_pillow_decodes(data)
        assert not isinstance(pixels, str), f"{name}: {pixels}"
        np.testing.assert_allclose(pixels, expected, atol=name.startswith("jpeg"), err_msg=name)


def test_no_form_is_half_decoded(decode):
    stills = [name for name in FORMS if "animated" not in name and "second" not in name]
    whole = {name: FORMS[name](pattern()) for name in stills if "exif" not in name}
    cuts = {
        (name, size): data[:size]
        for name, data in whole.items()
        for size in (20, len(data) // 2, len(data) * 9 // 10)
    }
    assert dict(zip(cuts, map(str, decode(cuts.values())), strict=True)) == dict.fromkeys(
        cuts, TRUNCATED
    )


def test_jpeg_with_harmless_faults_is_read_and_with_lost_pixels_is_not(decode):
    jpeg = saved(pattern(64, 64), "JPEG")
    stray = jpeg.replace(b"\xff\xda", b"\0\0\0\xff\xda", 1)
    *harmless, holed = decode([jpeg, jpeg[:-2], stray, jpeg + bytes(99), jpeg[:-90] + jpeg[-2:]])

    for pixels in harmless:
        np.testing.assert_array_equal(pixels, harmless[0])
    assert "premature end" in holed


def test_refusals_name_the_format(decode):
    files = {
        "HEIC": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic",
        "AVIF": b"\0\0\0\x1cftypavif\0\0\0\0avifmif1",
        "TIFF": b"II*\0\x08\0\0\0",
        "JPEG XL": b"\xff\x0a\xfa\x7f",
        "MP4": b"\0\0\0\x20ftypisom\0\0\2\0",
        "PDF": b"%PDF-1.7\n",
        "empty": b"",
        "not a JPEG, PNG": b"BMW drivers, in a list that is long enough for a header\n",
    }
    for cause, error in zip(files, decode(files.values()), strict=True):
        assert cause in error


def test_a_size_past_the_limit_is_refused_from_the_header(decode):
    jpeg, gif = saved(pattern(), "JPEG"), saved(pattern(), "GIF")
    size_at = jpeg.index(b"\xff\xc0") + 5
    files = [
        jpeg[:size_at] + struct.pack(">HH", 20000, 20000) + jpeg[size_at + 4 :],
        gif[:6] + struct.pack("<HH", 20000, 20000) + gif[10:],
        photo_forms.png(20000, 20000, 8, 2, []),
        photo_forms.bmp(20000, -20000, 24, 0, b"", b""),
        b"P6 20000 20000 255\n",
    ]
    assert set(decode(files)) == {"20000x20000 is past the limit of 256 megapixels"}


def test_a_side_past_its_limit_is_not_blamed_on_megapixels(decode):
    side = 2**20 + 1
    files = [photo_forms.png(side, 1, 8, 0, [bytes(side)]), f"P5 {side} 1 255\n".encode()]
    assert set(decode(files)) == {f"{side}x1 is past the limit of 1048576 pixels a side"}


@pytest.mark.parametrize("order", "<>")
def test_a_bad_pointer_in_exif_does_not_hide_the_orientation(decode, order):
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 2)
    entries = struct.pack(f"{order}HHIIHHIH6x", 0x8769, 4, 1, 9999, 0x0112, 3, 1, 6)
    jpeg, png = saved(pattern(), "JPEG"), saved(pattern(), "PNG")
    files = [
        photo_forms.with_jpeg_segment(jpeg, 0xE1, b"Exif\0\0" + start + entries),
        photo_forms.with_png_chunk(png, b"eXIf", b"Exif\0\0" + start + entries),
        png[:-12] + photo_forms.png_chunk(b"eXIf", start + entries) + png[-12:],
    ]
    for pixels, plain in zip(decode(files), [jpeg, png, png], strict=True):
        np.testing.assert_allclose(pixels, np.rot90(as_pillow_decodes(plain), -1), atol=1)


def test_the_format_suites_decode_as_in_pillow(corpus, decode):
    paths = sorted(path for path in (corpus / "formats").rglob("*.*") if path.is_file())
    decoded = 0

    for path, pixels in zip(paths, decode([path.read_bytes() for path in paths]), strict=True):
        if path.name.startswith("x"):
            assert "PNG" in pixels and "not a JPEG" not in pixels, path
        elif "x12_" in path.name or "_dnl" in path.name:
            assert ("DNL" if "_dnl" in path.name else "precision 12") in pixels, path
        else:
            # Pillow rounds 5 and 6 bits down, and libjpeg's versions round a little differently.
            slack = 1 if path.name.startswith("rgb16") or path.suffix == ".jpg" else 0
            # It lacks this order of masks, but the suite has the same picture without any.
            twin = path.with_name("rgb24.bmp") if path.name == "rgb32bf.bmp" else path
            expected = as_pillow_decodes(twin.read_bytes())
            assert not isinstance(pixels, str), f"{path}: {pixels}"
            np.testing.assert_allclose(pixels, expected, atol=slack, err_msg=str(path))
            decoded += 1

    assert decoded >= 300


@pytest.fixture
def yunet(corpus):
    return ("detect", "--json", "--backend", "cpu", "-m", corpus / "models/yunet_2023mar.onnx")


def test_one_photo_in_every_form_gives_the_same_faces(apunn, corpus, yunet, tmp_path):
    photo = Image.open(corpus / "images/apollo11_crew.jpg").crop((90, 50, 491, 281))
    forms = LOSSLESS | LOSSY
    for name, write in forms.items():
        (tmp_path / name).write_bytes(write(photo))

    found = dict(zip(forms, lines(apunn(*yunet, *forms, cwd=tmp_path)), strict=True))
    assert len(found["png"]["faces"]) == 3
    for name, line in found.items():
        assert_same_faces(line, found["png"], None if name in LOSSLESS else 0.85)


def test_native_detection_is_opencvs(apunn, corpus, yunet):
    expected = map(json.loads, (corpus / "expected/yunet.jsonl").read_text().splitlines())
    found = lines(apunn(*yunet, "--native", ".", cwd=corpus / "images"))

    for ours, theirs in zip(found, sorted(expected, key=lambda line: line["image"]), strict=True):
        assert_same_faces(ours, theirs)
        scores = [face["score"] for face in ours["faces"]]
        assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_a_jpeg_decoded_small_reports_full_size_pixels(apunn, corpus, yunet, tmp_path, orientation):
    photo = Image.open(corpus / "images/apollo11_crew.jpg").resize((1803, 1413))
    (tmp_path / "a").write_bytes(photo_forms.oriented(photo, orientation, "JPEG", quality=95))
    photo.save(tmp_path / "b", "PPM")

    reduced, full = lines(apunn(*yunet, "--min-face", 128, "a", "b", cwd=tmp_path))
    assert len(full["faces"]) == 3
    assert_same_faces(reduced, full, 0.85)


def test_a_missing_photo_is_named(apunn, network_file):
    result = apunn("detect", "-m", network_file("yunet"), "--json", "gone.jpg", status=1)
    assert complaint(result) == "apunn: gone.jpg: No such file or directory"
    assert lines(result) == [{"image": "gone.jpg", "error": "gone.jpg: No such file or directory"}]
