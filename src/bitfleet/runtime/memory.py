"""What a model needs in RAM and flash, from its shape alone, as the core itself plans it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from bitfleet.errors import BitfleetError
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED, find_method
from bitfleet.method_reference.feature_space import section_bytes
from bitfleet.model import Architecture
from bitfleet.model_files import AnyArchitecture
from bitfleet.ordinary import OrdinaryArchitecture
from bitfleet.ordinary import model_file as ordinary_file
from bitfleet.runtime.native import (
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
    "lessons",
)
USUAL_LESSONS: int = lib.BF_USUAL_LESSONS  # what search and exports leave room for
_UNLIMITED = 2**63
# ONNX Runtime's, measured as the growth of a process's resident memory; see docs/results/ordinary.md.
_SESSION_BYTES = 13 * 2**20  # mostly its code, of which Linux maps 6 to 10 MiB, depending on the kernel
_ARENA_FACTOR = 1.1  # its arena leaves gaps
_MAPPING_COPIES = 3.5  # of a tensor while it is corrected, which happens in another layout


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
    lessons: int
    total_bytes: int
    arena_bytes: int  # the C library's: the total, less the model's own bytes and an external engine's
    trained_blocks: int  # the last blocks, whose norms a gradient method trains
    table_pixels: int = 0  # of the scalar kernels' look-up tables: 32 is fastest; 16, 8 and 0 take less RAM
    lesson_capacity: int = 0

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
    lessons: int | None = None,
) -> Any:
    """A `bf_config`. Asking for scalar kernels by name stands for a microcontroller, with its flash."""
    if not isinstance(threads, Integral) or threads < 1:
        raise BitfleetError(f"threads must be a whole number from 1, not {threads!r}")
    if ram_budget is not None and not (isinstance(ram_budget, Real) and ram_budget >= 0):
        raise BitfleetError(f"ram_budget must be a number of bytes, not {ram_budget!r}")
    if lessons is not None and not (isinstance(lessons, Integral) and 0 <= lessons <= lib.BF_MAX_LESSONS):
        raise BitfleetError(f"lessons must be a whole number from 0 to {lib.BF_MAX_LESSONS}, not {lessons!r}")
    config = ffi.new("bf_config *", lib.bf_default_config(method_id(method)))
    config.kernels = lib.BF_KERNELS_BEST if kernels is None else kernels_id(kernels)
    config.weights_in_flash = kernels == "scalar" if weights_in_flash is None else weights_in_flash
    config.threads = min(threads, lib.BF_MAX_THREADS)
    config.lessons = -1 if lessons is None else lessons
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
    totals = (
        memory.total_bytes,
        memory.arena_bytes,
        memory.trained_blocks,
        memory.table_pixels,
        memory.lessons,
    )
    return Memory(*[*memory.items, *totals])


def plan_beside_engine(
    shape: Any, config: Any, subject: object, architecture: OrdinaryArchitecture
) -> Memory:
    """Adds what a float body adds to a process that has already imported ONNX Runtime."""
    values = float(architecture.most_live_values)
    if config.method != method_id(UNADAPTED):
        mapping = _MAPPING_COPIES * max(map(math.prod, architecture.tap_shapes))
        values = max(values, math.prod(architecture.input_shape) + mapping)
    weights, activations = 4 * architecture.parameters, round(4 * _ARENA_FACTOR * values)
    if config.ram_budget:
        config.ram_budget = max(config.ram_budget - weights - activations - _SESSION_BYTES, 1)
    memory = plan(shape, config, subject)
    return replace(
        memory,
        weights=memory.weights + weights,
        activations=memory.activations + activations,
        buffers=memory.buffers + _SESSION_BYTES,
        total_bytes=memory.total_bytes + weights + activations + _SESSION_BYTES,
    )


def plan_memory(
    architecture: AnyArchitecture,
    method: str = DEFAULT_METHOD,
    kernels: str | None = None,
    ram_budget: int | None = None,
    *,
    threads: int = 1,
    weights_in_flash: bool | None = None,
    lessons: int | None = None,
    **settings: Any,
) -> Memory:
    """The `Runtime.memory` of a calibrated model, for any target's kernels.

    A gradient method trains as many blocks as fit `ram_budget`, and without `lessons` there is room for
    as many of those as fit, up to 256, or to 64 with the weights in flash. Where nothing fits, this is
    the smallest plan, and its `total_bytes` is over the budget.
    """
    config = make_config(method, kernels, ram_budget, threads, weights_in_flash, settings, lessons)
    if isinstance(architecture, Architecture):
        return plan(_shape_of(architecture), config, architecture)
    find_method(method, "graph")
    if architecture.int8:
        return plan(_shape_of(architecture), config, architecture)
    return plan_beside_engine(_shape_of(architecture), config, architecture, architecture)


def _shape_of(architecture: AnyArchitecture) -> Any:
    shape, is_binary = calibrated_shape(architecture), isinstance(architecture, Architecture)
    shape.lesson_bytes = section_bytes(
        shape.blocks[shape.block_count - 1].width if is_binary else shape.features
    )
    return shape


def flash_bytes(architecture: AnyArchitecture) -> int:
    """The size of a calibrated model's file, without its labels and metadata."""
    if not isinstance(architecture, Architecture) and not architecture.int8:
        return ordinary_file.flash_bytes(architecture) + section_bytes(architecture.features)
    layout = ffi.new("bf_layout *")
    check(lib.bf_model_layout(_shape_of(architecture), layout), architecture)
    return layout.text
