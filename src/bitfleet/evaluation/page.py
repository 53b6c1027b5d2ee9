"""An evaluation as one self-contained page."""

from pathlib import Path

import numpy as np

from bitfleet.evaluation.markdown import (
    accuracy_rows,
    baseline_notes,
    recognised_rows,
    trade_rows,
    watched_class,
)
from bitfleet.evaluation.results import Results
from bitfleet.evaluation.tally import Breakdown, Mistake
from bitfleet.page import image_uri, render_page

MATRIX_CLASSES = 20
TRADED_CLASSES = 3
CLASSES_WITH_MISTAKES, MISTAKES_A_CLASS, MISTAKES_A_SECTION = 10, 60, 120
THUMBNAIL_SIDE = 96


def to_html(evaluation: Results) -> bytes:
    ran = [result for result in evaluation.methods if result.error is None]
    return render_page(
        Path(__file__).with_name("evaluation.html"),
        evaluation=evaluation,
        rows=accuracy_rows(evaluation, ran),
        recognised_rows=recognised_rows(ran),
        baseline_notes=baseline_notes(evaluation, ran),
        matrix_classes=_matrix_classes,
        threshold_rows=_threshold_rows,
        shown_mistakes=_shown_mistakes,
        thumbnail=lambda image: image_uri(image, THUMBNAIL_SIDE),
    )


def _matrix_classes(breakdown: Breakdown) -> list[int]:
    """All the classes or, of many, the weakest and those in the commonest confusions."""
    counts = breakdown.confusion.counts[:, :-1]
    if len(counts) <= MATRIX_CLASSES:
        return list(range(len(counts)))
    confusions = np.where(np.eye(len(counts), dtype=bool), 0, counts)
    commonest = np.argsort(-confusions, axis=None, kind="stable")[: MATRIX_CLASSES**2]
    involved = np.stack(np.unravel_index(commonest, counts.shape), axis=1).ravel().tolist()
    weakest = breakdown.weakest_first[: MATRIX_CLASSES // 4]
    pairs = [each for label in weakest for each in (label, int(confusions[label].argmax()))]
    return sorted(list(dict.fromkeys(pairs + involved))[:MATRIX_CLASSES])


def _threshold_rows(breakdown: Breakdown) -> list[list[str]]:
    names = dict.fromkeys(
        [watched_class(breakdown), *(breakdown.names[at] for at in breakdown.weakest_first)]
    )
    count = TRADED_CLASSES if len(names) > 2 else 1  # of two classes, one mirrors the other
    trades = {name: breakdown.trades[name] for name in list(names)[:count] if name in breakdown.trades}
    trades |= {"(any class)": breakdown.object_trade} if breakdown.object_trade else {}
    return trade_rows(trades) if trades else []


def _shown_mistakes(breakdown: Breakdown) -> list[tuple[str, list[Mistake], int]]:
    """The weakest classes first, while there is room: each one's surest mistakes, and their number."""
    by_class: dict[str, list[Mistake]] = {breakdown.names[label]: [] for label in breakdown.weakest_first}
    for mistake in breakdown.mistakes:
        by_class[mistake.label].append(mistake)
    shown, room = [], MISTAKES_A_SECTION
    for name, mistakes in by_class.items():
        if some := mistakes[: min(room, MISTAKES_A_CLASS)]:
            shown.append((name, some, len(mistakes)))
            room -= len(some)
    return shown[:CLASSES_WITH_MISTAKES]
