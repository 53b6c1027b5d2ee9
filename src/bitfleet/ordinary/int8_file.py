"""An int8 body as the C library reads it in place: a record for each layer, and then their data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.model.network import Floats
from bitfleet.ordinary.int8_network import (
    MOST_INPUTS,
    TOP_LEVEL,
    UNARY,
    Grid,
    Int8Network,
    centring_layer,
    is_depthwise,
    lacking,
    shortened,
)
from bitfleet.ordinary.int8_plan import plan_tensors
from bitfleet.ordinary.int8_reference import table_of
from bitfleet.ordinary.int8_steps import steps_of
from bitfleet.ordinary.network import Layer, Network, Window

KINDS: tuple[Any, ...] = (
    *("image", "dense", "depthwise", "affine", "add", "multiply", "concatenate", "gather"),
    *("max_pool", "average_pool", "global_mean", "sigmoid", "clip", "hard_sigmoid", "hard_swish"),
)
RECORD = np.dtype(  # bf_layer in model/int8_layers.h
    [
        *((name, "u1") for name in ("kind", "joins", "tap", "zero")),
        ("scale", "<f4"),
        ("shape", "<u2", 3),
        ("rows_held", "<u2"),
        ("inputs", "<u2", MOST_INPUTS),
        *((name, "u1") for name in ("input_count", "unused")),
        *((name, "u1", 2) for name in ("kernel", "strides", "dilations")),
        ("pads", "u1", 4),
        ("numbers", "<f4", 2),
        *((name, "<u4") for name in ("data", "place", "scratch")),
    ]
)
_COUNT_BYTES = 4
_WITH_NUMBERS = ("clip", "hard_sigmoid")


class Outline(NamedTuple):
    """A body without its weights and grids, which is enough to plan its memory and predict its time."""

    content: bytes

    @property
    def records(self) -> NDArray[np.void]:
        (count,) = np.frombuffer(self.content, "<u4", 1)
        return np.frombuffer(self.content, RECORD, count, _COUNT_BYTES)

    @property
    def body_bytes(self) -> int:
        """Up to the model's name, which stands in place of the head's data."""
        return int(self.records[-1]["data"])


def outline_of(network: Network, taps: Sequence[int]) -> Outline:
    steps = steps_of(network, taps)
    plan, records = plan_tensors(network, steps), np.zeros(len(network.shapes), RECORD)
    records["scale"], records["shape"] = 1, network.shapes
    records["shape"][-1] = 0  # lessons give the head more classes, and leave the body as it is
    records["rows_held"][: steps[0].first] = network.input_shape[0]
    records["tap"][list(taps)] = range(1, len(taps) + 1)
    for step in steps:
        records["joins"][step.first + 1 : step.last + 1] = 1
        records["scratch"][step.first] = plan.scratch[step.first]
        records["rows_held"][step.last] = plan.rows_held[step.last]
        records["place"][step.last] = plan.places[step.last]
    data = _COUNT_BYTES + records.nbytes
    for number in range(steps[0].first, len(records)):
        layer, record = network.layers[number - 1], records[number]
        kind: str = layer.kind
        if kind == "convolution":
            kind = "depthwise" if is_depthwise(network, layer) else "dense"
        inputs = list(layer.inputs)
        if kind == "multiply" and network.shapes[inputs[0]] != network.shapes[number]:
            inputs.reverse()  # the gate comes second
        if kind == "hard_sigmoid":  # the quantiser may make it a clip, which costs the same
            kind = "clip"
        record["kind"], record["data"], record["input_count"] = KINDS.index(kind), data, len(inputs)
        record["inputs"][: len(inputs)] = inputs
        for name, values in layer.window._asdict().items():
            record[name] = values
        data += _data_bytes(layer, network.shapes[number][2], is_joined=bool(record["joins"]))
    return Outline(np.array(len(records), "<u4").tobytes() + records.tobytes())


def _data_bytes(layer: Layer, channels: int, *, is_joined: bool) -> int:
    size = 0
    if layer.kind == "convolution":
        size = 6 * channels + layer.arrays[0].size + 3  # a filter is read in whole words
    elif layer.kind == "affine":
        size = 8 * channels
    elif layer.kind == "gather" or (layer.kind == "hard_swish" and is_joined):
        size = 2 * channels
    elif layer.kind in UNARY and not is_joined:
        size = 2 * (TOP_LEVEL + 1)
    return size + -size % 4


def encode_body(int8: Int8Network, taps: Sequence[int], name: str) -> bytes:
    outline = outline_of(int8.network, taps)
    body = bytearray(outline.content.ljust(outline.body_bytes, b"\0"))
    records = np.frombuffer(body, RECORD, len(int8.grids), _COUNT_BYTES)
    records["scale"], records["zero"] = zip(*int8.grids, strict=True)
    for number, record in enumerate(records[1:-1], start=1):
        if (layer := int8.network.layers[number - 1]).kind in _WITH_NUMBERS:
            record["kind"], record["numbers"] = KINDS.index(layer.kind), layer.numbers
        data = b"".join(array.tobytes() for array in _data(int8, number, record))
        body[record["data"] : record["data"] + len(data)] = data
    return bytes(body) + name.encode(errors="replace")


def _data(int8: Int8Network, number: int, record: np.void) -> list[NDArray[Any]]:
    kind, layer = KINDS[record["kind"]], int8.network.layers[number - 1]
    if kind in ("dense", "depthwise"):
        levels = int8.levels(number)
        return [
            np.array(layer.bias, "<f4"),
            _halves(int8.weight_scales[number]),
            levels if kind == "dense" else np.moveaxis(levels, 0, -1),
        ]
    if kind == "affine":
        return [np.array(layer.arrays[::-1], "<f4")]
    if kind == "gather":
        return [np.array(layer.numbers, "<u2")]
    if kind == "hard_swish" and record["joins"]:
        return [_halves(layer.gate_slopes(record["shape"][2]))]
    return [table_of(int8, number).astype("<i2")] if kind in UNARY and not record["joins"] else []


def _halves(values: Floats) -> NDArray[np.uint16]:
    return (shortened(values).view(np.uint32) >> 16).astype("<u2")


def _from_halves(body: bytes, count: int, start: int) -> Floats:
    return (np.frombuffer(body, "<u2", count, start).astype(np.uint32) << 16).view(np.float32)


def decode_body(body: bytes, head: tuple[Floats, Floats]) -> tuple[Int8Network, tuple[int, ...], str]:
    """With the taps and the name. Raises ValueError or LookupError for what `encode_body` never writes."""
    records, scales = Outline(body).records, {}
    height, width, colours = records[0]["shape"].tolist()
    layers = []
    for number, record in enumerate(records[1:-1], start=1):
        kind, channels, data = KINDS[record["kind"]], int(record["shape"][2]), int(record["data"])
        inputs = tuple(record["inputs"][: record["input_count"]].tolist())
        window = Window(*(tuple(record[name].tolist()) for name in Window._fields))
        layer = Layer(
            kind, inputs, window, numbers=tuple(record["numbers"].tolist()) * (kind in _WITH_NUMBERS)
        )
        if kind == "image":
            layer = centring_layer(int(record["zero"]), colours)
        elif max(inputs) >= number or min(*window.strides, *window.dilations) < 1:
            raise ValueError(f"layer {number} reads a later one, or has no window")
        elif kind == "gather":
            layer = replace(layer, numbers=tuple(np.frombuffer(body, "<u2", channels, data).tolist()))
        elif kind == "hard_swish" and record["joins"]:
            slopes = _from_halves(body, channels, data)
            is_plain = np.array_equal(slopes, shortened(layer.gate_slopes(channels)))
            layer = layer if is_plain else replace(layer, weights=slopes)
        elif kind == "affine":
            bias, weights = np.frombuffer(body, "<f4", 2 * channels, data).reshape(2, -1).copy()
            layer = replace(layer, weights=weights, bias=bias)
        elif kind in ("dense", "depthwise"):
            bias = np.frombuffer(body, "<f4", channels, data).copy()
            scales[number] = _from_halves(body, channels, data + 4 * channels)
            depth = int(records[inputs[0]]["shape"][2]) if kind == "dense" else 1
            levels = np.frombuffer(
                body, "i1", channels * math.prod(window.kernel) * depth, data + 6 * channels
            )
            levels = levels if kind == "dense" else levels.reshape(-1, channels).T
            weights = levels.reshape(channels, *window.kernel, depth) * scales[number][:, None, None, None]
            layer = replace(layer, kind="convolution", weights=weights, bias=bias)
        layers.append(layer)
    layers.append(Layer("convolution", (len(layers),), Window(), *head))
    network = Network((height, width, colours), tuple(layers))
    grids = tuple(Grid(record["scale"].item(), record["zero"].item()) for record in records)
    numbers = [np.array(grids), *(array for layer in layers for array in (layer.weights, layer.bias))]
    if not all(array is None or np.isfinite(array).all() for array in numbers):
        raise ValueError("a number is not finite")
    if min(records["scale"].min(), *(each.min() for each in scales.values())) <= 0:
        raise ValueError("a scale is not positive")
    if lacking(network) or network.shapes[:-1] != list(map(tuple, records["shape"][:-1].tolist())):
        raise ValueError("its layers do not fit together")
    taps = tuple(np.flatnonzero(records["tap"]).tolist())
    return Int8Network(network, grids, scales), taps, body[Outline(body).body_bytes :].decode()
