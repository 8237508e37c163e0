"""The OpenCL test layer itself: it lets a lawful program pass, and shows each kind of mistake."""

import ctypes
import functools
import time
from ctypes import c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

from support.rigs import on_rig, wait_until
from tools.dev.rigs import Layer
from tools.dev.rigs.opencl import (
    MAP_READ,
    MAP_WRITE,
    MEM_ALLOC_HOST_PTR,
    MEM_COPY_HOST_PTR,
    MEM_USE_HOST_PTR,
    NO_EVENTS,
    Device,
    OpenclError,
    sizes,
)

COUNT = 512
VALUES = np.arange(1, COUNT + 1, dtype=np.float32)
SOURCE = """kernel void twice(global const float *input, global float *output)
{
    output[get_global_id(0)] = 2 * input[get_global_id(0)];
}"""

KINDS = [("strict", "allocated"), ("strict", "lent"), ("strict-svm", "svm")]


@functools.cache
def device_and_kernel():
    device = Device()
    return device, device.kernel(SOURCE, "twice")


class Shared:
    """Memory for COUNT floats, of one of the kinds that are handed over by mapping."""

    alive = ()

    def __init__(self, kind):
        self.device, self.kernel = device_and_kernel()
        self.svm = kind == "svm"
        self.host = np.zeros(COUNT, np.float32)
        Shared.alive += (self,)

        if self.svm:
            allocate = self.device.library.clSVMAlloc
            allocate.restype = c_void_p
            self.handle = c_void_p(
                allocate(self.device.context, c_uint64(1), c_size_t(4 * COUNT), 0)
            )
        else:
            flags = MEM_USE_HOST_PTR if kind == "lent" else MEM_ALLOC_HOST_PTR | MEM_COPY_HOST_PTR
            self.handle = self.device.buffer(self.host, flags)

    def map(self, flags):
        device, flags = self.device, c_uint64(flags)
        if self.svm:
            self.address = self.handle
            device.call(
                "clEnqueueSVMMap",
                device.queue,
                1,
                flags,
                self.handle,
                *sizes(4 * COUNT),
                *NO_EVENTS,
            )
        else:
            self.address = device.create(
                "clEnqueueMapBuffer",
                device.queue,
                self.handle,
                1,
                flags,
                *sizes(0, 4 * COUNT),
                *NO_EVENTS,
            )
        return np.frombuffer((ctypes.c_float * COUNT).from_address(self.address.value), np.float32)

    def unmap(self):
        if self.svm:
            self.device.call("clEnqueueSVMUnmap", self.device.queue, self.address, *NO_EVENTS)
        else:
            self.device.call(
                "clEnqueueUnmapMemObject", self.device.queue, self.handle, self.address, *NO_EVENTS
            )

    def double_into(self, target, group=64):
        if self.svm:
            for index, memory in enumerate((self, target)):
                self.device.call("clSetKernelArgSVMPointer", self.kernel, index, memory.handle)
        else:
            self.device.set_arguments(self.kernel, self.handle, target.handle)
        self.device.launch(self.kernel, COUNT, group)


def double(kind, mistake=None):
    """Doubles VALUES on the device, and says whether the result is right."""
    source, target = Shared(kind), Shared(kind)
    complaints = Layer().complaints()
    result = target.map(MAP_READ)
    if mistake != "output stays mapped":
        target.unmap()

    source.map(MAP_WRITE)[:] = VALUES
    if mistake != "input stays mapped":
        source.unmap()
        source.map(MAP_READ)  # which is lawful

    source.double_into(target)
    source.device.finish()
    if mistake not in ("output is not mapped again", "output stays mapped"):
        result = target.map(MAP_READ)

    # A write to mapped memory is found by a callback, which may come a moment after the wait.
    if mistake == "output stays mapped":
        wait_until(lambda: Layer().complaints() > complaints)
    return np.array_equal(result, 2 * VALUES)


@pytest.mark.parametrize(("rig", "kind"), KINDS)
def test_lawful_use_passes(rig, kind):
    assert on_rig(rig, double, kind)


@pytest.mark.parametrize(("rig", "kind"), KINDS)
@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ("input stays mapped", "twice uses memory that is mapped for writing"),
        ("output stays mapped", "twice writes memory that is mapped for reading"),
        ("output is not mapped again", ""),
    ],
)
def test_a_missing_map_or_unmap_gives_a_wrong_answer(rig, kind, mistake, complaint):
    right, errors = on_rig(rig, double, kind, mistake, complaints=True)
    assert not right
    assert complaint in errors


def mapped_addresses():
    memory = Shared("allocated")
    addresses = []
    for _ in range(2):
        addresses.append(memory.map(MAP_READ).ctypes.data)
        memory.unmap()
    return addresses


def test_each_map_has_a_new_address():
    first, second = on_rig("strict", mapped_addresses)
    assert first != second


def exceed_limits():
    assert Shared("svm").handle.value is None
    with pytest.raises(OpenclError, match="-54"):
        Shared("lent").double_into(Shared("lent"), group=512)


def test_the_strict_device_lacks_svm_and_large_groups():
    _, errors = on_rig("strict", exceed_limits, complaints=True)
    assert "SVM that this device lacks" in errors
    assert "work-groups too large" in errors


def suffer_faults():
    with Layer() as layer:
        with layer.counting("clEnqueueNDRangeKernel", "clEnqueueCopyBuffer") as calls:
            assert double("allocated")
        assert calls == {"clEnqueueNDRangeKernel": 1}

        layer.fail_calls(2)
        with pytest.raises(OpenclError, match="clCreateBuffer: -5"):
            double("allocated")
        assert double("allocated")

        layer.corrupt("another")
        assert double("allocated")
        layer.corrupt("twice")
        assert not double("allocated")

        layer.reset()
        layer.lose_device(1)
        assert not double("allocated")


def test_calls_are_counted_failed_and_corrupted():
    on_rig("strict", suffer_faults)


def read_without_waiting():
    source, target = Shared("lent"), Shared("lent")  # which PoCL aliases, as fine-grain SVM does
    source.host[:] = VALUES

    with Layer() as layer:
        layer.start_late()
        source.double_into(target)
        source.device.call("clFlush", source.device.queue)
        time.sleep(0.05)
        early = target.host.copy()

    source.device.finish()
    return early, target.host


def test_a_late_device_has_done_nothing_before_a_wait():
    early, late = on_rig("layered", read_without_waiting)
    assert not early.any() and np.array_equal(late, 2 * VALUES)
