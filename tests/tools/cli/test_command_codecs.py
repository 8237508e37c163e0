"""The formats whose libraries are loaded late, and the command that is built without any."""

import re
import shutil
import struct

import numpy as np
import pytest
from PIL import Image

from support import photo_forms
from support.command import COMMAND, TRUNCATED, complaint, lines
from support.photo_forms import (
    AVIF,
    FINE_AVIF,
    FORMS,
    TIFF,
    as_pillow_decodes,
    pattern,
    saved,
    tiff,
)
from support.programs import require, run
from tools.dev import BUILD, ROOT


def assert_close(pixels, expected, slack, name):
    assert not isinstance(pixels, str), f"{name}: {pixels}"
    assert pixels.shape == np.shape(expected), name
    assert np.abs(pixels.astype(int) - expected).mean() <= slack, name


def test_tiff_decodes_as_in_pillow(decode):
    files = [write(pattern()) for write in TIFF.values()]
    for name, data, pixels in zip(TIFF, files, decode(files), strict=True):
        assert_close(pixels, as_pillow_decodes(data), 0, name)


def test_tiff_is_turned_upright(decode):
    turns = photo_forms.STORED.items()
    for pixels in decode([tiff(pattern().transpose(how), tiffinfo={274: n}) for n, how in turns]):
        np.testing.assert_array_equal(pixels, pattern())


def test_avif_decodes_as_in_pillow(decode):
    files = [write(pattern(75, 47)) for write in AVIF.values()]
    for name, data, pixels in zip(AVIF, files, decode(files), strict=True):
        assert_close(pixels, as_pillow_decodes(data), 3, name)


def test_heic_of_any_depth_gives_its_colours(decode, tmp_path):
    require("heif-enc")
    picture = pattern(130, 75)
    forms = {
        "plain": (FORMS["png"](picture), []),
        "thumbnail": (FORMS["png"](picture), ["-t", 64]),
        "alpha": (saved(photo_forms.see_through(picture), "PNG"), []),
        "10-bit": (FORMS["png-16-bit"](picture), ["-b", 10]),
        "10-bit-avif": (
            FORMS["png-16-bit"](picture),
            ["-b", 10, "--avif", "-p", "chroma=422"],
        ),
    }
    files = []
    for data, words in forms.values():
        (tmp_path / "in.png").write_bytes(data)
        run("heif-enc", "-q", 90, *words, "in.png", "-o", "out", cwd=tmp_path)
        files.append((tmp_path / "out").read_bytes())

    assert files[0][8:12] == b"heic"
    for name, pixels in zip(forms, decode(files), strict=True):
        assert_close(pixels, picture, 3, name)


def test_references_that_an_older_libheif_refuses_do_not_matter(decode):
    """An iPhone ties its gain map and Exif to an item that libheif takes for no picture."""
    exif = Image.Exif()
    exif[0x010F] = "a maker"
    avif = saved(photo_forms.see_through(pattern(75, 47)), "AVIF", exif=exif, **FINE_AVIF)

    for kind in (b"auxl", b"cdsc"):
        target = avif.index(kind) + 8
        (pixels,) = decode([avif[:target] + struct.pack(">H", 99) + avif[target + 2 :]])
        assert_close(pixels, pattern(75, 47), 3, kind)


def test_refusals_give_the_cause(decode):
    avif, plain = AVIF["avif"](pattern()), tiff(pattern())
    size_at = avif.index(b"ispe") + 8
    huge = photo_forms.tiled_tiff(pattern())
    for side in pattern().size:
        huge = huge.replace(struct.pack(">HIH", 3, 1, side), struct.pack(">HIH", 3, 1, 20000))

    cases = [
        (avif[:size_at] + struct.pack(">II", 20000, 20000) + avif[size_at + 8 :], "256 megapixels"),
        (huge, "256 megapixels"),
        (avif[:-40], TRUNCATED),
        (plain[:-40], "cut short"),
        (tiff(pattern(), tiffinfo={254: 1}), "raw file"),
        (tiff(pattern().convert("F")), "32-bit"),
    ]
    for (_, cause), error in zip(cases, decode([data for data, _ in cases]), strict=True):
        assert cause in str(error)


LATE = {"libheif": AVIF["avif"], "libtiff": tiff}


@pytest.mark.parametrize("library", LATE)
def test_a_library_is_loaded_only_for_its_files(detect, tmp_path, library):
    def loaded(data):
        return detect("-", input=data, env={"LD_DEBUG": "libs"}).stderr

    assert not re.search(f"{library}|libyaml", loaded(FORMS["jpeg"](pattern())))
    name = re.search(rf"{library}\.so\.\d+", loaded(LATE[library](pattern())))[0]

    (tmp_path / name).touch()
    (tmp_path / "late").write_bytes(LATE[library](pattern()))
    pattern().save(tmp_path / "a.png")
    result = detect("late", "a.png", env={"LD_LIBRARY_PATH": tmp_path}, status=1)
    assert f"install {name}" in complaint(result)
    assert "faces" in lines(result)[1]


@pytest.fixture(scope="module")
def stb_command(tmp_path_factory):
    """Only the command's own files are compiled again."""
    folder = tmp_path_factory.mktemp("stb")
    shutil.copy(BUILD / "libapunn.a", folder)
    words = [f"BUILD={folder}", "CODECS=stb", "CFLAGS=-O0", f"--old-file={folder}/libapunn.a"]
    run("make", "-s", *words, folder / "apunn", cwd=ROOT, env={"MAKEFLAGS": None})
    return folder / "apunn"


def test_the_stb_command_needs_no_image_library(stb_command, decode):
    require("readelf")
    needed = re.findall(r"NEEDED.*\[(lib\w+)", run("readelf", "-d", stb_command).stdout)
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "libcjson"}
    assert "libjpeg" in run("readelf", "-d", COMMAND).stdout

    forms = {name: write(pattern()) for name, write in FORMS.items() if "webp" not in name}
    for (name, data), pixels in zip(
        forms.items(), decode(forms.values(), command=stb_command), strict=True
    ):
        exact = name in photo_forms.LOSSLESS
        expected = pattern() if exact else as_pillow_decodes(data)
        assert_close(pixels, expected, name.startswith("jpeg"), name)


def test_the_stb_command_refuses_what_it_cannot_read(stb_command, decode, read_photos):
    others = [FORMS["webp"](pattern()), tiff(pattern()), AVIF["avif"](pattern())]
    assert all("CODECS=stb" in error for error in decode(others, command=stb_command))

    cuts = [FORMS[name](photo_forms.noisy())[:-200] for name in ("jpeg", "png", "gif", "bmp")]
    assert decode(cuts, command=stb_command) == [TRUNCATED] * 4
    assert read_photos(cuts[:1], "--allow-damaged", command=stb_command)[0]["warning"] == TRUNCATED
