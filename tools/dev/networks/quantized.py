"""Quantised twins of the seeded networks, from onnxruntime's own quantiser."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnxruntime import quantization


class Calibration:
    """Hands the quantiser one input after another."""

    def __init__(self, arrays: Iterable[NDArray[Any]]) -> None:
        self.feeds = ({"input": array} for array in arrays)

    def get_next(self) -> dict[str, NDArray[Any]] | None:
        return next(self.feeds, None)


def decoding_nodes(model: onnx.ModelProto) -> list[str]:
    """A detector's nodes from its first Reshape on, which users leave in float: they mix scores
    with coordinates, and no one scale suits both."""
    names = []
    decoded: set[str] = set()

    for node in model.graph.node:
        if node.op_type == "Reshape" or decoded.intersection(node.input):
            names.append(node.name)
            decoded.update(node.output)

    return names


def quantize(source: Path, target: Path, arrays: Iterable[NDArray[Any]]) -> None:
    """Writes a QDQ file with unsigned activations and signed weights that have a scale for each
    channel, which is the form that onnxruntime and OpenVINO run fastest on x86."""
    # It advises folding batch norms first, and these networks have none.
    logging.getLogger().setLevel(logging.ERROR)

    quantization.quantize_static(
        source,
        target,
        Calibration(arrays),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        nodes_to_exclude=decoding_nodes(onnx.load(source)),
    )
