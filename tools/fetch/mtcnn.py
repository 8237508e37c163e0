"""MTCNN's three networks as ONNX, around weights that go by facenet-pytorch's names."""

from collections.abc import Callable

from .onnx_writer import Graph

# Gives the float32 data of the weight with this name and shape.
Weights = Callable[[str, tuple[int, ...]], bytes]


class Stage(Graph):
    """A graph that keeps track of the trunk's last tensor and its channels."""

    def __init__(self, name: str, weights: Weights) -> None:
        super().__init__(name)
        self.weights = weights
        self.trunk = "input"
        self.channels = 3

    def parameters(self, layer: str, *shape: int) -> tuple[str, str]:
        weight = self.constant(shape, self.weights(f"{layer}.weight", shape))
        bias = self.constant(shape[:1], self.weights(f"{layer}.bias", shape[:1]))
        return weight, bias

    def conv(self, layer: str, channels: int, side: int, output: str = "") -> str:
        parameters = self.parameters(layer, channels, self.channels, side, side)
        return self.node("Conv", self.trunk, *parameters, output=output, kernel_shape=(side, side))

    def dense(self, layer: str, channels: int, output: str = "") -> str:
        parameters = self.parameters(layer, channels, self.channels)
        return self.node("Gemm", self.trunk, *parameters, output=output, transB=1)

    def activate(self, number: int, source: str, *shape: int) -> None:
        slope = self.constant(shape, self.weights(f"prelu{number}.weight", shape[:1]))
        self.trunk = self.node("PRelu", source, slope)
        self.channels = shape[0]

    def conv_block(self, number: int, channels: int, side: int, pool: int = 0) -> None:
        self.activate(number, self.conv(f"conv{number}", channels, side), channels, 1, 1)
        if pool:
            self.trunk = self.node(
                "MaxPool", self.trunk, kernel_shape=(pool, pool), strides=(2, 2), ceil_mode=1
            )

    def dense_block(self, number: int, channels: int) -> None:
        # The weights expect the 3×3 map in the order width, height, channel.
        self.trunk = self.node("Flatten", self.node("Transpose", self.trunk, perm=(0, 3, 2, 1)))
        self.channels *= 9
        self.activate(number, self.dense(f"dense{number}", channels), channels)


def pnet(weights: Weights) -> bytes:
    stage = Stage("pnet", weights)
    stage.conv_block(1, 10, 3, pool=2)
    stage.conv_block(2, 16, 3)
    stage.conv_block(3, 32, 3)

    stage.conv("conv4_2", 4, 1, output="box")
    stage.node("Softmax", stage.conv("conv4_1", 2, 1), output="prob", axis=1)
    return stage.model(
        {"input": ("n", 3, "h", "w")},
        {"box": ("n", 4, "rows", "columns"), "prob": ("n", 2, "rows", "columns")},
    )


def rnet(weights: Weights) -> bytes:
    stage = Stage("rnet", weights)
    stage.conv_block(1, 28, 3, pool=3)
    stage.conv_block(2, 48, 3, pool=3)
    stage.conv_block(3, 64, 2)
    stage.dense_block(4, 128)

    stage.dense("dense5_2", 4, output="box")
    stage.node("Softmax", stage.dense("dense5_1", 2), output="prob", axis=1)
    return stage.model({"input": ("n", 3, 24, 24)}, {"box": ("n", 4), "prob": ("n", 2)})


def onet(weights: Weights) -> bytes:
    stage = Stage("onet", weights)
    stage.conv_block(1, 32, 3, pool=3)
    stage.conv_block(2, 64, 3, pool=3)
    stage.conv_block(3, 64, 3, pool=2)
    stage.conv_block(4, 128, 2)
    stage.dense_block(5, 256)

    stage.dense("dense6_2", 4, output="box")
    stage.dense("dense6_3", 10, output="landmarks")
    stage.node("Softmax", stage.dense("dense6_1", 2), output="prob", axis=1)
    return stage.model(
        {"input": ("n", 3, 48, 48)}, {"box": ("n", 4), "landmarks": ("n", 10), "prob": ("n", 2)}
    )


STAGES = {"pnet": pnet, "rnet": rnet, "onet": onet}
