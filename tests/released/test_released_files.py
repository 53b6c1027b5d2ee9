"""What the first release wrote opens whole. write_files.py made these files with that release."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from bitfleet import Runtime
from bitfleet.device_profiles import load_profile
from bitfleet.device_profiles.profile_file import profile_text
from bitfleet.model import load_supernet
from bitfleet.model.model_file import load_model
from bitfleet.simulator.loaded_fleet import load_fleet

FILES = Path(__file__).with_name("version-1")
MODEL = FILES / "model.bfm"
REFERENCE = dict(np.load(FILES / "reference.npz"))
SETTINGS = json.loads((FILES / "settings.json").read_text())
TORCH_METHODS = sorted(path.stem.removeprefix("torch-") for path in FILES.glob("torch-*.bfstate"))
UNCHANGED_RULES = [name for name in SETTINGS if name == "source" or name.endswith("ema-norm")]


def assert_remembers(predicted, name):
    """A migrated state may round otherwise, but must be far nearer to what it learned than to the start."""
    learned, unadapted = REFERENCE[f"{name} predicts"], REFERENCE["source predicts"]
    assert np.abs(predicted - learned).mean() <= np.abs(unadapted - learned).mean() / 2 + 1e-4


def test_the_model_gives_the_same_bits():
    model = load_model(MODEL)
    assert model.labels == ("glass", "métal", "paper", "other waste")
    assert model.metadata["note"] == "kept"
    for source in (MODEL, model):
        np.testing.assert_array_equal(
            Runtime(source, "source").run(REFERENCE["later"]), REFERENCE["source predicts"]
        )


@pytest.mark.parametrize("name", SETTINGS)
def test_a_state_keeps_its_settings_and_what_it_learned(name):
    runtime = Runtime.from_state(MODEL, FILES / f"{name}.bfstate")
    assert runtime.method == name.partition("-on-")[0]
    kept = {key: value for key, value in SETTINGS[name].items() if key != "trained_blocks"}
    assert kept.items() <= runtime.settings.items()
    predicted = runtime.predict(REFERENCE["later"])
    assert_remembers(predicted, name)
    saved_again = Runtime.from_state(MODEL, runtime.state_bytes())
    np.testing.assert_array_equal(saved_again.predict(REFERENCE["later"]), predicted)


def test_the_norms_that_no_longer_adapt_return_to_the_sources_statistics():
    runtime = Runtime.from_state(MODEL, FILES / "prior-norm.bfstate")

    def distance():
        pairs = zip(runtime.adapted_model().norms[1::2], runtime.model.norms[1::2], strict=True)
        return sum(np.abs(now.mean - source.mean).sum() for now, source in pairs)

    at_first = distance()
    runtime.run(np.tile(REFERENCE["seen"], (10, 1, 1, 1)))
    assert distance() < at_first / 5
    runtime.reset()
    assert distance() == 0


@pytest.mark.parametrize("name", UNCHANGED_RULES)
def test_a_state_goes_on_bit_for_bit_where_the_rule_is_the_same(name):
    runtime = Runtime.from_state(MODEL, FILES / f"{name}.bfstate")
    np.testing.assert_array_equal(runtime.run(REFERENCE["later"]), REFERENCE[f"{name} goes on"])


@pytest.mark.parametrize("method", TORCH_METHODS)
def test_a_torch_state_keeps_what_it_learned(method):
    pytest.importorskip("torch")
    from bitfleet.adaptation import adapt_subnet

    adapter = adapt_subnet(load_model(MODEL), method)
    adapter.load_state(FILES / f"torch-{method}.bfstate")
    assert adapter.frames == len(REFERENCE["seen"])
    assert_remembers(adapter.predict(REFERENCE["later"]).numpy(), f"torch-{method}")


def test_the_supernet_keeps_every_tensor():
    supernet = load_supernet(FILES / "supernet.bfs")
    sums = {f"sum of {name}": tensor.astype(np.float64).sum() for name, tensor in supernet.tensors.items()}
    assert sums == pytest.approx(
        {key: float(value) for key, value in REFERENCE.items() if key.startswith("sum of")}
    )
    assert (supernet.labels[0], supernet.metadata["data"]) == ("T-shirt/top", "fashion-mnist")
    assert str(supernet.space.largest()) == "32-64k3-64k3s2"


def test_the_profile_keeps_every_figure():
    written = yaml.safe_load((FILES / "profile.yaml").read_text())
    profile = load_profile(FILES / "profile.yaml")
    assert written.items() <= yaml.safe_load(profile_text(profile)).items()
    assert profile.latency_origin == "measured"


def test_the_fleet_file_and_the_models_of_its_results_open():
    assert [group.name for group in load_fleet(FILES / "fleet.yaml").groups] == ["cameras"]
    results = json.loads((FILES / "simulation/results.json").read_text())
    assert len(results["devices"]) == 2
    for device in results["devices"]:
        runtime = Runtime(FILES / "simulation" / device["model"], device["method"])
        assert str(runtime.architecture) == device["architecture"]
        assert np.isfinite(runtime.step(np.zeros(runtime.input_shape, np.uint8))).all()
