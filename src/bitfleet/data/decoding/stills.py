"""Images and animations, through Pillow."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from bitfleet.data.decoding.depth import depth_needed, eight_bits, is_deep
from bitfleet.data.decoding.segments import split_jpegs, without_metadata
from bitfleet.errors import BitfleetError

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
HEIC_OPENING = re.compile(rb"....ftyp(he[iv][cxms]|mif1(?!.{0,24}avif)|msf1(?!.{0,24}avi[fs]))", re.DOTALL)
DEEP_FORMATS = ("PNG", "TIFF", "PPM")
MAX_IMAGE_PIXELS = 128_000_000
MAX_IMAGE_BYTES = 256 << 20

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


class Picture(NamedTuple):
    image: Image.Image  # upright, grey or RGB
    number: int | None  # from 0 in a video or animation; None for a photo
    pixel_aspect: float = 1  # a pixel's width over its height


def image_pictures(path: Path, least_side: int, depth: int | None) -> Iterator[Picture]:
    """A photo, or each frame of an animation, a stack of TIFF pages or a row of JPEGs."""
    check_file_size(path)
    frames = _decode(path.read_bytes(), least_side, depth)
    while True:
        with _blaming(path):
            picture = next(frames, None)
        if picture is None:
            return
        yield picture


def file_depth(path: Path) -> int | None:
    """The file's `depth_needed`. None for an 8-bit file, or a damaged one, which decoding will name."""
    with suppress(BitfleetError), _blaming(path), Image.open(path, formats=DEEP_FORMATS) as image:
        if is_deep(image) and image.width * image.height <= MAX_IMAGE_PIXELS:
            check_file_size(path)
            return depth_needed(image, path.read_bytes())
    return None


def check_file_size(path: Path) -> None:
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise BitfleetError(f"{path} is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB.")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of odd EXIF and of sizes below our limit
        try:
            yield
            return
        except Image.DecompressionBombError:
            problem = f"has more than the limit of {MAX_IMAGE_PIXELS // 10**6} million pixels"
        except Image.UnidentifiedImageError:
            problem = "is damaged, or not a JPEG, PNG, WebP, AVIF, HEIC, BMP, GIF, TIFF or PPM image"
        except BitfleetError as error:
            problem = str(error)
        except Exception as error:  # Pillow's decoders raise many kinds on bad bytes
            problem = f"is damaged ({error})"
    raise BitfleetError(f"{path} {problem}.")


def _decode(content: bytes, least_side: int, depth: int | None) -> Iterator[Picture]:
    if HEIC_OPENING.match(content):
        yield Picture(_upright(_heic(content), content, least_side, depth), None)
        return
    jpegs = split_jpegs(content)
    first = next(jpegs)
    image, sound, picture = _first_picture(first, least_side, depth)
    if image.format in ("JPEG", "MPO"):
        # Phones append previews, depth maps and gain maps to a photo; they index them, or differ in size.
        second = next(jpegs, None) if b"MPF\0" not in first else None
        if second is None or _size(second) != _size(sound):
            yield Picture(picture, None)
            return
        yield Picture(picture, 0)
        for number, jpeg in enumerate(chain([second], jpegs), 1):
            yield Picture(_first_picture(jpeg, least_side, depth)[2], number)
        return
    size = image.size
    yield Picture(picture, 0 if getattr(image, "is_animated", False) and _size(sound, 1) == size else None)
    for number in count(1):
        try:
            image.seek(number)
        except EOFError:
            return
        if image.size == size:  # other pages of a TIFF are thumbnails
            yield Picture(_upright(image, sound, least_side, depth), number)


def _heic(content: bytes) -> Image.Image:
    """The primary picture. libheif turns it upright, and its EXIF then says so."""
    try:
        from pillow_heif import HeifImageFile
    except ModuleNotFoundError:
        raise BitfleetError("is a HEIC photo: pip install 'bitfleet[heic]', or convert it to JPEG") from None
    return HeifImageFile(io.BytesIO(content))


def _first_picture(
    content: bytes, least_side: int, depth: int | None
) -> tuple[Image.Image, bytes, Image.Image]:
    """The opened file, its bytes without any metadata that stopped Pillow, and its first picture."""
    for keep_exif in (True, False):
        try:
            image = Image.open(io.BytesIO(content), formats=FORMATS)
            return image, content, _upright(image, content, least_side, depth)
        except Exception:
            content = without_metadata(content, keep_exif)
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    return image, content, _upright(image, content, least_side, depth)


def _size(content: bytes, page: int = 0) -> tuple[int, int] | None:
    with suppress(OSError, EOFError, ValueError, SyntaxError):
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        image.seek(page)
        return image.size
    return None


def _upright(image: Image.Image, content: bytes, least_side: int, depth: int | None) -> Image.Image:
    """The current frame as a new grey or RGB image."""
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    if image.mode == "F":
        raise BitfleetError("has floating-point pixels, whose range is not known")
    image.draft(None, (least_side, least_side))
    plain = eight_bits(image, content, depth) if is_deep(image) else image
    if plain.has_transparency_data:
        plain = Image.alpha_composite(Image.new("RGBA", plain.size, "white"), plain.convert("RGBA"))
    plain = plain.convert("L" if plain.mode == "L" else "RGB")
    with suppress(Exception):  # sound pixels stay as they are if their EXIF cannot be read
        return plain.transpose(UPRIGHT_FROM_ORIENTATION[image.getexif()[ExifTags.Base.Orientation]])
    return plain
