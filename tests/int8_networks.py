"""Random networks with every kind of layer that runs in int8, and the plainest way to quantise one."""

from dataclasses import replace
from functools import cache

import numpy as np

from bitfleet.exporter.self_check import as_input
from bitfleet.graphs.graph import Tensor
from bitfleet.graphs.replay import add_network, new_graph
from bitfleet.graphs.session import open_session
from bitfleet.method_reference.calibration import tables_without_images
from bitfleet.ordinary import OrdinaryModel
from bitfleet.ordinary.int8_network import (
    IMAGE_GRID,
    Grid,
    Int8Network,
    image_zero,
    round_weights,
    with_image_centred,
)
from bitfleet.ordinary.int8_reference import run_int8
from bitfleet.ordinary.network import Layer, Network, Window


class Builder:
    def __init__(self, rng, shape):
        self.rng, self.network = rng, Network(shape, ())

    def add(self, kind, *inputs, **fields):
        self.network = replace(self.network, layers=(*self.network.layers, Layer(kind, inputs, **fields)))
        return len(self.network.layers)

    def floats(self, *shape, mean=0.0):
        return self.rng.normal(mean, np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.3, shape).astype("f4")

    def channels(self, x):
        return self.network.shapes[x][2]

    def window(self, x, kernel, stride=1, dilation=1):
        window = Window(kernel, (stride, stride), dilations=(dilation, dilation))
        return window._replace(pads=window.even_pads(self.network.shapes[x], extra_first=self.pick(0, 1)))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def convolve(self, x, filters=None, kernel=(1, 1), stride=1, dilation=1):
        """Depthwise without `filters`."""
        weights = self.floats(filters or self.channels(x), *kernel, self.channels(x) if filters else 1)
        window = self.window(x, kernel, stride, dilation)
        return self.add("convolution", x, window=window, weights=weights, bias=self.floats(len(weights)))

    def activate(self, x):
        kind, numbers = self.pick(("clip", (0, np.inf)), ("clip", (-0.5, 1)), ("hard_swish", ()))
        return self.add(kind, x, numbers=numbers)

    def expand(self, x):
        y = self.convolve(x, self.width())
        slopes = self.rng.uniform(0.1, 2, self.channels(y)).astype("f4")
        return self.add("hard_swish", y, weights=slopes) if self.pick(0, 1) else self.activate(y)

    def width(self):
        return self.pick(5, 8, 13, 16, 24, 40, 67)

    def inverted(self, x):
        kernel, stride = self.pick((3, 3), (3, 3), (5, 5), (2, 4), (7, 7)), self.pick(1, 1, 2)
        y = self.expand(x)
        y = self.activate(self.convolve(y, None, kernel, stride, self.pick(1, 1, 2) if stride == 1 else 1))
        if self.pick(0, 1):
            gate = self.convolve(
                self.activate(self.convolve(self.add("global_mean", y), 6)), self.channels(y)
            )
            gate = self.add("hard_sigmoid", gate, numbers=(1 / 6, 0.5))
            y = self.add("multiply", *self.pick((y, gate), (gate, y)))
        return self.add("add", x, self.convolve(y, self.channels(x))) if stride == 1 else y

    def residual(self, x):
        y = self.convolve(x, self.channels(x), self.pick((3, 3), (1, 3)), 1, self.pick(1, 2))
        return self.activate(self.add("add", y, x))

    def branches(self, x):
        pool = self.add(self.pick("max_pool", "average_pool"), x, window=self.window(x, (3, 3)))
        return self.add("concatenate", self.convolve(x, self.width()), pool, self.activate(x))

    def shuffled(self, x):
        order = self.rng.permutation(self.channels(x))[1:].tolist()
        return self.convolve(self.add("gather", x, numbers=tuple(order)), self.width())

    def swish(self, x):
        channels = self.channels(x)
        y = self.add("affine", x, weights=self.floats(channels, mean=1), bias=self.floats(channels))
        y = self.add("multiply", y, self.add("sigmoid", y))
        return self.add("add", self.add("add", y, x), y)

    def strided(self, x):
        return self.activate(self.convolve(x, self.width(), self.pick((1, 1), (3, 3)), 2))


