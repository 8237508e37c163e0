"""Checks that no type's name is defined in two files, and that no test module is imported."""

import ast
import collections
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PRODUCT_FOLDERS = ("engine", "kernels", "models", "tools")

# A build takes its types from the header of one tier, so all of these count as one file.
TIER_HEADERS = "simd"

NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.S)
ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
TAG = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{")
FORWARD_DECLARATION = re.compile(r"\s*(?:struct|union|enum)\s+(\w+)\s+\1\s*")
INNERMOST_BRACES = re.compile(r"\{[^{}]*\}")


def typedef_names(code: str) -> set[str]:
    """The names of the declaration that `code` starts with, just after its `typedef`."""
    depth = 0
    for mark in re.finditer(r"[{};]", code):
        depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
        if mark[0] == ";" and depth == 0:
            code = code[: mark.start()]
            break

    if FORWARD_DECLARATION.fullmatch(code):
        return set()
    while INNERMOST_BRACES.search(code):
        code = INNERMOST_BRACES.sub(" body ", code)

    code = re.sub(r"\[[^]]*\]", "", code)
    if function := re.match(r"[^(]*\([\w\s]*\*\s*(\w+)\s*\)\s*\(|[^(]*?(\w+)\s*\(", code):
        return {function[1] or function[2]}
    return set(re.findall(r"(\w+)\s*(?:,|$)", code))


def type_names(text: str) -> set[str]:
    code = ATTRIBUTE.sub(" ", NOT_CODE.sub(" ", text))
    typedefs = (typedef_names(code[word.end() :]) for word in re.finditer(r"\btypedef\b", code))
    return set(TAG.findall(code)).union(*typedefs)


def types_defined_twice(root: Path) -> Iterator[str]:
    places = collections.defaultdict(set)

    for folder in PRODUCT_FOLDERS:
        for path in (root / folder).rglob("*"):
            if path.suffix in (".c", ".h", ".cl"):
                place = path.parent if path.parent.name == TIER_HEADERS else path
                for name in type_names(path.read_text("utf-8")):
                    places[name].add(str(place.relative_to(root)))

    for name, files in sorted(places.items()):
        if len(files) > 1:
            yield f"the type {name} is defined in {' and '.join(sorted(files))}"


def imported_test_modules(root: Path) -> Iterator[str]:
    paths = sorted([*(root / "tests").rglob("*.py"), *(root / "tools").rglob("*.py")])
    modules = {path.stem for path in paths if path.stem.startswith("test_")}

    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(each.name for each in node.names)]
                for name in sorted(modules.intersection(".".join(names).split("."))):
                    yield f"{path.relative_to(root)} imports {name}: share it in tests/support"


def problems(root: Path) -> list[str]:
    return [*types_defined_twice(root), *imported_test_modules(root)]


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(__file__).resolve().parents[3])) or None)
