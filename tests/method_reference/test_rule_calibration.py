import numpy as np
import pytest

from bitfleet.data import load_dataset
from bitfleet.method_reference.calibration import Measured, calibrate_rule
from bitfleet.method_reference.damping import with_damping
from bitfleet.method_reference.prior_norm import presence, signature_of
from bitfleet.method_reference.synthetic import empty_scenes
from bitfleet.method_reference.tables import Moments


def measure(images):
    """A network of sorts: the image's differences at several distances, one dead channel, and two logits."""
    grey = images.mean(3) / 255
    steps = [grey - np.roll(grey, step, axis) for step in (1, 2, 3, 5) for axis in (1, 2)]
    maps = np.stack([*steps, *map(np.abs, steps), np.zeros_like(grey)], -1).astype(np.float32)
    return Measured(maps.mean((1, 2)), maps.var((1, 2)), maps.mean((1, 2))[:, 8:10])


@pytest.mark.parametrize(("count", "channels"), [(1, 1), (2, 2), (200, 3)])
def test_source_images_count_as_present_even_where_the_classes_are_surfaces(count, channels):
    images = empty_scenes((count, 12, 9, channels), np.random.default_rng(1))
    tables = calibrate_rule(measure, (8, 9), images, np.arange(count) % 2)
    frames = tables.whitened(Moments(*measure(images)[:2]))
    assert np.mean(presence(tables, frames) > 0) >= 0.97
    assert np.isfinite(signature_of(tables, frames)).all() and tables.deviation.min() > 0


@pytest.mark.parametrize(("helps", "damping"), [(True, 0), (False, 1)])
def test_the_damping_follows_what_correcting_does_to_the_logits(helps, damping):
    def corrected(images, mapping=None):
        """The second logit is an error, which falls or rises with the later tensor's correction."""
        amount = np.abs(np.log(mapping[0][8:])).mean() if mapping else 0
        is_faulty = images[0].tobytes() not in clean
        error = is_faulty * np.exp(-amount if helps else amount)
        return Measured(*measure(images)[:2], np.tile(np.float32([1, 1.5 * error, 0]), (len(images), 1)))

    images = np.asarray(load_dataset("fashion-mnist").held_out.images[:100])
    clean = {image.tobytes() for image in images}
    tables = calibrate_rule(corrected, (8, 9), images, np.zeros(100, int))
    assert with_damping(tables, corrected, images).recogniser.faint_damping == damping
