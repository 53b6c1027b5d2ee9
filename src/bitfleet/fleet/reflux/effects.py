"""What weather, lenses, sensors and encoders do to an image, each with one strength that a fit can set.

Images are float [N, C, H, W] in 0..1. Strength 0 changes nothing. Where an effect is random, its strength
is a variance or a share of pixels, so that channel moments follow it about linearly.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ive
from torch import Generator, Tensor
from torch.nn import functional

from bitfleet.data.corruptions.digital import through_jpeg


class Effect(NamedTuple):
    """An effect that has an `opposite` also takes strengths down to -1, and is then called that."""

    name: str
    apply: Callable[[Tensor, float, Generator], Tensor]
    opposite: str = ""
    colour_only: bool = False


def _reach(images: Tensor) -> float:
    """The unit of length in pixels. It grows with the image, but a pixel still matters in a large one."""
    return math.sqrt(min(images.shape[2:]) / 32)


def _field(images: Tensor, cell: float, random: Generator, channels: int = 1) -> Tensor:
    """Smooth noise of about unit variance, with features of `cell` pixels."""
    count, _, height, width = images.shape
    coarse = torch.randn(count, channels, int(height / cell) + 2, int(width / cell) + 2, generator=random)
    return 1.5 * functional.interpolate(coarse, (height, width), mode="bilinear", align_corners=True)


def _filtered(images: Tensor, kernels: Tensor) -> Tensor:
    """Each image under its own square kernel, or all under one."""
    count, channels, height, width = images.shape
    side = kernels.shape[-1]
    padded = functional.pad(images, [side // 2] * 4, mode="replicate").flatten(0, 1)[None]
    weights = kernels.expand(count, side, side).repeat_interleave(channels, 0)[:, None]
    return functional.conv2d(padded, weights, groups=count * channels).view(count, channels, height, width)


def _smeared(images: Tensor, variance: float, angles: Tensor) -> Tensor:
    """Each image averaged along a line at its own angle."""
    half = math.sqrt(3 * variance)
    taps = torch.arange(-math.ceil(half), math.ceil(half) + 1)
    along = torch.linspace(-half, half, 2 * len(taps))
    rows, columns = (
        (1 - ((part[:, None] * along)[:, :, None] - taps).abs()).clamp(min=0)
        for part in (angles.sin(), angles.cos())
    )
    return _filtered(images, rows.transpose(1, 2) @ columns / len(along))


def _displaced(images: Tensor, offsets: Tensor, mode: str) -> Tensor:
    """`offsets` is [N, 2, H, W], in pixels."""
    height, width = images.shape[2:]
    grid = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, height, width], align_corners=False)
    grid = grid + offsets.permute(0, 2, 3, 1) * torch.tensor([2 / width, 2 / height])
    return functional.grid_sample(images, grid, mode, "reflection", align_corners=False)


def _exposure(images: Tensor, strength: float, random: Generator) -> Tensor:
    return images * 8**strength


def _contrast(images: Tensor, strength: float, random: Generator) -> Tensor:
    return torch.lerp(images.mean((2, 3), keepdim=True), images, 10**-strength)


def _glare(images: Tensor, strength: float, random: Generator) -> Tensor:
    return images + 0.6 * strength


def _tone(images: Tensor, strength: float, random: Generator) -> Tensor:
    return images.clamp(min=1e-4) ** 3**-strength


def _saturation(images: Tensor, strength: float, random: Generator) -> Tensor:
    gain = 6**strength if strength > 0 else 1 + strength
    return torch.lerp(images.mean(1, keepdim=True), images, gain)


def _tint(*gains: float) -> Callable[[Tensor, float, Generator], Tensor]:
    return lambda images, strength, random: images * torch.tensor(gains).view(3, 1, 1) ** strength


def _veil(cells: float) -> Callable[[Tensor, float, Generator], Tensor]:
    """Uneven light, with `cells` features across the image and finer, fainter ones between them."""

    def apply(images: Tensor, strength: float, random: Generator) -> Tensor:
        cell = min(images.shape[2:]) / cells
        field = _field(images, cell, random) + 0.4 * _field(images, cell / 2, random)
        depth = 0.5 + torch.rand(len(images), 1, 1, 1, generator=random)
        return images + 0.25 * math.sqrt(strength) * depth * field

    return apply


def _spots(images: Tensor, strength: float, random: Generator, cell: float) -> Tensor:
    """A soft mask over up to a quarter of the image."""
    edge = torch.special.ndtri(torch.tensor(1 - strength / 4 - 1e-6))
    return (2 * (_field(images, cell * _reach(images), random) - edge)).clamp(0, 1)


def _droplets(images: Tensor, strength: float, random: Generator) -> Tensor:
    return torch.lerp(images, torch.ones(1), _spots(images, strength, random, 1.5))


def _dirt(images: Tensor, strength: float, random: Generator) -> Tensor:
    return torch.lerp(images, torch.full((1,), 0.15), _spots(images, strength, random, 2.5))


def _streaks(images: Tensor, strength: float, random: Generator) -> Tensor:
    drops = _spots(images, strength, random, 1)
    angles = math.pi * (0.25 + torch.rand(len(images), generator=random) / 2)
    return torch.lerp(
        images, torch.ones(1), (2.5 * _smeared(drops, 5 * _reach(images) ** 2, angles)).clamp(0, 1)
    )


def _vignette(images: Tensor, strength: float, random: Generator) -> Tensor:
    rows, columns = (torch.linspace(-1, 1, side) ** 2 for side in images.shape[2:])
    return images * torch.exp(-2.5 * strength * (rows[:, None] + columns))


def _banding(images: Tensor, strength: float, random: Generator) -> Tensor:
    """Bright and dark rows, as a rolling shutter gives under flickering light."""
    phase, pace = torch.rand(2, len(images), 1, 1, 1, generator=random)
    rows = torch.linspace(0, 1, images.shape[2])[:, None]
    return images * (1 + 0.7 * math.sqrt(strength) * torch.sin(2 * math.pi * (phase + (2 + 8 * pace) * rows)))


def _ripple(images: Tensor, strength: float, random: Generator) -> Tensor:
    reach = _reach(images)
    offsets = _field(images, 4 * reach, random, 2) * 2 * reach * math.sqrt(strength)
    return _displaced(images, offsets, "bilinear")


def _scatter(images: Tensor, strength: float, random: Generator) -> Tensor:
    count, _, height, width = images.shape
    offsets = torch.randn(count, 2, height, width, generator=random) * 1.2 * _reach(images)
    moved = torch.rand(count, 1, height, width, generator=random) < strength
    return _displaced(images, offsets * moved, "nearest")


def _blur(images: Tensor, strength: float, random: Generator) -> Tensor:
    variance = 3 * strength * _reach(images) ** 2 if strength > 0 else 0.7
    radius = math.ceil(2.5 * math.sqrt(variance))
    # The discrete Gaussian, which has the asked variance even below a pixel.
    taps = torch.tensor(ive(np.arange(-radius, radius + 1), variance), dtype=torch.float32)
    blurred = _filtered(images, torch.outer(taps, taps) / taps.sum() ** 2)
    return blurred if strength > 0 else torch.lerp(images, blurred, 3 * strength)


def _motion(angle: float) -> Callable[[Tensor, float, Generator], Tensor]:
    def apply(images: Tensor, strength: float, random: Generator) -> Tensor:
        angles = angle + (torch.rand(len(images), generator=random) - 0.5) * math.pi / 2
        return _smeared(images, 8 * strength * _reach(images) ** 2, angles)

    return apply


def _read_noise(images: Tensor, strength: float, random: Generator) -> Tensor:
    return images + torch.randn(images.shape, generator=random) * _noise_level(images, strength)


def _shot_noise(images: Tensor, strength: float, random: Generator) -> Tensor:
    deviation = (2 * images.clamp(0, 1)).sqrt() * _noise_level(images, strength)
    return images + torch.randn(images.shape, generator=random) * deviation


def _grain(images: Tensor, strength: float, random: Generator) -> Tensor:
    return images + torch.randn(images[:, :1].shape, generator=random) * _noise_level(images, strength)


def _noise_level(images: Tensor, strength: float) -> float:
    return 0.2 * _reach(images) * math.sqrt(strength)


def _stuck_pixels(images: Tensor, strength: float, random: Generator) -> Tensor:
    draws, share = torch.rand(images.shape, generator=random), strength * _reach(images) / 10
    return images.masked_fill(draws < share, 0).masked_fill(draws > 1 - share, 1)


def _pixelation(images: Tensor, strength: float, random: Generator) -> Tensor:
    size = images.shape[2:]
    small = [max(1, round(side / (1 + 2 * strength * _reach(images)))) for side in size]
    reduced = functional.interpolate(images, small, mode="bilinear", antialias=True)
    return functional.interpolate(reduced, size, mode="nearest-exact")


def _compression(images: Tensor, strength: float, random: Generator) -> Tensor:
    """JPEG, on strips of many images that are padded to whole blocks."""
    height, width = images.shape[2:]
    padded = functional.pad(images.clamp(0, 1), [0, -width % 16, 0, -height % 16], mode="replicate")
    strips, quality = [], round(100 / (1 + 12 * strength))
    for strip in (padded * 255).round().byte().permute(0, 2, 3, 1).split(32):
        decoded = through_jpeg(strip.flatten(0, 1).squeeze(2).numpy(), quality)
        strips.append(torch.tensor(decoded).view(strip.shape))
    return torch.cat(strips).permute(0, 3, 1, 2)[:, :, :height, :width] / 255


# In the order that light meets them.
EFFECTS = (
    Effect("low contrast", _contrast),
    Effect("bright light", _exposure, "dim light"),
    Effect("glare", _glare, "crushed blacks"),
    Effect("haze", _veil(2)),
    Effect("mottling", _veil(8)),
    Effect("droplets", _droplets),
    Effect("streaks", _streaks),
    Effect("dirt", _dirt),
    Effect("dark corners", _vignette),
    Effect("ripple", _ripple),
    Effect("scatter", _scatter),
    Effect("blur", _blur, "sharpening"),
    Effect("sideways motion", _motion(0)),
    Effect("vertical motion", _motion(math.pi / 2)),
    Effect("lifted shadows", _tone, "deep shadows"),
    Effect("strong colour", _saturation, "faded colour", colour_only=True),
    Effect("warm tint", _tint(2, 1, 0.5), "cold tint", colour_only=True),
    Effect("green tint", _tint(0.8, 1.6, 0.8), "purple tint", colour_only=True),
    Effect("banding", _banding),
    Effect("shot noise", _shot_noise),
    Effect("read noise", _read_noise),
    Effect("grain", _grain, colour_only=True),
    Effect("stuck pixels", _stuck_pixels),
    Effect("pixelation", _pixelation),
    Effect("compression", _compression),
)


def apply_effects(images: Tensor, strengths: Sequence[float], seed: int) -> Tensor:
    """The images as an 8-bit camera would give them. An effect's randomness depends on `seed` alone."""
    for index, (effect, strength) in enumerate(zip(EFFECTS, strengths, strict=True)):
        if strength:
            random = Generator().manual_seed(seed * len(EFFECTS) + index)
            images = effect.apply(images, float(strength), random)
    return (images.clamp(0, 1) * 255).round() / 255
