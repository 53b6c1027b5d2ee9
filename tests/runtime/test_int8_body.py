"""The C library's int8 body against the numpy reference, bit for bit, and its place in the runtime."""

from dataclasses import replace

import numpy as np
import pytest

from bitfleet.errors import BitfleetError
from bitfleet.model_files import encode_model, fingerprint, load_model
from bitfleet.ordinary import OrdinaryArchitecture
from bitfleet.ordinary.int8_reference import run_int8
from bitfleet.runtime import Runtime, flash_bytes, plan_memory
from bitfleet.runtime.calibration import ready_for_lessons
from bitfleet.runtime.native import available_kernels, ffi, lib


def corrections_of(runtime):
    """Those of the last pass."""
    found = []
    for tap in range(lib.bf_tap_count(runtime.handle)):
        correction, width = lib.bf_tap_correction(runtime.handle, tap), lib.bf_tap_width(runtime.handle, tap)
        found.append(
            [np.array(ffi.unpack(part, width), "f4") for part in (correction.scale, correction.shift)]
        )
    return found


@pytest.mark.parametrize("seed", range(24))
def test_every_set_of_kernels_gives_the_bits_of_the_reference_while_it_adapts(int8_tools, seed):
    model, frames = int8_tools.model_and_shifted_frames(seed)
    states = set()
    for kernels in available_kernels():
        runtime = Runtime(model, kernels=kernels)
        runtime.run(frames)
        features, corrections = runtime.features(frames[:1]), corrections_of(runtime)
        assert np.array_equal(features, run_int8(model.int8, frames[:1], model.taps, corrections).features)
        states.add(runtime.state_bytes())
    assert len(states) == 1


def test_those_networks_stream_some_tensors(int8_tools):
    records = [int8_tools.model_and_shifted_frames(seed)[0].architecture.int8.records for seed in range(4)]
    assert any(0 < record["rows_held"] < record["shape"][0] for record in np.concatenate(records))


@pytest.mark.parametrize("seed", range(4))
def test_it_learns_what_the_float_network_learns(int8_tools, seed):
    model, frames = int8_tools.model_and_shifted_frames(seed)
    twins = [Runtime(each) for each in (model, replace(model, int8=None))]
    for runtime in twins:
        runtime.run(frames)
    found, expected = (np.concatenate(corrections_of(runtime), 1) for runtime in twins)
    assert np.median(np.abs(found - expected)) < 0.1 * np.median(np.abs(expected - [[1], [0]]))


@pytest.mark.parametrize("seed", range(6))
def test_a_file_comes_back_whole_and_its_outline_plans_its_memory_exactly(int8_tools, seed):
    model = ready_for_lessons(*int8_tools.model_and_shifted_frames(seed))
    content = encode_model(model)
    loaded = load_model(content)
    assert encode_model(loaded) == content and loaded.int8.grids == model.int8.grids
    assert fingerprint(loaded) == fingerprint(model) != fingerprint(replace(model, int8=None))
    outline = OrdinaryArchitecture.of(model.name, *int8_tools.random_model_network(seed), int8=True)
    assert outline == loaded.architecture
    assert flash_bytes(outline) == content.rindex("\0".join(model.labels).encode())
    for kernels in available_kernels():
        assert plan_memory(outline, kernels=kernels) == Runtime(content, kernels=kernels).memory


@pytest.mark.parametrize("seed", range(4))
def test_the_adapted_model_stays_int8_and_has_the_corrections_in_its_layers(int8_tools, seed):
    model, frames = int8_tools.model_and_shifted_frames(seed)
    runtime = Runtime(model)
    runtime.run(frames)
    adapted = load_model(encode_model(runtime.adapted_model()))
    assert adapted.int8
    expected, (found, before) = (
        runtime.features(frames),
        (Runtime(each, "source").features(frames) for each in (adapted, model)),
    )
    assert np.abs(found - expected).mean() < 0.5 * np.abs(before - expected).mean()


def test_a_taught_model_stays_int8_and_keeps_its_body(int8_tools):
    model, frames = int8_tools.model_and_shifted_frames(1)
    model = ready_for_lessons(model, frames)
    runtime = Runtime(model, "source")
    runtime.teach(frames[0], "new")
    taught = load_model(encode_model(runtime.adapted_model()))
    assert taught.int8 and taught.labels[-1] == "new"
    twin = Runtime(taught, "source")
    np.testing.assert_allclose(twin.predict(frames), runtime.predict(frames), atol=1e-3)
    assert lib.bf_body_hash(twin.handle) == lib.bf_body_hash(runtime.handle)


def test_a_method_that_trains_is_refused(int8_tools):
    with pytest.raises(BitfleetError, match=r"ordinary network\. Allowed: source, prior-norm"):
        Runtime(int8_tools.model_and_shifted_frames(0)[0], "tent")
