"""Making `prior-norm`'s tables from source images, for any network that can report its moments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.synthetic import Images, degraded, empty_scenes, resaturated, restaged
from bitfleet.method_reference.tables import Floats, Moments, Recogniser, RuleTables, log_variance

Labels = NDArray[np.int64]

EXAMPLES = 1200  # objects that teach the recogniser, and as many empty scenes
EXAMPLES_WHEN_LARGE = 400
EXAMPLE_PIXELS = 2**22  # in all, between those two counts
EXAMPLE_SHARES = (2 / 9, 4 / 9, 1 / 6)  # as they are, degraded, and restaged; the rest are both
EXAMPLES_AN_IMAGE, LEAST_EXAMPLES = 4, 48
RECOLOURED_IMAGES = 200
BATCH_PIXELS = 2**17
PRESENCE_CHANNELS = 640  # the leading ones; later ones add nothing, and hold the class
PRESENCE_PULL = 0.03  # of its weights towards 0, for each example
FITTING_STEPS = 100
UNFAMILIAR_SHARE = 0.015  # of the examples of objects, most of them degraded
LEAST_LOG_ODDS = 0.3  # for an object; above 0, because a camera sees more empty scenes than objects
FAINT_SHARE = 0.02  # of the source images may pass for empty scenes, at most
LEAST_MISTAKES = 10  # to fit the sure margin on
LEAST_VARIETY_GAIN = 1.3  # of all classes over one


class Measured(NamedTuple):
    """What the unadapted network makes of N images. The moments are raw, not whitened."""

    mean: Floats  # [N, C]
    variance: Floats  # [N, C]
    logits: Floats  # [N, classes]


Measure = Callable[[Images], Measured]


def calibrate_rule(measure: Measure, widths: Sequence[int], images: Images, labels: Labels) -> RuleTables:
    """The tables for uint8 images [N, H, W, C]. `measure` is also shown up to 2,000 synthetic images."""
    source = _joined([measure(images[rows]) for rows in _batches(np.arange(len(images)), images)])
    mean = source.mean.mean(0, np.float64)
    variance = source.variance.mean(0, np.float64) + source.mean.var(0, np.float64)
    # A channel that never varies must not get a huge gain.
    floors = [1e-4 * part.mean() + 1e-12 for part in np.split(variance, np.cumsum(widths)[:-1])]
    deviation = np.sqrt(variance + np.repeat(floors, widths))
    whitened = Moments(
        ((source.mean - mean) / deviation).astype("f"), (source.variance / deviation**2).astype("f")
    )
    classes = class_tables(whitened, labels, source.logits.shape[1])
    tables = tables_without_images(tuple(widths), mean.astype("f"), deviation.astype("f"), *classes)
    return replace(tables, recogniser=fit_recogniser(tables, measure, images, labels, source))


def class_tables(moments: Moments, labels: Labels, classes: int) -> tuple[Floats, Floats, Floats]:
    """Each class's mean and variance, and the spread. A class without images gets the overall figures."""
    mean, variance = (np.asarray(part, np.float64) for part in moments)
    class_mean = np.tile(mean.mean(0), (classes, 1))
    class_variance = np.tile(variance.mean(0) + mean.var(0), (classes, 1))
    for label in np.unique(labels):
        own = labels == label
        class_mean[label], class_variance[label] = mean[own].mean(0), variance[own].mean(0) + mean[own].var(0)
    return class_mean.astype("f"), class_variance.astype("f"), _within_classes(mean, labels).astype("f")


def _within_classes(values: NDArray[np.floating], labels: Labels) -> NDArray[np.floating]:
    """Each column's variance about its class's mean; about the overall one if no class has two rows."""
    seen = np.unique(labels)
    if len(seen) == len(labels):
        return values.var(0)
    scatter = np.sum([values[labels == label].var(0) * np.sum(labels == label) for label in seen], 0)
    return scatter / (len(labels) - len(seen))


