"""The papers' methods over 20,000 frames, where they take thousands of steps.

Usage: python benchmarks/papers_long_streams.py MODEL SITE [SITE ...] [--corrupted]

The model is a binary one. The sites take turns, each shuffled and repeated, with no reset between them. With
--corrupted, the 15 corruptions take turns at severity 5 instead. Every method has its default settings.
"""

import argparse

import numpy as np
from untaught_sites import photos_of

from bitfleet import Runtime
from bitfleet.adaptation import adapt_subnet
from bitfleet.data import CLEAN, CORRUPTIONS, Schedule, Stream
from bitfleet.model_files import load_model

NATIVE = ("source", "ema-norm", "prior-norm", "lora", "ebar", "ebar:ema-norm")
BATCH, QUARTERS = 64, 4


def frames_of(sites, corruptions, count):
    each = count // len(sites)
    chunks = [
        Stream(site, Schedule.sequence(corruptions, 5, each), each).take(np.arange(each)) for site in sites
    ]
    return (np.concatenate([getattr(chunk, name) for chunk in chunks]) for name in ("images", "labels"))


def in_batches(model, images):
    """`eta` gets the batches that it was published for."""
    method = adapt_subnet(model, "eta")
    return np.concatenate(
        [method.step_batch(images[start : start + BATCH]) for start in range(0, len(images), BATCH)]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sites", nargs="+")
    parser.add_argument("--corrupted", action="store_true")
    parser.add_argument("--frames", type=int, default=20_000)
    options = parser.parse_args()
    model = load_model(options.model)
    sites = [photos_of(folder, model) for folder in options.sites]
    images, labels = frames_of(sites, CORRUPTIONS if options.corrupted else [CLEAN], options.frames)
    parts = len(sites) if len(sites) > 1 else QUARTERS

    def report(title, logits):
        right = 100.0 * (logits.argmax(1) == labels)
        cells = " | ".join(f"{part.mean():.1f}" for part in [right, *np.array_split(right, parts)])
        print(f"| {title} | {cells} |", flush=True)

    print(f"{model.architecture}, {len(labels):,} frames: all, then each site or quarter\n")
    for name in NATIVE:
        method, _, statistics = name.partition(":")
        settings = {"statistics": statistics} if statistics else {}
        report(f"`{name}`", Runtime(model, method, **settings).run(images))
    report("`eta`", in_batches(model, images))


if __name__ == "__main__":
    main()
