"""Translates the graph, checks it against itself and against the photos, and calibrates it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bitfleet import families
from bitfleet.data import DATASET_NAMES, FITS, Dataset, Fit, Split, align_labels, load_dataset
from bitfleet.data.accuracy import Confusion
from bitfleet.data.dataset import some_of
from bitfleet.data.loading import check_shape
from bitfleet.errors import BitfleetError, quoted
from bitfleet.graphs.engines import import_engine
from bitfleet.graphs.replay import plain_logits
from bitfleet.importer.class_names import read_class_names
from bitfleet.importer.diagnosis import CAUSES, Classify, Reading, better_reading, is_near_chance
from bitfleet.importer.precision import int8_model
from bitfleet.importer.preprocessing import Preprocessing
from bitfleet.method_reference import UNADAPTED
from bitfleet.ordinary.int8_network import Int8Network
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.work import macs_of
from bitfleet.runtime import Runtime
from bitfleet.runtime.ordinary_calibration import calibrated_model
from bitfleet.search.images import spread_order

DEFAULT_SIDE = 224
MOST_MACS = 5 * 10**10
CHECKED_IMAGES, CALIBRATION_IMAGES = 500, 1000
_ENOUGH_TO_CHECK, _ENOUGH_TO_REPORT = 100, 20
_COMPARED_IMAGES = 3
_SIZE = re.compile(r"\s*(\d{1,9})\s*(?:[x\N{MULTIPLICATION SIGN}*,]\s*(\d{1,9})\s*)?", re.IGNORECASE)


class Imported(NamedTuple):
    model: OrdinaryModel
    confusion: Confusion  # on held-out images, without near copies of training photos
    doubt: str  # what else that figure rests on, if anything


def import_model(
    path: Path,
    data: str,
    preprocessing: Preprocessing | None = None,
    labels: Path | None = None,
    size: int | str | None = None,
    say: Callable[[str], None] = lambda _: None,
    *,
    fit: Fit | None = None,
    int8: bool = True,
) -> Imported:
    """Refuses a preprocessing or class order that the photos prove wrong. Without `fit`, tries both."""
    import_engine("onnx")
    from bitfleet.graphs.reading import image_input, load_onnx, translate
    from bitfleet.importer.fidelity import require_same

    names = None if labels is None else read_class_names(labels)
    graph = load_onnx(path)
    image = image_input(graph)
    shape = check_shape(image.shape(_sides(image.sides, size, say)))
    given = preprocessing or Preprocessing(255 if image.dtype == np.uint8 else 1)
    if not given.suits(image.channels):
        raise BitfleetError("the graph takes grey images, so --mean and --std are one number, without --bgr")
    # The photos are read late, so that a refusal is quick, unless their classes must choose among outputs.
    photos = cache(lambda fit: load_dataset(data, shape, fit=fit, most=CALIBRATION_IMAGES))
    fits = (fit,) if fit else FITS
    classes = len(names or photos(fits[0]).labels) if len(graph.graph.output) > 1 else None
    translation = translate(graph, shape[:2], classes)
    raw = translation.network
    if (macs := sum(macs_of(raw, number) for number in raw.convolutions())) > MOST_MACS:
        raise BitfleetError(f"{path} takes {macs:,} multiply-accumulates a frame; the limit is {MOST_MACS:,}")
    network = _with_two_outputs(raw) if raw.classes == 1 else raw

    class_names = _class_names(network.classes, photos(fits[0]), names)
    datasets = [align_labels(photos(each), class_names) for each in fits]
    for note in datasets[0].notes:
        say(note)
    require_same(path, graph, translation, given, _sample(datasets[0], _COMPARED_IMAGES).images)
    logits_of = plain_logits(network)

    def classify(preprocessing: Preprocessing, images: np.ndarray) -> np.ndarray:
        return np.asarray(logits_of(map(preprocessing, images)).argmax(1))

    dataset, checked, answers = _checked(datasets, classify, given, say)
    is_guessed = names is None and dataset.name not in DATASET_NAMES
    confusion = Confusion.of(checked.labels, answers, network.classes)
    guesses = preprocessing is None, is_guessed
    better = better_reading(classify, given, answers, checked, network.classes, *guesses)
    score = f"{path} scores {confusion.accuracy.value:.1%} on {len(checked):,} images with {given.options}"
    advice = f" {better.advice(given, dataset.labels)}." if better else ""
    if is_near_chance(confusion):
        raise BitfleetError(f"{score}, which is near chance, so nothing was written.{advice} {CAUSES}")
    if better:
        raise BitfleetError(f"{score}, so nothing was written.{advice} Give that.")

    prepared, calibration = given.built_into(network), _sample(dataset, CALIBRATION_IMAGES)

    def calibrated(network: Network | Int8Network) -> OrdinaryModel:
        return calibrated_model(
            path.stem[:60], network, dataset.labels, calibration.images, calibration.labels
        )

    model = int8_model(prepared, calibrated, calibration, checked, say) if int8 else None
    if model:
        answers = Runtime(model, UNADAPTED).predict(checked.images).argmax(1)
    model = model or calibrated(prepared)
    if len(calibration) > len(dataset.held_out):
        model = families.with_held_out_margin(model, dataset.held_out)
    metadata = {"data": dataset.name, "imported": {"file": path.name, "preprocessing": given.options}}
    model = replace(model, metadata=metadata, fit=dataset.fit)
    return Imported(model, *_figure(dataset, checked, answers, is_guessed))


def _sides(
    fixed: tuple[int, int] | None, size: int | str | None, say: Callable[[str], None]
) -> tuple[int, int]:
    if size is None:
        if not fixed:
            say(f"The graph takes any size, so {DEFAULT_SIDE} is assumed; --size gives another.")
        return fixed or (DEFAULT_SIDE, DEFAULT_SIDE)
    if not (match := _SIZE.fullmatch(str(size))):
        raise BitfleetError(f"--size is a side or HEIGHTxWIDTH, as in 224 or 48x192; not {quoted(size)}")
    sides = int(match[1]), int(match[2] or match[1])
    if fixed and fixed != sides:
        raise BitfleetError(f"the graph takes only {fixed[0]}x{fixed[1]} images; leave out --size")
    return sides


def _with_two_outputs(network: Network) -> Network:
    """One logit for the second of two classes becomes a pair whose softmax is its sigmoid."""
    last = network.layers[-1]
    if last.kind != "convolution":
        return network
    weights, bias = (np.concatenate([-array, array]) / 2 for array in last.arrays)
    return replace(network, layers=(*network.layers[:-1], replace(last, weights=weights, bias=bias)))


def _class_names(outputs: int, dataset: Dataset, names: tuple[str, ...] | None) -> tuple[str, ...]:
    """torchvision and Keras number class folders as `sorted` does. Public sets have their own order."""
    if names is not None and len(names) != outputs:
        raise BitfleetError(f"the graph has {outputs:,} outputs, but --labels names {len(names):,} classes")
    if names is None and len(dataset.labels) != outputs:
        raise BitfleetError(
            f"the graph has {outputs:,} outputs, but the data has {len(dataset.labels):,} classes "
            f"({some_of(dataset.labels)}). Name the outputs with --labels FILE, one a line"
        )
    return names or (dataset.labels if dataset.name in DATASET_NAMES else tuple(sorted(dataset.labels)))


def _sample(dataset: Dataset, count: int) -> Split:
    """Held-out images, and then training ones, each in random order. No test image is among them."""
    parts: list[Split] = []
    for split in filter(None, (dataset.held_out, dataset.train)):
        parts.append(split[spread_order(split.labels, 0)[: count - sum(map(len, parts))]])
    return Split(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("images", "labels")))


def _checked(
    datasets: Sequence[Dataset], classify: Classify, given: Preprocessing, say: Callable[[str], None]
) -> tuple[Dataset, Split, np.ndarray]:
    """Of one data set in each fit, the one that suits the graph; its checked images; and their answers."""
    count = min(max(len(datasets[0].held_out), _ENOUGH_TO_CHECK), CHECKED_IMAGES)
    samples = [_sample(dataset, count) for dataset in datasets]
    answers = [classify(given, sample.images) for sample in samples]
    readings = [Reading(given, own == samples[0].labels) for own in answers]
    # The first fit sees the whole frame, so it yields only to a gain that is more than one standard error.
    best = -1 if readings[-1].beats(readings[0], errors=1) else 0
    if len(datasets) > 1:
        scores = (
            f"{each.accuracy:.1%} with --fit {data.fit}"
            for each, data in zip(readings, datasets, strict=True)
        )
        say(f"The graph scores {' and '.join(scores)}, so --fit {datasets[best].fit} is taken.")
    return datasets[best], samples[best], answers[best]


def _figure(dataset: Dataset, checked: Split, answers: np.ndarray, is_guessed: bool) -> tuple[Confusion, str]:
    """The accuracy to report, and what it rests on."""
    classes, held_out = len(dataset.labels), dataset.held_out
    copies = dataset.near_copies.get("held_out", np.zeros(len(held_out), bool))
    rows = np.flatnonzero(~copies[spread_order(held_out.labels, 0)][: len(checked)])
    doubts = []
    if len(rows) < _ENOUGH_TO_REPORT:
        rows = np.arange(len(checked))
        doubts.append("at most, as they include training photos or near copies of them")
    counts = Confusion.of(checked.labels, answers, classes).counts[:, :classes]
    unconfirmed = np.flatnonzero((counts >= counts.diagonal()[:, None]).sum(1) > 1)
    if is_guessed and len(unconfirmed):
        names = some_of([dataset.labels[label] for label in unconfirmed], 3)
        doubts.append(
            f"if the guessed order of the classes is right, which the photos of {names} do not confirm"
        )
    return Confusion.of(checked.labels[rows], answers[rows], classes), ", and ".join(doubts)
