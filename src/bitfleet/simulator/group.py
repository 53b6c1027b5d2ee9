"""A group of devices, and what sets each one apart: its frames, its speed and its faults."""

import hashlib
import json
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bitfleet.data import CLEAN, CORRUPTIONS, UNLABELLED, Domain, Schedule, Split, Stream
from bitfleet.data.dataset import label_positions
from bitfleet.data.streams import DEFAULT_RUN_LENGTHS
from bitfleet.device_profiles import Budget, DeviceProfile
from bitfleet.simulator.clock import NS_PER_SECOND, Outages, Timing
from bitfleet.simulator.engines import is_torch_only
from bitfleet.simulator.fleet_file import MAX_LESSONS, GroupSettings
from bitfleet.simulator.stream_settings import DEFAULT_FRAMES

TRIAL_FRAMES = 2000


def digest(*parts: object) -> str:
    """A name for JSON values that is the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Group:
    """Devices are numbered from 1. One's draws depend on the seed, the group's name and that number alone."""

    settings: GroupSettings
    profile: DeviceProfile
    seed: int
    # Of the test images or the recording: how many show each of the model's classes, and how many none.
    class_sizes: Mapping[str, int]
    unlabelled: int = 0
    has_rounds: bool = False

    @property
    def name(self) -> str:
        return self.settings.name

    @cached_property
    def key(self) -> str:
        """Names all that a device's run depends on. Budgets of accuracy only judge it afterwards."""
        judging = {"accuracy", "recall"}
        settings = self.settings.model_dump(exclude={"budget": judging, "method": True, "profile": True})
        return digest(settings, self.profile.model_dump(), self.is_halved)

    @property
    def numbers(self) -> range:
        return range(1, self.settings.count + 1)

    @cached_property
    def budget(self) -> Budget:
        return self.profile.budget.tightened(self.settings.budget)

    @property
    def is_recorded(self) -> bool:
        return self.settings.stream.folder is not None

    @property
    def is_corrupted(self) -> bool:
        return any(domain.steps for domain in self.schedule.domains)

    @cached_property
    def is_halved(self) -> bool:
        """Whether it learns from half of its recording, and so is scored on the other half alone."""
        return (
            self.is_recorded
            and any(self.class_sizes.values())
            and (self.has_rounds or self.settings.teach > 0)
        )

    def cannot_be_taught(self, frames: int) -> str | None:
        """Why not so many `frames` of each class."""
        if is_torch_only(self.settings.method):
            return f"{self.settings.method} runs only in torch, which takes no lessons"
        if self.is_recorded and max(self.class_sizes.values()) < 2:
            return "needs at least two labelled frames of a class: one to teach, and one to score"
        if (lessons := frames * sum(map(bool, self.class_sizes.values()))) > MAX_LESSONS:
            return f"makes {lessons:,} lessons a device, over the limit of {MAX_LESSONS:,}"
        return None

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.class_sizes)

    @cached_property
    def labelled_images(self) -> int:
        return sum(map(self._scored_part, self.class_sizes.values()))

    @property
    def images(self) -> int:
        """That its streams draw on."""
        return self.labelled_images + self._scored_part(self.unlabelled)

    def _scored_part(self, count: int) -> int:
        return count - count // 2 if self.is_halved else count

    @cached_property
    def least_recall(self) -> dict[str, float]:
        """The budget's, by the model's names of the classes."""
        wanted, labels = self.settings.budget.recall, self.labels
        if not isinstance(wanted, dict):
            return {label: wanted for label in labels if self.class_sizes[label]} if wanted else {}
        positions = label_positions(list(wanted), labels, "the budget")
        return {labels[position]: least for position, least in zip(positions, wanted.values(), strict=True)}

    @cached_property
    def frames(self) -> int:
        stream = self.settings.stream
        whole_recording = math.ceil(self.images / stream.scene.object_share)
        return stream.frames or (whole_recording if self.is_recorded else DEFAULT_FRAMES)

    @property
    def scored_share(self) -> float:
        """Of the frames that have a label."""
        return self.settings.stream.scene.object_share * self.labelled_images / self.images

    @property
    def period_ms(self) -> float:
        return 1000 / self.settings.stream.fps

    @property
    def deadline_ms(self) -> float:
        """Without a latency budget, a frame is due before the next one arrives."""
        return self.budget.latency_ms or self.period_ms

    @cached_property
    def schedule(self) -> Schedule:
        return self._schedule(self.frames, (CLEAN,) if self.is_recorded else CORRUPTIONS)

    def independent_frames(self, scored: int) -> float:
        """What `scored` frames are worth as evidence: a still scene, or an image shown again, counts once."""
        stream = self.settings.stream
        repeats = stream.run_length or DEFAULT_RUN_LENGTHS["still"] if stream.order == "still" else 1
        corruptions = {domain.corruption for domain in self.schedule.domains}
        return min(scored / repeats, self.labelled_images * len(corruptions))

    def stream(self, number: int, images: Split, unknown: np.ndarray | None = None) -> Stream:
        """`images` are the test images or the recording, and `unknown` the photos of unknown objects."""
        order = self.settings.stream.played_order
        return self._stream(images, self.schedule, self.frames, order, self._seed("stream", number), unknown)

    def lesson_stream(self, number: int, images: Split) -> Stream:
        """A device's own `teach` frames of each class, spread over the group's conditions."""
        rng = np.random.default_rng(self._seed("lessons", number))
        classes = np.unique(images.labels[images.labels != UNLABELLED])
        rows = [rng.permutation(np.flatnonzero(images.labels == at))[: self.settings.teach] for at in classes]
        chosen = images[rng.permutation(np.concatenate(rows))]
        frames = min(self.frames, self.schedule.cycle_frames) * np.arange(len(chosen)) // len(chosen)
        schedule = Schedule((self.schedule.domains[at], 1) for at in self.schedule.domains_at(frames))
        return Stream(chosen, schedule, len(chosen), "recorded", self._seed("lessons", number))

    def trial_stream(self, images: Split, unknown: np.ndarray | None = None, clean: bool = False) -> Stream:
        """The group's conditions on `images`, squeezed into a short stream. A recording is never used."""
        order, frames = self.settings.stream.order, min(self.frames, TRIAL_FRAMES)
        schedule = Schedule([(Domain(), frames)]) if clean else self._schedule(frames, CORRUPTIONS)
        return self._stream(images, schedule, frames, order or "shuffled", self._seed("trial"), unknown)

    def _stream(
        self,
        images: Split,
        schedule: Schedule,
        frames: int,
        order: str,
        seed: int,
        unknown: np.ndarray | None,
    ) -> Stream:
        settings = self.settings.stream
        scene = replace(settings.scene, unknown_images=unknown)
        return Stream(images, schedule, frames, order, seed, settings.run_length, scene)

    def _schedule(self, frames: int, by_default: tuple[str, ...]) -> Schedule:
        settings, squeeze = self.settings.stream, frames / self.frames
        if settings.schedule:
            return Schedule(
                (
                    Domain.of(
                        period.corruption, settings.severity if period.severity is None else period.severity
                    ),
                    max(round(period.length(settings.fps) * squeeze), 1),
                )
                for period in settings.schedule
            )
        typed = settings.corruptions or by_default
        names = [name for entry in typed for name in (CORRUPTIONS if entry == "all" else [entry])]
        if settings.drift_seconds:
            cycle = max(round(settings.drift_seconds * settings.fps * squeeze), 1)
            return Schedule.drift(names, settings.severity, cycle)
        return Schedule.sequence(names, settings.severity, frames)

    def timing(self, number: int | None) -> Timing:
        """The pace of one unit, or with None that of a unit exactly as fast as the profile."""
        faults = self.settings.faults
        luck = 0.0 if number is None else 2 * self._chance("speed", number) - 1
        pace = _ns(1 / self.settings.stream.fps), self.settings.queue, 1 + luck * faults.speed_spread
        if heat := faults.throttling:
            return Timing(*pace, _ns(heat.cool_seconds), _ns(heat.hot_seconds), heat.slowdown)
        return Timing(*pace)

    def outages(self, number: int | None) -> Outages:
        if not (reboots := self.settings.faults.reboots):
            return Outages()
        every = _ns(reboots.every_seconds)
        return Outages(round(self._chance("reboot", number) * every), every, _ns(reboots.downtime_seconds))

    def is_online(self, number: int, round_number: int) -> bool:
        """Everyone is there for round 0, which installs the first model."""
        offline = self.settings.faults.offline
        return not (round_number and offline and self._chance("offline", number, round_number) < offline)

    def installed_round(self, number: int, round_number: int) -> int:
        """The round whose model a device holds after `round_number`."""
        return next(past for past in range(round_number, -1, -1) if self.is_online(number, past))

    def _seed(self, *purpose: object) -> int:
        return int(digest(self.seed, self.name, *purpose), 16) >> 1

    def _chance(self, *purpose: object) -> float:
        return random.Random(self._seed(*purpose)).random()


def _ns(seconds: float) -> int:
    return round(seconds * NS_PER_SECOND)
