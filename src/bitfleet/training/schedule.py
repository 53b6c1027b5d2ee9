"""The training loop that every network shares: batches, the schedule's length, and checkpoints."""

import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitfleet.data import Split
from bitfleet.training.checkpoint import Position, Trainable, load_checkpoint, save_checkpoint

CHECKPOINT_SECONDS = 60

# Takes a batch's rows, the share of the schedule that is done, and a generator. Returns their logits.
Step = Callable[[NDArray[np.int64], float, random.Random], Tensor]


class Status(NamedTuple):
    network: str
    progress: float
    epochs: float
    batch_accuracy: float


Report = Callable[[Status], None]


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def as_batch(images: NDArray[np.uint8], device: torch.device | str = "cpu") -> Tensor:
    """uint8 [N, H, W, C] as float [N, C, H, W] in 0..1."""
    return torch.tensor(images, device=device).permute(0, 3, 1, 2) / 255


def epoch_order(labels: NDArray[np.int64], seed: int, epoch: int) -> NDArray[np.int64]:
    """Every image once, and those of rare classes again, up to the geometric mean with the commonest."""
    rng = np.random.default_rng([seed, epoch])
    counts = np.bincount(labels)
    repeats = np.sqrt(counts.max() / counts[labels]) + rng.random(len(labels))
    return rng.permutation(np.repeat(np.arange(len(labels)), repeats.astype(np.int64)))


class Schedule:
    """Each step follows from the seed alone, so that a resumed run sees what an unbroken one would."""

    def __init__(self, network: str, split: Split, batch_size: int, seed: int) -> None:
        self._network, self._labels, self._seed = network, split.labels, seed
        self._epoch, self._order = 0, epoch_order(self._labels, seed, 0)
        self._batch_size = min(batch_size, max(len(self._order), 16))
        self.steps_per_epoch = -(-len(self._order) // self._batch_size)

    def follow(
        self,
        step: Step,
        trainable: Trainable,
        *,
        epochs: float | None,
        minutes: float | None,
        checkpoint: Path | None = None,
        run: dict[str, Any] | None = None,
        report: Report | None = None,
    ) -> dict[str, float]:
        """Step until `epochs` or `minutes` are over, and return how many of each it took.

        An existing `checkpoint` is resumed, if it was saved with the same `run`.
        """
        run = run or {}
        position = (
            load_checkpoint(checkpoint, trainable, run) if checkpoint and checkpoint.exists() else Position()
        )
        last_step = (epochs or float("inf")) * self.steps_per_epoch
        last_second = (minutes or float("inf")) * 60
        began, saved = time.monotonic() - position.seconds, position
        try:
            while position.progress < 1:
                step_seed = f"{self._seed} {position.steps}"
                torch.manual_seed(random.Random(step_seed).getrandbits(63))
                rows = self._rows(position.steps)
                answers = step(rows, position.progress, random.Random(step_seed)).argmax(1).cpu().numpy()

                steps, seconds = position.steps + 1, time.monotonic() - began
                position = Position(steps, seconds, min(1, max(steps / last_step, seconds / last_second)))
                if checkpoint and (seconds - saved.seconds >= CHECKPOINT_SECONDS or position.progress == 1):
                    save_checkpoint(checkpoint, trainable, position, run)
                    saved = position
                if report:
                    accuracy = float(np.mean(answers == self._labels[rows]))
                    report(Status(self._network, position.progress, steps / self.steps_per_epoch, accuracy))
        except KeyboardInterrupt:
            if checkpoint and position != saved:
                save_checkpoint(checkpoint, trainable, position, run)
            raise
        epochs_done = round(position.steps / self.steps_per_epoch, 2)
        return {"epochs": epochs_done, "minutes": round(position.seconds / 60, 1)}

    def _rows(self, step: int) -> NDArray[np.int64]:
        epoch, index = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, epoch_order(self._labels, self._seed, epoch)
        return self._order.take(np.arange(self._batch_size) + index * self._batch_size, mode="wrap")