def random_network(seed, most_side=44):
    """The network, and some of its tensors to adapt."""
    rng = np.random.default_rng(seed)
    colours = int(rng.choice([1, 3, 3]))
    b, x = Builder(rng, (*map(int, rng.integers(most_side // 3, most_side, 2)), colours)), 0
    if b.pick(0, 1):
        x = b.add("affine", x, weights=np.full(colours, 4, "f4"), bias=np.full(colours, -4 * 114 / 255, "f4"))
    stem = b.convolve(x, b.width(), b.pick((3, 3), (3, 3), (5, 5)), b.pick(1, 2))
    x, taps = b.activate(stem), [stem]
    for _ in range(4):
        x = b.pick(*[b.inverted] * 4, b.residual, b.branches, b.swish, b.strided, b.shuffled)(x)
        taps += b.pick([], [x], [x - 1])
    x = b.add("global_mean", x)
    b.convolve(b.activate(b.convolve(x, b.width())) if b.pick(0, 1) else x, 4)
    return b.network, tuple(taps)


def random_images(shape, count, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.integers(0, 128, (count, *shape)) + rng.integers(0, 129, (count, 1, 1, shape[2]))).astype(
        "u1"
    )


def float_tensors(network, images):
    """For each tensor but the image, its values on all images, in any order of axes."""
    graph, tensors = new_graph("onnx"), []
    numbers = range(1, len(network.layers) + 1)
    image = graph.image_input("image", network.input_shape)
    add_network(graph, network, image, numbers, lambda _, x: tensors.append(x) or x)
    for number, x in enumerate(tensors):
        graph.vector_output(f"tensor{number}", Tensor(graph, x.key, (1, 1, 1, int(np.prod(x.shape)))))
    session = open_session(graph.serialise({}))
    rows = [session.run(None, {"image": as_input(image[None])}) for image in images]
    return [np.concatenate(values) for values in zip(*rows, strict=True)]


def plainly_quantised(network, images, headroom=1.0, narrow=lambda number: number % 3 > 0):
    network = with_image_centred(network)
    grids = [
        IMAGE_GRID,
        *(
            Grid.spanning(headroom * x.min().item(), headroom * x.max().item())
            for x in float_tensors(network, images)
        ),
    ]
    if (zero := image_zero(network)) is not None:
        grids[1] = IMAGE_GRID._replace(zero=zero)
    layers, scales = list(network.layers), {}
    for number in network.convolutions()[:-1]:
        weights, scales[number] = round_weights(layers[number - 1].weights, narrow=narrow(number))
        layers[number - 1] = replace(layers[number - 1], weights=weights)
    return Int8Network(replace(network, layers=tuple(layers)), tuple(grids), scales)


def random_model_network(seed, most_side=None):
    """Every fourth is large enough that its stem's moments come from a sample."""
    return random_network(seed, most_side or (44 if seed % 4 else 100))


@cache
def model_and_shifted_frames(seed, most_side=None):
    """An int8 model that takes every frame for an object, and frames with less contrast than its own."""
    network, taps = random_model_network(seed, most_side)
    images = random_images(network.input_shape, 24, seed)
    int8 = plainly_quantised(network, images[:6], headroom=1.5)
    found = run_int8(int8, images[:6], taps)
    widths, ones = tuple(network.shapes[tap][2] for tap in taps), np.ones((4, found.mean.shape[1]), "f4")
    deviation = np.sqrt(found.variance.mean(0) + found.mean.var(0) + 1e-3)
    tables = tables_without_images(widths, found.mean.mean(0), deviation, 0 * ones, ones, ones[0] / 10)
    tables = replace(tables, recogniser=replace(tables.recogniser, presence_bias=1e3))
    return OrdinaryModel("random", int8.network, tuple("abcd"), taps, tables, int8=int8), images // 2 + 90
