"""The one seam between the families of models and all that uses them.

Each function finds the family from the model or architecture that it is given.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from numpy.typing import ArrayLike

from bitfleet.errors import unknown_name
from bitfleet.exporter.graph_export import checked_graph
from bitfleet.families.binary import BinaryFamily
from bitfleet.families.family import Family
from bitfleet.families.ordinary import OrdinaryFamily
from bitfleet.method_reference import UNADAPTED
from bitfleet.method_reference.calibration import sure_margin
from bitfleet.model import Architecture, Model, Supernet
from bitfleet.model_files import (
    AnyArchitecture,
    AnyModel,
    encode_model,
    fingerprint,
    load_model,
    save_model,
)
from bitfleet.runtime import Runtime

if TYPE_CHECKING:
    from bitfleet.data import Split
    from bitfleet.device_profiles import Budget, Cost, DeviceProfile, Origin

__all__ = ["AnyArchitecture", "AnyModel", "encode_model", "fingerprint", "load_model", "save_model"]

AnyRuntime = Runtime
open_runtime = Runtime
export_graph = checked_graph
Calibrated = TypeVar("Calibrated", bound=AnyModel)

BINARY: Family = BinaryFamily()
ORDINARY: Family = OrdinaryFamily()
FAMILIES = (BINARY, ORDINARY)
_LEAST_HELD_OUT = 20  # to fit the sure margin on


def family_of(subject: AnyModel | AnyArchitecture) -> Family:
    return BINARY if isinstance(subject, Model | Architecture) else ORDINARY


def listed_candidates(supernet: Supernet, profile: DeviceProfile, method: str) -> list[AnyArchitecture]:
    """The candidates that the device could run with `method`, besides the subnets of `supernet.space`."""
    usable = (family for family in FAMILIES if method in family.methods)
    return [
        each for family in usable for each in family.candidates(supernet) if family.runs_on(each, profile)
    ]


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
    return family_of(architecture).latency_origin(architecture, profile)


def prepare(
    supernet: Supernet, architecture: AnyArchitecture, images: ArrayLike, labels: ArrayLike
) -> AnyModel:
    """One of the supernet's networks, calibrated on uint8 images of `architecture.input_shape`."""
    return family_of(architecture).prepare(supernet, architecture, images, labels)


def with_held_out_margin(model: Calibrated, held_out: Split) -> Calibrated:
    """For a model calibrated on training images, which it gets right too often to estimate accuracy by."""
    if len(held_out) < _LEAST_HELD_OUT:
        return model
    logits = Runtime(model, UNADAPTED).predict(held_out.images)
    return family_of(model).with_sure_margin(model, sure_margin(logits, held_out.labels))
