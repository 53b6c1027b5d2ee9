"""Writing files so that a crash leaves the old ones or the new ones, never a part."""

import os
import re
import shutil
import socket
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bitfleet.errors import BitfleetError

if TYPE_CHECKING:
    from filelock import BaseFileLock

StrPath = str | os.PathLike[str]
Content = bytes | str | Path  # text is written as UTF-8; a path is a finished file to copy

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_TEMPORARY = re.compile(r"\.[0-9a-f]{12}(?:-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9}))?\.partial")
_ABANDONED_SECONDS = 3600


def check_writable(path: StrPath) -> None:
    """Make the folder for an output file and refuse a hopeless path, before any long work."""
    target = Path(path)
    if target.is_dir():
        raise BitfleetError(f"{target} is a folder; give the name of a file")
    target.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(target.parent, os.W_OK):
        raise BitfleetError(f"cannot write in {target.parent}")


def write_atomically(path: StrPath, content: Content) -> None:
    write_together({Path(path): content})


def write_together(contents: Mapping[Path, Content]) -> None:
    """Replace all of these files or, if one cannot be written, none."""
    with _replacing_all() as staged:
        for path, content in contents.items():
            with _staging(path, staged) as temporary:
                if isinstance(content, Path):
                    shutil.copyfile(content, temporary)
                else:
                    temporary.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block succeeds."""
    with _replacing_all() as staged, _staging(path, staged) as temporary:
        yield temporary


def file_lock(path: Path) -> "BaseFileLock":
    """Where the file system has no locks, as on some NFS mounts, a file that names its holder serves."""
    from filelock import FileLock, SoftFileLock

    with suppress(ModuleNotFoundError), tempfile.TemporaryFile(dir=path.parent) as probe:
        import fcntl

        try:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return SoftFileLock(path.with_name(f"{path.name}.holder"))
    return FileLock(path)


@contextmanager
def _staging(path: StrPath, staged: dict[Path, Path]) -> Iterator[Path]:
    """Yields a temporary path beside the file, and enters it in `staged` under the file's real path."""
    check_writable(path)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise BitfleetError(f"{path} is not an ordinary file")
    if target in staged:
        raise BitfleetError(f"two outputs are the same file, {path}")
    temporary = staged[target] = _temporary_beside(target)
    try:
        if target.exists():  # private from the start, until it takes the old file's mode
            temporary.touch(0o600)
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
    except OSError as error:  # a full disk's error names no file, or else the temporary one
        if error.errno is None or (
            error.filename and str(temporary) not in (error.filename, error.filename2)
        ):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def _replacing_all() -> Iterator[dict[Path, Path]]:
    staged: dict[Path, Path] = {}
    old: dict[Path, Path] = {}  # second names of the earlier files, by which they can be put back
    try:
        yield staged
        new = {target for target in staged if not target.exists()}
        for target in staged.keys() - new if len(staged) > 1 else ():
            old[target] = _temporary_beside(target)
            try:
                os.link(target, old[target])
            except OSError:  # FAT has no links
                shutil.copy(target, old[target])
        try:
            for target, temporary in staged.items():
                os.replace(temporary, target)
        except BaseException:
            for target in (target for target, temporary in staged.items() if not temporary.exists()):
                if target in old:
                    shutil.move(old[target], target)
                elif target in new:
                    target.unlink()
            raise
    finally:
        for temporary in (*staged.values(), *old.values()):
            temporary.unlink(missing_ok=True)
        for folder in {target.parent for target in staged}:
            _remove_abandoned(folder)


def _temporary_beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex[:12]}-{_HOST}-{os.getpid()}.partial")


def _remove_abandoned(folder: Path) -> None:
    """Remove what killed saves left: at once if their process is known to have ended, or else when old."""
    with suppress(OSError):
        for name in filter(None, map(_TEMPORARY.fullmatch, os.listdir(folder))):
            import psutil

            path = folder / name[0]
            has_ended = name["host"] == _HOST and not psutil.pid_exists(int(name["process"]))
            with suppress(OSError):  # its own process, or another that tidies, was quicker
                status = path.stat()
                # A second name keeps its file's modification time, but moves its change time.
                changed = status.st_ctime if status.st_nlink > 1 else status.st_mtime
                if has_ended or time.time() - changed > _ABANDONED_SECONDS:
                    path.unlink()
