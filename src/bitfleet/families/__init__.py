"""The one seam between the families of models and all that uses them.

Each function finds the family from the model or architecture that it is given.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.exporter.graph_export import checked_graph
from bitfleet.families import pretrained
from bitfleet.method_reference import UNADAPTED, method_names
from bitfleet.method_reference.calibration import sure_margin
from bitfleet.model import Architecture, Model, Supernet
from bitfleet.model.prior_rule import head_scale
from bitfleet.model_files import (
    AnyArchitecture,
    AnyModel,
    encode_model,
    fingerprint,
    load_model,
    save_model,
)
from bitfleet.ordinary import OrdinaryArchitecture, OrdinaryModel
from bitfleet.quantising import quantise
from bitfleet.runtime import Runtime, calibrate
from bitfleet.runtime.calibration import labelled_frames
from bitfleet.runtime.ordinary_calibration import calibrated_model

if TYPE_CHECKING:
    from bitfleet.data import Split
    from bitfleet.device_profiles import Budget, Cost, DeviceProfile, Origin

__all__ = ["AnyArchitecture", "AnyModel", "encode_model", "fingerprint", "load_model", "save_model"]

open_runtime = Runtime
export_graph = checked_graph

Calibrated = TypeVar("Calibrated", bound=AnyModel)
_LEAST_HELD_OUT = 20  # to fit the sure margin on


class Family(NamedTuple):
    name: str
    methods: Sequence[str]  # those that its runtime has
    candidates: Callable[[Supernet], Sequence[AnyArchitecture]]  # few enough to list, the cheapest first


def _pretrained_candidates(supernet: Supernet) -> list[OrdinaryArchitecture]:
    listed = (each for own in supernet.pretrained for each in pretrained.architectures(own))
    return sorted(listed, key=lambda architecture: architecture.macs)


BINARY = Family("binary", method_names("native"), lambda _: ())  # a tree search walks its millions
ORDINARY = Family("ordinary", method_names("graph"), _pretrained_candidates)
FAMILIES = (BINARY, ORDINARY)


def family_of(subject: AnyModel | AnyArchitecture) -> Family:
    return BINARY if isinstance(subject, Model | Architecture) else ORDINARY


def listed_candidates(supernet: Supernet, profile: DeviceProfile, method: str) -> list[AnyArchitecture]:
    """The candidates that the device could run with `method`, besides the subnets of `supernet.space`."""
    listed = _pretrained_candidates(supernet) if method in ORDINARY.methods else []
    return [each for each in listed if each.int8 is not None or profile.ordinary is not None]


def parse_architecture(supernet: Supernet, text: str) -> AnyArchitecture:
    """The architecture that `str` printed, or the binary 'smallest' or 'largest'."""
    if "@" not in text:
        return supernet.space.parse(text)
    listed = {str(each).lower(): each for each in _pretrained_candidates(supernet)}
    if text.strip().lower() not in listed:
        raise unknown_name("pretrained network", text, listed or ["none, as this supernet has none"])
    return listed[text.strip().lower()]


def estimate_cost(
    architecture: AnyArchitecture, profile: DeviceProfile, method: str, budget: Budget | None = None
) -> Cost:
    from bitfleet.device_profiles import cost, ordinary_cost

    if isinstance(architecture, Architecture):
        return cost.estimate_cost(architecture, profile, method, budget)
    return ordinary_cost.estimate_cost(architecture, profile, method, budget)


def latency_origin(architecture: AnyArchitecture, profile: DeviceProfile) -> Origin:
    """Where the figures behind this architecture's latency came from. Show it beside every latency."""
    from bitfleet.device_profiles import ordinary_cost

    if isinstance(architecture, Architecture):
        return profile.latency_origin
    return ordinary_cost.latency_origin(architecture, profile)


def prepare(
    supernet: Supernet, architecture: AnyArchitecture, images: ArrayLike, labels: ArrayLike
) -> AnyModel:
    """One of the supernet's networks, calibrated on uint8 images of `architecture.input_shape`."""
    if isinstance(architecture, Architecture):
        return calibrate(supernet.extract(architecture), images, labels)
    if (holder := pretrained.holder_of(supernet, architecture)) is None:
        raise BitfleetError(f"this supernet does not hold {architecture}")
    network = pretrained.network_at(holder, architecture.input_shape[0])
    images, labels = labelled_frames(images, labels, network.input_shape, network.classes)
    body = network if architecture.int8 is None else quantise(network, images)
    return replace(
        calibrated_model(architecture.name, body, supernet.labels, images, labels), fit=supernet.fit
    )


def with_held_out_margin(model: Calibrated, held_out: Split) -> Calibrated:
    """For a model calibrated on training images, which it gets right too often to estimate accuracy by."""
    if len(held_out) < _LEAST_HELD_OUT:
        return model
    margin = sure_margin(Runtime(model, UNADAPTED).predict(held_out.images), held_out.labels)
    return cast(Calibrated, _with_sure_margin(model, margin))


def _with_sure_margin(model: AnyModel, margin: float) -> AnyModel:
    if isinstance(model, OrdinaryModel):
        known = replace(
            model.tables.recogniser, sure_margin=float(np.float32(margin))
        )  # as the file keeps it
        return replace(model, tables=replace(model.tables, recogniser=known))
    assert model.recogniser is not None
    return replace(model, recogniser=replace(model.recogniser, sure_margin=margin / head_scale(model)))