def tables_without_images(
    widths: tuple[int, ...],
    mean: Floats,
    deviation: Floats,
    class_mean: Floats,
    class_variance: Floats,
    spread: Floats,
) -> RuleTables:
    """Tables with the cautious recogniser that the class tables alone allow, as for a version-1 model."""
    classes, channels = class_mean.shape
    usual = log_variance(np.maximum(class_variance.mean(0) - spread, 0))
    axes = np.eye(RULE.SIGNATURE, 2 * widths[0], dtype="f")
    axes[:, widths[0] :] = 0
    # Behind the first tensor, an empty scene varies less from place to place than an object does.
    first = widths[0] if len(widths) > 1 else 0
    weights = np.zeros(channels, "f")
    weights[first:] = 1 / (channels - first)
    known = Recogniser(
        signature_axes=axes,
        signature_offset=-axes[:, : widths[0]] @ usual[: widths[0]],
        presence_weights=weights,
        class_shares=np.full(classes, 1 / classes, "f"),
        presence_bias=float(RULE.PLAIN_PRESENCE - weights @ usual),
        least_lead=0,
        sure_margin=0,
        one_class_variety=RULE.PLAIN_VARIETY,
        all_classes_variety=RULE.PLAIN_ALL_CLASSES * RULE.PLAIN_VARIETY,
    )
    return RuleTables(widths, mean, deviation, class_mean, class_variance, spread, known)


def fit_recogniser(
    tables: RuleTables, measure: Measure, images: Images, labels: Labels, source: Measured
) -> Recogniser:
    """`source` is what `measure` gives for `images`. Of `tables`, the old recogniser is not read."""
    clean = tables.whitened(Moments(source.mean, source.variance))
    objects, empties, rows = _examples(measure, images, source)
    used = min(len(tables.mean), PRESENCE_CHANNELS)
    variances = np.concatenate([objects.variance, empties.variance])[:, :used] / tables.deviation[:used] ** 2
    is_object = np.arange(len(variances)) < len(rows)
    weights, bias = _logistic_regression(log_variance(variances.clip(0, RULE.LIMIT**2)), is_object)
    # Where the classes are surfaces themselves, such as tiles or cloth, source images must still count.
    odds = log_variance(clean.variance[:, :used]) @ weights + bias
    faint = np.quantile(odds, FAINT_SHARE, method="lower")
    cut = min(LEAST_LOG_ODDS, faint - 1e-3)

    leads = objects.logits.max(1) - objects.logits.mean(1)
    # An adapted model errs as on clean images. Degraded ones serve only where those give too few mistakes.
    errs_enough = np.sum(source.logits.argmax(1) != labels) >= LEAST_MISTAKES
    judged, truth = (source.logits, labels) if errs_enough else (objects.logits, labels[rows])
    classes = source.logits.shape[1]
    return Recogniser(
        *_signature_axes(_with_other_colours(tables, measure, images, clean), tables.widths[0]),
        np.pad(weights, (0, len(tables.mean) - used)),
        (np.bincount(labels, minlength=classes) / len(labels)).astype("f"),
        float(bias - cut),
        float(np.quantile(leads, UNFAMILIAR_SHARE)),
        sure_margin(judged, truth),
        *_varieties(tables, clean, source.logits, labels),
    )


def sure_margin(logits: Floats, labels: Labels) -> float:
    """The lead of the top logit over the second that as many images reach as are classified right."""
    margins = np.ptp(np.sort(logits, 1)[:, -2:], axis=1)
    return float(np.quantile(margins, np.mean(logits.argmax(1) != labels)))


