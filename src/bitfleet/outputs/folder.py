"""A folder of outputs, with a record of each file's checksum as it was written.

Only a file that still has its checksum is ever removed, or replaced unasked.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bitfleet.errors import BitfleetError
from bitfleet.files import Content, write_together
from bitfleet.outputs.kinds import FolderKind

Checksums = dict[str, list[str]]

_NOT_A_FILE = "a link, a folder, or a path that leads outside"


def _checksum(content: Content) -> str:
    # Git changes line endings on Windows, and that is no edit.
    if not isinstance(content, Path):
        raw = content.encode() if isinstance(content, str) else content
        return hashlib.sha256(raw.replace(b"\r\n", b"\n")).hexdigest()
    digest = hashlib.sha256()
    with open(content, "rb") as file:
        for line in file:
            digest.update(line.replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _is_or_holds_a_file(path: Path) -> bool:
    """Hidden files do not count, nor the empty folders that a failed write leaves."""
    if path.name.startswith("."):
        return False
    return path.is_symlink() or not path.is_dir() or any(map(_is_or_holds_a_file, path.iterdir()))


class RecordedFolder:
    def __init__(self, path: Path, kind: FolderKind, inputs: list[Path], overwrite: bool) -> None:
        self._path, self._kind, self._inputs, self._overwrite = path, kind, inputs, overwrite
        self._earlier = self._read_record()

    def _read_record(self) -> Checksums | None:
        try:
            record = json.loads((self._path / self._kind.record).read_bytes())
            if record["format"] == self._kind.format:
                return {name: list(checksums) for name, checksums in record["files"].items()}
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            pass
        return None

    def check(self) -> None:
        """Refuse what can be refused before the files' names are known."""
        kind, remedy = self._kind, "Choose another folder, or pass --overwrite."
        if self._overwrite:
            return
        if self._earlier is not None and not kind.renewable:
            raise BitfleetError(f"{self._path} already holds {kind.noun}. {remedy}")
        others = [path for path in self._path.iterdir() if _is_or_holds_a_file(path)]
        if self._earlier is None and ((others and not kind.shared) or (self._path / kind.record).exists()):
            raise BitfleetError(f"{self._path} holds other files and is not {kind.noun}. {remedy}")

    def write(self, files: Mapping[str, Content], description: Mapping[str, Any]) -> list[str]:
        earlier = self._earlier or {}
        new = {name: _checksum(content) for name, content in files.items()}
        found = {name: self._inspect(name) for name in [*new, *earlier]}
        ours = {name for name in earlier if found[name] in earlier[name] and not self._is_input(name)}
        foreign = [name for name in new if found[name] not in (None, new[name]) and name not in ours]
        # An edit can stay if the file that it was made to has not changed since.
        kept = [name for name in foreign if new[name] in earlier.get(name, []) and not self._overwrite]
        if in_the_way := [name for name in foreign if name not in kept]:
            self._check_replaceable(in_the_way, found)

        changes = {
            self._path / name: files[name] for name in files if name not in kept and found[name] != new[name]
        }
        record = self._record({name: [checksum] for name, checksum in new.items()}, description)
        write_together(changes | {self._path / self._kind.record: record})
        for name in ours - new.keys():
            (self._path / name).unlink()
        return kept

    def _check_replaceable(self, names: list[str], found: dict[str, str | None]) -> None:
        if odd := [name for name in names if found[name] == _NOT_A_FILE]:
            raise BitfleetError(f"{self._path / odd[0]} is {_NOT_A_FILE}; move it, or choose another folder")
        if not self._overwrite:
            raise BitfleetError(
                f"this would overwrite your own {', '.join(names)} in {self._path}. "
                "Move what you want to keep, choose another folder, or pass --overwrite."
            )

    def _inspect(self, name: str) -> str | None:
        """A file's checksum, or None if its place is free."""
        root = self._path.resolve()
        place = root / name
        if not place.is_relative_to(root) or place.resolve() != place:
            return _NOT_A_FILE
        if place.is_file():
            return _checksum(place)
        return _NOT_A_FILE if place.exists() or place.parent.is_file() else None

    def _is_input(self, name: str) -> bool:
        return any((self._path / name).samefile(source) for source in self._inputs)

    def _record(self, checksums: Checksums, description: Mapping[str, Any]) -> str:
        return json.dumps({"format": self._kind.format, **description, "files": checksums}, indent=2) + "\n"
