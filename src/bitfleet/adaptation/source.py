"""No adaptation: the model as it was trained."""

from torch import Tensor

from bitfleet.adaptation.method import Method


class Source(Method):
    name = "source"

    def _step(self, frame: Tensor) -> Tensor:
        return self._predict(frame)
