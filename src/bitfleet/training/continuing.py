"""What training from an earlier supernet takes over from it: its classes, and the photos that taught them."""

from contextlib import suppress
from pathlib import Path

from bitfleet.data import is_photo_folder, load_dataset, own_data
from bitfleet.data.dataset import label_key, some_of
from bitfleet.data.joining import JOINED_BY, sources_of
from bitfleet.data.photo_sets.layout import read_layout
from bitfleet.errors import BitfleetError
from bitfleet.model import Supernet


def with_earlier_data(data: str, base: Supernet, file: Path) -> str:
    """`data`, after whatever `base` was trained on and is still there. Every class must have photos."""
    found: list[str] = []
    for source in sources_of(str(base.metadata.get("data") or "")):
        with suppress(BitfleetError):
            found += filter(None, [own_data({"data": source}, file)])
    sources, given = (list(map(_whole_name, names)) for names in (found, sources_of(data)))
    if not set(given) <= set(sources):
        sources = [*(source for source in sources if source not in given), *given]
    present = {label_key(label) for source in sources for label in _classes_in(source)}
    if absent := [label for label in base.labels if label_key(label) not in present]:
        raise BitfleetError(
            f"{file} has the classes {some_of(absent)}, but the data has no photos of them, and those that "
            "it was trained on are not where they were. Training would forget these classes. Give the "
            "earlier photos too, as a first --data, or pass --forget."
        )
    return JOINED_BY.join(sources)


def _whole_name(source: str) -> str:
    return str(Path(source).expanduser().resolve()) if is_photo_folder(source) else source


def _classes_in(source: str) -> set[str]:
    if is_photo_folder(source):
        return {place.label for place in read_layout(Path(source))[0].values()}
    return set(load_dataset(source).labels)
