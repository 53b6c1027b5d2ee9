"""Writes the Fashion-MNIST sample that ships inside bitfleet.

Usage: python scripts/make_fashion_sample.py [FOLDER]   (default: Debian's dataset-fashion-mnist)

The sample is every held-out training image and the first 300 test images of each class.
"""

import gzip
import struct
import sys
from pathlib import Path

import numpy as np

from bitfleet.data import load_dataset
from bitfleet.data.loading import FASHION_SAMPLE
from bitfleet.data.official import IDX_UINT8_MAGIC

TEST_IMAGES_PER_CLASS = 300


def write_idx(path: Path, values: np.ndarray) -> None:
    header = IDX_UINT8_MAGIC + struct.pack(f">B{values.ndim}I", values.ndim, *values.shape)
    path.write_bytes(gzip.compress(header + values.astype(np.uint8).tobytes(), mtime=0))


def main() -> None:
    dataset = load_dataset(sys.argv[1] if len(sys.argv) > 1 else "fashion-mnist", full=True)
    rows = [
        np.flatnonzero(dataset.test.labels == label)[:TEST_IMAGES_PER_CLASS]
        for label in range(len(dataset.labels))
    ]
    test = dataset.test[np.sort(np.concatenate(rows))]
    for prefix, split in (("held-out", dataset.held_out), ("t10k", test)):
        write_idx(FASHION_SAMPLE / f"{prefix}-images-idx3-ubyte.gz", split.images[..., 0])
        write_idx(FASHION_SAMPLE / f"{prefix}-labels-idx1-ubyte.gz", split.labels)
        print(f"{prefix}: {len(split)} images")


if __name__ == "__main__":
    main()
