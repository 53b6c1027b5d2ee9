"""Translates the graph, checks it against itself and against the photos, and calibrates it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bitfleet import families
from bitfleet.data import DATASET_NAMES, Dataset, Split, align_labels, load_dataset
from bitfleet.data.accuracy import Confusion
from bitfleet.data.dataset import some_of
from bitfleet.data.loading import check_shape
from bitfleet.errors import BitfleetError, quoted
from bitfleet.exporter.ordinary_graphs import plain_graph
from bitfleet.exporter.self_check import as_input
from bitfleet.graphs.engines import import_engine
from bitfleet.graphs.session import open_session
from bitfleet.importer.class_names import read_class_names
from bitfleet.importer.diagnosis import CAUSES, Classify, better_reading, is_near_chance
from bitfleet.importer.preprocessing import Preprocessing
from bitfleet.ordinary.calibration import calibrated_model
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.work import macs_of
from bitfleet.search.images import spread_order

if TYPE_CHECKING:
    from bitfleet.graphs.reading import ImageInput

DEFAULT_SIDE = 224
MOST_MACS = 5 * 10**10
CHECKED_IMAGES, CALIBRATION_IMAGES = 500, 1000
_ENOUGH_TO_CHECK = 100
_COMPARED_IMAGES = 3
_TOLERANCE = 0.02  # of the largest logit, which leaves room for a graph in float16


class Imported(NamedTuple):
    model: OrdinaryModel
    confusion: Confusion  # on the checked images


def import_model(
    path: Path,
    data: str,
    preprocessing: Preprocessing | None = None,
    labels: Path | None = None,
    size: int | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> Imported:
    """Where `preprocessing` or `labels` is left out and the usual one is clearly wrong, this refuses."""
    import_engine("onnx")
    from bitfleet.graphs.reading import image_input, load_onnx, reference_graph, translate

    names = None if labels is None else read_class_names(labels)
    graph = load_onnx(path)
    image = image_input(graph)
    shape = check_shape(image.shape(_sides(image.sides, size, say)))
    given = preprocessing or Preprocessing(255 if image.dtype == np.uint8 else 1)
    if not given.suits(image.channels):
        raise BitfleetError("the graph takes grey images, so --mean and --std are one number, without --bgr")
    # The photos are read late, so that a refusal is quick, unless their classes must choose among outputs.
    photos = cache(lambda: load_dataset(data, shape, most=CALIBRATION_IMAGES))
    classes = len(names or photos().labels) if len(graph.graph.output) > 1 else None
    raw, nodes = translate(graph, shape[:2], classes)
    if (macs := sum(macs_of(raw, number) for number in raw.convolutions())) > MOST_MACS:
        raise BitfleetError(f"{path} takes {macs:,} multiply-accumulates a frame; the limit is {MOST_MACS:,}")
    network = _with_two_outputs(raw) if raw.classes == 1 else raw

    dataset = align_labels(photos(), _class_names(network.classes, photos(), names))
    for note in dataset.notes:
        say(note)
    checked, calibration = _samples(dataset)
    _require_same(
        reference_graph(graph, nodes), image, given, given.built_into(raw), checked.images[:_COMPARED_IMAGES]
    )

    classify = _classifier(network)
    answers = classify(given, checked.images)
    confusion = Confusion.of(checked.labels, answers, network.classes)
    better = better_reading(classify, given, answers, checked, network.classes)
    score = f"{path} scores {confusion.accuracy.value:.1%} on {len(checked):,} images with {given.options}"
    advice = f" {better.advice(given, dataset.labels)}." if better else ""
    if is_near_chance(confusion):
        raise BitfleetError(f"{score}, which is near chance, so nothing was written.{advice} {CAUSES}")
    if better and (labels is None if better.order is not None else preprocessing is None):
        raise BitfleetError(f"{score}, so nothing was written.{advice} Give that, or state your choice.")
    if better:
        say(f"{score}.{advice}")

    prepared = given.built_into(network)
    model = calibrated_model(path.stem[:60], prepared, dataset.labels, calibration.images, calibration.labels)
    if len(calibration) > len(dataset.held_out):
        model = families.with_held_out_margin(model, dataset.held_out)
    metadata = {"data": dataset.name, "imported": {"file": path.name, "preprocessing": given.options}}
    return Imported(replace(model, metadata=metadata), confusion)


def _sides(fixed: tuple[int, int] | None, size: int | None, say: Callable[[str], None]) -> tuple[int, int]:
    if fixed and size and fixed != (size, size):
        raise BitfleetError(f"the graph takes only {fixed[0]}x{fixed[1]} images; leave out --size")
    if not fixed and not size:
        say(f"The graph takes any size, so {DEFAULT_SIDE} is assumed; --size gives another.")
    return fixed or (size or DEFAULT_SIDE,) * 2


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


def _samples(dataset: Dataset) -> tuple[Split, Split]:
    """The images that check the graph and those that calibrate it, in random order. No test image is one."""

    def sample(count: int, *splits: Split | None) -> Split:
        parts: list[Split] = []
        for split in filter(None, splits):
            parts.append(split[spread_order(split.labels, 0)[: count - sum(map(len, parts))]])
        return Split(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("images", "labels"))
        )

    held_out, train = dataset.held_out, dataset.train
    count = min(max(len(held_out), _ENOUGH_TO_CHECK), CHECKED_IMAGES)
    return sample(count, held_out, train), sample(CALIBRATION_IMAGES, held_out, train)


def _classifier(network: Network) -> Classify:
    session = open_session(plain_graph(network))

    def classify(preprocessing: Preprocessing, images: np.ndarray) -> np.ndarray:
        outputs = (session.run(None, {"image": preprocessing(image)[None]})[0] for image in images)
        return np.array([logits.argmax() for logits in outputs])

    return classify


def _require_same(
    reference: bytes, image: "ImageInput", given: Preprocessing, mine: Network, images: np.ndarray
) -> None:
    """The translated network, with its preprocessing, must compute what the user's own graph does."""
    own, translated = open_session(reference), open_session(plain_graph(mine))
    try:
        expected = np.array(
            [own.run(None, image.feed(given(pixels)))[0].ravel()[: mine.classes] for pixels in images]
        )
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise BitfleetError(
            f"ONNX Runtime cannot run the graph on {mine.input_shape} images: {quoted(error)}"
        ) from error
    found = np.array([translated.run(None, {"image": as_input(pixels[None])})[0][0] for pixels in images])
    if not np.abs(found - expected).max() <= _TOLERANCE * np.abs(expected).max():
        raise BitfleetError(
            "the imported network does not compute what the graph does, so nothing was written. "
            "Unless the graph overflows on these images, this is a fault in bitfleet."
        )
