"""An installation from the source archive, used as a stranger would once the sources are gone."""

import json
import re
import shlex
import shutil
import sys
from types import SimpleNamespace

import pytest
from PIL import Image

from support.application import check_seeded_faces
from support.programs import require, run
from tools.dev import BUILD, ROOT

from apunn._library import SIGNATURES, api

# Optimising, or more tiers, would only slow the test. An outer make's settings must not reach it.
MAKE = ("make", "--silent", "BUILD=build", "CFLAGS=-O0", "TIERS=scalar")
# Asking for assertions must have no effect on what is installed.
ALONE = {"MAKEFLAGS": None, "ASSERTIONS": "1"}

STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
COMPILERS = {"c": ("cc", "-std=c99", "-xc"), "c++": ("c++", "-std=c++11", "-xc++")}


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Stages a package, installs under another prefix, and deletes the sources."""
    work = tmp_path_factory.mktemp("install")
    run("make", "dist", f"BUILD={work}", cwd=ROOT, env=ALONE)
    (archive,) = work.glob("apunn-*.tar.gz")
    run("tar", "-xf", archive, "-C", work)
    sources = work / archive.name.removesuffix(".tar.gz")

    def make(*arguments):
        run(*MAKE, *arguments, cwd=sources, env=ALONE, timeout=1200)

    packaged = (f"DESTDIR={work / 'stage'}", "PREFIX=/usr", "LIBDIR=/usr/lib64")
    make("install-lib", *packaged)
    library_files = files_under(work / "stage")
    package_config = (work / "stage/usr/lib64/pkgconfig/apunn.pc").read_text()

    make("install", *packaged)
    all_files = files_under(work / "stage")
    (work / "stage/usr/share/apunn/models/mine.onnx").touch()
    make("uninstall", *packaged)

    make("install-strip", f"DESTDIR={work / 'stripped'}", "PREFIX=/usr")
    moved = (work / "stripped/usr").rename(work / "moved here")

    prefix = work / "a prefix & more"
    make("install", f"PREFIX={prefix}", "LDCONFIG=true")
    shutil.rmtree(sources)

    return SimpleNamespace(
        prefix=prefix,
        moved=moved,
        library_files=library_files,
        package_config=package_config,
        all_files=all_files,
        left_files=files_under(work / "stage"),
        env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "LD_LIBRARY_PATH": prefix / "lib"},
    )


def build_against(installed, source, output, *flags, language="c", static=False):
    compiler = COMPILERS[language]
    require(compiler[0])
    query = ("pkg-config", "--cflags", "--libs", *(["--static"] if static else []), "apunn")
    found = shlex.split(run(*query, env=installed.env).stdout)

    run(*compiler, *STRICT, source, *flags, *found, "-o", output)
    return output


def dynamic_entries(path, kind):
    return set(re.findall(rf"{kind}\s+(\S+)", run("objdump", "-p", path).stdout))


def test_a_package_build_honours_destdir_prefix_and_libdir(installed):
    version = api.version().decode()
    names = ("a", "so", f"so.{version.split('.')[0]}", f"so.{version}")

    assert installed.library_files == {
        "usr/include/apunn.h",
        "usr/include/apunn_vision.h",
        "usr/lib64/pkgconfig/apunn.pc",
        "usr/lib64/cmake/apunn/apunnConfig.cmake",
        "usr/lib64/cmake/apunn/apunnConfigVersion.cmake",
        *(f"usr/lib64/libapunn.{name}" for name in names),
    }
    assert installed.all_files > {
        "usr/bin/apunn",
        "usr/bin/apunn-fetch",
        "usr/share/man/man1/apunn.1",
        "usr/share/bash-completion/completions/apunn",
    }
    assert {"libdir=/usr/lib64", f"Version: {version}"} < set(installed.package_config.split("\n"))


def test_uninstalling_leaves_only_the_models(installed):
    assert installed.left_files == {"usr/share/apunn/models/mine.onnx"}


def test_the_shared_library_exports_the_api_alone():
    symbols = run("nm", "--dynamic", "--defined-only", BUILD / "libapunn.so").stdout
    assert set(symbols.split()[2::3]) == {f"apunn_{name}" for name in SIGNATURES}


def test_the_shared_library_is_versioned_and_needs_only_the_c_library():
    major = api.version().decode().split(".")[0]

    assert dynamic_entries(BUILD / "libapunn.so", "SONAME") == {f"libapunn.so.{major}"}
    for needed in dynamic_entries(BUILD / "libapunn.so", "NEEDED"):
        assert re.match(r"lib(c|m|dl|pthread)\.|ld-", needed)


@pytest.mark.parametrize("library", ["libapunn.so", "libapunn.a"])
def test_the_library_cannot_print_exit_or_abort(installed, library):
    symbols = run("nm", "--undefined-only", installed.prefix / "lib" / library).stdout
    forbidden = r"\b(v?printf|puts|perror|stdout|stderr|_?exit|abort|__assert_fail|sigaction)\b"

    assert "pthread_create" in symbols
    assert re.findall(forbidden, symbols) == []


def test_the_static_library_keeps_to_its_prefixes():
    symbols = run("nm", "--extern-only", "--defined-only", BUILD / "libapunn.a").stdout
    names = re.findall(r"^\w+ \w (\w+)$", symbols, re.M)

    assert names
    assert [name for name in names if not name.startswith(("apunn_", "apn_", "__"))] == []


@pytest.fixture(scope="module")
def model_under_prefix(installed, network_file):
    """A device with no network is set up by copying."""
    return shutil.copy(network_file("yunet"), installed.prefix / "share/apunn/models")


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_an_application_links_and_finds_its_model(installed, model_under_prefix, tmp_path, static):
    archive = [f"-L{installed.prefix}/lib", "-l:libapunn.a", "-Wl,--as-needed"] if static else []
    source = ROOT / "tests/package/faces.c"
    program = build_against(installed, source, tmp_path / "faces", *archive, static=static)

    assert any("apunn" in name for name in dynamic_entries(program, "NEEDED")) != static
    check_seeded_faces([program], model_under_prefix, "yunet", env=installed.env, cwd=tmp_path)


def test_the_element_is_installed_and_finds_its_library(installed, model_under_prefix):
    require("gst-launch-1.0")
    if not (BUILD / "gstreamer-1.0").exists():
        pytest.skip("the element was not built, for lack of GStreamer's development files")

    pipeline = ["videotestsrc", "num-buffers=1", "!", "apunn", "backend=cpu", "!", "fakesink"]
    env = {"GST_PLUGIN_PATH": installed.prefix / "lib/gstreamer-1.0"}
    assert "apunn, json=" in run("gst-launch-1.0", "-m", *pipeline, env=env).stdout


def test_install_gstreamer_says_what_is_missing(tmp_path):
    settings = ("PKG_CONFIG=false", f"BUILD={tmp_path}", f"PREFIX={tmp_path}")
    result = run("make", "install-gstreamer", *settings, cwd=ROOT, env=ALONE, status=2)
    assert "install libgstreamer-plugins-base1.0-dev" in result.stderr


def test_the_commands_work_from_anywhere(installed, model_under_prefix, tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "black.png")
    detected = run(installed.prefix / "bin/apunn", "detect", "--json", "black.png", cwd=tmp_path)
    listed = run(sys.executable, installed.prefix / "bin/apunn-fetch", "--list", cwd=tmp_path)

    assert json.loads(detected.stdout)["faces"] == []
    assert listed.stdout.startswith("yunet")


@pytest.mark.parametrize("language", COMPILERS)
def test_the_readme_snippet_builds(installed, tmp_path, language):
    source = tmp_path / "snippet"
    source.write_text(re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])

    flags = ("-fPIC", "-shared", "-Wl,--no-undefined")
    library = build_against(installed, source, tmp_path / "snippet.so", *flags, language=language)
    assert "apunn_detect\n" in run("nm", "--dynamic", "--undefined-only", library).stdout


@pytest.mark.parametrize("language", COMPILERS)
def test_the_kiosk_builds_and_runs(installed, model_under_prefix, tmp_path, language):
    source = ROOT / "tools/example/kiosk.c"
    kiosk = build_against(installed, source, tmp_path / "kiosk", "-pthread", language=language)
    black = bytes([16, 128]) * 64 * 48

    result = run(kiosk, 64, 48, input=black * 3, env=installed.env)
    assert (result.stdout, result.stderr) == ("", "")


CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(faces C)
find_package(apunn {wanted} REQUIRED {components})
add_executable(faces "{source}")
target_link_libraries(faces PRIVATE apunn::apunn)
"""


