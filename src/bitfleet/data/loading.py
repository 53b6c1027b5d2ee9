"""Turns a name or a path into a data set."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bitfleet.data.dataset import DATASET_NAMES, Dataset, Fit, Shape, Split, fit_for
from bitfleet.data.images import check_fit, fit_images
from bitfleet.data.joining import distinct_rows, joined, sources_of
from bitfleet.data.official import FASHION_LABELS, official_place, read_idx_split, read_official
from bitfleet.data.released import open_released
from bitfleet.errors import BitfleetError

DEFAULT_PHOTO_SHAPE = (32, 32, 3)
MAX_SIDE = 1024

FASHION_SAMPLE = Path(__file__).parent / "samples" / "fashion-mnist"
DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def load_dataset(
    name_or_path: str | os.PathLike[str],
    shape: Shape | None = None,
    *,
    fit: Fit | None = None,
    full: bool = False,
    most: int | None = None,
) -> Dataset:
    """One of `DATASET_NAMES`, a folder in an official layout, or a folder of labelled photos.

    Several are joined by ` + `.

    Images come at `shape` (H, W, C) if it is given, by the model's `fit`. The name `fashion-mnist` means
    the bundled sample, which has no training part, unless `full` asks for the whole set. With `most`,
    a larger part is thinned to that many images, in its classes' proportions.
    """
    return load_datasets(name_or_path, [shape], fit=fit, full=full, most=most)[0]


def load_datasets(
    name_or_path: str | os.PathLike[str],
    shapes: Sequence[Shape | None],
    *,
    fit: Fit | None = None,
    full: bool = False,
    most: int | None = None,
) -> list[Dataset]:
    """The same images, in the same order, at each of several shapes. A photo is decoded once for all."""
    shapes, fit = [shape and check_shape(shape) for shape in shapes], check_fit(fit_for(shapes[0], fit))
    first, *added = sources_of(name_or_path)
    sets = [_load(first, shapes, fit, full, most)]
    for source in added:
        known = [label for own in sets for label in own[0].labels]
        sets.append(_load(source, [dataset.shape for dataset in sets[0]], fit, full, most, known))
    if not added:
        return sets[0]
    kept = distinct_rows([own[-1] for own in sets])
    return [joined(own, kept) for own in zip(*sets, strict=True)]


def _load(
    name_or_path: str,
    shapes: Sequence[Shape | None],
    fit: Fit,
    full: bool,
    most: int | None,
    known: Sequence[str] = (),
) -> list[Dataset]:
    """`known` are the classes of the data that this is added to."""
    if name_or_path == "fashion-mnist" and not full:
        held_out, test = (read_idx_split(FASHION_SAMPLE, prefix) for prefix in ("held-out", "t10k"))
        sample = Dataset("fashion-mnist", FASHION_LABELS, (28, 28, 1), None, held_out, test)
        return [_reshaped(sample, shape, fit, most) for shape in shapes]
    folder = _folder(name_or_path)
    if official := read_official(folder):
        return [_reshaped(official, shape, fit, most) for shape in shapes]
    if open_released(folder):
        raise BitfleetError(
            f"{folder} is a released corruption benchmark, without clean images. It serves as "
            "`bitfleet evaluate --data`; a supernet then needs the clean set as --source-data."
        )

    from bitfleet.data.photo_sets.reading import read_photo_set

    photo_sets = read_photo_set(folder, [shape or DEFAULT_PHOTO_SHAPE for shape in shapes], fit, known)
    return [_reshaped(dataset, None, fit, most) for dataset in photo_sets]


def is_photo_folder(name_or_path: str | os.PathLike[str]) -> bool:
    """Whether this is a folder of the user's own, rather than a public data set."""
    folders = [
        Path(source).expanduser() for source in sources_of(name_or_path) if source not in DATASET_NAMES
    ]
    return any(folder.is_dir() and official_place(folder) is None for folder in folders)


def check_shape(shape: Shape) -> Shape:
    height, width, channels = map(int, shape)
    if channels not in (1, 3) or not 1 <= min(height, width) <= max(height, width) <= MAX_SIDE:
        raise BitfleetError(
            f"Images of {height}x{width}x{channels} are not supported: a side has 1 to "
            f"{MAX_SIDE} pixels, and there are 1 or 3 channels."
        )
    return height, width, channels


def _folder(name_or_path: str | os.PathLike[str]) -> Path:
    if name_or_path == "fashion-mnist":
        if not DEBIAN_FASHION_MNIST.is_dir():
            raise BitfleetError(
                "Only a sample of Fashion-MNIST is bundled, without training images. Install "
                "Debian's package dataset-fashion-mnist, or give the path of a folder with the "
                "four files from https://github.com/zalandoresearch/fashion-mnist."
            )
        return DEBIAN_FASHION_MNIST
    if name_or_path == "cifar10":
        from bitfleet.data.download import fetch_cifar10

        return fetch_cifar10()
    folder = Path(name_or_path).expanduser()
    if not folder.is_dir():
        hint = " Unpack it first." if folder.suffix in (".gz", ".tgz", ".tar", ".zip") else ""
        hint = " Give the folder that holds the table." if folder.suffix.lower() == ".csv" else hint
        raise BitfleetError(
            f"The data {str(name_or_path)!r} is neither a folder nor one of the names "
            f"{', '.join(DATASET_NAMES)}.{hint}"
        )
    return folder


def _reshaped(dataset: Dataset, shape: Shape | None, fit: Fit, most: int | None) -> Dataset:
    def rows(split: Split) -> slice | np.ndarray:
        if most is None or len(split) <= most:
            return slice(None)
        return np.sort(np.argsort(split.labels, kind="stable")[np.arange(most) * len(split) // most])

    def fitted(split: Split) -> Split:
        split = split[rows(split)]
        return Split(fit_images(split.images, shape or dataset.shape, fit), split.labels)

    return replace(
        dataset,
        shape=shape or dataset.shape,
        train=None if dataset.train is None else fitted(dataset.train),
        held_out=fitted(dataset.held_out),
        test=fitted(dataset.test),
        files=dataset.files if most is None else {},
        fit=fit,
        near_copies={part: own[rows(getattr(dataset, part))] for part, own in dataset.near_copies.items()},
    )
