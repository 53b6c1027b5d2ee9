"""Tells segmentation masks from the photos that they lie beside."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
from PIL import Image

from bitfleet.data.dataset import some_of
from bitfleet.data.decoding import LEAST_DECODED_SIDE
from bitfleet.data.decoding.stills import image_pictures
from bitfleet.errors import BitfleetError

MASK_WORDS = r"masks?|gt|ground[-_ ]?truths?|seg|segs|segmentations?|annotations?|labels?|trimaps?"
MASK_FOLDER = re.compile(MASK_WORDS, re.IGNORECASE)
PHOTO_FOLDER = re.compile(r"images?|imgs?|photos?|jpegimages", re.IGNORECASE)
MASK_AFFIX = re.compile(rf"^({MASK_WORDS})[-_. ]|[-_. ]({MASK_WORDS})([-_ ]?\d)?$", re.IGNORECASE)
MASK_COLOURS, MASK_SHARE = 8, 0.95  # a mask has nearly all its pixels in a few colours
PAIRS_EXAMINED = 12


def without_masks(folder: Path, images: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """The photos among a folder's images, and a note on the others.

    A mask has a photo's name, but for its extension or a word such as `mask`, and only a few colours.
    """
    namesakes: dict[tuple[str, ...], list[tuple[tuple[str, bool], Path]]] = defaultdict(list)
    for path in images:
        folders = path.parts[len(folder.parts) : -1]
        plain = [name for name in folders if not MASK_FOLDER.fullmatch(name)]
        stem = MASK_AFFIX.sub("", path.stem)
        style = path.suffix.lower(), stem != path.stem or len(plain) < len(folders)
        namesakes[*(name for name in plain if not PHOTO_FOLDER.fullmatch(name)), stem].append((style, path))

    pairs_by_style: dict[object, list[tuple[Path, Path]]] = defaultdict(list)
    for files in namesakes.values():
        for (style, path), (other_style, other) in permutations(files, 2):
            if style != other_style and not other_style[1]:
                pairs_by_style[style, other_style].append((path, other))
    masks = {mask for pairs in pairs_by_style.values() for mask in _masks_among(pairs)}

    photos, notes = [path for path in images if path not in masks], []
    if masks:
        notes.append(f"{len(masks):,} masks of photos are left out: {_examples(folder, masks)}.")
    twins = {path for pairs in pairs_by_style.values() for path, other in pairs if not {path, other} & masks}
    if twins:
        notes.append(
            f"{len(twins):,} images are named after another, and are used as photos: "
            f"{_examples(folder, twins)}. If some are masks or depth maps, move them elsewhere."
        )
    return photos, notes


def _masks_among(pairs: list[tuple[Path, Path]]) -> list[Path]:
    """The first files of those pairs that are a mask and its photo. If a sample agrees, it speaks for all."""

    def is_mask(pair: tuple[Path, Path]) -> bool:
        return _has_few_colours(pair[0]) and not _has_few_colours(pair[1])

    verdicts = set(map(is_mask, pairs[:: -(-len(pairs) // PAIRS_EXAMINED)]))
    if len(verdicts) == 1:
        return [path for path, _ in pairs] if verdicts.pop() else []
    masks = [path for path, _ in filter(is_mask, pairs)]
    # A photo may be all black or white, and its mask is a mask all the same.
    return [path for path, _ in pairs if _has_few_colours(path)] if 2 * len(masks) > len(pairs) else masks


def _has_few_colours(path: Path) -> bool:
    try:
        image = next(image_pictures(path, LEAST_DECODED_SIDE, None)).image
    except BitfleetError:  # it stays, and decoding names it
        return False
    pixels = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("RGB"), np.int32)
    counts = np.sort(np.unique(pixels @ [1 << 16, 1 << 8, 1], return_counts=True)[1])
    return bool(counts[-MASK_COLOURS:].sum() >= MASK_SHARE * counts.sum())


def _examples(folder: Path, paths: set[Path]) -> str:
    return some_of([path.relative_to(folder).as_posix() for path in sorted(paths)], 2)
