"""The forward pass of a network, written once for both file formats."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from bitfleet.errors import unknown_name
from bitfleet.graphs.engines import import_engine
from bitfleet.graphs.graph import Array, Tensor
from bitfleet.graphs.session import open_session
from bitfleet.ordinary.int8_network import TOP_LEVEL, Grid
from bitfleet.ordinary.network import Layer, Network, Window

if TYPE_CHECKING:
    from bitfleet.graphs.onnx_layers import OnnxLayers
    from bitfleet.graphs.tflite_layers import TfliteLayers

    LayerGraph = OnnxLayers | TfliteLayers

FORMATS = ("onnx", "tflite")
SAMPLED_FROM_SIDE = 36
SAMPLING_STRIDE = 3  # odd, so that it keeps step with neither JPEG's blocks nor a sensor's colour pattern


def new_graph(format: str) -> "LayerGraph":
    if format == "onnx":
        import_engine("onnx")
        from bitfleet.graphs.onnx_layers import OnnxLayers

        return OnnxLayers()
    if format != "tflite":
        raise unknown_name("format for an ordinary network", format, FORMATS)
    import_engine("ai_edge_litert")
    from bitfleet.graphs.tflite_layers import TfliteLayers

    return TfliteLayers()


def add_network(
    graph: "LayerGraph",
    network: Network,
    image: Tensor,
    taps: Sequence[int] = (),
    visit: Callable[[int, Tensor], Tensor] = lambda _, x: x,
    grids: Mapping[int, Grid] | None = None,
) -> Tensor:
    """The logits. Later layers read `visit(i, x)` in place of tensor `taps[i]`.

    The tensors that have `grids` are then rounded to them, which only an ONNX graph can do.
    """
    tensors = [image]
    for number, layer in network.numbered():
        x = graph.layer(layer, [tensors[index] for index in layer.inputs], (1, *network.shapes[number]))
        x = visit(taps.index(number), x) if number in taps else x
        if grids and number in grids:
            scale, zero = grids[number]
            levels = graph.clip(x * (1 / scale), -zero, TOP_LEVEL - zero)
            x = cast("OnnxLayers", graph).apply("Round", x.shape, levels) * scale
        tensors.append(x)
    return tensors[-1]


def plain_logits(network: Network) -> Callable[[Iterable[Array]], Array]:
    """A function from images, as the network takes them, to their logits."""
    graph = new_graph("onnx")
    graph.vector_output(
        "logits", add_network(graph, network, graph.image_input("image", network.input_shape))
    )
    session = open_session(graph.serialise({}))
    return lambda images: np.concatenate([session.run(None, {"image": image[None]})[0] for image in images])


def sampled(graph: "LayerGraph", x: Tensor) -> Tensor:
    """The pixels of a tensor whose moments are measured: all of a small one, and a ninth of a large one."""
    if min(x.shape[1:3]) < SAMPLED_FROM_SIDE:
        return x
    ones, window = np.ones((x.channels, 1, 1, 1), np.float32), Window(strides=(SAMPLING_STRIDE,) * 2)
    layer = Layer("convolution", (0,), window, ones, np.zeros(x.channels, np.float32))
    return graph.layer(layer, [x], (1, *layer.output_shape([x.shape[1:]])))
