"""run, bench, explain and probe."""

import json

import numpy as np
import pytest
from onnx import helper

from support.command import complaint, lines, write_model
from support.reference import Reference, assert_outputs_close
from tools.dev.rigs import RIGS

CPU = ("--backend", "cpu")
VALUES = np.arange(24).reshape(2, 3, 4)


def identity(folder, dtype="f4"):
    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    return write_model(folder / "identity.onnx", nodes, {"x": (dtype, None)}, {"y": dtype})


@pytest.fixture
def run_on(apunn, tmp_path):
    """Passes an array or a file's bytes through a model, and gives the array or the complaint."""

    def run(given, dtype="f4", status=0):
        path = tmp_path / "x.npy"
        path.write_bytes(given) if isinstance(given, bytes) else np.save(path, given)
        output = tmp_path / "new" / "folder"
        result = apunn(
            "run", identity(tmp_path, dtype), "--input", path, "--output-dir", output, status=status
        )
        return np.load(output / "0.npy") if status == 0 else complaint(result)

    return run


def npy(header, data=b"", version=1):
    length = len(header).to_bytes(2 if version == 1 else 4, "little")
    return b"\x93NUMPY" + bytes([version, 0]) + length + header.encode() + data


def test_run_matches_onnxruntime(apunn, network_file, tmp_path):
    model = network_file("pnet")
    array = np.random.default_rng(1).uniform(-1, 1, (2, 3, 31, 45)).astype("f4")
    np.save(tmp_path / "x.npy", array)

    apunn("run", model, "--input", "x.npy", "--output-dir", ".", cwd=tmp_path)
    outputs = [np.load(tmp_path / f"{index}.npy") for index in range(2)]
    assert_outputs_close(outputs, Reference(model).run(array))


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "f2", "u1", "i1", ">i2", "i4", "u8"])
@pytest.mark.parametrize("order", "CF")
def test_every_ordinary_npy_form_reads_alike(run_on, dtype, order):
    output = run_on(VALUES.astype(dtype, order=order))
    np.testing.assert_array_equal(output, VALUES.astype("f4"), strict=True)


@pytest.mark.parametrize("dtype", ["f2", "u1", "i8", "?"])
@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (2, 3)])
def test_outputs_keep_their_type_and_shape(run_on, dtype, shape):
    array = np.ones(shape, dtype)
    np.testing.assert_array_equal(run_on(array, dtype), array, strict=True)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_headers_of_other_writers(run_on, version):
    header = '{"shape":(2L,3L,4L),"fortran_order":False,"descr":"<f4"}'
    output = run_on(npy(header, VALUES.astype("<f4").tobytes(), version))
    np.testing.assert_array_equal(output, VALUES)


def test_float16_rounds_as_numpy_does(run_on):
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f8")
    values = np.concatenate([halves, -(halves[1:] + halves[:-1]) / 2, halves * 0.9999, [np.inf]])
    np.testing.assert_array_equal(run_on(values, "f2"), values.astype("f2"))
    np.testing.assert_array_equal(run_on(halves.astype("f2")), halves)


HEADER = "{'descr': '<f4', 'fortran_order': False, 'shape': %s}"


