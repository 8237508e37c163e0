"""The benchmark networks' architectures, with seeded weights that keep activations in range."""

import math

import numpy as np

from ...fetch import mtcnn
from ...fetch.onnx_writer import INT64, Graph


class Seeded(Graph):
    """A graph that draws its own weights, and remembers each tensor's channels."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.random = np.random.default_rng(1)
        self.channels = {"input": 3}

    def draw(self, shape: tuple[int, ...], deviation: float) -> bytes:
        return (self.random.standard_normal(shape, np.float32) * deviation).astype("<f4").tobytes()

    def named_weights(self, name: str, shape: tuple[int, ...]) -> bytes:
        if name.startswith("prelu"):
            return self.draw(shape, 0.3)
        return self.draw(shape, 0.1 if len(shape) == 1 else math.sqrt(2 / math.prod(shape[1:])))

    def parameters(self, shape: tuple[int, ...], gain: float) -> tuple[str, str]:
        weight = self.constant(shape, self.draw(shape, gain / math.sqrt(math.prod(shape[1:]))))
        return weight, self.constant(shape[:1], self.draw(shape[:1], 0.1))

    def floats(self, *values: float) -> str:
        shape = (len(values),) if len(values) != 1 else ()
        return self.constant(shape, np.array(values, "<f4").tobytes())

    def keep(self, output: str, source: str) -> str:
        self.channels[output] = self.channels[source]
        return output

    def conv(
        self, source: str, channels: int, side: int, stride: int = 1, gain: float = 1.0
    ) -> str:
        """With `channels` 0, a depthwise convolution."""
        groups = 1 if channels else self.channels[source]
        shape = (channels or groups, self.channels[source] // groups, side, side)
        output = self.node(
            "Conv",
            source,
            *self.parameters(shape, gain),
            group=groups,
            kernel_shape=(side, side),
            pads=(side // 2,) * 4,
            strides=(stride, stride),
        )
        self.channels[output] = shape[0]
        return output

    def dense(self, source: str, inputs: int, outputs: int, output: str = "") -> str:
        parameters = self.parameters((outputs, inputs), 1.0)
        output = self.node("Gemm", source, *parameters, output=output, transB=1)
        self.channels[output] = outputs
        return output

    def relu(self, source: str) -> str:
        return self.keep(self.node("Relu", source), source)

    def relu6(self, source: str) -> str:
        return self.keep(self.node("Clip", source, self.floats(0), self.floats(6)), source)

    def add(self, first: str, second: str) -> str:
        return self.keep(self.node("Add", first, second), first)

    def max_pool(
        self, source: str, side: int, pads: tuple[int, ...] = (0, 0, 0, 0), stride: int = 2
    ) -> str:
        strides = (stride, stride)
        output = self.node("MaxPool", source, kernel_shape=(side, side), pads=pads, strides=strides)
        return self.keep(output, source)

    def doubled(self, source: str) -> str:
        output = self.node(
            "Resize",
            *(source, "", self.floats(1, 1, 2, 2)),
            coordinate_transformation_mode="asymmetric",
            mode="nearest",
            nearest_mode="floor",
        )
        return self.keep(output, source)

    def imagenet_model(self, trunk: str) -> bytes:
        features = self.node("Flatten", self.node("GlobalAveragePool", trunk))
        self.dense(features, self.channels[trunk], 1000, output="output")
        return self.model({"input": ("n", 3, "h", "w")}, {"output": ("n", 1000)})


# The gain that makes up for the half of the signal that a rectifier drops.
RECTIFIED = math.sqrt(2)


def mobilenet_v2() -> bytes:
    graph = Seeded("mobilenet_v2")
    trunk = graph.relu6(graph.conv("input", 32, 3, 2, RECTIFIED))

    for expansion, channels, strides in (
        (1, 16, (1,)),
        (6, 24, (2, 1)),
        (6, 32, (2, 1, 1)),
        (6, 64, (2, 1, 1, 1)),
        (6, 96, (1, 1, 1)),
        (6, 160, (2, 1, 1)),
        (6, 320, (1,)),
    ):
        for repeat, stride in enumerate(strides):
            block = trunk
            if expansion > 1:
                wide = graph.channels[trunk] * expansion
                block = graph.relu6(graph.conv(block, wide, 1, 1, RECTIFIED))
            block = graph.conv(graph.relu6(graph.conv(block, 0, 3, stride, RECTIFIED)), channels, 1)
            trunk = graph.add(trunk, block) if repeat else block

    return graph.imagenet_model(graph.relu6(graph.conv(trunk, 1280, 1)))


def resnet18() -> bytes:
    graph = Seeded("resnet18")
    trunk = graph.max_pool(graph.relu(graph.conv("input", 64, 7, 2, RECTIFIED)), 3, (1, 1, 1, 1))

    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // graph.channels[trunk]
        block = graph.relu(graph.conv(trunk, channels, 3, stride, RECTIFIED))
        block = graph.conv(block, channels, 3)
        shortcut = trunk if stride == 1 else graph.conv(trunk, channels, 1, stride)
        trunk = graph.relu(graph.add(block, shortcut))

    return graph.imagenet_model(trunk)


def cifar10() -> bytes:
    """The network of TensorFlow's CIFAR-10 tutorial, whose "same" pooling pads only at the end."""
    graph = Seeded("cifar10")
    same = (0, 0, 1, 1)

    def normalise(source: str) -> str:
        return graph.keep(graph.node("LRN", source, size=9, alpha=0.001, beta=0.75), source)

    trunk = normalise(graph.max_pool(graph.relu(graph.conv("input", 64, 5)), 3, same))
    trunk = graph.max_pool(normalise(graph.relu(graph.conv(trunk, 64, 5))), 3, same)

    trunk = graph.relu(graph.dense(graph.node("Flatten", trunk), 64 * 6 * 6, 384))
    trunk = graph.relu(graph.dense(trunk, 384, 192))
    graph.dense(trunk, 192, 10, output="output")
    return graph.model({"input": ("n", 3, 24, 24)}, {"output": ("n", 10)})


