"""The forms an image takes: float in 0..1 for the network, bytes in a buffer."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitfleet.errors import BitfleetError

Images = Tensor | NDArray[np.uint8]

# Resizing with a bicubic filter overshoots 0..1 a little; standardised input does so by far more.
_RANGE_TOLERANCE = 0.25


def as_batch(images: Images, device: torch.device) -> Tensor:
    """Float32 [N, C, H, W] in 0..1, from a tensor (channels first) or a uint8 array (channels last)."""
    if not isinstance(images, Tensor | np.ndarray) or images.ndim not in (3, 4):
        raise BitfleetError(
            "images must be a tensor [N, C, H, W] or a uint8 array [N, H, W, C], with or without N"
        )
    if isinstance(images, np.ndarray):
        if images.dtype != np.uint8:
            raise BitfleetError(f"an image array must be uint8, not {images.dtype}")
        images = torch.from_numpy(np.array(images)).movedim(-1, -3)
    batch = images.detach().to(device)
    batch = batch[None] if batch.ndim == 3 else batch
    if batch.numel() == 0:
        raise BitfleetError(f"there are no pixels in images of shape {list(images.shape)}")
    if batch.dtype == torch.uint8:
        return from_bytes(batch)
    if not ((batch >= -_RANGE_TOLERANCE) & (batch <= 1 + _RANGE_TOLERANCE)).all():
        raise BitfleetError(
            "float images must be finite and lie in 0..1; "
            "give mean and std normalisation to adapt() as preprocess="
        )
    return batch.float()


def to_bytes(images: Tensor) -> Tensor:
    return (images.clamp(0, 1) * 255).round().to(torch.uint8)


def from_bytes(images: Tensor) -> Tensor:
    return images.float() / 255


def appended(buffer: Tensor, frame: Tensor) -> Tensor:
    """The byte buffer with one more frame at its end."""
    return torch.cat([buffer, to_bytes(frame)]) if len(buffer) else to_bytes(frame)
