"""Test builds check the inner contracts, and no build for users or benchmarks does."""

import signal

import pytest

from support.programs import run
from tools.dev import BUILD, ROOT

BROKEN_CONTRACT = b"""
#include "base/folders.h"
int main(void) { char path[PATH_MAX]; apn_user_folder("NONE", "/absolute", path); }
"""


def planned_builds(goal, build, **env):
    """Whether each folder that `make goal` would compile the library in gets assertions."""
    settings = (f"BUILD={build}", "PACKAGES=true")
    env = {"MAKEFLAGS": None, "ASSERTIONS": None, **env}
    plan = run("make", "--dry-run", *settings, goal, cwd=ROOT, env=env).stdout
    ending = "/engine/base/folders.o"

    return {
        line.split()[-1].removeprefix(str(build)).removesuffix(ending): "-DNDEBUG" not in line
        for line in plan.splitlines()
        if line.endswith(ending) and " -c " in line
    }


@pytest.mark.parametrize(
    ("goal", "builds"),
    [
        ("all", {"": False}),
        ("test", {"": False, "/checked": True}),
        ("test-slow", {"/checked": True}),
        ("test-sanitizers", {"/sanitizers": True}),
        ("test-threads", {"/threads": True}),
        ("fuzz", {"": False, "/fuzz": True}),
    ],
)
def test_only_the_tests_own_folders_have_assertions(tmp_path, goal, builds):
    assert planned_builds(goal, tmp_path) == builds


@pytest.mark.parametrize("goal", ["install", "install-lib", "demo", "bench"])
def test_the_environment_cannot_give_users_assertions(tmp_path, goal):
    assert planned_builds(goal, tmp_path, ASSERTIONS="1") == {"": False}


def test_a_broken_contract_stops_a_test_build(tmp_path):
    if "ASSERTIONS=1" not in (BUILD / "compiler.setting").read_text():
        pytest.skip("needs a build with ASSERTIONS=1, as `make test` makes")

    program = tmp_path / "broken"
    link = ("-xnone", BUILD / "libapunn.a", "-o", program)
    run("cc", f"-I{ROOT}/engine", "-xc", "-", *link, input=BROKEN_CONTRACT)
    assert "under_home" in run(program, cwd=tmp_path, status=-signal.SIGABRT).stderr
