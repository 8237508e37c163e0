"""MobileNetV3 Small as ONNX, around timm's weights in a safetensors file."""

import json
import math
from typing import NamedTuple

from .catalogue import FetchError
from .onnx_writer import Graph

# The stride of each stage's first block, its blocks, and their activation.
STAGES = ((2, 1, "Relu"), (2, 2, "Relu"), (2, 3, "Swish"), (1, 2, "Swish"), (2, 3, "Swish"))


class Weight(NamedTuple):
    shape: list[int]
    data: bytes


def read_safetensors(file: bytes) -> dict[str, Weight]:
    """The float32 tensors. A JSON header, after its length, says where each lies."""
    start = 8 + int.from_bytes(file[:8], "little")
    weights = {}

    for name, tensor in json.loads(file[8:start]).items():
        if tensor.get("dtype") == "F32":
            begin, end = tensor["data_offsets"]
            weights[name] = Weight(tensor["shape"], file[start + begin : start + end])
            if len(weights[name].data) != 4 * math.prod(tensor["shape"]):
                raise ValueError(f"{name} is cut short")

    return weights


class MobileNet(Graph):
    def __init__(self, weights: dict[str, Weight]) -> None:
        super().__init__("mobilenetv3")
        self.weights = weights

    def parameters(self, layer: str, *names: str) -> list[str]:
        found = (self.weights.get(f"{layer}.{name}") for name in names)
        return [self.constant(*weight) for weight in found if weight]

    def conv(self, x: str, layer: str, norm: str = "", stride: int = 1) -> str:
        channels, depth, side, _ = self.weights[f"{layer}.weight"].shape
        x = self.node(
            *("Conv", x, *self.parameters(layer, "weight", "bias")),
            strides=(stride, stride),
            pads=(side // 2,) * 4,
            group=channels if depth == 1 else 1,
        )
        statistics = self.parameters(norm, "weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", x, *statistics) if norm else x

    def gate(self, x: str, by: str) -> str:
        return self.node("Mul", x, self.node("HardSigmoid", by, alpha=1 / 6, beta=0.5))

    def activate(self, x: str, kind: str = "Swish") -> str:
        return self.gate(x, x) if kind == "Swish" else self.node(kind, x)

    def block(self, x: str, name: str, stride: int, activation: str) -> str:
        norms = (f"{name}.bn{number}" for number in (1, 2, 3))
        expands = f"{name}.conv_pwl.weight" in self.weights
        if expands:
            x = self.activate(self.conv(x, f"{name}.conv_pw", next(norms)), activation)
        x = self.activate(self.conv(x, f"{name}.conv_dw", next(norms), stride), activation)

        if f"{name}.se.conv_reduce.weight" in self.weights:
            squeezed = self.conv(self.node("GlobalAveragePool", x), f"{name}.se.conv_reduce")
            x = self.gate(x, self.conv(self.node("Relu", squeezed), f"{name}.se.conv_expand"))
        return self.conv(x, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms))

    def whole(self) -> bytes:
        x = self.activate(self.conv("input", "conv_stem", "bn1", 2))

        for stage, (stride, blocks, activation) in enumerate(STAGES):
            x = self.block(x, f"blocks.{stage}.0", stride, activation)
            for index in range(1, blocks):
                x = self.node("Add", x, self.block(x, f"blocks.{stage}.{index}", 1, activation))

        x = self.activate(self.conv(x, "blocks.5.0.conv", "blocks.5.0.bn1"))
        x = self.activate(self.conv(self.node("GlobalAveragePool", x), "conv_head"))
        dense = self.parameters("classifier", "weight", "bias")
        self.node("Gemm", self.node("Flatten", x), *dense, output="logits", transB=1)

        classes = self.weights["classifier.bias"].shape[0]
        return self.model({"input": (1, 3, 224, 224)}, {"logits": (1, classes)})


def imagenet_labels(synsets: bytes, lemmas: bytes) -> str:
    """The first name of each class, one a line, from timm's two lists."""
    names = dict(line.split("\t") for line in lemmas.decode().splitlines())
    return "\n".join(names[synset].split(",")[0] for synset in synsets.decode().split())


def convert(downloads: list[bytes]) -> tuple[bytes, str]:
    """The model and its labels."""
    try:
        weights, synsets, lemmas = downloads
        return MobileNet(read_safetensors(weights)).whole(), imagenet_labels(synsets, lemmas)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FetchError(f"these are not timm's MobileNetV3 and labels ({error!r})") from error
