"""A ctypes binding of apunn.h and apunn_vision.h, for the tests and benchmarks.

    with Context(backend="cpu", threads=1) as context, Model(path) as model:
        with Runner(context, model) as runner:
            outputs = runner.run(array)

Enumerations are given and returned by their command-line names, such as "fine-svm". Keyword
options are the members of the C struct. A failed call raises Error. `api` holds the C functions
themselves, and `structs` their types. The library is $BUILD/libapunn.so, or build/libapunn.so.
"""

from . import structs
from .engine import Context, Declaration, Model, Runner
from .frames import Frame, feed_options
from .library import BUILD, ROOT, Error, Status, api, check
from .tracking import Gallery, Tracked, Tracker
from .vision import Classifier, Detector, Embedder, Face, align, align_as, find_model, nms, overlap

__all__ = [
    "BUILD",
    "ROOT",
    "Classifier",
    "Context",
    "Declaration",
    "Detector",
    "Embedder",
    "Error",
    "Face",
    "Frame",
    "Gallery",
    "Model",
    "Runner",
    "Status",
    "Tracked",
    "Tracker",
    "align",
    "align_as",
    "api",
    "check",
    "feed_options",
    "find_model",
    "nms",
    "overlap",
    "structs",
]
