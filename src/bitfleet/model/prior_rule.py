"""A binary model as `prior-norm` sees it."""

from dataclasses import replace

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.method_reference.calibration import tables_without_images
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import Recogniser, RuleTables
from bitfleet.model.network import NORM_EPSILON, Model


def adapted_norms(model: Model) -> list[int]:
    """The norms that `prior-norm` adapts: those that follow a convolution and have class tables."""
    return [index for index, norm in enumerate(model.norms) if index % 2 == 0 and norm.spread is not None]


def rule_tables(model: Model) -> RuleTables:
    norms = [model.norms[index] for index in adapted_norms(model)]
    if not norms:
        raise BitfleetError("this model has not been calibrated, so it cannot adapt with prior-norm")
    mean, variance, class_mean, class_square, spread = (
        np.concatenate([getattr(norm, name) for norm in norms], -1)
        for name in ("mean", "variance", "class_mean", "class_square", "spread")
    )
    variance = variance + np.float32(NORM_EPSILON)
    tables = tables_without_images(
        tuple(len(norm.mean) for norm in norms),
        mean,
        np.sqrt(variance),
        (class_mean - mean) / np.sqrt(variance),
        np.maximum(class_square - class_mean**2, 0) / variance,
        spread / variance,
    )
    if model.recogniser is None:
        return tables if model.norms[-1].class_mean is None else _with_varieties(model, tables)
    return replace(tables, recogniser=with_logits_scaled(model.recogniser, head_scale(model)))


def _with_varieties(model: Model, tables: RuleTables) -> RuleTables:
    """Version 1 has no scale of variety, but its last norm's table gives each class's mean logits."""
    norm, last = model.norms[-1], slice(-tables.widths[-1], None)
    assert norm.class_mean is not None
    logits = ((norm.class_mean - norm.mean) * norm.folded()[0]) @ model.head_weights.T
    means = (tables.class_mean**2 + tables.spread)[:, last] * tables.channel_weights[last]
    variety = float(logits.var(1).sum() / (means.mean(1).sum() + NORM_EPSILON) + NORM_EPSILON)
    ends = {"one_class_variety": variety, "all_classes_variety": RULE.PLAIN_ALL_CLASSES * variety}
    return replace(tables, recogniser=replace(tables.recogniser, **ends))


def head_scale(model: Model) -> float:
    """The unit in which a model stores whatever scales with its logits, so that they follow its head."""
    return float(np.sqrt(model.head_weights.var(0, np.float64).sum() + NORM_EPSILON))


def with_logits_scaled(known: Recogniser, scale: float) -> Recogniser:
    return replace(
        known,
        least_lead=known.least_lead * scale,
        sure_margin=known.sure_margin * scale,
        one_class_variety=known.one_class_variety * scale**2,
        all_classes_variety=known.all_classes_variety * scale**2,
    )
