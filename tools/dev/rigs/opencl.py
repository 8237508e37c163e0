"""Just enough OpenCL, through ctypes, to test the layer and to time kernels that are not ours."""

import ctypes
import os
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

MEM_USE_HOST_PTR, MEM_ALLOC_HOST_PTR, MEM_COPY_HOST_PTR = 8, 16, 32
MAP_READ, MAP_WRITE = 1, 2
DEVICE_TYPE_ALL, DEVICE_NAME = 0xFFFFFFFF, 0x102B
QUEUE_PROFILING_ENABLE, PROFILING_COMMAND_END = 2, 0x1283
NO_EVENTS = (0, None, None)

Floats = NDArray[np.float32]


class OpenclError(Exception):
    pass


def sizes(*values: int) -> list[c_size_t]:
    return [c_size_t(value) for value in values]


class Device:
    """The rig's device, with a context and a queue. What it creates is never freed."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libOpenCL.so.1")
        devices = self.listed()
        wanted = os.environ.get("RIG_DEVICE", "").lower()
        self.name = next(name for name in devices if wanted in name.lower())

        self.handle = devices[self.name]
        self.context = self.create("clCreateContext", None, 1, byref(self.handle), None, None)
        self.queue = self.create(
            "clCreateCommandQueue", self.context, self.handle, c_uint64(QUEUE_PROFILING_ENABLE)
        )

    def call(self, function: str, *arguments: Any) -> None:
        if status := self.library[function](*arguments):
            raise OpenclError(f"{function}: {status}")

    def create(self, function: str, *arguments: Any) -> c_void_p:
        creator = self.library[function]
        creator.restype = c_void_p
        status = c_int()

        handle = c_void_p(creator(*arguments, byref(status)))
        if status.value:
            raise OpenclError(f"{function}: {status.value}")
        return handle

    def listed(self) -> dict[str, c_void_p]:
        platforms = (c_void_p * 16)()
        self.call("clGetPlatformIDs", len(platforms), platforms, byref(c_uint()))
        devices = {}

        for platform in filter(None, platforms):
            found = (c_void_p * 16)()
            every = c_uint64(DEVICE_TYPE_ALL)
            self.library.clGetDeviceIDs(c_void_p(platform), every, len(found), found, None)

            for device in map(c_void_p, filter(None, found)):
                name = ctypes.create_string_buffer(256)
                self.call("clGetDeviceInfo", device, DEVICE_NAME, *sizes(len(name)), name, None)
                devices[name.value.decode()] = device

        return devices

    def buffer(self, data: Floats, flags: int = MEM_COPY_HOST_PTR) -> c_void_p:
        host = c_void_p(data.ctypes.data)
        return self.create(
            "clCreateBuffer", self.context, c_uint64(flags), *sizes(data.nbytes), host
        )

    def kernel(self, source: str, name: str) -> c_void_p:
        text = c_char_p(source.encode())
        program = self.create("clCreateProgramWithSource", self.context, 1, byref(text), None)
        self.call("clBuildProgram", program, 0, None, b"", None, None)
        return self.create("clCreateKernel", program, name.encode())

    def set_arguments(self, kernel: c_void_p, *arguments: Any) -> None:
        for index, value in enumerate(arguments):
            self.call("clSetKernelArg", kernel, index, *sizes(ctypes.sizeof(value)), byref(value))

    def launch(self, kernel: c_void_p, items: int, group: int) -> None:
        grid = [byref(size) for size in sizes(items, group)]
        self.call("clEnqueueNDRangeKernel", self.queue, kernel, 1, None, *grid, *NO_EVENTS)

    def finish(self) -> None:
        self.call("clFinish", self.queue)

    def busy_seconds(self, enqueue: Callable[[], object]) -> float:
        """The device's time for what `enqueue` queues. It starts only once all of that is queued,
        so the host's share of the work does not count."""
        gate = self.create("clCreateUserEvent", self.context)
        first, last = c_void_p(), c_void_p()

        self.call("clEnqueueBarrierWithWaitList", self.queue, 1, byref(gate), byref(first))
        enqueue()
        self.call("clEnqueueMarkerWithWaitList", self.queue, 0, None, byref(last))
        self.call("clSetUserEventStatus", gate, 0)
        self.finish()

        seconds = (self.ended_ns(last) - self.ended_ns(first)) * 1e-9
        for event in (gate, first, last):
            self.call("clReleaseEvent", event)
        return seconds

    def ended_ns(self, event: c_void_p) -> int:
        time = c_uint64()
        self.call(
            "clGetEventProfilingInfo", event, PROFILING_COMMAND_END, *sizes(8), byref(time), None
        )
        return time.value
