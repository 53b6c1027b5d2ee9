"""Everything that a budget limits, for one architecture and method on one device."""

from typing import NamedTuple

from bitfleet.device_profiles.budget import Budget
from bitfleet.device_profiles.latency import Latency, frame_ms, predict_latency
from bitfleet.device_profiles.profile import DeviceProfile
from bitfleet.device_profiles.work import ordinary_and_worst_passes
from bitfleet.model import Architecture
from bitfleet.runtime import Memory, flash_bytes, plan_memory


class Cost(NamedTuple):
    memory: Memory
    """The runtime's own plan for the profile's kernels, so it is exact."""
    flash_bytes: int
    parameters: int
    flops: int
    latency_ms: float
    """An ordinary frame."""
    worst_latency_ms: float
    """The frame with the largest update. A latency budget limits this one."""
    latency: Latency

    @property
    def ram_bytes(self) -> int:
        return self.memory.total_bytes

    @property
    def usage(self) -> dict[str, float]:
        """What each limit of a `Budget` is compared with, by field name."""
        return {
            "latency_ms": self.worst_latency_ms,
            "ram_bytes": self.ram_bytes,
            "flash_bytes": self.flash_bytes,
            "parameters": self.parameters,
            "flops": self.flops,
        }

    def shares(self, budget: Budget) -> dict[str, float]:
        """The share used of each limit that `budget` sets."""
        usage = self.usage
        return {name: usage[name] / limit for name, limit in budget.limits().items()}

    def fits(self, budget: Budget) -> bool:
        return all(share <= 1 for share in self.shares(budget).values())


def estimate_cost(
    architecture: Architecture,
    profile: DeviceProfile,
    method: str = "prior-norm",
    budget: Budget | None = None,
) -> Cost:
    """The cost with `method` adapting. `budget`, by default the profile's, sets how many blocks it trains.

    A cost over the budget is returned like any other, with as few trained blocks as there can be.
    """
    memory = plan_memory(architecture, method, profile.kernels, (budget or profile.budget).ram_bytes)
    latency = predict_latency(architecture, profile, method, memory.trained_blocks)
    ordinary, worst = ordinary_and_worst_passes(method)
    return Cost(
        memory,
        flash_bytes(architecture),
        architecture.parameters,
        architecture.flops,
        frame_ms(latency, ordinary),
        frame_ms(latency, worst),
        latency,
    )
