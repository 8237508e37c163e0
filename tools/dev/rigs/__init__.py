"""The OpenCL set-ups on which the GPU path is tested and measured without a GPU.

A driver reads its environment once, so each rig gets a process of its own:

    with Worker(RIGS["strict"]) as worker:
        result = worker.call(function, *arguments)
"""

from .catalogue import RIGS, Rig, open_context
from .layer import Layer
from .worker import Worker

__all__ = ["RIGS", "Layer", "Rig", "Worker", "open_context"]
