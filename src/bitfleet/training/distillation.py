"""Training both families: a pretrained network is fine-tuned, and then teaches the binary supernet."""

from dataclasses import replace
from pathlib import Path

from bitfleet.data import Dataset
from bitfleet.model import Supernet, load_supernet
from bitfleet.training.fine_tuning import FineTuner
from bitfleet.training.pretrained import PretrainedNet
from bitfleet.training.schedule import Report
from bitfleet.training.training import TrainingSettings, can_start_from, train, training_split

SIDE_SHARES, SIDE_STEP = (0.6, 0.8, 1.0), 32
TIME_SHARE, EPOCH_SHARE = 0.5, 0.4  # of the command's minutes and epochs, for fine-tuning
HEAD_START = "cifar10"


def input_sides(largest: int) -> tuple[int, ...]:
    """The sizes that a network is fine-tuned at, and that search chooses from."""
    smaller = {max(1, round(largest * share / SIDE_STEP)) * SIDE_STEP for share in SIDE_SHARES[:-1]}
    return (*sorted(side for side in smaller if side < largest), largest)


def train_with_pretrained(
    dataset: Dataset,
    large: Dataset,
    net: PretrainedNet,
    sides: tuple[int, ...],
    settings: TrainingSettings,
    base: Supernet | None = None,
    checkpoints: tuple[Path, Path] | None = None,
    report: Report | None = None,
) -> Supernet:
    """A supernet with both families. `large` holds the images of `dataset` at the size that `net` sees."""
    first, second = checkpoints or (None, None)
    share = replace(
        settings,
        epochs=settings.epochs and settings.epochs * EPOCH_SHARE,
        minutes=settings.minutes and settings.minutes * TIME_SHARE,
    )
    net.new_head(len(dataset.labels))
    tuner = FineTuner(net.exported(sides))
    record = tuner.train(large, share, first, report)
    answers = tuner.probabilities(training_split(large).images)

    if base is None and can_start_from(bundled := load_supernet(HEAD_START), dataset):
        base = bundled
    rest = replace(settings, minutes=settings.minutes and settings.minutes * (1 - TIME_SHARE))
    supernet = train(dataset, rest, base, second, report, answers)
    supernet.metadata["training"]["teacher"] = {"name": net.name, **record}
    return replace(supernet, pretrained=tuner.result())
