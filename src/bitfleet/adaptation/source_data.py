"""What a method may know of the training distribution before the stream begins."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bitfleet.adaptation.images import Images, as_batch
from bitfleet.adaptation.network import Network, Output
from bitfleet.errors import BitfleetError

Batches = Iterable[tuple[Images, Any]]


class ClassTables(NamedTuple):
    """Each class's mean and mean square of the BatchNorm inputs, as [classes, channels].

    Channels are laid out as in `Network.mean`; the tables may cover only its first layers.
    """

    mean: Tensor
    square: Tensor


class SourceData:
    """Labelled batches, or what was computed from them in advance, or neither."""

    def __init__(
        self,
        network: Network,
        batches: Batches | None = None,
        tables: ClassTables | None = None,
        adapter: tuple[Tensor, Tensor] | None = None,
        early_norms: int | None = None,
    ) -> None:
        self._network = network
        self._batches = list(batches) if isinstance(batches, Iterator) else batches
        self._tables = tables
        self.early_norms = early_norms or (len(network.spans) + 1) // 2  # those that prior-norm adapts
        self.adapter = adapter  # down [rank, features] and up [classes, rank], already warmed up

    @property
    def has_batches(self) -> bool:
        return self._batches is not None

    @property
    def has_tables(self) -> bool:
        return self.has_batches or self._tables is not None

    @torch.no_grad()
    def class_tables(self) -> ClassTables:
        if self._tables is None:
            self._tables = self._measure_tables()
        return self._tables

    @torch.no_grad()
    def outputs(self) -> tuple[Output, Tensor]:
        """The unadapted network's output on every source image, and the labels."""
        parts = []
        for images, labels in self._checked_batches():
            output = self._network(images)
            _check_labels(labels, output)
            parts.append((*output, labels))
        logits, features, labels = (torch.cat(column) for column in zip(*parts, strict=True))
        return Output(logits, features), labels

    def _measure_tables(self) -> ClassTables:
        network = self._network
        sums: dict[int, Tensor] = {}
        counts: dict[int, int] = {}
        for images, labels in self._checked_batches():
            for label in labels.unique().tolist():
                members = images[labels == label]
                output = network(members, observe=True)
                moments = torch.stack([network.observed_mean, network.observed_square])
                sums[label] = len(members) * moments + sums.get(label, 0)
                counts[label] = len(members) + counts.get(label, 0)
            _check_labels(labels, output)
        # A class without examples is given the overall moments.
        overall = torch.stack(list(sums.values())).sum(0) / sum(counts.values())
        rows = [
            sums[label] / counts[label] if label in sums else overall
            for label in range(output.logits.shape[1])
        ]
        return ClassTables(*torch.stack(rows, dim=1))

    def _checked_batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        empty = True
        for batch in self._batches or ():
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise BitfleetError("source must be a sequence of (images, labels) batches")
            images = as_batch(batch[0], self._network.device)
            labels = torch.asarray(batch[1], device=images.device, copy=True).long().reshape(-1)
            if len(labels) != len(images):
                raise BitfleetError(f"a source batch has {len(images)} images but {len(labels)} labels")
            empty = False
            yield images, labels
        if empty:
            raise BitfleetError("source holds no batches")


def _check_labels(labels: Tensor, output: Output) -> None:
    classes = output.logits.shape[1]
    if labels.min() < 0 or labels.max() >= classes:
        raise BitfleetError(f"source labels must lie in 0..{classes - 1}, as the model's classes do")
