"""Lessons in Python's terms: their labels, and how a saved state holds them."""

import struct
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bitfleet.errors import BitfleetError, quoted
from bitfleet.method_reference.constants import BACKDROP
from bitfleet.method_reference.lessons import Lesson, with_steady_pictures
from bitfleet.method_reference.tables import Floats
from bitfleet.runtime.native import lib
from bitfleet.runtime.state_parts import state_parts

_FIELDS = [
    ("label", f"S{lib.BF_LABEL_BYTES}"),
    ("index", "<u4"),
    ("presence", "<f4"),
    ("picture", "<u4"),
    ("scale", "<f4"),
]
_HEADER = struct.Struct("<II")


def class_label(label: object, labels: Sequence[str]) -> str:
    """The one of `labels` that is meant, whatever its case and spaces, or else a new class's label."""
    if not isinstance(label, str):
        raise BitfleetError(f"a label is a class's name as text, or None for nothing, and not {label!r}")
    if label in labels:
        return label
    from bitfleet.data.dataset import label_key, some_of  # its package takes long to import

    alike = list(dict.fromkeys(known for known in labels if label_key(known) == label_key(label)))
    if len(alike) > 1:
        raise BitfleetError(f"the label {quoted(label)} could mean any of {some_of(alike)}")
    name = unicodedata.normalize("NFC", " ".join(label.split()))
    is_text = not {"Cc", "Cs"}.intersection(map(unicodedata.category, name))
    if not alike and not (is_text and 0 < len(name.encode()) < lib.BF_LABEL_BYTES):
        raise BitfleetError(
            f"a new class's label must be text of 1 to {lib.BF_LABEL_BYTES - 1} bytes in UTF-8, "
            f"and {quoted(label)} is not"
        )
    return alike[0] if alike else name


class SavedLessons(NamedTuple):
    """They suit any model whose body has this hash. A state from before lessons has no hash."""

    body_hash: int | None = None
    number: int = 0
    records: bytes = b""  # and then the backdrop, if there is one

    @classmethod
    def in_state(cls, state: bytes) -> "SavedLessons":
        part = state_parts(state).get("lessons", np.zeros(0)).tobytes()
        if len(part) < _HEADER.size:
            return cls()
        body_hash, number = _HEADER.unpack_from(part)
        return cls(body_hash, number, part[_HEADER.size :])

    def decode(self, labels: Sequence[str], centre: Floats) -> list[Lesson]:
        """With the labels and the feature space's centre of such a model."""
        record, lessons = np.dtype([*_FIELDS, ("values", "i1", len(centre))], align=True), []
        records = np.frombuffer(self.records, record, self.number)
        backdrop, cells = self.records[records.nbytes :], BACKDROP.SIDE**2
        # For each channel, the pictures' cells are followed by two bytes for each edge.
        channels = len(backdrop) // (BACKDROP.PICTURES * cells + 4 * (cells - BACKDROP.SIDE))
        for label, index, _, slot, scale, values in records:
            name = label.partition(b"\0")[0].decode(errors="replace")
            name = name or (None if index == lib.BF_NOTHING else labels[index])
            picture = backdrop[(slot - 1) * cells * channels : slot * cells * channels] if slot else b""
            lessons.append(Lesson(name, centre + scale * values, picture))
        return with_steady_pictures(lessons)
