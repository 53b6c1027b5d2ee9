"""Ordinary networks, fine-tuned or imported. The C library runs them in int8, and ONNX Runtime in float."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bitfleet.errors import BitfleetError
from bitfleet.exporter.graph_export import ORDINARY_FORMATS
from bitfleet.families import pretrained
from bitfleet.method_reference import method_names
from bitfleet.model import Supernet
from bitfleet.ordinary import OrdinaryArchitecture, OrdinaryModel
from bitfleet.quantising import quantise
from bitfleet.runtime.calibration import labelled_frames
from bitfleet.runtime.ordinary_calibration import calibrated_model

if TYPE_CHECKING:
    from bitfleet.device_profiles import Budget, Cost, DeviceProfile, Origin


class OrdinaryFamily:
    name = "ordinary"
    methods: Sequence[str] = method_names("graph")
    formats: Sequence[str] = ORDINARY_FORMATS

    def candidates(self, supernet: Supernet) -> Sequence[OrdinaryArchitecture]:
        listed = (each for own in supernet.pretrained for each in pretrained.architectures(own))
        return sorted(listed, key=lambda architecture: architecture.macs)

    def runs_on(self, architecture: OrdinaryArchitecture, profile: DeviceProfile) -> bool:
        return architecture.int8 is not None or profile.ordinary is not None

    def cost(
        self, architecture: OrdinaryArchitecture, profile: DeviceProfile, method: str, budget: Budget | None
    ) -> Cost:
        from bitfleet.device_profiles.ordinary_cost import estimate_cost

        return estimate_cost(architecture, profile, method, budget)

    def latency_origin(self, architecture: OrdinaryArchitecture, profile: DeviceProfile) -> Origin:
        from bitfleet.device_profiles.ordinary_cost import latency_origin

        return latency_origin(architecture, profile)

    def prepare(
        self, supernet: Supernet, architecture: OrdinaryArchitecture, images: ArrayLike, labels: ArrayLike
    ) -> OrdinaryModel:
        if (holder := pretrained.holder_of(supernet, architecture)) is None:
            raise BitfleetError(f"this supernet does not hold {architecture}")
        network = pretrained.network_at(holder, architecture.input_shape[0])
        images, labels = labelled_frames(images, labels, network.input_shape, network.classes)
        body = network if architecture.int8 is None else quantise(network, images)
        model = calibrated_model(architecture.name, body, supernet.labels, images, labels)
        return replace(model, fit=supernet.fit)

    def with_sure_margin(self, model: OrdinaryModel, margin: float) -> OrdinaryModel:
        # Rounded as the file keeps it.
        known = replace(model.tables.recogniser, sure_margin=float(np.float32(margin)))
        return replace(model, tables=replace(model.tables, recogniser=known))
