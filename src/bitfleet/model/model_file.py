"""The .bfm file of a binary network, laid out so that the C library reads it in place."""

import math
import zlib
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath, write_atomically
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import DAMPINGS, Recogniser
from bitfleet.model.architecture import Architecture, Block, Stem
from bitfleet.model.container import (
    BINARY_BODY,
    Header,
    ModelReader,
    decoding,
    encode_file,
    lay_out,
    name_of,
    read_sealed,
)
from bitfleet.model.network import Adapter, Floats, Model, Norm

_NORM_PARTS = ("gamma", "beta", "mean", "variance")
_TABLES = ("class_mean", "class_square", "spread")
_THRESHOLDS = (
    "presence_bias",
    "least_lead",
    "sure_margin",
    "one_class_variety",
    "all_classes_variety",
    *DAMPINGS,
)
_RECOGNISER = ("signature_offset", "signature_axes", "presence_weights", "class_shares")
_NEVER_NEGATIVE = ("variance", "class_square", "spread")


def header_of(architecture: Architecture, adapter_rank: int, prior_norm_count: int) -> Header:
    ends = [*architecture.input_shape, architecture.classes, *architecture.stem]
    return Header([*ends, adapter_rank, prior_norm_count], architecture.blocks)


def split_by_norm(architecture: Architecture, values: Floats) -> list[Floats]:
    """Each norm's part of an array whose last axis runs through the norms' channels."""
    starts = accumulate((shape[2] for shape in architecture.norm_shapes), initial=0)
    return [values[..., start:end] for start, end in pairwise(starts)]


def _tabled_norms(prior_norm_count: int, is_version_1: bool) -> range:
    return range(0, prior_norm_count, 1 if is_version_1 else 2)


def _float_shapes(architecture: Architecture, rank: int, tabled: range) -> dict[str, tuple[int, ...]]:
    """The float tensors, in the file's order."""
    widths = [shape[2] for shape in architecture.norm_shapes]
    channels, prior_channels = sum(widths), sum(widths[index] for index in tabled)
    recogniser = recogniser_floats(widths[0], prior_channels, architecture.classes)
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


def _check_values(tensors: dict[str, Floats]) -> None:
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all() or (name in _NEVER_NEGATIVE and (tensor < 0).any()):
            raise BitfleetError(f"its {name} holds a value that is not finite or is out of range")


def recogniser_floats(stem_width: int, channels: int, classes: int) -> int:
    return len(_THRESHOLDS) + RULE.SIGNATURE * (1 + 2 * stem_width) + channels + classes


def pack_recogniser(known: Recogniser) -> Floats:
    thresholds = np.array([getattr(known, name) for name in _THRESHOLDS], np.float32)
    return np.concatenate([thresholds, *(np.ravel(getattr(known, name)) for name in _RECOGNISER)])


def unpack_recogniser(values: Floats, stem_width: int, classes: int) -> Recogniser:
    ends = [*accumulate([len(_THRESHOLDS), RULE.SIGNATURE, RULE.SIGNATURE * 2 * stem_width])]
    thresholds, offset, axes, weights, shares = np.split(values, [*ends, len(values) - classes])
    named = dict(zip(_THRESHOLDS, thresholds.tolist(), strict=True))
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
        tensors["recogniser"] = pack_recogniser(model.recogniser)
    return {name: np.asarray(tensor, "<f4") for name, tensor in tensors.items()}


def _laid_out(model: Model) -> tuple[Header, bytes]:
    architecture, rank = model.architecture, len(model.adapter.down)
    has_tables = [index for index, norm in enumerate(model.norms) if norm.class_mean is not None]
    prior_norm_count = 2 * sum(index % 2 == 0 for index in has_tables)
    # A version-1 model keeps its tensors, and so its fingerprint and its saved states.
    is_version_1 = bool(has_tables) and not model.recogniser
    tabled = _tabled_norms(prior_norm_count, is_version_1)
    if has_tables != list(tabled):
        raise BitfleetError("this model's class tables do not match its recogniser; calibrate it again")
    tensors, shapes = _float_tensors(model, tabled), _float_shapes(architecture, rank, tabled)
    found = [*(tensor.shape for tensor in tensors.values()), *(part.shape for part in model.block_weights)]
    if found != [*(shapes[name] for name in tensors), *(layer.weight_shape for layer in architecture.layers)]:
        raise BitfleetError(f"this model's tensors do not match its architecture, {architecture}")
    with decoding("this model"):
        _check_values(tensors)

    header = header_of(architecture, rank, prior_norm_count)._replace(
        fit=model.fit, is_version_1=is_version_1
    )
    sections = [
        *(tensors[name].tobytes() for name in shapes if name in tensors),
        b"".join(np.packbits(weights < 0, bitorder="little").tobytes() for weights in model.block_weights),
    ]
    return header, lay_out(header, sections)


def encode_model(model: Model) -> bytes:
    header, tensors = _laid_out(model)
    return encode_file(header, tensors, zlib.crc32(tensors), model)


def fingerprint(model: Model) -> int:
    return zlib.crc32(_laid_out(model)[1])


def save_model(model: Model, path: StrPath) -> None:
    write_atomically(path, encode_model(model))


def load_model(source: StrPath | bytes) -> Model:
    content = read_sealed(source)
    with decoding(name_of(source, "model")):
        return decode_model(ModelReader(content))


def decode_model(reader: ModelReader) -> Model:
    if reader.header.body != BINARY_BODY:
        raise BitfleetError("it is an ordinary network, and this needs a binary one")
    height, width, channels, classes, *stem, rank, prior_norm_count = reader.header.words
    blocks = tuple(Block(*block) for block in reader.header.blocks)
    architecture = Architecture((height, width, channels), classes, Stem(*stem), blocks)
    if prior_norm_count % 2 or prior_norm_count > len(architecture.norm_shapes):
        raise ValueError("the class tables cover no whole number of layers")
    tabled = _tabled_norms(prior_norm_count, reader.header.is_version_1)
    tensors = {
        name: reader.take("<f4", math.prod(shape)).reshape(shape).astype(np.float32)
        for name, shape in _float_shapes(architecture, rank, tabled).items()
    }
    _check_values(tensors)
    # A block's weights are a multiple of 32 x 32 bits, so no padding lies between them.
    bits = [reader.take("u1", layer.weight_count // 8) for layer in architecture.layers]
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
    known = tensors["recogniser"]
    return Model(
        architecture,
        stem_weights=np.ascontiguousarray(np.moveaxis(tensors["stem_weights"], -1, 0)),
        block_weights=block_weights,
        slopes=tuple(
            np.split(tensors["slopes"], np.cumsum([block.width for block in blocks[:-1]], dtype=int))
        ),
        norms=tuple(norms),
        head_weights=tensors["head_weights"],
        head_bias=tensors["head_bias"],
        adapter=Adapter(tensors["adapter_up"], tensors["adapter_down"]),
        recogniser=unpack_recogniser(known, architecture.stem.width, classes) if known.size else None,
        **reader.rest(),
    )
