"""The disk cache of programs, routes and tiles: whatever happens to it costs a rebuild at most."""

import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.nets import Net, Sample
from support.reference import assert_outputs_close
from support.rigs import on_rig
from tools.dev.rigs import RIGS, Layer, open_context

from apunn import Model, Runner

RIG = "layered"
PROGRAMS = 3  # pool, elementwise, and the convolution by which tiles are fitted to the compiler
HEADER = struct.Struct("<8s5Q")  # magic, format, library, key, size, checksum


@pytest.fixture(scope="module")
def sample():
    net = Net()
    pooled = net.pool("Max", net.image(5), 3, 2)
    return Sample(net.model(net.Mul(pooled, pooled)), net.inputs)


def run_counted(sample, options):
    with (
        Layer().counting("clCreateProgramWithSource") as calls,
        open_context(backend="gpu", **options) as context,
        Runner(Model(sample.model), context) as runner,
    ):
        outputs = runner.run(*sample.inputs)
        counters = runner.counters()
    return outputs, counters, calls.total()


def source_builds(sample, folder, **options):
    """Runs the sample in a new context, which must get it right on the device."""
    options["cache_dir"] = str(folder)
    outputs, counters, builds = on_rig(RIG, run_counted, sample, options)

    assert (counters.gpu_runs, counters.fallbacks) == (1, 0)
    assert_outputs_close(outputs, sample.expected)
    return builds


@pytest.fixture(scope="module")
def first_cache(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "made" / "on" / "demand"
    assert source_builds(sample, folder) == PROGRAMS
    assert len(list(folder.glob("program-*"))) == PROGRAMS
    return folder


@pytest.fixture
def filled(first_cache, tmp_path):
    """A copy, as on an identical unit."""
    return shutil.copytree(first_cache, tmp_path / "filled")


def snapshot(folder):
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.iterdir()}


def resealed(entry, contents):
    """The entry with other contents and a checksum that fits them."""
    checksum = 0xCBF29CE484222325
    for byte in contents:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return HEADER.pack(*HEADER.unpack_from(entry)[:4], len(contents), checksum) + contents


def flipped(entry, index):
    changed = bytearray(entry)
    changed[index] ^= 1
    return bytes(changed)


DAMAGE = {
    "empty": lambda entry: b"",
    "cut in the header": lambda entry: entry[:20],
    "truncated": lambda entry: entry[:-1],
    "extended": lambda entry: entry + b"\0",
    "corrupt": lambda entry: flipped(entry, (HEADER.size + len(entry)) // 2),
    "another format": lambda entry: flipped(entry, 8),
    "another library version": lambda entry: flipped(entry, 16),
    "another key": lambda entry: flipped(entry, 24),
    "refused by the driver": lambda entry: resealed(entry, b"not a binary" * 9),
}


def test_a_filled_cache_builds_nothing_and_stays_as_it_is(sample, filled):
    before = snapshot(filled)
    assert source_builds(sample, filled) == 0
    assert snapshot(filled) == before


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_rebuilt(sample, filled, damage):
    for path in filled.iterdir():
        path.write_bytes(DAMAGE[damage](path.read_bytes()))

    assert source_builds(sample, filled) == PROGRAMS
    assert source_builds(sample, filled) == 0


def test_one_program_is_not_taken_for_another(sample, filled):
    first, second, _ = filled.glob("program-*")
    second.write_bytes(first.read_bytes())
    assert source_builds(sample, filled) == 1


def test_a_binary_that_builds_but_cannot_be_launched_is_rebuilt(sample, filled):
    first, second, _ = filled.glob("program-*")
    second.write_bytes(resealed(second.read_bytes(), first.read_bytes()[HEADER.size :]))

    assert source_builds(sample, filled) == 1
    assert source_builds(sample, filled) == 0


@pytest.mark.parametrize("byte", [b"\0", b"\x7f", b"\xff"])
def test_senseless_measurements_with_a_good_checksum_do_no_harm(sample, filled, byte):
    (routes,) = filled.glob("routes-*")
    entry = routes.read_bytes()
    routes.write_bytes(resealed(entry, byte * (len(entry) - HEADER.size)))

    style = byte * 20 + bytes(8)
    routes.with_name(routes.name.replace("routes", "tiles")).write_bytes(resealed(entry, style))
    assert source_builds(sample, filled) == 0


def test_a_read_only_cache_is_used_and_never_written(sample, filled):
    assert source_builds(sample, filled, cache_read_only=1) == 0

    next(filled.glob("program-*")).unlink()
    before = snapshot(filled)
    assert source_builds(sample, filled, cache_read_only=1) == 1
    assert snapshot(filled) == before


def test_a_folder_that_cannot_be_made_only_loses_the_cache(sample, tmp_path):
    (tmp_path / "file").touch()
    assert source_builds(sample, tmp_path / "file" / "cache") == PROGRAMS


def test_an_entry_that_cannot_be_replaced_leaves_no_draft(sample, filled):
    blocked = next(filled.glob("program-*"))
    blocked.unlink()
    blocked.mkdir()
    before = set(filled.iterdir())

    assert source_builds(sample, filled) == 1
    assert set(filled.iterdir()) == before


def test_processes_fill_one_cache_at_once(apunn, sample, first_cache, cache_dir, tmp_path):
    (tmp_path / "model.onnx").write_bytes(sample.model)
    np.save(tmp_path / "input.npy", sample.inputs[0])

    def run_once(number):
        results = tmp_path / str(number)
        files = [tmp_path / "model.onnx", "--input", tmp_path / "input.npy"]
        options = ["--output-dir", results, "--backend", "gpu", "--cache-dir", cache_dir]
        assert not apunn("run", *files, *options, env=RIGS[RIG].environment).stderr
        assert_outputs_close([np.load(results / "0.npy")], sample.expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_once, range(4)))

    assert snapshot(cache_dir).keys() == snapshot(first_cache).keys()
    assert source_builds(sample, cache_dir) == 0
