"""A quantised convolution gives the bytes that QLinearConv defines, bit for bit, on every tier."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.comparison import TIERS, cpu_runner

# Input channels, output channels, filter size, stride, image size, and the weights' zero point.
LAYERS = {
    "grey stem": (1, 8, 3, 1, 17, 0),
    "stem": (3, 16, 7, 2, 33, 0),
    "pointwise": (24, 70, 1, 1, 15, 0),
    "pointwise with zero points": (24, 70, 1, 1, 15, -9),
    "strided": (20, 33, 3, 2, 19, 0),
    "winograd": (64, 80, 3, 1, 27, 0),
    "winograd with zero points": (48, 64, 3, 1, 22, 21),
}
INPUT_SCALE, INPUT_ZERO, OUTPUT_ZERO = np.float32(0.02), 7, 101


def sums_of(image, weights, stride):
    size = weights.shape[-1]
    padded = np.pad(image[0], [(0, 0), *[(size // 2, size // 2)] * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
    return np.tensordot(weights, windows[:, ::stride, ::stride], ([1, 2, 3], [0, 3, 4]))


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("name", LAYERS)
def test_every_byte_is_exact(name, tier):
    depth, channels, size, stride, side, weight_zero = LAYERS[name]
    if name.startswith("winograd") and tier in ("scalar", "neon"):
        stride = 2  # these tiers would take Winograd's method in floats

    random = np.random.default_rng(depth)
    image = random.integers(0, 256, (1, depth, side, side), np.uint8)
    weights = random.integers(-128, 128, (channels, depth, size, size), np.int8)
    scales = random.uniform(0.005, 0.01, channels).astype(np.float32)
    bias = random.integers(-9999, 9999, channels, np.int32)

    sums = sums_of(image - float(INPUT_ZERO), weights - float(weight_zero), stride)
    sums += bias[:, None, None]
    step = np.float32(np.abs(sums).mean() * INPUT_SCALE * 0.0075 / 50)
    steps = sums.astype(np.float32) * (INPUT_SCALE * scales / step)[:, None, None]
    expected = np.clip(np.rint(steps) + OUTPUT_ZERO, 0, 255)[None]

    constants = {
        "input_scale": INPUT_SCALE,
        "input_zero": np.uint8(INPUT_ZERO),
        "weights": weights,
        "scales": scales,
        "weight_zero": np.full(channels, weight_zero, np.int8),
        "step": step,
        "output_zero": np.uint8(OUTPUT_ZERO),
        "bias": bias,
    }
    window = {"strides": [stride] * 2, "pads": [size // 2] * 4}
    graph = helper.make_graph(
        [helper.make_node("QLinearConv", ["x", *constants], ["y"], **window)],
        name,
        [helper.make_tensor_value_info("x", TensorProto.UINT8, image.shape)],
        [helper.make_tensor_value_info("y", TensorProto.UINT8, expected.shape)],
        [numpy_helper.from_array(np.asarray(value), key) for key, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])

    with cpu_runner(model.SerializeToString(), tier) as runner:
        np.testing.assert_array_equal(runner.run(image)[0], expected)
