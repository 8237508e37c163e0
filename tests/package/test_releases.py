"""What each release offered still works, and the files that it wrote still open."""

import json
import shutil
import sys
import zipfile

import numpy as np
import pytest

from support import abi, releases
from support.application import check_seeded_faces
from support.command import lines
from support.programs import run
from support.reference import Reference, assert_outputs_close
from tools.dev import BUILD, ROOT
from tools.dev.rigs import RIGS

from apunn import Context, Model, Runner, __version__

SIDES = ("cpu", "gpu")
FIRST = releases.RECORDS / "0.1.0"
RECORDS = [releases.RECORDS / version for version in releases.RELEASES]


def interface(record):
    return json.loads((record / "interface.json").read_text())


@pytest.fixture(scope="module", params=RECORDS, ids=lambda record: record.name)
def record(request):
    return request.param


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    releases.write_inputs(folder)
    return folder


def test_the_abi_is_kept(record, tmp_path):
    for header in ("engine/apunn.h", "models/apunn_vision.h"):
        shutil.copy(ROOT / header, tmp_path)
    exported = run("nm", "--dynamic", "--defined-only", BUILD / "libapunn.so").stdout.split()

    assert abi.differences(record, tmp_path, tmp_path) == ""
    assert set(abi.functions(abi.header_text(record))) - set(exported) == set()
    assert "[libapunn.so.0]" in run("readelf", "--dynamic", BUILD / "libapunn.so").stdout


def edited_abi(folder, *edits):
    """The first release's headers against themselves, after each (old, new) replacement."""
    texts = {name: (FIRST / name).read_text() for name in abi.HEADERS}
    for old, new in edits:
        (name,) = (name for name, text in texts.items() if text.count(old) == 1)
        texts[name] = texts[name].replace(old, new)

    for name, text in texts.items():
        (folder / name).write_text(text)
    return abi.differences(FIRST, folder, folder)


GROWTH = [
    ("} apunn_detect_options;", "double added; } apunn_detect_options;"),
    ("} apunn_frame;", "struct { int x, y; } added; } apunn_frame;"),
    ("} apunn_counters;", "int64_t added; } apunn_counters;"),
    ("} apunn_face;", "float added; } apunn_face;"),
    ("} apunn_isa;", ", APUNN_ISA_ADDED = 7 } apunn_isa;"),
    ("apunn_version(void);", "apunn_version(void); APUNN_API void apunn_added(void);"),
]

BREAKS = {
    "members swapped": (
        "int max_faces;",
        "int native;",
        "int native;      /*",
        "int max_faces; /*",
    ),
    "member inserted": ("float nms; ", "float inserted, nms; "),
    "member in a hole": ("const uint8_t *plane[3];", "int inserted; const uint8_t *plane[3];"),
    "member in tail padding": ("int settled; ", "int settled, padding; "),
    "member removed": ("int native; ", ""),
    "member renamed": ("float min_face;", "float least_face;"),
    "member retyped": ("float min_face;", "int min_face;"),
    "member unsigned": ("int max_faces;", "unsigned max_faces;"),
    "nested member retyped": ("int x, y, width, height;", "float x, y, width, height;"),
    "returned member retyped": ("int landmark_count;", "float landmark_count;"),
    "array longer": ("char reason[256];", "char reason[512];"),
    "fixed struct grown": ("} apunn_point;", "float z; } apunn_point;"),
    "array element grown": ("} apunn_figure;", "double added; } apunn_figure;"),
    "value changed": ("APUNN_ISA_NEON = 6", "APUNN_ISA_NEON = 9"),
    "value removed": ("APUNN_ISA_AVX = 3,", ""),
    "status changed": ("APUNN_ERROR_LIMIT, 7", "APUNN_ERROR_LIMIT, 11"),
    "value that no function takes": ("APUNN_NOSE = 2", "APUNN_NOSE = 5"),
    "parameter retyped": ("size_t count, float overlap", "size_t count, double overlap"),
    "parameter added": ("apunn_last_error(void)", "apunn_last_error(int added)"),
    "result retyped": ("float apunn_box_overlap", "double apunn_box_overlap"),
    "callback changed": ("(void *user, apunn_log_level level,", "(apunn_log_level level,"),
}


def test_the_abi_may_grow(tmp_path):
    assert edited_abi(tmp_path, *GROWTH) == ""


@pytest.mark.parametrize("beside", [[], GROWTH], ids=["alone", "beside growth"])
@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_abi_is_noticed(tmp_path, name, beside):
    edits = zip(BREAKS[name][::2], BREAKS[name][1::2], strict=True)
    assert "changes summary" in edited_abi(tmp_path, *edits, *beside)


@pytest.mark.parametrize(
    "edit",
    [("apunn_runner_cancel(", "apunn_runner_stop("), ("#define APUNN_VERSION", "#define VERSION")],
)
def test_a_lost_name_is_noticed(tmp_path, edit):
    with pytest.raises(AssertionError, match="apunn_runner_cancel|APUNN_VERSION is gone"):
        edited_abi(tmp_path, edit)


