"""Right answers by class, over several devices: what a mean accuracy hides."""

from collections import Counter

from bitfleet.data.accuracy import Share
from bitfleet.simulator.group import Group
from bitfleet.simulator.tally import DECIMALS, Record


class ClassTotals:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._right: Counter[str] = Counter()
        self._scored: Counter[str] = Counter()

    def add(self, record: Record) -> None:
        for label, (right, scored) in record.get("classes", {}).items():
            self._right[label] += right
            self._scored[label] += scored

    def figures(self) -> Record:
        recall = {
            label: round(self._right[label] / self._scored[label], DECIMALS)
            for label in self._group.labels
            if self._scored[label]
        }
        return {
            "baseline": self._baseline(),
            "recall": recall,
            "weakest_class": min(recall, key=recall.__getitem__, default=None),
        }

    def misses(self) -> list[str]:
        if (baseline := self._baseline()) is None:
            return ["recall"] if self._group.least_recall else []
        recall, wanted = self.figures()["recall"], self._group.least_recall
        missed = {
            "baseline": baseline["proven_accuracy"] <= baseline["accuracy"],
            "recall": any(recall.get(label, 0) < least for label, least in wanted.items()),
        }
        return [reason for reason in missed if missed[reason]]

    def _baseline(self) -> Record | None:
        """Always answering the commonest class or, as no model beats that on a single class, guessing."""
        if not (scored := self._scored.total()):
            return None
        label, count = self._scored.most_common(1)[0]
        images = min(self._group.independent_frames(scored), self._group.labelled_images)
        return {
            "label": label if count < scored else None,
            "accuracy": round(count / scored if count < scored else 1 / len(self._group.labels), DECIMALS),
            "proven_accuracy": round(Share(self._right.total() / scored, images).interval[0], DECIMALS),
        }
