"""What a supernet's or model's metadata says of its training: the data, and the corruptions that it saw."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from bitfleet.data.cache_folder import cache_folder
from bitfleet.data.dataset import DATASET_NAMES
from bitfleet.data.joining import JOINED_BY, TAGGED_FOLDER, sources_of
from bitfleet.errors import BitfleetError
from bitfleet.files import write_atomically

KINDS_OF_AUGMENTATION = {
    "camera": frozenset({
        "gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise",
        "defocus_blur", "glass_blur", "motion_blur", "zoom_blur", "gaussian_blur",
        "brightness", "contrast", "fog", "saturate", "pixelate", "jpeg_compression",
    }),
}  # fmt: skip


def _tag(folder: str) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]


def _place_note(tag: str) -> Path:
    return cache_folder() / "places" / tag


def without_paths(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Metadata as a file may hold it, since files get shared and flashed.

    The training folder's path becomes its name and a tag, which only this computer's cache can turn back.
    """
    data = metadata.get("data")
    if not isinstance(data, str):
        return dict(metadata)
    return {**metadata, "data": JOINED_BY.join(map(_without_path, sources_of(data)))}


def _without_path(folder: str) -> str:
    if not re.search(r"[/\\]", folder):
        return folder
    with suppress(OSError):  # without a cache, `own_data` still finds the folder if it lies nearby
        if Path(folder).is_dir() and not _place_note(_tag(folder)).exists():
            write_atomically(_place_note(_tag(folder)), os.fsencode(folder))
    return f"{PureWindowsPath(folder).name}#{_tag(folder)}"


def own_data(metadata: Mapping[str, Any], file: str | os.PathLike[str] | None = None) -> str | None:
    """The name or folder that a supernet or model was trained on, or None if it does not say.

    A folder is also looked for here and beside `file`, the supernet's or model's own.
    """
    stored = metadata.get("data")
    if not stored or not isinstance(stored, str):
        return None
    return JOINED_BY.join(_found(source, file) for source in sources_of(stored))


def _found(stored: str, file: str | os.PathLike[str] | None) -> str:
    if stored in DATASET_NAMES:
        return stored
    starts = [Path.cwd()] if file is None else [Path(file).absolute().parent, Path.cwd()]
    if tagged := TAGGED_FOLDER.fullmatch(stored):
        stored, note = tagged["name"], _place_note(tagged["tag"])
        places = [os.fsdecode(note.read_bytes())] if note.is_file() else []
        places += [str((above / stored).resolve()) for start in starts for above in (start, *start.parents)]
        places = [place for place in places if _tag(place) == tagged["tag"]]
    else:
        places = [str(start / stored) for start in starts]
    if found := next(filter(os.path.isdir, places), None):
        return found
    namesakes = [start / Path(stored).name for start in starts if (start / Path(stored).name).is_dir()]
    advice = f"If it moved to {namesakes[0]}, give that" if namesakes else "Give its new place"
    if tagged and not places:
        raise BitfleetError(
            f"This computer has no record of the training data, {stored}. {advice} as --data."
        )
    raise BitfleetError(
        f"The training data, {places[0]}, is not there any more. {advice} as the data (--data)."
    )


def seen_in_training(metadata: Mapping[str, Any], corruptions: Iterable[str]) -> tuple[str, ...]:
    """Those of the corruptions whose kind the training's augmentation had."""
    kinds: set[str] = set()
    training = metadata.get("training")
    while isinstance(training, Mapping):
        kinds |= KINDS_OF_AUGMENTATION.get(str(training.get("augmentation")), frozenset())
        training = training.get("earlier")  # of the supernet that it started from
    return tuple(name for name in dict.fromkeys(corruptions) if name in kinds)


def seen_in_training_note(metadata: Mapping[str, Any], corruptions: Iterable[str]) -> str | None:
    """The sentence that a result under these corruptions must carry, if any."""
    if not (seen := seen_in_training(metadata, corruptions)):
        return None
    return (
        f"Corruptions of these kinds were seen in training, through its augmentation: {', '.join(seen)}. "
        "Expect less under a shift that is new to the model."
    )
