"""One model, timed in every engine, and where the native runtime's time goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bitfleet.bench.contenders import Field
from bitfleet.bench.timing import Contender, fastest, time_interleaved
from bitfleet.errors import unknown_name
from bitfleet.model import Architecture, Model, SearchSpace, random_model
from bitfleet.model.model_file import load_model
from bitfleet.runtime import METHODS, Runtime
from bitfleet.runtime.probes import kernel_rates, layer_times

PRESETS: dict[str, Callable[[], Architecture]] = {
    "cifar-small": SearchSpace.for_input((32, 32, 3), 10).smallest,
    "cifar-large": SearchSpace.for_input((32, 32, 3), 10).largest,
    "imagenet-large": SearchSpace.for_input((224, 224, 3), 1000).largest,
}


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
    two_threads: Contender  # prior-norm
    peers: dict[str, Contender]
    absent: list[str]
    layers: list[LayerTime]
    peak_macs_per_second: float

    @property
    def fastest_peer(self) -> Contender:
        return min(self.peers.values(), key=lambda peer: peer.median)

    @property
    def adaptation_overhead(self) -> float:
        return self.methods["prior-norm"].median / self.methods["source"].median - 1

    @property
    def two_thread_gain(self) -> float:
        return self.methods["prior-norm"].median / self.two_threads.median

    def speed_up_over(self, other: Contender) -> float:
        """How many times as fast `prior-norm` predicts and adapts."""
        return other.median / self.methods["prior-norm"].median


def bench_model(name_or_path: str) -> Model:
    """A model file, or a preset with random weights."""
    if name_or_path.lower() in PRESETS:
        return random_model(PRESETS[name_or_path.lower()]())
    if not Path(name_or_path).exists() and not Path(name_or_path).suffix:
        raise unknown_name("preset", name_or_path, PRESETS)
    return load_model(name_or_path)


def compare(model: Model, seconds: float = 5, methods: Sequence[str] = METHODS) -> Comparison:
    """`source` and `prior-norm` are always timed, whatever `methods` holds."""
    with Field(model) as field:
        native = {
            method: field.native(method) for method in dict.fromkeys(["source", "prior-norm", *methods])
        }
        two_threads = field.native("prior-norm", threads=2)
        peers = {graphs[0].name: fastest(graphs) for graphs in field.peers()}
        time_interleaved([*native.values(), two_threads, *peers.values()], seconds)
    layers, peak = _time_layers(Runtime(model), np.concatenate([field.images] * 3))
    return Comparison(model.architecture, native, two_threads, peers, field.absent, layers, peak)


def _time_layers(runtime: Runtime, images: np.ndarray) -> tuple[list[LayerTime], float]:
    architecture = runtime.architecture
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
