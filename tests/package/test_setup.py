"""The set-up and demo scripts, with stand-ins for the programs that they drive."""

import shutil

import pytest

from support.programs import run
from tools.dev import ROOT

SETUP = ROOT / "tools" / "dev" / "setup"


@pytest.fixture
def machine(tmp_path):
    """Runs a script on a machine that has the shell's basic tools and the given programs.

    Each program is a line of shell, and its calls are returned.
    """

    def call(script, *arguments, status=0, **programs):
        for tool in ("dirname", "echo", "env", "grep", "mkdir", "sed", "sort", "xargs"):
            (tmp_path / tool).symlink_to(shutil.which(tool))

        log = tmp_path / "calls"
        log.touch()
        for name, line in programs.items():
            path = tmp_path / name.replace("_", "-")
            path.write_text(f'#!/bin/sh\necho "{path.name} $*" >>"{log}"\n{line}\n')
            path.chmod(0o755)

        result = run("/bin/sh", SETUP / script, *arguments, env={"PATH": tmp_path}, status=status)
        return result.stderr, log.read_text().splitlines()

    return call


DEBIAN = {
    "id": "echo 0",
    "apt_get": "",
    "apt_cache": 'case $2 in libcjson*) echo "Candidate: (none)";; *) echo "Candidate: 1";; esac',
    "dpkg_query": "case $3 in libwebp-dev | libcjson-dev) exit 1;; *) echo installed;; esac",
}


def apt_calls(calls):
    return [call for call in calls if call.startswith("apt-get")]


def test_only_missing_packages_are_installed_and_they_are_named(machine):
    said, calls = machine("packages.sh", "build", **DEBIAN)

    assert "installing libwebp-dev\n" in said
    assert "this release has no libcjson-dev" in said
    assert apt_calls(calls)[-1].endswith("--no-remove libwebp-dev")


def test_a_complete_machine_is_left_alone(machine):
    said, calls = machine("packages.sh", "build", **{**DEBIAN, "dpkg_query": "echo installed"})
    assert (said, apt_calls(calls)) == ("", [])


def test_a_user_without_sudo_is_given_the_command(machine):
    said, calls = machine("packages.sh", "build", **{**DEBIAN, "id": "echo 1000"})

    assert "apt-get install libcjson-dev libwebp-dev" in said
    assert apt_calls(calls) == []


def test_a_failed_installation_fails_the_set_up(machine):
    machine("packages.sh", "build", status=100, **{**DEBIAN, "apt_get": "exit 100"})


def test_another_distribution_gets_the_list(machine):
    said, _ = machine("packages.sh", "build", "fetch")
    assert {"libwebp-dev", "python3"} <= set(said.split())


def test_the_demo_says_so_when_it_goes_on_with_mtcnn(machine, tmp_path):
    fetch = '[ "$1" != yunet ] && echo "path of $1"'
    said, calls = machine("demo.sh", tmp_path, "my photo.jpg", apunn_fetch=fetch, apunn="")

    assert "goes on with MTCNN" in said
    assert calls[-1].startswith("apunn detect -m path of mtcnn --draw")
    assert calls[-1].endswith(" -- my photo.jpg")
