"""A folder of C for firmware: the core, the model as a constant array, and a static arena."""

import math
from dataclasses import replace
from pathlib import Path

from bitfleet.exporter.c_check import check_export
from bitfleet.exporter.c_folder import ExportFolder
from bitfleet.exporter.c_sources import KERNEL_CONDITIONS, STACK_BYTES, export_sources
from bitfleet.exporter.metadata import describe
from bitfleet.files import StrPath
from bitfleet.model import Model
from bitfleet.model.model_file import encode_model
from bitfleet.runtime import Memory, Runtime
from bitfleet.runtime.memory import make_config, plan
from bitfleet.runtime.native import lib


class CExport:
    """An export in memory. A gradient method trains the blocks that fit `ram_budget`, on any processor."""

    def __init__(self, model: Model, method: str = "prior-norm", ram_budget: int | None = None) -> None:
        # Metadata would cost flash, and may name the user's own folders.
        self.model_file = encode_model(replace(model, metadata={}))
        self.ram_budget = ram_budget
        scalar = Runtime(self.model_file, method, ram_budget=ram_budget, kernels="scalar").memory
        self.runtime = Runtime(self.model_file, method, trained_blocks=scalar.trained_blocks)
        self.memory = {"scalar": scalar}
        for kernels in KERNEL_CONDITIONS:
            memory = self._plan(kernels)
            if ram_budget is None or memory.arena_bytes <= ram_budget:
                self.memory[kernels] = memory
        self.sources = export_sources(self.model_file, self.runtime, self.memory)

    def _plan(self, kernels: str) -> Memory:
        shape = lib.bf_get_shape(self.runtime.handle)
        config = make_config(self.runtime.method, kernels, None, 1, True, self.runtime.settings)
        return plan(shape, config, "this model")

    def summary(self) -> list[str]:
        scalar = self.memory["scalar"]
        blocks = len(self.runtime.architecture.blocks)
        training = f", training {scalar.trained_blocks} of {blocks} blocks" if scalar.trained_blocks else ""
        buffers = math.prod(self.runtime.input_shape) + 4 * self.runtime.classes
        total = scalar.arena_bytes + buffers + STACK_BYTES
        lines = [
            f"Flash: {len(self.model_file):,} bytes of model, beside the code.",
            f"RAM with {self.runtime.method}{training}: {scalar.arena_bytes:,} bytes of arena on a "
            f"microcontroller; {total:,} with one frame and the stack.",
        ]
        if self.ram_budget is not None and total > self.ram_budget:
            lines.append("--ram bounds the arena alone, so the frame and the stack need room beyond it.")
        if left_out := [kernels for kernels in KERNEL_CONDITIONS if kernels not in self.memory]:
            lines.append(f"Left out, as they would exceed --ram: {' and '.join(left_out)} kernels.")
        return lines


def export_c(model: Model, out: StrPath, method: str = "prior-norm", ram_budget: int | None = None) -> str:
    """Write the folder `out`, once it has passed its check. Returns what it needs and what was checked."""
    export = CExport(model, method, ram_budget)
    ExportFolder(Path(out), export.sources)  # refuses before the slow check
    checked = check_export(export.sources, export.runtime, export.memory)
    folder = ExportFolder(Path(out), export.sources)
    arenas = {kernels: memory.arena_bytes for kernels, memory in export.memory.items()}
    folder.write(describe(model) | {"method": method, "arena_bytes": arenas})
    kept = (
        [f"Kept your edits, which the check did not cover: {', '.join(folder.kept)}."] if folder.kept else []
    )
    return "\n".join([*export.summary(), checked, *kept])
