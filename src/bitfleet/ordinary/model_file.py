"""The .bfm file of an ordinary network. Only Python reads a float body; the C library reads all else."""

import json
import math
import zlib
from dataclasses import fields
from typing import Any, get_args

import numpy as np
import safetensors.numpy

from bitfleet.errors import BitfleetError
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import DAMPINGS, Recogniser, RuleTables
from bitfleet.model.container import EXTERNAL_BODY, INT8_BODY, Header, ModelReader, encode_file, lay_out
from bitfleet.model.model_file import pack_recogniser, recogniser_floats, unpack_recogniser
from bitfleet.model.network import Floats
from bitfleet.ordinary.head import has_dense_head, split_head
from bitfleet.ordinary.int8_file import decode_body, encode_body
from bitfleet.ordinary.int8_network import lacking
from bitfleet.ordinary.model import OrdinaryArchitecture, OrdinaryModel
from bitfleet.ordinary.network import Kind, Layer, Network, Window
from bitfleet.ordinary.released_files import read_released

MOST_TENSOR_VALUES = 2**28
_LAYER_ARRAYS = ("weights", "bias")
_HEADER_BYTES, _HEADER_BYTES_A_LAYER = 512, 256


def _structure(model: OrdinaryModel) -> dict[str, Any]:
    """JSON has no infinity, so a layer's numbers are text."""
    network = model.network
    layers = [[each.kind, each.inputs, each.window, list(map(str, each.numbers))] for each in network.layers]
    return {"input_shape": network.input_shape, "layers": layers, "taps": model.taps}


def _layer_arrays(network: Network) -> dict[str, Floats]:
    return {
        f"{number}.{name}": np.ascontiguousarray(array, "<f4")
        for number, layer in network.numbered()
        for name in _LAYER_ARRAYS
        if (array := getattr(layer, name)) is not None
    }


def fingerprint(model: OrdinaryModel) -> int:
    """A checksum of all that the logits depend on. It must stay what release 0.2 gave the same model."""
    tables = {field.name: getattr(model.tables, field.name) for field in fields(RuleTables)}
    tables |= vars(tables.pop("recogniser"))
    for name in "widths", *DAMPINGS:
        del tables[name]
    arrays: tuple[Floats, ...]
    if model.int8:
        structure, arrays = encode_body(model.int8, model.taps, ""), split_head(model.network)[1:]
    else:
        structure, arrays = (
            json.dumps(_structure(model)).encode(),
            tuple(_layer_arrays(model.network).values()),
        )
    checksum = zlib.crc32(structure)
    for values in (*arrays, *tables.values()):
        checksum = zlib.crc32(np.ascontiguousarray(values, "<f4").data, checksum)
    return checksum


def header_of(architecture: OrdinaryArchitecture) -> Header:
    first, *later = (channels for _, _, channels in architecture.tap_shapes)
    words = [*architecture.input_shape, architecture.classes, first, 0, 0, 0, 2 + 2 * len(later)]
    header = Header(words, [(width, 0, 0, 0) for width in later], features=architecture.features)
    if architecture.int8 is None:
        return header._replace(body=EXTERNAL_BODY)
    name_bytes = len(architecture.name.encode(errors="replace"))
    return header._replace(body=INT8_BODY, body_bytes=architecture.int8.body_bytes + name_bytes)


def _tensor_shapes(header: Header) -> dict[str, tuple[int, ...]]:
    """In the file's order, which is that of a binary model's."""
    classes, first = header.words[3:5]
    channels = first + sum(block[0] for block in header.blocks)
    return {
        "mean": (channels,),
        "head_weights": (classes, header.features),
        "head_bias": (classes,),
        "class_mean": (classes, channels),
        "recogniser": (recogniser_floats(first, channels, classes),),
        "deviation": (channels,),
        "class_variance": (classes, channels),
        "spread": (channels,),
    }


def _encoded_body(model: OrdinaryModel) -> bytes:
    if model.int8:
        if reason := lacking(model.network):
            raise BitfleetError(f"{model.name} cannot run in int8: it has {reason}")
        return encode_body(model.int8, model.taps, model.name)
    description = json.dumps(_structure(model) | {"name": model.name}).encode()
    arrays: dict[str, Any] = _layer_arrays(split_head(model.network).body)
    return safetensors.numpy.save({"description": np.frombuffer(description, np.uint8), **arrays})


def encode_model(model: OrdinaryModel, *, with_body: bool = True) -> bytes:
    """Without its body, the file serves only a runtime whose engine has the body already."""
    _, weights, bias = split_head(model.network)
    body = _encoded_body(model) if with_body else b""
    header = header_of(model.architecture)._replace(fit=model.fit, body_bytes=len(body))
    tensors = vars(model.tables) | {"head_weights": weights, "head_bias": bias}
    tensors["recogniser"] = pack_recogniser(model.tables.recogniser)
    if any(tensors[name].shape != shape for name, shape in _tensor_shapes(header).items()):
        raise BitfleetError(f"this model's tables do not match its network, {model.architecture}")
    sections = [np.asarray(tensors[name], "<f4").tobytes() for name in _tensor_shapes(header)]
    return encode_file(header, lay_out(header, [*sections, body]), fingerprint(model), model)


