"""What a family of models provides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import ArrayLike

from bitfleet.model import Supernet

if TYPE_CHECKING:
    from bitfleet.device_profiles import Budget, Cost, DeviceProfile, Origin


class Family(Protocol):
    """Architectures and models are of the family's own types."""

    name: str
    methods: Sequence[str]  # those that its runtime has
    formats: Sequence[str]  # those that it exports to

    def candidates(self, supernet: Supernet) -> Sequence[Any]:
        """The architectures that are few enough to list, the cheapest first."""

    def runs_on(self, architecture: Any, profile: DeviceProfile) -> bool: ...

    def cost(self, architecture: Any, profile: DeviceProfile, method: str, budget: Budget | None) -> Cost: ...

    def latency_origin(self, architecture: Any, profile: DeviceProfile) -> Origin: ...

    def prepare(self, supernet: Supernet, architecture: Any, images: ArrayLike, labels: ArrayLike) -> Any: ...

    def with_sure_margin(self, model: Any, margin: float) -> Any:
        """`margin` is in the logits' own units."""
