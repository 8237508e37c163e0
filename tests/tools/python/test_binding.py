"""The package agrees with the public headers, as the compiler sees them."""

import ctypes
import re

from support.programs import run
from tools.dev import ROOT

from apunn import Status
from apunn import _structs as structs
from apunn._library import SIGNATURES

HEADERS = "".join((ROOT / name).read_text() for name in ("engine/apunn.h", "models/apunn_vision.h"))


def test_every_function_is_bound_with_its_number_of_arguments():
    declared = {
        name: 0 if arguments == "void" else arguments.count(",") + 1
        for name, arguments in re.findall(r"^APUNN_API [^(]*?apunn_(\w+)\(([^)]*)\)", HEADERS, re.M)
    }
    assert {name: len(signature) - 1 for name, signature in SIGNATURES.items()} == declared


def struct_facts():
    for name in re.findall(r"typedef struct apunn_(\w+) \{", HEADERS):
        struct = getattr(structs, name.title().replace("_", ""))
        yield f"sizeof(apunn_{name}) == {ctypes.sizeof(struct)}"
        for member, _ in struct._fields_:
            yield f"offsetof(apunn_{name}, {member}) == {getattr(struct, member).offset}"


def enumeration_facts():
    for member, names in structs.ENUMS.items():
        for value, name in enumerate(names):
            constant = f"{member.removesuffix('_level')}_{name}".upper().replace("-", "_")
            if name != "none":
                yield f"APUNN_{constant} == {value}"

    for status in list(Status)[1:]:
        yield f"APUNN_ERROR_{status.name} == {status.value}"


def test_structs_and_enumerations_match():
    facts = [
        f'_Static_assert({fact}, "{fact}");' for fact in (*struct_facts(), *enumeration_facts())
    ]
    source = "\n".join(["#include <apunn_vision.h>", *facts])

    command = ("cc", "-Iengine", "-Imodels", "-fsyntax-only", "-xc", "-")
    run(*command, input=source.encode(), cwd=ROOT)
