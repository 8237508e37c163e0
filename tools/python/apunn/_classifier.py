"""Classifiers."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from . import _structs as structs
from ._boxes import Box
from ._context import Context, context_pointer
from ._description import CLASSIFY, describe_for, say_defaults
from ._frames import Image, lend
from ._handle import Handle, Pointer, listed
from ._library import api, check
from ._model import Source, as_model
from ._options import ClassifierOptions, ClassifyOptions
from ._runner import Plan, plan_inside

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Class(NamedTuple):
    """`score` is a probability, and `label` is None unless the model or `labels` gives one."""

    index: int  # type: ignore[assignment]
    score: float
    label: str | None


class Classifier(Handle):
    """Says what a picture shows: Classifier("model.onnx").classify(rgb)."""

    def __init__(
        self, model: Source, context: Context | None = None, **options: Unpack[ClassifierOptions]
    ) -> None:
        usual = dict(structs.allowed(options, ClassifierOptions))
        usual.pop("labels", None)

        loaded = as_model(model)
        description = describe_for(CLASSIFY, loaded, options)
        self._labels: dict[int, str] = dict(enumerate(description.labels))
        say_defaults(description)

        arguments = context_pointer(context), loaded._handle
        classifier = Pointer(api.classifier_open, api.classifier_close, *arguments)
        fill = functools.partial(api.classifier_defaults, classifier)
        self._options = structs.Settings(ClassifyOptions, fill, usual)
        self._options.struct.as_given = 1
        self._pointer = classifier

    def defaults(self) -> SimpleNamespace:
        """The size and preprocessing that are chosen for this model."""
        fill = functools.partial(api.classifier_defaults, self._handle)
        return structs.record(structs.with_defaults(structs.ClassifyOptions, fill, {}))

    def classify(
        self,
        image: Image,
        box: Sequence[float] | None = None,
        margin: float = 0,
        **options: Unpack[ClassifyOptions],
    ) -> list[Class]:
        """The likeliest classes of a picture, or of a box with `margin` of its size around it."""
        frame, _pixels = lend(image)
        struct, count = self._options.updated(options), ctypes.c_size_t()
        part = None if box is None else structs.Box(*Box(*box))

        with self._handle as classifier:
            if part is None:
                check(api.classify(classifier, frame, struct, count))
            else:
                check(api.classify_box(classifier, frame, part, margin, struct, count))
            classes = listed(api.classifier_class, classifier)
            return [Class(each.index, each.score, self._labels.get(each.index)) for each in classes]

    def runner(self) -> Plan:
        """The plan and counters of its network."""
        classifier = self._handle
        return plan_inside(classifier, api.classifier_runner(classifier))
