"""Rewrites a Larq file for stock LiteRT, so that it can be checked without the engine.

The custom operators are read back from the file by their published contract, and everything
else in it runs untouched. This checks our writer; it says nothing about the engine itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding
from flatbuffers import flexbuffers

from bitfleet.graphs.graph import Affine, Array, Tensor
from bitfleet.graphs.tflite_file import TYPES, operator_names, options, read_tflite
from bitfleet.graphs.tflite_graph import TfliteGraph


def lower_to_builtins(content: bytes) -> bytes:
    model = read_tflite(content)
    subgraph = model.subgraphs[0]
    graph = TfliteGraph()
    type_names = {code: name for name, code in TYPES.items()}

    def stored(index: int) -> Array:
        tensor = subgraph.tensors[index]
        values = np.frombuffer(model.buffers[tensor.buffer].data, type_names[tensor.type])
        return values.reshape(tensor.shape)

    def copy(source: int, target: int) -> None:
        graph.file.operator("ADD", [source, graph.operand(0.0)], target, options("Add"))

    for index, tensor in enumerate(subgraph.tensors):
        if tensor.buffer:
            graph.file.constant(stored(index), type_names[tensor.type])
        else:  # packed signs become the floats whose signs they are; a clear bit becomes 0.0
            graph.file.tensor(tensor.shape.tolist(), name=tensor.name.decode())

    tensors = graph.file.tensors
    unpacked: set[int] = set()
    for name, operator in zip(operator_names(model), subgraph.operators, strict=True):
        inputs, output = operator.inputs.tolist(), int(operator.outputs[0])
        if name == "LceBconv2d":
            x = Tensor(graph, inputs[0], tuple(tensors[inputs[0]].shape))
            settings = flexbuffers.Loads(operator.customOptions.tobytes())
            result = _binary_convolution(graph, x, settings, *map(stored, inputs[1:4]))
            copy(result.key, output)
            continue
        if name == "LceQuantize" or inputs[0] in unpacked:
            unpacked.add(output)
            tensors[output].shape[3] = tensors[inputs[0]].shape[3]
        if name == "LceQuantize":
            copy(inputs[0], output)
        else:
            graph.file.operator(name, inputs, output, operator.builtinOptions)

    graph.file.inputs = {tensors[index].name: index for index in subgraph.inputs.tolist()}
    graph.file.outputs = {tensors[index].name: index for index in subgraph.outputs.tolist()}
    return graph.serialise({})


def _binary_convolution(
    graph: TfliteGraph, x: Tensor, settings: Any, words: Array, scale: Array, shift: Array
) -> Tensor:
    bits = np.unpackbits(words.view(np.uint8), axis=3, bitorder="little")
    weights = 1.0 - 2.0 * bits[..., : settings["channels_in"]]
    signs = graph.minus_one_if_negative(x, Affine(1.0, 0.0)) * 2.0 + 1.0
    kernel = weights.shape[1]
    padding = kernel // 2 if settings["padding"] == Padding.SAME else 0
    outside = float(settings["pad_values"])
    totals = outside * weights.sum(axis=(1, 2, 3))
    sums = graph.convolve(signs - outside, weights, totals, settings["stride_height"], padding)
    return Affine(scale, shift)(sums)
