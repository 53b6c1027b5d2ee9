"""Does prior-norm do harm in any order that a camera may see?

Usage: python benchmarks/stream_orders.py [--supernet NAME] [--subnet largest] [--data DATA]

Exits with 1 if it falls too far below source on any stream, or below ema-norm on a shuffled one.
"""

import argparse
import sys

import numpy as np

from bitfleet.data import CLEAN, CORRUPTIONS, Schedule, Stream
from bitfleet.model import load_supernet
from bitfleet.runtime import Runtime
from bitfleet.search import deployable_model
from bitfleet.search.images import source_dataset

METHODS = ("source", "ema-norm", "prior-norm")
FRAMES_A_DOMAIN, FRAMES = 1000, 30_000
BELOW_SOURCE, BELOW_EMA = 0.015, 0.005
# title, order, run length, frames
ORDERS = [
    ("Shuffled", "shuffled", None, FRAMES),
    ("Runs of 50 of one class", "class-runs", 50, FRAMES),
    ("Runs of 7,500 of one class", "class-runs", 7500, 75_000),
    ("Each scene for 100 frames", "still", 100, 75_000),
    ("The domain changes every frame", "mixed", None, FRAMES),
]


def accuracies(model, stream):
    runtimes = [Runtime(model, method) for method in METHODS]
    right = np.zeros(len(METHODS))
    for chunk in stream.chunks():
        right += [np.sum(runtime.run(chunk.images).argmax(1) == chunk.labels) for runtime in runtimes]
    return right / stream.frames


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supernet", default="cifar10")
    parser.add_argument("--subnet", default="largest")
    parser.add_argument("--data")
    options = parser.parse_args()
    supernet = load_supernet(options.supernet)
    dataset = source_dataset(supernet, options.data)
    model = deployable_model(supernet, options.subnet, dataset)

    print(f"| Order | Images | {' | '.join(f'`{method}`' for method in METHODS)} |\n|---|---|--:|--:|--:|")
    harmed = False
    for title, order, run_length, frames in ORDERS:
        for images, names in ("corrupted", CORRUPTIONS), ("clean", [CLEAN]):
            if order == "mixed" and images == "clean":
                continue  # the same as shuffled
            schedule = Schedule.sequence(names, 5, FRAMES_A_DOMAIN * len(names))
            source, ema, prior = accuracies(
                model, Stream(dataset.test, schedule, frames, order, 0, run_length)
            )
            harmed |= prior < source - BELOW_SOURCE or (order == "shuffled" and prior < ema - BELOW_EMA)
            print(
                f"| {title} | {images} | {100 * source:.1f} | {100 * ema:.1f} | {100 * prior:.1f} |",
                flush=True,
            )
    return int(harmed)


if __name__ == "__main__":
    sys.exit(main())
