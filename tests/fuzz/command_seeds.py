"""Seeds for the fuzzers of the command's readers. Each function yields the files for one target."""

import io
import itertools
import json

import numpy as np

from support import label_forms, photo_forms


def npy():
    for kind, shape in itertools.product(
        ("<f2", "<f4", ">f8", "|u1", ">i2", "<i8", "|b1"), ((), (0, 3), (5,), (2, 3, 2))
    ):
        array = np.arange(int(np.prod(shape))).reshape(shape).astype(kind)
        for version, stored in (((1, 0), array), ((2, 0), array.T), ((3, 0), array)):
            file = io.BytesIO()
            np.lib.format.write_array(file, stored, version)
            yield file.getvalue()


def y4m():
    for colours, size in (
        ("420jpeg", 27),
        ("420mpeg2", 27),
        ("422", 33),
        ("444", 45),
        ("mono", 15),
    ):
        header = f"YUV4MPEG2 W5 H3 F25:1 Ip A1:1 C{colours} XCOLORRANGE=FULL\n".encode()
        yield header + b"FRAME\n" + bytes(range(size)) + b"FRAME Ip\n" + bytes(size)


def photo():
    for write in (photo_forms.FORMS | photo_forms.TIFF | photo_forms.AVIF).values():
        yield write(photo_forms.pattern(9, 5))


def stb():
    picture = photo_forms.pattern(9, 5)
    for write in photo_forms.FORMS.values():
        if (data := write(picture)).startswith((b"\xff\xd8", b"\x89PNG")):
            yield data
    yield photo_forms.without_huffman_tables(photo_forms.saved(picture, "JPEG"))


def motion_jpeg():
    picture = photo_forms.pattern(9, 5)
    frames = [photo_forms.saved(picture, "JPEG", optimize=True)] * 2
    for join in photo_forms.MOTION_JPEG.values():
        yield join(frames)
    for write in photo_forms.WITH_MORE_BEHIND.values():
        yield write(picture)
        yield write(picture) + frames[0]


def labels():
    return (text.encode() for text in label_forms.FORMS.values())


def profile():
    families = ("general", "pointwise", "stem", "depthwise", "connected", "pool", "elementwise")
    cpu = {"cpu.threads": 4, "cpu.cache_kb": 512, "cpu.bandwidth_gbs": 6.5, "cpu.sync_us": 2}
    cpu |= {f"cpu.{family}.gflops": 8 for family in families}
    gpu = {"gpu.launch_us": 5, "gpu.wait_us": 6e1, "gpu.hand_off_us": 3, "gpu.shared_writes": 1}
    gpu |= {f"gpu.{family}.gflops": 40.5 for family in families}

    for figures in (cpu, cpu | gpu):
        yield json.dumps({"version": 1, "name": "é", "estimate": True, "figures": figures}).encode()
