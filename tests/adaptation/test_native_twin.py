"""prior-norm on a subnet, in torch and in the C library."""

from pathlib import Path

import numpy as np
import pytest

from bitfleet.adaptation import adapt_subnet
from bitfleet.data import Scene, Schedule, Stream, load_dataset
from bitfleet.model import load_supernet
from bitfleet.model.model_file import load_model
from bitfleet.runtime import Runtime
from bitfleet.search import deployable_model


@pytest.fixture(scope="module")
def model():
    return deployable_model(load_supernet("fashion-mnist"), "smallest", load_dataset("fashion-mnist"))


@pytest.fixture(scope="module")
def images():
    """Two conditions, with empty frames between the objects."""
    schedule, source = (
        Schedule.sequence(["gaussian_noise", "fog"], 5, 200),
        load_dataset("fashion-mnist").held_out,
    )
    return Stream(source, schedule, 200, scene=Scene(idle_share=0.25)).take(np.arange(200)).images


def test_each_step_from_a_common_state_agrees(model, images):
    """Routing is an argmin, and C keeps 16 bits, so whole streams agree only in the mean."""
    native, twin, unadapted = Runtime(model), adapt_subnet(model), Runtime(model, "source")
    held, errors, same, moved = twin.statistics.rule_state.arrays(), [], [], []
    for image in images:
        for name, array in native.rule_state().arrays().items():
            held[name][...] = array
        logits = native.step(image)
        errors.append(np.abs(twin.run(image) - logits).max())
        moved.append(np.abs(unadapted.predict(image[None]) - logits).max())
        after = native.rule_state().arrays().items()
        close = all(np.allclose(held[name], array, atol=2e-3, rtol=2e-3) for name, array in after)
        same.append(close and twin.recognised == native.recognised)
    assert np.median(moved) > 0.1 and (native.rule_state().frames > 0).sum() > 1
    # Rounding flips a sign now and then.
    assert np.quantile(errors, 0.9) < 1e-3 and np.mean(same) > 0.9


@pytest.mark.parametrize("method", ["source", "ema-norm", "prior-norm", "lora"])
def test_a_stream_gives_the_same_answers_and_verdicts(method, model, images):
    verdicts = np.empty((2, 100), bool)
    native = Runtime(model, method).run(images[:100], recognised=verdicts[0])
    twin = adapt_subnet(model, method).run(images[:100], recognised=verdicts[1])
    # Off prior-norm, torch measures a frame again when asked, after ema-norm has moved towards it.
    least = 0.9 if method == "ema-norm" else 0.97
    assert 0.5 < verdicts[0].mean() < 0.9 and np.mean(verdicts[0] == verdicts[1]) >= least
    assert np.mean((native.argmax(1) == twin.argmax(1))[verdicts[0]]) >= 0.95


def test_a_released_state_is_migrated_as_the_c_library_does_it():
    files = Path(__file__).parents[1] / "released" / "version-1"
    native = Runtime.from_state(files / "model.bfm", files / "prior-norm.bfstate").rule_state()
    twin = adapt_subnet(load_model(files / "model.bfm"))
    twin.load_state(files / "torch-prior-norm.bfstate")
    assert np.abs(native.shift[0]).max() > 0.05
    for name, array in twin.statistics.rule_state.arrays().items():
        np.testing.assert_allclose(array, native.arrays()[name], atol=0.01, err_msg=name)
