"""What a model needs in RAM and flash, from its shape alone, as the core itself plans it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from bitfleet.errors import BitfleetError
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model import Architecture
from bitfleet.runtime.native import (
    available_kernels,
    calibrated_shape,
    check,
    ffi,
    kernels_id,
    lib,
    method_id,
)
from bitfleet.runtime.settings import write_settings

ITEMS = (
    "weights",
    "activations",
    "adaptation_state",
    "saved_activations",
    "gradients",
    "optimiser",
    "buffers",
    "source_copy",
)
_UNLIMITED = 2**63


@dataclass(frozen=True)
class Memory:
    """Bytes of RAM. Weights that are read from flash are not among them."""

    weights: int
    activations: int
    adaptation_state: int
    saved_activations: int
    gradients: int
    optimiser: int
    buffers: int
    source_copy: int
    total_bytes: int
    arena_bytes: int  # the total, less the model's own bytes where they count
    trained_blocks: int  # the last blocks, whose norms a gradient method trains
    table_pixels: int = 0  # of the scalar kernels' look-up tables: 32 is fastest; 16, 8 and 0 take less RAM

    @property
    def items(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ITEMS}


def make_config(
    method: str,
    kernels: str | None,
    ram_budget: int | None,
    threads: int,
    weights_in_flash: bool | None,
    settings: Mapping[str, Any],
) -> Any:
    """A `bf_config`. Asking for scalar kernels by name stands for a microcontroller, with its flash."""
    if not isinstance(threads, Integral) or threads < 1:
        raise BitfleetError(f"threads must be a whole number from 1, not {threads!r}")
    if ram_budget is not None and not (isinstance(ram_budget, Real) and ram_budget >= 0):
        raise BitfleetError(f"ram_budget must be a number of bytes, not {ram_budget!r}")
    config = ffi.new("bf_config *", lib.bf_default_config(method_id(method)))
    config.kernels = kernels_id(available_kernels()[-1] if kernels is None else kernels)
    config.weights_in_flash = kernels == "scalar" if weights_in_flash is None else weights_in_flash
    config.threads = min(threads, lib.BF_MAX_THREADS)
    # The core reads 0 as no budget.
    config.ram_budget = 0 if ram_budget is None else int(min(max(ram_budget, 1), _UNLIMITED))
    if settings:
        write_settings(method, settings, config.settings)
    return config


def plan(shape: Any, config: Any, subject: object) -> Memory:
    memory = ffi.new("bf_memory *")
    status = lib.bf_plan_memory(shape, config, memory)
    if status != lib.BF_OVER_BUDGET:
        check(status, subject)
    totals = memory.total_bytes, memory.arena_bytes, memory.trained_blocks, memory.table_pixels
    return Memory(*[*memory.items, *totals])


def plan_memory(
    architecture: Architecture,
    method: str = DEFAULT_METHOD,
    kernels: str | None = None,
    ram_budget: int | None = None,
    *,
    threads: int = 1,
    weights_in_flash: bool | None = None,
    **settings: Any,
) -> Memory:
    """The `Runtime.memory` of a calibrated model, for any target's kernels.

    A gradient method trains as many blocks as fit `ram_budget`. Where nothing fits, this is the
    smallest plan, and its `total_bytes` is over the budget.
    """
    config = make_config(method, kernels, ram_budget, threads, weights_in_flash, settings)
    return plan(calibrated_shape(architecture), config, architecture)


def flash_bytes(architecture: Architecture) -> int:
    """The size of a calibrated model's file, without its labels and metadata."""
    layout = ffi.new("bf_layout *")
    check(lib.bf_model_layout(calibrated_shape(architecture), layout), architecture)
    return layout.text
