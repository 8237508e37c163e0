"""The operators that docs/operators.md lists."""

import re

from tools.dev import ROOT


def read_list():
    page = (ROOT / "docs/operators.md").read_text()
    table = page.split("## Supported operators")[1].split("\n## ")[0]

    for family, names in re.findall(r"^\| (.+?) \| (`.+`) \|$", table, re.MULTILINE):
        domain = f"{family}." if "." in family else ""
        yield from (domain + name.strip("`") for name in names.split())


def full_name(node):
    """A node's operator as messages spell it."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


DOCUMENTED = frozenset(read_list())
