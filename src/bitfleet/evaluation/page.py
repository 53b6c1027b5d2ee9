"""An evaluation as one self-contained page."""

from pathlib import Path

import numpy as np

from bitfleet.evaluation.markdown import accuracy_rows, baseline_notes, recognised_rows
from bitfleet.evaluation.results import Results
from bitfleet.evaluation.tally import Breakdown
from bitfleet.page import image_uri, render_page

MATRIX_CLASSES = 20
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
        thumbnail=lambda image: image_uri(image, THUMBNAIL_SIDE),
    )


def _matrix_classes(breakdown: Breakdown) -> list[int]:
    """All the classes or, of many, those in the commonest confusions."""
    counts = breakdown.confusion.counts[:, :-1]
    if len(counts) <= MATRIX_CLASSES:
        return list(range(len(counts)))
    confusions = np.where(np.eye(len(counts), dtype=bool), 0, counts)
    commonest = np.argsort(-confusions, axis=None, kind="stable")[: MATRIX_CLASSES**2]
    involved = np.stack(np.unravel_index(commonest, counts.shape), axis=1).ravel().tolist()
    return sorted(list(dict.fromkeys(involved))[:MATRIX_CLASSES])
