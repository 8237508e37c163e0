"""Fixtures for every test: the build, the command, the corpus, and the seeded networks."""

import functools
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.programs import run  # noqa: E402
from tools.dev import BUILD, ROOT  # noqa: E402
from tools.dev.networks import NETWORKS  # noqa: E402

# These take many seconds to build a program or to simulate a launch.
SLOW_RIGS = ("llvmpipe", "oclgrind", "rusticl")


def pytest_itemcollected(item):
    if hasattr(item, "callspec") and item.callspec.params.get("rig") in SLOW_RIGS:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the user's caches, models and settings away from the tests, and the reverse."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("runtime")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_DATA_DIRS", str(tmp_path_factory.mktemp("system")))
        # The drivers' own caches of compiled kernels last from run to run, which saves minutes.
        patch.setenv("POCL_CACHE_DIR", os.environ.get("POCL_CACHE_DIR", str(BUILD / "pocl-cache")))
        for name in [name for name in os.environ if name.startswith("APUNN_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def cache_dir(tmp_path):
    """An empty cache folder for one test. The default cache is shared by the whole session."""
    folder = tmp_path / "cache"
    folder.mkdir()
    return folder


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def apunn():
    """Runs the command: apunn("detect", photo, status=0, env={}, input=b"")."""
    return functools.partial(run, BUILD / "apunn")


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("CORPUS"):
        pytest.skip("needs a corpus: make test CORPUS=DIR")

    folder = (ROOT / Path(os.environ["CORPUS"])).resolve()
    assert (folder / "models").is_dir(), f"CORPUS={folder} has no models folder"
    return folder


@pytest.fixture(scope="session")
def network_file(tmp_path_factory):
    """Gives the path of a seeded network of tools/dev/networks, by name. All share one folder."""
    folder = tmp_path_factory.mktemp("networks")
    return functools.cache(lambda name: NETWORKS[name].write(folder))
