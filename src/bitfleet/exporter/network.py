"""The forward pass, written once for every file format."""

from typing import Protocol

from bitfleet.exporter.graph import Affine, Graph, Tensor
from bitfleet.model import CONTRAST_FLOOR, MEAN_GAIN, Block, Model


class AdaptedNorms(Protocol):
    """The leading `count` norms of a network, where they follow the stream."""

    count: int

    def observe(self, index: int, x: Tensor) -> Affine:
        """Take note of a norm's input, and return what the norm does to it on this frame."""


def add_network(graph: Graph, model: Model, image: Tensor, adapted: AdaptedNorms | None = None) -> Tensor:
    """Add the operators that turn `image` into logits."""
    frozen = [Affine(*norm.folded()) for norm in model.norms]

    def is_frozen(index: int) -> bool:
        return adapted is None or index >= adapted.count

    def norm_for(index: int, x: Tensor) -> Affine:
        return adapted.observe(index, x) if adapted and not is_frozen(index) else frozen[index]

    stem = model.architecture.stem
    x = _normalise_contrast(graph, image)
    if is_frozen(0):
        scale, shift = model.norms[0].folded()
        x = graph.convolve(
            x, model.stem_weights * scale.reshape(-1, 1, 1, 1), shift, stem.stride, stem.padding
        )
    else:
        x = graph.convolve(x, model.stem_weights, None, stem.stride, stem.padding)
        x = norm_for(0, x)(x)

    for number, block in enumerate(model.architecture.blocks):
        before, after, weights = norm_for(1 + 2 * number, x), 2 + 2 * number, model.block_weights[number]
        if is_frozen(after):
            y = graph.binary_convolve(x, before, weights, block.stride, frozen[after])
        else:
            sums = graph.binary_convolve(x, before, weights, block.stride, None)
            y = norm_for(after, sums)(sums)
        x = graph.prelu(y + _shortcut(graph, x, block), model.slopes[number])

    # The last norm commutes with the average, so it costs one pixel instead of all.
    features = norm_for(len(frozen) - 1, x)(graph.spatial_mean(x))
    return graph.dense(features, model.head_weights, model.head_bias)


def add_classifier(graph: Graph, model: Model) -> Graph:
    """Make `graph` the frozen network, from `image` to `logits`."""
    image = graph.image_input("image", model.architecture.input_shape)
    graph.vector_output("logits", add_network(graph, model, image))
    return graph


def _normalise_contrast(graph: Graph, image: Tensor) -> Tensor:
    mean = graph.spatial_mean(image)
    centred = image - mean
    variance = graph.channel_mean(graph.spatial_mean(centred * centred))
    return centred * (1.0 / graph.sqrt(variance + CONTRAST_FLOOR**2)) + (mean - 0.5) * MEAN_GAIN


def _shortcut(graph: Graph, x: Tensor, block: Block) -> Tensor:
    if block.stride == 2:
        x = graph.average_pool(x)
    copies, rest = divmod(block.width, x.channels)
    return graph.concatenate([x] * copies + ([graph.slice(x, 0, rest)] if rest else []))
