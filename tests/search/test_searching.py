import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from bitfleet.device_profiles import Budget, estimate_cost, load_profile
from bitfleet.device_profiles.random_networks import random_network
from bitfleet.errors import BitfleetError
from bitfleet.families.pretrained import graph_of_any_size
from bitfleet.model import SearchSpace, random_supernet
from bitfleet.model.model_file import encode_model
from bitfleet.model.supernet import Pretrained
from bitfleet.runtime import Runtime
from bitfleet.search import Scorer, SearchSettings, search
from bitfleet.search.feasible import FeasibleSpace
from bitfleet.search.trial import Trial

SPACE = SearchSpace.for_input((28, 28, 1), 10)
PHONE = load_profile("pixel-1")


class KnownScores:
    """A scorer whose best architecture is known, and which counts what it is asked."""

    supernet = random_supernet(SPACE)

    def __init__(self, score, full_score=None, seed=0):
        self._score, self.full_score, self.seed = score, full_score or score, seed
        self.asked = Counter()

    def score(self, architecture, runs):
        self.asked[architecture] += 1
        return self._score(architecture)

    def trial(self, architecture, method, camera=None):
        score = self.full_score(architecture)
        return SimpleNamespace(clean=score, shifted=score, noise_against=lambda other: 0)

    def deployable(self, architecture):
        return self.supernet.extract(architecture)


def likeness(architecture):
    wanted = SPACE.parse("64-64k1g2-64k3-128k3g2s2-128k1-192k3g2-192k3s2-256k1g2")
    return 0.8 + 0.015 * sum(a == b for a, b in zip(architecture.blocks, wanted.blocks, strict=False))


class NoisyTrials(KnownScores):
    """Trials of 240 images, on which an architecture is right as often as `full_score` says."""

    def trial(self, architecture, method, camera=None):
        rng = np.random.default_rng([self.seed, architecture.flops, architecture.parameters])
        clean, shifted = rng.random((2, 240)) < self.full_score(architecture)
        return Trial(np.zeros(240, np.int64), (~clean).astype(np.int64), shifted.astype(float))


def test_noise_does_not_cost_a_roomy_device_the_best_network():
    def truth(architecture):
        return 0.82 if architecture == SPACE.largest() else 0.8

    results = [
        search(NoisyTrials(truth, seed=seed), PHONE, settings=SearchSettings(12)) for seed in range(12)
    ]
    assert all(result.model.architecture == SPACE.largest() for result in results)
    assert sum("beyond noise" in result.reason for result in results) >= 3  # luck alone would have misled


def test_a_clear_lead_beats_the_largest():
    scorer = NoisyTrials(lambda a: 0.95 if a == SPACE.smallest() else 0.8)
    assert search(scorer, PHONE, settings=SearchSettings(12)).model.architecture == SPACE.smallest()


def chosen_among_both_families(accuracy, **settings):
    """`accuracy` takes an architecture's text."""
    graph = graph_of_any_size(random_network("mobilenet-v2", 32, 10, np.random.default_rng(0), scale=0.3))
    scorer = NoisyTrials(lambda architecture: accuracy(str(architecture)))
    scorer.supernet = replace(scorer.supernet, pretrained=(Pretrained("net", graph, (32, 64, 96)),))
    scorer.deployable = lambda architecture: SimpleNamespace(architecture=architecture)
    result = search(scorer, load_profile("raspberry-pi-5"), settings=SearchSettings(8, **settings))
    return str(result.model.architecture)


def test_a_tie_goes_to_the_network_that_does_best_at_a_new_site():
    assert chosen_among_both_families(lambda _: 1.0) == "net@96"
    assert chosen_among_both_families(lambda name: 0.89 if "@" in name else 0.9) == "net@96"


def test_float_wins_only_where_int8_clearly_loses():
    assert chosen_among_both_families(lambda name: {"net-float@96": 0.91}.get(name, 0.9)) == "net@96"
    assert chosen_among_both_families(lambda name: {"net-float@96": 0.9}.get(name, 0.6)) == "net-float@96"


def test_a_clear_lead_or_a_high_price_on_cost_is_no_tie():
    assert "@" not in chosen_among_both_families(lambda name: 0.7 if "@" in name else 0.9)
    assert chosen_among_both_families(lambda name: {"net@32": 0.99, "net@64": 0.8}.get(name, 0.6)) == "net@32"
    assert chosen_among_both_families(lambda _: 1.0, beta=100) != "net@96"


def test_a_trial_weighs_unbalanced_classes_equally():
    labels = np.repeat([0, 1], [90, 10])
    always_the_majority = Trial(labels, np.zeros(100, np.int64), (labels == 0).astype(float))
    assert always_the_majority.clean == always_the_majority.shifted == pytest.approx(0.5)


