"""Writing an export's folder without harming anything that the user made.

export.json records a checksum of each file as it was written. Only a file that still has that
checksum is ever replaced or removed.
"""

import hashlib
import json
import shutil
import uuid
from pathlib import Path
from typing import Any

from bitfleet.errors import BitfleetError
from bitfleet.files import write_atomically

MANIFEST = "export.json"
FORMAT = "bitfleet C export 1"
Checksums = dict[str, list[str]]


def _checksum(content: bytes) -> str:
    # Git changes line endings on Windows, and that is no edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _manifest(description: dict[str, Any], checksums: Checksums) -> str:
    return json.dumps({"format": FORMAT, **description, "files": checksums}, indent=2) + "\n"


def _read_checksums(folder: Path) -> Checksums:
    """Those of the export in `folder`; none if it is empty or missing."""
    if folder.exists() and not folder.is_dir():
        raise BitfleetError(f"{folder} is a file; the c format writes a folder")
    if not folder.exists() or not any(folder.iterdir()):
        return {}
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] == FORMAT:
            return {name: list(checksums) for name, checksums in manifest["files"].items()}
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        pass
    raise BitfleetError(
        f"{folder} holds other files and is not an earlier C export; give --out a new or empty folder"
    )


def write_tree(folder: Path, sources: dict[str, str]) -> None:
    """Fill a scratch folder."""
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


class ExportFolder:
    """What writing `sources` to `path` would do. It refuses at once if that would cost the user a file."""

    def __init__(self, path: Path, sources: dict[str, str]) -> None:
        self.path, self.sources = path, sources
        self._earlier = _read_checksums(path)
        self._checksums = {name: _checksum(text.encode()) for name, text in sources.items()}
        self._found = {name: self._inspect(name) for name in [*sources, *self._earlier]}
        foreign = [name for name in sources if self._found[name] and not self._is_ours(name)]
        # An edit can stay if the file that it was made to has not changed since.
        self.kept = [name for name in foreign if self._checksums[name] in self._earlier.get(name, [])]
        if in_the_way := [name for name in foreign if name not in self.kept]:
            raise BitfleetError(
                f"this export would overwrite your own {', '.join(in_the_way)} in {path}. "
                "Move what you want to keep, or give --out a new folder"
            )

    def _inspect(self, name: str) -> str | None:
        """A file's checksum, None if its place is free, or "other" for a link, a folder or a path outside."""
        root = self.path.resolve()
        place = root / name
        if not place.is_relative_to(root) or place.resolve() != place:
            return "other"
        if place.is_file():
            return _checksum(place.read_bytes())
        return "other" if place.exists() or place.parent.is_file() else None

    def _is_ours(self, name: str) -> bool:
        known = [*self._earlier.get(name, []), self._checksums.get(name)]
        return self._found[name] not in (None, "other") and self._found[name] in known

    def write(self, description: dict[str, Any]) -> None:
        final = {name: [checksum] for name, checksum in self._checksums.items()}
        if not self.path.exists():
            self._create(self.sources | {MANIFEST: _manifest(description, final)})
            return
        # With both versions on record, an update that is cut short can simply be run again.
        both = self._earlier | {name: [*self._earlier.get(name, []), *final[name]] for name in final}
        write_atomically(self.path / MANIFEST, _manifest({}, both))
        for name, text in self.sources.items():
            if name not in self.kept and self._found[name] != self._checksums[name]:
                write_atomically(self.path / name, text)
        for name in filter(self._is_ours, self._earlier.keys() - self.sources.keys()):
            (self.path / name).unlink()
        write_atomically(self.path / MANIFEST, _manifest(description, final))

    def _create(self, files: dict[str, str]) -> None:
        target = self.path.resolve()
        partial = target.with_name(f".{uuid.uuid4().hex[:12]}.partial")
        try:
            write_tree(partial, files)
            partial.rename(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
