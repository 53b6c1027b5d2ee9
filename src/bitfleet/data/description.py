"""What was found in a data set, as text."""

import numpy as np

from bitfleet.data.dataset import Dataset, some_of

CLASSES_LISTED = 30
LEAST_TO_JUDGE = 5  # held-out images of a class


def describe_dataset(dataset: Dataset) -> list[str]:
    """Lines with each class's counts in each part, and then the data set's notes."""
    parts = {"train": dataset.train, "held-out": dataset.held_out, "test": dataset.test}
    classes = len(dataset.labels)
    counts = {
        name: np.bincount(part.labels, minlength=classes) for name, part in parts.items() if part is not None
    }
    listed = np.sort(np.argsort(sum(counts.values()), kind="stable")[:CLASSES_LISTED])
    rows = [
        ["class", *counts],
        *([dataset.labels[label], *(f"{own[label]:,}" for own in counts.values())] for label in listed),
        ["all", *(f"{own.sum():,}" for own in counts.values())],
    ]
    width = max(len(row[0]) for row in rows)
    shortened = f"; the smallest {len(listed)} are listed" if len(listed) < classes else ""
    return [
        f"Found {classes:,} {'class' if classes == 1 else 'classes'} in {dataset.name}{shortened}:",
        *(f"  {name:<{width}}{''.join(cell.rjust(10) for cell in cells)}" for name, *cells in rows),
        *dataset.notes,
        *too_few_to_judge(dataset),
    ]


def too_few_to_judge(dataset: Dataset) -> list[str]:
    """A sentence that names such classes, if there are any."""
    counts = np.bincount(dataset.held_out.labels, minlength=len(dataset.labels))
    if not (few := [dataset.labels[label] for label in np.flatnonzero(counts < LEAST_TO_JUDGE)]):
        return []
    return [
        f"Too few photos to judge {some_of(few, CLASSES_LISTED)}: with under {LEAST_TO_JUDGE} held out, a "
        f"class's recall is mostly chance. It needs about {10 * LEAST_TO_JUDGE} photos in all."
    ]
