"""Sweeps of the parameters that decide which pixels a layer reads, against onnxruntime."""

import itertools

import numpy as np
import pytest

from support.comparison import TIERS, cpu_runner, summary
from support.nets import Net
from support.reference import Reference, assert_close, assert_outputs_close

COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
SCALES = (0.25, 1 / 3, 0.5, 0.6, 2 / 3, 0.75, 1.25, 1.5, 1.7, 2, 2.5, 3, 4, 8)
SIZES = (1, 2, 3, 7, 9, 12, 13, 19, 21, 24, 25, 75)


def compare(net, outputs, sides):
    """Runs one model with an output for each variant, which must all be layers, at these sides."""
    model = net.model(list(outputs.values()))
    reference = Reference(model)
    with cpu_runner(model, threads=2) as runner:
        for height, width in sides:
            array = net.draw(1, net.inputs[0].shape[1], height, width)
            results = zip(outputs, runner.run(array), reference.run(array), strict=True)
            for variant, ours, theirs in results:
                label = f"{variant} at {height}x{width}"
                assert ours.shape == theirs.shape, label
                assert_close(ours, theirs, label=label)

        assert not [op for op in summary(runner.layers()) if op.endswith("*")]


def picture(net):
    return net.depthwise(net.image(2, 24, 24), 1)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("rounding", [*ROUNDINGS, "linear"])
def test_resizing(coordinates, rounding):
    net = Net()
    x = picture(net)
    options = {"mode": "linear"} if rounding == "linear" else {"nearest_mode": rounding}
    options["coordinates"] = coordinates
    outputs = {scale: net.resize(x, (float(scale), 2.0), **options) for scale in SCALES}
    outputs |= {(size,): net.resize(x, sizes=(size, 6), **options) for size in SIZES}
    sides = [(side, 3) for side in (4, 5, 6, 7, 12, 13, 30, 38)]
    compare(net, outputs, sides)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("plain", [False, True])
def test_nearest_resizing_takes_onnxruntimes_pixel_at_a_tie(coordinates, plain):
    """Sides with a common factor have samples that lie exactly between two pixels."""
    net = Net()
    x = net.tensor(1, 1, 4, 4, *[1] * plain)
    x = x if plain else net.depthwise(x, 1)
    sizes = net.Shape(net.tensor(*net.inputs[0].shape))
    resize = {"coordinate_transformation_mode": coordinates}
    model = net.model(
        [net.Resize(x, None, None, sizes, nearest_mode=m, **resize) for m in ROUNDINGS]
    )
    reference = Reference(model)

    with cpu_runner(model) as runner:
        for _ in range(150):
            sides = net.random.integers(1, 42, (2, 2)) * net.random.integers(2, 7, 2)
            inputs = [net.draw(1, 1, *pair, *[1] * plain) for pair in sides]
            assert_outputs_close(runner.run(*inputs), reference.run(*inputs))
        assert ("Resize*" in summary(runner.layers())) == plain


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_resizing_is_exact_at_every_tie_of_a_long_side(coordinates):
    net = Net()
    x = net.Conv(net.tensor(1, 1, 4, 4), np.ones((1, 1, 1, 1), np.float32))
    sizes = net.Shape(net.tensor(1, 1, 4, 4))
    resize = {"coordinate_transformation_mode": coordinates}
    model = net.model(
        [net.Resize(x, None, None, sizes, nearest_mode=m, **resize) for m in ROUNDINGS]
    )
    reference = Reference(model)

    with cpu_runner(model, threads=2) as runner:
        for turn in range(40):
            sides = net.random.integers(1, 30, 2) * net.random.integers(100, 600) + turn % 3 // 2
            shapes = [(1, 1, side, 2) if turn % 2 else (1, 1, 2, side) for side in sides]
            inputs = [net.draw(*shape) for shape in shapes]
            for ours, theirs in zip(runner.run(*inputs), reference.run(*inputs), strict=True):
                np.testing.assert_array_equal(ours, theirs, err_msg=str(shapes))
        assert "Resize" in summary(runner.layers())


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_resizing_in_old_opsets(operator, opset, mode):
    net = Net(opset=opset)
    x = picture(net)
    scales = [scale for scale in SCALES if scale > 1 or operator == "Resize"]
    outputs = {scale: net.node(operator, x, [1.0, 1.0, scale, 2], mode=mode) for scale in scales}
    compare(net, outputs, [(side, 3) for side in range(4, 20)])


@pytest.mark.parametrize("kind", ["Max", "Average"])
def test_pooling(kind):
    net = Net()
    x = picture(net)
    outputs = {}
    for variant in itertools.product((2, 3, 4), (1, 2, 3), (0, 1), (0, 1), (0, 1), (0, 1)):
        size, stride, before, after, ceil_mode, counts = variant
        options = {"pads": [before, after, after, before], "ceil_mode": ceil_mode}
        if kind == "Average":
            options["count_include_pad"] = counts
        outputs[variant] = net.pool(kind, x, size, stride, **options)

    compare(net, outputs, [(4, 9), (5, 8), (6, 7)])


def test_transposed_convolutions():
    net = Net()
    x = picture(net)
    outputs = {}
    for size, stride in itertools.product((1, 2, 3, 4), (1, 2, 3)):
        variants = [{"pads": [size // 2, 0, 0, size - 1], "output_padding": [stride - 1, 0]}]
        if size >= stride:
            variants += [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}]
            variants += [{"output_shape": [5 * stride, 5 * stride - 1]}]
        for options in variants:
            outputs[size, stride, str(options)] = net.deconv(x, 3, size, stride, **options)

    compare(net, outputs, [(5, 5), (5, 6)])


def test_an_activation_of_extreme_values_matches():
    net = Net()
    x = net.feed(np.float32([-1e30, -90, -1e-30, 0, 20, 90, 1e30]).reshape(1, 7, 1, 1))
    x = net.Conv(x, np.ones((7, 1, 1, 1), np.float32), group=7)
    model = net.model(
        [net.node(name, x) for name in ("Sigmoid", "Tanh", "Softplus", "Elu", "Gelu")]
    )
    with cpu_runner(model) as runner:
        results = zip(runner.run(*net.inputs), Reference(model).run(*net.inputs), strict=True)
        for ours, theirs in results:
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("zero_point", [np.uint8(0), np.uint8(100), np.int8(-7)])
def test_a_trip_through_bytes_rounds_as_onnx_does(tier, zero_point):
    """Halves of the scale are ties, and the values reach past both ends of the range."""
    values = np.append(np.arange(-600, 600) * 0.25, [np.inf, -np.inf, np.nan, 0.3]).astype("f")
    net = Net()
    x = net.MaxPool(net.feed(values.reshape(1, 1, 4, 301)), kernel_shape=[1, 1])
    model = net.model(net.MaxPool(net.round_trip(x, 0.5, zero_point), kernel_shape=[1, 1]))

    lowest = np.iinfo(zero_point.dtype).min - int(zero_point)
    steps = np.clip(np.rint(np.nan_to_num(values * 2, nan=-np.inf)), lowest, lowest + 255)
    with cpu_runner(model, tier) as runner:
        (result,) = runner.run(values.reshape(1, 1, 4, 301))
    np.testing.assert_array_equal(result.ravel(), steps / 2)
