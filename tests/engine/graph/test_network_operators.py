"""GridSample, Einsum, the recurrent operators and Attention, at random shapes."""

import numpy as np
import pytest

from support.comparison import check, cpu_context, cpu_runner
from support.nets import Net
from support.network_suite import FAMILIES, network_case, random_equation
from support.reference import Reference, assert_close, assert_outputs_close

from apunn import Error, Status


def run(net, outputs):
    with cpu_runner(net.model(outputs)) as runner:
        return runner.run(*net.inputs)


@pytest.mark.parametrize("isa", ["scalar", "auto"])
@pytest.mark.parametrize("name", FAMILIES)
def test_an_operator_agrees_with_onnxruntime(name, isa):
    with cpu_context(isa, threads=3) as context:
        for seed in range(40):
            check(context, network_case(name, seed), scale=1 if seed < 37 else 200)


def test_any_equation_agrees_with_numpy():
    for seed in range(300):
        net = Net(seed)
        equation, shapes = random_equation(net.random)
        operands = [net.tensor(*map(int, shape)) for shape in shapes]
        output = net.unchecked("Einsum", *operands, equation=equation)
        expected = np.einsum(equation, *net.inputs, dtype=np.float64).astype(np.float32)
        assert_close(run(net, output)[0], expected, label=f"{equation} of {shapes}")


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        *((text, "is no equation") for text in ("ij", "ij,jk,k", "ij,jk->l", "ij,jk->ii", "i.,jk")),
        *((text, "is no equation") for text in ("ij,jk-ik", "......,jk", "abcdefghij,a")),
        ("ijk,jk", "too few axes"),
        ("i,jk", "too many axes"),
        ("ij,ij", "the sizes 2 and 3"),
    ],
)
def test_a_wrong_equation_is_refused(equation, cause):
    net = Net()
    operands = [net.tensor(2, 3), net.tensor(3, 4)]
    output = net.unchecked("Einsum", *operands, equation=equation)
    with pytest.raises(Error, match=cause):
        run(net, output)


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_the_batch_may_come_first(operator, gates):
    """onnxruntime lacks that layout, so it is given the other."""

    def build(layout):
        net = Net(1)
        x, state = (net.draw(*shape).swapaxes(0, layout) for shape in [(5, 3, 4), (2, 3, 6)])
        weights = [net.draw(2, gates * 6, depth, deviation=0.4) for depth in (4, 6)]
        operands = [net.feed(x.copy()), *weights, None, np.int32([5, 2, 4]), state]
        attributes = {"direction": "bidirectional", "hidden_size": 6, "layout": layout}
        return net, net.node(operator, *operands, results=2, **attributes)

    net, outputs = build(0)
    every, last = Reference(net.model(outputs)).run(*net.inputs)
    assert_outputs_close(run(*build(1)), [every.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


@pytest.mark.parametrize("length", [-1, 4])
def test_a_sequence_is_no_longer_than_its_tensor(length):
    net = Net()
    weights = net.draw(1, 2, 2)
    output = net.RNN(net.tensor(3, 1, 2), weights, weights, None, net.feed(np.int32([length])))
    with pytest.raises(Error, match="the length of sequence 0 is not 0 to 3") as refusal:
        run(net, output)
    assert refusal.value.status == Status.SHAPE


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_a_wild_grid_reads_only_the_picture(mode, padding):
    net = Net()
    grid = np.float32([np.nan, 0, np.inf, -np.inf, 1e30, 0.5, 3e9, -3e9]).reshape(1, 1, 4, 2)
    picture = net.feed(np.ones((1, 1, 3, 3), np.float32))
    (result,) = run(net, net.GridSample(picture, net.feed(grid), mode=mode, padding_mode=padding))
    assert_close(result, np.full((1, 1, 1, 4), padding != "zeros", np.float32))
