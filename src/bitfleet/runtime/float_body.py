"""A float network's body in ONNX Runtime, behind the C library's interface for external engines."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitfleet.graphs.graph import Graph, Tensor
from bitfleet.graphs.replay import SAMPLED_FROM_SIDE, SAMPLING_STRIDE, add_network, new_graph, sampled
from bitfleet.graphs.session import open_session
from bitfleet.model.network import Floats
from bitfleet.ordinary import OrdinaryModel
from bitfleet.ordinary.head import split_head
from bitfleet.ordinary.int8_network import Grid
from bitfleet.ordinary.network import Network
from bitfleet.runtime.native import ffi, floats, lib

_failure = threading.local()


class _Moments:
    """Measures tensors about `centre`, near their usual means, so that rounding leaves a small variance."""

    def __init__(self, graph: Graph, centre: Floats) -> None:
        self._graph, self._centre = graph, centre
        self._parts: list[tuple[Tensor, Tensor]] = []
        self._end = 0

    def measure(self, pixels: Tensor) -> None:
        own = self._centre[self._end : self._end + pixels.channels]
        self._parts.append(self._graph.moments(pixels, own, np.ones_like(own)))
        self._end += pixels.channels

    def add_outputs(self) -> None:
        mean, variance = self._graph.joined_moments(self._parts)
        self._graph.vector_output("mean", mean + self._centre[: self._end])
        self._graph.vector_output("variance", variance)


def body_graph(
    body: Network,
    taps: Sequence[int],
    centre: Floats,
    *,
    corrected: bool = False,
    grids: Mapping[int, Grid] | None = None,
) -> bytes:
    """From `image` to the taps' `mean` and `variance`, and the `features`.

    A corrected one takes `scale` and `shift` too, and does not measure the first tap.
    """
    graph = new_graph("onnx")
    image, widths = graph.image_input("image", body.input_shape), [body.shapes[tap][2] for tap in taps]
    skipped = int(corrected and len(taps) > 1)
    moments = _Moments(graph, centre[skipped * widths[0] :])
    scales, shifts = (
        graph.split(graph.unflatten(graph.vector_input(name, sum(widths))), widths) if corrected else []
        for name in ("scale", "shift")
    )

    def visit(index: int, x: Tensor) -> Tensor:
        if index >= skipped:
            moments.measure(sampled(graph, x))
        return x * scales[index] + shifts[index] if corrected else x

    features = add_network(graph, body, image, taps, visit, grids)
    moments.add_outputs()
    graph.vector_output("features", features)
    return graph.serialise({})


def _stem_graph(body: Network, stem: int, centre: Floats) -> bytes:
    """The first tap's `mean` and `variance` alone, which decide the corrections."""
    graph, network = new_graph("onnx"), replace(body, layers=body.layers[:stem])
    moments, thinned = _Moments(graph, centre), _sampled_network(network)
    x = add_network(graph, thinned or network, graph.image_input("image", body.input_shape))
    moments.measure(x if thinned else sampled(graph, x))
    moments.add_outputs()
    return graph.serialise({})


def _sampled_network(network: Network) -> Network | None:
    """One that ends in a convolution, with longer strides, so that it computes only the sampled pixels."""
    last = network.layers[-1]
    if last.kind != "convolution" or min(network.shapes[-1][:2]) < SAMPLED_FROM_SIDE:
        return None
    window = last.window._replace(strides=tuple(SAMPLING_STRIDE * s for s in last.window.strides))
    return replace(network, layers=(*network.layers[:-1], replace(last, window=window)))


def as_input(image: NDArray[np.uint8]) -> Floats:
    return np.divide(image[None], 255, dtype=np.float32)


class FloatBody:
    """A handle to this is the `engine` of a `bf_config` whose `forward` is `bf_host_forward`."""

    def __init__(self, model: OrdinaryModel, corrected: bool, threads: int) -> None:
        body, taps, centre = split_head(model.network).body, model.taps, model.tables.mean
        self._shape, self._channels = body.input_shape, len(centre)
        # The taps that the main graph measures, and their places in its outputs.
        measured = range(int(corrected), len(taps))
        starts = accumulate((model.tables.widths[tap] for tap in measured), initial=0)
        self._places = list(zip(measured, starts, strict=False))
        self._session = open_session(body_graph(body, taps, centre, corrected=corrected), threads)
        self._stem = open_session(_stem_graph(body, taps[0], centre)) if corrected else None

    def forward(self, runtime: Any, image: Any, features: Any) -> None:
        pixels = np.frombuffer(ffi.buffer(image, math.prod(self._shape)), np.uint8).reshape(self._shape)
        inputs = {"image": as_input(pixels)}
        if self._stem:
            lib.bf_observe_tap(runtime, 0, *map(floats, self._stem.run(None, inputs)))
            correction = lib.bf_tap_correction(runtime, 0)
            for name in ("scale", "shift"):
                inputs[name] = np.frombuffer(ffi.buffer(getattr(correction, name), 4 * self._channels), "f")[
                    None
                ]
        mean, variance, found = self._session.run(None, inputs)
        means, variances = floats(mean), floats(variance)
        for tap, start in self._places:
            lib.bf_observe_tap(runtime, tap, means + start, variances + start)
        ffi.memmove(features, found, found.nbytes)


def _keep_failure(_: object, error: BaseException, __: object) -> None:
    _failure.error = error


def take_failure() -> BaseException:
    """What this thread's engine raised, such as Ctrl-C, when a call ended with BF_ENGINE_FAILED."""
    return vars(_failure).pop("error")


@ffi.def_extern(error=lib.BF_ENGINE_FAILED, onerror=_keep_failure)
def bf_host_forward(engine: Any, runtime: Any, image: Any, features: Any) -> int:
    ffi.from_handle(engine).forward(runtime, image, features)
    return lib.BF_OK
