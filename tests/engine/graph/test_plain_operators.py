"""The plain-layout operators against onnxruntime, on each tier that has loops of its own."""

import numpy as np
import pytest

from support.nets import Case
from support.plain_suite import FAMILIES, plain_case, quantized
from support.reference import assert_outputs_close

from apunn import Context, Error, Model, Runner, Status


@pytest.fixture(scope="module", params=["scalar", "avx2", "avx512"])
def context(request):
    try:
        opened = Context(backend="cpu", isa=request.param, threads=3)
    except Error as error:
        assert error.status == Status.UNSUPPORTED
        pytest.skip(error.message)

    with opened:
        yield opened


def run(context, sample):
    with Model(sample.model) as model, Runner(model, context) as runner:
        return runner.run(*sample.inputs)


def compare(context, name, seeds, scale):
    for seed in seeds:
        print("seed", seed, "scale", scale)
        sample = plain_case(name, seed).sample(scale)
        assert_outputs_close(run(context, sample), sample.expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_an_operator_agrees_with_onnxruntime(context, name):
    compare(context, name, range(12), scale=1)
    compare(context, name, range(12, 14), scale=300)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_an_operator_agrees_at_many_more_shapes(context, name):
    compare(context, name, range(14, 44), scale=1)
    compare(context, name, range(90, 93), scale=400)


@pytest.mark.parametrize("seed", range(6))
def test_a_quantized_operator_is_within_one_step_of_onnxruntime(context, seed):
    sample = Case(f"quantized_{seed}", quantized).sample()

    for index, (ours, theirs) in enumerate(zip(run(context, sample), sample.expected, strict=True)):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), index
        assert np.abs(ours.astype(int) - theirs).max() <= 1, index


def test_float16_converts_exactly_in_both_directions(context):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = (finite[1:] + finite[:-1]) / 2
    floats = np.concatenate([ties, np.nextafter(ties, 0), np.float32([65519, 65520, 1e9, np.nan])])

    def build(net):
        return [net.Cast(net.feed(halves), to=1), net.Cast(net.feed(floats), to=10)]

    widened, narrowed = run(context, Case("float16", build).sample())
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(widened, halves.astype(np.float32))
        np.testing.assert_array_equal(narrowed, floats.astype(np.float16))


def test_a_long_sum_of_exponentials_keeps_its_small_terms(context):
    x = np.zeros(2_000_000, np.float32)
    (result,) = run(context, Case("long", lambda net: net.ReduceLogSumExp(net.feed(x))).sample())
    assert result == pytest.approx(np.log(x.size), rel=1e-6)


def test_exp_keeps_its_relative_precision_and_its_limits(context):
    x = np.float32([*np.linspace(-86, 88.7, 5000), -200, -np.inf, 89, np.inf, np.nan])
    (result,) = run(context, Case("exp", lambda net: net.Exp(net.feed(x))).sample())

    np.testing.assert_allclose(result[:-5], np.exp(x[:-5].astype(np.float64)), rtol=3e-7)
    np.testing.assert_array_equal(result[-5:], [0, 0, np.inf, np.inf, np.nan])


@pytest.mark.parametrize("index", [3, -4, 2**62])
def test_an_index_out_of_range_is_an_error_that_names_the_node(context, index):
    def build(net):
        return net.Gather(net.tensor(3, 2), net.feed(np.int64([0, index])))

    with pytest.raises(Error, match=rf'"Gather0" \(Gather\): index {index} is out of range'):
        run(context, Case(f"index_{index}", build).sample())


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(17, 1, 4200), (9, 33, 300), (16, 261, 97), (2, 5, 40)]
)
def test_a_product_of_several_panels_ignores_what_its_output_held(context, rows, depth, columns):
    def build(net):
        left, right = net.tensor(rows, depth), net.tensor(depth, columns)
        return [net.MatMul(left, right), net.Gemm(left, right, net.tensor(columns), alpha=0.5)]

    sample = Case(f"panels_{depth}", build).sample()
    with Model(sample.model) as model, Runner(model, context) as runner:
        runner.run(*(np.full_like(each, np.nan) for each in sample.inputs))
        assert_outputs_close(runner.run(*sample.inputs), sample.expected)


@pytest.mark.parametrize("last", [0, 1])
def test_the_best_channel_of_each_pixel_breaks_ties_as_asked(context, last):
    values = np.float32([-np.inf, -np.inf, 0, 1, np.inf])
    x = np.random.default_rng(0).choice(values, (2, 3, 15, 77))

    def build(net):
        fed = net.feed(x)
        return [net.node(op, fed, axis=1, select_last_index=last) for op in ("ArgMax", "ArgMin")]

    results = run(context, Case(f"best_{last}", build).sample())
    for result, choose in zip(results, (np.argmax, np.argmin), strict=True):
        expected = 2 - choose(x[:, ::-1], axis=1) if last else choose(x, axis=1)
        np.testing.assert_array_equal(result[:, 0], expected)


@pytest.mark.parametrize("length", [37, 4096, 1_000_003])
def test_a_long_softmax_sums_to_one(context, length):
    x = np.random.default_rng(0).uniform(-1, 0, length).astype(np.float32)
    (result,) = run(context, Case("softmax", lambda net: net.Softmax(net.feed(x))).sample())
    assert result.sum(dtype=np.float64) == pytest.approx(1, rel=2e-6)
