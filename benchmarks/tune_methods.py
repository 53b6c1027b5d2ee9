"""Every gradient method at the same learning rates, on held-out images under the validation corruptions.

Usage: python benchmarks/tune_methods.py [--supernet NAME] [--subnet smallest] [--frames 1000] [METHOD ...]
"""

import argparse

import numpy as np

from bitfleet.adaptation import adapt_subnet
from bitfleet.adaptation.registry import method_class
from bitfleet.data import VALIDATION_CORRUPTIONS, Schedule, Stream
from bitfleet.method_reference import method_names
from bitfleet.model import load_supernet
from bitfleet.runtime import Runtime
from bitfleet.search import deployable_model
from bitfleet.search.images import source_dataset

RATES = (0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)  # 0 shows what the statistics give alone
SEVERITY = 5


def learners():
    # rdumb is eta until its first reset, which comes later than this stream ends.
    names = (name for name in method_names() if name != "rdumb")
    return [name for name in names if "learning_rate" in method_class(name).Settings.names()]


def logits(model, name, rate, images):
    if name in method_names("native"):
        return Runtime(model, name, learning_rate=rate).run(images)
    method = adapt_subnet(model, name, learning_rate=rate)
    if not hasattr(method, "step_batch"):
        return method.run(images)
    # Batches learn what the moving window does, without forwarding it for every frame.
    size = method.settings.window
    return np.concatenate([method.step_batch(images[at : at + size]) for at in range(0, len(images), size)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--supernet", default="fashion-mnist")
    parser.add_argument("--subnet", default="smallest")
    parser.add_argument("--data", help="by default, what the supernet was trained on")
    parser.add_argument("--frames", type=int, default=1000, help="for each corruption")
    options = parser.parse_args()
    supernet = load_supernet(options.supernet)
    dataset = source_dataset(supernet, options.data)
    model = deployable_model(supernet, options.subnet, dataset)
    count = options.frames * len(VALIDATION_CORRUPTIONS)
    schedule = Schedule.sequence(VALIDATION_CORRUPTIONS, SEVERITY, count)
    frames = Stream(dataset.held_out, schedule, count).take(np.arange(count))

    print(f"| Method | {' | '.join(f'{rate:g}' for rate in RATES)} | Default |")
    print(f"|---|{'--:|' * (len(RATES) + 1)}")
    for name in options.methods or learners():
        scores = (
            np.mean(logits(model, name, rate, frames.images).argmax(1) == frames.labels) for rate in RATES
        )
        cells = " | ".join(f"{100 * score:.1f}" for score in scores)
        print(f"| `{name}` | {cells} | {method_class(name).Settings().learning_rate:g} |", flush=True)


if __name__ == "__main__":
    main()
