"""An ordinary network, as reflux measures and trains it."""

import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitfleet import families
from bitfleet.data import Dataset, Split
from bitfleet.families.pretrained import graph_of_any_size, holder_of
from bitfleet.fleet.reflux.cloning import Probe
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import most_undone
from bitfleet.model import Supernet
from bitfleet.ordinary import OrdinaryModel
from bitfleet.quantising import quantise
from bitfleet.runtime.ordinary_calibration import calibrated_model
from bitfleet.search.images import divide
from bitfleet.training.schedule import as_batch
from bitfleet.training.trainable import TrainableNetwork

PROBED_TAPS = 3  # later tensors cost more than they tell


class _FarEnoughError(Exception):
    """Ends a forward pass at the last tensor that a probe reads."""


class OrdinaryStudent:
    rate, batch_size = 5e-4, 24

    def __init__(self, model: OrdinaryModel, supernet: Supernet | None, source: Split) -> None:
        self._model, self._supernet = model, supernet
        self._net = TrainableNetwork(model.network, model.taps)
        self.parameters = list(self._net.parameters.values())
        with torch.no_grad():
            self._net.logits(as_batch(source.images[: 2 * self.batch_size]), self._net.remember)

    def probe(self) -> Probe:
        """A device measures each tap behind earlier ones that it has corrected only in part."""
        tables = self._model.tables
        parts = np.split(np.arange(len(tables.mean)), np.cumsum(tables.widths)[:-1])

        def moments(images: NDArray[np.uint8]) -> NDArray[np.float32]:
            # The last tap is out of reach. It is taken to have faded, as under most faults.
            seen, stretch = [], np.full_like(tables.mean, 1 - 2 * RULE.FADING)

            def tap(index: int, values: Tensor) -> Tensor:
                seen.append(torch.stack([values.mean((2, 3)), values.square().mean((2, 3))]))
                if len(seen) == PROBED_TAPS:
                    raise _FarEnoughError
                own, shift, (mean, square) = parts[index], np.zeros_like(stretch), seen[-1].mean(1).numpy()
                shift[own] = (mean - tables.mean[own]) / tables.deviation[own]
                variance = (square - mean**2).clip(0) / tables.deviation[own] ** 2
                stretch[own] = np.sqrt((variance + RULE.VARIANCE_FLOOR) / (1 + RULE.VARIANCE_FLOOR))
                share = most_undone(tables, stretch)
                scale, offset = tables.mapping(share * shift, 1 + share * (stretch - 1))
                return values * torch.tensor(scale[own, None, None]) + torch.tensor(offset[own, None, None])

            with torch.no_grad(), suppress(_FarEnoughError):
                self._net.logits(as_batch(images), tap)
            return torch.cat(seen, 2).numpy()

        return moments

    def logits(self, images: Tensor, is_clean: bool, rng: random.Random) -> Tensor:
        return self._net.logits(images, self._net.remember if is_clean else self._net.map_back)

    def result(self, dataset: Dataset) -> tuple[families.AnyModel, Supernet | None]:
        old, network, supernet = self._model, self._net.network(), self._supernet
        if supernet and (before := holder_of(supernet, old.architecture)):
            after = replace(before, onnx=graph_of_any_size(network))
            supernet = replace(
                supernet, pretrained=tuple(after if own is before else own for own in supernet.pretrained)
            )
        source = divide(dataset).calibration
        own = quantise(network, source.images) if old.int8 else network
        model = calibrated_model(old.name, own, old.labels, source.images, source.labels)
        return replace(model, metadata=old.metadata, fit=old.fit), supernet
