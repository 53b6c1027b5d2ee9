"""One frame in ONNX Runtime under each method, with what that method keeps between frames."""

import numpy as np

from bitfleet.exporter.graph_state import report_of
from bitfleet.exporter.ordinary_graphs import add_adaptive_classifier, add_frozen_classifier
from bitfleet.graphs.replay import new_graph
from bitfleet.graphs.session import open_session
from bitfleet.method_reference import UNADAPTED
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import State
from bitfleet.model.network import Floats
from bitfleet.model.report_file import Counts, Report
from bitfleet.ordinary.model import OrdinaryModel

_MOST_COUNTED = 2**24  # a float32 counts no further


class Adapting:
    """The graph holds the whole rule, and its state is one tensor that is fed back."""

    def __init__(self, model: OrdinaryModel, threads: int, rate: float) -> None:
        graph = new_graph("onnx")
        rule = add_adaptive_classifier(graph, model, rate)
        self._layout, self._tables, self._description = rule.layout, model.tables, rule.describe(0)
        self._session = open_session(graph.serialise({}), threads)
        self.state = self.start()

    def start(self) -> Floats:
        return self._layout.pack(State.start(self._tables))

    def parts(self, state: Floats) -> dict[str, Floats]:
        """Views of a state, by name."""
        return self._layout.views(state[0])

    def rule_state(self) -> State:
        return self._layout.unpack(self.state, self._tables)

    def predict(self, image: Floats) -> Floats:
        return self._session.run(["logits"], {"image": image, "state": self.state})[0][0]

    def step(self, image: Floats) -> tuple[Floats, bool]:
        logits, self.state, recognised = self._session.run(None, {"image": image, "state": self.state})
        return logits[0], bool(recognised.item())

    def report(self, fingerprint: int) -> Report:
        return report_of(self._description | {"fingerprint": fingerprint}, self.state)


class Frozen:
    """Learns nothing, and only counts for the report. Every frame that is not empty counts as distinct."""

    def __init__(self, model: OrdinaryModel, threads: int) -> None:
        graph = new_graph("onnx")
        frame = add_frozen_classifier(graph, model)
        graph.vector_output("presence", frame.presence(graph.log(frame.variance() + RULE.LOG_FLOOR)))
        self._session = open_session(graph.serialise({}), threads)
        self._classes, self._sure_margin = model.network.classes, model.tables.recogniser.sure_margin
        self.state = self.start()

    def start(self) -> Floats:
        return np.zeros(len(Counts._fields) + 1 + self._classes, np.float32)

    def parts(self, state: Floats) -> dict[str, Floats]:
        end = len(Counts._fields)
        return {"totals": state[:end], "since_distinct": state[end : end + 1], "predicted": state[end + 1 :]}

    def predict(self, image: Floats) -> Floats:
        return self._session.run(["logits"], {"image": image})[0][0]

    def step(self, image: Floats) -> tuple[Floats, bool]:
        (logits,), flag, presence = self._session.run(None, {"image": image})
        recognised, distinct, ranked = flag.item() > 0.5, presence.item() > 0, np.sort(logits)[-2:]
        totals, since_distinct, predicted = self.parts(self.state).values()
        if totals[0] >= _MOST_COUNTED:
            self.state //= 2
        totals += (
            1,
            distinct,
            distinct and recognised,
            distinct and ranked[-1] - ranked[0] >= self._sure_margin,
        )
        since_distinct[0] = 0 if distinct else since_distinct[0] + 1
        predicted[logits.argmax()] += recognised
        return logits, recognised

    def report(self, fingerprint: int) -> Report:
        totals, since_distinct, predicted = self.parts(self.state.astype(np.int64)).values()
        return Report(
            fingerprint,
            UNADAPTED,
            "",
            Counts(*totals.tolist()),
            int(predicted.sum()),
            int(since_distinct[0]),
            self._classes,
            dict(enumerate(predicted.tolist())),
            conditions=(),
            knows_sure=self._sure_margin > 0,
        )
