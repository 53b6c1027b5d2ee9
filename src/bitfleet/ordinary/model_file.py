"""The .bfm file of an ordinary network."""

import json
import math
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from bitfleet.files import StrPath
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import Recogniser, RuleTables
from bitfleet.model.network import Floats
from bitfleet.ordinary.envelope import MALFORMED, Sealed, checksum, float_bytes
from bitfleet.ordinary.model import OrdinaryArchitecture, OrdinaryModel
from bitfleet.ordinary.network import Kind, Layer, Network, Window

MAGIC = b"BFMO"
_FILE = Sealed("model", MAGIC, version=1)
_LAYER_ARRAYS = ("weights", "bias")
_HEADER_BYTES_A_LAYER = 256


def _parts(model: OrdinaryModel) -> tuple[dict[str, Any], dict[str, Floats]]:
    """All that the logits depend on. JSON has no infinity, so a layer's numbers are text."""
    network = model.network
    layers = [[each.kind, each.inputs, each.window, list(map(str, each.numbers))] for each in network.layers]
    arrays = {
        f"{number}.{name}": array
        for number, layer in network.numbered()
        for name in _LAYER_ARRAYS
        if (array := getattr(layer, name)) is not None
    }
    tables = {field.name: getattr(model.tables, field.name) for field in fields(RuleTables)}
    tables |= vars(tables.pop("recogniser"))
    del tables["widths"]
    arrays |= {name: np.asarray(value, np.float32) for name, value in tables.items()}
    return {"input_shape": network.input_shape, "layers": layers, "taps": model.taps}, arrays


def encode_model(model: OrdinaryModel) -> bytes:
    structure, arrays = _parts(model)
    return _FILE.encode(
        {"name": model.name, "labels": model.labels, "metadata": model.metadata} | structure, arrays
    )


def fingerprint(model: OrdinaryModel) -> int:
    """What ties a saved state to its model: a checksum without the name, the labels and the metadata."""
    structure, arrays = _parts(model)
    return checksum([json.dumps(structure).encode(), *map(float_bytes, arrays.values())])


def _table_shapes(widths: tuple[int, ...], classes: int) -> dict[str, tuple[int, ...]]:
    channels = sum(widths)
    return {field.name: () for field in fields(Recogniser)} | {
        **dict.fromkeys(("mean", "deviation", "spread", "presence_weights"), (channels,)),
        **dict.fromkeys(("class_mean", "class_variance"), (classes, channels)),
        "signature_axes": (RULE.SIGNATURE, 2 * widths[0]),
        "signature_offset": (RULE.SIGNATURE,),
        "class_shares": (classes,),
    }


def table_bytes(architecture: OrdinaryArchitecture) -> int:
    widths = tuple(channels for _, _, channels in architecture.tap_shapes)
    return 4 * sum(map(math.prod, _table_shapes(widths, architecture.classes).values()))


def flash_bytes(architecture: OrdinaryArchitecture) -> int:
    """The size of a model's file without its labels and metadata, or a little more."""
    header = _HEADER_BYTES_A_LAYER * dict(architecture.work)["layer"]
    return header + 4 * architecture.parameters + table_bytes(architecture)


def load_model(source: StrPath | bytes) -> OrdinaryModel:
    header, arrays = _FILE.decode(source)
    try:
        layers = (_layer(number, entry, arrays) for number, entry in enumerate(header["layers"], start=1))
        height, width, channels = map(int, header["input_shape"])
        network = Network((height, width, channels), tuple(layers))
        labels, taps = tuple(map(str, header["labels"])), tuple(map(int, header["taps"]))
        if network.shapes[-1] != (1, 1, len(labels)) or list(taps) != sorted(set(taps)) or min(taps) < 1:
            raise ValueError("the labels or the adapted tensors are not the network's")
        tables = _tables(arrays, tuple(network.shapes[tap][2] for tap in taps), len(labels))
        return OrdinaryModel(str(header["name"]), network, labels, taps, tables, dict(header["metadata"]))
    except MALFORMED as error:
        raise _FILE.refusal(source) from error


def _tables(arrays: dict[str, Floats], widths: tuple[int, ...], classes: int) -> RuleTables:
    # Copies, so that a runtime that keeps the tables does not keep the whole file.
    shapes = _table_shapes(widths, classes)
    values: dict[str, Any] = {
        name: arrays[name].reshape(shape).copy() if shape else arrays[name].item()
        for name, shape in shapes.items()
    }
    recogniser = Recogniser(**{field.name: values.pop(field.name) for field in fields(Recogniser)})
    return RuleTables(widths, recogniser=recogniser, **values)


def _layer(number: int, entry: Any, arrays: dict[str, Floats]) -> Layer:
    kind, inputs, window, numbers = entry
    if kind not in get_args(Kind) or not all(0 <= index < number for index in inputs):
        raise ValueError(f"layer {number} is of no known kind, or reads a later one")
    weights, bias = (arrays.get(f"{number}.{name}") for name in _LAYER_ARRAYS)
    return Layer(kind, tuple(inputs), Window(*map(tuple, window)), weights, bias, tuple(map(float, numbers)))
