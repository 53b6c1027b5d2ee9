"""The one seam between the families of models and all that uses them.

Each function finds the family from the model, architecture or file that it is given. Device profiles
and exporters are imported only where they are used, so that opening a model stays quick.
"""

from __future__ import annotations

from abc import ABCMeta
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import ArrayLike

from bitfleet import runtime
from bitfleet.errors import unknown_name
from bitfleet.families.binary import BinaryFamily
from bitfleet.families.family import Family
from bitfleet.families.ordinary import OrdinaryFamily
from bitfleet.files import StrPath, write_atomically
from bitfleet.method_reference import UNADAPTED
from bitfleet.method_reference.calibration import sure_margin
from bitfleet.model import Architecture, Model, Supernet
from bitfleet.ordinary import OrdinaryArchitecture, OrdinaryModel, OrdinaryRuntime

if TYPE_CHECKING:
    from bitfleet.data import Split
    from bitfleet.device_profiles import Budget, Cost, DeviceProfile, Origin
    from bitfleet.exporter import ExportReport

AnyModel = Model | OrdinaryModel
AnyArchitecture = Architecture | OrdinaryArchitecture
AnyRuntime = runtime.Runtime | OrdinaryRuntime
ModelSource = StrPath | bytes | AnyModel
Calibrated = TypeVar("Calibrated", bound=AnyModel)

BINARY: Family = BinaryFamily()
ORDINARY: Family = OrdinaryFamily()
FAMILIES = (BINARY, ORDINARY)
_MAGIC_BYTES = 4
_LEAST_HELD_OUT = 20  # to fit the sure margin on


def family_of(subject: ModelSource | AnyArchitecture) -> Family:
    """What no family owns goes to the binary one, whose reader says what is wrong with it."""
    if isinstance(subject, bytes | bytearray | memoryview):
        subject = bytes(subject[:_MAGIC_BYTES])
    elif not isinstance(subject, AnyModel | AnyArchitecture):
        with open(subject, "rb") as file:
            subject = file.read(_MAGIC_BYTES)
    return next((family for family in FAMILIES if family.owns(subject)), BINARY)


def listed_candidates(supernet: Supernet, profile: DeviceProfile, method: str) -> list[AnyArchitecture]:
    """The candidates that the device could run with `method`, besides the subnets of `supernet.space`."""
    usable = (family for family in FAMILIES if family.runs_on(profile) and method in family.methods)
    return [candidate for family in usable for candidate in family.candidates(supernet)]


def parse_architecture(supernet: Supernet, text: str) -> AnyArchitecture:
    """The architecture that `str` printed, or the binary 'smallest' or 'largest'."""
    if "@" not in text:
        return supernet.space.parse(text)
    listed = {str(each).lower(): each for family in FAMILIES for each in family.candidates(supernet)}
    if text.strip().lower() not in listed:
        raise unknown_name("pretrained network", text, listed or ["none, as this supernet has none"])
    return listed[text.strip().lower()]


def estimate_cost(
    architecture: AnyArchitecture, profile: DeviceProfile, method: str, budget: Budget | None = None
) -> Cost:
    return family_of(architecture).cost(architecture, profile, method, budget)


def latency_origin(architecture: AnyArchitecture, profile: DeviceProfile) -> Origin:
    """Where the figures behind this architecture's latency came from. Show it beside every latency."""
    return family_of(architecture).latency_origin(profile)


def prepare(
    supernet: Supernet, architecture: AnyArchitecture, images: ArrayLike, labels: ArrayLike
) -> AnyModel:
    """One of the supernet's networks, calibrated on uint8 images of `architecture.input_shape`."""
    return family_of(architecture).prepare(supernet, architecture, images, labels)


def with_held_out_margin(model: Calibrated, held_out: Split) -> Calibrated:
    """For a model calibrated on training images, which it gets right too often to estimate accuracy by."""
    if len(held_out) < _LEAST_HELD_OUT:
        return model
    logits = open_runtime(model, UNADAPTED).predict(held_out.images)
    return family_of(model).with_sure_margin(model, sure_margin(logits, held_out.labels))


def load_model(source: StrPath | bytes) -> AnyModel:
    return family_of(source).load(source)


def encode_model(model: AnyModel) -> bytes:
    return family_of(model).encode(model)


def save_model(model: AnyModel, path: StrPath) -> None:
    write_atomically(path, encode_model(model))


def fingerprint(model: AnyModel) -> int:
    """What ties saved states and reports to their model."""
    return family_of(model).fingerprint(model)


def open_runtime(
    model: ModelSource, method: str | None = None, *, state: StrPath | bytes | None = None, **options: Any
) -> AnyRuntime:
    """Without `method`, that of the saved `state`, or else the default one."""
    runtime_class = family_of(model).runtime
    if state is not None:
        return runtime_class.from_state(model, state, method, **options)
    return runtime_class(model, **options) if method is None else runtime_class(model, method, **options)


def export_graph(model: ModelSource, format: str, **options: Any) -> tuple[bytes, ExportReport]:
    """An ONNX, TFLite or Larq file that has passed its check. `exporter.export_graph` has the options."""
    return family_of(model).export(model, format, **options)


class Runtime(metaclass=ABCMeta):  # noqa: B024 (it is abstract only so that `isinstance` knows both)
    """Opens a model of either family. What comes back is that family's runtime, with the same calls."""

    def __new__(cls, model: ModelSource, method: str | None = None, **options: Any) -> Any:
        return open_runtime(model, method, **options)

    @staticmethod
    def from_state(
        model: ModelSource, state: StrPath | bytes, method: str | None = None, **options: Any
    ) -> AnyRuntime:
        """Resume a saved state, with the method and settings that it was saved under."""
        return open_runtime(model, method, state=state, **options)


for _family in FAMILIES:
    Runtime.register(_family.runtime)
