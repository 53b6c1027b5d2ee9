"""Fine-tuning a pretrained network on the user's photos.

Its BatchNorm is folded first. Statistics of a few similar photos would give a huge gain to each feature
that they lack, and batches of mixed faults have statistics that no camera's frames have.
"""

import random
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from bitfleet.data import Dataset, Split
from bitfleet.families.pretrained import graph_of_any_size
from bitfleet.model.supernet import Pretrained
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.taps import choose_taps
from bitfleet.training.augmentation import augment, resized
from bitfleet.training.camera import camera_faults, one_camera
from bitfleet.training.heads import one_headed, two_headed
from bitfleet.training.linear_probe import with_fitted_heads
from bitfleet.training.optimiser import rate_share
from bitfleet.training.pruning import with_narrow_gates
from bitfleet.training.sandwich import label_targets
from bitfleet.training.schedule import Report, Schedule, as_batch, training_device
from bitfleet.training.torch_network import Tap
from bitfleet.training.trainable import TrainableNetwork
from bitfleet.training.training import TrainingSettings, edges_matter, run_identity, training_split

BATCH_SIZE = 32
RATE = 1.4e-3  # as a share of each filter's size
LEAST_DEFAULT_STEPS, DEFAULT_EPOCHS = 150, 12
ADAPTED_SHARE = 0.4  # of the steps under `camera`: one camera's faults, with the network adapted to them


class FineTuner:
    """Adam on every layer but the depthwise ones, whose gradients are slow on a CPU.

    The network learns with and without its last wide layer at once: `slim` is the latter.
    """

    def __init__(
        self, name: str, sides: tuple[int, ...], network: Network, slim: Network | None, split: Split
    ) -> None:
        self._name, self._sides, self._heads = name, sides, 2 if slim else 1
        networks = with_fitted_heads([network, slim] if slim else [network], split, sides)
        both = two_headed(*networks) if slim else networks[0]
        self._net = TrainableNetwork(both, choose_taps(network), training_device())
        self._net.freeze_depthwise()
        self._adam = torch.optim.Adam(self._net.parameters.values(), fused=True)

    def tensors(self) -> dict[str, Tensor]:
        return self._net.parameters | self._net.clean

    def state_of(self, tensor: Tensor) -> dict[str, Tensor]:
        return self._adam.state[tensor] if tensor.requires_grad else {}

    def train(
        self,
        dataset: Dataset,
        settings: TrainingSettings,
        checkpoint: Path | None = None,
        report: Report | None = None,
    ) -> dict[str, float]:
        """Each step takes one of the input sizes, and all get the same time. Returns epochs and minutes."""
        split, device, sides = training_split(dataset), training_device(), self._sides
        schedule = Schedule(self._name, split, BATCH_SIZE, settings.seed)
        sample = as_batch(split.images[:: -(-len(split) // BATCH_SIZE)], device)
        with torch.no_grad():
            for side in sides:
                self._net.logits(resized(sample, side), self._net.remember)

        def step(rows: NDArray[np.int64], progress: float, rng: random.Random) -> Tensor:
            (side,) = rng.choices(sides, [side**-2 for side in sides])
            images = resized(as_batch(split.images[rows], device), side)
            images = augment(images, settings.augmentation, settings.flip, 0, edges_matter(dataset))
            logits = self._logits(*self._view(images, settings, rng))
            targets = label_targets(torch.tensor(split.labels[rows], device=device), len(dataset.labels))
            torch.stack([functional.cross_entropy(own, targets) for own in logits]).sum().backward()
            self._adam.param_groups[0]["lr"] = RATE * rate_share(progress)
            self._adam.step()
            self._adam.zero_grad()
            return logits[0].detach()

        default = max(DEFAULT_EPOCHS, LEAST_DEFAULT_STEPS / schedule.steps_per_epoch)
        return schedule.follow(
            step,
            self,
            epochs=settings.epochs or (None if settings.minutes else default),
            minutes=settings.minutes,
            checkpoint=checkpoint,
            run=run_identity(split, settings) | {"pretrained network": self._name, "sizes": list(sides)},
            report=report,
        )

    def _view(self, images: Tensor, settings: TrainingSettings, rng: random.Random) -> tuple[Tensor, Tap]:
        """The batch with a camera's faults, and what the adapted tensors do with it."""
        if settings.augmentation != "camera":
            return images, lambda _, values: values
        if rng.random() < ADAPTED_SHARE:
            return one_camera(images), self._net.map_back
        clean = len(images) // 2
        images[clean:] = camera_faults(images[clean:])
        return images, partial(self._net.remember, clean_images=clean)

    @torch.no_grad()
    def probabilities(self, images: NDArray[np.uint8]) -> Tensor:
        starts = range(0, len(images), BATCH_SIZE)
        batches = (as_batch(images[start : start + BATCH_SIZE], training_device()) for start in starts)
        side = self._sides[len(self._sides) // 2]
        logits = [self._logits(resized(batch, side), lambda _, values: values)[0] for batch in batches]
        return torch.cat(logits).softmax(1)

    def result(self, images: NDArray[np.uint8]) -> list[Pretrained]:
        """The network, and then the slim one, whose gates are narrowed on these training images."""
        if self._heads == 1:
            return [Pretrained(self._name, graph_of_any_size(self._net.network()), self._sides)]
        wide, slim = one_headed(self._net.network())
        slim = with_narrow_gates(slim, images, self._sides)
        return [
            Pretrained(self._name, graph_of_any_size(network), self._sides, is_slim=network is slim)
            for network in (wide, slim)
        ]

    def _logits(self, images: Tensor, tap: Tap) -> tuple[Tensor, ...]:
        return self._net.logits(images, tap).chunk(self._heads, 1)
