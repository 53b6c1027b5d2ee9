"""The native runtime and its peers, each ready to be timed on one model."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bitfleet.exporter.network import add_classifier
from bitfleet.exporter.self_check import as_input, check_images, matching_logits
from bitfleet.exporter.stream_check import run_frozen
from bitfleet.graphs import frame_timing, larq_engine, numpy1
from bitfleet.graphs.engines import Engine, LiteRt, OnnxRuntime
from bitfleet.graphs.graph import Array, Graph
from bitfleet.graphs.onnx_graph import OnnxGraph
from bitfleet.graphs.tflite_graph import TfliteGraph
from bitfleet.method_reference import UNADAPTED
from bitfleet.model import Model
from bitfleet.peer_timing.timing import FRAMES, Contender, cycling, stepping, time_interleaved
from bitfleet.runtime import Runtime
from other_engines import timed_larq
from other_engines.int8_peer import Int8Graph
from other_engines.onnx_peers import BlockedFloatGraph, IntegerGraph, PlainFloatGraph, QuantisedGraph
from other_engines.tflite_peers import FoldedFloatGraph, FusedLarqGraph, Int8ConvolutionsGraph

CHECKED_FRAMES = 16
ONNX_FLOAT = "ONNX Runtime float32"

# Each engine's graphs, of which the fastest on the day stands for it.
STOCK_ENGINES: dict[str, tuple[Callable[[bytes], Engine], dict[str, type[Graph]]]] = {
    ONNX_FLOAT: (
        OnnxRuntime,
        {"plain": PlainFloatGraph, "blocked layout": BlockedFloatGraph, "our export": OnnxGraph},
    ),
    "ONNX Runtime int8": (OnnxRuntime, {"QLinearConv": QuantisedGraph, "ConvInteger": IntegerGraph}),
    "LiteRT float32": (LiteRt, {"norms folded": FoldedFloatGraph, "our export": TfliteGraph}),
    "LiteRT int8": (LiteRt, {"int8 throughout": Int8Graph, "int8 convolutions": Int8ConvolutionsGraph}),
}


@dataclass
class Peer(Contender):
    matching: int = 0  # of CHECKED_FRAMES, those on which it gave the native runtime's logits


def fastest(candidates: Sequence[Contender]) -> Contender:
    """The best of one engine's graphs, by a short trial."""
    if len(candidates) > 1:
        time_interleaved(candidates, seconds=0)
        return min(candidates, key=lambda candidate: np.quantile(candidate.seconds, 0.25))
    return candidates[0]


class Field(ExitStack):
    """Makes contenders for one model. Leaving its `with` block ends their processes."""

    def __init__(self, model: Model, images: Array | None = None) -> None:
        super().__init__()
        self.model = model
        self.images = check_images(model.architecture.input_shape, FRAMES) if images is None else images
        self.absent: list[str] = []  # the peers that are not installed, and how to get them
        self._floats = as_input(self.images)  # converted beforehand, which favours the peers
        self._native_logits = Runtime(model, UNADAPTED).predict(self.images[:CHECKED_FRAMES])

    def native(self, method: str, threads: int = 1) -> Contender:
        runtime = Runtime(self.model, method, threads=threads)
        return stepping(runtime, self.images, f"{runtime.kernels} kernels", threads)

    def stock(self, name: str) -> list[Contender]:
        """One contender for each of an engine's graphs."""
        open_engine, graphs = STOCK_ENGINES[name]
        return [self._peer(name, graph, open_engine(self._file(kind))) for graph, kind in graphs.items()]

    def peers(self) -> Iterator[list[Contender]]:
        yield from map(self.stock, STOCK_ENGINES)
        if importlib.util.find_spec("torch"):
            from other_engines.torch_peers import torch_engines

            yield [self._peer("torch float32", *entry) for entry in torch_engines(self.model).items()]
        else:
            self.absent.append("torch is not installed; the `train` extra has it")
        if numpy1.has_package("larq_compute_engine"):
            yield self._larq()
        else:
            self.absent.append(f"Larq Compute Engine is not installed; {numpy1.HOW_TO_MAKE}")

    def _larq(self) -> list[Contender]:
        content = self._file(FusedLarqGraph)
        settings: dict[str, dict[str, Any]] = {
            "default kernel, XNNPACK": {"xnnpack": True},
            "indirect kernel": {"indirect": True},
            "indirect kernel, XNNPACK": {"indirect": True, "xnnpack": True},
        }
        files = {"engine_file": larq_engine.__file__, "timing_file": frame_timing.__file__}

        def seconds(engine: Engine, count: int) -> list[float]:
            return engine({"images": self._floats[:2], "count": np.array(count)})["seconds"].tolist()

        contenders = []
        for graph, options in settings.items():
            engine = self.enter_context(
                numpy1.Numpy1Engine("larq", content, timed_larq.__file__, **files, **options)
            )
            time_frames = partial(seconds, engine)
            contenders.append(
                Peer("Larq Compute Engine", graph, time_frames, matching=self._matching(engine))
            )
        return contenders

    def _file(self, kind: type[Graph]) -> bytes:
        return add_classifier(kind(), self.model).serialise({})

    def _peer(self, name: str, graph: str, engine: Engine) -> Contender:
        inputs = [{"image": image[None]} for image in self._floats]
        return Peer(name, graph, cycling(engine, inputs), matching=self._matching(engine))

    def _matching(self, engine: Engine) -> int:
        logits = run_frozen(engine, self.images[:CHECKED_FRAMES])
        return int(matching_logits(logits, self._native_logits).sum())
