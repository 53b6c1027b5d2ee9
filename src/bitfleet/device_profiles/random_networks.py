"""Untrained networks in the styles of MobileNet and ResNet, for `profile` to time."""

import math
from typing import Any

import numpy as np

from bitfleet.method_reference.calibration import tables_without_images
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.network import IMAGE, Kind, Layer, Network, Window
from bitfleet.ordinary.taps import choose_taps

STYLES = ("mobilenet-v2", "mobilenet-v3", "mobilenet-v4", "resnet")
_STAGES = 4


class _Sketch:
    """Each call adds a layer, by default after the last one, and gives its tensor's number."""

    def __init__(self, side: int, style: str, rng: np.random.Generator) -> None:
        self.layers: list[Layer] = []
        self.shapes = [(side, side, 3)]
        self.style, self.rng = style, rng

    @property
    def width(self) -> int:
        return self.shapes[-1][2]

    def add(self, kind: Kind, *inputs: int, **fields: Any) -> int:
        self.layers.append(Layer(kind, inputs or (len(self.layers),), **fields))
        self.shapes.append(self.layers[-1].output_shape(self.shapes))
        return len(self.layers)

    def convolve(self, width: int | None, kernel: int = 1, stride: int = 1, x: int | None = None) -> int:
        """Depthwise if no `width` is given."""
        x = len(self.layers) if x is None else x
        channels = self.shapes[x][2]
        shape = (channels, kernel, kernel, 1) if width is None else (width, kernel, kernel, channels)
        # Scaled so that values keep their size: tiny ones would take a processor's slow path.
        weights = (self.rng.random(shape, np.float32) - 0.5) * np.float32(4 / math.sqrt(math.prod(shape[1:])))
        bias = self.rng.random(shape[0], np.float32) / 8
        window = Window((kernel, kernel), (stride, stride), (kernel // 2,) * 4)
        return self.add("convolution", x, window=window, weights=weights, bias=bias)

    def activate(self) -> int:
        if self.style == "mobilenet-v3" and self.rng.random() < 0.7:
            return self.add("hard_swish")
        return self.add("clip", numbers=(0, 6 if self.style == "mobilenet-v2" else math.inf))

    def residual_block(self, width: int, stride: int) -> None:
        shortcut = len(self.layers)
        self.convolve(width, 3, stride)
        self.activate()
        branch = self.convolve(width, 3)
        if self.shapes[shortcut] != self.shapes[branch]:
            shortcut = self.convolve(width, 1, stride, shortcut)
        self.add("add", branch, shortcut)
        self.activate()

    def inverted_block(self, width: int, stride: int, expansion: int) -> None:
        shortcut = len(self.layers)
        kernel = 3 if self.style == "mobilenet-v2" else int(self.rng.choice([3, 5]))
        if self.style == "mobilenet-v4" and self.rng.random() < 0.4:
            self.convolve(None, kernel)
        self.convolve(self.width * expansion)
        self.activate()
        self.convolve(None, kernel, stride)
        wide = self.activate()
        if self.style == "mobilenet-v3" and self.rng.random() < 0.7:
            self.add("global_mean")
            self.convolve(_in_eights(self.width / 4))
            self.add("clip", numbers=(0, math.inf))
            self.convolve(self.shapes[wide][2])
            self.add("multiply", wide, self.add("hard_sigmoid", numbers=(1 / 6, 0.5)))
        if self.shapes[self.convolve(width)] == self.shapes[shortcut]:
            self.add("add", len(self.layers), shortcut)


def _in_eights(width: float) -> int:
    return 8 * max(round(width / 8), 1)


def random_network(
    style: str, side: int, classes: int, rng: np.random.Generator, scale: float = 1
) -> Network:
    """A `scale` of 1 has about the widths of the published small networks."""
    sketch = _Sketch(side, style, rng)
    is_resnet = style == "resnet"
    width = (48 if is_resnet else 24) * scale
    sketch.convolve(_in_eights(width * rng.uniform(0.7, 1.4)), 7 if is_resnet else 3, 2, IMAGE)
    sketch.activate()
    if is_resnet:
        sketch.add("max_pool", window=Window((3, 3), (2, 2), (1, 1, 1, 1)))
    for stage in range(_STAGES):
        for position in range(rng.integers(1, 3 if is_resnet else 3 + stage)):
            stride = 2 if position == 0 and (stage or not is_resnet) else 1
            if is_resnet:
                sketch.residual_block(_in_eights(width), stride)
            elif style == "mobilenet-v4" and stage < 2:
                sketch.convolve(_in_eights(width * 1.5), 3, stride)
                sketch.activate()
            else:
                sketch.inverted_block(_in_eights(width), stride, int(rng.choice([2, 3, 4, 6])))
        width *= rng.uniform(1.4, 2.1)
    if not is_resnet:
        sketch.convolve(sketch.width * 6)
        sketch.activate()
    sketch.add("global_mean")
    if style in ("mobilenet-v3", "mobilenet-v4"):
        sketch.convolve(_in_eights(1024 * scale))
        sketch.activate()
    sketch.convolve(classes)
    return Network(sketch.shapes[IMAGE], tuple(sketch.layers))


def short_network(classes: int, rng: np.random.Generator) -> Network:
    """In a whole network all kinds of work grow together. Here they do not, which tells their times apart."""
    sketch = _Sketch(int(rng.choice((16, 32, 48, 64))), str(rng.choice(STYLES[:3])), rng)
    sketch.convolve(int(rng.choice((8, 16, 32))), 3, 2, IMAGE)
    sketch.activate()
    if rng.random() < 0.7:
        sketch.convolve(int(rng.choice((16, 32, 64))), 1, 2)
    for _ in range(rng.integers(0, 3)):
        width = int(rng.choice((sketch.width, 24, 48)))
        sketch.inverted_block(width, int(rng.integers(1, 3)), int(rng.choice((1, 2, 3))))
    sketch.add("global_mean")
    if rng.random() < 0.4:
        sketch.convolve(int(rng.choice((256, 768))))
    sketch.convolve(classes)
    return Network(sketch.shapes[IMAGE], tuple(sketch.layers))


def untrained_model(name: str, network: Network) -> OrdinaryModel:
    """A model that takes as long as a calibrated one would, made without running the network."""
    taps = choose_taps(network)
    widths = tuple(network.shapes[tap][2] for tap in taps)
    ones = np.ones((network.classes, sum(widths)), np.float32)
    tables = tables_without_images(widths, 0 * ones[0], ones[0], 0 * ones, ones, ones[0] / 10)
    return OrdinaryModel(name, network, tuple(map(str, range(network.classes))), taps, tables)
