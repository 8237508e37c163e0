"""The rigs' instruments see what they are meant to, on kernels and networks with known answers."""

import subprocess

import numpy as np
import pytest

from support.nets import Net
from support.rigs import on_rig, require_rig
from tools.dev.bench import kalindi
from tools.dev.rigs import RIGS, counts, unpacked
from tools.dev.rigs.compilers import COMPILERS, CompilerError
from tools.dev.rigs.opencl import Device
from tools.dev.rigs.programs import Program

pytestmark = pytest.mark.slow

PRODUCT = """
kernel void product(global float4 *data, SPACE const float4 *restrict weights, int depth)
{
    float4 sums[SUMS];
    #pragma unroll
    for (int s = 0; s < SUMS; s++)
        sums[s] = data[get_global_id(0) + s];

    #pragma unroll 1
    for (int d = 0; d < depth; d++) {
        float4 value = data[get_global_id(0) * depth + d];
        #pragma unroll
        for (int s = 0; s < SUMS; s++)
            sums[s] = MULTIPLY_ADD(value, weights[d * SUMS + s], sums[s]);
    }

    #pragma unroll
    for (int s = 0; s < SUMS; s++)
        data[get_global_id(0) * SUMS + s] = sums[s];
}"""

TABLE = """
kernel void table(global int *data, int count)
{
    int table[600];
    for (int i = 0; i < count; i++)
        table[data[i]] = data[i + 1];
    data[get_global_id(0)] = table[data[count]];
}"""


def product(space="constant", sums=2, multiply_add="mad"):
    return Program(
        "product", f"-DSPACE={space} -DSUMS={sums} -DMULTIPLY_ADD={multiply_add}", PRODUCT
    )


def usages(name, *programs):
    require_rig(COMPILERS[name])
    return list(COMPILERS[name].usages(programs).values())


def test_kalindis_compiler_shows_what_is_wasteful():
    frugal, vector_weights, greedy, table = usages(
        "kalindi", product(), product("global"), product(sums=24), Program("table", "", TABLE)
    )

    assert (frugal.private_bytes, frugal.width) == (0, 64) and frugal.waves >= 4
    assert frugal.loop.by_scalars == frugal.loop.multiply_adds == 8
    assert (frugal.loop.vector_loads, frugal.loop.fused) == (1, 0)
    assert (vector_weights.loop.by_scalars, vector_weights.loop.vector_loads) == (0, 3)
    assert greedy.registers >= 96 and greedy.waves <= 2
    assert table.private_bytes >= 2400


@pytest.mark.parametrize("name", ["gen9", "gen12"])
def test_intels_compiler_shows_what_is_wasteful(name):
    frugal, greedy = usages(name, product(), product(sums=48))

    assert frugal.width >= 16 and not frugal.spills
    assert greedy.width == 8 and greedy.spills


def test_a_program_that_does_not_build_is_an_error():
    with pytest.raises(CompilerError, match="undeclared"):
        usages("kalindi", product(sums="MANY"))


def device_name():
    return Device().name


@pytest.mark.parametrize(("rig", "name"), [("kalindi", "kabini, ACO"), ("llvmpipe", "LLVM 19")])
def test_mesa_is_the_unpacked_one(rig, name):
    assert name in on_rig(rig, device_name)


def test_a_driver_that_cannot_be_fetched_leaves_nothing_and_says_so(tmp_path, monkeypatch):
    class Broken(unpacked.Unpacked):
        def unpack(self, root, scratch):
            root.mkdir()
            raise subprocess.CalledProcessError(100, "apt-get")

    monkeypatch.setattr(unpacked, "RIGS_DIR", tmp_path)
    driver = Broken("broken", ())
    with pytest.raises(subprocess.CalledProcessError):
        driver.set_up()

    assert "make rigs DRIVERS=broken" in driver.lacking()
    assert [path.name for path in tmp_path.iterdir()] == ["broken.lock"]


def test_oclgrind_counts_the_bytes_and_instructions_of_a_product():
    require_rig(RIGS["oclgrind"])
    shape, channels = (1, 32, 32, 32), 16
    net = Net()
    model = net.model(net.conv(net.tensor(*shape), channels, 1))
    job = counts.Job(model, shape)
    (whole,), (sampled,) = counts.launches(job), counts.launches(job, sampled=True)

    input_bytes = 4 * np.prod(shape)
    assert whole.stored == whole.written == sampled.written == input_bytes / 2 > sampled.stored
    assert whole.loaded > whole.read == sampled.read
    assert input_bytes + 4 * 32 * channels <= whole.read < 1.05 * input_bytes

    multiply_adds = np.prod(shape) * channels / 64 / kalindi.SIMDS
    assert multiply_adds < kalindi.instructions(sampled) < 1.5 * multiply_adds


def test_sampling_spans_tensors_whose_ends_take_different_code():
    """The last window of this pooling overhangs its input, and the first does not."""
    require_rig(RIGS["oclgrind"])
    shape = (1, 16, 63, 63)
    net = Net()
    model = net.model(net.pool("Max", net.tensor(*shape), 2, 2, ceil_mode=1))
    (launch,) = counts.launches(counts.Job(model, shape), sampled=True)

    assert launch.read == pytest.approx(4 * np.prod(shape), rel=0.01)
    assert launch.written == 4 * 16 * 32 * 32
