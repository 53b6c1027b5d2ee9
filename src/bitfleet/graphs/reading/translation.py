"""Walks an ONNX graph from the image to the logits, and refuses by name what it cannot express."""

import math
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from bitfleet.errors import BitfleetError, quoted
from bitfleet.graphs.reading import constants, rearranging
from bitfleet.graphs.reading.builder import Builder, Node
from bitfleet.graphs.reading.onnx_file import STANDARD_DOMAINS, image_input, opset_of
from bitfleet.graphs.reading.operators import HANDLERS
from bitfleet.graphs.reading.rearranging import Scattered
from bitfleet.graphs.reading.views import NoView, Unsupported, View
from bitfleet.ordinary.network import IMAGE, Network
from bitfleet.ordinary.simplifying import simplified

_ENDINGS = ("Softmax", "LogSoftmax", "Sigmoid")
_CARRIERS = ("Identity", "Reshape", "Flatten", "Squeeze", "Cast")
_SCORE_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
_FIRST_IR_WITH_PLAIN_WEIGHTS = 4
_ADVICE = {
    ("FusedConv", "Reorder", "FusedGemm"): "Give the model from before ONNX Runtime optimised it.",
    ("Resize", "RESIZE"): "Export the network without its resizing, which bitfleet does.",
}


class Translation(NamedTuple):
    network: Network  # takes what the graph takes, and ends on logits
    nodes: list[NodeProto]  # those of the graph that it stands for; the last one gives the logits
    logits: str  # the graph's own tensor that holds them


def translate(model: ModelProto, sides: tuple[int, int], classes: int | None = None) -> Translation:
    """The network at one input size. `classes` chooses among several outputs."""
    image = image_input(model)
    output = _scores_output(model, classes)
    nodes, logits = _without_ending(_needed_nodes(model, output), output)
    _refuse_unknown_operators(nodes)

    builder, evaluate = Builder(image.shape(sides)), constants.Evaluator(opset_of(model))
    values: dict[str, Any] = {"": None, image.name: View.of(IMAGE, image.shape(sides), image.axes)}
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in nodes:
        if node.op_type not in rearranging.OPERATORS:
            _refuse_scattered([values.get(name) for name in node.input])
        try:
            values |= {
                name: numpy_helper.to_array(weights.pop(name)) for name in node.input if name in weights
            }
            with np.errstate(all="ignore"):  # the builder refuses what is not finite
                values |= zip(
                    node.output, _outputs(node, values, builder, evaluate, image.batch), strict=False
                )
        except Exception as error:  # onnx and numpy raise many kinds on a graph that is not well formed
            problem = str(error) if isinstance(error, Unsupported) else f"is not valid ({quoted(error)})"
            raise BitfleetError(_refusal(node, problem)) from error

    _refuse_scattered([scores := values.get(output)])
    if not isinstance(scores, View) or scores.shape[:2] != (1, 1):
        raise BitfleetError(f"the output {quoted(output)} is not one score for each class of an image")
    network = Network(image.shape(sides), tuple(builder.layers[: scores.tensor]))
    if not any(network.shapes[number][:2] != (1, 1) for number in network.convolutions()):
        raise BitfleetError("the graph has no convolution, so there is nothing to adapt")
    return Translation(simplified(network), nodes, logits)


def reference_graph(model: ModelProto, nodes: list[NodeProto]) -> bytes:
    """The user's own operators, without any that translation has not seen, to check it against."""
    used = {name for node in nodes for name in node.input}
    inputs = [entry for entry in model.graph.input if entry.name == image_input(model).name]
    outputs = [entry for entry in model.graph.output if entry.name == nodes[-1].output[0]]
    weights = [tensor for tensor in model.graph.initializer if tensor.name in used]
    graph = helper.make_graph(nodes, "reference", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", opset_of(model))]
    version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), _FIRST_IR_WITH_PLAIN_WEIGHTS)
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=version).SerializeToString())


def _refusal(node: NodeProto, problem: str) -> str:
    name = quoted(node.name or "".join(node.output[:1]))
    return f"cannot import the operator {node.op_type} at {name}: it {problem}"


def _refuse_scattered(values: list[Any]) -> None:
    for value in values:
        if isinstance(value, Scattered):
            raise BitfleetError(value.refusal)


