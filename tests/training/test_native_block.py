import pytest
import torch

from bitfleet.model import Architecture, Block, Stem
from bitfleet.training import native_block
from bitfleet.training.elastic import plain_block
from bitfleet.training.native_block import NativeBlock, supports


def run(block, layer, tensors, output_gradient):
    leaves = [tensor.clone().requires_grad_() for tensor in tensors]
    output = block(layer, *leaves)
    output.backward(output_gradient)
    return output.detach(), [leaf.grad for leaf in leaves]


@pytest.mark.parametrize(
    ("images", "size", "inputs", "block", "threads"),
    [
        (5, (16, 16), 32, Block(64, 3), 1),
        (9, (7, 5), 64, Block(192, 3, 2, 2), 1),
        (70, (4, 4), 128, Block(192, 1, 2), 2),
        (3, (13, 14), 64, Block(32, 5, 1, 2), 1),
        (6, (3, 3), 512, Block(512, 3, 1), 1),
        (6, (2, 1), 128, Block(256, 3, 4, 2), 1),
    ],
)
@pytest.mark.parametrize("instructions", ["avx2", "avx512"])
def test_native_step_matches_torch(instructions, images, size, inputs, block, threads, monkeypatch):
    monkeypatch.setattr(native_block, "KERNELS", getattr(native_block.lib, f"{instructions}_passes")())
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    torch.manual_seed(0)
    (layer,) = Architecture((*size, 1), 2, Stem(inputs, 1, 1), (block,)).layers
    values = torch.randn(images, inputs, *size) + 0.3
    if not supports(values, layer):
        pytest.skip(f"this processor or compiler has no {instructions}")
    parameters = [torch.randn(width) for width in [inputs] * 2 + [block.width] * 3]
    tensors = [values, torch.randn(layer.weight_shape), *parameters]
    output_gradient = torch.randn(images, block.width, *layer.output_shape[:2])

    expected, expected_gradients = run(plain_block, layer, tensors, output_gradient)
    output, gradients = run(NativeBlock.apply, layer, tensors, output_gradient)

    torch.testing.assert_close(output, expected, atol=1e-3, rtol=1e-3)
    for gradient, reference in zip(gradients, expected_gradients, strict=True):
        assert (gradient - reference).norm() < 0.06 * reference.norm()
