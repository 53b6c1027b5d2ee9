"""The last dense layer of a model of either family, and the model with its lessons in that layer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bitfleet.method_reference.feature_space import FeatureSpace
from bitfleet.method_reference.lessons import Head, Lesson, taught_head
from bitfleet.method_reference.tables import Floats, Recogniser
from bitfleet.model import Model, Norm
from bitfleet.model.prior_rule import head_scale, with_logits_scaled
from bitfleet.model_files import AnyModel
from bitfleet.ordinary import OrdinaryModel
from bitfleet.ordinary.head import split_head
from bitfleet.ordinary.network import Layer

MOST_PICTURES = 16  # of backdrops in a model; each costs every frame a comparison


def head_of(model: AnyModel) -> Head:
    if isinstance(model, Model):
        return Head(model.labels, model.head_weights, model.head_bias)
    return Head(model.labels, *split_head(model.network)[1:])


def feature_space_of(model: AnyModel) -> FeatureSpace:
    return FeatureSpace.decode(model.lessons, head_of(model).weights.shape[1])


def with_lessons(model: AnyModel, lessons: Sequence[Lesson], source: AnyModel | None = None) -> AnyModel:
    """A model that answers as a runtime with these lessons does. `source` is what `model` was adapted from.

    Adaptation expects of a new class's frames what it expects of source images at large.
    """
    if not lessons:
        return model
    head = taught_head(head_of(source or model), feature_space_of(model), lessons, head_of(model))
    taught = _binary_with(head, model) if isinstance(model, Model) else _ordinary_with(head, model)
    if pictures := [lesson.picture for lesson in lessons if lesson.picture]:
        known = feature_space_of(model).backdrop + b"".join(pictures)
        taught = with_backdrop(taught, known[-MOST_PICTURES * len(pictures[0]) :])
    return replace(taught, metadata=model.metadata | {"lessons": taught_lessons(model) + len(lessons)})


def with_backdrop(model: AnyModel, pictures: bytes) -> AnyModel:
    space = feature_space_of(model)
    return (
        model
        if pictures == space.backdrop
        else replace(model, lessons=replace(space, backdrop=pictures).encode())
    )


def taught_lessons(model: AnyModel) -> int:
    """How many lessons have gone into its head."""
    count = model.metadata.get("lessons")
    return count if isinstance(count, int) else 0


def _grown(table: Floats, row: Floats | float, classes: int) -> Floats:
    rows = np.broadcast_to(row, (classes - len(table), *table.shape[1:]))
    return np.concatenate([table, rows], dtype=np.float32)


def _with_shares(known: Recogniser, classes: int) -> Recogniser:
    shares = known.class_shares * np.float32(len(known.class_shares) / classes)
    return replace(known, class_shares=_grown(shares, 1 / classes, classes))


def _with_classes(norm: Norm, classes: int) -> Norm:
    if norm.class_mean is None or norm.class_square is None:
        return norm
    return replace(
        norm,
        class_mean=_grown(norm.class_mean, norm.mean, classes),
        class_square=_grown(norm.class_square, norm.variance + norm.mean**2, classes),
    )


def _binary_with(head: Head, model: Model) -> Model:
    classes = len(head.labels)
    taught = replace(
        model,
        architecture=replace(model.architecture, classes=classes),
        labels=head.labels,
        head_weights=head.weights,
        head_bias=head.bias,
        norms=tuple(_with_classes(norm, classes) for norm in model.norms),
        adapter=replace(model.adapter, up=_grown(model.adapter.up, 0, classes)),
    )
    if model.recogniser is None:
        return taught
    # Its thresholds are stored in the head's units, and must stay what they are.
    known = with_logits_scaled(model.recogniser, head_scale(model) / head_scale(taught))
    return replace(taught, recogniser=_with_shares(known, classes))


def _ordinary_with(head: Head, model: OrdinaryModel) -> OrdinaryModel:
    body, tables, classes = split_head(model.network).body, model.tables, len(head.labels)
    dense = Layer("convolution", (len(body.layers),), weights=head.weights[:, None, None], bias=head.bias)
    tables = replace(
        tables,
        class_mean=_grown(tables.class_mean, 0, classes),
        class_variance=_grown(tables.class_variance, 1, classes),
        recogniser=_with_shares(tables.recogniser, classes),
    )
    return replace(
        model, network=replace(body, layers=(*body.layers, dense)), labels=head.labels, tables=tables
    )
