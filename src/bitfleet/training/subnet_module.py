"""A bitfleet model as an ordinary `nn.Module`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bitfleet.model import NORM_EPSILON, Block, Model, Norm
from bitfleet.training.layers import binary_convolution, normalise_input, shortcut, sign


def _batch_norm(norm: Norm) -> nn.BatchNorm2d:
    module = nn.BatchNorm2d(len(norm.gamma), eps=NORM_EPSILON)
    arrays = {
        "weight": norm.gamma,
        "bias": norm.beta,
        "running_mean": norm.mean,
        "running_var": norm.variance,
    }
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()}, strict=False)
    return module


class BinaryBlock(nn.Module):
    weights: Tensor
    slope: Tensor

    def __init__(self, model: Model, index: int) -> None:
        super().__init__()
        self.block: Block = model.architecture.blocks[index]
        self.norm_in = _batch_norm(model.norms[1 + 2 * index])
        self.norm_out = _batch_norm(model.norms[2 + 2 * index])
        # Buffers, so that no optimiser can reach them.
        self.register_buffer("weights", torch.tensor(model.block_weights[index]).float().permute(0, 3, 1, 2))
        self.register_buffer("slope", torch.tensor(model.slopes[index]))

    def forward(self, values: Tensor) -> Tensor:
        sums = binary_convolution(sign(self.norm_in(values)), self.weights, self.block)
        return functional.prelu(self.norm_out(sums) + shortcut(values, self.block), self.slope)


class SubnetModule(nn.Module):
    """Takes float [N, C, H, W] in 0..1. `modules()` meets the norms in the model's order."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        architecture = model.architecture
        stem = architecture.stem
        self.stem = nn.Conv2d(
            architecture.input_shape[2], stem.width, stem.kernel, stem.stride, stem.padding, bias=False
        )
        self.stem.weight.data = torch.tensor(model.stem_weights).permute(0, 3, 1, 2)
        self.stem_norm = _batch_norm(model.norms[0])
        self.blocks = nn.Sequential(*(BinaryBlock(model, index) for index in range(len(architecture.blocks))))
        self.head_norm = _batch_norm(model.norms[-1])
        self.head = nn.Linear(architecture.feature_width, architecture.classes)
        self.head.load_state_dict(
            {"weight": torch.tensor(model.head_weights), "bias": torch.tensor(model.head_bias)}
        )
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        values = self.blocks(self.stem_norm(self.stem(normalise_input(images))))
        return self.head(self.head_norm(values).mean((2, 3)))
