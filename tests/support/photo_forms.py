"""Writes one picture in each form that people save, for the command's tests and fuzzing seeds."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

# What to do to an upright picture so that each Exif orientation turns it upright again.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def pattern(width=37, height=23):
    """Smooth colours, no two corners alike."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return Image.fromarray((np.dstack([x, y, (1 - x) * (1 - y)]) * 255).astype(np.uint8))


def saved(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def oriented(picture, orientation, format, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = picture.transpose(STORED[orientation]) if orientation in STORED else picture
    return saved(stored, format, exif=exif, **options)


def without_huffman_tables(jpeg):
    """As a webcam sends it."""
    kept, at = jpeg[:2], 2
    while jpeg[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
        kept += b"" if jpeg[at + 1] == 0xC4 else jpeg[at:end]
        at = end
    return kept + jpeg[at:]


def png(width, height, depth, colour, rows):
    def chunk(name, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), name, data, zlib.crc32(name + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def deep(picture, maximum=65535):
    return np.rint(np.asarray(picture) * (maximum / 255)).astype(">u2")


def pnm(kind, picture, maximum, body):
    return f"{kind}\n# a comment\n{picture.width} {picture.height}\n{maximum}\n".encode() + body


def as_text(picture):
    return " ".join(map(str, np.asarray(picture).ravel().tolist())).encode() + b"\n"


def bmp(width, height, bits, compression, extra, pixels, info_size=40):
    start = 54 + len(extra)
    header = struct.pack("<2sIII", b"BM", start + len(pixels), 0, start)
    info = struct.pack("<IiiHHI20x", info_size, width, height, 1, bits, compression)
    return header + info + extra + pixels


def bmp_run_lengths(picture):
    indexed = picture.quantize()
    palette = np.zeros((256, 4), np.uint8)
    colours = np.reshape(indexed.getpalette(), (-1, 3))
    palette[: len(colours), :3] = colours[:, ::-1]
    runs = [np.dstack([np.ones_like(row), row]).tobytes() for row in np.asarray(indexed)[::-1]]
    return bmp(*picture.size, 8, 1, palette.tobytes(), b"\0\0".join(runs) + b"\0\1")


def bmp_as_gimp(picture):
    """Top down, with its masks inside a header of 56 bytes."""
    masks = struct.pack("<4I", 0xFF, 0xFF00, 0xFF0000, 0xFF000000)
    return bmp(picture.width, -picture.height, 32, 3, masks, picture.convert("RGBA").tobytes(), 56)


LOSSLESS = {
    "png": lambda p: saved(p, "PNG"),
    "png-alpha": lambda p: saved(p.convert("RGBA"), "PNG"),
    "png-16-bit": lambda p: png(*p.size, 16, 2, [row.tobytes() for row in deep(p)]),
    "bmp": lambda p: saved(p, "BMP"),
    "bmp-gimp": bmp_as_gimp,
    "ppm": lambda p: saved(p, "PPM"),
    "ppm-text": lambda p: pnm("P3", p, 255, as_text(p)),
    "ppm-10-bit": lambda p: pnm("P6", p, 1023, deep(p, 1023).tobytes()),
    "ppm-16-bit": lambda p: pnm("P6", p, 65535, deep(p).tobytes()),
    "webp-lossless": lambda p: saved(p, "WEBP", lossless=True, method=0),
    "webp-animated": lambda p: saved(
        p, "WEBP", lossless=True, method=0, save_all=True, append_images=[p.rotate(180)]
    ),
    "webp-exif-6": lambda p: oriented(p, 6, "WEBP", lossless=True, method=0),
    **{f"png-exif-{n}": lambda p, n=n: oriented(p, n, "PNG") for n in range(1, 9)},
}

LOSSY = {
    "jpeg": lambda p: saved(p, "JPEG", quality=90),
    "jpeg-444": lambda p: saved(p, "JPEG", quality=90, subsampling=0),
    "jpeg-progressive": lambda p: saved(p, "JPEG", quality=90, progressive=True),
    "jpeg-cmyk": lambda p: saved(p.convert("CMYK"), "JPEG", quality=90),
    "jpeg-grey": lambda p: saved(p.convert("L"), "JPEG", quality=90),
    "jpeg-webcam": lambda p: without_huffman_tables(saved(p, "JPEG", quality=90, subsampling=1)),
    "jpeg-with-second-picture": lambda p: saved(p, "JPEG") + saved(p.rotate(180), "JPEG"),
    "png-grey": lambda p: saved(p.convert("L"), "PNG"),
    "png-grey-alpha": lambda p: saved(p.convert("LA"), "PNG"),
    "png-palette": lambda p: saved(p.quantize(), "PNG"),
    "bmp-palette": lambda p: saved(p.quantize(), "BMP"),
    "bmp-run-lengths": bmp_run_lengths,
    "gif": lambda p: saved(p, "GIF"),
    "gif-animated": lambda p: saved(p, "GIF", save_all=True, append_images=[p.rotate(180)]),
    "pgm": lambda p: saved(p.convert("L"), "PPM"),
    "pgm-text": lambda p: pnm("P2", p, 255, as_text(p.convert("L"))),
    "webp": lambda p: saved(p, "WEBP", quality=90),
    **{f"jpeg-exif-{n}": lambda p, n=n: oriented(p, n, "JPEG", quality=90) for n in range(1, 9)},
}

ONE_BIT = {
    "pbm": lambda p: saved(p.convert("1"), "PPM"),
    "pbm-text": lambda p: pnm("P1", p, "", as_text(1 - np.asarray(p.convert("1")).astype(int))),
    "png-1-bit": lambda p: saved(p.convert("1"), "PNG"),
    "bmp-1-bit": lambda p: saved(p.convert("1"), "BMP"),
}

FORMS = LOSSLESS | LOSSY | ONE_BIT
