"""A process with a rig's environment, which runs the functions that it is sent."""

import contextlib
import faulthandler
import logging
import multiprocessing.spawn
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from .. import BUILD, ROOT
from .catalogue import Rig

Result = TypeVar("Result")


class RigError(Exception):
    """A function raised an exception on its rig, crashed there or never returned."""


def serve(descriptor: int) -> None:
    faulthandler.enable()
    # Standard error is for the drivers' complaints. The library's warnings are in Context.log.
    logging.getLogger("apunn").addHandler(logging.NullHandler())
    connection = Connection(descriptor)
    multiprocessing.spawn.prepare(connection.recv())

    while request := connection.recv():
        function, arguments, keywords = request
        try:
            connection.send((True, function(*arguments, **keywords)))
        except Exception:
            connection.send((False, traceback.format_exc()))


class Worker:
    """Functions must be importable, and their arguments and results picklable."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.errors = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115

        self.connection, far_end = multiprocessing.Pipe()
        script = f"from {__name__} import serve; serve({far_end.fileno()})"
        defaults = {"POCL_CACHE_DIR": str(BUILD / "pocl-cache")}
        with far_end, open(self.errors.name, "a") as errors:
            self.process = subprocess.Popen(
                [*rig.launcher, sys.executable, "-c", script],
                env={**defaults, **os.environ, **rig.environment},
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[far_end.fileno()],
            )

        # This process's folder, module path and main module, by which functions are found.
        preparation = multiprocessing.spawn.get_preparation_data(rig.name)
        del preparation["authkey"]
        self.connection.send(preparation)

    def call(
        self,
        function: Callable[..., Result],
        *arguments: Any,
        timeout: float = 600,
        **keywords: Any,
    ) -> Result:
        self.connection.send((function, arguments, keywords))
        if not self.connection.poll(timeout):
            self.process.send_signal(signal.SIGABRT)  # which prints where its threads are
            self.end()

        result: Result
        try:
            returned, result = self.connection.recv()
        except (EOFError, ConnectionResetError):
            returned, result = False, f"ended with {self.process.wait()}"  # type: ignore[assignment]

        if not returned:
            raise RigError(f"on {self.rig.name}: {result}\n{self.new_errors()[-6000:]}")
        return result

    def new_errors(self) -> str:
        """What the process has written to standard error since this was last asked."""
        return self.errors.read()

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def end(self) -> None:
        """A driver may hang at exit, and LLVM swallows SIGABRT."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        if self.process.poll() is None:
            self.connection.send(None)
            self.end()
        self.errors.close()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
