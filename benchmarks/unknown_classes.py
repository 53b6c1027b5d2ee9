"""How well does `recognised` tell objects of classes that were left out of training?

Usage: python benchmarks/unknown_classes.py --data DATA [--left-out 2] [--epochs 10] [--subnet largest]

It trains a supernet from scratch without the data's last classes, and reports on test images.
"""

import argparse
from dataclasses import replace

import numpy as np

from bitfleet.data import load_dataset
from bitfleet.runtime import Runtime
from bitfleet.search import deployable_model
from bitfleet.training.training import TrainingSettings, train


def look(model, images):
    """Whether each image is recognised, and its logits."""
    recognised = np.empty(len(images), bool)
    logits = Runtime(model).run(images, recognised=recognised)
    return recognised, logits


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", required=True)
    parser.add_argument("--left-out", type=int, default=2)
    parser.add_argument("--epochs", type=float, default=10)
    parser.add_argument("--subnet", default="largest")
    options = parser.parse_args()
    whole = load_dataset(options.data, full=True)
    count = len(whole.labels) - options.left_out
    parts = {
        name: (split := getattr(whole, name))[split.labels < count] for name in ("train", "held_out", "test")
    }
    dataset = replace(whole, labels=whole.labels[:count], files={}, **parts)
    model = deployable_model(train(dataset, TrainingSettings(options.epochs)), options.subnet, dataset)

    test = whole.test[np.random.default_rng(0).permutation(len(whole.test))[:4000]]
    recognised, logits = look(model, test.images)
    known, leads = test.labels < count, logits.max(1) - logits.mean(1)
    print(f"Left out: {', '.join(whole.labels[count:])}")
    print(f"Test images: {known.sum()} known, {(~known).sum()} unknown")
    print(f"Accuracy on known classes: {np.mean(logits.argmax(1)[known] == test.labels[known]):.1%}")
    print(f"Recognised: {recognised[known].mean():.1%} of known, {recognised[~known].mean():.1%} of unknown")
    print(f"AUROC of the top logit's lead: {np.mean(leads[known, None] > leads[~known]):.2f}")


if __name__ == "__main__":
    main()
