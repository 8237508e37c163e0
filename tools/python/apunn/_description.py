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
from ._model import Source, as_model, text
from ._options import Overrides
from ._runner import Plan, plan_inside

if TYPE_CHECKING:
    from typing_extensions import Unpack


def label_text(label: bytes | None) -> str | None:
    return None if label is None else text(label)


def overrides_struct(options: Mapping[str, Any]) -> structs.Overrides:
    members = dict(structs.allowed(options, Overrides))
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


def describe(model: Source, **options: Unpack[Overrides]) -> SimpleNamespace:
    """A model's `task`, `labels` and preprocessing, with the members of apunn_description."""
    arguments = as_model(model)._handle, 0, overrides_struct(options)
    pointer = Pointer(api.model_describe, api.description_close, *arguments)
    return copy_description(pointer._as_parameter_[0])


class DescribedTask(Handle):
    """A task that reads its settings from the model."""

    _kind = ""  # as in the names of its C functions

    def _open(self, model: Source, context: Context | None, options: Mapping[str, Any]) -> None:
        overrides = {name: options[name] for name in Overrides.__annotations__ if name in options}
        arguments = context_pointer(context), as_model(model)._handle, overrides_struct(overrides)
        functions = getattr(api, f"{self._kind}_open_model"), getattr(api, f"{self._kind}_close")
        self._pointer = Pointer(*functions, *arguments)

        if defaults := self.description.defaults_taken:
            logger.warning("%s", defaults)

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
