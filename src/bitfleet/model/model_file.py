"""The .bfm file: one network, laid out so that the C core reads it in place."""

import json
import math
import struct
import zlib
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath, write_atomically
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import Recogniser
from bitfleet.model.architecture import Architecture, Block, Stem
from bitfleet.model.network import Adapter, Floats, Model, Norm

MAGIC = b"BFMD"
FORMAT_VERSION = 2
MAX_FILE_BYTES = 2**30
_ENVELOPE = struct.Struct("<4sIII")  # magic, version, the file's length, CRC-32 of all that follows
_SHAPE, _BLOCK = struct.Struct("<10I"), struct.Struct("<4I")
_ALIGNMENT = 32
_NORM_PARTS = ("gamma", "beta", "mean", "variance")
_TABLES = ("class_mean", "class_square", "spread")
_THRESHOLDS = ("presence_bias", "least_lead", "sure_margin", "one_class_variety", "all_classes_variety")
_THRESHOLD_FLOATS = 8
_RECOGNISER = ("signature_offset", "signature_axes", "presence_weights", "class_shares")
_NEVER_NEGATIVE = ("variance", "class_square", "spread")


def shape_words(architecture: Architecture, adapter_rank: int, prior_norm_count: int) -> list[int]:
    """The header's words before the blocks."""
    ends = [*architecture.input_shape, architecture.classes, *architecture.stem]
    return [*ends, adapter_rank, prior_norm_count, len(architecture.blocks)]


def split_by_norm(architecture: Architecture, values: Floats) -> list[Floats]:
    """Each norm's part of an array whose last axis runs through the norms' channels."""
    starts = accumulate((shape[2] for shape in architecture.norm_shapes), initial=0)
    return [values[..., start:end] for start, end in pairwise(starts)]


def _tabled_norms(prior_norm_count: int, version: int) -> range:
    return range(0, prior_norm_count, 1 if version == 1 else 2)


def _float_shapes(architecture: Architecture, rank: int, tabled: range) -> dict[str, tuple[int, ...]]:
    """The float tensors, in the file's order."""
    widths = [shape[2] for shape in architecture.norm_shapes]
    channels, prior_channels = sum(widths), sum(widths[index] for index in tabled)
    signature = RULE.SIGNATURE * (1 + 2 * widths[0])
    recogniser = _THRESHOLD_FLOATS + signature + prior_channels + architecture.classes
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
        "recogniser": (recogniser if tabled and tabled.step == 2 else 0,),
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


def _pack_recogniser(known: Recogniser) -> Floats:
    thresholds = np.zeros(_THRESHOLD_FLOATS, np.float32)
    thresholds[: len(_THRESHOLDS)] = [getattr(known, name) for name in _THRESHOLDS]
    return np.concatenate([thresholds, *(np.ravel(getattr(known, name)) for name in _RECOGNISER)])


def _unpack_recogniser(values: Floats, architecture: Architecture) -> Recogniser:
    ends = [*accumulate([_THRESHOLD_FLOATS, RULE.SIGNATURE, RULE.SIGNATURE * 2 * architecture.stem.width])]
    thresholds, offset, axes, weights, shares = np.split(values, [*ends, len(values) - architecture.classes])
    named = dict(zip(_THRESHOLDS, thresholds.tolist(), strict=False))
    return Recogniser(axes.reshape(RULE.SIGNATURE, -1), offset, weights, shares, **named)


def _float_tensors(model: Model, tabled: range) -> dict[str, Floats]:
    tensors = {
        "stem_weights": np.moveaxis(model.stem_weights, 0, -1),
        "slopes": np.concatenate(model.slopes),
        "head_weights": model.head_weights,
        "head_bias": model.head_bias,
        "adapter_up": model.adapter.up,
        "adapter_down": model.adapter.down,
    }
    for name in _NORM_PARTS + (_TABLES if tabled else ()):
        norms = [model.norms[index] for index in tabled] if name in _TABLES else model.norms
        tensors[name] = np.concatenate([getattr(norm, name) for norm in norms], -1)
    if tabled and model.recogniser:
        tensors["recogniser"] = _pack_recogniser(model.recogniser)
    return {name: np.asarray(tensor, "<f4") for name, tensor in tensors.items()}


