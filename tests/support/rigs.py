"""Runs tests' functions on the OpenCL rigs. A rig's process serves many tests."""

import atexit
import re
import time

import pytest

from tools.dev.rigs import RIGS, Worker

WORKERS = {}

# The drivers keep what they compile, which would come to gigabytes.
MOST_RESIDENT = 500e6

# Mesa 22's compiler says this of any kernel that takes a struct. The offsets are indeed uniform.
MESA_REMARK = re.compile(r"MESA: warning: Treating load_kernel_arg in control flow as uniform.*\n")


def require_rig(rig):
    """Skips the test unless the machine has this rig or compiler."""
    if reason := rig.lacking():
        pytest.skip(reason)


def on_rig(name, function, *arguments, complaints=False, **keywords):
    """Calls a function in the rig's process, or skips the test if the machine lacks the rig.

    Oclgrind and the strict layer report only on standard error, so anything there is a failure.
    With `complaints`, it is returned beside the result instead.
    """
    require_rig(RIGS[name])
    worker = WORKERS.pop(name, None) or Worker(RIGS[name])
    try:
        result = worker.call(function, *arguments, **keywords)
    except BaseException:
        worker.close()  # what a failure leaves behind must not fail the next test
        raise

    errors = MESA_REMARK.sub("", worker.new_errors())
    if worker.resident_bytes() < MOST_RESIDENT:
        WORKERS[name] = worker
    else:
        worker.close()

    if complaints:
        return result, errors
    assert not errors, f"{name} complained:\n{errors[:4000]}"
    return result


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    pause = 0.0002
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.05)


@atexit.register
def close_workers():
    for worker in WORKERS.values():
        worker.close()
