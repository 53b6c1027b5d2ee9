"""An int8 network in the few operators that stock runtimes and NPUs have in integers.

There, every operator rounds its result, and an activation that only clips is the end of a grid.
"""

from dataclasses import replace

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.model.network import Floats
from bitfleet.ordinary.int8_network import TOP_LEVEL, TOP_WEIGHT, Grid, Int8Network, image_zero, round_weights
from bitfleet.ordinary.int8_reference import linear_part
from bitfleet.ordinary.network import IMAGE, Layer, Network, Window

SIGNED = -128  # takes levels from 0..255 to int8
_SIGMOID_GRID = Grid(1 / 256, 0)  # TFLite allows no other
_KEEPING_THE_GRID = ("max_pool", "average_pool", "gather")
_MOST_BIAS = 2**30  # units, which leaves half of an int32 to the products


class StockNetwork:
    """Its one activation is `sigmoid`, and its one `affine` is a first layer that centres the image."""

    def __init__(self, int8: Int8Network, mean_features: Floats | float = 0.0) -> None:
        """The head is rounded too, and its bias makes up for that at `mean_features`."""
        *body, head = int8.network.layers
        weights, head_scales = round_weights(head.arrays[0], narrow=False)
        bias = head.arrays[1] - ((weights - head.arrays[0]) * mean_features).sum((1, 2, 3))
        source = replace(int8.network, layers=(*body, replace(head, weights=weights, bias=bias)))
        self._layers: list[Layer] = []
        self._shapes = [source.input_shape]
        self.grids = [int8.grids[IMAGE]]
        self._scales: dict[int, Floats] = {}
        own = [IMAGE]  # the number here of each of the source's tensors
        for number, layer in source.numbered():
            grid, producer = int8.grids[number], source.layers[layer.inputs[0] - 1]
            is_fusable = layer.inputs[0] != IMAGE and source.readers[layer.inputs[0]] == 1
            layer = replace(layer, inputs=tuple(own[index] for index in layer.inputs))
            if layer.kind in ("clip", "hard_sigmoid"):
                own.append(self._activation(layer, grid, producer.kind if is_fusable else None))
            elif layer.kind == "hard_swish":  # XNNPACK has none in int8
                slopes = layer.gate_slopes(source.shapes[number][2])
                gate = self._depthwise(layer.inputs[0], Grid.spanning(0, 1), slopes, 0.5)
                own.append(self._layer(Layer("multiply", (*layer.inputs, gate)), grid))
            elif layer.kind == "affine" and (number > 1 or image_zero(source) is None):
                own.append(self._depthwise(layer.inputs[0], grid, *layer.arrays))
            else:
                own.append(self._layer(layer, grid, int8.weight_scales.get(number, head_scales)))
        self.network = Network(source.input_shape, tuple(self._layers))

    def integers(self, number: int) -> tuple[np.ndarray, np.ndarray, Floats, Floats]:
        """A convolution's int8 weights and int32 bias, and then the scales of each, by filter."""
        layer = self._layers[number - 1]
        (weights, bias), step = layer.arrays, np.float32(self.grids[layer.inputs[0]].scale)
        # A filter that is all but dead must still hold its bias, and XNNPACK refuses a vanishing scale.
        least = np.maximum(np.abs(bias), self.grids[number].scale) / (step * _MOST_BIAS)
        scales = np.maximum(self._scales[number], least).astype(np.float32)
        levels = np.rint(weights / scales[:, None, None, None]).astype(np.int8)
        return levels, np.rint(bias / (scales * step)).astype(np.int32), scales, scales * step

    def _layer(self, layer: Layer, grid: Grid, scales: Floats | None = None) -> int:
        x = layer.inputs[0]
        if layer.kind == "average_pool" and not any(layer.window.pads):  # XNNPACK has none in int8
            return self._depthwise(x, grid, 1 / np.prod(layer.window.kernel), 0.0, layer.window)
        if layer.kind == "concatenate":
            parts = (
                each if self.grids[each] == grid else self._depthwise(each, grid) for each in layer.inputs
            )
            layer = replace(layer, inputs=tuple(parts))
        if layer.kind == "convolution" and scales is not None:
            self._scales[len(self._layers) + 1] = scales
        self._layers.append(layer)
        self._shapes.append(layer.output_shape(self._shapes))
        kept = self.grids[x] if layer.kind in _KEEPING_THE_GRID else grid
        self.grids.append(_SIGMOID_GRID if layer.kind == "sigmoid" else kept)
        return len(self._layers)

    def _depthwise(
        self,
        x: int,
        grid: Grid,
        scale: Floats | float = 1.0,
        shift: Floats | float = 0.0,
        window: Window = Window(),  # noqa: B008
    ) -> int:
        ones = np.ones(self._shapes[x][2], np.float32)
        weights = (ones * scale)[:, None, None, None] * np.ones((*window.kernel, 1), np.float32)
        layer = Layer("convolution", (x,), window, weights, ones * np.float32(shift))
        return self._layer(layer, grid, np.abs(weights).max((1, 2, 3)) / TOP_WEIGHT)

    def _activation(self, layer: Layer, grid: Grid, producer: str | None) -> int:
        """`producer` is the kind of the layer before it, if nothing else reads that."""
        x, (slope, intercept, low, high) = layer.inputs[0], linear_part(layer)
        if low > 0 or high < 0:
            raise BitfleetError("an int8 file cannot hold an activation whose limits leave out zero")
        first, last = -grid.zero * grid.scale, (TOP_LEVEL - grid.zero) * grid.scale
        if first < low - grid.scale / 2 or last > high + grid.scale / 2:
            grid = Grid.spanning(max(first, low), min(last, high))
        if producer == "convolution" and slope > 0:
            weights, bias = self._layers[x - 1].arrays
            self._layers[x - 1] = replace(
                self._layers[x - 1], weights=weights * slope, bias=bias * slope + intercept
            )
            self._scales[x] = self._scales[x] * slope
        elif producer not in ("add", "multiply") or layer.kind != "clip":
            return self._depthwise(x, grid, slope, intercept)
        self.grids[x] = grid
        return x
