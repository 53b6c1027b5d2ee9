"""What the translation of one operator works with: its inputs, and the layers so far."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bitfleet.graphs.reading.views import Unsupported, View
from bitfleet.model import Shape
from bitfleet.ordinary.network import Kind, Layer

MOST_TENSOR_VALUES = 2**26
MOST_WEIGHTS = 2**27


class Builder:
    """The layers so far."""

    def __init__(self, input_shape: Shape) -> None:
        self.layers: list[Layer] = []
        self.shapes = [input_shape]
        self._weights = 0

    def add(self, kind: Kind, *inputs: View, axes: tuple[str, ...] | None = None, **fields: Any) -> View:
        """A new layer's output, by default laid out like its first input."""
        layer = Layer(kind, tuple(view.tensor for view in inputs), **fields)
        shape = layer.output_shape(self.shapes)
        self._weights += 0 if layer.weights is None else layer.weights.size
        if math.prod(shape) > MOST_TENSOR_VALUES or self._weights > MOST_WEIGHTS:
            raise Unsupported("makes the network too large for the devices that bitfleet serves")
        if not all(np.isfinite(array).all() for array in (layer.weights, layer.bias) if array is not None):
            raise Unsupported("has weights that are not finite")
        self.layers.append(layer)
        self.shapes.append(shape)
        return View.of(len(self.layers), shape, inputs[0].axes if axes is None else axes)

    def affine(self, x: View, scale: Any = 1.0, shift: Any = 0.0) -> View:
        """The constants broadcast as ONNX has them."""
        scale, shift = np.asarray(scale), np.asarray(shift)
        x = x.with_rank(max(scale.ndim, shift.ndim))
        return self.add("affine", x, weights=x.by_channel(scale), bias=x.by_channel(shift))


@dataclass(frozen=True)
class Node:
    """One operator with its inputs: views, constants, and None for those left out."""

    operator: str
    inputs: list[Any]
    attributes: dict[str, Any]

    @property
    def x(self) -> View:
        if not isinstance(self.inputs[0], View):
            raise Unsupported("takes pixels where its weights should be")
        return self.inputs[0]

    def constant(self, position: int, attribute: str = "", default: Any = None) -> Any:
        """Later opsets moved many attributes to inputs, so this looks in both places."""
        value = self.inputs[position] if position < len(self.inputs) else None
        if isinstance(value, View):
            raise Unsupported("computes its weights from the image")
        return self.attributes.get(attribute, default) if value is None else value
