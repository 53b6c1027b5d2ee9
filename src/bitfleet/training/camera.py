"""What cameras do to a picture, as augmentation of float [N, C, H, W] in 0..1.

The faults come in the order of a camera's own stages: light, lens, sensor, then the encoder.
"""

import torch
from torch import Tensor
from torch.nn import functional

from bitfleet.data.corruptions.digital import through_jpeg

VEIL_SCALES = ((3, 0.6), (6, 0.18), (12, 0.05))  # cells across the image, and how much they differ


def uniform(images: Tensor, *shape: int, low: float = 0, high: float = 1) -> Tensor:
    """Random numbers of `shape` for each image."""
    return torch.empty(len(images), *shape, device=images.device).uniform_(low, high)


def _exposure(images: Tensor, strength: Tensor) -> Tensor:
    gain, gamma = (uniform(strength, 2, 1, 1, low=-0.5, high=0.5).exp()).split(1, 1)
    return (images * gain).clamp(1e-4, 1) ** gamma


def _white_balance(images: Tensor, strength: Tensor) -> Tensor:
    return images * uniform(strength, images.shape[1], 1, 1, low=-0.15, high=0.15).exp()


def _glare(images: Tensor, strength: Tensor) -> Tensor:
    """Stray light, as from a dirty lens or mist: a veil, mostly uneven, that takes contrast away."""
    field = sum(
        functional.interpolate(
            size * uniform(images, 1, cells, cells, low=-1), images.shape[2:], mode="bilinear"
        )
        for cells, size in VEIL_SCALES
    )
    unevenness = uniform(strength, 1, 1, 1, low=-0.4).clamp(min=0)
    veil = uniform(strength, 1, 1, 1, low=0.3, high=0.8) + unevenness * field
    return torch.lerp(images, veil, 0.85 * strength)


def _blur(images: Tensor, strength: Tensor) -> Tensor:
    """A Gaussian of its own width along each axis, which stands for both defocus and shake."""
    widths = (0.1 + 0.9 * strength) * (0.6 + min(images.shape[2:]) / 50)

    def smoothing(side: int) -> Tensor:
        places = torch.arange(side, device=images.device)
        width = widths * uniform(strength, 1, 1, 1, low=0.6, high=1.2)
        return (-0.5 * ((places[:, None] - places) / width) ** 2).softmax(3)

    return smoothing(images.shape[2]) @ images @ smoothing(images.shape[3]).mT


def _noise(images: Tensor, strength: Tensor) -> Tensor:
    """Shot noise, which grows with the light, and read noise, which does not."""
    shot = uniform(strength, 1, 1, 1)
    deviation = 0.2 * strength * (1 - shot + 2 * shot * images.clamp(0, 1)).sqrt()
    return images + deviation * torch.randn_like(images, memory_format=torch.contiguous_format)


def _crude_resize(images: Tensor, strength: Tensor) -> Tensor:
    """Dropping pixels without averaging them, as cheap scalers do."""
    factor = 0.9 * 0.4 ** float(strength.flatten()[0])
    small = functional.interpolate(images, scale_factor=factor, mode="nearest-exact")
    mode = "nearest-exact" if torch.rand(()) < 0.5 else "bilinear"
    return functional.interpolate(small, images.shape[2:], mode=mode)


def _jpeg(images: Tensor, strength: Tensor) -> Tensor:
    pixels = (images.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    qualities = (80 - 70 * strength.flatten()).int().expand(len(images))
    for image, quality in zip(pixels, qualities.tolist(), strict=True):
        image[:] = through_jpeg(image.squeeze(), quality).reshape(image.shape)
    return torch.tensor(pixels, device=images.device).permute(0, 3, 1, 2) / 255


# A fault's strength is 0..1, as [N, 1, 1, 1] for N cameras or [1, 1, 1, 1] for one.
FAULTS = (_exposure, _white_balance, _glare, _blur, _noise, _crude_resize, _jpeg)
CHANCES = (0.3, 0.3, 0.2, 0.2, 0.2, 0.08, 0.12)
WORST_FAULT_CHANCES = (0.02, 0.0, 0.3, 0.28, 0.3, 0.04, 0.06)  # adapting alone undoes the first two


def camera_faults(images: Tensor, frequency: float = 1) -> Tensor:
    """Each image gets its own few faults. At `frequency` 1, about one image in five gets none."""
    images = images.clone()
    for fault, chance in zip(FAULTS, CHANCES, strict=True):
        if (chosen := uniform(images) < frequency * chance).any():
            images[chosen] = fault(images[chosen], uniform(images, 1, 1, 1)[chosen]).clamp(0, 1)
    return images


def one_camera(images: Tensor) -> Tensor:
    """All images get the same faults: one that is strong, and often some mild ones."""
    worst = int(torch.multinomial(torch.tensor(WORST_FAULT_CHANCES), 1))
    for index, (fault, chance) in enumerate(zip(FAULTS, CHANCES, strict=True)):
        if index == worst or torch.rand(()) < chance / 2:
            low, high = (0.5, 1.0) if index == worst else (0.0, 0.4)
            images = fault(images, uniform(images[:1], 1, 1, 1, low=low, high=high)).clamp(0, 1)
    return images
