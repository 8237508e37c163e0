"""Newer architectures with seeded weights, spelled as PyTorch's exporter spells them."""

import numpy as np

from ...fetch.onnx_writer import INT64
from .architectures import RECTIFIED, Seeded

# The gain that keeps a signal's size through SiLU.
GATED = 1.5


class Exported(Seeded):
    """Adds the operators that these families need."""

    def integers(self, *values: int) -> str:
        return self.constant((len(values),), np.array(values, "<i8").tobytes(), INT64)

    def array(self, values: np.ndarray) -> str:
        return self.constant(values.shape, values.astype("<f4").tobytes())

    def concat(self, *sources: str) -> str:
        output = self.node("Concat", *sources, axis=1)
        self.channels[output] = sum(self.channels[source] for source in sources)
        return output

    def split(self, source: str, *sizes: int) -> list[str]:
        names = [f"{source}_part_{index}" for index in range(len(sizes))]
        self.node("Split", source, self.integers(*sizes), output=names, axis=1)
        self.channels.update(zip(names, sizes, strict=True))
        return names

    def gated(self, source: str, channels: int, side: int = 1, stride: int = 1) -> str:
        """A convolution and SiLU."""
        sums = self.conv(source, channels, side, stride, GATED)
        return self.keep(self.node("Mul", sums, self.node("Sigmoid", sums)), sums)

    def rectified(self, source: str, channels: int, side: int = 1, stride: int = 1) -> str:
        return self.relu(self.conv(source, channels, side, stride, RECTIFIED))

    def patches(self, source: str, channels: int, side: int) -> str:
        """An unpadded convolution whose windows do not overlap."""
        parameters = self.parameters((channels, self.channels[source], side, side), 1.0)
        square = (side, side)
        output = self.node("Conv", source, *parameters, kernel_shape=square, strides=square)
        self.channels[output] = channels
        return output


YOLO_SIDE = 640
YOLO_STRIDES = (8, 16, 32)
YOLO_CLASSES = 80
YOLO_BINS = 16


def yolo_features(graph: Exported) -> list[str]:
    """The trunk and the two passes of the feature pyramid, finest first."""

    def stage(source: str, channels: int, repeats: int = 1, residual: bool = False) -> str:
        half = channels // 2
        parts = graph.split(graph.gated(source, channels), half, half)
        for _ in range(repeats):
            block = graph.gated(graph.gated(parts[-1], half, 3), half, 3)
            parts.append(graph.add(parts[-1], block) if residual else block)
        return graph.gated(graph.concat(*parts), channels)

    trunk = stage(graph.gated(graph.gated("input", 16, 3, 2), 32, 3, 2), 32, 1, True)
    fine = stage(graph.gated(trunk, 64, 3, 2), 64, 2, True)
    middle = stage(graph.gated(fine, 128, 3, 2), 128, 2, True)
    pooled = [graph.gated(stage(graph.gated(middle, 256, 3, 2), 256, 1, True), 128)]
    for _ in range(3):
        pooled.append(graph.max_pool(pooled[-1], 5, (2, 2, 2, 2), stride=1))
    coarse = graph.gated(graph.concat(*pooled), 256)

    middle = stage(graph.concat(graph.doubled(coarse), middle), 128)
    fine = stage(graph.concat(graph.doubled(middle), fine), 64)
    middle = stage(graph.concat(graph.gated(fine, 64, 3, 2), middle), 128)
    return [fine, middle, stage(graph.concat(graph.gated(middle, 128, 3, 2), coarse), 256)]


