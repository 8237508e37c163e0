"""A model's own functions."""

import numpy as np
import onnx
import pytest

from support.comparison import cpu_runner, summary
from support.functions import MODELS, with_functions
from support.nets import Net
from support.reference import Reference, assert_close, assert_outputs_close

from apunn import Error, Model, Status


@pytest.mark.parametrize("name", MODELS)
def test_functions_agree_with_onnxruntime(name):
    x = Net().draw(1, 2, 3, 3)
    with cpu_runner(MODELS[name]) as runner:
        assert_outputs_close(runner.run(x), Reference(MODELS[name]).run(x))


def test_a_function_has_its_own_opset():
    model = with_functions(
        "y = own.Old(x)",
        '<domain: "own", opset_import: ["": 11]> Old (a) => (b) { b = Softmax(a) }',
    )
    x = Net().draw(1, 2, 3, 3)
    with cpu_runner(model) as runner:
        assert_close(runner.run(x)[0], np.exp(x) / np.exp(x).sum())


def test_each_call_gets_layers_with_weights_of_their_own(tmp_path):
    """The weights are large enough to be left in the file's bytes, were they read only once."""
    model = with_functions(
        "t = own.Block(x) u = own.Block(x) y = Concat<axis = 1>(t, u)",
        """Block (a) => (b) { w = Constant<value = float {0}>() half = Constant<value_float = 0.5>()
            c = Conv(a, w) b = Mul(c, half) }""",
    )
    weights = onnx.numpy_helper.from_array(Net().draw(300, 2, 3, 3))
    model.functions[0].node[0].attribute[0].t.CopyFrom(weights)
    onnx.save(model, tmp_path / "model.onnx")

    x = Net().draw(1, 2, 3, 3)
    with cpu_runner(tmp_path / "model.onnx") as runner:
        assert_outputs_close(runner.run(x), Reference(model).run(x))
        assert not any(op.endswith("*") for op in summary(runner.layers()))


def test_operators_are_counted_in_functions_and_subgraphs():
    once = ["Neg"]
    twice = ["Constant", "ReduceSum", "Greater", "If", "Transpose", "LeakyRelu"]
    with Model(MODELS["branches call and are called"]) as model:
        assert model.operators == dict.fromkeys(once, 1) | dict.fromkeys(twice, 2)


def chain(depth, calls, last="b = Neg(a)"):
    """Each function calls the next so many times."""
    body = " ".join(f"t{i + 1} = own.F%d(t{i})" for i in range(calls))
    functions = [
        f"F{i} (t0) => (t{calls}) {{ {body.replace('%d', str(i + 1))} }}" for i in range(depth - 1)
    ]
    return with_functions("y = own.F0(x)", *functions, f"F{depth - 1} (a) => (b) {{ {last} }}")


def test_functions_may_be_nested_32_deep():
    x = Net().draw(1, 2, 3, 3)
    with cpu_runner(chain(32, 1)) as runner:
        assert_close(runner.run(x)[0], -x)


def heavy_chain():
    model = chain(12, 2)
    model.functions[-1].doc_string = "?" * 100_000
    return model


BRANCH = "g () => (float d) { d = Neg(a) }"
REFUSALS = [
    (Status.LIMIT, "nested more than 32 deep", lambda: chain(33, 1)),
    (Status.LIMIT, "or without end", lambda: chain(3, 2, "b = own.F0(a)")),
    (Status.LIMIT, "more than 100000 nodes", lambda: chain(30, 2)),
    (Status.LIMIT, "adds more than 64 MiB", heavy_chain),
    (
        Status.LIMIT,
        "more than 10000 subgraphs",
        lambda: chain(14, 2, f"b = If(a) <then_branch = {BRANCH}, else_branch = {BRANCH}>"),
    ),
    (Status.UNSUPPORTED, "operators: Det, own.G", lambda: chain(2, 1, "c = Det(a) b = own.G(c)")),
    (Status.FORMAT, '"x" is never defined', lambda: chain(1, 1, "b = Add(a, x)")),
    (Status.FORMAT, '"b" is never defined', lambda: chain(1, 1, "c = Neg(a)")),
    (
        Status.FORMAT,
        "more inputs or outputs than its function",
        lambda: with_functions("y = own.F(x, x)", "F (a) => (b) { b = Neg(a) }"),
    ),
]


@pytest.mark.parametrize(("status", "cause", "build"), REFUSALS, ids=[row[1] for row in REFUSALS])
def test_a_refusal_gives_its_cause(status, cause, build):
    with pytest.raises(Error) as caught:
        Model(build())
    assert cause in caught.value.message
    assert caught.value.status == status


def test_a_function_that_is_never_called_may_hold_anything():
    Model(with_functions("y = Neg(x)", "F (a) => (b) { b = Det(a) }")).close()
