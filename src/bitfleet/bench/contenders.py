"""The native runtime and its peers, each ready to be timed on one model."""

import importlib.util
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from typing import Any

from bitfleet.bench.onnx_peers import BlockedFloatGraph, IntegerGraph, PlainFloatGraph, QuantisedGraph
from bitfleet.bench.tflite_peers import FoldedFloatGraph, FusedLarqGraph, Int8Graph
from bitfleet.bench.timing import Contender
from bitfleet.exporter import numpy1
from bitfleet.exporter.engines import OWN_TIME, Engine, LiteRt, OnnxRuntime, seconds_per_call
from bitfleet.exporter.graph import Array, Graph
from bitfleet.exporter.network import add_classifier
from bitfleet.exporter.onnx_graph import OnnxGraph
from bitfleet.exporter.self_check import as_input, check_images, matching_logits
from bitfleet.exporter.stream_check import run_frozen
from bitfleet.exporter.tflite_graph import TfliteGraph
from bitfleet.model import Model
from bitfleet.runtime import Runtime

ONNX_FLOAT = "ONNX Runtime float32"
FRAMES = 32
CHECKED_FRAMES = 6
GRADIENT_METHODS = ("tent", "lora", "ebar")
GRADIENT_FRAMES = 256

# Each engine's graphs, of which the fastest on the day stands for it.
STOCK_ENGINES: dict[str, tuple[Callable[[bytes], Engine], dict[str, type[Graph]]]] = {
    ONNX_FLOAT: (
        OnnxRuntime,
        {"plain": PlainFloatGraph, "blocked layout": BlockedFloatGraph, "our export": OnnxGraph},
    ),
    "ONNX Runtime int8": (OnnxRuntime, {"QLinearConv": QuantisedGraph, "ConvInteger": IntegerGraph}),
    "LiteRT float32": (LiteRt, {"norms folded": FoldedFloatGraph, "our export": TfliteGraph}),
    "LiteRT int8": (LiteRt, {"int8 convolutions": Int8Graph}),
}


def _cycling(
    call: Callable[[Any], object], arguments: Sequence[Any], clock: Callable[[], float] = OWN_TIME
) -> Callable[[int], list[float]]:
    endless = cycle(arguments)
    return lambda count: seconds_per_call(call, list(islice(endless, count)), clock)


class Field(ExitStack):
    """Makes contenders for one model. Leaving its `with` block ends their processes."""

    def __init__(self, model: Model, images: Array | None = None) -> None:
        super().__init__()
        self.model = model
        self.images = check_images(model.architecture.input_shape, FRAMES) if images is None else images
        self.absent: list[str] = []  # the peers that are not installed, and how to get them
        self._floats = as_input(self.images)  # converted beforehand, which favours the peers
        self._native_logits = Runtime(model, "source").predict(self.images[:CHECKED_FRAMES])

    def native(self, method: str, threads: int = 1) -> Contender:
        runtime = Runtime(self.model, method, threads=threads)
        return Contender(
            f"bitfleet {method}" + (f", {threads} threads" if threads > 1 else ""),
            f"{runtime.kernels} kernels",
            _cycling(runtime.step, list(self.images), OWN_TIME if threads == 1 else time.perf_counter),
            min_frames=GRADIENT_FRAMES if method in GRADIENT_METHODS else 0,
        )

    def stock(self, name: str) -> list[Contender]:
        """One contender for each of an engine's graphs."""
        open_engine, graphs = STOCK_ENGINES[name]
        return [self._peer(name, graph, open_engine(self._file(kind))) for graph, kind in graphs.items()]

    def peers(self) -> Iterator[list[Contender]]:
        yield from map(self.stock, STOCK_ENGINES)
        if importlib.util.find_spec("torch"):
            from bitfleet.bench.torch_peers import torch_engines

            yield [self._peer("torch float32", *entry) for entry in torch_engines(self.model).items()]
        else:
            self.absent.append("torch is not installed; the `train` extra has it")
        if numpy1.has_package("larq_compute_engine"):
            yield self._larq()
        else:
            self.absent.append(f"Larq Compute Engine is not installed; {numpy1.HOW_TO_MAKE}")

    def _larq(self) -> list[Contender]:
        content = self._file(FusedLarqGraph)
        settings = {
            "default kernel, XNNPACK": {"xnnpack": True},
            "indirect kernel": {"indirect": True},
            "indirect kernel, XNNPACK": {"indirect": True, "xnnpack": True},
        }
        contenders = []
        for graph, options in settings.items():
            engine = self.enter_context(numpy1.Numpy1Engine("larq", content, **options))
            time_frames = partial(engine.seconds_per_image, self._floats[:2])
            contenders.append(Contender("Larq Compute Engine", graph, time_frames, self._is_exact(engine)))
        return contenders

    def _file(self, kind: type[Graph]) -> bytes:
        return add_classifier(kind(), self.model).serialise({})

    def _peer(self, name: str, graph: str, engine: Engine) -> Contender:
        inputs = [{"image": image[None]} for image in self._floats]
        return Contender(name, graph, _cycling(engine, inputs), self._is_exact(engine))

    def _is_exact(self, engine: Engine) -> bool:
        logits = run_frozen(engine, self.images[:CHECKED_FRAMES])
        return bool(matching_logits(logits, self._native_logits).any())
