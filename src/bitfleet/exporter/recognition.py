"""A frame's moments in the adapted tensors, and the `recognised` output that they give with no state."""

from bitfleet.exporter.backdrop import Scene
from bitfleet.graphs.graph import Graph, Tensor
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import RuleTables

_STEP_GAIN = 2.0**15  # as steep as float16 allows


class FrameMoments:
    """Collects `methods.tables.Moments`, whitened, tensor by tensor."""

    def __init__(self, graph: Graph, tables: RuleTables) -> None:
        self._graph, self._tables = graph, tables
        self._measured: list[tuple[Tensor, Tensor]] = []

    def measure(self, x: Tensor) -> None:
        """Call this with each adapted tensor in turn."""
        start = sum(self._tables.widths[: len(self._measured)])
        own = slice(start, start + x.channels)
        self._measured.append(self._graph.moments(x, self._tables.mean[own], self._tables.deviation[own]))

    def joined(self) -> tuple[Tensor, Tensor]:
        """The means and the variances of the tensors so far."""
        graph = self._graph
        means, variances = graph.joined_moments(self._measured)
        return graph.clip(means, -RULE.LIMIT, RULE.LIMIT), graph.clip(variances, 0, RULE.LIMIT**2)

    def variance(self) -> Tensor:
        return self.joined()[1]

    def presence(self, log_variance: Tensor) -> Tensor:
        known = self._tables.recogniser
        return self._graph.total(log_variance, known.presence_weights, known.presence_bias)

    def add_outputs(self, logits: Tensor, scene: Scene | None = None) -> None:
        """Ends a frozen graph. But for a backdrop's, NNAPI and Core ML take all of its operators."""
        graph = self._graph
        graph.vector_output("logits", logits)
        scores = graph.flatten(logits)
        lead = graph.channel_max(scores) - graph.channel_mean(scores)
        presence = self.presence(_log_by_roots(self.variance() + RULE.LOG_FLOOR))
        falls_short = _is_positive(self._tables.recogniser.least_lead - lead)
        recognised = _is_positive(presence) * (1.0 - falls_short)
        graph.vector_output("recognised", scene.recognised(recognised) if scene else recognised)


def _is_positive(x: Tensor) -> Tensor:
    return x.graph.clip(x.graph.clip(x * _STEP_GAIN, 0, 1) * _STEP_GAIN, 0, 1)


def _log_by_roots(x: Tensor) -> Tensor:
    """16 atanh(u) with u = (r - 1) / (r + 1) and r the eighth root, by a Padé form; within 0.001 here."""
    root = x.graph.sqrt(x.graph.sqrt(x.graph.sqrt(x)))
    u = (root - 1.0) / (root + 1.0)
    square = u * u
    return u * (square * -64.0 + 240.0) / (square * -9.0 + 15.0)
