"""Training both families: pretrained networks are fine-tuned, and then teach the binary supernet."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from bitfleet.data import Dataset
from bitfleet.families.pretrained import network_at
from bitfleet.model import Supernet, load_supernet
from bitfleet.model.supernet import Pretrained
from bitfleet.training.fine_tuning import FineTuner
from bitfleet.training.heads import slimmed, with_classes
from bitfleet.training.schedule import Report
from bitfleet.training.training import TrainingSettings, can_start_from, classes_kept, train, training_split

DEFAULT_SIDE, SIDE_SHARES, SIDE_STEP = 224, (0.43, 0.57, 0.71, 1.0), 32
TIME_SHARE, EPOCH_SHARE = 0.6, 0.4  # of the command's minutes and epochs, for fine-tuning
HEAD_START = "cifar10"


def input_sides(largest: int) -> tuple[int, ...]:
    """The sizes that a network is fine-tuned at, and that search chooses from."""
    smaller = {max(1, round(largest * share / SIDE_STEP)) * SIDE_STEP for share in SIDE_SHARES[:-1]}
    return (*sorted(side for side in smaller if side < largest), largest)


def networks_to_tune(base: Supernet | None, names: str | None, largest: int | None) -> list[Pretrained]:
    """Those of `base`, and then the named ones that it lacks."""
    networks = list(base.pretrained) if base else []
    sides = input_sides(largest or DEFAULT_SIDE) if largest or not networks else networks[0].sizes
    networks = [replace(network, sizes=sides) for network in networks]
    if names:
        from bitfleet.training.pretrained import PretrainedNet

        for name in [names] if Path(names).expanduser().is_dir() else filter(str.strip, names.split(",")):
            net = PretrainedNet(name.strip())
            if all(network.name != net.name for network in networks):
                networks.append(net.checked(sides))
    return networks


def checkpoints_beside(path: Path, networks: int) -> list[Path]:
    """One for each pretrained network, and the last for the binary supernet."""
    ends = [f".pretrained{number or ''}.checkpoint" for number in range(networks)]
    return [path.with_name(path.name + end) for end in (*ends, ".checkpoint")]


def train_with_pretrained(
    dataset: Dataset,
    large: Dataset,
    networks: Sequence[Pretrained],
    settings: TrainingSettings,
    base: Supernet | None = None,
    checkpoints: Sequence[Path] = (),
    report: Report | None = None,
) -> Supernet:
    """A supernet with both families. `large` holds the images of `dataset` at the networks' largest size.

    Of `networks`, those that `base` has keep what they know of its classes.
    """
    wide = [network for network in networks if not network.is_slim]
    share = replace(
        settings,
        epochs=settings.epochs and settings.epochs * EPOCH_SHARE,
        minutes=settings.minutes and settings.minutes * TIME_SHARE / len(wide),
    )
    tuned, answers, records = [], [], []
    for number, start in enumerate(wide):
        slim = next((other for other in networks if other.is_slim and other.name == start.name), None)
        tuner = _tuner(start, slim, large, base)
        records.append(tuner.train(large, share, checkpoints[number] if checkpoints else None, report))
        answers.append(tuner.probabilities(training_split(large).images))
        tuned += tuner.result(training_split(large).images)

    if base is None and can_start_from(bundled := load_supernet(HEAD_START), dataset):
        base = bundled
    rest = replace(settings, minutes=settings.minutes and settings.minutes * (1 - TIME_SHARE))
    teacher = torch.stack(answers).mean(0)
    supernet = train(dataset, rest, base, checkpoints[-1] if checkpoints else None, report, teacher)
    supernet.metadata["training"]["teacher"] = {
        "name": ", ".join(network.name for network in wide),
        "epochs": min(record["epochs"] for record in records),
        "minutes": round(sum(record["minutes"] for record in records), 1),
    }
    return replace(supernet, pretrained=tuple(tuned))


def _tuner(start: Pretrained, slim: Pretrained | None, dataset: Dataset, base: Supernet | None) -> FineTuner:
    is_continued = base and any(start.onnx is own.onnx for own in base.pretrained)
    classes, kept = len(dataset.labels), classes_kept(base, dataset) if is_continued else 0
    network = with_classes(network_at(start, start.sizes[-1]), classes, kept)
    narrow = with_classes(network_at(slim, start.sizes[-1]), classes, kept) if slim else slimmed(network)
    return FineTuner(start.name, start.sizes, network, narrow, training_split(dataset))
