"""The whole fleet's status: its devices, and for each model that they run, its conditions and answers."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from bitfleet.fleet.conditions import distance_from_source, group_conditions, is_shifted
from bitfleet.fleet.inbox import Inbox, LeftOut
from bitfleet.fleet.status.verdicts import (
    DEFAULT_LEAST_ACCURACY,
    DeviceStatus,
    Verdict,
    class_name,
    device_status,
)
from bitfleet.model.report_file import Report

DAY = 86400


class KnownModel(NamedTuple):
    file: str | None = None
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class GroupStatus:
    """Drifted devices whose images differ from the source's in the same way."""

    devices: list[str]
    distance: float


@dataclass(frozen=True)
class ModelStatus:
    fingerprint: str
    file: str | None
    devices: list[str]
    groups: list[GroupStatus]
    predicted: dict[str, float]  # each class's share, with one vote for each device; the commonest first


@dataclass(frozen=True)
class FleetStatus:
    models: list[ModelStatus]  # the commonest first
    devices: list[DeviceStatus]  # the lowest accuracy first
    left_out: list[LeftOut]

    def with_verdict(self, *verdicts: Verdict) -> list[DeviceStatus]:
        return [device for device in self.devices if device.verdict in verdicts]

    @property
    def accuracies(self) -> list[float]:
        return [device.accuracy for device in self.devices if device.accuracy is not None]

    @property
    def accuracy(self) -> float | None:
        """The devices' mean, if each has a figure: those without are often the worst."""
        return fmean(self.accuracies) if len(self.accuracies) == len(self.devices) else None

    def as_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "models": [vars(model) | {"groups": list(map(vars, model.groups))} for model in self.models],
            "devices": list(map(vars, self.devices)),
            "left_out": [entry._asdict() for entry in self.left_out],
        }


def fleet_status(
    inbox: Inbox,
    known: Mapping[int, KnownModel] | None = None,
    least_accuracy: float = DEFAULT_LEAST_ACCURACY,
) -> FleetStatus:
    """The classes of a model whose fingerprint is not in `known` are numbered."""
    models: dict[int, KnownModel] = defaultdict(KnownModel, known or {})
    now = min(max(inbox.times), time.time())  # one clock that runs ahead must not silence the others
    by_model: dict[int, list[tuple[Report, DeviceStatus]]] = defaultdict(list)
    for report, written in zip(inbox.reports, inbox.times, strict=True):
        status = device_status(
            report, models[report.fingerprint].labels, least_accuracy, (now - written) / DAY
        )
        by_model[report.fingerprint].append((report, status))
    commonest = sorted(by_model, key=lambda fingerprint: -len(by_model[fingerprint]))
    return FleetStatus(
        [_model_status(by_model[fingerprint], models[fingerprint]) for fingerprint in commonest],
        sorted((status for own in by_model.values() for _, status in own), key=lambda d: d.accuracy or 0),
        inbox.left_out,
    )


def _model_status(devices: list[tuple[Report, DeviceStatus]], model: KnownModel) -> ModelStatus:
    drifted = [report for report, status in devices if status.verdict == "drifted"]
    groups = [
        GroupStatus([drifted[at].device for at in members], distance_from_source(group))
        for group in group_conditions(drifted)
        if (members := sorted({member.device for member in group.members if is_shifted(member.condition)}))
    ]
    predicted = _predicted((report for report, _ in devices), model.labels)
    return ModelStatus(devices[0][1].model, model.file, [d.name for _, d in devices], groups, predicted)


def _predicted(reports: Iterable[Report], labels: Sequence[str]) -> dict[str, float]:
    votes: Counter[int] = Counter()
    for report in reports:
        total = max(sum(report.predicted.values()), 1)
        votes.update({label: count / total for label, count in report.predicted.items()})
    whole = votes.total() or 1
    return {class_name(label, labels): share / whole for label, share in votes.most_common()}
