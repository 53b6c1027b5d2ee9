from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from bitfleet import families
from bitfleet.cli.app import app
from bitfleet.data import Dataset, Split
from bitfleet.device_profiles.random_networks import random_network
from bitfleet.errors import BitfleetError
from bitfleet.families.pretrained import graph_of_any_size, network_at
from bitfleet.model.report_file import decode_report
from bitfleet.model.supernet import Pretrained
from bitfleet.runtime.ordinary_calibration import calibrated_model

torch = pytest.importorskip("torch")
from bitfleet.fleet.reflux import RefluxSettings, reflux  # noqa: E402
from bitfleet.fleet.reflux.frames import label_frames, labeller  # noqa: E402
from bitfleet.fleet.reflux.ordinary_student import OrdinaryStudent  # noqa: E402

pytestmark = pytest.mark.slow


def noisy(images):
    return (images + np.random.default_rng(0).normal(0, 40, images.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def photos(clothes):
    """Trousers, sandals and bags, in colour."""
    chosen = clothes.held_out[np.isin(clothes.held_out.labels, (1, 5, 8))]
    images = np.pad(chosen.images, ((0, 0), (2, 2), (2, 2), (0, 0))).repeat(3, 3)
    every = Split(images, np.searchsorted((1, 5, 8), chosen.labels))
    return Dataset("three", ("a", "b", "c"), (32, 32, 3), every[200:], every[:200], every[:0])


@pytest.fixture(scope="module")
def model(photos):
    """Reflux's control is plain training, and turns a random network into a classifier."""
    network = random_network("mobilenet-v2", 32, 3, np.random.default_rng(0), scale=0.3)
    untrained = calibrated_model("tiny", network, photos.labels, photos.train.images, photos.train.labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OrdinaryStudent, "rate", 1e-2)
        result = reflux(None, untrained, [], photos, RefluxSettings(steps=80, form="control"))
    assert result.kept and result.supernet is None and result.after.clean > 0.8
    return result.model


def test_an_ordinary_models_report_is_cloned(model, photos, few_images):
    device = families.open_runtime(model)
    device.run(noisy(photos.train.images))
    result = reflux(None, model, [decode_report(device.report_bytes("a"))], photos, RefluxSettings(steps=2))
    assert any("noise" in cause for cause in result.clones[0].causes) and result.clones[0].explained > 0.7


def test_the_command_trains_on_labels_where_frames_have_them(model, photos, tmp_path, monkeypatch):
    seen = Split(photos.held_out.images.transpose(0, 2, 1, 3), photos.held_out.labels)
    for index, (image, label) in enumerate(zip(seen.images[:90], seen.labels, strict=False)):
        (folder := tmp_path / "site" / photos.labels[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    families.save_model(model, first := tmp_path / "first.bfm")
    monkeypatch.setattr("bitfleet.data.load_dataset", lambda *_, **__: photos)
    monkeypatch.setattr(OrdinaryStudent, "rate", 3e-3)
    options = ["--model", first, "--frames", tmp_path / "site", "--data", "x", "--out", tmp_path / "next.bfm"]
    said = (
        CliRunner()
        .invoke(app, ["reflux", *map(str, options), "--steps", "40"], catch_exceptions=False)
        .output
    )
    assert "90 labelled frames" in said and "Kept the update" in said and "do not carry over" in said
    before, after = (
        np.mean(families.open_runtime(file).run(seen.images[90:]).argmax(1) == seen.labels[90:])
        for file in (first, tmp_path / "next.bfm")
    )
    assert after > max(before + 0.1, 0.8)


def test_the_next_supernet_holds_the_next_network(model, photos, clothes_supernet):
    supernet = replace(
        clothes_supernet, pretrained=(Pretrained("tiny", graph_of_any_size(model.network), (32,)),)
    )
    architecture, _ = families.ORDINARY.candidates(supernet := replace(supernet, labels=photos.labels))
    first = families.prepare(supernet, architecture, photos.held_out.images, photos.held_out.labels)
    student = OrdinaryStudent(first, supernet, photos.train)
    student.parameters[0].detach().mul_(2)
    trained, updated = student.result(photos)
    stems = [
        n.layers[n.convolutions()[0] - 1].weights
        for n in (first.network, trained.network, network_at(updated.pretrained[0], 32))
    ]
    np.testing.assert_allclose(stems[1], 2 * stems[0], rtol=1e-5)
    np.testing.assert_allclose(stems[2], stems[1], rtol=1e-5)


def test_frames_are_labelled_and_empty_ones_are_left_out(
    model, photos, clothes_model, clothes_supernet, tmp_path
):
    blank = np.full((40, 32, 32, 3), 128, np.uint8)
    for folder, frames in ("blank", blank), ("mixed", np.concatenate([photos.held_out.images, blank])):
        (tmp_path / folder).mkdir()
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(tmp_path / folder / f"{index}.png")
    frames = label_frames(tmp_path / "mixed", model, labeller(model, None, photos))
    truth = dict(zip(map(bytes, photos.held_out.images), photos.held_out.labels, strict=True))
    assert 100 < len(frames.images) < 150
    assert np.mean([truth[bytes(image)] for image in frames.images] == frames.targets.argmax(1)) > 0.9
    with pytest.raises(BitfleetError, match="clearly show a known class"):
        label_frames(tmp_path / "blank", model, model)
    with pytest.raises(BitfleetError, match="needs a pretrained network"):
        labeller(clothes_model, clothes_supernet, photos)
