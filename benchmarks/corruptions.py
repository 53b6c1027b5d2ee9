"""Time a frame for each corruption, and its distance from the benchmark's own images.

Usage: python benchmarks/corruptions.py   (the last columns need BITFLEET_TEST_DATA)
"""

import os
import time
from pathlib import Path

import numpy as np

from bitfleet.data import CORRUPTIONS, corrupt

BATCHES = ((256, 28, 28, 1), (256, 32, 32, 3), (2, 224, 224, 3))
REPEATS = 3


def microseconds_a_frame(images: np.ndarray, name: str) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        corrupt(images, name, 5)
        times.append(time.process_time() - start)
    return min(times) / len(images) * 1e6


def against_reference(folder: Path, name: str) -> str:
    clean, reference = np.load(folder / "clean.npy"), np.load(folder / f"{name}.npy").astype(float)
    ours = corrupt(clean, name, 5).astype(float)
    ratio = np.sqrt(np.mean((ours - clean) ** 2) / np.mean((reference - clean) ** 2))
    is_random = not np.array_equal(ours, corrupt(clean, name, 5, seeds=1))
    return f"{ratio:.3f} | " + ("random" if is_random else f"{np.abs(ours - reference).mean():.3f}")


def main() -> None:
    data = os.environ.get("BITFLEET_TEST_DATA")
    batches = [np.random.default_rng(0).integers(0, 256, shape, np.uint8) for shape in BATCHES]
    sizes = " | ".join(f"µs, {'×'.join(map(str, shape[1:]))}" for shape in BATCHES)
    print(f"| Corruption | {sizes} | RMS change, ours / reference | Mean difference, grey levels |")
    print("|---|" + "--:|" * (len(BATCHES) + 2))
    times = [[microseconds_a_frame(images, name) for images in batches] for name in CORRUPTIONS]
    for name, row in zip(CORRUPTIONS, times, strict=True):
        match = against_reference(Path(data, "corruption-reference"), name) if data else " | "
        print(f"| `{name}` | {' | '.join(f'{value:,.0f}' for value in row)} | {match} |")
    print(f"| mean | {' | '.join(f'{value:,.0f}' for value in np.mean(times, axis=0))} | | |")


if __name__ == "__main__":
    main()
