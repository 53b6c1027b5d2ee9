"""What each ONNX operator on pixels becomes: a layer, or only another view."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from bitfleet.graphs.reading import windows
from bitfleet.graphs.reading.builder import Builder, Node
from bitfleet.graphs.reading.views import Unsupported, View
from bitfleet.ordinary.network import Window


def _dense(builder: Builder, node: Node) -> View:
    """A convolution whose kernel covers what the last axis runs through."""
    x, option = node.x, node.attributes.get
    matrix = np.asarray(node.constant(1), np.float32) * np.float32(option("alpha", 1))
    sides = x.axes[-1]
    covers_image = not any(x.axes[:-1])
    if option("transA") or matrix.ndim != 2 or not (covers_image or sides == "C"):
        raise Unsupported("is not a dense layer")
    matrix = matrix if option("transB") else matrix.T
    order = sides + "".join(side for side in "HWC" if side not in sides)
    filters = matrix.reshape(len(matrix), *(x.length(side) if side in sides else 1 for side in order))
    weights = np.ascontiguousarray(filters.transpose(0, *(1 + order.index(side) for side in "HWC")))
    bias = np.broadcast_to(np.ravel(node.constant(2, default=0.0)) * option("beta", 1), len(matrix))
    fields = {"window": Window(weights.shape[1:3]), "weights": weights, "bias": bias.astype(np.float32)}
    return builder.add("convolution", x, axes=(*x.axes[:-1], "C"), **fields)


def _batch_norm(builder: Builder, node: Node) -> View:
    if node.attributes.get("training_mode"):
        raise Unsupported("is in training mode; call model.eval() before exporting")
    by_channel = (-1, *[1] * (len(node.x.axes) - 2))
    gamma, beta, mean, variance = (node.constant(at).astype(float).reshape(by_channel) for at in range(1, 5))
    scale = gamma / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return builder.affine(node.x, scale, beta - mean * scale)


def _arithmetic(builder: Builder, node: Node) -> View:
    left, right = node.inputs
    if isinstance(left, View) and isinstance(right, View):
        if node.operator == "Div":
            raise Unsupported("divides by values that depend on the image")
        right = builder.affine(right, -1.0) if node.operator == "Sub" else right
        pairs = list(
            zip(left.with_rank(len(right.axes)).axes, right.with_rank(len(left.axes)).axes, strict=True)
        )
        axes = tuple(mine or its for mine, its in pairs)
        named = "".join(axes)
        if any(mine and its and mine != its for mine, its in pairs) or len(set(named)) != len(named):
            raise Unsupported("joins tensors that are laid out differently")
        return builder.add("multiply" if node.operator == "Mul" else "add", left, right, axes=axes)
    x, constant = (left, right) if isinstance(left, View) else (right, left)
    constant = constant.astype(float)
    match node.operator, x is left:
        case "Mul", _:
            return builder.affine(x, constant)
        case "Div", True:
            return builder.affine(x, 1 / constant)
        case "Div", False:
            raise Unsupported("divides by values that depend on the image")
        case "Sub", True:
            return builder.affine(x, 1.0, -constant)
        case "Sub", False:
            return builder.affine(x, -1.0, constant)
    return builder.affine(x, 1.0, constant)


def _sum(builder: Builder, node: Node) -> View:
    total, *others = sorted(node.inputs, key=lambda value: not isinstance(value, View))
    for other in others:
        total = _arithmetic(builder, Node("Add", [total, other], {}))
    return builder.affine(total, 1 / len(node.inputs) if node.operator == "Mean" else 1.0)


def _clip(builder: Builder, x: View, low: Any = -math.inf, high: Any = math.inf) -> View:
    if isinstance(low, View) or isinstance(high, View) or np.size(low) != 1 or np.size(high) != 1:
        raise Unsupported("has a limit that is not one number")
    return builder.add("clip", x, numbers=(float(np.ravel(low)[0]), float(np.ravel(high)[0])))


def _limit(builder: Builder, node: Node) -> View:
    x, *limits = sorted(node.inputs, key=lambda value: not isinstance(value, View))
    for limit in limits:
        x = _clip(builder, x, low=limit) if node.operator == "Max" else _clip(builder, x, high=limit)
    return x


def _concatenate(builder: Builder, node: Node) -> View:
    if not all(isinstance(part, View) for part in node.inputs):
        raise Unsupported("joins pixels and constants")
    axes = list(node.x.axes)
    axes[node.attributes["axis"]] = "C"
    if axes.count("C") > 1 or any(part != View.of(part.tensor, part.shape, axes) for part in node.inputs):
        raise Unsupported("joins along something other than the channels")
    return builder.add("concatenate", *node.inputs, axes=tuple(axes))


def _reshape(_: Builder, node: Node) -> View:
    x, sizes = node.x, list(node.x.sizes)
    if node.operator == "Flatten":
        axis = node.attributes.get("axis", 1)
        return x.reshaped([math.prod(sizes[:axis]), math.prod(sizes[axis:])])
    if node.operator == "Reshape":
        sizes = [size or sizes[at] for at, size in enumerate(node.constant(1).tolist())]
        known = math.prod(size for size in sizes if size > 0)
        return x.reshaped([size if size > 0 else math.prod(x.shape) // known for size in sizes])
    ones = [at for at, size in enumerate(sizes) if size == 1]
    positions = tuple(np.ravel(node.constant(1, "axes", ones)).tolist())
    change: Any = np.squeeze if node.operator == "Squeeze" else np.expand_dims
    return x.reshaped(change(np.broadcast_to(0, sizes), positions).shape)


def _cast(_: Builder, node: Node) -> View:
    if node.attributes["to"] not in (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE):
        raise Unsupported("turns pixels into whole numbers")
    return node.x


def _leaky(builder: Builder, node: Node) -> View:
    slope = np.asarray(node.constant(1, "alpha", 0.01))
    return builder.add("prelu", node.x, weights=node.x.by_channel(slope))


def _hard_sigmoid(builder: Builder, node: Node) -> View:
    numbers = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
    return builder.add("hard_sigmoid", node.x, numbers=numbers)


def _swish(builder: Builder, node: Node) -> View:
    gate = builder.add("sigmoid", builder.affine(node.x, node.attributes.get("alpha", 1.0)))
    return builder.add("multiply", node.x, gate)


def _transpose(_: Builder, node: Node) -> View:
    return node.x.transposed(node.attributes.get("perm", range(len(node.x.axes))[::-1]))


def _shape(_: Builder, node: Node) -> np.ndarray:
    return np.array(node.x.sizes[node.attributes.get("start", 0) : node.attributes.get("end")], np.int64)


HANDLERS: dict[str, Callable[[Builder, Node], View | np.ndarray]] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _arithmetic),
    **dict.fromkeys(("Sum", "Mean"), _sum),
    **dict.fromkeys(("Gemm", "MatMul"), _dense),
    **dict.fromkeys(("MaxPool", "AveragePool"), windows.pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), windows.reduce),
    **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceSum"), windows.reduce),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("LeakyRelu", "PRelu"), _leaky),
    **dict.fromkeys(("Max", "Min"), _limit),
    **dict.fromkeys(("Identity", "Dropout"), lambda _, node: node.x),
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": lambda builder, node: _clip(
        builder, node.x, node.constant(1, "min", -math.inf), node.constant(2, "max", math.inf)
    ),
    "Concat": _concatenate,
    "Conv": windows.convolution,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda builder, node: builder.add("hard_swish", node.x),
    "Neg": lambda builder, node: builder.affine(node.x, -1.0),
    "Pad": windows.pad,
    "Relu": lambda builder, node: _clip(builder, node.x, low=0.0),
    "Shape": _shape,
    "Sigmoid": lambda builder, node: builder.add("sigmoid", node.x),
    "Swish": _swish,
    "Transpose": _transpose,
}
