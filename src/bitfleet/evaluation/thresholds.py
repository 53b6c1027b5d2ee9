"""What a threshold on the model's probability trades: objects that are missed, against false alarms."""

from typing import NamedTuple

import numpy as np

THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 0.98)


class Trade(NamedTuple):
    """Shares of frames, for each of `THRESHOLDS`."""

    missed: list[float]  # of those that should raise an alarm
    false_alarms: list[float]  # of the others


class AlarmCounts:
    """For each of several kinds of alarm, how many frames reach each threshold."""

    def __init__(self, kinds: int) -> None:
        # By whether the alarm is due, by threshold and by kind. The first threshold, 0, counts all frames.
        self._reached = np.zeros((2, 1 + len(THRESHOLDS), kinds), np.int64)

    def add(self, probabilities: np.ndarray, is_due: np.ndarray) -> None:
        """Both are [frames, kinds]."""
        for step, threshold in enumerate((0, *THRESHOLDS)):
            is_raised = probabilities >= threshold
            self._reached[:, step] += [(is_raised & ~is_due).sum(0), (is_raised & is_due).sum(0)]

    def trade(self, kind: int) -> Trade | None:
        """None unless there were frames of both sorts."""
        others, due = self._reached[:, :, kind]
        if not (others[0] and due[0]):
            return None
        return Trade((1 - due[1:] / due[0]).tolist(), (others[1:] / others[0]).tolist())
