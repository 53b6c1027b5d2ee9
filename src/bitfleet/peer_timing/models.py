"""The models that `bitfleet bench` is given by name or path."""

from collections.abc import Callable
from pathlib import Path

from bitfleet import families
from bitfleet.data import own_data
from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.evaluation.evaluate import NAMED_DATA
from bitfleet.model import Architecture, SearchSpace, random_model

PRESETS: dict[str, Callable[[], Architecture]] = {
    "cifar-small": SearchSpace.for_input((32, 32, 3), 10).smallest,
    "cifar-large": SearchSpace.for_input((32, 32, 3), 10).largest,
    "imagenet-large": SearchSpace.for_input((224, 224, 3), 1000).largest,
}


def bench_model(name_or_path: str) -> families.AnyModel:
    """A model file, or a preset with random weights."""
    if name_or_path.lower() in PRESETS:
        return random_model(PRESETS[name_or_path.lower()]())
    if not Path(name_or_path).exists() and not Path(name_or_path).suffix:
        raise unknown_name("preset", name_or_path, PRESETS)
    return families.load_model(name_or_path)


def data_of(name_or_path: str, model: families.AnyModel, given: str | None) -> str | None:
    """The images to score a model on, if any are known."""
    if name_or_path.lower() in PRESETS:
        if given:
            raise BitfleetError(
                f"{name_or_path} has random weights; give a trained model file to score on --data"
            )
        return None
    return given or own_data(model.metadata, name_or_path) or NAMED_DATA.get(tuple(model.labels))
