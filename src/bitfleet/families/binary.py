"""Binary networks: subnets of the supernet, run by the C library."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from bitfleet.exporter.graph_export import BINARY_FORMATS
from bitfleet.method_reference import method_names
from bitfleet.model import Architecture, Model, Supernet
from bitfleet.model.prior_rule import head_scale
from bitfleet.runtime import calibrate

if TYPE_CHECKING:
    from bitfleet.device_profiles import Budget, Cost, DeviceProfile, Origin


class BinaryFamily:
    name = "binary"
    methods: Sequence[str] = method_names("native")
    formats: Sequence[str] = BINARY_FORMATS

    def candidates(self, supernet: Supernet) -> Sequence[Architecture]:
        return ()  # there are millions, which a tree search walks

    def runs_on(self, architecture: Architecture, profile: DeviceProfile) -> bool:
        return True

    def cost(
        self, architecture: Architecture, profile: DeviceProfile, method: str, budget: Budget | None
    ) -> Cost:
        from bitfleet.device_profiles import estimate_cost

        return estimate_cost(architecture, profile, method, budget)

    def latency_origin(self, architecture: Architecture, profile: DeviceProfile) -> Origin:
        return profile.latency_origin

    def prepare(
        self, supernet: Supernet, architecture: Architecture, images: ArrayLike, labels: ArrayLike
    ) -> Model:
        return calibrate(supernet.extract(architecture), images, labels)

    def with_sure_margin(self, model: Model, margin: float) -> Model:
        assert model.recogniser is not None
        return replace(model, recogniser=replace(model.recogniser, sure_margin=margin / head_scale(model)))
