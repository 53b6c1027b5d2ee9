"""The frames of version-2/: the bundled Fashion-MNIST test images, clean and under two faults."""

import numpy as np

from bitfleet.data import load_dataset

LEARNED_FROM, SCORED = slice(0, 500), slice(500, 1000)


def frames_by_condition(channels):
    """Also the labels. `RandomState` gives the same noise in every version of numpy."""
    test = load_dataset("fashion-mnist").test
    clean, labels = np.asarray(test.images[:1000]), np.asarray(test.labels[:1000])
    noise = np.random.RandomState(0).normal(0, 40, clean.shape)
    # The grey, binary model needs a thicker veil to lose anything.
    veiled = 0.3 * clean + 120 if channels == 1 else 0.6 * clean + 40
    conditions = {"clean": clean, "noise": clean + noise, "veil": veiled}
    as_pixels = {name: np.clip(images, 0, 255).astype(np.uint8) for name, images in conditions.items()}
    return {name: images.repeat(channels, axis=3) for name, images in as_pixels.items()}, labels
