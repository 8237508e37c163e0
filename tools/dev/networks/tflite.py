"""Writes TFLite files, through the schema that LiteRT's package carries."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray


class Writer:
    """A model and its first subgraph. Tensors are known by their places in that."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(3, [], [self.graph], buffers=[schema.BufferT()], metadata=[])
        self.names: list[str] = []

    def buffer(self, data: bytes) -> int:
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def declare(
        self, shape: Sequence[int], kind: str, scales: Any = None, zero: int = 0, axis: int = 0
    ) -> int:
        """`kind` is NumPy's name for a type. Several `scales` lie along `axis`."""
        tensor = schema.TensorT(shape=list(shape), name=str(len(self.graph.tensors)))
        tensor.type = getattr(schema.TensorType, kind.upper())
        if scales is not None:
            scales = np.ravel(scales).tolist()
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(
        self, array: NDArray[Any], scales: Any = None, axis: int = 0, zero: int = 0
    ) -> int:
        index = self.declare(array.shape, array.dtype.name, scales, zero, axis)
        self.graph.tensors[index].buffer = self.buffer(array.tobytes())
        return index

    def integers(self, values: Any) -> int:
        return self.constant(np.array(values, np.int32))

    def add_operator(
        self, name: str, inputs: Sequence[int], outputs: Sequence[int], options: Any = None
    ) -> None:
        """A name that the schema lacks is a custom operator's, whose options are bytes."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        is_custom = code == schema.BuiltinOperator.CUSTOM
        if name not in self.names:
            self.names.append(name)
            self.model.operatorCodes.append(
                schema.OperatorCodeT(min(code, 127), name if is_custom else None, builtinCode=code)
            )

        operator = schema.OperatorT(self.names.index(name), list(inputs), list(outputs))
        if is_custom:
            operator.customOptions = list(options or b"")
        elif options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__[:-1]
            )
        self.graph.operators.append(operator)

    def to_bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