def build_application(record, name, folder):
    library = (f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lapunn")
    run("cc", f"-I{record}", ROOT / f"tests/package/{name}.c", *library, "-o", folder / name)
    return folder / name


def test_a_program_built_with_its_headers_finds_the_same_faces(record, inputs, tmp_path):
    check_seeded_faces([build_application(record, "faces", tmp_path)], inputs / "yunet.onnx")


def test_its_structs_and_variables_are_honoured(record, inputs, tmp_path):
    program = build_application(record, "old_application", tmp_path)
    backends, levels = ("auto", "cpu", "GPU", "both", "auto"), "off error warning INFO debug"

    for number, (backend, level) in enumerate(zip(backends, levels.split(), strict=True)):
        env = {"APUNN_BACKEND": backend, "APUNN_LOG": level, "APUNN_MODELS": inputs}
        assert run(program, "yunet", env=env).stdout == f"{number % 4} {number}\n2\n"


def test_its_commands_flags_and_values_are_accepted(record, apunn):
    recorded = interface(record)

    assert releases.lost_options(BUILD, recorded["commands"], recorded["values"]) == []
    assert apunn("--version").stdout == f"apunn {__version__}\n"
    assert apunn("help").stdout == apunn("-h").stdout == apunn("--help").stdout


def test_a_lost_command_flag_or_value_is_noticed():
    commands = {
        "apunn gone": ["--json"],
        "apunn detect": ["--gone", "--format", "--json"],
        "apunn-fetch": ["--gone", "--list"],
    }
    lost = releases.lost_options(BUILD, commands, {"--format": ["rgb", "gone", "bgr"]})
    assert lost == [
        *("apunn gone --json", "apunn detect --gone", "apunn detect --format"),
        "apunn-fetch --gone",
    ]


def test_its_environment_variables_are_read(record):
    recorded = interface(record)["environment"]["variables"]
    assert set(recorded) - releases.variables(BUILD, ROOT) == set()


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        pytest.param(
            line, keys, id=f"{record.name} {line}", marks=[pytest.mark.slow] * ("--device" in line)
        )
        for record in RECORDS
        for line, keys in interface(record)["keys"].items()
    ],
)
def test_its_json_keys_are_printed(inputs, line, keys):
    if "--device" in line and (reason := RIGS["pocl"].lacking()):
        pytest.skip(reason)
    assert releases.lost_keys(keys, releases.json_output(BUILD, line, inputs)) == []


def test_a_lost_or_retyped_key_is_noticed():
    keys = sorted(releases.json_keys({"faces": [{"box": [1], "score": 1}], "time": None}))

    def lost(face, **rest):
        return releases.lost_keys(keys, {"faces": [face], **rest})

    assert lost({"box": [2.5], "score": 0, "added": 1}, time=3) == []
    assert lost({"box": [1]}) == ["faces[].score: number", "time: null"]
    assert lost({"box": ["1"], "score": 1}, time=None) == ["faces[].box[]: number"]


@pytest.mark.parametrize("name", ["probe.json", "a4-5000.json"])
def test_its_machine_profiles_open_and_their_rates_count(record, inputs, apunn, tmp_path, name):
    profile = json.loads((record / name).read_text())

    def predictions(path):
        words = ("--shape", "1x3x480x640", "--machine", path, "--json")
        (plan,) = lines(apunn("explain", inputs / "yunet.onnx", *words))
        return {side: sum(layer[f"{side}_us"] or 0 for layer in plan["layers"]) for side in SIDES}

    # Names that the library does not know are ignored, so opening without an error proves little.
    original = predictions(record / name)
    for side in SIDES:
        for family in ("stem", "depthwise", "pointwise"):
            rate = f"{side}.{family}.gflops"
            figures = profile["figures"] | {rate: profile["figures"][rate] / 100}
            (tmp_path / name).write_text(json.dumps(profile | {"figures": figures}))
            assert predictions(tmp_path / name)[side] > original[side], rate


def fetch(record, *words):
    command = (sys.executable, BUILD / "apunn-fetch", "--catalogue", record / "catalogue.json")
    return run(*command, *words, env={"PIP_NO_INDEX": "1"}).stdout


def test_its_catalogue_opens_and_its_entries_are_still_offered(record):
    entries = json.loads((record / "catalogue.json").read_text())["entries"]
    current = json.loads((ROOT / "models/catalogue.json").read_text())["entries"]

    assert [line.split()[0] for line in fetch(record, "--list").splitlines()] == list(entries)
    assert all(current[name]["saved_as"] == entry["saved_as"] for name, entry in entries.items())


def test_its_mtcnn_folder_opens(record, inputs, apunn, tmp_path):
    with zipfile.ZipFile(record / "mtcnn.zip") as archive:
        archive.extractall(tmp_path)
    words = ("detect", "--json", "-m", "mtcnn", inputs / "photo.png")

    assert fetch(record, "--dir", tmp_path, "mtcnn") == f"{tmp_path / 'mtcnn'}\n"
    assert "faces" in lines(apunn(*words, env={"APUNN_MODELS": tmp_path}))[0]

    for name, side in (("pnet", 37), ("rnet", 24), ("onet", 48)):
        path = tmp_path / f"mtcnn/{name}.onnx"
        pixels = np.random.default_rng(0).uniform(-1, 1, (2, 3, side, side)).astype(np.float32)
        with Runner(Model(path), Context(backend="cpu")) as runner:
            assert_outputs_close(runner.run(pixels), Reference(path).run(pixels))
