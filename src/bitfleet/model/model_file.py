"""The .bfm file: one network, laid out so that the C core reads it in place."""

import json
import math
import struct
import zlib
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath, write_atomically
from bitfleet.model.architecture import Architecture, Block, Stem
from bitfleet.model.network import Adapter, Floats, Model, Norm

MAGIC = b"BFMD"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**30
_ENVELOPE = struct.Struct("<4sIII")  # magic, version, the file's length, CRC-32 of all that follows
_SHAPE, _BLOCK = struct.Struct("<10I"), struct.Struct("<4I")
_ALIGNMENT = 32
_NORM_PARTS = ("gamma", "beta", "mean", "variance")
_TABLES = ("class_mean", "class_square", "spread")
_NEVER_NEGATIVE = ("variance", "class_square", "spread")


def shape_words(architecture: Architecture, adapter_rank: int, prior_norm_count: int) -> list[int]:
    """The header's words before the blocks."""
    ends = [*architecture.input_shape, architecture.classes, *architecture.stem]
    return [*ends, adapter_rank, prior_norm_count, len(architecture.blocks)]


def split_by_norm(architecture: Architecture, values: Floats) -> list[Floats]:
    """Each norm's part of an array whose last axis runs through the norms' channels."""
    starts = accumulate((shape[2] for shape in architecture.norm_shapes), initial=0)
    return [values[..., start:end] for start, end in pairwise(starts)]


def _float_shapes(architecture: Architecture, rank: int, prior_norm_count: int) -> dict[str, tuple[int, ...]]:
    """The float tensors, in the file's order."""
    widths = [shape[2] for shape in architecture.norm_shapes]
    channels, prior_channels = sum(widths), sum(widths[:prior_norm_count])
    classes, features = architecture.classes, architecture.feature_width
    out_channels, *window = architecture.stem_weight_shape
    return {
        "stem_weights": (*window, out_channels),
        "gamma": (channels,),
        "beta": (channels,),
        "mean": (channels,),
        "slopes": (sum(block.width for block in architecture.blocks),),
        "head_weights": (classes, features),
        "head_bias": (classes,),
        "adapter_up": (classes, rank),
        "adapter_down": (rank, features),
        "class_mean": (classes, prior_channels),
        "variance": (channels,),
        "class_square": (classes, prior_channels),
        "spread": (prior_channels,),
    }


def _check_values(tensors: dict[str, Floats], subject: str) -> None:
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all() or (name in _NEVER_NEGATIVE and (tensor < 0).any()):
            raise BitfleetError(
                f"cannot use {subject}: its {name} holds a value that is not finite or is out of range"
            )


def _float_tensors(model: Model, prior_norm_count: int) -> dict[str, Floats]:
    tensors = {
        "stem_weights": np.moveaxis(model.stem_weights, 0, -1),
        "slopes": np.concatenate(model.slopes),
        "head_weights": model.head_weights,
        "head_bias": model.head_bias,
        "adapter_up": model.adapter.up,
        "adapter_down": model.adapter.down,
    }
    for name in _NORM_PARTS + (_TABLES if prior_norm_count else ()):
        norms = model.norms[:prior_norm_count] if name in _TABLES else model.norms
        tensors[name] = np.concatenate([getattr(norm, name) for norm in norms], -1)
    return {name: np.asarray(tensor, "<f4") for name, tensor in tensors.items()}


def _text(model: Model) -> bytes:
    if len(model.labels) != model.architecture.classes or any("\0" in label for label in model.labels):
        raise BitfleetError("a model needs one label for each class, and no label may hold a NUL character")
    return "\0".join([*model.labels, json.dumps(model.metadata, sort_keys=True)]).encode(errors="replace")


def encode_model(model: Model) -> bytes:
    architecture, rank = model.architecture, len(model.adapter.down)
    prior_norm_count = sum(norm.class_mean is not None for norm in model.norms)
    tensors = _float_tensors(model, prior_norm_count)
    shapes = _float_shapes(architecture, rank, prior_norm_count)
    found = [*(tensor.shape for tensor in tensors.values()), *(part.shape for part in model.block_weights)]
    if found != [*(shapes[name] for name in tensors), *(layer.weight_shape for layer in architecture.layers)]:
        raise BitfleetError(f"this model's tensors do not match its architecture, {architecture}")
    _check_values(tensors, "this model")

    header = _SHAPE.pack(*shape_words(architecture, rank, prior_norm_count))
    sections = [
        bytes(_ENVELOPE.size) + header + b"".join(_BLOCK.pack(*block) for block in architecture.blocks),
        *(tensors[name].tobytes() for name in shapes if name in tensors),
        b"".join(np.packbits(weights < 0, bitorder="little").tobytes() for weights in model.block_weights),
    ]
    padded = (section + bytes(-len(section) % _ALIGNMENT) for section in sections)
    body = memoryview(b"".join([*padded, _text(model)]))[_ENVELOPE.size :]
    return _ENVELOPE.pack(MAGIC, FORMAT_VERSION, _ENVELOPE.size + len(body), zlib.crc32(body)) + body


