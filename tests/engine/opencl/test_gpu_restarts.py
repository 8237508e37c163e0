"""What one start leaves to the next: a driver's crash, and a verdict that no GPU is worth using."""

import ctypes
import os
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support.command import COMMAND
from support.gpu import subject
from support.nets import Net, Sample
from support.programs import run
from support.reference import assert_outputs_close
from support.rigs import on_rig, require_rig, wait_until
from tools.dev.rigs import RIGS, Layer, Worker
from tools.dev.rigs.catalogue import VENDORS

from apunn import Context

DAY_S = 24 * 3600
ABORTED = -signal.SIGABRT


@pytest.fixture(scope="module")
def sample():
    net = Net()
    return Sample(net.model(net.pool("Max", net.image(5), 3, 2)), net.inputs)


class Machine:
    """A user's folders, a copy of PoCL's ICD file, and an application to start."""

    def __init__(self, folder, sample, rig):
        require_rig(RIGS[rig])
        self.folder, self.sample = folder, sample
        self.vendors = folder / "vendors"
        self.vendors.mkdir()
        shutil.copy(VENDORS / "pocl.icd", self.vendors)
        (folder / "model.onnx").write_bytes(sample.model)
        np.save(folder / "input.npy", sample.inputs[0])
        self.environment = {
            **RIGS[rig].environment,
            "OCL_ICD_VENDORS": str(self.vendors),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "XDG_RUNTIME_DIR": str(folder / "runtime"),
        }

    def command(self, *options):
        files = ["model.onnx", "--input", "input.npy", "--output-dir", "."]
        return [COMMAND, "run", *files, "--wait", *options]

    def start(self, *options, status=0, **variables):
        """Gives the standard error of a start, which must get the right result if it survives."""
        (self.folder / "0.npy").unlink(missing_ok=True)
        environment = {**self.environment, **variables}
        result = run(*self.command(*options), status=status, env=environment, cwd=self.folder)
        if status == 0:
            assert_outputs_close([np.load(self.folder / "0.npy")], self.sample.expected)
        return result.stderr

    def probe(self, *options, status=0, **variables):
        environment = {**self.environment, **variables}
        run(COMMAND, "probe", "--gemm", "own", *options, status=status, env=environment)

    def hang(self):
        process = subprocess.Popen(
            self.command(),
            env={**os.environ, **self.environment, "RIG_CRASH": "hang"},
            cwd=self.folder,
            stdout=subprocess.PIPE,
        )
        assert process.stdout.readline() == b"hanging\n"
        return process

    def loads_drivers(self, *options, **variables):
        return "libpocl" in self.start(*options, LD_DEBUG="files", **variables)

    def let_days_pass(self, days):
        then = time.time() - days * DAY_S
        for path in (self.folder / "cache/apunn").iterdir():
            os.utime(path, (then, then))


@pytest.fixture
def machine(tmp_path, sample):
    return Machine(tmp_path, sample, "layered")


@pytest.mark.parametrize("backend", ["auto", "gpu"])
@pytest.mark.parametrize(("how", "status"), [("abort", ABORTED), ("exit", 1)])
def test_a_driver_that_crashes_costs_one_start(machine, how, status, backend):
    machine.start("--backend", backend, status=status, RIG_CRASH=how)
    for _ in range(2):
        assert "crashed" in machine.start("--backend", backend, RIG_CRASH=how)


@pytest.mark.parametrize("how", ["exit", "exit-elsewhere"])
def test_a_driver_that_exits_is_not_tried_again_by_itself(machine, how):
    machine.start(status=1, RIG_CRASH=how)
    machine.let_days_pass(400)
    assert "crashed" in machine.start(RIG_CRASH=how)


def test_a_second_death_in_a_row_is_the_last(machine):
    machine.start(status=ABORTED, RIG_CRASH="abort")
    machine.let_days_pass(2)
    machine.start(status=ABORTED, RIG_CRASH="abort")
    machine.let_days_pass(400)
    assert "crashed" in machine.start(RIG_CRASH="abort")


def test_other_drivers_are_tried(machine):
    machine.start(status=1, RIG_CRASH="exit")
    shutil.copy(machine.vendors / "pocl.icd", machine.vendors / "new.icd")
    machine.start(status=1, RIG_CRASH="exit")
    machine.start(status=1, RIG_CRASH="exit", RUSTICL_ENABLE="radeonsi")


def test_a_probe_tries_the_driver_again(machine):
    machine.start(status=1, RIG_CRASH="exit")
    machine.probe(status=1, RIG_CRASH="exit")
    assert "crashed" in machine.start(RIG_CRASH="exit")

    machine.probe()
    assert not machine.start("--backend", "gpu")