def configure_with_cmake(installed, folder, components="", wanted="0.1", status=0):
    """The package was made for /usr, and is now in another folder."""
    require("cmake")
    source = ROOT / "tests/package/faces.c"
    text = CMAKE_PROJECT.format(wanted=wanted, components=components, source=source)
    (folder / "CMakeLists.txt").write_text(text)
    return run(
        "cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={installed.moved}", cwd=folder, status=status
    )


@pytest.mark.parametrize("components", ["", "COMPONENTS static"])
def test_cmake_builds_against_a_moved_prefix(installed, network_file, tmp_path, components):
    configure_with_cmake(installed, tmp_path, components)
    run("cmake", "--build", tmp_path / "out", env=ALONE)

    program = tmp_path / "out/faces"
    assert any("apunn" in name for name in dynamic_entries(program, "NEEDED")) != bool(components)
    check_seeded_faces([program], network_file("yunet"))


def test_cmake_refuses_a_later_version_or_an_unknown_component(installed, tmp_path):
    assert '"99"' in configure_with_cmake(installed, tmp_path, wanted="99", status=1).stderr
    message = configure_with_cmake(installed, tmp_path, "COMPONENTS python", status=1).stderr
    assert "has no python apunn library" in " ".join(message.split())


@pytest.mark.parametrize("name", ["bin/apunn", "lib/libapunn.so"])
def test_install_strip_leaves_no_symbol_table(installed, name):
    assert ".symtab" in run("readelf", "--sections", installed.prefix / name).stdout
    assert ".symtab" not in run("readelf", "--sections", installed.moved / name).stdout
