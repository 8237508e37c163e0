"""What the command writes stays whole, and harmless to a terminal."""

import fcntl
import json
import os
import resource
import select
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from support.command import COMMAND, complaint, lines, write_model
from support.photo_forms import noisy, pattern


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_does_not_cut_a_line_that_waits_for_its_reader(arguments, tmp_path, number):
    noisy(256, 256).save(tmp_path / "a.png")
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    command = [COMMAND, *arguments, "--native", "--threshold", "0", tmp_path / "a.png"]

    def catchable():
        signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=writing, preexec_fn=catchable) as process:
        os.close(writing)
        with open(reading, "rb") as pipe:
            assert select.select([pipe], [], [], 60)[0]
            for _ in range(3):
                time.sleep(0.1)
                process.send_signal(number)
            line = pipe.read()

    assert process.returncode == -number
    assert len(line) > 3 * 4096
    assert line.endswith(b"\n") and json.loads(line)["faces"]


def with_small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))


@pytest.mark.parametrize("older", [{}, {"0.npy": b"older", "0.png": b"older", "0.json": b"older"}])
def test_a_failed_write_leaves_the_folder_as_it_was(apunn, arguments, tmp_path, older):
    nodes = [helper.make_node("Relu", ["x"], ["y"])]
    model = write_model(tmp_path / "m.onnx", nodes, {"x": ("f4", [999])}, {"y": "f4"})
    np.save(tmp_path / "x.npy", np.zeros(999, "f4"))
    noisy().save(tmp_path / "a.png")
    (tmp_path / "out").mkdir()
    for name, data in older.items():
        (tmp_path / "out" / name).write_bytes(data)

    for words in (
        [*arguments, "a.png", "--draw", "out/0.png"],
        ["run", model, "--input", "x.npy", "--output-dir", "out"],
        ["bench", model, "--backend", "cpu", "--runs", 1, "--trace", "out/0.json"],
    ):
        result = apunn(*words, cwd=tmp_path, preexec_fn=with_small_files, status=1)
        assert "File too large" in complaint(result)
        assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == older


def test_a_file_that_is_replaced_keeps_its_link_and_its_mode(detect, tmp_path):
    pattern().save(tmp_path / "a.png")
    (tmp_path / "real.png").touch(0o640)
    (tmp_path / "link.png").symlink_to("real.png")

    detect("a.png", "--draw", "link.png")
    assert (tmp_path / "link.png").readlink() == Path("real.png")
    assert (tmp_path / "real.png").stat().st_mode & 0o777 == 0o640
    assert Image.open(tmp_path / "real.png").size == pattern().size


def test_a_pipe_is_written_and_not_replaced(apunn, network_file):
    words = ["--backend", "cpu", "--runs", 1, "--shape", "1x3x12x12", "--trace", "/dev/stderr"]
    assert json.loads(apunn("bench", network_file("pnet"), *words).stderr)


def test_no_control_character_reaches_the_terminal(apunn, tmp_path):
    name, shown = "a\x9b2J\x1b\x7f\x85ě", "a?2J???ě"
    nodes = [helper.make_node("Relu", ["x"], ["y"], name=name)]
    model = write_model(tmp_path / name, nodes, {"x": ("f4", [1, 3, 1, 1])}, {"y": "f4"})
    pattern().save(tmp_path / f"{name}.png")
    (tmp_path / "labels").write_text(f"{name}\n" * 3)

    classify = ["classify", "-m", model, "--labels", "labels", f"{name}.png"]
    assert apunn(*classify, cwd=tmp_path).stdout.count(shown) == 4
    assert apunn("explain", model, "--backend", "cpu").stdout.count(shown) == 2
    assert f"{shown}?: No such" in complaint(
        apunn("classify", "-m", model, name.encode() + b"\x9b", status=1)
    )

    result = apunn(*classify, "--json", cwd=tmp_path)
    assert result.stdout.rstrip("\n").isprintable()
    assert lines(result)[0]["image"] == f"{name}.png"
