"""Tensors, operators and buffers of one TFLite flatbuffer, built with LiteRT's schema."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bitfleet.graphs.graph import Array

SIGNATURE = "serving_default"
TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
    "bool": schema.TensorType.BOOL,
}
_LAST_ONE_BYTE_OPCODE = 127


class _AlignedBuffer(schema.BufferT):
    """Runtimes use constants in place, and their vector loads want 16-byte alignment."""

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(16, len(self.data))
        return int(super().Pack(builder))


def options(kind: str, **fields: Any) -> Any:
    """A built-in operator's options table, such as options("Add", ...)."""
    return getattr(schema, f"{kind}OptionsT")(**fields)


class TfliteFile:
    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.inputs: dict[str, int] = {}
        self.outputs: dict[str, int] = {}
        self._operators: list[Any] = []
        self._opcodes: dict[tuple[str, int], int] = {}
        self._buffers: list[Any] = [schema.BufferT()]  # buffer 0 stands for "no data"

    def tensor(self, shape: Sequence[int], dtype: str = "float32", name: str = "") -> int:
        index = len(self.tensors)
        self.tensors.append(schema.TensorT(shape=list(shape), type=TYPES[dtype], name=name or f"t{index}"))
        return index

    def constant(self, value: Any, dtype: str = "float32") -> int:
        array = np.asarray(value, np.dtype(dtype).newbyteorder("<"))
        index = self.tensor(array.shape, dtype)
        self.tensors[index].buffer = self._buffer(array.tobytes())
        return index

    def quantised(self, index: int, scale: Array | float, zero_point: int = 0) -> int:
        """Give an integer tensor one scale, or one for each index of its first axis."""
        scales = np.atleast_1d(scale).astype(np.float32)
        self.tensors[index].quantization = schema.QuantizationParametersT(
            scale=scales, zeroPoint=np.full(len(scales), zero_point, np.int64)
        )
        return index

    def operator(
        self, name: str, inputs: Sequence[int], output: int, table: Any = None, version: int = 1
    ) -> int:
        """Add an operator. `table` holds its options: bytes for a custom one."""
        opcode = self._opcodes.setdefault((name, version), len(self._opcodes))
        operator = schema.OperatorT(opcodeIndex=opcode, inputs=list(inputs), outputs=[output])
        if isinstance(table, bytes):
            operator.customOptions = np.frombuffer(table, np.uint8)
        elif table is not None:
            operator.builtinOptions = table
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1])
        self._operators.append(operator)
        return output

    def serialise(self, metadata: Mapping[str, Any]) -> bytes:
        description = self._buffer(json.dumps(metadata, ensure_ascii=False).encode())
        subgraph = schema.SubGraphT(
            name="main",
            tensors=self.tensors,
            operators=self._operators,
            inputs=list(self.inputs.values()),
            outputs=list(self.outputs.values()),
        )
        signature = schema.SignatureDefT(
            signatureKey=SIGNATURE, inputs=_named(self.inputs), outputs=_named(self.outputs)
        )
        model = schema.ModelT(
            version=3,
            description="bitfleet",
            operatorCodes=[_opcode(name, version) for name, version in self._opcodes],
            subgraphs=[subgraph],
            buffers=self._buffers,
            signatureDefs=[signature],
            metadata=[schema.MetadataT(name="bitfleet", buffer=description)],
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _buffer(self, content: bytes) -> int:
        self._buffers.append(_AlignedBuffer(data=np.frombuffer(content, np.uint8)))
        return len(self._buffers) - 1


def _named(tensors: Mapping[str, int]) -> list[Any]:
    return [schema.TensorMapT(name=name, tensorIndex=index) for name, index in tensors.items()]


def _opcode(name: str, version: int) -> Any:
    code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    return schema.OperatorCodeT(
        builtinCode=code,
        deprecatedBuiltinCode=min(code, _LAST_ONE_BYTE_OPCODE),  # the field old runtimes read
        customCode=name if code == schema.BuiltinOperator.CUSTOM else None,
        version=version,
    )


def read_tflite(content: bytes) -> Any:
    """A file as LiteRT's schema objects."""
    return schema.ModelT.InitFromPackedBuf(content, 0)


def operator_names(model: Any) -> list[str]:
    """The name of each operator of a model from `read_tflite`, in running order."""
    builtins = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    names = [
        code.customCode.decode() if code.customCode else builtins.get(number, f"number {number}")
        for code in model.operatorCodes
        for number in [max(code.builtinCode, code.deprecatedBuiltinCode)]  # old files have only the second
    ]
    return [names[operator.opcodeIndex] for operator in model.subgraphs[0].operators]
