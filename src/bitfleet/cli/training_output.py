"""What `train` shows while it runs, and when it ends."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import Progress

from bitfleet import families
from bitfleet.data import Dataset
from bitfleet.model import Supernet
from bitfleet.search import Scorer

if TYPE_CHECKING:
    from bitfleet.training.schedule import Report, Status

LOG_LINES = 20


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's large buffers, whose page faults can take a third of a step.

    It holds for the whole process, so only a command may do it, and never the library.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4  # mallopt's M_TRIM_THRESHOLD and M_MMAP_MAX
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(most_mappings, 0)


@contextmanager
def training_progress() -> Iterator[Report]:
    """A bar on a terminal, and a few lines in a log file."""
    _keep_freed_memory()
    console = Console(stderr=True, markup=False, highlight=False)
    with Progress(console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=1)
        network, accuracy, logged = "", 0.0, -1

        def show(status: Status) -> None:
            nonlocal network, accuracy, logged
            if status.network != network:
                network, accuracy, logged = status.network, status.batch_accuracy, -1
            accuracy += (status.batch_accuracy - accuracy) * 0.05
            text = f"{network.partition('.')[0]}: epoch {status.epochs:.1f}, training accuracy {accuracy:.1%}"
            bar.update(task, completed=status.progress, description=text)
            if not console.is_terminal and int(status.progress * LOG_LINES) > logged:
                logged = int(status.progress * LOG_LINES)
                console.print(f"{status.progress:4.0%} {text}")

        yield show


def held_out_lines(supernet: Supernet, dataset: Dataset) -> Iterator[str]:
    """How the largest network of each family does on images that it did not train on."""
    scorer = Scorer(supernet, dataset)
    listed = [family.candidates(supernet) for family in families.FAMILIES]
    for architecture in [supernet.space.largest(), *(candidates[-1] for candidates in listed if candidates)]:
        yield f"\nThe largest {families.family_of(architecture).name} network, {architecture}:"
        accuracy, *details = scorer.confusion(architecture).lines(supernet.labels)
        yield accuracy + dataset.doubt("held_out")
        yield from details
