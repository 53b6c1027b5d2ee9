"""What every .bfm file has around its tensors: an envelope, a header, lessons, labels and metadata."""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath

if TYPE_CHECKING:
    from bitfleet.data.dataset import Fit

MAGIC = b"BFMD"
FORMAT_VERSION = 3
MAX_FILE_BYTES = 2**30
BINARY_BODY, EXTERNAL_BODY, INT8_BODY = range(3)
ENVELOPE = struct.Struct("<4sIII")  # magic, version, the file's length, CRC-32 of all that follows
MALFORMED = (
    struct.error,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AssertionError,
    RecursionError,
)
_PREFACE, _SHAPE, _BLOCK = struct.Struct("<8I"), struct.Struct("<10I"), struct.Struct("<4I")
_ALIGNMENT = 32
_FITS: tuple["Fit", ...] = ("crop", "whole")


class Header(NamedTuple):
    """The C library's `bf_shape`. `words` are its fields before the blocks, less the count of those."""

    words: Sequence[int]
    blocks: Sequence[Sequence[int]]
    fit: "Fit" = "crop"
    is_version_1: bool = False
    body: int = BINARY_BODY
    features: int = 0
    body_bytes: int = 0
    reserved: int = 0


def _padded(section: bytes, start: int = 0) -> bytes:
    return section + bytes(-(start + len(section)) % _ALIGNMENT)


def lay_out(header: Header, sections: Iterable[bytes]) -> bytes:
    """The shape and the tensors, which are all that the logits depend on."""
    shape = _SHAPE.pack(*header.words, len(header.blocks)) + b"".join(_BLOCK.pack(*b) for b in header.blocks)
    return b"".join([_padded(shape, ENVELOPE.size), *map(_padded, sections)])


def seal(magic: bytes, version: int, content: bytes) -> bytes:
    return ENVELOPE.pack(magic, version, ENVELOPE.size + len(content), zlib.crc32(content)) + content


def encode_file(header: Header, tensors: bytes, fingerprint: int, model: Any) -> bytes:
    """`tensors` come from `lay_out`, and `model` gives the lessons, the labels and the metadata."""
    from bitfleet.data.training_record import without_paths  # a device that only reads needs none of data/

    if len(model.labels) != header.words[3] or any("\0" in label for label in model.labels):
        raise BitfleetError("a model needs one label for each class, and no label may hold a NUL character")
    metadata = json.dumps(without_paths(model.metadata), sort_keys=True)
    text = "\0".join([*model.labels, metadata]).encode(errors="replace")
    preface = _PREFACE.pack(
        fingerprint,
        header.is_version_1,
        header.body,
        _FITS.index(header.fit),
        header.features,
        header.body_bytes,
        len(model.lessons),
        header.reserved,
    )
    return seal(MAGIC, FORMAT_VERSION, b"".join([preface, tensors, _padded(model.lessons), text]))


def name_of(source: object, kind: str) -> str:
    """For messages."""
    return str(source) if isinstance(source, str) or hasattr(source, "__fspath__") else f"this {kind}"


def read_sealed(source: StrPath | bytes, magics: tuple[bytes, ...] = (MAGIC,), kind: str = "model") -> bytes:
    """The bytes of a model or state file. Any other file is refused before it is read."""
    if isinstance(source, bytes | bytearray | memoryview):
        if bytes(source[:4]) not in magics:
            raise BitfleetError(f"these bytes are not a bitfleet {kind}")
        return bytes(source)
    with open(source, "rb") as file:
        chunks = [file.read(4)]
        if chunks[0] not in magics:
            is_supernet = kind == "model" and str(source).lower().endswith(".bfs")
            hint = "; `bitfleet search` makes a model from a supernet" if is_supernet else ""
            raise BitfleetError(f"{source} is not a bitfleet {kind} file{hint}")
        # A file over the limit comes back cut short, and its stated length gives that away.
        while len(chunks) <= MAX_FILE_BYTES >> 20 and (chunk := file.read(2**20)):
            chunks.append(chunk)
    return b"".join(chunks)


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Whatever goes wrong inside becomes one message about the file."""
    try:
        yield
    except BitfleetError as error:
        raise BitfleetError(f"cannot use {name}: {error}") from None
    except MALFORMED as error:
        raise BitfleetError(f"cannot use {name}: it is damaged: its parts do not fit together") from error


def checked_version(content: bytes, latest: int) -> int:
    _, version, length, checksum = ENVELOPE.unpack_from(content)
    if version > latest:
        raise BitfleetError("it was written by a newer bitfleet; upgrade to open it")
    if version < 1 or length != len(content) or checksum != zlib.crc32(memoryview(content)[ENVELOPE.size :]):
        raise BitfleetError("it is damaged: its length or checksum does not match")
    return version


class ModelReader:
    """Checks a file and reads its header. `take` then gives one aligned section after another."""

    def __init__(self, content: bytes) -> None:
        version, start = checked_version(content, FORMAT_VERSION), ENVELOPE.size
        preface: Sequence[int] = (0, version == 1, *[0] * 6)
        if version >= 3:
            preface, start = _PREFACE.unpack_from(content, start), start + _PREFACE.size
        _, is_version_1, body, fit, features, body_bytes, self._lesson_bytes, reserved = preface
        *words, block_count = _SHAPE.unpack_from(content, start)
        start += _SHAPE.size
        blocks = [_BLOCK.unpack_from(content, start + index * _BLOCK.size) for index in range(block_count)]
        self.header = Header(
            words, blocks, _FITS[fit], bool(is_version_1), body, features, body_bytes, reserved
        )
        self._content, self._offset = content, start + block_count * _BLOCK.size

    def take(self, dtype: str, count: int) -> NDArray[Any]:
        start = self._offset + -self._offset % _ALIGNMENT
        array = np.frombuffer(self._content, dtype, count, start)
        self._offset = start + array.nbytes
        return array

    def rest(self) -> dict[str, Any]:
        """The fields that every model has, once its tensors have been taken."""
        classes, lessons = self.header.words[3], self.take("u1", self._lesson_bytes).tobytes()
        self.take("u1", 0)
        text = self._content[self._offset :].decode()
        *labels, description = text.split("\0") if text else [*map(str, range(classes)), ""]
        metadata = json.loads(description or "{}")
        if len(labels) != classes or not isinstance(metadata, dict):
            raise ValueError("the labels or the metadata are malformed")
        return {"labels": tuple(labels), "metadata": metadata, "fit": self.header.fit, "lessons": lessons}
