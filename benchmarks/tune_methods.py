"""Every gradient method at the same learning rates, on held-out images.

Usage: python benchmarks/tune_methods.py [--supernet NAME] [--subnet smallest] [--images 300] [METHOD ...]
"""

import argparse

from bitfleet.evaluation import Protocol, evaluate
from bitfleet.model import load_supernet
from bitfleet.search import deployable_model
from bitfleet.search.images import source_dataset

# rdumb is eta until its first reset, which comes later than this stream ends.
METHODS = ("tent", "lora", "ebar", "eta", "sar", "cotta", "rotta", "roid")
RATES = (1e-5, 1e-4, 1e-3, 1e-2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=METHODS)
    parser.add_argument("--supernet", default="cifar10")
    parser.add_argument("--subnet", default="smallest")
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--images", type=int, default=300)
    options = parser.parse_args()
    supernet = load_supernet(options.supernet)
    model = deployable_model(supernet, options.subnet, source_dataset(supernet, options.data))
    protocol = Protocol(images=options.images, split="held-out")

    print(f"| Method | {' | '.join(f'{rate:.0e}' for rate in RATES)} |\n|---|{'--:|' * len(RATES)}")
    for method in options.methods:
        result = evaluate(model, options.data, [f"{method}:learning_rate={rate}" for rate in RATES], protocol)
        cells = [f"{100 * row.mean_accuracy:.1f}" for row in result.methods]
        print(f"| `{method}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
