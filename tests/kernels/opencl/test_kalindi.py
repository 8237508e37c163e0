"""Every OpenCL program suits Kalindi, judged by its code in that GPU's instruction set."""

import pytest

from tools.dev.bench import kalindi

pytestmark = pytest.mark.skipif(bool(kalindi.lacking()), reason=str(kalindi.lacking()))

WASTEFUL = """
kernel void wasteful(global float *data, int count)
{
    float table[600];
    for (int i = 0; i < count; i++)
        table[(int)data[i]] = data[i + 1];

    float sum = data[get_global_id(0)];
    #pragma unroll 1
    for (int i = 0; i < count; i++)
        sum = mad(table[i], 3.0f, fma(sum, sum, table[i + 1]));
    data[get_global_id(0)] = sum;
}"""


def shortfalls(used, dense):
    checks = {
        "scratch memory": used.scratch_bytes > 0,
        "waves": used.waves < 4,
        "multiply-adds": dense and (used.multiply_adds or 0) < 0.85,
        "fma": dense and used.slow_instructions > 0,
    }
    return [name for name, failed in checks.items() if failed]


def test_every_variant_fits():
    variants = kalindi.variants()
    assert sum(variant.is_dense for variant in variants) >= 4

    usages = {variant: kalindi.compile_variant(variant) for variant in variants}
    failed = {str(key): used for key, used in usages.items() if shortfalls(used, key.is_dense)}
    assert failed == {}


def test_a_wasteful_kernel_is_caught(tmp_path):
    source = tmp_path / "wasteful.cl"
    source.write_text(WASTEFUL)
    used = kalindi.usage(kalindi.assemble(source, ("-cl-std=CL1.2",)))
    assert {"scratch memory", "multiply-adds"} <= set(shortfalls(used, dense=True))