@pytest.mark.parametrize("cache", ["/proc/self/cache", ""], ids=["cannot be made", "none"])
def test_without_a_cache_the_runtime_folder_remembers(machine, cache):
    machine.start("--cache-dir", cache, status=ABORTED, RIG_CRASH="abort")
    assert "crashed" in machine.start("--cache-dir", cache, RIG_CRASH="abort")


def test_a_killed_process_loses_the_gpu_only_for_a_day(machine):
    with machine.hang() as process:
        process.kill()
    assert "killed" in machine.start("--backend", "gpu")

    machine.let_days_pass(1.1)
    for _ in range(2):
        assert not machine.start("--backend", "gpu")


def test_a_process_that_is_still_warming_up_keeps_no_other_from_the_gpu(machine):
    with machine.hang() as process:
        try:
            assert not machine.start("--backend", "gpu")
        finally:
            process.kill()


def exit_during_a_warm_up():
    layer = Layer()
    layer.hold_call(1, "clBuildProgram")
    with subject().opened(backend="auto", warm_up_after_ms=0) as (_, runner):
        wait_until(lambda: subject().check(runner) or layer.struck())
        assert list(Path(os.environ["XDG_CACHE_HOME"]).glob("apunn/warming-*"))
        ctypes.CDLL(None).exit(7)


def test_an_application_that_exits_during_a_warm_up_keeps_its_gpu(machine):
    rig = RIGS["layered"].with_environment(**machine.environment)
    with Worker(rig) as worker, pytest.raises(Exception, match="ended with 7"):
        worker.call(exit_during_a_warm_up)
    assert not machine.start("--backend", "gpu")


# ---- Verdicts ----


@pytest.fixture
def without_gpu(tmp_path, sample):
    machine = Machine(tmp_path, sample, "pocl")
    assert machine.loads_drivers()
    return machine


def test_drivers_without_a_gpu_are_loaded_once(without_gpu):
    assert not without_gpu.loads_drivers()
    assert "really the CPU" in without_gpu.start(APUNN_LOG="info")
    assert without_gpu.loads_drivers("--backend", "gpu")


def test_they_are_loaded_again_when_they_or_their_environment_change(without_gpu):
    assert not without_gpu.loads_drivers(UNRELATED="1")
    assert without_gpu.loads_drivers(RUSTICL_ENABLE="radeonsi")

    driver = without_gpu.folder / "libdriver.so"
    (without_gpu.vendors / "new.icd").write_text(f"{driver}\n")
    for version in (b"1", b"22"):
        driver.write_bytes(version)
        assert without_gpu.loads_drivers()
        assert not without_gpu.loads_drivers()


def look(cache_dir, slow=False, probe=False):
    """Gives the GPU's state, and whether the driver was asked anything."""
    options = {"backend": "auto", "memory": "mapped", "gemm": "own", "threads": 1, "isa": "scalar"}
    with Layer() as layer, Context(cache_dir=cache_dir, **options) as context:
        layer.slow_device(0, 20_000 if slow else 0)
        calls = layer.count()
        context.probe() if probe else context.wait()
        return context.state().gpu, layer.count() > calls


def backdate(path, days):
    """Both kinds of entry start with the time of their measurement."""
    entry = bytearray(path.read_bytes())
    struct.pack_into("<q", entry, 48, int(time.time() - days * DAY_S))
    checksum = 0xCBF29CE484222325
    for byte in entry[48:]:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    struct.pack_into("<Q", entry, 40, checksum)
    path.write_bytes(entry)


@pytest.mark.parametrize("end", ["expiry", "probe"])
def test_a_gpu_that_is_too_slow_is_remembered_for_a_while(cache_dir, end):
    assert on_rig("layered", look, cache_dir, slow=True) == ("ready", True)
    assert on_rig("layered", look, cache_dir) == ("off", False)

    if end == "probe":
        on_rig("layered", look, cache_dir, probe=True)
    else:
        for path in (*cache_dir.glob("verdict-*"), *cache_dir.glob("probe-*")):
            backdate(path, 8)
    assert on_rig("layered", look, cache_dir) == ("ready", True)


def look_despite_a_failure(cache_dir):
    with Layer() as layer:
        layer.fail_calls(1, function="clGetDeviceIDs")
        with Context(backend="auto", cache_dir=cache_dir) as context:
            context.wait()
            return context.state().gpu


def test_a_failure_is_no_verdict(cache_dir):
    assert on_rig("layered", look_despite_a_failure, cache_dir) == "off"
    assert not list(cache_dir.iterdir())


def test_a_relative_cache_folder_is_ignored(machine):
    machine.start("--backend", "gpu", XDG_CACHE_HOME="relative", HOME=machine.folder / "home")
    assert list(machine.folder.glob("home/.cache/apunn/program-*"))
    assert not (machine.folder / "relative").exists()
