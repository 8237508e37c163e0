"""A process with a rig's environment, which runs the functions that it is sent."""

import faulthandler
import multiprocessing
import os
import signal
import tempfile
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ..binding import BUILD
from .catalogue import Rig

Result = TypeVar("Result")


class RigError(Exception):
    """A function raised an exception on its rig, crashed there or never returned."""


def serve(rig: Rig, connection: Connection, errors_path: str) -> None:
    os.environ.update(rig.environment)
    os.environ.setdefault("POCL_CACHE_DIR", str(BUILD / "pocl-cache"))
    os.dup2(os.open(errors_path, os.O_WRONLY | os.O_APPEND), 2)
    faulthandler.enable()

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

        spawner = multiprocessing.get_context("spawn")
        self.connection, far_end = spawner.Pipe()
        self.process = spawner.Process(
            target=serve, args=(rig, far_end, self.errors.name), daemon=True
        )
        self.process.start()
        far_end.close()

    def call(
        self,
        function: Callable[..., Result],
        *arguments: Any,
        timeout: float = 600,
        **keywords: Any,
    ) -> Result:
        self.connection.send((function, arguments, keywords))
        if not self.connection.poll(timeout) and self.process.pid:
            os.kill(self.process.pid, signal.SIGABRT)  # which prints where its threads are

        result: Result
        try:
            returned, result = self.connection.recv()
        except EOFError:
            self.process.join()
            returned, result = False, f"ended with {self.process.exitcode}"  # type: ignore[assignment]

        if not returned:
            raise RigError(f"on {self.rig.name}: {result}\n{self.new_errors()[-6000:]}")
        return result

    def new_errors(self) -> str:
        """What the process has written to standard error since this was last asked."""
        return self.errors.read()

    def close(self) -> None:
        if self.process.is_alive():
            self.connection.send(None)
            self.process.join(10)
            self.process.kill()
        self.errors.close()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