def _text(model: Model) -> bytes:
    if len(model.labels) != model.architecture.classes or any("\0" in label for label in model.labels):
        raise BitfleetError("a model needs one label for each class, and no label may hold a NUL character")
    return "\0".join([*model.labels, json.dumps(model.metadata, sort_keys=True)]).encode(errors="replace")


def encode_model(model: Model) -> bytes:
    architecture, rank = model.architecture, len(model.adapter.down)
    has_tables = [index for index, norm in enumerate(model.norms) if norm.class_mean is not None]
    prior_norm_count = 2 * sum(index % 2 == 0 for index in has_tables)
    # A version-1 model stays one, byte for byte, so that its saved states still belong to it.
    version = 1 if has_tables and not model.recogniser else FORMAT_VERSION
    tabled = _tabled_norms(prior_norm_count, version)
    if has_tables != list(tabled):
        raise BitfleetError("this model's class tables do not match its recogniser; calibrate it again")
    tensors, shapes = _float_tensors(model, tabled), _float_shapes(architecture, rank, tabled)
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
    return _ENVELOPE.pack(MAGIC, version, _ENVELOPE.size + len(body), zlib.crc32(body)) + body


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
        if not 1 <= version <= FORMAT_VERSION:
            raise BitfleetError(f"cannot use {subject}: it was written by another version of bitfleet")
        if length != len(content) or checksum != zlib.crc32(memoryview(content)[_ENVELOPE.size :]):
            raise BitfleetError(f"cannot use {subject}: it is damaged: its length or checksum does not match")
        return _decode(content, version, subject)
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


def _decode(content: bytes, version: int, subject: str) -> Model:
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

    if prior_norm_count % 2 or prior_norm_count > len(architecture.norm_shapes):
        raise ValueError("the class tables cover no whole number of layers")
    tabled = _tabled_norms(prior_norm_count, version)
    sections = _Sections(content, start + block_count * _BLOCK.size)
    tensors = {
        name: sections.take("<f4", math.prod(shape)).reshape(shape).astype(np.float32)
        for name, shape in _float_shapes(architecture, rank, tabled).items()
    }
    _check_values(tensors, subject)
    # A block's weights are a multiple of 32 x 32 bits, so no padding lies between them.
    bits = [sections.take("u1", layer.weight_count // 8) for layer in architecture.layers]
    block_weights = tuple(
        (1 - 2 * np.unpackbits(packed, bitorder="little").view(np.int8)).reshape(layer.weight_shape)
        for packed, layer in zip(bits, architecture.layers, strict=True)
    )
    parts = [split_by_norm(architecture, tensors[name]) for name in _NORM_PARTS]
    norms = [Norm(*own) for own in zip(*parts, strict=True)]
    for index, ends in zip(
        tabled, pairwise(accumulate((len(norms[i].mean) for i in tabled), initial=0)), strict=True
    ):
        norms[index] = replace(norms[index], **{name: tensors[name][..., slice(*ends)] for name in _TABLES})
    labels, metadata = _read_text(content[sections.offset :], classes)
    return Model(
        architecture,
        labels,
        np.ascontiguousarray(np.moveaxis(tensors["stem_weights"], -1, 0)),
        block_weights,
        tuple(np.split(tensors["slopes"], np.cumsum([block.width for block in blocks[:-1]], dtype=int))),
        tuple(norms),
        tensors["head_weights"],
        tensors["head_bias"],
        Adapter(tensors["adapter_up"], tensors["adapter_down"]),
        metadata,
        _unpack_recogniser(tensors["recogniser"], architecture) if tensors["recogniser"].size else None,
    )


def _read_text(text: bytes, classes: int) -> tuple[tuple[str, ...], dict[str, Any]]:
    if not text:
        return tuple(map(str, range(classes))), {}
    *labels, description = text.decode().split("\0")
    metadata = json.loads(description or "{}")
    if len(labels) != classes or not isinstance(metadata, dict):
        raise ValueError("the labels or the metadata are malformed")
    return tuple(labels), metadata
