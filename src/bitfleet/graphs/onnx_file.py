"""The nodes and constants of one ONNX file."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper

from bitfleet.graphs.graph import Array
from bitfleet.graphs.onnx_fusion import Fusion, needed

# The onnx package's own defaults are newer than the newest ONNX Runtime accepts.
OPSET = 13
IR_VERSION = 7
_MOST_SHARED_VALUES = 1024


class OnnxFile:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, Array] = {}
        self._shared: dict[object, str] = {}
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._flat: dict[str, int] = {}  # the length of each tensor of the shape [1, length]

    @property
    def is_adaptive(self) -> bool:
        """Such a graph is written for the CPU. A frozen one keeps to the forms that accelerators take."""
        return any(each.name == "state" for each in self._inputs)

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        array: Array = np.array(value, dtype)
        name = f"c{len(self._constants)}"
        if array.size <= _MOST_SHARED_VALUES:
            name = self._shared.setdefault((dtype, array.shape, array.tobytes()), name)
        self._constants[name] = array
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self._nodes)}"  # ONNX Runtime 1.19 to 1.21 refuse some graphs with nameless nodes
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def serialise(self, metadata: Mapping[str, Any]) -> bytes:
        nodes = self._nodes
        if self.is_adaptive:
            nodes = list(map(Fusion(self._flat, self._constants, self.constant).rewritten, nodes))
        nodes = needed(nodes, (output.name for output in self._outputs))
        read = {name for node in nodes for name in node.input}
        constants = [
            numpy_helper.from_array(array, name) for name, array in self._constants.items() if name in read
        ]
        model = helper.make_model(
            helper.make_graph(nodes, "bitfleet", self._inputs, self._outputs, constants),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="bitfleet",
        )
        helper.set_model_props(model, {"bitfleet": json.dumps(metadata, ensure_ascii=False)})
        return bytes(model.SerializeToString())
