"""Gives each contestant a process, which is frozen whenever it is not its turn.

Engines whose idle threads spin would otherwise take cores from the next contestant, and several
of them bring thread runtimes and environment settings that cannot share a process.
"""

import contextlib
import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import timing

Array = NDArray[Any]

PR_SET_PDEATHSIG = 1

# arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA)
REQUEST_AMX = (158, 0x1023, 18)
SIGNAL_STACK = ctypes.create_string_buffer(8192)


@dataclass(frozen=True)
class Job:
    model: Path
    inputs: Mapping[str, Array]
    outputs: tuple[str, ...] = ()
    threads: int = 1
    isa: str = "auto"
    quantized: bool = False


class Session(NamedTuple):
    """`run` is what is timed; `results` gives the outputs of a run, in the model's order."""

    run: timing.Call
    results: Callable[[], list[Array]]


@dataclass(frozen=True)
class Engine:
    """The fastest of `settings` is used. Importing `module` and converting are not timed."""

    name: str
    module: str
    open: Callable[[Job, Any], Session]
    settings: tuple[Any, ...] = (None,)
    convert: Callable[[Job], None] | None = None


class WorkerError(Exception):
    """An engine failed, or its process died."""


def peak_resident_megabytes(process: int | str = "self") -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def return_freed_memory() -> None:
    """What earlier work left in the heap would hide growth, and the cost of touching new pages."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim:
        trim(0)


def restart_peak() -> float:
    return_freed_memory()
    Path("/proc/self/clear_refs").write_text("5")
    return peak_resident_megabytes()


class Contestant:
    """The side that lives in the worker's process."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def prepare(self, job: Job) -> list[Array]:
        __import__(self.engine.module)
        if self.engine.convert:
            self.engine.convert(job)

        sessions = {setting: self.engine.open(job, setting) for setting in self.engine.settings}
        self.job = job
        self.setting = self.engine.settings[0]
        if len(sessions) > 1:
            times = timing.interleave({key: each.run for key, each in sessions.items()}, 3, 0.01)
            self.setting = min(times, key=times.__getitem__)

        self.session = sessions[self.setting]
        return [np.array(result) for result in self.session.results()]

    def turn(self) -> float:
        return timing.take_turn(self.session.run)

    def first_result(self) -> float:
        """From the model's file to its first outputs. Closing is not timed."""
        kept = []

        def start() -> None:
            kept.append(self.engine.open(self.job, self.setting))
            kept[0].run()

        return_freed_memory()
        return timing.time_once(start)

    def added_memory(self, job: Job) -> float:
        """For a fresh worker: what loading the engine and running a few times adds to its peak."""
        if self.engine.convert:
            self.engine.convert(job)

        before = restart_peak()
        session = self.engine.open(job, self.engine.settings[0])
        for _ in range(3):
            session.run()
        return peak_resident_megabytes() - before


def has_amx() -> bool:
    return "amx_int8" in Path("/proc/cpuinfo").read_text()


def forgo_amx() -> None:
    """Holds every engine in this process to VNNI. A process must ask Linux for AMX, and is refused
    if it has a signal stack too small for the tiles' registers."""
    libc = ctypes.CDLL(None)
    libc.sigaltstack((ctypes.c_size_t * 3)(ctypes.addressof(SIGNAL_STACK), 0, len(SIGNAL_STACK)), 0)
    if libc.syscall(*map(ctypes.c_long, REQUEST_AMX)) == 0:
        raise RuntimeError("the peers cannot be kept from AMX on this system")


def serve(connection: Connection, engine: Engine) -> None:
    # A frozen process cannot notice that its parent has gone.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if has_amx():
        forgo_amx()
    # What an engine prints must stay out of the tables.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    contestant = Contestant(engine)

    while True:
        method, arguments = connection.recv()
        try:
            connection.send(getattr(contestant, method)(*arguments))
        except Exception as error:
            connection.send(WorkerError(" ".join(f"{type(error).__name__}: {error}".split())[:200]))


class Worker:
    """Calls a Contestant's methods. After a crash, the next call starts a new process."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.process: Any = None

    def start(self) -> None:
        spawner = multiprocessing.get_context("spawn")
        self.connection, theirs = spawner.Pipe()
        self.process = spawner.Process(target=serve, args=(theirs, self.engine))
        self.process.start()
        theirs.close()

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
        self.process = None

    def call(self, method: str, *arguments: object) -> Any:
        if not self.process:
            self.start()

        try:
            os.kill(self.process.pid, signal.SIGCONT)
            self.connection.send((method, arguments))
            answer = self.connection.recv()
            os.kill(self.process.pid, signal.SIGSTOP)
        except (EOFError, ConnectionError) as error:
            self.stop()
            raise WorkerError("its process crashed") from error

        if isinstance(answer, WorkerError):
            raise answer
        return answer


@contextlib.contextmanager
def hired(engines: list[Engine]) -> Iterator[dict[str, Worker]]:
    """A worker for each engine, by name."""
    workers = {engine.name: Worker(engine) for engine in engines}
    try:
        yield workers
    finally:
        for worker in workers.values():
            worker.stop()
