"""Sums up device entries one at a time, so that a large group takes no more memory than a small one."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean, median_low

import numpy as np

from bitfleet.simulator.classes import ClassTotals
from bitfleet.simulator.group import Group
from bitfleet.simulator.tally import DECIMALS, Record

COUNTS = ("deadline_misses", "frames_answered", "frames_dropped", "frames_lost", "reboots")
COUNTS_OF_ANSWERS = ("frames_scored", "frames_helped", "frames_hurt")
MEANS = ("accuracy", "source_accuracy", "changed_predictions", "energy_joules", "untaught_accuracy")
NO_MEMORY: Record = {"total_bytes": None}
WORST_DEVICES = 5
_TOLD_OF_THE_WORST = ("name", "group", "missed", "accuracy", "source_accuracy", "worst_moment")


def lowest_point(device: Record) -> float:
    """The accuracy in a device's worst moment or, without labels, the share of its frames answered."""
    moment = device["worst_moment"]
    return 1 - moment["unanswered"] if moment["accuracy"] is None else moment["accuracy"]


def worst_of(devices: Iterable[Record]) -> list[Record]:
    """The least accurate, and after them those without labels that left the most frames unanswered."""
    ranked = sorted(devices, key=lambda d: (d["accuracy"] is None, d["accuracy"] or 0, lowest_point(d)))
    return ranked[:WORST_DEVICES]


class Totals:
    def __init__(self, group: Group, devices: Iterable[Record] = ()) -> None:
        self._classes = ClassTotals(group)
        self._missed: Counter[str] = Counter()
        self._counts = dict.fromkeys((*COUNTS, *COUNTS_OF_ANSWERS, "devices_missing_budget"), 0)
        self._values: dict[str, list[float]] = {key: [] for key in (*MEANS, "slowdown", "p50", "p99", "max")}
        self._timeline, self._recognised = _Means(), _Means()
        self._domains: dict[str, _Means] = defaultdict(_Means)
        self._lowest: np.ndarray | None = None
        self._highest: np.ndarray | None = None
        self._finished = 0
        self._memory = NO_MEMORY
        self._first_error: Record | None = None
        self._worst: list[Record] = []
        self._lowest_point: Record | None = None
        for device in devices:
            self.add(device)

    def add(self, device: Record) -> None:
        self._missed.update(device["missed"])
        self._counts["devices_missing_budget"] += bool(device["missed"])
        if device["error"]:
            self._first_error = self._first_error or {"device": device["name"], "message": device["error"]}
            return
        self._finished += 1
        self._classes.add(device)
        for key in (*COUNTS, *COUNTS_OF_ANSWERS):
            self._counts[key] += device[key]
        for key, values in self._values.items():
            if (value := device.get(key, device["latency_ms"].get(key))) is not None:
                values.append(value)
        self._timeline.add(device["timeline"])
        self._recognised.add(device["recognised"])
        for name, shares in device["domains"].items():
            self._domains[name].add(shares)
        if "accuracy" in device["timeline"]:
            shares = np.array(device["timeline"]["accuracy"], dtype=float)
            self._lowest = np.fmin(shares, shares if self._lowest is None else self._lowest)
            self._highest = np.fmax(shares, shares if self._highest is None else self._highest)
        if device["memory"]["total_bytes"] > (self._memory["total_bytes"] or 0):
            self._memory = device["memory"]
        if device["worst_moment"]:
            told = {key: device[key] for key in _TOLD_OF_THE_WORST}
            self._worst = worst_of([*self._worst, told])
            self._lowest_point = min(self._lowest_point or told, told, key=lowest_point)

    def figures(self) -> Record:
        """Over the devices that finished. p50 is the median device's; p99 and the like are the worst's."""
        values = self._values
        return {
            "missed": dict(self._missed),
            "devices_finished": self._finished,
            **{key: round(fmean(values[key]), DECIMALS) if values[key] else None for key in MEANS},
            "accuracy_range": [min(values["accuracy"]), max(values["accuracy"])]
            if values["accuracy"]
            else None,
            **self._classes.figures(),
            "latency_ms": {
                key: pick(values[key]) if values[key] else None
                for key, pick in (("p50", median_low), ("p99", max), ("max", max))
            },
            "slowdown": max(values["slowdown"], default=None),
            "memory": self._memory,
        }

    def summary(self) -> Record:
        extremes = {"lowest": self._lowest, "highest": self._highest}
        return self.figures() | {
            "first_error": self._first_error,
            **self._counts,
            "recognised": self._recognised.means(),
            "timeline": self._timeline.means(),
            "timeline_range": {
                key: _as_json(shares) for key, shares in extremes.items() if shares is not None
            },
            "domains": {name: means.means() for name, means in self._domains.items()},
            "worst_devices": self._worst,
            "device_with_worst_moment": self._lowest_point,
        }


class _Means:
    """Of named shares, or lists of shares, leaving out those that are None."""

    def __init__(self) -> None:
        self._sums: dict[str, np.ndarray] = {}

    def add(self, named: Record) -> None:
        for name, shares in named.items():
            array = np.array(shares, dtype=float)
            self._sums[name] = self._sums.get(name, 0) + np.array([np.nan_to_num(array), ~np.isnan(array)])

    def means(self) -> Record:
        with np.errstate(invalid="ignore"):
            return {name: _as_json(total / count) for name, (total, count) in self._sums.items()}


def _as_json(shares: np.ndarray) -> object:
    return np.where(np.isnan(shares), np.array(None), shares.round(4)).tolist()
