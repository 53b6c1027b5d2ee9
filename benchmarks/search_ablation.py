"""What each part of the search gives: the tree, K, the width constraint and the finalists.

Usage: python benchmarks/search_ablation.py [--simulations T] [--seeds N] [--supernet NAME] [--data DATA]

Searches see held-out images only. Each winner is then scored once on the test images.
"""

import argparse
import random
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache
from statistics import fmean, stdev

from bitfleet.data import align_labels
from bitfleet.device_profiles import Budget, load_profile
from bitfleet.model import load_supernet
from bitfleet.search import Scorer, SearchSettings, search
from bitfleet.search.budget_check import fastest_fitting
from bitfleet.search.feasible import FeasibleSpace
from bitfleet.search.images import source_dataset
from bitfleet.search.judge import Judge
from bitfleet.search.meter import Meter
from bitfleet.search.scorer import accuracy
from bitfleet.search.warm_start import warm_start

PROFILE = load_profile("raspberry-pi-5")
FLOP_SHARES = (0.15, 0.5)  # of the largest subnet's
DEFAULT = "tree, K=3"
VARIANTS = {
    DEFAULT: {},
    "tree, K=1": {"runs": 1},
    "tree, K=5": {"runs": 5},
    "tree, no width constraint": {"width_constraint": False},
    "tree, no warm start": {"warm_start": False},
}


def random_search(scorer, meter, settings, evaluations):
    """The tree's own rollouts without the tree, with the same warm start and finalists."""
    space = scorer.supernet.space
    feasible = FeasibleSpace(space, meter.fits, fastest_fitting(space, meter))
    rng = random.Random(scorer.seed)
    drawn = dict.fromkeys(warm_start(space, meter.fits) if settings.warm_start else [])
    while len(drawn) < evaluations:
        drawn[feasible.complete((), rng)] = None
    judge = Judge(scorer, meter, settings)
    candidates = judge.ranked(map(judge.quick, drawn))
    return candidates, judge.ranked(judge.full(c.architecture) for c in candidates[: settings.finalists])


def searches(scorer, meter, settings):
    """Each variant's name, its candidates and its finalists."""
    for name, changes in VARIANTS.items():
        result = search(scorer, PROFILE, meter.budget, meter.method, replace(settings, **changes))
        yield name, result.candidates, result.finalists
        if name in (DEFAULT, "tree, no warm start"):
            drawn = random_search(scorer, meter, replace(settings, **changes), len(result.candidates))
            yield name.replace("tree", "random"), *drawn


def spread(values, sign=""):
    return f"{100 * fmean(values):{sign}.2f} ± {100 * stdev(values):.2f}"


def print_table(rows):
    print("| Search | Scored | MFLOPs | Test accuracy | Test reward | Against the first row | No finalists |")
    print("|---|---|---|---|---|---|---|")
    baseline = [run["reward"] for run in rows[DEFAULT]]
    for name, runs in rows.items():
        column = {key: [run[key] for run in runs] for key in runs[0]}
        gaps = [reward - base for reward, base in zip(column["reward"], baseline, strict=True)]
        print(
            f"| {name} | {fmean(column['scored']):.0f} | {fmean(column['flops']) / 1e6:.1f} "
            f"| {spread(column['accuracy'])} | {spread(column['reward'])} "
            f"| {'' if name == DEFAULT else spread(gaps, '+')} | {spread(column['quick_reward'])} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supernet", default="fashion-mnist")
    parser.add_argument("--data")
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=6)
    options = parser.parse_args()
    supernet = load_supernet(options.supernet)
    dataset = align_labels(source_dataset(supernet, options.data), supernet.labels)
    settings = SearchSettings(options.simulations)
    scorers = [Scorer(supernet, dataset, seed) for seed in range(options.seeds)]
    for scorer in scorers:
        scorer.trial = scorers[0].trial  # no seed affects it

    @cache
    def test_accuracy(architecture):
        return accuracy(scorers[0].deployable(architecture), dataset.test)

    for share in FLOP_SHARES:
        flops = round(share * supernet.space.largest().flops / 1e6) * 10**6
        meter = Meter.for_device(PROFILE, Budget(flops=flops), "prior-norm")

        def test_reward(candidate, flops=flops):
            return test_accuracy(candidate.architecture) - settings.beta * candidate.cost.flops / flops

        rows = defaultdict(list)
        for scorer in scorers:
            for name, candidates, (winner, *_) in searches(scorer, meter, settings):
                run = {"scored": len(candidates), "flops": winner.architecture.flops}
                run["accuracy"] = test_accuracy(winner.architecture)
                rows[name].append(
                    run | {"reward": test_reward(winner), "quick_reward": test_reward(candidates[0])}
                )
        print(f"\nAt most {flops / 1e6:.0f} MFLOPs; T={settings.simulations}; {options.seeds} seeds\n")
        print_table(rows)
    print(f"\n{len(dataset.test):,} test images; {time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