def flash_bytes(architecture: OrdinaryArchitecture) -> int:
    """The size of a float model's file without its lessons, labels and metadata, or a little more."""
    shapes = _tensor_shapes(header_of(architecture))
    tables = sum(math.prod(shape) for name, shape in shapes.items() if not name.startswith("head"))
    return (
        _HEADER_BYTES
        + _HEADER_BYTES_A_LAYER * dict(architecture.work)["layer"]
        + 4 * (architecture.parameters + tables)
    )


def decode_model(reader: ModelReader) -> OrdinaryModel:
    header = reader.header
    tensors: dict[str, Any] = {
        name: reader.take("<f4", math.prod(shape)).reshape(shape).copy()
        for name, shape in _tensor_shapes(header).items()
    }
    _require_finite(tensors)
    body, int8 = reader.take("u1", header.body_bytes).tobytes(), None
    head = tensors.pop("head_weights")[:, None, None], tensors.pop("head_bias")
    if header.body == INT8_BODY:
        int8, taps, name = decode_body(body, head)
        network = int8.network
    else:
        network, taps, name = _decoded_float_body(body, head)
    tensors["recogniser"] = unpack_recogniser(tensors["recogniser"], header.words[4], network.classes)
    tables = RuleTables(tuple(network.shapes[tap][2] for tap in taps), **tensors)
    model = OrdinaryModel(name, network, taps=taps, tables=tables, int8=int8, **reader.rest())
    own = header_of(model.architecture)
    if (own.words, own.blocks, own.features, own.body) != (*header[:2], header.features, header.body):
        raise ValueError("the header is not the network's")
    return model


def _require_finite(arrays: dict[str, Any]) -> None:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise BitfleetError("it holds a value that is not finite")


def _decoded_float_body(body: bytes, head: tuple[Floats, Floats]) -> tuple[Network, tuple[int, ...], str]:
    try:
        arrays = safetensors.numpy.load(body)
    except safetensors.SafetensorError as error:
        raise ValueError("its body is not a safetensors file") from error
    description = json.loads(arrays.pop("description").tobytes())
    _require_finite(arrays)
    last = len(description["layers"])
    if description["layers"][-1][0] == "convolution" and f"{last}.weights" not in arrays:
        arrays |= {f"{last}.weights": head[0], f"{last}.bias": head[1]}
    return *_network(description, arrays), str(description["name"])


def decode_released(content: bytes) -> OrdinaryModel:
    header, arrays = read_released(content)
    (network, taps), labels = _network(header, arrays), tuple(map(str, header["labels"]))
    widths, classes = tuple(network.shapes[tap][2] for tap in taps), network.classes
    if len(labels) != classes:
        raise ValueError("the labels are not the network's")
    shapes: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(("mean", "deviation", "spread", "presence_weights"), (sum(widths),)),
        **dict.fromkeys(("class_mean", "class_variance"), (classes, sum(widths))),
        "signature_axes": (RULE.SIGNATURE, 2 * widths[0]),
        "signature_offset": (RULE.SIGNATURE,),
        "class_shares": (classes,),
    }
    values: dict[str, Any] = {name: arrays[name].reshape(shape).copy() for name, shape in shapes.items()}
    names = [field.name for field in fields(Recogniser)]
    values |= {name: arrays[name].item() for name in names if name not in (*shapes, *DAMPINGS)}
    values |= dict.fromkeys(DAMPINGS, RULE.PLAIN_DAMPING)
    known = Recogniser(**{name: values.pop(name) for name in names})
    tables = RuleTables(widths, recogniser=known, **values)
    return OrdinaryModel(str(header["name"]), network, labels, taps, tables, dict(header["metadata"]), "crop")


def _network(description: dict[str, Any], arrays: dict[str, Floats]) -> tuple[Network, tuple[int, ...]]:
    layers = (_layer(number, entry, arrays) for number, entry in enumerate(description["layers"], start=1))
    height, width, channels = _whole_numbers(description["input_shape"])
    network, taps = Network((height, width, channels), tuple(layers)), _whole_numbers(description["taps"])
    if max(map(math.prod, network.shapes)) > MOST_TENSOR_VALUES:
        raise BitfleetError("one of its tensors would need more than 1 GiB")
    in_body = range(1, len(network.shapes) - has_dense_head(network))
    if network.shapes[-1][:2] != (1, 1) or not taps or list(taps) != [tap for tap in in_body if tap in taps]:
        raise ValueError("the logits or the adapted tensors are not the network's")
    return network, taps


def _whole_numbers(values: Any) -> tuple[int, ...]:
    if not all(type(value) is int and value >= 0 for value in values):
        raise ValueError("a size is not a whole number")
    return tuple(values)


def _layer(number: int, entry: Any, arrays: dict[str, Floats]) -> Layer:
    kind, inputs, window, numbers = entry
    if kind not in get_args(Kind) or max(inputs := _whole_numbers(inputs)) >= number:
        raise ValueError(f"layer {number} is of no known kind, or reads a later one")
    weights, bias = (arrays.get(f"{number}.{name}") for name in _LAYER_ARRAYS)
    return Layer(
        kind, inputs, Window(*map(_whole_numbers, window)), weights, bias, tuple(map(float, numbers))
    )