def yolo_boxes(graph: Exported, bins: str) -> str:
    """Centres and sizes in pixels, from a distribution over each side's distance."""
    grids = [np.indices((YOLO_SIDE // stride,) * 2)[::-1].reshape(2, -1) for stride in YOLO_STRIDES]
    anchors = graph.array(np.concatenate(grids, axis=1)[None] + 0.5)
    strides = graph.array(np.repeat(YOLO_STRIDES, [grid.shape[1] for grid in grids])[None])

    bins = graph.node("Reshape", bins, graph.integers(1, 4, YOLO_BINS, -1))
    shares = graph.node("Softmax", graph.node("Transpose", bins, perm=(0, 2, 1, 3)), axis=1)
    steps = graph.array(np.arange(YOLO_BINS).reshape(1, -1, 1, 1))
    distances = graph.node("Conv", shares, steps, kernel_shape=(1, 1))
    before, after = graph.split(graph.node("Reshape", distances, graph.integers(1, 4, -1)), 2, 2)

    first, last = graph.node("Sub", anchors, before), graph.node("Add", anchors, after)
    centres = graph.node("Div", graph.node("Add", first, last), graph.floats(2))
    boxes = graph.node("Concat", centres, graph.node("Sub", last, first), axis=1)
    return graph.node("Mul", boxes, strides)


def yolov8n() -> bytes:
    graph = Exported("yolov8n")
    widths = (4 * YOLO_BINS, YOLO_CLASSES)

    def head(feature: str, channels: int) -> str:
        return graph.conv(graph.gated(graph.gated(feature, channels, 3), channels, 3), channels, 1)

    maps = [graph.concat(*(head(each, width) for width in widths)) for each in yolo_features(graph)]
    rows = [graph.node("Reshape", each, graph.integers(1, sum(widths), -1)) for each in maps]
    bins, classes = graph.split(graph.node("Concat", *rows, axis=2), *widths)

    scores = graph.node("Sigmoid", classes)
    graph.node("Concat", yolo_boxes(graph, bins), scores, axis=1, output="output")
    shape = (1, 4 + YOLO_CLASSES, "cells")
    return graph.model({"input": (1, 3, YOLO_SIDE, YOLO_SIDE)}, {"output": shape})


def mobilenet_v4() -> bytes:
    """The small, purely convolutional size."""
    graph = Exported("mobilenet_v4")
    trunk = "input"
    for channels, side, stride in ((32, 3, 2), (32, 3, 2), (32, 1, 1), (96, 3, 2), (64, 1, 1)):
        trunk = graph.rectified(trunk, channels, side, stride)

    # The sides of the depthwise filters before and after the expansion, and the expansion.
    for channels, blocks in (
        (96, ((5, 5, 3), *[(0, 3, 2)] * 4, (3, 0, 4))),
        (128, ((3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4))),
    ):
        for repeat, (before, after, expansion) in enumerate(blocks):
            block = graph.conv(trunk, 0, before) if before else trunk
            block = graph.rectified(block, graph.channels[trunk] * expansion)
            if after:
                block = graph.rectified(block, 0, after, 1 if repeat else 2)
            block = graph.conv(block, channels, 1)
            trunk = graph.add(trunk, block) if repeat else block

    trunk = graph.rectified(trunk, 960)
    features = graph.rectified(graph.keep(graph.node("GlobalAveragePool", trunk), trunk), 1280)
    graph.dense(graph.node("Flatten", features), 1280, 1000, output="output")
    return graph.model({"input": ("n", 3, "h", "w")}, {"output": ("n", 1000)})


def convnext() -> bytes:
    """The smallest size, "atto", with the original's dense layers between two transposes."""
    graph = Exported("convnext")

    def vector(channels: int, mean: float = 0.0) -> str:
        return graph.array(graph.random.normal(mean, 0.1, channels))

    def normalise(source: str, channels: int) -> str:
        centred = graph.node("Sub", source, graph.node("ReduceMean", source, axes=(-1,)))
        variance = graph.node("ReduceMean", graph.node("Pow", centred, graph.floats(2)), axes=(-1,))
        deviation = graph.node("Sqrt", graph.node("Add", variance, graph.floats(1e-6)))
        scaled = graph.node("Mul", graph.node("Div", centred, deviation), vector(channels, 1))
        return graph.node("Add", scaled, vector(channels))

    def linear(source: str, inputs: int, outputs: int) -> str:
        weights = graph.constant((inputs, outputs), graph.draw((inputs, outputs), inputs**-0.5))
        return graph.node("Add", vector(outputs), graph.node("MatMul", source, weights))

    def perceptron(source: str, channels: int) -> str:
        wide = linear(source, channels, 4 * channels)
        gate = graph.node("Erf", graph.node("Div", wide, graph.floats(2**0.5)))
        wide = graph.node("Mul", wide, graph.node("Add", gate, graph.floats(1)))
        narrow = linear(graph.node("Mul", wide, graph.floats(0.5)), 4 * channels, channels)
        return graph.node("Mul", vector(channels, 0.3), narrow)

    def across_channels(image: str, with_perceptron: bool = False) -> str:
        channels = graph.channels[image]
        last = normalise(graph.node("Transpose", image, perm=(0, 2, 3, 1)), channels)
        last = perceptron(last, channels) if with_perceptron else last
        return graph.keep(graph.node("Transpose", last, perm=(0, 3, 1, 2)), image)

    trunk = across_channels(graph.patches("input", 40, 4))
    for channels, repeats in ((40, 2), (80, 2), (160, 6), (320, 2)):
        if channels != graph.channels[trunk]:
            trunk = graph.patches(across_channels(trunk), channels, 2)
        for _ in range(repeats):
            trunk = graph.add(across_channels(graph.conv(trunk, 0, 7), True), trunk)

    features = across_channels(graph.keep(graph.node("GlobalAveragePool", trunk), trunk))
    graph.dense(graph.node("Flatten", features), 320, 1000, output="output")
    return graph.model({"input": ("n", 3, "h", "w")}, {"output": ("n", 1000)})


def pfld() -> bytes:
    """The landmark network, for 98 points."""
    graph = Exported("pfld")
    trunk = graph.rectified(graph.rectified("input", 64, 3, 2), 0, 3)

    for wide, channels, stride in (
        *((128, 64, 2), *[(128, 64, 1)] * 4),
        *((128, 128, 2), *[(512, 128, 1)] * 6),
        (256, 16, 1),
    ):
        block = graph.conv(graph.rectified(graph.rectified(trunk, wide), 0, 3, stride), channels, 1)
        same = stride == 1 and channels == graph.channels[trunk]
        trunk = graph.add(trunk, block) if same else block

    coarse = graph.rectified(trunk, 32, 3, 2)
    scales = [graph.node("GlobalAveragePool", each) for each in (trunk, coarse)]
    scales.append(graph.relu(graph.patches(coarse, 128, 7)))
    features = graph.node("Concat", *(graph.node("Flatten", each) for each in scales), axis=1)
    graph.dense(features, 176, 196, output="output")
    return graph.model({"input": ("n", 3, 112, 112)}, {"output": ("n", 196)})
