"""What a command writes, and so what it may replace unasked."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SNIFFED_BYTES = 4096


def opening_bytes(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(SNIFFED_BYTES)


@dataclass(frozen=True)
class FileKind:
    noun: str  # completes "X exists and is not ..."
    matches: Callable[[Path], bool] | None = None  # None: too dear to make again, so never replaced unasked

    @classmethod
    def starting_with(cls, noun: str, *magics: bytes) -> "FileKind":
        return cls(noun, lambda path: opening_bytes(path).startswith(magics))

    @classmethod
    def marked_with(cls, noun: str, mark: bytes) -> "FileKind":
        """Files that have `mark` near their start, as bitfleet's pages and graphs do."""
        return cls(noun, lambda path: mark in opening_bytes(path))


@dataclass(frozen=True)
class FolderKind:
    noun: str
    record: str  # the file in the folder that lists what was written
    format: str  # tells this kind's record from another file of that name
    renewable: bool = True  # whether an earlier one may be replaced unasked
    shared: bool = False  # whether it may start in a folder that holds other files


MODEL = FileKind.starting_with("a bitfleet model", b"BFMD", b"BFMO")
REPORT = FileKind.starting_with("a bitfleet report", b"BFRP")
