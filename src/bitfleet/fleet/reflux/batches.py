"""The batches that reflux trains on. Each shows one condition, as a device's statistics describe one."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitfleet.data import Split
from bitfleet.fleet.reflux.clones import Clone
from bitfleet.fleet.reflux.cloning import as_pixels
from bitfleet.fleet.reflux.effects import apply_effects
from bitfleet.fleet.reflux.site import joined
from bitfleet.method_reference import UNADAPTED
from bitfleet.model import Model
from bitfleet.runtime import Runtime
from bitfleet.training.augmentation import augment
from bitfleet.training.sandwich import label_targets
from bitfleet.training.schedule import as_batch, epoch_order

CLEAN_EVERY = 3  # steps
STRENGTHS = (0.8, 1.6)  # times a clone's, for each batch. Fits to known effects come out a little weak
FRAME_CHANCE, PLENTY_OF_FRAMES = 0.4, 500  # fewer frames get fewer steps, or they would be learned by heart
TEACHER_WEIGHT = 1.0  # zeta in Elastic Edge's Eq. 13; the paper gives no value


class Batch(NamedTuple):
    images: Tensor
    targets: Tensor  # probabilities [N, classes], which a teacher's add to
    is_clean: bool


class LabelledFrames(NamedTuple):
    """Frames from the field, and the probabilities that a network gave them."""

    images: NDArray[np.uint8]
    targets: NDArray[np.float32]


class BatchSampler:
    def __init__(
        self,
        source: Split,
        classes: int,
        flip: bool,
        clones: Sequence[Clone] = (),
        frames: LabelledFrames | None = None,
        teachers: Sequence[Model] = (),
        site: Split | None = None,
    ) -> None:
        self._source, self._classes, self._flip = source, classes, flip
        self._clones, self._frames, self._teachers = clones, frames, teachers
        self._site = site
        self._passes: dict[int, Iterator[int]] = {}  # over the source and the site, by their ids

    def draw(self, step: int, size: int, rng: random.Random) -> Batch:
        is_clean = step % CLEAN_EVERY == 0
        if self._frames and not is_clean:
            count = len(self._frames.images)
            if rng.random() < FRAME_CHANCE * min(count / PLENTY_OF_FRAMES, 1):
                rows = rng.sample(range(count), min(size, count))
                return Batch(
                    self._view(self._frames.images[rows]), torch.tensor(self._frames.targets[rows]), False
                )
        batch = self._next(self._source, size // 2 if self._site else size, rng)
        if self._site:
            batch = joined(batch, self._next(self._site, size - len(batch), rng))
        images, targets = self._view(batch.images), label_targets(torch.tensor(batch.labels), self._classes)
        if self._teachers:
            # Cross-entropy with this sum has the gradient of Eq. 13: the labels' loss plus zeta times the KL.
            taught = Runtime(rng.choice(self._teachers), UNADAPTED).predict(as_pixels(images))
            targets = targets + TEACHER_WEIGHT * torch.tensor(taught).softmax(1)
        if is_clean or not self._clones:
            return Batch(images, targets, True)
        (clone,) = rng.choices(self._clones, [clone.share for clone in self._clones])
        strengths = (clone.strengths * rng.uniform(*STRENGTHS)).clip(-1, 1)
        return Batch(apply_effects(images, list(strengths), rng.getrandbits(48)), targets, False)

    def _next(self, split: Split, size: int, rng: random.Random) -> Split:
        rows = self._passes.setdefault(id(split), _endless_rows(split, rng))
        return split[np.sort(list(islice(rows, size)))]

    def _view(self, images: NDArray[np.uint8]) -> Tensor:
        """A site's few photos need more variety, or they would be learned by heart."""
        kind = "camera" if self._site else "shift"
        return augment(as_batch(images), kind, self._flip, 0 if self._clones else 1, bool(self._site))


def _endless_rows(split: Split, rng: random.Random) -> Iterator[int]:
    while True:
        yield from epoch_order(split.labels, rng.getrandbits(32), 0).tolist()
