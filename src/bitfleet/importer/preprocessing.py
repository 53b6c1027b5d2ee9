"""What a user's graph expects to be done to pixels, and making that part of the network."""

import math
import re
from dataclasses import dataclass

import numpy as np

from bitfleet.errors import BitfleetError, quoted
from bitfleet.model.network import Floats
from bitfleet.ordinary.network import IMAGE, Layer, Network
from bitfleet.ordinary.simplifying import simplified


@dataclass(frozen=True)
class Preprocessing:
    """(pixels in 0..`range` - mean) / std. The mean and deviation are in the graph's own channel order."""

    range: int = 1
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False

    @classmethod
    def from_options(
        cls, range: int | None, mean: str | None, std: str | None, bgr: bool
    ) -> "Preprocessing | None":
        """None if no option was given. A mean or deviation over 1 can only be meant for 0..255."""
        if range is None and mean is None and std is None and not bgr:
            return None
        if range not in (None, 1, 255):
            raise BitfleetError(f"--range is 1 or 255, the value of a white pixel, not {range}")
        means, deviations = _numbers("--mean", mean, 0.0), _numbers("--std", std, 1.0)
        if min(deviations) <= 0:
            raise BitfleetError(f"--std must be more than 0, not {quoted(std)}")
        return cls(range or (255 if max(*means, *deviations) > 1 else 1), means, deviations, bgr)

    @property
    def options(self) -> str:
        """As they are typed."""
        mean, std = (",".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        words = [
            f"--range {self.range}",
            *[f"--mean {mean}"] * (mean != "0"),
            *[f"--std {std}"] * (std != "1"),
        ]
        return " ".join([*words, *["--bgr"] * self.bgr])

    def suits(self, channels: int) -> bool:
        return channels == 3 or (len(self.mean) == len(self.std) == 1 and not self.bgr)

    def scale_and_shift(self, channels: int) -> tuple[Floats, Floats]:
        mean, std = (
            np.broadcast_to(np.array(values, np.float32), channels) for values in (self.mean, self.std)
        )
        return np.float32(self.range) / std, -mean / std

    def __call__(self, image: np.ndarray) -> Floats:
        """A uint8 RGB image as the graph expects it."""
        scale, shift = self.scale_and_shift(image.shape[-1])
        return (image[..., ::-1] if self.bgr else image) * (scale / np.float32(255)) + shift

    def built_into(self, network: Network) -> Network:
        """The network that takes RGB in 0..1."""
        scale, shift = self.scale_and_shift(network.input_shape[2])
        if self.bgr:
            network = network.with_layer_after(IMAGE, Layer("gather", (IMAGE,), numbers=(2, 1, 0)))
            scale, shift = scale[::-1], shift[::-1]
        return simplified(
            network.with_layer_after(IMAGE, Layer("affine", (IMAGE,), weights=scale, bias=shift))
        )


def _numbers(option: str, text: str | None, default: float) -> tuple[float, ...]:
    if text is None:
        return (default,)
    try:
        values = tuple(map(float, re.findall(r"[^\s,;()\[\]]+", text)))
    except ValueError:
        values = ()
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise BitfleetError(
            f"{option} takes one number or three, as in 0.485,0.456,0.406; not {quoted(text)}"
        )
    return values


USUAL = (
    Preprocessing(),
    Preprocessing(1, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),  # torchvision and timm
    Preprocessing(1, (0.5,), (0.5,)),  # Keras's MobileNetV2 and Inception
    Preprocessing(255),  # Keras models that rescale for themselves
    Preprocessing(255, (103.939, 116.779, 123.68), bgr=True),  # Caffe, and Keras's ResNet
)
