"""Does it pay to train with float weights first, and binarise them only in a second stage?

Usage: python benchmarks/two_stage_binarisation.py DATA [--epochs 6]

One small subnet is trained from nothing in both ways, and scored on the held-out images.
"""

import argparse
import time
from contextlib import nullcontext
from unittest.mock import patch

import torch
from torch.nn import functional

from bitfleet.data import load_dataset
from bitfleet.model import SearchSpace
from bitfleet.training import elastic, native_block
from bitfleet.training.augmentation import augment
from bitfleet.training.layers import binary_convolution
from bitfleet.training.optimiser import Optimiser, rate_share
from bitfleet.training.schedule import Schedule, as_batch
from bitfleet.training.training import RATE

ARCHITECTURE, BATCH = "32-32k3-64k3s2-64k3-128k3s2", 128


def float_weights(latents):
    """Blocks whose activations are binary, and whose weights are the latent ones as they are."""

    def block(layer, values, latent, *parameters):
        def convolve(signs, _, shape):
            return binary_convolution(signs, latent.permute(0, 3, 1, 2), shape)

        with patch.object(elastic, "binary_convolution", convolve):
            return elastic.plain_block(layer, values, latent, *parameters)

    return patch.object(native_block.NativeBlock, "apply", block) if latents else nullcontext()


def trained(data, stages):
    """`stages` are pairs: whether the weights are floats, and the epochs. Returns the accuracy."""
    space = SearchSpace.for_input(data.shape, len(data.labels))
    net, subnet = (
        elastic.ElasticNet(elastic.untrained_supernet(space, data.labels)),
        space.parse(ARCHITECTURE),
    )
    optimiser = Optimiser(net)

    def step(rows, progress, _):
        logits = net(augment(as_batch(data.train.images[rows]), "shift", True, 0, False), subnet)
        functional.cross_entropy(logits, torch.tensor(data.train.labels[rows])).backward()
        optimiser.step(RATE * rate_share(progress))
        return logits.detach()

    for seed, (has_floats, epochs) in enumerate(stages):
        with float_weights(has_floats):
            Schedule("subnet", data.train, BATCH, seed).follow(step, optimiser, epochs=epochs, minutes=None)
    with torch.no_grad():
        return (net(as_batch(data.held_out.images), subnet).argmax(1).numpy() == data.held_out.labels).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--epochs", type=float, default=6)
    options = parser.parse_args()
    data, epochs = load_dataset(options.data), options.epochs
    print("| Epochs with float weights | With binary ones | CPU seconds | Accuracy |\n|--:|--:|--:|--:|")
    for first, second in (0, epochs), (epochs / 2, epochs / 2), (0, 2 * epochs):
        began = time.process_time()
        accuracy = trained(data, [stage for stage in ((True, first), (False, second)) if stage[1]])
        print(f"| {first:g} | {second:g} | {time.process_time() - began:.0f} | {accuracy:.1%} |", flush=True)


if __name__ == "__main__":
    main()
