"""Turns pictures into model input. This is the project's one preprocessing."""

import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from bitfleet.data.dataset import FITS, Fit, Shape, fit_for
from bitfleet.data.decoding import decoded_side, pictures
from bitfleet.data.decoding.stills import Picture
from bitfleet.errors import BitfleetError, unknown_name

_UPRIGHT = (
    "Rotate as EXIF says; scale 16-bit values to 8; lay transparency over white; convert to RGB, "
    "or to grey (ITU-R 601) for one channel; "
)
PREPROCESSING: dict[Fit, str] = {
    "whole": _UPRIGHT
    + "resize the whole frame, whatever its aspect ratio, with an antialiased bilinear filter.",
    "crop": _UPRIGHT
    + "crop the centre to the model's aspect ratio; resize with an antialiased bilinear filter.",
}


def load_image(
    path: str | os.PathLike[str], shape: Shape, depth: int | None = None, *, fit: Fit | None = None
) -> np.ndarray:
    """The photo at `path` as uint8 [H, W, C]; `PREPROCESSING` lists the steps.

    Without `fit`, a `Runtime.input_shape` gives its model's, and any other shape a crop.
    `depth` is how many low bits a 16-bit file uses, where it does not say so itself.
    """
    picture = next(pictures(Path(path), decoded_side(max(shape[:2])), depth))
    if isinstance(picture, BitfleetError):
        raise picture
    if picture.number is not None:
        warnings.warn(
            f"{path} has several frames, and this is the first; FrameSource gives all.", stacklevel=2
        )
    return fit_picture(picture, shape, fit_for(shape, fit))


def fit_images(images: np.ndarray, shape: Shape, fit: Fit | None = None) -> np.ndarray:
    """uint8 images [N, H, W, C] brought to another shape, as their files would be."""
    if images.shape[1:] == tuple(shape):
        return images
    fitted = np.empty((len(images), *shape), np.uint8)
    for row, pixels in enumerate(images):
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        fitted[row] = fit_picture(Picture(image, None), shape, fit_for(shape, fit))
    return fitted


def fit_picture(picture: Picture, shape: Shape, fit: Fit) -> np.ndarray:
    """The whole picture, or its centre at the aspect ratio of `shape`, at that size."""
    height, width, channels = shape
    image, mode, box = picture.image, "L" if channels == 1 else "RGB", None
    if check_fit(fit) == "crop":
        ratio = width / height / picture.pixel_aspect
        left = max(0, image.width - image.height * ratio) / 2
        top = max(0, image.height - image.width / ratio) / 2
        box = left, top, image.width - left, image.height - top
    image = image if image.mode == mode else image.convert(mode)
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR, box)).reshape(shape)


def check_fit(name: str) -> Fit:
    for fit in FITS:
        if name.lower() == fit:
            return fit
    raise unknown_name("fit", name, FITS)
