"""Runs programs, and builds them with make."""

import fcntl
import os
import shutil
import subprocess

import pytest

from tools.dev import BUILD, ROOT


def require(*programs):
    """Skips the test unless these programs are installed."""
    missing = [program for program in programs if not shutil.which(program)]
    if missing:
        pytest.skip(f"not installed: {', '.join(missing)}")


def run(*command, status=0, env=None, timeout=300, **options):
    """Runs a command, and checks its exit status unless `status` is None.

    `env` adds to the environment, where None removes. Output is text, even if `input` is bytes.
    """
    merged = {**os.environ, **(env or {})}
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    result = subprocess.run(
        [part if isinstance(part, bytes) else str(part) for part in command],
        capture_output=True,
        env=environment,
        timeout=timeout,
        **options,
    )
    result.stdout = result.stdout.decode(errors="surrogateescape")
    result.stderr = result.stderr.decode(errors="surrogateescape")

    assert status is None or result.returncode == status, (
        f"{command} ended with {result.returncode}:\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    )
    return result


def make(*targets, build=BUILD, **variables):
    """Makes targets, named relative to the build folder or phony, one process at a time."""
    build.mkdir(parents=True, exist_ok=True)
    folder = os.path.relpath(build, ROOT) if build.is_relative_to(ROOT) else build
    goals = [name if name in ("all", "lib") else f"{folder}/{name}" for name in targets]
    settings = [f"{name}={value}" for name, value in {"BUILD": folder, **variables}.items()]

    with open(build / "make.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Other tests may be waiting for the lock, which leaves their cores free.
        run("make", "-sj2", *settings, *goals, cwd=ROOT, env={"MAKEFLAGS": None}, timeout=1200)
