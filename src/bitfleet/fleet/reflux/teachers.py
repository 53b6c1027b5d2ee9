"""The teachers of Elastic Edge's own form of reflux: a model with the adapter that a device has learned."""

from dataclasses import replace
from pathlib import Path

from bitfleet.errors import BitfleetError
from bitfleet.model import Model
from bitfleet.model_files import AnyModel
from bitfleet.runtime import Runtime

MOST_TEACHERS = 64


def adapter_teacher(runtime: Runtime) -> Model:
    """The deployed model with the head that a device has learned, and with the source's statistics.

    The device's own statistics would misread the clean images that it teaches on.
    """
    model, adapted = runtime.model, runtime.adapted_model()
    if not (isinstance(model, Model) and isinstance(adapted, Model) and runtime.method == "lora"):
        raise BitfleetError(f"a teacher is a binary model that adapted with lora, not with {runtime.method}")
    return replace(model, head_weights=adapted.head_weights)


def read_teachers(folder: Path, model: AnyModel) -> list[Model]:
    """One for each `.bfstate` file, or for an even sample of very many."""
    paths = sorted(path for path in folder.expanduser().rglob("*.bfstate") if not path.name.startswith("."))
    if not paths:
        raise BitfleetError(f"{folder} is not a folder with .bfstate files")
    sample = paths[:: -(-len(paths) // MOST_TEACHERS)]
    return [adapter_teacher(Runtime(model, "lora", state=path)) for path in sample]
