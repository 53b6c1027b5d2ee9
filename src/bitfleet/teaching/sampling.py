"""Fewer lessons, with a fair share for each class or device."""

from collections.abc import Sequence

import numpy as np


def fair_rows(groups: Sequence[object] | np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows, in their order. The largest groups lose first, evenly along their length."""
    _, numbers, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    shares, room = sizes.copy(), most
    for done, group in enumerate(np.argsort(sizes, kind="stable")):
        shares[group] = min(sizes[group], room // (len(sizes) - done))
        room -= shares[group]
    kept = [
        np.flatnonzero(numbers == group)[np.arange(share) * size // max(share, 1)]
        for group, (share, size) in enumerate(zip(shares, sizes, strict=True))
    ]
    return np.sort(np.concatenate([np.zeros(0, np.intp), *kept]))
