"""The model of `bitfleet live`, taught three classes with five photos each, in many draws.

Usage: python benchmarks/starter.py FOLDER...   Each has a subfolder of photos for each class.

Lessons come from the first half of a class's files, and the second half is scored.
"""

import sys

import numpy as np

from bitfleet import Runtime
from bitfleet.data.sites import lessons_and_rest, load_site
from bitfleet.live import STARTER

DRAWS, CLASSES, LESSONS, SCORED = 20, 3, 5, 30


def main(folders: list[str]) -> None:
    runtime = Runtime(STARTER)
    for folder in folders:
        site, rng, outcomes = (
            load_site(folder, runtime.input_shape, runtime.fit),
            np.random.default_rng(0),
            [],
        )
        large_enough = np.flatnonzero(np.bincount(site.labels) >= 2 * LESSONS)
        for draw in range(DRAWS):
            runtime.reset()
            lessons, rest = lessons_and_rest(site.labels, LESSONS, draw)
            is_taught = np.isin(site.labels, rng.choice(large_enough, CLASSES, replace=False))
            for row in lessons[is_taught[lessons]]:
                runtime.teach(site.images[row], str(site.labels[row]))
            for row in [
                *rng.permutation(rest[is_taught[rest]])[:SCORED],
                *rng.choice(rest[~is_taught[rest]], SCORED),
            ]:
                answer = runtime.labels[runtime.step(site.images[row]).argmax()]
                outcomes.append((is_taught[row], answer == str(site.labels[row]), runtime.recognised))
        taught, right, recognised = np.array(outcomes).T
        print(
            f"{folder}: taught classes {right[taught].mean():.0%} right and "
            f"{recognised[taught].mean():.0%} recognised, others {recognised[~taught].mean():.0%} recognised"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
