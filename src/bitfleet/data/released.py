"""The released corruption benchmarks: CIFAR-10-C, CIFAR-100-C and ImageNet-C."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bitfleet.data.corruptions import CATALOGUE, MAX_SEVERITY
from bitfleet.data.dataset import Fit, Shape
from bitfleet.data.images import fit_images, load_image
from bitfleet.data.listing import list_images, natural_key
from bitfleet.data.official import CIFAR10_LABELS
from bitfleet.data.schedules import Domain
from bitfleet.errors import BitfleetError

SEVERITIES = range(1, MAX_SEVERITY + 1)
IMAGENET_SHAPE = (224, 224, 3)


@dataclass(frozen=True)
class ReleasedSet:
    """The same images under each corruption and severity; a source for a `Stream`."""

    folder: Path
    class_names: tuple[str, ...] | None  # None where the files only number the classes
    shape: Shape
    labels: np.ndarray
    files: tuple[Path, ...] | None  # below <corruption>/<severity>/; None for CIFAR's arrays
    images_per_severity: int
    fit: Fit = "crop"

    def __len__(self) -> int:
        return len(self.labels)

    def first(self, count: int) -> "ReleasedSet":
        return replace(self, labels=self.labels[:count])

    def read(self, rows: np.ndarray, domain: Domain) -> np.ndarray:
        if len(domain.steps) != 1 or domain.steps[0][1] not in SEVERITIES:
            raise BitfleetError(
                f"{self.folder} has no images for {domain.name!r}: a released set holds single "
                "corruptions at severities 1 to 5. Give the clean data set to generate any other."
            )
        name, severity = domain.steps[0][0], int(domain.steps[0][1])
        place = self.folder / (f"{name}.npy" if self.files is None else f"{name}/{severity}")
        if not place.exists():
            raise BitfleetError(f"{place} is missing. Unpack it, or leave {name} out.")
        if self.files is not None:
            return np.stack([load_image(place / self.files[row], self.shape, fit=self.fit) for row in rows])
        images = _open_images(place, self.images_per_severity)
        return fit_images(
            np.asarray(images[rows + (severity - 1) * self.images_per_severity]), self.shape, self.fit
        )


def open_released(path: str | os.PathLike[str], shape: Shape | None = None) -> ReleasedSet | None:
    """The released set in this folder, read lazily, or None if the folder is something else."""
    folder = Path(path).expanduser()
    for name in CATALOGUE:
        if (folder / f"{name}.npy").is_file():
            return _open_cifar(folder, folder / f"{name}.npy", shape)
        for severity in SEVERITIES:
            photos = folder / name / str(severity)
            # The classes below tell it from a user's class that happens to be called fog or snow.
            if photos.is_dir() and (files := [file.relative_to(photos) for file in list_images(photos)]):
                if all(len(file.parts) == 2 for file in files):
                    return _open_imagenet(folder, files, shape)
                break
    return None


def _open_cifar(folder: Path, example: Path, shape: Shape | None) -> ReleasedSet:
    labels = _open_array(folder / "labels.npy")
    count = labels.size // MAX_SEVERITY
    if (
        not count
        or labels.dtype.kind not in "iu"
        or labels.min() < 0
        or not np.array_equal(labels, np.tile(labels[:count], MAX_SEVERITY))
    ):
        raise BitfleetError(
            f"{folder / 'labels.npy'} should hold the same class numbers five times, once a severity."
        )
    own_shape = _open_images(example, count).shape[1:]
    names = CIFAR10_LABELS if labels.max() == 9 and own_shape == (32, 32, 3) else None
    return ReleasedSet(folder, names, shape or own_shape, np.array(labels[:count], np.int64), None, count)


def _open_imagenet(folder: Path, files: list[Path], shape: Shape | None) -> ReleasedSet:
    files.sort(key=lambda file: natural_key(file.name))  # the validation set's order mixes the classes
    names, labels = np.unique([file.parts[0] for file in files], return_inverse=True)
    return ReleasedSet(
        folder, tuple(names.tolist()), shape or IMAGENET_SHAPE, labels, tuple(files), len(files)
    )


def _open_images(path: Path, images_per_severity: int) -> np.ndarray:
    images, count = _open_array(path), MAX_SEVERITY * images_per_severity
    if images.dtype != np.uint8 or images.ndim != 4 or len(images) != count or images.shape[3] not in (1, 3):
        raise BitfleetError(
            f"{path} should hold uint8 images [{count}, H, W, 3], not {images.dtype} {list(images.shape)}."
        )
    return images


def _open_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except FileNotFoundError:
        raise BitfleetError(f"{path} is missing. Unpack the whole archive.") from None
    except (ValueError, EOFError) as error:
        raise BitfleetError(f"{path} is cut short or is not a plain array ({error}).") from None
