"""Merges ONNX nodes on flat vectors into fewer.

The rule of an adaptive graph is some hundred operations on short vectors. In ONNX Runtime each node costs
about the same whatever it does, so their number sets the time. One Gemm, alpha * A B + beta * C, can stand
for a vector times a single value, a dot product, constant factors and a sum.

Each node is rewritten to read further back, never split. Nodes that are then unread are left out.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper

from bitfleet.graphs.graph import Array


class _Line(NamedTuple):
    """x * slope + offset"""

    x: str
    slope: float = 1.0
    offset: float = 0.0


class _Product(NamedTuple):
    a: str
    b: str
    alpha: float = 1.0
    c: str | None = None
    beta: float = 1.0
    transposes_b: bool = False


class Fusion:
    """`widths` has the length of each flat vector. `constant` adds to `constants`, and returns the name."""

    def __init__(
        self, widths: Mapping[str, int], constants: Mapping[str, Array], constant: Callable[[Any], str]
    ) -> None:
        self._widths, self._constants, self._constant = widths, constants, constant
        self._known: dict[str, _Line | _Product | NodeProto] = {}

    def rewritten(self, node: NodeProto) -> NodeProto:
        """Call this for each node in turn."""
        name = node.output[0]
        if name not in self._widths:
            return node
        form = self._known[name] = self._form(node) or node
        if isinstance(form, _Line):
            if form.slope == 1 or form.offset == 0:
                operator, number = ("Add", form.offset) if form.slope == 1 else ("Mul", form.slope)
                return helper.make_node(operator, [form.x, self._constant([[number]])], [name], name)
            form = _Product(self._constant([[form.slope]]), form.x, c=self._constant([[form.offset]]))
        if isinstance(form, _Product):
            inputs = [form.a, form.b, *filter(None, [form.c])]
            factors: dict[str, Any] = {"alpha": float(form.alpha), "beta": float(form.beta)}
            return helper.make_node("Gemm", inputs, [name], name, transB=int(form.transposes_b), **factors)
        return form

    def _form(self, node: NodeProto) -> _Line | _Product | NodeProto | None:
        if node.op_type == "HardSigmoid":
            return _ramp(node, self._line(node.input[0]), node.output[0])
        if node.op_type == "Gemm" and _attributes(node) == {"transB": 1}:
            return self._dense(*node.input)
        if node.op_type not in ("Add", "Sub", "Mul"):
            return None
        (left, right), sign = node.input, -1.0 if node.op_type == "Sub" else 1.0
        for x, x_sign, other, other_sign in ((left, 1.0, right, sign), (right, sign, left, 1.0)):
            if other in self._constants and self._constants[other].size == 1:
                number = self._constants[other].item()
                line = _Line(x, number) if node.op_type == "Mul" else _Line(x, x_sign, other_sign * number)
                return self._along(line, node.output[0])
        if node.op_type == "Mul":
            return self._scaled(left, right) or self._scaled(right, left)
        return self._sum(right, sign, left, 1.0) or self._sum(left, 1.0, right, sign)

    def _line(self, name: str) -> _Line:
        form = self._known.get(name)
        return form if isinstance(form, _Line) else _Line(name)

    def _multiple(self, name: str) -> _Line:
        line = self._line(name)
        return _Line(name) if line.offset else line

    def _width(self, name: str) -> int:
        return self._constants[name].size if name in self._constants else self._widths[name]

    def _along(self, line: _Line, name: str) -> _Line | _Product | NodeProto:
        form = self._known.get(line.x)
        if isinstance(form, NodeProto) and form.op_type == "HardSigmoid" and line[1:] == (-1, 1):
            ramp = _attributes(form)
            return helper.make_node(
                "HardSigmoid", form.input, [name], name, alpha=-ramp["alpha"], beta=1 - ramp["beta"]
            )
        if isinstance(form, _Product) and not line.offset:
            return form._replace(alpha=form.alpha * line.slope, beta=form.beta * line.slope)
        if isinstance(form, _Product) and (form.c is None or form.c in self._constants):
            bias = 0 if form.c is None else self._constants[form.c] * form.beta
            c = self._constant(np.reshape(bias * line.slope + line.offset, (1, -1)))
            return form._replace(alpha=form.alpha * line.slope, c=c, beta=1.0)
        inner = self._line(line.x)
        return _Line(inner.x, inner.slope * line.slope, inner.offset * line.slope + line.offset)

    def _dense(self, x: str, matrix: str, bias: str | None = None) -> _Product:
        weights, form = self._constants[matrix], self._known.get(x)
        is_plain_sum = len(weights) == 1 and np.ptp(weights) == 0
        if is_plain_sum and isinstance(form, NodeProto) and form.op_type == "Mul":
            return _Product(form.input[0], form.input[1], weights[0, 0], bias, transposes_b=True)
        return _Product(x, matrix, c=bias, transposes_b=True)

    def _scaled(self, single: str, vector: str) -> _Product | None:
        if self._width(single) != 1:
            return None
        a, b = self._multiple(single), self._multiple(vector)
        return _Product(a.x, b.x, a.slope * b.slope)

    def _sum(self, term: str, sign: float, other: str, other_sign: float) -> _Product | None:
        form, rest = self._known.get(term), self._multiple(other)
        if isinstance(form, _Line) and not form.offset:
            form = _Product(self._constant([[form.slope]]), form.x)
        if not isinstance(form, _Product) or form.c or self._width(other) > self._width(term):
            return None
        return form._replace(alpha=form.alpha * sign, c=rest.x, beta=rest.slope * other_sign)


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _ramp(node: NodeProto, line: _Line, name: str) -> NodeProto:
    ramp = _attributes(node)
    alpha, beta = ramp["alpha"] * line.slope, ramp["alpha"] * line.offset + ramp["beta"]
    return helper.make_node("HardSigmoid", [line.x], [name], name, alpha=alpha, beta=beta)


def needed(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]
