"""apunn-fetch against a loopback hub and a folder of wheels, and its reader of PyTorch files."""

import collections
import functools
import io
import json
import os
import pickle
import re
import sys
import types

import numpy as np
import onnx
import pytest

from support.fetching import MODEL, QuietHandler, described, run_fetch, serving, write_wheel
from support.programs import run
from support.reference import Reference, assert_outputs_close
from tools.dev import BUILD, ROOT
from tools.fetch import catalogue, mtcnn, torch_weights
from tools.fetch.catalogue import FetchError


class Hub(QuietHandler):
    """Redirects to the content, as the real hub does."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/maker/net/resolve/main/net.onnx":
            self.send_response(302)
            self.send_header("Location", "/content")
            self.end_headers()
        elif self.server.body is None:
            self.send_error(403)
        else:
            self.send_response(200)
            self.send_header("Content-Length", max(len(MODEL), len(self.server.body)))
            self.end_headers()
            self.wfile.write(self.server.body)


@pytest.fixture
def hub():
    with serving(Hub) as server:
        server.body = MODEL
        yield server


@pytest.fixture
def fetch(tmp_path, hub):
    return functools.partial(run_fetch, tmp_path, hub)


def test_a_model_is_downloaded_once(fetch, hub, tmp_path):
    path = tmp_path / "models" / "net.onnx"

    assert [fetch("net").stdout for _ in range(2)] == [f"{path}\n"] * 2
    assert path.read_bytes() == MODEL
    assert list(path.parent.iterdir()) == [path]
    assert hub.requests == ["/maker/net/resolve/main/net.onnx", "/content"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (None, "answered 403"),
        (MODEL[:50], "ends after 50 of 2000 bytes"),
        (MODEL.upper(), "sha256"),
        (MODEL + b"!", "sha256"),
    ],
    ids=["refused", "cut short", "altered", "too long"],
)
def test_a_bad_download_names_its_cause_and_leaves_nothing(fetch, hub, tmp_path, body, cause):
    hub.body = body

    assert cause in fetch("net", status=1).stderr.splitlines()[-1]
    assert not (tmp_path / "models").exists()


def test_a_different_file_is_replaced_only_by_force_and_by_a_good_download(fetch, hub, tmp_path):
    path = tmp_path / "net.onnx"
    path.write_bytes(b"mine")
    assert "--force" in fetch("net", "--dir", tmp_path, status=1).stderr

    hub.body = MODEL[:50]
    fetch("net", "--dir", tmp_path, "--force", status=1)
    assert path.read_bytes() == b"mine"

    hub.body = MODEL
    fetch("net", "--dir", tmp_path, "--force")
    assert path.read_bytes() == MODEL


@pytest.mark.parametrize("data_home_is_set", [True, False])
def test_the_library_looks_where_models_are_saved(fetch, apunn, tmp_path, data_home_is_set):
    data = tmp_path / "data" if data_home_is_set else ""
    env = {"APUNN_MODELS": None, "XDG_DATA_HOME": data, "HOME": tmp_path}
    path = tmp_path / ("data" if data_home_is_set else ".local/share") / "apunn/models/net.onnx"

    assert fetch("net", env=env).stdout == f"{path}\n"
    assert str(path) in apunn("explain", "net", env=env, status=1).stderr


def test_a_relative_data_home_is_ignored(fetch, apunn, tmp_path):
    env = {"APUNN_MODELS": None, "XDG_DATA_HOME": "data", "HOME": tmp_path}
    path = tmp_path / ".local/share/apunn/models/net.onnx"
    place_model(tmp_path / "data")

    assert fetch("net", env=env, cwd=tmp_path).stdout == f"{path}\n"
    assert str(path) in apunn("explain", "net", env=env, cwd=tmp_path, status=1).stderr


def place_model(data_folder, contents=MODEL):
    path = data_folder / "apunn/models/net.onnx"
    path.parent.mkdir(parents=True)
    path.write_bytes(contents)
    return path


def test_system_folders_are_searched_in_order_after_the_users(fetch, hub, apunn, tmp_path):
    folders = f"relative::{tmp_path}/empty:{tmp_path}/first:{tmp_path}/second:"
    env = {"APUNN_MODELS": None, "XDG_DATA_HOME": tmp_path / "user", "XDG_DATA_DIRS": folders}
    _, first, _ = (place_model(tmp_path / name) for name in ("relative", "first", "second"))

    def check(path, *words):
        assert fetch("net", *words, env=env, cwd=tmp_path).stdout == f"{path}\n"
        assert str(path) in apunn("explain", "net", env=env, cwd=tmp_path, status=1).stderr

    check(first)
    assert hub.requests == []
    check(tmp_path / "user/apunn/models/net.onnx", "--force")


def test_a_different_file_in_a_system_folder_is_left_alone(fetch, tmp_path):
    env = {"APUNN_MODELS": None, "XDG_DATA_HOME": tmp_path / "user", "XDG_DATA_DIRS": tmp_path}
    theirs = place_model(tmp_path, b"theirs")

    assert fetch("net", env=env).stdout == f"{tmp_path}/user/apunn/models/net.onnx\n"
    assert theirs.read_bytes() == b"theirs"


@pytest.mark.parametrize(
    "env",
    [
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        {"LC_ALL": "C.UTF-8", "PYTHONIOENCODING": "ascii"},
        {"LC_ALL": "C.UTF-8"},
    ],
    ids=["ascii locale", "ascii output", "utf-8"],
)
def test_accents_work_in_any_locale(fetch, hub, tmp_path, env):
    files = [described("modèle 1.onnx", MODEL)]
    entries = {
        "café": {"hub": "zoë/net", "saved_as": "café.onnx", "files": files},
        "thé": {"package": "thé==1", "saved_as": "thé", "files": files},
    }
    path = tmp_path / "é" / "café.onnx"
    options = {"entries": entries, "env": env}

    assert fetch("--list", **options).stdout.count("on Hugging Face") == 2
    assert fetch("café", "--dir", path.parent, **options).stdout == f"{path}\n"
    assert path.read_bytes() == MODEL
    assert hub.requests == ["/zo%C3%AB/net/resolve/main/mod%C3%A8le%201.onnx"]
    assert "pip could not download" in fetch("thé", status=1, **options).stderr
    assert "has no cr" in fetch("crème", status=2, **options).stderr


def test_an_unknown_name_is_wrong_usage(fetch, hub):
    assert "has no other; it has net" in fetch("net", "other", status=2).stderr
    assert hub.requests == []


def test_the_catalogue_is_complete_and_listed():
    entries = catalogue.load(ROOT / "models/catalogue.json")
    listing = run(BUILD / "apunn-fetch", "--list").stdout.splitlines()

    assert [line.split()[0] for line in listing] == list(entries)
    assert {"yunet", "mtcnn", "astronaut"} <= set(entries)
    for entry in entries.values():
        assert entry.licence and sum(map(bool, (entry.hub, entry.package, entry.url))) == 1
        assert all(len(bytes.fromhex(file.sha256)) == 32 for file in entry.files)


@pytest.fixture
def torch_file(monkeypatch):
    """Saves arrays as old PyTorch did, each as a transposed view at an offset into its storage."""
    torch = types.ModuleType("torch")
    utils = types.ModuleType("torch._utils")
    torch.FloatStorage = type("FloatStorage", (), {"__module__": "torch"})
    utils._rebuild_tensor_v2 = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "torch._utils", utils)

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, types.SimpleNamespace):
                return ("storage", torch.FloatStorage, value.key, "cpu", value.count, None)
            return None

        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented

            storage = types.SimpleNamespace(key=str(id(value)), count=value.size + 1)
            strides = tuple(stride // 4 for stride in np.asfortranarray(value).strides)
            return utils._rebuild_tensor_v2, (storage, 1, value.shape, strides, False, {})

    def save(arrays):
        stream = io.BytesIO()
        keys = [str(id(array)) for array in arrays.values()]
        for part in (torch_weights.MAGIC, 1001, {}, collections.OrderedDict(arrays), keys):
            Pickler(stream, 2).dump(part)

        for array in arrays.values():
            stream.write((array.size + 1).to_bytes(8, "little") + bytes(4) + array.tobytes("F"))
        return stream.getvalue()

    return save


def test_mtcnn_is_converted_out_of_a_wheel(fetch, torch_file, tmp_path):
    random = np.random.default_rng(0)
    expected = {}
    members = {}

    def draw(arrays, name, shape):
        arrays[name] = random.standard_normal(shape, np.float32)
        return arrays[name].tobytes()

    for name, stage in mtcnn.STAGES.items():
        arrays = {}
        expected[f"{name}.onnx"] = stage(functools.partial(draw, arrays))
        members[f"weights/{name}.pt"] = torch_file(arrays)

    write_wheel(tmp_path, members)
    files = [described(*member) for member in members.items()]
    entry = {"package": "weights==1.0", "convert": "mtcnn", "saved_as": "mtcnn", "files": files}
    fetch("mtcnn", entries={"mtcnn": entry})

    saved = {path.name: path.read_bytes() for path in (tmp_path / "models/mtcnn").iterdir()}
    assert saved == expected


def test_a_missing_package_does_not_stop_the_other_entries(fetch, tmp_path):
    entry = {"package": "weights==1.0", "saved_as": "a", "files": [described("a", b"")]}
    result = fetch("absent", "net", entries={"absent": entry}, status=1)

    assert "absent: pip could not download weights==1.0" in result.stderr
    assert os.listdir(tmp_path / "models") == ["net.onnx"]


def test_weights_can_call_nothing(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(FetchError, match="mkdir, which is not allowed"):
        torch_weights.TorchWeights(pickle.dumps(Call(), 2))
    assert not (tmp_path / "made").exists()


def test_truncated_or_misshapen_weights_are_refused(torch_file):
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    data = torch_file({"w": array})
    assert torch_weights.TorchWeights(data)("w", (2, 3)) == array.tobytes()

    with pytest.raises(FetchError, match="no w of shape"):
        torch_weights.TorchWeights(data)("w", (3, 2))
    for length in range(len(data)):
        with pytest.raises(FetchError):
            torch_weights.TorchWeights(data[:length])("w", (2, 3))


@pytest.mark.slow
def test_the_real_mtcnn_converts_to_the_networks_of_the_corpus(corpus, tmp_path):
    result = run(sys.executable, BUILD / "apunn-fetch", "--dir", tmp_path, "mtcnn", status=None)
    if "pip could not download" in result.stderr:
        pytest.skip(result.stderr.splitlines()[-1])

    for name, side in (("pnet", 37), ("rnet", 24), ("onet", 48)):
        pixels = np.random.default_rng(0).uniform(-1, 1, (2, 3, side, side)).astype(np.float32)
        assert_outputs_close(
            Reference(tmp_path / f"mtcnn/{name}.onnx").run(pixels),
            Reference(corpus / f"models/mtcnn/{name}.onnx").run(pixels),
        )


def test_metadata_is_added_to_a_model_that_then_counts_as_present(fetch, tmp_path, network_file):
    model = network_file("pnet").read_bytes()
    write_wheel(tmp_path, {"a.onnx": model})
    metadata = {"labels": ["cat", "café au lait"], "mean": "1"}
    files = [described("a.onnx", model)]
    entry = {"package": "weights==1.0", "saved_as": "a.onnx", "files": files, "metadata": metadata}

    assert '"metadata" must say "version": 2' in fetch(entries={"a": entry}, status=1).stderr
    assert "fetching" in fetch("a", entries={"a": entry}, version=2).stderr
    assert fetch("a", entries={"a": entry}, version=2).stderr == ""

    saved = onnx.load(tmp_path / "models/a.onnx")
    onnx.checker.check_model(saved)
    added = {each.key: each.value for each in saved.metadata_props}
    assert added == {"labels": "cat\ncafé au lait", "mean": "1"}


def test_other_files_than_mobilenets_are_refused(fetch, tmp_path):
    write_wheel(tmp_path, {"labels": b"n1"})
    extra = {"package": "weights==1.0", "files": [described("labels", b"n1")] * 2}
    files = [described("net.onnx", MODEL)]
    entry = {"hub": "maker/net", "saved_as": "a.onnx", "files": files, "extras": [extra]}

    result = fetch("a", entries={"a": {**entry, "convert": "mobilenetv3"}}, version=2, status=1)
    assert "these are not timm's MobileNetV3" in result.stderr


@pytest.mark.slow
def test_the_real_classifier_names_a_cat_and_a_plane(apunn, corpus, tmp_path):
    result = run(
        sys.executable, BUILD / "apunn-fetch", "--dir", tmp_path, "mobilenetv3", status=None
    )
    if re.search("pip could not download|https?://", result.stderr):
        pytest.skip(result.stderr.splitlines()[-1])

    for photo, label in (("noface_cat.png", "cat"), ("noface_plane.jpg", "airliner")):
        arguments = ("classify", "--json", "-m", "mobilenetv3", corpus / "images" / photo)
        line = json.loads(apunn(*arguments, env={"APUNN_MODELS": tmp_path}).stdout)
        assert label in line["classes"][0]["label"]
