"""Writes one picture in each form that people save, for the command's tests and fuzzing seeds."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps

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


def noisy(width=96, height=96):
    """Equally costly to store in every part."""
    noise = np.random.default_rng(0).integers(0, 64, (height, width, 3), np.uint8)
    return Image.fromarray(np.asarray(pattern(width, height)) // 4 * 3 + noise)


def saved(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def as_pillow_decodes(data):
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    picture.info.pop("transparency", None)
    return np.asarray(picture.convert("RGB"))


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


def png_chunk(name, data):
    return struct.pack(f">I4s{len(data)}sI", len(data), name, data, zlib.crc32(name + data))


def with_png_chunk(file, name, data):
    """Puts it after the header."""
    return file[:33] + png_chunk(name, data) + file[33:]


def with_jpeg_segment(jpeg, code, data):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, code, len(data) + 2) + data + jpeg[2:]


def png(width, height, depth, colour, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = map(png_chunk, [b"IHDR", b"IDAT", b"IEND"], [header, pixels, b""])
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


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
    "png-alpha-and-trns": lambda p: with_png_chunk(
        saved(p.convert("RGBA"), "PNG"), b"tRNS", bytes(6)
    ),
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
    "jpeg-with-second-picture": lambda p: saved(
        p, "MPO", save_all=True, append_images=[p.rotate(180)]
    ),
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


def see_through(picture):
    picture = picture.copy()
    picture.putalpha(100)
    return picture


def tiff(picture, **options):
    return saved(picture, "TIFF", **options)


def tiled_tiff(picture):
    """Big-endian, in one tile that overhangs the picture."""
    tile = picture.crop((0, 0, 48, 32)).tobytes()
    tags = {256: picture.width, 257: picture.height, 258: 8, 262: 2, 277: 3}
    tags |= {322: 48, 323: 32, 324: 8, 325: len(tile)}
    entries = b"".join(struct.pack(">HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    start = struct.pack(">2sHI", b"MM", 42, 8 + len(tile))
    return start + tile + struct.pack(">H", len(tags)) + entries + bytes(4)


TIFF = {
    "tiff": tiff,
    "tiff-big": lambda p: tiff(p, big_tiff=True),
    "tiff-tiled": tiled_tiff,
    "tiff-alpha": lambda p: tiff(see_through(p)),
    "tiff-grey-alpha": lambda p: tiff(see_through(p.convert("L"))),
    "tiff-16-bit": lambda p: tiff(Image.fromarray(deep(p.convert("L")).astype(np.uint16))),
    "tiff-pages": lambda p: tiff(p, save_all=True, append_images=[p.rotate(180)]),
    "tiff-fax": lambda p: tiff(p.convert("1"), compression="group4"),
    **{f"tiff-{m}": lambda p, m=m: tiff(p.convert(m)) for m in ("1", "L", "P", "CMYK")},
    **{
        f"tiff-{name}": lambda p, name=name: tiff(p, compression=name)
        for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")
    },
}

FINE_AVIF = {"quality": 100, "speed": 10, "max_threads": 1}
AVIF = {
    "avif": lambda p: saved(p, "AVIF", **FINE_AVIF),
    "avif-444": lambda p: saved(p, "AVIF", subsampling="4:4:4", **FINE_AVIF),
    "avif-limited": lambda p: saved(p, "AVIF", range="limited", **FINE_AVIF),
    "avif-grey": lambda p: saved(p, "AVIF", subsampling="4:0:0", **FINE_AVIF),
    "avif-alpha": lambda p: saved(see_through(p), "AVIF", **FINE_AVIF),
    "avif-animated": lambda p: saved(
        p, "AVIF", save_all=True, append_images=[p.rotate(180)], **FINE_AVIF
    ),
    **{f"avif-turn-{n}": lambda p, n=n: oriented(p, n, "AVIF", **FINE_AVIF) for n in range(2, 9)},
}

PART = b"--edge\r\nContent-Type: image/jpeg\r\n\r\n"
MOTION_JPEG = {
    "plain": b"".join,
    "padded": lambda frames: b"".join(frame + bytes(37) for frame in frames),
    "stale-bytes": lambda frames: b"".join(frame + frame[-40:] for frame in frames),
    "multipart": lambda frames: b"".join(PART + frame + b"\r\n" for frame in frames),
    "no-end-markers": lambda frames: b"".join(frame[:-2] for frame in frames),
    "thumbnails": lambda frames: b"".join(
        with_jpeg_segment(frame, 0xE0, b"JFXX\0\x10" + frames[0]) for frame in frames
    ),
}


def motion_photo(picture):
    """Its video happens to hold a JPEG."""
    jpeg = saved(picture, "JPEG")
    boxes = {b"ftyp": b"mp42\0\0\0\0isommp42", b"mdat": jpeg * 2, b"moov": bytes(20)}
    return jpeg + b"".join(
        struct.pack(">I", 8 + len(data)) + name + data for name, data in boxes.items()
    )


def with_listed_gain_map(picture):
    items = b'<Container:Item Item:Mime="image/jpeg"/>' * 2
    xmp = b"http://ns.adobe.com/xap/1.0/\0<Container:Directory>" + items
    main = with_jpeg_segment(saved(picture, "JPEG"), 0xE1, xmp)
    return main + saved(picture.convert("L"), "JPEG")


WITH_MORE_BEHIND = {
    "mpo": lambda p: saved(p, "MPO", save_all=True, append_images=[p.rotate(180), p.reduce(2)]),
    "motion-photo": motion_photo,
    "gain-map": with_listed_gain_map,
}
