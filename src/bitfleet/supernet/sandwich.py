"""One optimiser step of sandwich training with in-place distillation."""

import math
import random

import torch
from torch import Tensor
from torch.nn import functional

from bitfleet.supernet.elastic import ElasticNet

LATENT_DECAY = 0.03  # keeps latent weights near enough to zero to flip
LABEL_SMOOTHING = 0.1
SMALLEST_WEIGHT, RANDOM_WEIGHT = 0.35, 0.6  # the random student stands for every other subnet
WARM_UP = 0.03


def rate_share(progress: float) -> float:
    """The share of the peak learning rate: a short ramp, then a cosine to zero."""
    return min(1, 0.05 + progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2


class Sandwich:
    """The largest subnet learns from the labels; the smallest and a random one learn from both."""

    def __init__(self, net: ElasticNet) -> None:
        self.net = net
        self.space = net.source.space
        decaying = [tensor for name, tensor in net.tensors.items() if name.endswith(("_latent", "_weights"))]
        others = [tensor for tensor in net.parameters() if all(tensor is not other for other in decaying)]
        groups = [{"params": decaying, "weight_decay": LATENT_DECAY}, {"params": others, "weight_decay": 0.0}]
        self.optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    def step(self, images: Tensor, labels: Tensor, rate: float, rng: random.Random) -> float:
        """Returns the largest subnet's accuracy on this batch."""
        self.optimiser.zero_grad()
        logits = self.net(images, self.space.largest())
        functional.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING).backward()
        targets = (logits.detach().softmax(1) + functional.one_hot(labels, self.space.classes)) / 2
        # Half a batch each: the students then cost a third of a step instead of half.
        half = len(images) // 2
        for student, weight, part in (
            (self.space.smallest(), SMALLEST_WEIGHT, slice(half)),
            (self.space.sample(rng), RANDOM_WEIGHT, slice(half, None)),
        ):
            loss = functional.cross_entropy(self.net(images[part], student), targets[part])
            (weight * loss).backward()
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        with torch.no_grad():
            for latent in self.net.latent_weights():
                latent.clamp_(-1, 1)
        return float((logits.argmax(1) == labels).float().mean())
