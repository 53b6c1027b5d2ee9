"""`prior-norm` as graph operators, so that a stock runtime adapts with no training API.

This mirrors runtime/core/prior_norm.c. The graph's one `state` tensor holds the floats of the
native state, in their order, less their starting values; so all zeros is the start.
"""

import numpy as np

from bitfleet.exporter.graph import Affine, Array, Graph, Tensor
from bitfleet.exporter.network import add_network
from bitfleet.model import NORM_EPSILON, Model, Norm
from bitfleet.runtime import Runtime

_ONE_HOT_GAIN = 2.0**20  # a softmax this steep is an argmax, which XNNPACK lacks


def _adapted_norms(model: Model) -> list[Norm]:
    return [norm for norm in model.norms if norm.class_mean is not None]


def native_state(runtime: Runtime) -> Array:
    """The running averages of a `prior-norm` runtime, with which its saved state ends."""
    channels = sum(len(norm.gamma) for norm in _adapted_norms(runtime.model))
    return np.frombuffer(runtime.state_bytes(), "<f4")[-4 * channels :]


class PriorNorm:
    """All adapted channels are worked on as one vector, which keeps the operators few."""

    def __init__(self, graph: Graph, runtime: Runtime) -> None:
        self._graph = graph
        self._settings = runtime.settings
        self._norms = _adapted_norms(runtime.model)
        self.count = len(self._norms)
        self._widths = [len(norm.gamma) for norm in self._norms]
        self._frame_means: list[Tensor] = []
        self._frame_squares: list[Tensor] = []

        start = native_state(runtime)
        self._state = graph.vector_input("state", len(start))
        self._averages = self._state + start
        scales, shifts = (graph.split(part, self._widths) for part in self._mapped_norms())
        self._affines = list(map(Affine, scales, shifts))

    def observe(self, index: int, x: Tensor) -> Affine:
        self._frame_means.append(self._graph.spatial_mean(x))
        self._frame_squares.append(self._graph.spatial_mean(x * x))
        return self._affines[index]

    def next_state(self, logits: Tensor) -> Tensor:
        graph = self._graph
        tables = np.concatenate([self._source("class_mean"), self._source("class_square")], axis=1)
        expected = graph.dense(graph.softmax(logits * _ONE_HOT_GAIN), tables.T)
        targets = graph.concatenate([*self._frame_means, *self._frame_squares, expected])
        return self._state + (targets - self._averages) * self._settings["rate"]

    def _mapped_norms(self) -> tuple[Tensor, Tensor]:
        """The scale and shift that map each input back to the source and apply the source's norm."""
        graph = self._graph
        observed, observed_square, expected, expected_square = graph.split(
            self._averages, [sum(self._widths)] * 4
        )
        stretch = graph.sqrt(
            self._variance(expected, expected_square) / self._variance(observed, observed_square)
        )
        source_scale, source_shift = np.concatenate([norm.folded() for norm in self._norms], axis=1)
        return stretch * source_scale, (expected - observed * stretch) * source_scale + source_shift

    def _variance(self, mean: Tensor, square: Tensor) -> Tensor:
        return self._graph.combine("maximum", square - mean * mean, 0.0) + NORM_EPSILON

    def _source(self, name: str) -> Array:
        return np.concatenate([getattr(norm, name) for norm in self._norms], axis=-1)


def add_adaptive_classifier(graph: Graph, runtime: Runtime) -> Graph:
    """Make `graph` do what `runtime.step` does, starting from the runtime's present state."""
    image = graph.image_input("image", runtime.input_shape)
    method = PriorNorm(graph, runtime)
    logits = add_network(graph, runtime.model, image, method)
    graph.vector_output("logits", logits)
    graph.vector_output("state_next", method.next_state(logits))
    return graph
