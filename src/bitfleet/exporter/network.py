"""The forward pass, written once for every file format."""

from collections.abc import Callable

import numpy as np

from bitfleet.exporter.backdrop import scene_of
from bitfleet.exporter.prior_norm import PriorNorm
from bitfleet.exporter.recognition import FrameMoments
from bitfleet.graphs.graph import Affine, Graph, Tensor
from bitfleet.method_reference.prior_norm import State
from bitfleet.model import CONTRAST_FLOOR, MEAN_GAIN, Block, Model
from bitfleet.model.prior_rule import adapted_norms, rule_tables

Observer = Callable[[int, Tensor], Affine | None]
"""Sees the input of each adapted norm, numbered from 0. It may return what that norm does on this frame."""


def add_network(graph: Graph, model: Model, image: Tensor, observe: Observer | None = None) -> Tensor:
    """Add the operators that turn `image` into logits."""
    frozen = [Affine(*norm.folded()) for norm in model.norms]
    observed = adapted_norms(model) if observe else []

    def observed_norm(index: int, x: Tensor) -> Tensor:
        adapted = observe(observed.index(index), x) if observe else None
        return graph.per_channel(x, *frozen[index]) if adapted is None else adapted(x)

    stem = model.architecture.stem
    x = _normalise_contrast(graph, image)
    if observed:
        x = observed_norm(0, graph.convolve(x, model.stem_weights, None, stem.stride, stem.padding))
    else:
        scale, shift = model.norms[0].folded()
        x = graph.convolve(
            x, model.stem_weights * scale.reshape(-1, 1, 1, 1), shift, stem.stride, stem.padding
        )

    for number, block in enumerate(model.architecture.blocks):
        before, after, weights = frozen[1 + 2 * number], 2 + 2 * number, model.block_weights[number]
        if after in observed:
            y = observed_norm(after, graph.binary_convolve(x, before, weights, block.stride, None))
        else:
            y = graph.binary_convolve(x, before, weights, block.stride, frozen[after])
        x = graph.prelu(y + _shortcut(graph, x, block), model.slopes[number])

    # The last norm commutes with the average, so it costs one pixel instead of all.
    return graph.dense(frozen[-1](graph.spatial_mean(x)), model.head_weights, model.head_bias)


def add_classifier(graph: Graph, model: Model) -> Graph:
    """Make `graph` the frozen network, from `image` to `logits` alone."""
    image = graph.image_input("image", model.architecture.input_shape)
    graph.vector_output("logits", add_network(graph, model, image))
    return graph


def add_recognising_classifier(graph: Graph, model: Model) -> None:
    """The same with the output `recognised`, for a calibrated model."""
    image = graph.image_input("image", model.architecture.input_shape)
    frame = FrameMoments(graph, rule_tables(model))
    frame.add_outputs(add_network(graph, model, image, lambda _, x: frame.measure(x)), scene_of(graph, model))


def add_adaptive_classifier(graph: Graph, model: Model, rate: float, start: State) -> PriorNorm:
    """Make `graph` do what `Runtime.step` does."""
    image = graph.image_input("image", model.architecture.input_shape)
    tables = rule_tables(model)
    norms = np.concatenate([model.norms[index].folded() for index in adapted_norms(model)], axis=1)
    rule = PriorNorm(graph, tables, rate, start, after=Affine(*norms))
    rule.add_outputs(image, add_network(graph, model, image, rule.observe), scene_of(graph, model))
    return rule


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
