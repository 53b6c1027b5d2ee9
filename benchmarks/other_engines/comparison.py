"""One model, timed in every engine, and where the native runtime's time goes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED, method_names
from bitfleet.model import Architecture, Model
from bitfleet.peer_timing.timing import Contender, time_interleaved
from bitfleet.runtime import Runtime
from other_engines.contenders import Field, fastest
from other_engines.probes import kernel_rates, layer_times


@dataclass(frozen=True)
class LayerTime:
    name: str
    seconds: float
    share: float
    macs_per_second: float | None
    of_peak: float | None  # of the fastest bare kernel of its kind: float for the stem, else binary


@dataclass(frozen=True)
class Comparison:
    architecture: Architecture
    methods: dict[str, Contender]  # the native runtime on one thread
    two_threads: Contender  # the default method
    peers: dict[str, Contender]
    absent: list[str]
    layers: list[LayerTime]
    peak_macs_per_second: float

    @property
    def fastest_peer(self) -> Contender:
        return min(self.peers.values(), key=lambda peer: peer.median)

    @property
    def adaptation_overhead(self) -> float:
        return self.methods[DEFAULT_METHOD].median / self.methods[UNADAPTED].median - 1

    @property
    def two_thread_gain(self) -> float:
        return self.methods[DEFAULT_METHOD].median / self.two_threads.median

    def speed_up_over(self, other: Contender) -> float:
        """How many times as fast the default method predicts and adapts."""
        return other.median / self.methods[DEFAULT_METHOD].median


def compare(model: Model, seconds: float = 5, methods: Sequence[str] | None = None) -> Comparison:
    """`source` and the default method are always timed; without `methods`, so are all the others."""
    with Field(model) as field:
        native = {
            method: field.native(method)
            for method in dict.fromkeys([UNADAPTED, DEFAULT_METHOD, *(methods or method_names("native"))])
        }
        two_threads = field.native(DEFAULT_METHOD, threads=2)
        peers = {graphs[0].name: fastest(graphs) for graphs in field.peers()}
        time_interleaved([*native.values(), two_threads, *peers.values()], seconds)
    layers, peak = _time_layers(Runtime(model), np.concatenate([field.images] * 3))
    return Comparison(model.architecture, native, two_threads, peers, field.absent, layers, peak)


def _time_layers(runtime: Runtime, images: np.ndarray) -> tuple[list[LayerTime], float]:
    architecture = runtime.architecture
    assert isinstance(architecture, Architecture)
    nanoseconds = layer_times(runtime, images)
    bare = kernel_rates(runtime)
    macs = dict(
        zip(bare, [architecture.stem_macs, *(layer.macs for layer in architecture.layers)], strict=True)
    )
    binary_peak = max(rate for name, rate in bare.items() if name != "stem")
    layers = []
    for name, taken in nanoseconds.items():
        rate = macs[name] / taken * 1e9 if name in macs else None
        of_peak = rate and rate / (bare["stem"] if name == "stem" else binary_peak)
        layers.append(LayerTime(name, taken / 1e9, taken / sum(nanoseconds.values()), rate, of_peak))
    return layers, binary_peak
