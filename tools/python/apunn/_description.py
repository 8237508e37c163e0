"""What a model is for and how it is fed, and the options that override that."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import _structs as structs
from ._context import Context, context_pointer
from ._handle import Handle, Pointer
from ._library import api
from ._log import logger
from ._model import Model, Source, as_model, text
from ._options import Overrides
from ._runner import Plan, plan_inside

if TYPE_CHECKING:
    from typing_extensions import Unpack

AUTO, CLASSIFY, EMBED_WHOLE = 0, 2, 4  # of apunn_task


def label_text(label: bytes | None) -> str | None:
    return None if label is None else text(label)


def overrides_struct(options: Mapping[str, Any]) -> structs.Overrides:
    """Of those options that are overrides."""
    members = {name: options[name] for name in Overrides.__annotations__ if name in options}
    labels, mean, scale = (members.pop(name, None) for name in ("labels", "mean", "scale"))
    struct = structs.with_defaults(structs.Overrides, api.overrides_defaults, members)

    if isinstance(labels, str | bytes | Mapping):
        raise TypeError("labels is a list with a name for each class")
    if labels is not None:
        names = [structs.c_text(label) for label in labels]
        struct.labels, struct.label_count = (ctypes.c_char_p * len(names))(*names), len(names)

    triple = ctypes.c_float * 3
    for name, numbers in (("mean", mean), ("scale", scale)):
        if numbers is not None:
            setattr(struct, name, triple(*structs.flat(name, triple, numbers)))
    return struct


def copy_description(struct: structs.Description) -> SimpleNamespace:
    description = structs.record(struct)
    description.labels = [label_text(label) for label in struct.labels[: struct.label_count]]
    del description.label_count

    for name in vars(description):
        if name.endswith("_origin"):
            setattr(description, name, text(api.origin_name(getattr(struct, name))))
    description.task = text(api.task_name(struct.task))
    return description


def describe_for(task: int, model: Model, options: Mapping[str, Any]) -> SimpleNamespace:
    arguments = model._handle, task, overrides_struct(options)
    pointer = Pointer(api.model_describe, api.description_close, *arguments)
    return copy_description(pointer._as_parameter_[0])


def describe(model: Source, **options: Unpack[Overrides]) -> SimpleNamespace:
    """A model's `task`, `labels` and preprocessing, with the members of apunn_description."""
    return describe_for(AUTO, as_model(model), structs.allowed(options, Overrides))


def say_defaults(description: SimpleNamespace) -> None:
    if description.defaults_taken:
        logger.warning("%s", description.defaults_taken)


class DescribedTask(Handle):
    """A task that reads its settings from the model."""

    _kind = ""  # as in the names of its C functions

    def _open(self, model: Source, context: Context | None, options: Mapping[str, Any]) -> None:
        arguments = context_pointer(context), as_model(model)._handle, overrides_struct(options)
        functions = getattr(api, f"{self._kind}_open_model"), getattr(api, f"{self._kind}_close")
        self._pointer = Pointer(*functions, *arguments)
        say_defaults(self.description)

    @property
    def description(self) -> SimpleNamespace:
        """Its labels and preprocessing, and where each comes from, as `describe` gives them."""
        with self._handle as task:
            return copy_description(getattr(api, f"{self._kind}_description")(task)[0])

    def runner(self) -> Plan:
        """The plan and counters of its network."""
        task = self._handle
        return plan_inside(task, getattr(api, f"{self._kind}_runner")(task))


def without_overrides(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in Overrides.__annotations__}
