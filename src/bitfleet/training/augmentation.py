"""Training augmentation, on batches of float [N, C, H, W] in 0..1.

`camera` is for real photos. The other kinds are for benchmarks: they leave out noise, blur, contrast,
brightness, JPEG and pixelation, which are test corruptions.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from bitfleet.training.camera import camera_faults, uniform

AUGMENTATIONS = ("camera", "mix", "shift", "none")
MIXED_SHARE, WARPED_SHARE = 0.5, 0.6


def _flip(images: Tensor) -> Tensor:
    return torch.where(uniform(images, 1, 1, 1) < 0.5, images.flip(3), images)


def _shift(images: Tensor, keep_edges: bool) -> Tensor:
    """By whole pixels, so that nothing is blurred."""
    height, width = images.shape[2:]
    reach = max(1, min(height, width) // 10)
    top, left = torch.randint(2 * reach + 1, (2, len(images)), device=images.device)
    if keep_edges:
        matrices = torch.eye(2, 3, device=images.device).repeat(len(images), 1, 1)
        matrices[:, :, 2] = torch.stack([(left - reach) * 2 / width, (top - reach) * 2 / height], 1)
        return _moved(images, matrices, keep_edges, "nearest")
    padded = functional.pad(images, [reach] * 4, mode="reflect")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(len(images), device=images.device), :, top, left]


def _warp(images: Tensor, keep_edges: bool) -> Tensor:
    """A random rotation, shear, zoom and translation, each image with its own strength."""
    angle, shear, zoom, *shift = (uniform(images, 5, low=-1) * uniform(images, 1)).unbind(1)
    angle, scale = angle * math.radians(20), 1 + 0.2 * zoom
    cosine, sine = angle.cos() * scale, angle.sin() * scale
    matrices = torch.stack([cosine, 0.2 * shear - sine, 0.2 * shift[0], sine, cosine, 0.2 * shift[1]], 1)
    return _moved(images, matrices.view(-1, 2, 3), keep_edges, "bilinear")


def _moved(images: Tensor, matrices: Tensor, keep_edges: bool, mode: str) -> Tensor:
    """With `keep_edges`, movement towards an edge fades to nothing there, so nothing leaves the frame."""
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    if keep_edges:
        identity = torch.eye(2, 3, device=images.device)[None]
        still = functional.affine_grid(identity, [1, *images.shape[1:]], align_corners=False)
        grid = torch.lerp(grid, still, (still / still.amax((1, 2), keepdim=True)) ** 2)
    return functional.grid_sample(images, grid, mode, padding_mode="reflection", align_corners=False)


def _posterise(images: Tensor) -> Tensor:
    levels = 2 ** uniform(images, 1, 1, 1, low=2, high=5).floor()
    return (images * (levels - 1e-3)).floor() / levels


def _solarise(images: Tensor) -> Tensor:
    return torch.where(images > uniform(images, 1, 1, 1, low=0.5), 1 - images, images)


def _equalise(images: Tensor) -> Tensor:
    levels = (images.flatten(2) * 255).round().long()
    counts = images.new_zeros(*levels.shape[:2], 256).scatter_add_(2, levels, images.new_ones(levels.shape))
    return (counts.cumsum(2) / levels.shape[2]).gather(2, levels).view(images.shape)


def _chain(images: Tensor, keep_edges: bool) -> Tensor:
    """A change of tone for three images in four, and a warp for two in three."""
    result = images.clone()
    tones = torch.randint(4, (len(images),), device=images.device)
    for index, tone in enumerate((_posterise, _solarise, _equalise)):
        if (chosen := tones == index).any():
            result[chosen] = tone(images[chosen])
    if (chosen := uniform(images) < 2 / 3).any():
        result[chosen] = _warp(result[chosen], keep_edges)
    return result


def _mix(images: Tensor, keep_edges: bool) -> Tensor:
    """Blend each image with two augmented copies, in the manner of AugMix (Hendrycks et al., 2020)."""
    copies = torch.lerp(_chain(images, keep_edges), _chain(images, keep_edges), uniform(images, 1, 1, 1))
    return torch.lerp(images, copies, uniform(images, 1, 1, 1))


def augment(
    images: Tensor, kind: str, flip: bool = True, fault_frequency: float = 1, keep_edges: bool = False
) -> Tensor:
    if kind == "none":
        return images
    images = _shift(images, keep_edges)
    images = _flip(images) if flip else images
    if kind == "camera":
        # Warping softens an image, so some stay as sharp as a camera's.
        if (chosen := uniform(images) < WARPED_SHARE).any():
            images[chosen] = _warp(images[chosen], keep_edges)
        return camera_faults(images, fault_frequency)
    if kind == "mix" and (chosen := uniform(images) < MIXED_SHARE).any():
        images[chosen] = _mix(images[chosen], keep_edges)
    return images


def resized(images: Tensor, side: int) -> Tensor:
    """As square colour images, with antialiasing."""
    if images.shape[2:] != (side, side):
        images = functional.interpolate(images, (side, side), mode="bilinear", antialias=True)
    return images.expand(-1, 3, -1, -1)