def _outputs(
    node: NodeProto, values: dict[str, Any], builder: Builder, evaluate: constants.Evaluator, batch: int
) -> list[Any]:
    """Each is a view, scattered values or a constant."""
    inputs = [values[name] for name in node.input]
    if node.op_type == "CastLike":  # every tensor that holds pixels is float32
        x, like = inputs
        return [x if isinstance(x, View) else x.astype(getattr(like, "dtype", "f4"))]
    if not any(isinstance(value, View | Scattered) for value in inputs):
        if node.op_type not in constants.OPERATORS:
            raise Unsupported("does not depend on the image")
        return evaluate(node, {name: values[name] for name in node.input if name})
    if node.op_type not in HANDLERS.keys() | rearranging.SELECTIONS:
        raise Unsupported("is supported on shapes and weights, but not on pixels")
    if (
        node.op_type == "Reshape"
        and batch > 1
        and isinstance(inputs[1], np.ndarray)
        and inputs[1][0] == batch
    ):
        inputs[1] = np.array([1, *inputs[1][1:]])  # a graph with a fixed batch spells it out
    if node.op_type in HANDLERS and not isinstance(inputs[0], Scattered):
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        with suppress(NoView):
            return [HANDLERS[node.op_type](builder, Node(node.op_type, inputs, attributes))]
    return _rearranged(node, inputs, builder, evaluate)


def _rearranged(
    node: NodeProto, inputs: list[Any], builder: Builder, evaluate: constants.Evaluator
) -> list[Any]:
    x, *settings = inputs
    if any(isinstance(value, View | Scattered) for value in settings):
        raise Unsupported("chooses values by what the image shows")
    if isinstance(x, View):
        problem = "splits the channels or the pixels in a way that is no slice or shuffle of the channels"
        x = Scattered.of(x, _refusal(node, problem))
    given = {name: value for name, value in zip(node.input, [x.positions, *settings], strict=True) if name}
    outputs = evaluate(node, given)
    if node.op_type == "Shape":
        return outputs
    return [x._replace(positions=positions).gathered(builder) for positions in outputs]


def _scores_output(model: ModelProto, classes: int | None) -> str:
    """The first float output with one value a class, or else the first float one."""

    def rank(output: Any) -> tuple[bool, bool]:
        declared = output.type.tensor_type
        width = math.prod(side.dim_value for side in declared.shape.dim[1:])
        return declared.elem_type not in _SCORE_TYPES, width != classes

    return str(min(model.graph.output, key=rank).name)


def _needed_nodes(model: ModelProto, output: str) -> list[NodeProto]:
    wanted, needed = {output}, []
    for node in reversed(model.graph.node):
        if wanted.intersection(node.output):
            wanted.update(filter(None, node.input))
            needed.append(node)
    return needed[::-1]


def _without_ending(nodes: list[NodeProto], output: str) -> tuple[list[NodeProto], str]:
    """A closing softmax or sigmoid becomes an identity, as adapting needs the logits. Also their tensor."""
    scores = output
    for position, node in reversed(list(enumerate(nodes))):
        if output not in node.output or not node.input:
            continue
        if node.op_type in _ENDINGS:
            identity = helper.make_node("Identity", node.input, node.output)
            return [*nodes[:position], identity, *nodes[position + 1 :]], node.input[0]
        if node.op_type not in _CARRIERS:
            break
        output = node.input[0]
    return nodes, scores


def _refuse_unknown_operators(nodes: list[NodeProto]) -> None:
    """All at once, so that one message says whether the model has a chance."""
    unknown = Counter(
        node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
        for node in nodes
        if node.domain not in STANDARD_DOMAINS or node.op_type not in HANDLERS.keys() | constants.OPERATORS
    )
    if not unknown:
        return
    listed = ", ".join(f"{quoted(name)} ({count})" for name, count in unknown.most_common(10))
    advice = (
        text for signs, text in _ADVICE.items() if any(sign in name for sign in signs for name in unknown)
    )
    raise BitfleetError(
        f"cannot import these operators: {listed}. "
        + next(advice, "bitfleet takes convolutional classifiers such as MobileNet, EfficientNet and ResNet.")
    )
