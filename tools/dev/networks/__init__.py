"""The benchmark networks with seeded weights, for tests and benchmarks that have no trained ones.

`python -m tools.dev.networks FOLDER` writes each as NAME.onnx, so FOLDER is an MTCNN model too.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import architectures, families


@dataclass(frozen=True)
class Network:
    """One input named "input", whose benchmark `shape` holds values in `value_range`."""

    name: str
    title: str
    shape: tuple[int, ...]
    build: Callable[[], bytes]
    value_range: tuple[float, float] = (-1.0, 1.0)

    def input(self, shape: tuple[int, ...] | None = None) -> NDArray[np.float32]:
        random = np.random.default_rng(0)
        return random.uniform(*self.value_range, shape or self.shape).astype(np.float32)

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.name}.onnx"
        path.write_bytes(self.build())
        return path


def stage(name: str, title: str, shape: tuple[int, ...]) -> Network:
    return Network(name, title, shape, functools.partial(architectures.mtcnn_stage, name))


NETWORKS = {
    network.name: network
    for network in (
        Network("yunet", "YuNet, 640×480", (1, 3, 480, 640), architectures.yunet, (0, 255)),
        stage("pnet", "P-Net, 385×289", (1, 3, 289, 385)),
        stage("rnet", "R-Net, batch 128", (128, 3, 24, 24)),
        stage("onet", "O-Net, batch 16", (16, 3, 48, 48)),
        Network("cifar10", "CIFAR-10, 24×24", (1, 3, 24, 24), architectures.cifar10),
        Network(
            "mobilenet_v2", "MobileNetV2, 224×224", (1, 3, 224, 224), architectures.mobilenet_v2
        ),
        Network("resnet18", "ResNet-18, 224×224", (1, 3, 224, 224), architectures.resnet18),
    )
}

# Only the benchmark runs these.
FAMILIES = {
    network.name: network
    for network in (
        Network("yolov8n", "YOLOv8n, 640×640", (1, 3, 640, 640), families.yolov8n, (0, 1)),
        Network("mobilenet_v4", "MobileNetV4-S, 224×224", (1, 3, 224, 224), families.mobilenet_v4),
        Network("convnext", "ConvNeXt-atto, 224×224", (1, 3, 224, 224), families.convnext),
        Network("pfld", "PFLD, 112×112", (1, 3, 112, 112), families.pfld),
    )
}
EVERY_NETWORK = NETWORKS | FAMILIES
