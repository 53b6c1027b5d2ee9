"""A folder of C for firmware: the core, the model as a constant array, and a static arena."""

from dataclasses import replace

from bitfleet.device_profiles import beside_the_arena
from bitfleet.errors import BitfleetError
from bitfleet.exporter.c_check import check_export
from bitfleet.exporter.c_sources import KERNEL_CONDITIONS, export_sources
from bitfleet.exporter.device_state import starting_model
from bitfleet.exporter.graph_export import paths_among, require_format
from bitfleet.exporter.metadata import describe
from bitfleet.files import StrPath
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model.space import MAX_CLASSES
from bitfleet.model_files import AnyModel, ModelSource, encode_model
from bitfleet.outputs import FolderKind, claim_output
from bitfleet.runtime import Memory, Runtime
from bitfleet.runtime.memory import make_config, plan
from bitfleet.runtime.native import ffi, lib

C_FOLDER = FolderKind("an earlier C export", "export.json", "bitfleet C export 1")


class CExport:
    """An export in memory. `ram_budget` is for the arena, one image with its logits, and the stack.

    A gradient method trains the blocks that fit it on a microcontroller, whatever the processor.
    `spare_classes` leaves room for a later model, in a partition, to have so many more.
    There is room for `lessons`: by default for 64, or for as many as fit.
    """

    def __init__(
        self,
        model: AnyModel,
        method: str = DEFAULT_METHOD,
        ram_budget: int | None = None,
        spare_classes: int = 0,
        lessons: int | None = None,
    ) -> None:
        require_format(model, "c")
        # Metadata would cost flash, and may name the user's own folders.
        self.model_file = encode_model(replace(model, metadata={}))
        architecture = model.architecture
        most_classes = architecture.classes + spare_classes
        if not architecture.classes <= most_classes <= MAX_CLASSES:
            raise BitfleetError(f"--spare-classes is from 0 to {MAX_CLASSES - architecture.classes:,}")
        self._lessons = lessons
        spare_bytes = self._spare_bytes(Runtime(self.model_file, method), spare_classes)
        self._beside_arena = spare_bytes + sum(
            beside_the_arena(architecture.input_shape, most_classes).values()
        )
        room = None if ram_budget is None else max(ram_budget - self._beside_arena, 0)
        scalar = self._plan(Runtime(self.model_file, method), "scalar", room)
        if room is not None and scalar.arena_bytes > room:
            raise BitfleetError(
                f"this model needs {scalar.arena_bytes + self._beside_arena:,} bytes of RAM with {method}, "
                f"the image and the stack included; the budget is {ram_budget:,}"
            )
        self._lessons = scalar.lesson_capacity
        self.runtime = Runtime(
            self.model_file, method, lessons=self._lessons, trained_blocks=scalar.trained_blocks
        )
        self.memory = {"scalar": scalar}
        for kernels in KERNEL_CONDITIONS:
            memory = self._plan(self.runtime, kernels, room)
            if room is None or memory.arena_bytes <= room:
                self.memory[kernels] = memory
        self.sources = export_sources(self.model_file, self.runtime, self.memory, most_classes, spare_bytes)

    def _plan(self, runtime: Runtime, kernels: str, room: int | None, more_classes: int = 0) -> Memory:
        config = make_config(runtime.method, kernels, room, 1, True, runtime.settings, self._lessons)
        shape = ffi.new("bf_shape *", lib.bf_get_shape(runtime.handle)[0])
        shape.classes += more_classes
        return plan(shape, config, "this model")

    def _spare_bytes(self, runtime: Runtime, classes: int) -> int:
        return (
            self._plan(runtime, "scalar", None, classes).arena_bytes
            - self._plan(runtime, "scalar", None).arena_bytes
        )

    def summary(self) -> list[str]:
        scalar = self.memory["scalar"]
        blocks = lib.bf_get_shape(self.runtime.handle).block_count
        training = f", training {scalar.trained_blocks} of {blocks} blocks" if scalar.trained_blocks else ""
        total = scalar.arena_bytes + self._beside_arena
        lines = [
            f"Flash: {len(self.model_file):,} bytes of model, beside the code.",
            f"RAM with {self.runtime.method}{training}: {scalar.arena_bytes:,} bytes of arena on a "
            f"microcontroller; {total:,} with one image and the stack.",
            f"That has room for {scalar.lesson_capacity} lessons, which take {scalar.lessons:,} bytes.",
        ]
        if left_out := [kernels for kernels in KERNEL_CONDITIONS if kernels not in self.memory]:
            lines.append(f"Left out, as they would exceed --ram: {' and '.join(left_out)} kernels.")
        return lines


def export_c(
    model: ModelSource,
    out: StrPath,
    method: str = DEFAULT_METHOD,
    ram_budget: int | None = None,
    *,
    spare_classes: int = 0,
    lessons: int | None = None,
    state: StrPath | bytes | None = None,
    last_condition: bool = False,
    overwrite: bool = False,
) -> str:
    """Write the folder `out`, once it has passed its check. Returns what it needs and what was checked."""
    with claim_output(out, C_FOLDER, inputs=paths_among(model, state), overwrite=overwrite) as output:
        export = CExport(
            starting_model(model, state, last_condition), method, ram_budget, spare_classes, lessons
        )
        checked = check_export(export.sources, export.runtime, export.memory)
        arenas = {kernels: memory.arena_bytes for kernels, memory in export.memory.items()}
        description = describe(export.runtime.model) | {
            "method": method,
            "arena_bytes": arenas,
            "fingerprint": export.runtime.fingerprint,
        }
        kept = output.write_folder(export.sources, description)
    return "\n".join([*export.summary(), checked, *kept_note(kept)])


def kept_note(kept: list[str]) -> list[str]:
    return [f"Kept your edits, which the check did not cover: {', '.join(kept)}."] if kept else []