def yunet_features(graph: Seeded) -> dict[int, str]:
    """The trunk and the feature pyramid, by stride."""

    def units(source: str, *widths: int) -> str:
        for channels in widths:
            source = graph.relu(graph.conv(graph.conv(source, channels, 1), 0, 3, 1, RECTIFIED))
        return source

    def merge(fine: str, coarse: str) -> str:
        return units(graph.add(fine, graph.doubled(coarse)), 64)

    trunk = units(graph.relu(graph.conv("input", 16, 3, 2, 1 / 255)), 16)
    trunk = units(graph.max_pool(trunk, 2), 16, 32, 32, 64)
    fine = units(graph.max_pool(trunk, 2), 64, 64)
    middle = units(graph.max_pool(fine, 2), 64, 64)
    coarse = units(graph.max_pool(middle, 2), 64, 64, 64)

    middle = merge(middle, coarse)
    return {8: merge(fine, middle), 16: middle, 32: coarse}


def yunet() -> bytes:
    graph = Seeded("yunet")
    features = yunet_features(graph)
    outputs: dict[str, tuple[int | str, ...]] = {}

    for head, channels in (("cls", 1), ("obj", 1), ("bbox", 4), ("kps", 10)):
        for stride, feature in features.items():
            name = f"{head}_{stride}"
            outputs[name] = (1, f"cells_{stride}", channels)

            cells = graph.conv(graph.conv(feature, channels, 1), 0, 3, 1, 0.25)
            cells = graph.node("Transpose", cells, perm=(0, 2, 3, 1))
            shape = graph.constant((3,), np.array([1, -1, channels], "<i8").tobytes(), INT64)
            if channels == 1:
                graph.node("Sigmoid", graph.node("Reshape", cells, shape), output=name)
            else:
                graph.node("Reshape", cells, shape, output=name)

    return graph.model({"input": (1, 3, "h", "w")}, outputs)


def mtcnn_stage(name: str) -> bytes:
    return mtcnn.STAGES[name](Seeded(name).named_weights)
