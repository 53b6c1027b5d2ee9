"""Decides whether an exported file computes what the native runtime computes.

Two right implementations usually agree to five digits. Now and then rounding moves a value across
a sign's threshold, and that image's logits then differ visibly. A wrong file, however, is off on
nearly every image. So the check counts images that match closely. It does not compare top-1
classes, which near ties would upset and a wrong file can get right.
"""

import math
from typing import NamedTuple

import numpy as np

from bitfleet.data import Fit, list_images, load_dataset, load_image
from bitfleet.data.images import fit_images
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.graphs.graph import Array
from bitfleet.model import Architecture, Shape

FLIPS_PER_SIGN = 1e-6  # well above the rate seen in any engine
TILE = 32


class Agreement(NamedTuple):
    images: int
    matching: int  # images whose logits differ by rounding alone
    same_class: int

    def __str__(self) -> str:
        return f"{self.images} images, {self.matching} with the same logits, {self.same_class} the same class"


def check_images(shape: Shape, count: int, seed: int = 0) -> Array:
    """uint8 images that differ in colour, contrast and grain, so that their logits differ too.

    A large one repeats a tile. Its layers then hold few distinct values, and as few flipped signs
    as a small one's; otherwise every image would have some.
    """
    rng = np.random.default_rng(seed)
    height, width, channels = shape
    rows, columns = np.arange(height)[:, None] % TILE, np.arange(width) % TILE
    images = np.empty((count, *shape), np.uint8)
    for image in images:
        tile = np.zeros((TILE, TILE, channels))
        for cell in (1, 2, 4, 8, 16):
            coarse = rng.normal(0, rng.uniform(0.1, 1), (TILE // cell, TILE // cell, channels))
            tile += coarse.repeat(cell, 0).repeat(cell, 1)
        tile = tile * rng.uniform(8, 70) / tile.std() + rng.uniform(70, 185, channels)
        image[...] = tile.clip(0, 255).astype(np.uint8)[rows, columns]
    return images


def object_images(shape: Shape, count: int) -> Array:
    """Photos from the bundled sample. A model takes `check_images` for empty scenes, and learns nothing."""
    return fit_images(load_dataset("fashion-mnist").held_out.images[:count], shape, "whole")


def folder_images(folder: StrPath, shape: Shape, fit: Fit, most: int) -> Array:
    """At most `most` images, spread evenly over a folder."""
    paths = list_images(folder)
    if not paths:
        raise BitfleetError(f"{folder} holds no images")
    return np.stack([load_image(path, shape, fit=fit) for path in paths[:: math.ceil(len(paths) / most)]])


def as_input(images: Array) -> Array:
    """uint8 pixels as the floats in 0..1 that exported graphs take."""
    return images.astype(np.float32) / np.float32(255)


def matching_logits(logits: Array, native: Array) -> Array:
    """For each image, whether its logits differ from the native ones by rounding alone."""
    tolerance = 1e-3 * native.std(axis=0).mean() + 2e-5 * np.abs(native).max()
    return np.asarray(np.abs(logits - native).max(axis=1) <= tolerance)


def share_without_flips(architecture: Architecture) -> float:
    """A low estimate of the share of ordinary photos on which no sign flips."""
    return math.exp(-FLIPS_PER_SIGN * sum(math.prod(layer.input_shape) for layer in architecture.layers))


def require_enough(matches: Array, expected_share: float, what: str) -> None:
    if matches.sum() < math.floor(0.6 * expected_share * len(matches)):
        raise BitfleetError(
            f"the export failed its check, so nothing was written: its {what} match the native "
            f"runtime's on only {matches.sum()} of {len(matches)} images. This is a fault in bitfleet."
        )


def require_agreement(logits: Array, native: Array, expected_share: float = 1.0) -> Agreement:
    """Raise unless `logits` [N, classes] are the native ones, but for the odd flipped sign."""
    if not (np.isfinite(logits).all() and np.isfinite(native).all()):
        raise BitfleetError("the export failed its check, so nothing was written: some logits are not finite")
    matches = matching_logits(logits, native)
    require_enough(matches, expected_share, "logits")
    same_class = logits.argmax(axis=1) == native.argmax(axis=1)
    return Agreement(len(matches), int(matches.sum()), int(same_class.sum()))
