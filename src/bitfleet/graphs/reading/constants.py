"""Operators that read no pixel: the arithmetic on shapes and weights that exporters leave in a graph."""

import math
from collections.abc import Mapping

import numpy as np
from onnx import NodeProto, defs, helper, numpy_helper, shape_inference

from bitfleet.graphs.reading.views import Unsupported

MOST_COMPUTED_VALUES = 2**27  # in all, so that a small file cannot unfold into more than a large one holds
_LARGEST_SHAPE_ARGUMENT = 64
OPERATORS = frozenset(
    """Add Cast CastLike Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor Gather
    Identity Max Min Mod Mul Neg Not Pow Range Reciprocal ReduceProd Reshape Shape Slice Split Sqrt Squeeze
    Sub Transpose Unsqueeze Where""".split()  # noqa: SIM905
)


class Evaluator:
    def __init__(self, opset: int) -> None:
        self._opset = min(opset, defs.onnx_opset_version())
        self._computed = 0

    def __call__(self, node: NodeProto, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        if node.op_type == "Identity":
            return [inputs[node.input[0]]]
        if node.op_type == "Constant":
            (value,) = map(helper.get_attribute_value, node.attribute)
            return [numpy_helper.to_array(value) if node.attribute[0].name == "value" else np.asarray(value)]
        self._computed += self._output_size(node, inputs) * len(node.output)
        if self._computed > MOST_COMPUTED_VALUES:
            raise Unsupported(f"takes the graph's computed constants past {MOST_COMPUTED_VALUES:,} values")

        from onnx.reference import ReferenceEvaluator  # slow to import, and many graphs need none

        given, wanted = (
            list(map(helper.make_empty_tensor_value_info, names)) for names in (inputs, node.output)
        )
        graph = helper.make_graph([node], "constant", given, wanted)
        outputs = ReferenceEvaluator(graph, opsets={"": self._opset}).run(None, dict(inputs))
        return list(map(np.asarray, outputs))

    def _output_size(self, node: NodeProto, inputs: Mapping[str, np.ndarray]) -> int:
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in inputs.items()
        }
        small = {
            name: numpy_helper.from_array(value, name)
            for name, value in inputs.items()
            if value.size <= _LARGEST_SHAPE_ARGUMENT
        }
        schema = defs.get_schema(node.op_type, self._opset)
        output, *_ = shape_inference.infer_node_outputs(schema, node, types, small).values()
        shape = output.tensor_type.shape
        if output.tensor_type.HasField("shape") and all(side.HasField("dim_value") for side in shape.dim):
            return math.prod(side.dim_value for side in shape.dim)
        if node.op_type in ("ConstantOfShape", "Expand", "Range"):
            raise Unsupported("makes a constant of unknown size")
        return math.prod(max(value.size, 1) for value in inputs.values())
