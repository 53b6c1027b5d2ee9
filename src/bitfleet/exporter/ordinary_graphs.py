"""The frozen and the adaptive graph of an ordinary network."""

from typing import TYPE_CHECKING

from bitfleet.exporter.backdrop import scene_of
from bitfleet.exporter.prior_norm import PriorNorm
from bitfleet.exporter.recognition import FrameMoments
from bitfleet.graphs.graph import Tensor
from bitfleet.graphs.replay import add_network, sampled
from bitfleet.method_reference.prior_norm import State
from bitfleet.ordinary.model import OrdinaryModel

if TYPE_CHECKING:
    from bitfleet.graphs.replay import LayerGraph


def add_frozen_classifier(graph: "LayerGraph", model: OrdinaryModel) -> FrameMoments:
    """From `image` to `logits` and `recognised`."""
    image, frame = graph.image_input("image", model.network.input_shape), FrameMoments(graph, model.tables)

    def measured(_: int, x: Tensor) -> Tensor:
        frame.measure(sampled(graph, x))
        return x

    frame.add_outputs(add_network(graph, model.network, image, model.taps, measured), scene_of(graph, model))
    return frame


def add_adaptive_classifier(
    graph: "LayerGraph", model: OrdinaryModel, rate: float, start: State | None = None
) -> PriorNorm:
    """From `image` and `state` to `logits`, `state_next` and `recognised`."""
    image = graph.image_input("image", model.network.input_shape)
    rule = PriorNorm(graph, model.tables, rate, start)

    def mapped(index: int, x: Tensor) -> Tensor:
        return rule.observe(index, sampled(graph, x))(x)

    rule.add_outputs(
        image, add_network(graph, model.network, image, model.taps, mapped), scene_of(graph, model)
    )
    return rule
