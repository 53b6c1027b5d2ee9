"""Grouping the conditions of many devices by how their moments differ from the source's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitfleet.model.network import Floats
from bitfleet.model.report_file import Condition, Report

# Distances are root mean squares over the shifts and stretches of all channels.
DRIFT = 0.15  # from the source, beyond chance, as a share of a condition's `spread`
FRAME_NOISE = 1.6  # the mean of n frames seldom strays by more spreads than this over the root of n
REMEMBERED_FRAMES = 500  # by a device's running averages
SIMILAR = 0.35  # conditions belong together within this share of their distance from the source
LEAST_RECOGNISED = 0.25  # a condition under which less is recognised is a background, or unknown things
MOST_GROUPS = 40

_SKETCH_SIZE = 256  # a random projection keeps distances, and makes a large fleet quick to compare
_MOST_CANDIDATES = 256
_MOST_AVERAGED = 512


@dataclass(frozen=True, eq=False)
class Member:
    device: int  # a position among the reports
    condition: Condition
    share: float  # of that device's recognised frames


@dataclass(frozen=True, eq=False)
class ConditionGroup:
    members: list[Member]
    share: float  # of the fleet. Each device has one vote, however many frames it claims
    shift: Floats
    stretch: Floats

    @property
    def devices(self) -> list[int]:
        return sorted({member.device for member in self.members})


def distance_from_source(condition: Condition | ConditionGroup) -> float:
    squares = condition.shift @ condition.shift + condition.stretch @ condition.stretch
    return float(np.sqrt(squares / (2 * len(condition.shift))))


def is_shifted(condition: Condition) -> bool:
    """Whether it is further from the source than a sample of source images would be."""
    least = (DRIFT * condition.spread) ** 2 + _sampling_variance(condition)
    return distance_from_source(condition) ** 2 > least


def _sampling_variance(condition: Condition) -> float:
    return (FRAME_NOISE * condition.spread) ** 2 / min(condition.counts.distinct, REMEMBERED_FRAMES)


def object_conditions(report: Report) -> list[Condition]:
    """Those under which the device sees what the model knows."""
    return [
        condition
        for condition in report.conditions
        if condition.counts.distinct_recognised >= LEAST_RECOGNISED * condition.counts.distinct
    ]


def group_conditions(reports: Sequence[Report]) -> list[ConditionGroup]:
    """The largest group first. Conditions that fit none of the first `MOST_GROUPS` are in no group."""
    members = _members(reports)
    if not members:
        return []
    votes = np.array([member.share for member in members])
    points = _sketches(members)
    noise = np.array([_sampling_variance(member.condition) for member in members], np.float32)
    groups: list[ConditionGroup] = []
    left = np.arange(len(members))
    while len(left) and len(groups) < MOST_GROUPS:
        near = _densest(points[left], noise[left], votes[left])
        inside, left = left[near], left[~near]
        averaged = inside[:: -(-len(inside) // _MOST_AVERAGED)]
        mean = np.average([_moments(members[index]) for index in averaged], 0, votes[averaged])
        share = float(votes[inside].sum() / votes.sum())
        groups.append(
            ConditionGroup([members[i] for i in inside], share, *np.split(mean.astype(np.float32), 2))
        )
    return sorted(groups, key=lambda group: -group.share)


def _members(reports: Sequence[Report]) -> list[Member]:
    members = []
    for device, report in enumerate(reports):
        conditions = object_conditions(report)
        total = sum(condition.counts.distinct_recognised for condition in conditions)
        members += [Member(device, each, each.counts.distinct_recognised / total) for each in conditions]
    # Reports of one model hold the same channels, unless something other than bitfleet wrote one.
    widths = Counter(len(member.condition.shift) for member in members)
    width = max(widths, key=widths.__getitem__, default=0)
    return [member for member in members if len(member.condition.shift) == width]


def _moments(member: Member) -> Floats:
    return np.concatenate([member.condition.shift, member.condition.stretch])


def _sketches(members: Sequence[Member]) -> Floats:
    size = len(_moments(members[0]))
    projection = np.random.default_rng(0).standard_normal((size, _SKETCH_SIZE), np.float32)
    projection /= np.sqrt(size * _SKETCH_SIZE)
    chunks = (members[start : start + 1024] for start in range(0, len(members), 1024))
    return np.vstack([np.array([_moments(member) for member in chunk]) @ projection for chunk in chunks])


def _densest(points: Floats, noise: Floats, votes: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which points lie around the one whose neighbours have the most votes."""
    neighbours = _near(points[:: -(-len(points) // _MOST_CANDIDATES)], points, noise)
    first = neighbours[np.argmax(neighbours @ votes)]
    centre = np.average(points[first], 0, votes[first]).astype(np.float32)
    return first | _near(centre[None], points, noise)[0]


def _near(centres: Floats, points: Floats, noise: Floats) -> NDArray[np.bool_]:
    sizes = np.square(centres).sum(1, keepdims=True)
    squared = sizes - 2 * centres @ points.T + np.square(points).sum(1)
    return squared <= 2 * noise + SIMILAR**2 * sizes
