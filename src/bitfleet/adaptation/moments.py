"""The tensors that `prior-norm` adapts in a torch model: measuring them, and making the rule's tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bitfleet.adaptation.images import as_batch
from bitfleet.adaptation.network import Network, Output
from bitfleet.method_reference.calibration import Labels, Measured, calibrate_rule
from bitfleet.method_reference.prior_norm import State, learn
from bitfleet.method_reference.synthetic import Images
from bitfleet.method_reference.tables import Moments, RuleTables

# With more, only the first half of the network adapts: late tensors need many images of each class.
_FEW_CLASSES = 32
_MOST_LATER_NORMS = 12


class Calibration(NamedTuple):
    norms: Sequence[int]  # places in `Network.batch_norms`, whose inputs are the adapted tensors
    tables: RuleTables


class MomentMeter:
    """Each image's channel means and variances at the inputs of some BatchNorms, end to end."""

    def __init__(self, network: Network, norms: Sequence[int]) -> None:
        self.network = network
        self.widths = [network.batch_norms[index].num_features for index in norms]
        stops = np.cumsum(self.widths).tolist()
        self.spans = {
            index: slice(stop - width, stop)
            for index, width, stop in zip(norms, self.widths, stops, strict=True)
        }
        self._found = torch.empty(0)

    def take(self, span: slice, values: Tensor) -> None:
        if span.start == 0:
            self._found = values.new_zeros(2, len(values), sum(self.widths), dtype=torch.float32)
        pixels = values.detach().float().flatten(2)
        mean = pixels.mean(2, keepdim=True)
        self._found[0, :, span], self._found[1, :, span] = mean[..., 0], (pixels - mean).square_().mean(2)

    def moments(self) -> Moments:
        """[N, C], of the latest forward pass."""
        return Moments(*self._found.nan_to_num().cpu().numpy())

    def measure(self, images: Tensor) -> tuple[Moments, Output]:
        """One forward pass of its own, in which no rule maps anything."""

        def at_norm(index: int, values: Tensor, observing: bool) -> Tensor:
            if index in self.spans:
                self.take(self.spans[index], values)
            return values

        usual, self.network.at_norm = self.network.at_norm, at_norm
        try:
            output = self.network(images)
        finally:
            self.network.at_norm = usual
        return Moments(*(part[: len(images)] for part in self.moments())), output


def _adapted_norms(network: Network, classes: int) -> list[int]:
    """The first, and the narrowest of each few that follow.

    Narrow tensors carry all that passes on. Mapping every norm of a deep network adds up the errors of
    dozens of estimates, which costs accuracy on clean images.
    """
    first, *later = network.map_norms
    if classes > _FEW_CLASSES:
        later = later[: len(later) // 2]
    groups = np.array_split(later, min(len(later), _MOST_LATER_NORMS)) if later else []
    widths = [norm.num_features for norm in network.batch_norms]
    return [first, *(min(reversed(group.tolist()), key=widths.__getitem__) for group in groups)]


def calibrate(network: Network, images: Images, labels: Labels, classes: int) -> Calibration:
    """From uint8 source images [N, H, W, C], on a network that has not adapted."""
    norms = _adapted_norms(network, classes)
    meter = MomentMeter(network, norms)

    def measure(batch: Images) -> Measured:
        moments, output = meter.measure(as_batch(batch, network.device))
        return Measured(*moments, output.logits.cpu().numpy())

    return Calibration(norms, calibrate_rule(measure, meter.widths, images, labels))


def is_recognised(network: Network, calibration: Calibration, frame: Tensor, logits: Tensor) -> bool:
    """The rule's verdict on one frame, which does not depend on its state."""
    tables = calibration.tables
    moments, _ = MomentMeter(network, calibration.norms).measure(frame)
    whitened = tables.whitened(Moments(*(part[0] for part in moments)))
    return learn(tables, State.start(tables), whitened, logits[0].cpu().numpy()).recognised
