"""Compares the ABI of two sets of public headers, with libabigail.

Its suppressions cannot say "may grow at the end, and nothing else": they hide a changed member
beside an added one. So none is used. What may be added is cut from the newer description, and then
abidiff must find no difference at all.
"""

import re
from xml.etree import ElementTree

from support.programs import require, run

HEADERS = ("apunn.h", "apunn_vision.h")


def header_text(folder):
    return "".join((folder / name).read_text() for name in HEADERS)


def functions(text):
    return re.findall(r"^APUNN_API [^(]*\b(apunn_\w+)\(", text, re.M)


def user_source(text):
    """C that has a pointer to each function and type of these headers, and needs their macros."""
    types = re.findall(r"\} (apunn_\w+);", text)
    macros = set(re.findall(r"#define (\w+)", text)) - set(re.findall(r"#undef (\w+)", text))
    return "\n".join(
        [
            *(f"#include <{name}>" for name in HEADERS),
            *(f"__typeof__({name}) *uses_{name};" for name in (*functions(text), *types)),
            *(f"#ifndef {name}\n#error {name} is gone\n#endif" for name in sorted(macros)),
        ]
    )


def describe(source, headers, library):
    """Raises AssertionError, with the compiler's message, if a name is gone."""
    flags = ("-g", "-shared", "-fPIC", "-xc")
    run("cc", *flags, f"-I{headers}", "-", "-o", library, input=source.encode())
    return ElementTree.fromstring(run("abidw", "--no-corpus-path", library).stdout)


def by_name(corpus, tag):
    return {each.get("name"): each for each in corpus.iter(tag) if len(each)}


def cut_new_members(old, new, is_returned):
    """A struct that the caller allocates is told apart by its size, so a new member must not lie in
    the old one's tail padding. One that the library returns has no such limit."""
    members = old.findall("data-member")
    is_sized = members[0].find("var-decl").get("name") == "size"
    if not is_sized and not is_returned:
        return

    old_bits = int(old.get("size-in-bits"))
    for member in new.findall("data-member")[len(members) :]:
        if is_returned or int(member.get("layout-offset-in-bits")) >= old_bits:
            new.remove(member)
            new.set("size-in-bits", str(old_bits))


def cut_new_values(old, new):
    names = {value.get("name") for value in old.findall("enumerator")}
    for value in new.findall("enumerator"):
        if value.get("name") not in names:
            new.remove(value)


def differences(old_headers, new_headers, work):
    """abidiff's report on what programs built with the old headers would miss, or ""."""
    require("abidw", "abidiff")
    text = header_text(old_headers)
    returned = re.findall(r"^APUNN_API const (apunn_\w+) \*", text, re.M)
    old = describe(user_source(text), old_headers, work / "old.so")
    new = describe(user_source(text), new_headers, work / "new.so")

    structs, enums = by_name(new, "class-decl"), by_name(new, "enum-decl")
    for name, struct in by_name(old, "class-decl").items():
        cut_new_members(struct, structs.get(name, struct), name in returned)
    for name, enum in by_name(old, "enum-decl").items():
        cut_new_values(enum, enums.get(name, enum))

    (work / "old.abi").write_bytes(ElementTree.tostring(old))
    (work / "new.abi").write_bytes(ElementTree.tostring(new))
    strictly = ("--harmless", "--no-default-suppression")
    result = run("abidiff", *strictly, work / "old.abi", work / "new.abi", status=None)
    return f"{result.returncode}: {result.stdout}{result.stderr}" if result.returncode else ""
