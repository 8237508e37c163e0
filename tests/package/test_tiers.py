"""`make TIERS=` builds the library for some of the CPU's tiers only."""

import platform
import re

import pytest

from support.programs import make, require, run
from tools.dev import ROOT

LOADER = b"""
#include <apunn.h>
#include <stdio.h>
int main(int count, char **arguments)
{
    apunn_model *model;
    apunn_status status = apunn_model_load(arguments[count - 1], &model);
    puts(status == APUNN_OK ? "loaded" : apunn_last_error());
}
"""


def test_an_unknown_tier_is_refused(tmp_path):
    command = ("make", f"BUILD={tmp_path}", "TIERS=scalar avx3", "lib")
    result = run(*command, cwd=ROOT, env={"MAKEFLAGS": None}, status=2)
    assert re.search(r"TIERS names avx3, but the tiers of .* are: scalar", result.stderr)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the build is not for x86-64")
def test_only_the_named_tiers_are_built_and_another_cpu_is_told_so(tmp_path):
    from onnx import TensorProto, helper

    require("qemu-x86_64")
    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    model = tmp_path / "empty.onnx"
    model.write_bytes(
        helper.make_model(helper.make_graph([], "g", [value], [value])).SerializeToString()
    )

    def load_without_avx(tiers):
        make("libapunn.a", build=tmp_path, TIERS=tiers, CFLAGS="-O0", OPENCL=0)
        library = tmp_path / "libapunn.a"
        built = set(re.findall(r"T apn_softmax_(\w+)", run("nm", library).stdout))
        assert built == set(tiers.split())

        link = ("-xnone", library, "-lm", "-o", tmp_path / "load")
        run("cc", f"-I{ROOT}/engine", "-xc", "-", *link, input=LOADER)
        return run("qemu-x86_64", "-cpu", "qemu64", tmp_path / "load", model).stdout

    assert "none of the instruction sets that apunn was built for: avx\n" in load_without_avx("avx")
    assert load_without_avx("avx sse2") == "loaded\n"
