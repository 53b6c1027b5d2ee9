"""Everything that a budget limits, for one architecture and method on one device."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from bitfleet.device_profiles.budget import Budget
from bitfleet.device_profiles.latency import Latency, frame_ms, predict_latency
from bitfleet.device_profiles.profile import DeviceProfile
from bitfleet.device_profiles.work import Plan, ordinary_and_worst_passes
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model import Architecture, Shape
from bitfleet.model_files import AnyArchitecture
from bitfleet.runtime import Memory, flash_bytes, plan_memory
from bitfleet.runtime.library import STACK_BYTES
from bitfleet.runtime.memory import USUAL_LESSONS


def beside_the_arena(input_shape: Shape, classes: int) -> dict[str, int]:
    """The bytes that a program needs outside the runtime: one frame with its logits, and the stack."""
    return {"frame": math.prod(input_shape) + 4 * classes, "stack": STACK_BYTES}


@dataclass(frozen=True, kw_only=True)
class DeviceMemory(Memory):
    """All that a RAM budget must hold. `total_bytes` includes the frame and the stack."""

    frame: int
    stack: int

    @classmethod
    def around(cls, runtime: Memory, input_shape: Shape, classes: int) -> "DeviceMemory":
        beside = beside_the_arena(input_shape, classes)
        return cls(**vars(runtime) | beside | {"total_bytes": runtime.total_bytes + sum(beside.values())})

    @property
    def items(self) -> dict[str, int]:
        return super().items | {"frame": self.frame, "stack": self.stack}


class Cost(NamedTuple):
    memory: Memory
    """The runtime's own plan for the profile's kernels, with the frame and the stack."""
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


def device_memory(
    architecture: AnyArchitecture, profile: DeviceProfile, method: str, budget: Budget | None
) -> DeviceMemory:
    ends, ram = (architecture.input_shape, architecture.classes), (budget or profile.budget).ram_bytes
    spare = None if ram is None else max(ram - sum(beside_the_arena(*ends).values()), 0)
    planned = plan_memory(architecture, method, profile.kernels, spare)
    if planned.lesson_capacity < USUAL_LESSONS:
        planned = plan_memory(architecture, method, profile.kernels, spare, lessons=USUAL_LESSONS)
    return DeviceMemory.around(planned, *ends)


def estimate_cost(
    architecture: Architecture,
    profile: DeviceProfile,
    method: str = DEFAULT_METHOD,
    budget: Budget | None = None,
) -> Cost:
    """The cost with `method` adapting. `budget`, by default the profile's, bounds the plan.

    There is room for 64 lessons at least. Spare RAM goes first to trained blocks, and then to the scalar
    kernels' look-up tables. A cost over the budget is returned like any other, with as few trained blocks as
    there can be.
    """
    ordinary, worst = ordinary_and_worst_passes(method)
    memory = device_memory(architecture, profile, method, budget)
    latency = predict_latency(architecture, profile, method, Plan.of(memory, profile.kernels))
    return Cost(
        memory,
        flash_bytes(architecture),
        architecture.parameters,
        architecture.flops,
        frame_ms(latency, ordinary),
        frame_ms(latency, worst),
        latency,
    )