@pytest.mark.parametrize(
    ("given", "dtype", "cause"),
    [
        (b"", "f4", "empty"),
        (b"1.0, 2.0\n", "f4", "not a .npy file"),
        (b"PK\3\4", "f4", ".npz"),
        (npy(HEADER % "(4,)")[:30], "f4", "ends before its header"),
        (npy(HEADER % "(4,)", bytes(15)), "f4", "ends before its tensor"),
        (npy(HEADER % "(4294967296, 4294967296)"), "f4", "limit"),
        (npy(HEADER % "(-4,)"), "f4", "shape is malformed"),
        (np.zeros(2, "c8"), "f4", "'<c8'"),
        (np.zeros(2, "f4,f4"), "f4", "structured"),
        (np.array([1, 0.5]), "u1", "cannot hold the float64 value 0.5"),
        (np.array([256]), "u1", "cannot hold the int64 value 256"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tensor_is_named_with_the_cause(run_on, given, dtype, cause):
    assert cause in run_on(given, dtype, status=1).split("x.npy: ")[1]


@pytest.fixture
def difference(tmp_path):
    np.save(tmp_path / "5.npy", np.float32([5]))
    np.save(tmp_path / "n=3.npy", np.float32([3]))
    inputs = {"a": ("f4", ["n"]), "b": ("f4", ["n"])}
    nodes = [helper.make_node("Sub", ["a", "b"], ["y"])]
    return write_model(tmp_path / "sub.onnx", nodes, inputs, {"y": "f4"})


@pytest.mark.parametrize(
    "words",
    [
        "--input 5.npy --input n=3.npy",
        "--input 5.npy n=3.npy",
        "--input b=n=3.npy --input a=5.npy",
        "--input n=3.npy --input a=5.npy",
    ],
)
def test_inputs_bind_by_name_and_then_in_order(apunn, difference, tmp_path, words):
    apunn("run", difference, *words.split(), "--output-dir", ".", cwd=tmp_path)
    assert np.load(tmp_path / "0.npy") == [2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("5.npy", "input 'b' has no file"),
        ("5.npy 5.npy 5.npy", "no input left"),
        ("a=5.npy a=5.npy", "given twice"),
        ("c=5.npy", "no input named 'c'"),
        ("5.npy gone.npy", "gone.npy: No such file"),
    ],
)
def test_inputs_that_do_not_bind(apunn, difference, tmp_path, words, cause):
    arguments = ["--input", *words.split(), "--output-dir", "."]
    assert cause in complaint(apunn("run", difference, *arguments, cwd=tmp_path, status=1))


@pytest.mark.parametrize("shape", [(1, 5, 20, 20), (3, 20, 20), (1, 3, 4, 4)])
def test_a_wrong_shape_names_the_model_and_the_tensor(apunn, network_file, tmp_path, shape):
    np.save(tmp_path / "x.npy", np.zeros(shape, "f4"))
    arguments = ["run", network_file("pnet"), "--input", "x.npy", "--output-dir", "out"]
    line = complaint(apunn(*arguments, cwd=tmp_path, status=1))

    assert "pnet.onnx" in line
    assert f"x.npy is {'x'.join(map(str, shape))}" in line
    assert not (tmp_path / "out").exists()


def test_bench_gives_a_line_for_each_shape_that_runs(apunn, network_file, tmp_path):
    shapes = ["--shape", "1x3x20x30", "--shape", "1x7x20x30", "--shape", "2x3x12x12"]
    trace = tmp_path / "trace.json"
    result = apunn(
        "bench",
        network_file("pnet"),
        *CPU,
        *shapes,
        "--runs",
        7,
        "--json",
        "--trace",
        trace,
        status=1,
    )

    assert "pnet.onnx" in complaint(result)
    assert [line["shape"] for line in lines(result)] == [[1, 3, 20, 30], [2, 3, 12, 12]]
    for line in lines(result):
        assert line["runs"] == 7
        assert 0 < line["min_ms"] <= line["median_ms"] <= line["p99_ms"]
        assert min(line["open_ms"], line["first_ms"]) > 0

    events = json.loads(trace.read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    lanes = {(event["pid"], event["tid"]) for event in events if event["ph"] == "X"}
    assert len({process for process, _ in lanes}) == 2
    assert all(names[lane].startswith("CPU") for lane in lanes)


def test_bench_takes_a_shape_for_each_input(apunn, difference):
    assert lines(apunn("bench", difference, *CPU, "--shape", "4,4", "--json"))[0]["runs"] == 100
    apunn("bench", difference, *CPU, "--shape", "4,3", status=1)
    assert "more shapes" in complaint(
        apunn("bench", difference, *CPU, "--shape", "1,3,4", status=1)
    )


def test_a_folder_stands_for_its_first_network(apunn, network_file):
    (line,) = lines(apunn("bench", network_file("pnet").parent, *CPU, "--runs", 1, "--json"))
    assert line["model"].endswith("/pnet.onnx")
    assert line["shape"] == [1, 3, 480, 640]


def test_explain_as_json_and_as_a_table(apunn, network_file):
    arguments = ["explain", network_file("pnet"), *CPU, "--shape", "1x3x40x50"]
    (plan,) = lines(apunn(*arguments, "--json"))
    table = apunn(*arguments).stdout

    assert min(plan["plan_us"], plan["arena_bytes"]) > 0
    assert sum(layer["op"].startswith("Conv") for layer in plan["layers"]) >= 3
    assert sum(layer["measured_us"] for layer in plan["layers"]) > 0
    for layer in plan["layers"]:
        assert layer["backend"] == "cpu"
        assert layer["name"] in table
        assert layer["reason"] and layer["reason"] in table


@pytest.fixture
def plan_for(apunn, network_file, tmp_path):
    def plan(profile, *arguments, status=0):
        path = tmp_path / "machine.json"
        path.write_bytes(profile if isinstance(profile, bytes) else json.dumps(profile).encode())
        model = network_file("cifar10")
        result = apunn("explain", model, "--machine", path, "--json", *arguments, status=status)
        return lines(result)[0] if status == 0 else complaint(result)

    return plan


def test_explain_plans_for_the_machine_that_probe_describes(apunn, plan_for, cache_dir):
    (profile,) = lines(apunn("probe", *CPU, "--json", "--threads", 1, "--cache-dir", cache_dir))
    assert (profile["version"], profile["threads"], profile["devices"]) == (1, 1, [])
    assert {layer["backend"] for layer in plan_for(profile)["layers"]} == {"cpu"}

    rates = [name for name in profile["figures"] if name.endswith(".gflops")]
    profile["figures"] |= dict.fromkeys(rates, 0.01)
    profile["figures"] |= {name.replace("cpu", "gpu"): 100 for name in rates}
    profile |= {"name": "Sketch", "estimate": True}
    plan = plan_for(b"\xef\xbb\xbf" + json.dumps(profile, indent=1).replace("\n", "\r\n").encode())

    assert (plan["machine"], plan["estimate"], plan["measured_us"]) == ("Sketch", True, None)
    name = next(layer["name"] for layer in plan["layers"] if layer["backend"] == "gpu")
    pinned = plan_for(profile, "--pin", f"{name}=cpu")
    assert {layer["name"]: layer["backend"] for layer in pinned["layers"]}[name] == "cpu"
    assert "nonesuch" in plan_for(profile, "--pin", "nonesuch=cpu", status=1)


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        (b"", "empty"),
        (b'{\n"figures": {\n,}}', "line 3 is not valid JSON"),
        ("{}".encode("utf-16"), "not UTF-8"),
        ([], 'no "figures"'),
        ({"version": 2, "figures": {"cpu.threads": 1}}, "version 1"),
        ({"figures": {"cpu.threads": "four"}}, "is not a number"),
        ({"figures": {"cpu.threads": -4}}, "cpu.threads is -4"),
    ],
)
def test_a_bad_profile_is_named_with_the_cause(plan_for, profile, cause):
    assert cause in plan_for(profile, status=1).split("machine.json: ")[1]


def test_without_opencl_auto_goes_on_and_gpu_fails(apunn, network_file):
    arguments = ["explain", network_file("cifar10"), "--json", "--opencl-library", "/none/libCL.so"]
    assert {layer["backend"] for layer in lines(apunn(*arguments))[0]["layers"]} == {"cpu"}
    assert "OpenCL" in complaint(apunn(*arguments, "--backend", "gpu", status=1))
    assert "OpenCL" in complaint(apunn(*arguments, env={"APUNN_BACKEND": "gpu"}, status=1))


@pytest.mark.slow
def test_probe_makes_a_cache_that_later_runs_need_not_add_to(
    apunn, network_file, cache_dir, tmp_path
):
    rig = RIGS["stand-in"]
    if reason := rig.lacking():
        pytest.skip(reason)

    def on_device(*words):
        common = ["--json", "--device", 0, "--threads", 1, "--cache-dir", cache_dir]
        return lines(apunn(*words, *common, env=rig.environment))[0]

    model = network_file("pnet")
    on_device("probe", "--no-store")
    assert not list(cache_dir.iterdir())

    profile = on_device("probe", "-m", model)
    (device,) = profile["devices"]
    assert (profile["device"], device["usable"], device["zero_copy"]) == (0, True, True)
    assert profile["figures"]["gpu.pointwise.gflops"] > 0

    ready = {path: path.stat().st_mtime_ns for path in cache_dir.iterdir()}
    trace = tmp_path / "trace.json"
    timed = on_device(
        "bench", model, "--backend", "gpu", "--shape", "1x3x40x50", "--runs", 3, "--trace", trace
    )

    assert (timed["gpu_runs"], timed["fallbacks"]) == (3, 0)
    assert {path: path.stat().st_mtime_ns for path in cache_dir.iterdir()} == ready
    assert any(
        e["ph"] == "X" and e["tid"] == 0 for e in json.loads(trace.read_text())["traceEvents"]
    )
