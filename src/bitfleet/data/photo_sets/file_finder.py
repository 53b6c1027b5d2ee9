"""Finds the photo that a cell of a label table names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from bitfleet.data.listing import IMAGE_SUFFIXES
from bitfleet.data.photo_sets.part_names import part_mentioned

ELSEWHERE = re.compile(r"/|[a-z]:/|[a-z0-9]+:/|\.\./|~/")  # a path on another machine, or an address
IMAGE_SUFFIX = re.compile(
    rf"\.({'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)})(?![\w.-])", re.IGNORECASE
)
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which Label Studio adds to a file's name


class FileFinder:
    """Matches the end of a photo's path, with or without its extension, in any letter case."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self._folder = folder
        self._ending_in: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in files:
            *folders, name = _steps(path.relative_to(folder).as_posix())
            for last in {name, _without_zeros(name.rpartition(".")[0])}:
                for start in range(len(folders) + 1):
                    self._ending_in[*folders[start:], last].append(path)

    def find(self, typed: str, part: str | None = None) -> list[Path]:
        """The photos that fit best: one, unless there is none or the name is ambiguous."""
        is_elsewhere = bool(ELSEWHERE.match(typed.lower().replace("\\", "/")))
        found = self._longest_match(_steps(typed), is_elsewhere)
        if not found and (path := _path_within(typed)):
            *folders, name = _steps(path)
            names = [name, UPLOAD_PREFIX.sub("", name)]
            # The last resort is a photo that was converted to another format after it was labelled.
            for last in (*names, *(each.rpartition(".")[0] for each in names)):
                found = found or self._longest_match([*folders, last], is_elsewhere or path != unquote(typed))
        if len(found) > 1:
            depth = len(self._folder.parts) + len(_steps(typed))
            for is_better in (
                lambda path: len(path.parts) == depth,
                lambda path: part in map(part_mentioned, path.parts[len(self._folder.parts) : -1]) and part,
                lambda path: path.as_posix().endswith(typed),
            ):
                found = list(filter(is_better, found)) or found
        return found

    def _longest_match(self, steps: list[str], is_elsewhere: bool) -> list[Path]:
        for start in range(len(steps)):
            found = self._ending_in.get((*steps[start:-1], _without_zeros(steps[-1])), [])
            if start and not is_elsewhere:  # day1/a.jpg may be data/day1/a.jpg, but never day2/a.jpg
                whole = len(self._folder.parts) + len(steps) - start
                found = [path for path in found if len(path.parts) == whole]
            if found:
                return found
        return []


def has_image_suffix(typed: str) -> bool:
    return bool(IMAGE_SUFFIX.search(typed))


def _path_within(typed: str) -> str | None:
    """The path of a photo in an address, a query, a formula or a record, as tools write them."""
    text = unquote(typed)
    if not (suffix := IMAGE_SUFFIX.search(text)):
        return None
    return re.split(r"""[?&]\w+=|["']|\]\(""", text[: suffix.end()])[-1]


def _steps(path: str) -> list[str]:
    steps = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return [step for step in steps if step not in ("", ".", "..")]


def _without_zeros(name: str) -> str:
    """A spreadsheet turns the name 0042 into 42."""
    return name.lstrip("0") or "0" if name.isdigit() else name
