"""Photos that have lost something: what is refused, what is read, and --allow-damaged."""

import numpy as np
from PIL import Image

from support.command import TRUNCATED, complaint, lines
from support.photo_forms import FORMS, as_pillow_decodes, noisy, saved, tiff

JPEGS = {
    "baseline": saved(noisy(), "JPEG", quality=100),
    "optimised": saved(noisy(), "JPEG", quality=95, optimize=True),
    "progressive": saved(noisy(), "JPEG", quality=95, progressive=True),
    "restarts": saved(noisy(), "JPEG", quality=95, restart_marker_rows=1),
}


def test_zeros_in_place_of_a_jpegs_data_are_refused(read_photos):
    files = {}
    for name, jpeg in JPEGS.items():
        for kept in (len(jpeg) // 6, len(jpeg) // 2, len(jpeg) * 9 // 10):
            zeroed = jpeg[:kept] + bytes(len(jpeg) * 9)
            files[name, kept, "open"] = zeroed
            files[name, kept, "closed"] = zeroed + jpeg[-2:]
            files[name, kept, "hole"] = jpeg[:kept] + bytes(512) + jpeg[kept + 512 :]

    strict, lenient = read_photos(files.values()), read_photos(files.values(), "--allow-damaged")
    assert [key for key, line in zip(files, strict, strict=True) if "error" not in line] == []
    assert [key for key, line in zip(files, lenient, strict=True) if "warning" not in line] == []


def test_zeros_that_stand_for_as_many_blocks_as_they_replaced_are_refused(read_photos):
    jpeg = saved(noisy(), "JPEG", quality=75)
    files = [jpeg[:at] + bytes(40) + jpeg[at + 40 :] for at in range(700, len(jpeg) - 99, 97)]
    assert len(files) > 9
    assert all("error" in line for line in read_photos(files))


def test_a_file_that_lacks_only_its_end_marker_is_whole(read_photos):
    flat = saved(noisy().crop((0, 0, 96, 960)), "JPEG", optimize=True)
    assert bytes(64) in flat
    pairs = [(flat, flat), (FORMS["png"](noisy()), FORMS["png"](noisy())[:-12])]
    pairs.append((flat, flat[:-2] + b"a few spare bytes" + flat[-2:]))
    for jpeg in JPEGS.values():
        pairs += [
            (jpeg, jpeg[:-2] + end) for end in (b"", b"\xff", bytes(999), bytes(99) + jpeg[-2:])
        ]

    for (whole, _), line in zip(pairs, read_photos([cut for _, cut in pairs]), strict=True):
        assert line.keys() & {"error", "warning"} == set()
        np.testing.assert_allclose(line["pixels"], as_pillow_decodes(whole), atol=1)


def test_a_flat_jpeg_may_be_padded_but_not_zeroed(read_photos):
    below = Image.new("RGB", (96, 960), (128, 128, 128))
    below.paste(noisy(96, 32), (0, 928))
    blanks = [Image.new("RGB", (320, 240), colour) for colour in [(128,) * 3, (200, 30, 90)]]
    jpegs = [saved(each, "JPEG", optimize=True) for each in [below, below.rotate(180), *blanks]]
    assert all(bytes(64) in jpeg for jpeg in jpegs)

    pads = [bytes(48), bytes(4000), b"\x55" * 99]
    padded = [(jpeg, jpeg[:-2] + pad + jpeg[-2:]) for jpeg in jpegs for pad in pads]
    for (whole, _), line in zip(padded, read_photos([data for _, data in padded]), strict=True):
        assert line.keys() & {"error", "warning"} == set()
        np.testing.assert_allclose(line["pixels"], as_pillow_decodes(whole), atol=1)

    flat = jpegs[0]
    zeroed = [flat[:-400] + bytes(400), flat[:-400] + bytes(398) + flat[-2:]]
    zeroed.append(flat[:-400] + bytes(200) + flat[-200:])
    assert all("zeros" in line["error"] for line in read_photos(zeroed))


def test_zeros_in_a_scan_that_comes_before_the_other_channels_are_refused(read_photos, monkeypatch):
    """libjpeg has not yet set those channels' tables, where glibc is told to leave junk."""
    monkeypatch.setenv("MALLOC_PERTURB_", "65")
    jpeg = JPEGS["baseline"]
    first_channel_alone = bytes.fromhex("ffda 0008 01 0100 003f00")
    header = jpeg[: jpeg.index(b"\xff\xda")] + first_channel_alone

    assert "zeros" in read_photos([header + bytes(len(jpeg) * 9) + jpeg[-2:]])[0]["error"]


def test_a_progressive_jpeg_cut_near_the_end_of_a_scan_is_damaged(read_photos):
    jpeg = JPEGS["progressive"]
    files = [jpeg[: jpeg.rindex(b"\xff\xc4") + extra] for extra in (0, 1, 3, 9, 30)]

    assert {line["error"] for line in read_photos(files)} == {TRUNCATED}
    for line in read_photos(files, "--allow-damaged"):
        assert line["warning"] == TRUNCATED
        assert np.abs(line["pixels"] - as_pillow_decodes(jpeg).astype(int)).mean() < 6


def test_allow_damaged_reads_the_rows_that_are_there(read_photos):
    names = ["jpeg", "png", "gif", "webp", "webp-lossless", "bmp-gimp", "ppm", "ppm-text"]
    whole = {name: FORMS[name](noisy(96, 192)) for name in names}
    whole |= {"tiff": tiff(noisy(96, 192)), "gif": saved(noisy(96, 192), "GIF", interlace=False)}
    cuts = [data[: len(data) * 2 // 3] for data in whole.values()]

    assert all("error" in line for line in read_photos(cuts))
    for name, line in zip(whole, read_photos(cuts, "--allow-damaged"), strict=True):
        assert line.get("warning"), name
        expected = as_pillow_decodes(whole[name])
        np.testing.assert_allclose(line["pixels"][:32], expected[:32], atol=1, err_msg=name)
    assert not any("warning" in line for line in read_photos(whole.values(), "--allow-damaged"))


def test_a_pngs_wrong_checksum_is_damage(read_photos):
    png = bytearray(FORMS["png"](noisy()))
    png[-13] ^= 1

    assert "CRC" in read_photos([png])[0]["error"]
    (line,) = read_photos([png], "--allow-damaged")
    assert "CRC" in line["warning"]
    np.testing.assert_array_equal(line["pixels"], noisy())


def test_the_warning_is_also_said_and_a_header_is_still_needed(detect):
    result = detect("--allow-damaged", "-", input=JPEGS["baseline"][:-20])
    assert lines(result)[0]["warning"] == TRUNCATED
    assert complaint(result) == f"apunn: warning: standard input: {TRUNCATED}"
    detect("--allow-damaged", "-", input=JPEGS["baseline"][:99], status=1)
