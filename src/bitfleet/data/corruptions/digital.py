"""Exposure, warping, low resolution and compression."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image

from bitfleet.data.corruptions.filters import gaussian_filter, sample_bilinear
from bitfleet.data.randomness import ImageRandom

JPEG_BLOCK = 8
JPEG_MAX_SIDE = 65_000


def brightness(planes: np.ndarray, _: ImageRandom, lift: float) -> np.ndarray:
    """Raises HSV's value, which scales a pixel's channels alike; black turns grey."""
    value = planes.max(axis=1, keepdims=True)
    shares = (planes + (value == 0)) / np.maximum(value, 1)
    return shares * np.minimum(value + 255 * lift, 255)


def contrast(planes: np.ndarray, _: ImageRandom, factor: float) -> np.ndarray:
    means = planes.mean(axis=(2, 3), keepdims=True, dtype=np.float64).astype(np.float32)
    return (planes - means) * factor + means


def saturate(planes: np.ndarray, _: ImageRandom, factor: float, lift: float) -> np.ndarray:
    """Changes HSV's saturation. A grey pixel has the hue red; a one-channel image stays as it is."""
    if planes.shape[1] == 1:
        return planes
    value = planes.max(axis=1, keepdims=True)
    chroma = value - planes.min(axis=1, keepdims=True)
    red = np.array([0, 1, 1], np.float32)[:, None, None]
    hue = np.where(chroma > 0, (value - planes) / np.maximum(chroma, 1), red)
    return value - hue * np.minimum(chroma * factor + value * lift, value)


def elastic_transform(
    planes: np.ndarray, random: ImageRandom, amplitude: float, smoothness: float, tilt: float
) -> np.ndarray:
    """A random affine map, then a smooth random displacement. Lengths are shares of the side."""
    height, width = planes.shape[2:]
    side = min(height, width)
    rows = np.arange(height, dtype=np.float32)[:, None]
    columns = np.arange(width, dtype=np.float32)

    corners = np.array([[1, 1], [1, -1], [-1, -1]]) * max(side // 3, 1)
    anchors = np.array([height // 2, width // 2]) + corners
    moved = anchors + random.uniform(-tilt * side, tilt * side, 3, 2)
    moved = np.concatenate([moved, np.ones((len(planes), 3, 1))], axis=2)
    back = np.linalg.solve(moved, anchors[None]).astype(np.float32).T[..., None, None]
    sources = [by_row * rows + (by_column * columns + shift) for by_row, by_column, shift in back]
    tilted = sample_bilinear(planes, sources[0], sources[1], "reflect")

    smooth = gaussian_filter(height, width, smoothness * side, "symmetric", 3)
    field = smooth(random.uniform(-amplitude * side, amplitude * side, 2, height, width))
    return sample_bilinear(tilted, rows + field[:, 0], columns + field[:, 1], "symmetric")


def pixelate(planes: np.ndarray, _: ImageRandom, scale: float) -> np.ndarray:
    height, width = planes.shape[2:]
    half = np.float32(0.501)  # Pillow rounds halves up, after each direction
    narrow = np.floor(planes @ _box_matrix(width, scale) + half)
    return np.floor(_box_matrix(height, scale).T @ narrow + half)


def jpeg_compression(planes: np.ndarray, _: ImageRandom, quality: float) -> np.ndarray:
    count, channels, height, width = planes.shape
    pixels = planes.astype(np.uint8)
    if channels == 3:
        images = [through_jpeg(image, round(quality)) for image in pixels.transpose(0, 2, 3, 1)]
        return np.stack(images).transpose(0, 3, 1, 2)
    # Grey blocks are coded independently, so a column of padded images can share one file.
    padding = ((0, 0), (0, -height % JPEG_BLOCK), (0, 0))
    padded = np.pad(pixels[:, 0], padding, "edge")
    sheets = np.array_split(padded, -(-count // (JPEG_MAX_SIDE // padded.shape[1])))
    decoded = [through_jpeg(sheet.reshape(-1, width), round(quality)) for sheet in sheets]
    return np.concatenate(decoded).reshape(count, 1, -1, width)[:, :, :height]


def through_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file, formats=["JPEG"]))


@lru_cache(maxsize=32)
def _box_matrix(side: int, scale: float) -> np.ndarray:
    """Pillow's box filter down and up again, as a matrix to multiply rows of pixels by."""
    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    small = identity.resize((max(1, int(side * scale)), side), Image.Resampling.BOX)
    return np.asarray(small.resize((side, side), Image.Resampling.BOX))
