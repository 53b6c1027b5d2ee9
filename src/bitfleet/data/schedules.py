"""Which domain, that is which corruption at which severity, holds at each frame of a stream."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from bitfleet.data.corruptions import CLEAN, check_severity, corrupt, corruption_name
from bitfleet.errors import BitfleetError

DRIFT_STEP = 0.25  # of severity


@dataclass(frozen=True)
class Domain:
    """Corruptions applied one after another, each as (name, severity). None at all is clean."""

    steps: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, name: str, severity: float = 5) -> "Domain":
        return cls().then(name, severity)

    def then(self, name: str, severity: float) -> "Domain":
        name = corruption_name(name)
        check_severity(severity)
        if name == CLEAN or severity == 0:
            return self
        return Domain((*self.steps, (name, float(severity))))

    @property
    def name(self) -> str:
        """Such as `clean`, `fog 5` or `fog 3.25 + snow 1.75`."""
        return " + ".join(f"{name} {severity:g}" for name, severity in self.steps) or CLEAN

    @property
    def corruption(self) -> str:
        """The strongest corruption's name, by which a drift's many domains can be grouped."""
        return max(self.steps, key=lambda step: step[1], default=(CLEAN, 0))[0]

    def apply(self, images: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        for name, severity in self.steps:
            images = corrupt(images, name, severity, seeds)
        return images


@dataclass(frozen=True)
class Span:
    """The frames from `start` up to `stop` belong to `Schedule.domains[domain]`."""

    start: int
    stop: int
    domain: int


class Schedule:
    """Periods of (domain, frames) that follow one another, and start again after the last."""

    def __init__(self, periods: Iterable[tuple[Domain, int]]) -> None:
        self.periods = tuple((domain, int(frames)) for domain, frames in periods if frames > 0)
        if not self.periods:
            raise BitfleetError("A schedule needs at least one period of one frame or more.")
        self.domains = tuple(dict.fromkeys(domain for domain, _ in self.periods))
        number_of = {domain: number for number, domain in enumerate(self.domains)}
        self._numbers = np.array([number_of[domain] for domain, _ in self.periods])
        self._stops = np.cumsum([frames for _, frames in self.periods])

    @classmethod
    def sequence(cls, corruptions: Sequence[str], severity: float, frames: int) -> "Schedule":
        """The corruptions in turn, sharing `frames` equally."""
        return cls.evenly([Domain.of(name, severity) for name in corruptions], frames)

    @classmethod
    def drift(cls, corruptions: Sequence[str], severity: float, frames: int) -> "Schedule":
        """Each corruption fades into the next, and the last into the first, within `frames`.

        A single corruption rises from clean to `severity` and falls again.
        """
        check_severity(severity)
        names = [CLEAN, *corruptions] if len(corruptions) == 1 else list(corruptions)
        steps = max(1, round(severity / DRIFT_STEP))
        domains = [
            Domain.of(fading, severity * (steps - step) / steps).then(rising, severity * step / steps)
            for fading, rising in zip(names, names[1:] + names[:1], strict=True)
            for step in range(steps)
        ]
        return cls.evenly(domains, frames)

    @classmethod
    def evenly(cls, domains: Sequence[Domain], frames: int) -> "Schedule":
        count = len(domains)
        return cls(
            (domain, (number + 1) * frames // count - number * frames // count)
            for number, domain in enumerate(domains)
        )

    @property
    def cycle_frames(self) -> int:
        return int(self._stops[-1])

    def domains_at(self, frames: np.ndarray) -> np.ndarray:
        """For each frame number, its index into `domains`."""
        return self._numbers[np.searchsorted(self._stops, frames % self.cycle_frames, "right")]

    def spans(self, frames: int) -> Iterator[Span]:
        """The periods as they fall in a stream of `frames`, without generating any image."""
        start = 0
        for number, (_, length) in cycle(zip(self._numbers.tolist(), self.periods, strict=True)):
            if start >= frames:
                return
            yield Span(start, min(start + length, frames), number)
            start += length
