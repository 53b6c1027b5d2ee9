"""Claiming a path before the work begins, and writing to it when the work is done."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import SoftFileLock, Timeout

from bitfleet.errors import BitfleetError
from bitfleet.files import Content, StrPath, check_writable, file_lock, write_together
from bitfleet.outputs.folder import RecordedFolder
from bitfleet.outputs.kinds import FileKind, FolderKind

REMEDY = "Choose another name, or pass --overwrite."


def _version(path: Path) -> tuple[int, int, int] | None:
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Output:
    """A path that this command alone may write, until its claim ends."""

    def __init__(self, path: Path, kind: FileKind | FolderKind, inputs: list[Path], overwrite: bool) -> None:
        self.path, self._kind, self._inputs, self._overwrite = path, kind, inputs, overwrite
        self.version = _version(path)
        if isinstance(kind, FolderKind):
            RecordedFolder(path, kind, inputs, overwrite).check()
        elif path.exists() and not path.is_file():
            raise BitfleetError(f"{path} is not an ordinary file")
        elif path.exists() and not overwrite:
            self._check_replaceable(kind)

    def _check_replaceable(self, kind: FileKind) -> None:
        if any(self.path.samefile(source) for source in self._inputs):
            raise BitfleetError(f"{self.path} is an input of this command, and would be lost. {REMEDY}")
        if not self.path.stat().st_size:  # as mktemp leaves it
            return
        if kind.matches is None:
            raise BitfleetError(f"{self.path} exists. {REMEDY}")
        if not kind.matches(self.path):
            raise BitfleetError(f"{self.path} exists and is not {kind.noun}. {REMEDY}")

    def write(self, content: bytes | str) -> None:
        _write_files({self: content})

    def write_folder(
        self, files: Mapping[str, Content], description: Mapping[str, Any] | None = None
    ) -> list[str]:
        """Write `files` by relative name, in their order. Returns those kept for the user's edits."""
        assert isinstance(self._kind, FolderKind)
        folder = RecordedFolder(self.path, self._kind, self._inputs, self._overwrite)
        return folder.write(files, description or {})


def _write_files(contents: Mapping[Output, bytes | str]) -> None:
    """If another program has written to one of them meanwhile, all stay, and the results go beside them."""
    if changed := [output for output in contents if _version(output.path) not in (output.version, None)]:
        for number in count(2):
            spares = [output.path.with_stem(f"{output.path.stem}-{number}") for output in contents]
            if not any(spare.exists() for spare in spares):
                break
        write_together(dict(zip(spares, contents.values(), strict=True)))
        places = " and ".join(map(str, spares))
        raise BitfleetError(f"{changed[0].path} changed while this command ran, so the result is in {places}")
    write_together({output.path: content for output, content in contents.items()})
    for output in contents:
        output.version = _version(output.path)


@contextmanager
def claim_outputs(
    kinds: Mapping[Path, FileKind], *, inputs: Iterable[StrPath | None] = (), overwrite: bool = False
) -> Iterator[Callable[[Mapping[Path, bytes | str]], None]]:
    """Claim several files. The function that this yields changes all that it is given, or none."""
    inputs = list(inputs)
    if len({path.expanduser().resolve() for path in kinds}) < len(kinds):
        raise BitfleetError(f"the outputs {' and '.join(map(str, kinds))} must be different files")
    with ExitStack() as claims:
        outputs = {
            path: claims.enter_context(claim_output(path, kind, inputs=inputs, overwrite=overwrite))
            for path, kind in kinds.items()
        }
        yield lambda contents: _write_files({outputs[path]: content for path, content in contents.items()})


@contextmanager
def claim_output(
    path: StrPath,
    kind: FileKind | FolderKind,
    *,
    inputs: Iterable[StrPath | None] = (),
    overwrite: bool = False,
) -> Iterator[Output]:
    """Refuse at once a path that would cost the user a file, and keep other commands away from it.

    Without `overwrite`, only an earlier output of the same `kind` is replaced, and never one of the
    command's `inputs`. Those that are not paths, such as bundled names, are ignored.
    """
    target = Path(path).expanduser()
    sources = [Path(source) for source in inputs if source and Path(source).exists()]
    place = target.resolve()
    if isinstance(kind, FileKind):
        check_writable(target)
    elif target.exists() and not target.is_dir():
        raise BitfleetError(f"{target} is a file; {kind.noun} needs a folder")
    is_new_folder = isinstance(kind, FolderKind) and not place.exists()
    if isinstance(kind, FolderKind):
        lock_path = place / ".bitfleet.lock"
    else:
        lock_path = place.with_name(f".{hashlib.sha256(bytes(place)).hexdigest()[:12]}.lock")
    try:
        with _locked(lock_path, target):
            yield Output(target, kind, sources, overwrite)
    finally:
        if is_new_folder:
            with suppress(OSError):
                place.rmdir()  # only if nothing was written


@contextmanager
def _locked(lock_path: Path, target: Path) -> Iterator[None]:
    check_writable(lock_path)
    lock = file_lock(lock_path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        # Such a lock outlives a command that was killed on another computer.
        stale = f". If none is, delete {lock.lock_file}" if isinstance(lock, SoftFileLock) else ""
        raise BitfleetError(
            f"another bitfleet command is writing {target}; wait for it, or choose another name{stale}"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove an open file, and there the release does it
            lock_path.unlink()
        lock.release()
