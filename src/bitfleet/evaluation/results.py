"""What an evaluation found."""

import json
from dataclasses import dataclass, field, fields
from statistics import fmean
from typing import Any

from bitfleet.data import CLEAN
from bitfleet.data.accuracy import UNBALANCED_RATIO, Share
from bitfleet.evaluation.tally import Breakdown
from bitfleet.evaluation.thresholds import THRESHOLDS

FORMAT_VERSION = 1
CORRUPTED = "corrupted"


@dataclass(frozen=True)
class MethodResult:
    method: str
    engine: str  # native, onnxruntime or torch
    settings: dict[str, Any]
    accuracy: dict[str, float] = field(default_factory=dict)  # by column, 0..1
    frames: dict[str, int] = field(default_factory=dict)  # scored, by column
    memory_bytes: int | None = None
    milliseconds_per_frame: float | None = None
    error: str | None = None  # why the method could not run on this model
    # The share of frames that it recognised: of clean and corrupted objects, and of idle and unknown frames.
    recognised: dict[str, float] = field(default_factory=dict)
    breakdowns: dict[str, Breakdown] = field(default_factory=dict, compare=False, repr=False)  # by condition

    @property
    def mean_accuracy(self) -> float | None:
        """Over the columns, leaving `clean` out as the papers do, unless it is the only one."""
        shifted = [value for column, value in self.accuracy.items() if column != CLEAN]
        return fmean(shifted) if shifted else self.accuracy.get(CLEAN)

    @property
    def breakdown(self) -> Breakdown | None:
        """Of the frames that the mean covers."""
        return self.breakdowns.get(CORRUPTED) or self.breakdowns.get(CLEAN)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The mean's 95% interval, from the number of different images."""
        if self.breakdown is None or self.mean_accuracy is None:
            return None
        return Share(self.mean_accuracy, int(self.breakdown.images.sum())).interval

    @property
    def balanced_accuracy(self) -> float | None:
        return self.breakdown.confusion.balanced_accuracy.value if self.breakdown else None

    @property
    def recall(self) -> dict[str, float]:
        if (breakdown := self.breakdown) is None:
            return {}
        return {breakdown.names[label]: share.value for label, share in breakdown.recalls.items()}

    @property
    def threshold_trades(self) -> dict[str, Any] | None:
        if (breakdown := self.breakdown) is None:
            return None
        return {
            "thresholds": THRESHOLDS,
            "classes": {name: trade._asdict() for name, trade in breakdown.trades.items()},
            "any_class": breakdown.object_trade and breakdown.object_trade._asdict(),
        }


@dataclass(frozen=True)
class Results:
    model: str
    data: str
    data_origin: str  # released, regenerated or clean
    generator_version: int | None
    protocol: dict[str, Any]
    notes: tuple[str, ...]
    columns: tuple[str, ...]
    methods: tuple[MethodResult, ...]
    classes_matched_by: str = "name"  # or position, or guess
    seen_in_training: tuple[str, ...] = ()  # corruptions of kinds that its augmentation had
    near_copies: str = ""  # words for the title, if they flatter the figures

    @property
    def breakdown(self) -> Breakdown | None:
        """Any method's, for what all share: the classes of the scored frames."""
        return next((result.breakdown for result in self.methods if result.breakdown), None)

    @property
    def majority_baseline(self) -> float | None:
        return self.breakdown.confusion.majority_baseline if self.breakdown else None

    @property
    def is_unbalanced(self) -> bool:
        if self.breakdown is None:
            return False
        sizes = self.breakdown.confusion.sizes
        return bool(sizes.max() > UNBALANCED_RATIO * sizes[sizes > 0].min())

    @property
    def title(self) -> str:
        doubt = ", if the guessed order of its classes is right" if self.classes_matched_by == "guess" else ""
        return f"Accuracy in % of {self.model} on {self.data}{doubt}{self.near_copies}."

    def to_json(self) -> str:
        derived = "mean_accuracy", "interval", "balanced_accuracy", "recall", "threshold_trades"
        keys = [*(each.name for each in fields(MethodResult) if each.name != "breakdowns"), *derived]
        methods = [{key: getattr(result, key) for key in keys} for result in self.methods]
        record = {**vars(self), "methods": methods, "majority_baseline": self.majority_baseline}
        return json.dumps({"version": FORMAT_VERSION, **record}, indent=2) + "\n"