def fingerprint(model: Model) -> int:
    """What ties a saved state to its model: the file's checksum without labels and metadata."""
    return zlib.crc32(encode_model(model)[_ENVELOPE.size : -len(_text(model))])


def save_model(model: Model, path: StrPath) -> None:
    write_atomically(path, encode_model(model))


def read_sealed(source: StrPath | bytes, magic: bytes = MAGIC, kind: str = "model") -> bytes:
    """The bytes of a model or state file. Any other file is refused before it is read."""
    if isinstance(source, bytes | bytearray | memoryview):
        if source[: len(magic)] != magic:
            raise BitfleetError(f"these bytes are not a bitfleet {kind}")
        return bytes(source)
    with open(source, "rb") as file:
        if file.read(len(magic)) != magic:
            is_supernet = kind == "model" and str(source).lower().endswith(".bfs")
            hint = "; `bitfleet search` makes a model from a supernet" if is_supernet else ""
            raise BitfleetError(f"{source} is not a bitfleet {kind} file{hint}")
        chunks = [magic]
        # A file over the limit comes back cut short, and its stated length gives that away.
        while len(chunks) <= MAX_FILE_BYTES >> 20 and (chunk := file.read(2**20)):
            chunks.append(chunk)
    return b"".join(chunks)


def load_model(source: StrPath | bytes) -> Model:
    content = read_sealed(source)
    subject = "this model" if isinstance(source, bytes | bytearray | memoryview) else str(source)
    try:
        _, version, length, checksum = _ENVELOPE.unpack_from(content)
        if version != FORMAT_VERSION:
            raise BitfleetError(f"cannot use {subject}: it was written by another version of bitfleet")
        if length != len(content) or checksum != zlib.crc32(memoryview(content)[_ENVELOPE.size :]):
            raise BitfleetError(f"cannot use {subject}: it is damaged: its length or checksum does not match")
        return _decode(content, subject)
    except (struct.error, ValueError, ArithmeticError, RecursionError) as error:
        raise BitfleetError(f"cannot use {subject}: it is damaged: its parts do not fit together") from error


class _Sections:
    """Reads one aligned section after another."""

    def __init__(self, content: bytes, offset: int) -> None:
        self.content, self.offset = content, offset

    def take(self, dtype: str, count: int) -> NDArray[Any]:
        start = self.offset + -self.offset % _ALIGNMENT
        array = np.frombuffer(self.content, dtype, count, start)
        self.offset = start + array.nbytes
        return array


def _decode(content: bytes, subject: str) -> Model:
    words = _SHAPE.unpack_from(content, _ENVELOPE.size)
    height, width, channels, classes, *stem, rank, prior_norm_count, block_count = words
    start = _ENVELOPE.size + _SHAPE.size
    blocks = tuple(
        Block(*_BLOCK.unpack_from(content, start + index * _BLOCK.size)) for index in range(block_count)
    )
    try:
        architecture = Architecture((height, width, channels), classes, Stem(*stem), blocks)
    except BitfleetError as error:
        raise BitfleetError(f"cannot use {subject}: {error}") from None

    sections = _Sections(content, start + block_count * _BLOCK.size)
    tensors = {
        name: sections.take("<f4", math.prod(shape)).reshape(shape).astype(np.float32)
        for name, shape in _float_shapes(architecture, rank, prior_norm_count).items()
    }
    _check_values(tensors, subject)
    # A block's weights are a multiple of 32 x 32 bits, so no padding lies between them.
    bits = [sections.take("u1", layer.weight_count // 8) for layer in architecture.layers]
    block_weights = tuple(
        (1 - 2 * np.unpackbits(packed, bitorder="little").view(np.int8)).reshape(layer.weight_shape)
        for packed, layer in zip(bits, architecture.layers, strict=True)
    )
    parts = {name: split_by_norm(architecture, tensors[name]) for name in _NORM_PARTS + _TABLES}
    norms = tuple(
        Norm(*(parts[name][index] for name in _NORM_PARTS + (_TABLES if index < prior_norm_count else ())))
        for index in range(len(architecture.norm_shapes))
    )
    labels, metadata = _read_text(content[sections.offset :], classes)
    return Model(
        architecture,
        labels,
        np.ascontiguousarray(np.moveaxis(tensors["stem_weights"], -1, 0)),
        block_weights,
        tuple(np.split(tensors["slopes"], np.cumsum([block.width for block in blocks[:-1]], dtype=int))),
        norms,
        tensors["head_weights"],
        tensors["head_bias"],
        Adapter(tensors["adapter_up"], tensors["adapter_down"]),
        metadata,
    )


def _read_text(text: bytes, classes: int) -> tuple[tuple[str, ...], dict[str, Any]]:
    if not text:
        return tuple(map(str, range(classes))), {}
    *labels, description = text.decode().split("\0")
    metadata = json.loads(description or "{}")
    if len(labels) != classes or not isinstance(metadata, dict):
        raise ValueError("the labels or the metadata are malformed")
    return tuple(labels), metadata
