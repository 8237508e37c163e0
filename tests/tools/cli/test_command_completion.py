"""Completion in the real shells."""

import os
import re

import pytest

from support.programs import require, run
from tools.dev import BUILD, ROOT

SCRIPTS = ROOT / "tools/cli/completion"
ENVIRONMENT = {"PATH": f"{BUILD}:{os.environ['PATH']}"}


def in_bash(line):
    words = re.findall(r"=|[^ =]+", line) + [""] * line.endswith(" ")
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _apunn apunn; echo "${COMPREPLY[@]}"
    """
    return run("bash", "-c", script, SCRIPTS / "apunn", *words, env=ENVIRONMENT).stdout.split()


def in_fish(line):
    require("fish")
    script = "source $argv[1]; complete --do-complete $argv[2]"
    command = ("fish", "--no-config", "-c", script, SCRIPTS / "apunn.fish", line)
    offers = run(*command, env=ENVIRONMENT).stdout.splitlines()
    return [offer.split("\t")[0].split("=")[-1] for offer in offers]


def in_zsh(line):
    """The script runs in zsh, with a stand-in for the function that shows its offers."""
    require("zsh")
    script = '_describe() { print -l -- ${(P)2} }; words=("$@"); CURRENT=$#; source $0'
    offers = run("zsh", "-fc", script, SCRIPTS / "_apunn", *line.split(" "), env=ENVIRONMENT)
    return [offer.split(":")[0].split("=")[-1] for offer in offers.stdout.splitlines()]


@pytest.mark.parametrize("shell", [in_bash, in_fish, in_zsh])
@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("apunn de", ["detect"]),
        ("apunn help tr", ["track"]),
        ("apunn track --pati", ["--patience"]),
        ("apunn detect a.jpg --backend ", ["auto", "both", "cpu", "gpu"]),
        ("apunn detect --backend=c", ["cpu"]),
        ("apunn detect --format yu", ["yuyv"]),
    ],
)
def test_a_shell_offers_what_may_come_next(shell, line, offers):
    assert sorted(shell(line)) == offers


@pytest.mark.parametrize("line", ["apunn detect --pati", "apunn detect ", "apunn detect --draw "])
def test_files_are_left_to_the_shell(line):
    assert in_bash(line) == []


def test_the_options_of_each_command_are_those_of_its_help(apunn):
    for command in in_bash("apunn "):
        described = re.findall(r"^  (?:-\w, )?(--[\w-]+)", apunn(command, "--help").stdout, re.M)
        assert described
        assert sorted(in_bash(f"apunn {command} -")) == sorted(described)
