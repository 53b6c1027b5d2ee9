"""Finds image files and turns them into model input. This is the project's one preprocessing."""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from bitfleet.data.dataset import Shape
from bitfleet.errors import BitfleetError

PREPROCESSING = (
    "Rotate as EXIF says; scale 16-bit values to 8; lay transparency over white; convert to RGB, "
    "or to grey (ITU-R 601) for one channel; crop the centre to the model's aspect ratio; "
    "resize with an antialiased bilinear filter."
)

# HEIC is listed so that such photos are refused by name rather than passed over as stray files.
IMAGE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff",
    ".pgm", ".ppm", ".heic", ".heif",
})  # fmt: skip
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__"})

MAX_IMAGE_PIXELS = 128_000_000
MAX_IMAGE_BYTES = 256 << 20

# A JPEG decodes much faster at reduced scale. This margin keeps the result within a grey level.
DRAFT_MARGIN = 16

# ImageOps.exif_transpose also rewrites the other tags, and fails on the odd ones that cameras leave.
UPRIGHT_FROM_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def load_image(path: str | os.PathLike[str], shape: Shape) -> np.ndarray:
    """The photo at `path` as uint8 [H, W, C]; `PREPROCESSING` lists the steps."""
    check_file_size(Path(path))
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of odd EXIF and of sizes below our limit
        try:
            image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (DRAFT_MARGIN * max(shape[:2]),) * 2)
            image.load()
            turn = UPRIGHT_FROM_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
            return _fit(image if turn is None else image.transpose(turn), shape)
        except Image.DecompressionBombError:
            problem = f"has more than the limit of {MAX_IMAGE_PIXELS // 10**6} million pixels"
        except Image.UnidentifiedImageError:
            problem = "is damaged, or not a JPEG, PNG, WebP, AVIF, BMP, GIF, TIFF or PPM image"
        except Exception as error:  # Pillow's decoders raise many kinds on bad bytes
            problem = f"is damaged ({error})"
    raise BitfleetError(f"{path} {problem}.")


def fit_images(images: np.ndarray, shape: Shape) -> np.ndarray:
    """uint8 images [N, H, W, C] brought to another shape, as their files would be."""
    if images.shape[1:] == tuple(shape):
        return images
    fitted = np.empty((len(images), *shape), np.uint8)
    for row, pixels in enumerate(images):
        fitted[row] = _fit(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), shape)
    return fitted


def check_file_size(path: Path) -> None:
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise BitfleetError(f"{path} is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB.")


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    """The images in a folder and its subfolders in natural order: frame2 before frame10."""
    if not Path(folder).is_dir():
        raise BitfleetError(f"{folder} is not a folder.")
    return list(_walk(Path(folder), frozenset()))


def visible_entries(folder: Path) -> list[Path]:
    """A folder's files and subfolders in natural order, without what systems leave there."""
    names = [name for name in os.listdir(folder) if name[0] != "." and name not in SYSTEM_FOLDERS]
    return [folder / name for name in sorted(names, key=natural_key)]


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Orders digits by value, and ignores case and how accents are encoded."""
    parts = re.split(r"([0-9]+)", unicodedata.normalize("NFKD", name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link back up the tree
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from _walk(entry, ancestors | {real})
        elif entry.suffix.lower() in IMAGE_SUFFIXES and (entry.is_file() or entry.is_symlink()):
            yield entry


def _fit(image: Image.Image, shape: Shape) -> np.ndarray:
    height, width, channels = shape
    if image.mode == "F":
        raise ValueError("floating-point pixels have no known range")
    if image.mode.startswith("I"):  # Pillow's own conversion would clip 16-bit values at 255
        image = Image.fromarray(((np.asarray(image, np.int32) + 128) // 257).clip(0, 255).astype("u1"))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return np.array(image).reshape(shape)
