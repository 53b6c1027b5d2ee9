"""A binary block's training step in C, as one autograd function. `elastic.plain_block` is its reference."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitfleet.model import NORM_EPSILON, Layer
from bitfleet.training._training import ffi, lib

KERNELS = lib.avx512_passes() or lib.avx2_passes()
GRADIENT_LEVELS = 24  # a typical gradient in integer units: 2% of rounding noise, and room to add thousands


def supports(values: Tensor, layer: Layer) -> bool:
    widest = max(layer.input_shape[2], layer.block.width)
    is_cpu_float = values.device.type == "cpu" and values.dtype == torch.float32
    return bool(KERNELS) and is_cpu_float and widest <= lib.TRAINING_MAX_CHANNELS


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


class _BatchNorm:
    """The per-channel arithmetic of batch norm, on sums that the C passes gather."""

    def __init__(self, totals: NDArray[np.float64], count: int, gamma: Tensor, beta: Tensor) -> None:
        self.count = count
        self.mean = totals[0] / count
        self.inverse_deviation = (np.maximum(totals[1] / count - self.mean**2, 0) + NORM_EPSILON) ** -0.5
        self.scale = gamma.detach().numpy() * self.inverse_deviation
        self.folded = _tensor([self.scale, beta.detach().numpy() - self.mean * self.scale])

    def backward(self, totals: NDArray[np.float64]) -> tuple[Tensor, Tensor, Tensor]:
        """The input gradient's three terms, and the gradients of gamma and beta."""
        beta = totals[0]
        gamma = (totals[1] - self.mean * beta) * self.inverse_deviation
        per_input = -self.scale * gamma * self.inverse_deviation / self.count
        constant = -self.scale * beta / self.count - per_input * self.mean
        return _tensor([self.scale, per_input, constant]), _tensor(gamma), _tensor(beta)


def _tensor(values: Any) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))


class _Passes:
    """The C struct, the tensors that it points to, and the threads that share a batch."""

    def __init__(self, layer: Layer, images: int) -> None:
        self.block = ffi.new("training_block *", [*layer.input_shape, *layer.output_shape, *layer.block[1:]])
        self.tensors: dict[str, Tensor] = {}
        threads = max(1, min(torch.get_num_threads(), images // 32))
        self.shares = [
            (images * index // threads, images * (index + 1) // threads) for index in range(threads)
        ]

    def bind(self, **tensors: Tensor) -> None:
        for name, tensor in tensors.items():
            self.tensors[name] = tensor = tensor.detach().contiguous()
            setattr(self.block, name, ffi.cast("void *", tensor.data_ptr()))

    def run(self, function: Any, channels: int = 0, per_thread: Tensor | None = None) -> NDArray[np.float64]:
        totals = np.zeros((len(self.shares), 4, channels))

        def run_share(index: int) -> None:
            extra = [] if per_thread is None else [ffi.cast("float *", per_thread[index].data_ptr())]
            if function(self.block, *self.shares[index], ffi.from_buffer("double[]", totals[index]), *extra):
                raise MemoryError

        mapper = map if len(self.shares) == 1 else _pool(len(self.shares)).map
        list(mapper(run_share, range(len(self.shares))))
        return totals.sum(0)


class NativeBlock(torch.autograd.Function):
    """Normalises with the batch's statistics. The forward pass is exact; gradients pass through int16."""

    @staticmethod
    def forward(context: Any, layer: Layer, values: Tensor, latent: Tensor, *parameters: Tensor) -> Tensor:
        in_gamma, in_beta, out_gamma, out_beta, slope = parameters
        images, (height, width, inputs), (rows, columns, outputs) = len(values), *layer[1:]
        border = layer.block.kernel - 1
        output = torch.empty(images, rows, columns, outputs)
        passes = _Passes(layer, images)
        passes.bind(
            input=values.permute(0, 2, 3, 1),
            output=output,
            slope=slope,
            forward_weights=torch.empty(layer.weight_count, dtype=torch.int16),
            backward_weights=torch.empty(layer.weight_count // 4, dtype=torch.uint8),
            negative=torch.empty(images, height + border, width + border, inputs, dtype=torch.uint8),
            sums=torch.empty(output.shape, dtype=torch.int16),
        )
        latent = latent.contiguous()
        KERNELS.pack_weights(passes.block, ffi.cast("float *", latent.data_ptr()))
        in_norm = _BatchNorm(
            passes.run(KERNELS.sum_input, inputs), images * height * width, in_gamma, in_beta
        )
        passes.bind(in_norm=in_norm.folded)
        out_norm = _BatchNorm(
            passes.run(KERNELS.convolve, outputs), images * rows * columns, out_gamma, out_beta
        )
        passes.bind(out_norm=out_norm.folded)
        passes.run(KERNELS.activate)
        context.saved = layer, passes, in_norm, out_norm
        return output.permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        layer, passes, in_norm, out_norm = context.saved
        del context.saved  # frees the activations as the backward pass moves on
        passes.bind(
            output_gradient=gradient.permute(0, 2, 3, 1),
            activation_gradient=torch.empty_like(passes.tensors["output"]),
            input_gradient=torch.empty_like(passes.tensors["input"]),
        )
        totals = passes.run(KERNELS.activate_backward, layer.block.width)
        terms, out_gamma, out_beta = out_norm.backward(totals)
        typical = np.sqrt(np.mean(out_norm.scale**2 * totals[3]) / out_norm.count)
        passes.block.gradient_unit = unit = max(float(typical) / GRADIENT_LEVELS, 1e-30)
        passes.bind(out_norm_backward=terms / unit)
        latent = torch.zeros(len(passes.shares), *layer.weight_shape)
        terms, in_gamma, in_beta = in_norm.backward(
            passes.run(KERNELS.convolve_backward, layer.input_shape[2], latent)
        )
        passes.bind(in_norm_backward=terms)
        passes.run(KERNELS.input_backward)
        values = passes.tensors["input_gradient"].permute(0, 3, 1, 2)
        latent = latent[0] if len(latent) == 1 else latent.sum(0)
        return None, values, latent, in_gamma, in_beta, out_gamma, out_beta, _tensor(totals[2])
