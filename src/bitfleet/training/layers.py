"""The network's operations in plain torch, on [N, C, H, W]: the reference for every other back end."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bitfleet.model import CONTRAST_FLOOR, MEAN_GAIN, Block


class _Sign(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        context.save_for_backward(values)
        return (values >= 0).to(values.dtype) * 2 - 1

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (values,) = context.saved_tensors
        return gradient * (2 - 2 * values.abs()).clamp_(min=0)


def sign(values: Tensor) -> Tensor:
    """+1 from zero up and -1 below, with Bi-Real's triangular straight-through gradient."""
    return _Sign.apply(values)


def normalise_input(images: Tensor) -> Tensor:
    """Take each image's contrast out and leave its mean colour in. Images are in 0..1."""
    mean = images.mean((2, 3), keepdim=True)
    centred = images - mean
    variance = centred.square().mean((1, 2, 3), keepdim=True)
    return centred * torch.rsqrt(variance + CONTRAST_FLOOR**2) + (mean - 0.5) * MEAN_GAIN


def binary_convolution(signs: Tensor, weights: Tensor, block: Block) -> Tensor:
    """Integer sums of ±1 inputs, padded with +1, and ±1 weights [out, in / groups, row, column]."""
    padded = functional.pad(signs, [block.kernel // 2] * 4, value=1.0)
    return functional.conv2d(padded, weights, stride=block.stride, groups=block.groups)


def shortcut(values: Tensor, block: Block) -> Tensor:
    """The block's input at the size of its output: pooled, with channels repeated or cut."""
    if block.stride == 2:
        values = functional.avg_pool2d(values, 2, ceil_mode=True)
    repeats = -(-block.width // values.shape[1])
    return (torch.cat([values] * repeats, 1) if repeats > 1 else values)[:, : block.width]
