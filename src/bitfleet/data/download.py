"""Fetches CIFAR-10 into the cache, once."""

import hashlib
import http.client
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from bitfleet.data.cache_folder import cache_folder
from bitfleet.data.official import CIFAR10_FOLDER, CIFAR10_TEST_FILE, CIFAR10_TRAIN_FILES
from bitfleet.errors import BitfleetError
from bitfleet.files import file_lock

TIMEOUT_SECONDS = 30
CIFAR10_FILES = (*CIFAR10_TRAIN_FILES, CIFAR10_TEST_FILE)


@dataclass(frozen=True)
class Archive:
    url: str
    size_bytes: int
    sha256: str


CIFAR10_ARCHIVE = Archive(
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    170_052_171,
    "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
)
CIFAR10_ARCHIVE_NAME = "cifar-10-binary.tar.gz"


def fetch_cifar10() -> Path:
    """The cached folder of CIFAR-10's batches. An archive put there by hand spares the download."""
    cache = cache_folder()
    folder = cache / CIFAR10_FOLDER
    if _complete(folder):
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with file_lock(cache / "cifar10.lock"), tempfile.TemporaryDirectory(dir=cache) as scratch:
        if _complete(folder):  # another process fetched it while this one waited
            return folder
        archive = cache / CIFAR10_ARCHIVE_NAME
        origin = str(archive)
        if not archive.is_file():
            archive, origin = Path(scratch, CIFAR10_ARCHIVE_NAME), CIFAR10_ARCHIVE.url
            _download(CIFAR10_ARCHIVE, archive, cache)
        with archive.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != CIFAR10_ARCHIVE.sha256:
                raise BitfleetError(
                    f"{origin} is incomplete or altered: its SHA-256 is not "
                    f"{CIFAR10_ARCHIVE.sha256}. {_by_hand(cache)}"
                )
        _unpack(archive, Path(scratch))
        folder.mkdir(exist_ok=True)
        for name in CIFAR10_FILES:
            Path(scratch, name).replace(folder / name)
    return folder


def _complete(folder: Path) -> bool:
    return all((folder / name).is_file() for name in CIFAR10_FILES)


def _download(archive: Archive, target: Path, cache: Path) -> None:
    from rich.console import Console
    from rich.progress import wrap_file

    print(f"Downloading CIFAR-10 ({archive.size_bytes / 1e6:.0f} MB) to {cache}", file=sys.stderr)
    try:
        with (
            urllib.request.urlopen(archive.url, timeout=TIMEOUT_SECONDS) as response,
            wrap_file(response, archive.size_bytes, console=Console(stderr=True), transient=True) as source,
            target.open("wb") as file,
        ):
            while file.tell() <= archive.size_bytes and (block := source.read(1 << 20)):
                file.write(block)
    except (OSError, http.client.HTTPException) as error:
        raise BitfleetError(f"Could not download CIFAR-10 ({error}). {_by_hand(cache)}") from None


def _unpack(archive: Path, target: Path) -> None:
    """Copies the batches out under fixed names, so no path in the archive is ever followed."""
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            name = member.name.rpartition("/")[2]
            if name in CIFAR10_FILES and (source := members.extractfile(member)):
                with (target / name).open("wb") as file:
                    shutil.copyfileobj(source, file)


def _by_hand(cache: Path) -> str:
    return (
        f"Fetch {CIFAR10_ARCHIVE.url} by other means and save it as "
        f"{cache / CIFAR10_ARCHIVE_NAME}, or give the unpacked folder's path as the data."
    )