def test_the_tree_beats_random_draws_at_equal_evaluations():
    margins = []
    for seed in range(3):
        result = search(
            KnownScores(likeness, seed=seed), PHONE, settings=SearchSettings(300, beta=0, warm_start=False)
        )
        rng, anything = random.Random(seed), FeasibleSpace(SPACE, lambda _: True, SPACE.smallest())
        margins.append(result.accuracy - max(likeness(anything.complete((), rng)) for _ in result.candidates))
    assert min(margins) > 0


@pytest.mark.parametrize("best", [SPACE.largest(), SPACE.smallest()])
def test_both_ends_of_the_space_are_always_tried(best):
    result = search(
        KnownScores(lambda a: 0.9 if a == best else 0.87), PHONE, settings=SearchSettings(5, beta=0)
    )
    assert result.model.architecture == best


def test_reward_charges_the_largest_share_of_any_limit():
    budget = Budget(parameters=400_000, flops=30_000_000)
    result = search(KnownScores(likeness), PHONE, budget, settings=SearchSettings(40, alpha=2, beta=0.1))
    for architecture, accuracy, _, reward, _ in result.candidates:
        share = max(architecture.parameters / 400_000, architecture.flops / 30_000_000)
        assert share <= 1
        assert reward == pytest.approx(2 * accuracy - 0.1 * share)
    assert result.finalists[0].reward == max(candidate.reward for candidate in result.candidates)


def test_a_lucky_quick_score_does_not_win():
    scorer = KnownScores(lambda a: random.Random(str(a)).random(), full_score=lambda a: a.flops / 1e9)
    result = search(scorer, PHONE, settings=SearchSettings(50, beta=0, warm_start=False))
    leaders = [candidate.architecture for candidate in result.candidates[:8]]
    assert result.model.architecture == max(leaders, key=lambda a: a.flops) != leaders[0]


def test_most_visited_follows_the_counts_and_the_frontier_is_undominated():
    scorer = KnownScores(likeness)
    result = search(scorer, PHONE, settings=SearchSettings(300))
    counts = [scorer.asked[architecture] for architecture in result.most_visited]
    assert counts == sorted(scorer.asked.values(), reverse=True)
    assert sum(counts) == 300 and counts[0] > 1
    points = {(c.cost.worst_latency_ms, c.accuracy) for c in result.candidates}
    undominated = [p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)]
    assert [(c.cost.worst_latency_ms, c.accuracy) for c in result.frontier] == sorted(undominated)


@pytest.mark.parametrize("constrained", [True, False])
def test_the_width_constraint_can_be_switched_off(constrained):
    result = search(KnownScores(likeness), PHONE, settings=SearchSettings(40, width_constraint=constrained))
    widths = [[shape[2] for shape in c.architecture.norm_shapes] for c in result.candidates]
    assert all(row == sorted(row) for row in widths) == constrained


def test_a_budget_that_one_subnet_just_meets_gives_that_subnet():
    result = search(
        KnownScores(likeness), PHONE, Budget(flops=SPACE.smallest().flops), settings=SearchSettings(20)
    )
    assert result.most_visited == [SPACE.smallest()]


@pytest.mark.parametrize("method", ["source", "prior-norm", "tent", "lora", "ebar"])
def test_the_real_runtime_fits_the_budget_with_its_method(small_supernet, noise_dataset, method):
    board = load_profile("stm32h747")
    least = estimate_cost(small_supernet.space.smallest(), board, method, Budget(ram_bytes=1)).ram_bytes
    budget = Budget(ram_bytes=int(least * 1.3))
    result = search(Scorer(small_supernet, noise_dataset(12)), board, budget, method, SearchSettings(10))
    runtime = Runtime(result.model, method, ram_budget=result.cost.memory.arena_bytes, kernels="scalar")
    assert (
        runtime.memory.total_bytes
        == result.cost.memory.arena_bytes
        < result.cost.ram_bytes
        <= budget.ram_bytes
    )


def test_a_shared_scorer_gives_what_a_fresh_one_does(small_supernet, noise_dataset):
    dataset, settings = noise_dataset(30), SearchSettings(15, finalists=3)
    shared = Scorer(small_supernet, dataset, seed=1)
    search(shared, load_profile("stm32h747"), settings=settings)
    again, fresh = (search(s, PHONE, settings=settings) for s in (shared, Scorer(small_supernet, dataset, 1)))
    assert [c[:2] for c in again.candidates] == [c[:2] for c in fresh.candidates]
    assert encode_model(again.model) == encode_model(fresh.model)


@pytest.mark.parametrize(
    "wrong", [{"simulations": 0}, {"runs": -1}, {"finalists": 10**9}, {"beta": float("nan")}, {"alpha": -1}]
)
def test_senseless_settings_are_named(wrong):
    with pytest.raises(BitfleetError, match=next(iter(wrong))):
        SearchSettings(**wrong)