def _batches(rows: NDArray[np.intp], images: Images) -> Iterator[NDArray[np.intp]]:
    size = max(1, BATCH_PIXELS // (images.shape[1] * images.shape[2]))
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _joined(parts: Sequence[Measured]) -> Measured:
    return Measured(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _examples(
    measure: Measure, images: Images, source: Measured
) -> tuple[Measured, Measured, NDArray[np.intp]]:
    """Objects, most of them degraded or restaged; empty scenes, half of them degraded; the objects' rows."""
    rng, shape = np.random.default_rng(0), images.shape[1:]
    most = int(np.clip(EXAMPLE_PIXELS // (shape[0] * shape[1]), EXAMPLES_WHEN_LARGE, EXAMPLES))
    count = int(np.clip(EXAMPLES_AN_IMAGE * len(images), LEAST_EXAMPLES, most))
    rows = np.resize(rng.permutation(len(images)), count)
    clean, poor, elsewhere, both = np.split(rows, (count * np.cumsum(EXAMPLE_SHARES)).astype(int))
    objects = [Measured(*(array[clean] for array in source))]
    for part, changes in (poor, [degraded]), (elsewhere, [restaged]), (both, [restaged, degraded]):
        for batch in _batches(part, images):
            objects.append(measure(reduce(lambda shown, change: change(shown, rng), changes, images[batch])))
    empties = []
    for batch in _batches(rows, images):
        scenes = empty_scenes((len(batch), *shape), rng)
        scenes[::2] = degraded(scenes[::2], rng)
        empties.append(measure(scenes))
    return _joined(objects), _joined(empties), rows


def _with_other_colours(tables: RuleTables, measure: Measure, images: Images, clean: Moments) -> Moments:
    """Strong colours are rare in photos. Without these, conditions would split by the objects' colours."""
    if images.shape[3] == 1:
        return clean
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(images))[:RECOLOURED_IMAGES]
    other = _joined([measure(resaturated(images[batch], rng)) for batch in _batches(rows, images)])
    # Repeated, so that they weigh as much as the clean ones.
    pairs = zip(clean, tables.whitened(Moments(other.mean, other.variance)), strict=True)
    return Moments(*(np.concatenate([own, np.resize(more, own.shape)]) for own, more in pairs))


def _logistic_regression(inputs: Floats, targets: NDArray[np.bool_]) -> tuple[Floats, float]:
    centre, scale = inputs.mean(0), inputs.std(0) + np.float32(0.1)
    design = np.column_stack([(inputs - centre) / scale, np.full(len(inputs), 10, "f")])
    pull = PRESENCE_PULL * len(inputs)
    # The loss never curves by more than 1/4, and any step under twice the inverse of that descends.
    inverse = np.linalg.inv(design.T @ design / 8 + pull * np.eye(design.shape[1])).astype("f")
    weights = np.zeros(design.shape[1], "f")
    for _ in range(FITTING_STEPS):
        errors = (1 + np.tanh(design @ weights / 2)) / 2 - targets
        weights -= inverse @ (design.T @ errors + pull * weights)
    on_inputs = weights[:-1] / scale
    return on_inputs, float(10 * weights[-1] - on_inputs @ centre)


def _signature_axes(clean: Moments, width: int) -> tuple[Floats, Floats]:
    """The leading principal components, scaled so that source signatures have a mean square of 1."""
    inputs = np.column_stack([log_variance(clean.variance[:, :width]), clean.mean[:, :width]]).astype("d")
    centre = inputs.mean(0)
    variances, directions = np.linalg.eigh((inputs - centre).T @ (inputs - centre) / len(inputs))
    # Few images show few directions truly, and a narrow tensor has few.
    count = int(np.clip(len(inputs) // 4, 1, min(RULE.SIGNATURE, 2 * width)))
    variances, directions = variances[-count:].clip(0), directions[:, -count:]
    floored = variances + RULE.LOG_FLOOR
    axes = np.zeros((RULE.SIGNATURE, 2 * width))
    axes[:count] = (directions / np.sqrt(floored * max((variances / floored).sum(), 1) / RULE.SIGNATURE)).T
    return axes.astype("f"), (-axes @ centre).astype("f")


def _varieties(tables: RuleTables, clean: Moments, logits: Floats, labels: Labels) -> tuple[float, float]:
    last = slice(-tables.widths[-1], None)
    means, logits = (
        clean.mean[:, last] * np.sqrt(tables.channel_weights[last]),
        logits - logits.mean(1, keepdims=True),
    )
    one = _within_classes(logits, labels).mean() / (
        _within_classes(means, labels).mean() + RULE.VARIANCE_FLOOR
    )
    mixed = logits.var(0).mean() / (means.var(0).mean() + RULE.VARIANCE_FLOOR)
    return float(one), float(max(mixed, LEAST_VARIETY_GAIN * one, one + 1e-3))
