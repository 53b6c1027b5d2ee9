"""Rewards (Elastic Edge, Eq. 2), and choosing the winner among finalists without being misled by noise."""

from collections.abc import Iterable
from typing import NamedTuple

from bitfleet.data import Shape
from bitfleet.device_profiles import Cost
from bitfleet.families import AnyArchitecture
from bitfleet.model import Architecture
from bitfleet.search.meter import Meter
from bitfleet.search.scorer import Scorer
from bitfleet.search.settings import SearchSettings
from bitfleet.search.trial import Trial

CLEAR_LEAD = 2.0  # standard errors
SITE_MARGIN = 0.01  # of accuracy; as much as a whole budget costs by default, so that cost breaks no tie
LIKE_PROSPECTS = 0.9  # a network with and without its last wide layer are as good at a new site


def prospects(architecture: AnyArchitecture) -> int:
    """Orders pretrained networks as a new site does: more pixels help more than more work a pixel."""
    height, width, _ = architecture.input_shape
    return height * width * architecture.flops


class Candidate(NamedTuple):
    architecture: AnyArchitecture
    accuracy: float  # on clean held-out images, 0..1
    cost: Cost
    reward: float
    shifted: float | None = None  # a finalist's accuracy on shifted images


class Judge:
    """The reward on one device, where cost is the largest share used of any limit."""

    def __init__(
        self, scorer: Scorer, meter: Meter, settings: SearchSettings, camera: Shape | None = None
    ) -> None:
        self._scorer, self._meter, self._settings, self._camera = scorer, meter, settings, camera

    def quick(self, architecture: Architecture) -> Candidate:
        accuracy = self._scorer.score(architecture, self._settings.runs)
        return self._candidate(architecture, accuracy, accuracy)

    def trial(self, architecture: AnyArchitecture) -> Trial:
        return self._scorer.trial(architecture, self._meter.method, self._camera)

    def full(self, architecture: AnyArchitecture) -> Candidate:
        """Clean and shifted images count alike in a finalist's reward."""
        trial = self.trial(architecture)
        merit = (trial.clean + trial.shifted) / 2
        return self._candidate(architecture, trial.clean, merit)._replace(shifted=trial.shifted)

    def ranked(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Ties, which are common with few images, go to the cheaper network."""
        return sorted(candidates, key=lambda c: (-c.reward, c.cost.worst_latency_ms, str(c.architecture)))

    def winner(self, finalists: list[Candidate], largest: Architecture) -> Candidate:
        """Held-out images cannot show how a network does at a new site, so what is known of that breaks ties.

        Pretrained networks come first, by their `prospects`, and int8 before float. Among binary subnets the
        `largest` is expected to be the most accurate, and a narrow lead over it is mostly luck.
        """
        subnets = [c for c in finalists if isinstance(c.architecture, Architecture)]
        tied = [
            c
            for c in finalists
            if c not in subnets and not any(self._leads(other, c, SITE_MARGIN) for other in finalists)
        ]
        if tied:
            best = max(prospects(c.architecture) for c in tied)
            alike = self.ranked(c for c in tied if prospects(c.architecture) >= LIKE_PROSPECTS * best)
            return next((c for c in alike if getattr(c.architecture, "int8", None)), alike[0])
        favourites = [c for c in subnets if c.architecture == largest]
        return self.ranked(c for c in subnets if all(c is f or self._leads(c, f) for f in favourites))[0]

    def _leads(self, first: Candidate, second: Candidate, margin: float = 0) -> bool:
        noise = self.trial(first.architecture).noise_against(self.trial(second.architecture))
        return first.reward - second.reward > self._settings.alpha * (CLEAR_LEAD * noise + margin)

    def _candidate(self, architecture: AnyArchitecture, accuracy: float, merit: float) -> Candidate:
        share = max(self._meter.shares(architecture).values(), default=0.0)
        reward = self._settings.alpha * merit - self._settings.beta * share
        return Candidate(architecture, accuracy, self._meter.cost(architecture), reward)
