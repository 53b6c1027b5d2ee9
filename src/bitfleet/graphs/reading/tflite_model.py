"""A float TFLite file as the ONNX graph that computes the same, so that one translation serves both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding, TensorType
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from bitfleet.errors import BitfleetError, quoted
from bitfleet.graphs.reading.views import QUANTISED
from bitfleet.graphs.tflite_file import operator_names, read_tflite

_OPSET = 18
_TYPE_NAMES = {code: name.lower() for name, code in vars(TensorType).items() if name.isupper()}
_TO_FIRST, _TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_END = 2**62
_SAME_INPUTS = {
    **{name.upper(): name for name in ("Add", "Sub", "Mul", "Div", "Neg", "Relu", "PRelu", "Shape")},
    **{"ADD_N": "Sum", "MAXIMUM": "Max", "MINIMUM": "Min", "LOGISTIC": "Sigmoid", "HARD_SWISH": "HardSwish"},
    **{"LOG_SOFTMAX": "LogSoftmax", "DEQUANTIZE": "Identity"},  # float16 weights are widened as they are read
}
_REDUCTIONS = {
    "MEAN": "ReduceMean",
    "SUM": "ReduceSum",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_PROD": "ReduceProd",
}
_CLIPS = {"RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}
_FUSED = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6", 4: "TANH", 5: "SIGN_BIT"}


def as_onnx(name: str, content: bytes) -> ModelProto:
    """A tensor is named by its number. An operator without a counterpart keeps its own name."""
    try:
        model = read_tflite(content)
        if any(each.quantization and np.any(each.quantization.scale) for each in model.subgraphs[0].tensors):
            raise BitfleetError(f"{name} is quantised. {QUANTISED}")
        return _Conversion(model, content).onnx
    except BitfleetError:
        raise
    except Exception as error:  # flatbuffers and numpy raise many kinds on a damaged file
        raise BitfleetError(f"{name} is a damaged TFLite file ({quoted(error)})") from error


class _Conversion:
    def __init__(self, model: Any, content: bytes) -> None:
        body = model.subgraphs[0]
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        for number, tensor in enumerate(body.tensors):
            buffer = model.buffers[tensor.buffer]
            data = content[buffer.offset :][: buffer.size] if buffer.offset > 1 else buffer.data
            if data is not None and len(data) and not tensor.sparsity:
                shape = () if tensor.shape is None else tensor.shape
                self._constant(np.frombuffer(data, _TYPE_NAMES[tensor.type]).reshape(shape), str(number))
        for name, operator in zip(operator_names(model), body.operators, strict=True):
            self._place = (body.tensors[operator.outputs[0]].name or b"").decode(errors="replace")
            inputs = ["" if number < 0 else str(number) for number in operator.inputs]
            outputs, options = list(map(str, operator.outputs)), operator.builtinOptions
            results = self._operator(name, inputs, options, len(outputs))
            if fused := getattr(options, "fusedActivationFunction", 0):
                results = self._operator(_FUSED[fused], results, None, 1)
            for result, output in zip(results, outputs, strict=False):
                self._nodes.append(helper.make_node("Identity", [result], [output], self._place))

        read = {name for node in self._nodes for name in node.input}
        weights = [
            numpy_helper.from_array(array, name) for name, array in self._constants.items() if name in read
        ]
        ends = ([_declared(body, number) for number in end] for end in (body.inputs, body.outputs))
        graph = helper.make_graph(self._nodes, "tflite", next(ends), next(ends), weights)
        self.onnx = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)])

    def _constant(self, value: Any, name: str = "") -> str:
        array, name = np.asarray(value), name or f"constant{len(self._constants)}"
        self._constants[name] = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        return name

    def _node(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> list[str]:
        """An input that is no name is a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        made = [f"node{len(self._nodes)}.{number}" for number in range(outputs)]
        self._nodes.append(helper.make_node(operator, names, made, self._place, **attributes))
        return made

    def _known(self, name: str) -> np.ndarray:
        """A constant, which may have come through DEQUANTIZE."""
        while name not in self._constants:
            maker = next(node for node in self._nodes if name in node.output)
            if maker.op_type != "Identity":
                raise BitfleetError(f"the operator at {quoted(self._place)} has computed weights or settings")
            name = maker.input[0]
        return self._constants[name]

    def _operator(self, name: str, inputs: Sequence[str], options: Any, outputs: int) -> list[str]:
        node, known, (x, *others) = self._node, self._known, inputs
        if name in _SAME_INPUTS:
            return node(_SAME_INPUTS[name], *inputs)
        if name in _CLIPS:
            return node("Clip", x, *_CLIPS[name])
        if name in _REDUCTIONS:
            return node(_REDUCTIONS[name], x, known(others[0]).ravel(), keepdims=bool(options.keepDims))
        match name:
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                weights = known(others[0]).transpose(_TO_FIRST if name == "CONV_2D" else (3, 0, 1, 2))
                dilations = options.dilationHFactor, options.dilationWFactor
                return self._windowed("Conv", options, x, weights, *others[1:], dilations=dilations)
            case "MAX_POOL_2D" | "AVERAGE_POOL_2D":
                kind, kernel = name.partition("_")[0].title(), (options.filterHeight, options.filterWidth)
                return self._windowed(f"{kind}Pool", options, x, kernel_shape=kernel)
            case "FULLY_CONNECTED":
                rows = [x] if options.keepNumDims else node("Reshape", x, [-1, known(others[0]).shape[1]])
                return node("Gemm", *rows, *others, transB=1)
            case "BATCH_MATMUL":
                return node("Gemm", *inputs, transA=options.adjX, transB=options.adjY)
            case "LEAKY_RELU":
                return node("LeakyRelu", x, alpha=options.alpha)
            case "SOFTMAX" if options.beta == 1:
                return node("Softmax", x)
            case "CAST":
                is_float = options is None or "float" in _TYPE_NAMES[options.outDataType]
                return node("Cast", x, to=TensorProto.FLOAT if is_float else TensorProto.INT64)
            case "PAD" | "PADV2":
                return node("Pad", x, known(others[0]).T.ravel(), *others[1:])
            case "RESHAPE":
                return node("Reshape", x, others[0] if any(others) else options.newShape)
            case "SQUEEZE":
                return node("Squeeze", x, *([options.squeezeDims] if np.any(options.squeezeDims) else []))
            case "EXPAND_DIMS":
                return node("Unsqueeze", x, known(others[0]).ravel())
            case "TRANSPOSE":
                return node("Transpose", x, perm=known(others[0]).tolist())
            case "CONCATENATION":
                return node("Concat", *inputs, axis=options.axis)
            case "PACK":
                parts = (node("Unsqueeze", each, [options.axis])[0] for each in inputs)
                return node("Concat", *parts, axis=options.axis)
            case "UNPACK":
                return [node("Gather", x, number, axis=options.axis)[0] for number in range(outputs)]
            case "GATHER":
                return node("Gather", *inputs, axis=options.axis)
            case "SPLIT":
                return node("Split", others[0], outputs=outputs, axis=known(x).item(), num_outputs=outputs)
            case "SPLIT_V":
                sizes, axis = map(known, others)
                if sizes.min() >= 0:
                    return node("Split", x, sizes, outputs=outputs, axis=axis.item())
                # One size is left open, so the parts after it are counted from the end.
                sums = np.cumsum(sizes.clip(0))
                ends = [0, *(sums - sums[-1] * (np.cumsum(sizes < 0) > 0))[:-1], _END]
                return [
                    node("Slice", x, [ends[at]], [ends[at + 1]], axis.ravel())[0] for at in range(outputs)
                ]
            case "SLICE":
                start, size = map(known, others)
                return node("Slice", x, start, np.where(size < 0, _END, start + size))
            case "STRIDED_SLICE" if not (options.newAxisMask or options.offset):
                return self._strided_slice(x, options, *map(known, others))
        return node(name, *inputs, outputs=outputs)

    def _windowed(self, operator: str, options: Any, x: str, *others: Any, **attributes: Any) -> list[str]:
        attributes["auto_pad"] = "SAME_UPPER" if options.padding == Padding.SAME else "VALID"
        first = self._node("Transpose", x, perm=_TO_FIRST)
        result = self._node(
            operator, *first, *others, strides=(options.strideH, options.strideW), **attributes
        )
        return self._node("Transpose", *result, perm=_TO_LAST)

    def _strided_slice(
        self, x: str, options: Any, start: np.ndarray, stop: np.ndarray, step: np.ndarray
    ) -> list[str]:
        entries = np.arange(len(start))
        from_first, to_last, dropped, ellipsis = (
            (mask >> entries & 1).astype(bool)
            for mask in (options.beginMask, options.endMask, options.shrinkAxisMask, options.ellipsisMask)
        )
        axes = entries - len(entries) * np.logical_or.accumulate(ellipsis)
        start = np.where(from_first, np.where(step > 0, 0, -1), start)
        stop = np.where(dropped, start + 1, stop)
        stop = np.where(np.where(dropped, stop == 0, to_last), np.sign(step) * _END, stop)
        sliced = self._node("Slice", x, *(each[~ellipsis] for each in (start, stop, axes, step)))
        return self._node("Squeeze", *sliced, axes[dropped]) if dropped.any() else sliced


def _declared(body: Any, number: int) -> Any:
    tensor = body.tensors[number]
    sizes = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(_TYPE_NAMES[tensor.type]))
    return helper.make_tensor_value_info(str(number), kind, None if sizes is None else list(map(int, sizes)))
