"""A model's taught backdrop as graph operators. It follows `method_reference.backdrop`, but keeps no state.

A picture is a vector [channel, row, column]. Its edges are its differences one row and one column on, in one
vector for each channel. Those that would wrap around the picture's side are held at 0.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from bitfleet.graphs.graph import Array, Graph, Tensor
from bitfleet.method_reference.backdrop import cell_weights, edges_of, neighbours_strength
from bitfleet.method_reference.constants import BACKDROP
from bitfleet.model import Shape
from bitfleet.model_files import AnyModel
from bitfleet.runtime.heads import feature_space_of

_SIDE = BACKDROP.SIDE
_EDGES = 2 * _SIDE * (_SIDE - 1)
_IS_INSIDE = np.arange(1, _SIDE**2) % _SIDE > 0


class Scene(NamedTuple):
    """Each is 0 or 1. Both are 0 where the backdrop is not in view."""

    empty: Tensor
    occupied: Tensor

    def recognised(self, otherwise: Tensor) -> Tensor:
        return otherwise * (1.0 - self.empty - self.occupied) + self.occupied


def _in_graph_order(edges: Array) -> Array:
    """From the reference's [down or across, step, line]."""
    across = np.pad(edges[1].T, ((0, 0), (0, 1)))
    return np.concatenate([edges[0].ravel(), across.ravel()[:-1]])


def _frame_edges(graph: Graph, shape: Shape) -> list[Tensor]:
    cells = graph.resampled_input("image", shape, cell_weights(shape[0]), cell_weights(shape[1]))
    levels = graph.log(graph.clip(cells, 0, 1) * (255 / BACKDROP.DARK) + 1.0) * BACKDROP.LEVELS

    def rises(plane: Tensor, step: int) -> Tensor:
        return graph.slice(plane, step, _SIDE**2) - graph.slice(plane, 0, _SIDE**2 - step)

    planes = graph.split(levels, [_SIDE**2] * shape[2])
    return [graph.concatenate([rises(plane, _SIDE), rises(plane, 1) * _IS_INSIDE]) for plane in planes]


def _strength(edges: list[Tensor]) -> Tensor:
    graph = edges[0].graph
    return reduce(lambda a, b: graph.combine("maximum", a, b), [*edges, *(each * -1.0 for each in edges)])


def scene_of(graph: Graph, model: AnyModel) -> Scene | None:
    """Of the graph's input `image`, if the model has a backdrop."""
    backdrop = feature_space_of(model).backdrop
    return judge_scene(graph, model.architecture.input_shape, backdrop) if backdrop else None


def judge_scene(graph: Graph, shape: Shape, backdrop: bytes) -> Scene:
    pictures = np.frombuffer(backdrop, np.uint8).reshape(-1, _SIDE, _SIDE, shape[2])
    frame, references = _frame_edges(graph, shape), [edges_of(picture) for picture in pictures]
    known = np.array([[_in_graph_order(edges[..., c]) for c in range(shape[2])] for edges in references])
    least, most = BACKDROP.TOLERANCE, BACKDROP.STRONGEST

    def difference(taught: list[Tensor] | Array) -> Tensor:
        return _strength([own - other for own, other in zip(frame, taught, strict=True)])

    closeness = graph.concatenate(
        [graph.total(graph.clip(difference(each), 0, 2 * least), -1 / _EDGES) for each in known]
    )
    nearest = graph.one_hot(closeness)
    taught = [graph.dense(nearest, known[:, c].T) for c in range(shape[2])]
    seen, clipped = (graph.clip(graph.concatenate(edges), -most, most) for edges in (frame, taught))
    remaining = graph.total(
        (seen - clipped * BACKDROP.REMAINING) * clipped,
        1 / (_EDGES * shape[2]),
        (1 - BACKDROP.REMAINING) * BACKDROP.FAINTEST**2,
    )

    tolerance = graph.clip(graph.total(closeness * nearest, -BACKDROP.NOISE_GAIN), least, 2 * least)
    slack = [
        BACKDROP.OWN_SHARE * np.abs(edges).max(-1) + BACKDROP.NEIGHBOUR_SHARE * neighbours_strength(edges)
        for edges in references
    ]
    allowed = graph.dense(nearest, np.array([_in_graph_order(each) for each in slack]).T) + tolerance
    added = graph.above(difference(taught) - allowed, 0.0) * graph.above(_strength(frame) - tolerance, 0.0)
    count = graph.total(added)
    in_view = graph.above(remaining, 0.0) * graph.above(_EDGES / 2 - count, 0.0)
    occupied = in_view * graph.above(count, BACKDROP.LEAST_EDGES - 0.5)
    return Scene(in_view - occupied, occupied)
