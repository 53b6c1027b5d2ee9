"""Every adaptation method: its name, the engines that have it, its settings and what a frame costs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bitfleet.errors import BitfleetError, unknown_name

DEFAULT_METHOD = "prior-norm"
UNADAPTED = "source"

Engine = Literal["native", "torch", "graph"]
"""The C library; `bitfleet.adaptation`; and ONNX or TFLite graphs. Ordinary networks have their methods."""
_ENGINE_WORDS = {
    "native": "the C library",
    "torch": "torch",
    "graph": "an exported graph or an ordinary network",
}


class Passes(NamedTuple):
    """What a method does in one frame, as in the runtime's `WORK`. Numbers, or arrays of them."""

    forward_passes: Any = 1
    backward_passes: Any = 0
    optimiser_steps: Any = 0
    augmentations: Any = 0


class Cost(NamedTuple):
    """The work of a method in the C library, for a device profile to price."""

    observes: Literal["nothing", "all norms", "calibrated norms"]
    """Whose statistics it follows. The calibrated norms' moments are measured even so, for `recognised`."""
    trains: Literal["nothing", "norms", "adapter"] = "nothing"
    """A method that trains norms takes as many blocks as fit the RAM budget."""
    passes: Callable[[Mapping[str, Any]], tuple[Passes, Passes]] = lambda _: (Passes(), Passes())
    """From the method's settings: a frame without an update, and one with the largest."""


@dataclass(frozen=True)
class MethodSpec:
    name: str
    engines: tuple[Engine, ...]
    settings: tuple[str, ...] = ()
    """The fields of `bf_settings` that it reads. The torch class declares its own."""
    native_cost: Cost | None = None

    @property
    def cost(self) -> Cost:
        if self.native_cost is None:
            raise BitfleetError(f"{self.name} runs only in torch, so no device profile can price it")
        return self.native_cost


def _tent_passes(_: Mapping[str, Any]) -> tuple[Passes, Passes]:
    return Passes(backward_passes=1), Passes(backward_passes=1, optimiser_steps=1)


def _lora_passes(_: Mapping[str, Any]) -> tuple[Passes, Passes]:
    return Passes(), Passes(optimiser_steps=1)


def _ebar_passes(settings: Mapping[str, Any]) -> tuple[Passes, Passes]:
    # An update takes each stored image and its view through the network: the view twice.
    stored = max(settings["low_capacity"], settings["high_capacity"])
    return Passes(2, 0, 0, 1), Passes(2 + 3 * stored, 2 * stored, 1, 1 + 2 * stored)


_SHARED = ("rate", "trained_blocks")
_LEARNER = (*_SHARED, "statistics", "optimiser", "learning_rate", "anchor")
_VIEWS = ("augmentation", "seed")
_LORA = (*_LEARNER, *_VIEWS, "batch", "smoothing", "entropy", "sar", "rem", "palm")
_EBAR = (
    *(*_LEARNER, *_VIEWS, "low_capacity", "high_capacity", "threshold", "temperature"),
    *("likelihood_ratio", "symmetric_entropy", "contrastive"),
    *("clock", "dynamic_reset", "reset_period", "clock_gain", "reset_strength"),
)
_EVERYWHERE: tuple[Engine, ...] = ("native", "torch", "graph")
_NO_GRAPH: tuple[Engine, ...] = ("native", "torch")

METHODS = {
    method.name: method
    for method in (
        MethodSpec(UNADAPTED, _EVERYWHERE, _SHARED, Cost("nothing")),
        MethodSpec("ema-norm", _NO_GRAPH, _SHARED, Cost("all norms")),
        MethodSpec("prior-norm", _EVERYWHERE, _SHARED, Cost("calibrated norms")),
        MethodSpec("tent", _NO_GRAPH, (*_LEARNER, "window"), Cost("calibrated norms", "norms", _tent_passes)),
        MethodSpec("lora", _NO_GRAPH, _LORA, Cost("calibrated norms", "adapter", _lora_passes)),
        MethodSpec("ebar", _NO_GRAPH, _EBAR, Cost("calibrated norms", "norms", _ebar_passes)),
        *(MethodSpec(name, ("torch",)) for name in ("eta", "sar", "cotta", "rotta", "roid", "rdumb")),
    )
}


def method_names(engine: Engine | None = None) -> tuple[str, ...]:
    """All methods, or those that one engine has."""
    return tuple(name for name, method in METHODS.items() if engine is None or engine in method.engines)


def find_method(name: str, engine: Engine | None = None) -> MethodSpec:
    """The method of this name. An unknown one, or one that the engine lacks, is an error."""
    if not isinstance(name, str) or name not in METHODS:
        raise unknown_name("method", str(name), method_names(engine))
    if engine is not None and engine not in METHODS[name].engines:
        raise BitfleetError(
            f"the method {name} does not run in {_ENGINE_WORDS[engine]}. "
            f"Allowed: {', '.join(method_names(engine))}"
        )
    return METHODS[name]
