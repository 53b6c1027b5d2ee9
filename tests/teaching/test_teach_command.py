"""`bitfleet teach`: from photos and from devices' states, to a model that every export carries."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from bitfleet import Runtime
from bitfleet.cli.app import app
from bitfleet.data.sites import lessons_and_rest, load_site
from bitfleet.errors import BitfleetError
from bitfleet.exporter import export_graph
from bitfleet.graphs.session import open_session
from bitfleet.model_files import save_model
from bitfleet.runtime.calibration import ready_for_lessons
from bitfleet.teaching import teach
from bitfleet.teaching.sampling import fair_rows


def save_photos(folder, images, names):
    for number, (image, name) in enumerate(zip(images, names, strict=True)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(folder / name / f"frame{number}.png")
    return folder


def accuracy(model, split, **options):
    return np.mean(Runtime(model, "source", **options).run(split.images).argmax(1) == split.labels)


@pytest.fixture(scope="module")
def names(model):
    return [label.replace("/", " ") for label in model.labels]


@pytest.fixture(scope="module")
def named(model, names):
    """With labels that can name folders."""
    return replace(model, labels=tuple(names))


def save_state(path, model, images, labels):
    device = Runtime(model)
    for image, label in zip(images, labels, strict=True):
        device.teach(image, label if isinstance(label, str) else model.labels[label])
    path.parent.mkdir(exist_ok=True)
    device.save_state(path)
    return device


@pytest.mark.slow
def test_photos_teach_as_much_as_lessons_on_a_device_and_need_no_torch(named, names, site, tmp_path):
    labels = [{8: "Bags", 9: "ANKLE_BOOT"}.get(label, names[label]) for label in site.labels[:50].tolist()]
    save_photos(tmp_path / "photos", site.images[:50], labels)
    save_model(named, tmp_path / "model.bfm")
    script = "import sys; sys.modules['torch'] = None; from bitfleet.cli.app import main; main()"
    command = [sys.executable, "-c", script, "teach", "model.bfm", "photos", "--out", "site.bfm"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Taught 50 lessons, for 10 of its 11 classes." in result.stdout
    assert "'Bags' is a new class. If it means 'Bag'" in result.stderr
    device, shipped = (
        save_state(tmp_path / "state", named, site.images[:50], labels),
        Runtime(tmp_path / "site.bfm"),
    )
    assert shipped.labels == device.labels
    rest = site[200:][site.labels[200:] != 8]
    assert (
        np.mean(shipped.predict(rest.images).argmax(1) == rest.labels)
        > np.mean(device.predict(rest.images).argmax(1) == rest.labels) - 0.03
    )
    assert len(Runtime(tmp_path / "site.bfm", state=tmp_path / "state").lessons) == 50


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.slow
def test_an_exported_graph_has_a_states_lessons(model, site, tmp_path, adaptive):
    device = save_state(tmp_path / "state", model, site.images[:20], [*site.labels[:19], "crate"])
    export_graph(model, tmp_path / "site.onnx", "onnx", state=tmp_path / "state", adaptive=adaptive)
    session, image = open_session((tmp_path / "site.onnx").read_bytes()), site.images[-1]
    feed = {each.name: np.zeros(each.shape, "f") for each in session.get_inputs() if each.name == "state"}
    logits = session.run(["logits"], feed | {"image": image[None].astype("f") / 255})[0][0]
    np.testing.assert_allclose(logits, device.predict(image[None])[0], atol=0.02)


def test_one_new_class_alone_and_nothing(named, site, fashion, tmp_path):
    negatives = 255 - fashion.test.images[fashion.test.labels == 1]
    photos = save_photos(tmp_path / "photos", negatives[:5], ["negative"] * 5)
    backdrop = fashion.test.images[fashion.test.labels == 7][:1].repeat(30, 0)
    backdrop = np.maximum(backdrop, np.random.default_rng(0).integers(0, 8, backdrop.shape, np.uint8))
    result = teach(named, photos, nothing=save_photos(tmp_path / "empty", backdrop[1:], ["."] * 29))
    assert (result.new_classes, result.lessons) == (("negative",), {"negative": 5, None: 16})
    before, after = Runtime(named), Runtime(result.model)
    assert np.mean(after.run(negatives[5:]).argmax(1) == 10) > 0.7
    before.step(backdrop[0]), after.step(backdrop[0])
    assert before.recognised and not after.recognised


def test_a_fleet_learns_what_one_device_was_taught(model, site, tmp_path):
    device = save_state(tmp_path / "states" / "one.bfstate", model, site.images[:50], site.labels[:50])
    device.save_state(tmp_path / "states" / "copy.bfstate")
    Runtime(model).save_state(tmp_path / "states" / "untaught.bfstate")
    (tmp_path / "states" / "notes.txt").write_text("door 3")
    other = ready_for_lessons(model, site.images)
    save_state(tmp_path / "states" / "foreign.bfstate", other, site.images[:2], [0, 1])
    result = teach(model, states=tmp_path / "states")
    assert (len(result.devices), result.lessons.total(), len(result.notes)) == (1, 50, 2)
    assert "its lessons (2) are for a model that gives other features" in result.notes[0]
    np.testing.assert_allclose(
        Runtime(result.model).predict(site.images[-50:]), device.predict(site.images[-50:]), atol=2e-3
    )


@pytest.mark.parametrize("fault", ["shifted", "one class", "one new class"])
@pytest.mark.parametrize("others", [1, 2])
def test_one_devices_wrong_lessons_are_left_out(model, site, tmp_path, fault, others):
    for number in range(others):
        own = site[50 * number : 50 * number + 50]
        save_state(tmp_path / f"good-{number}", model, own.images, own.labels)
    clean, bad = teach(model, states=tmp_path), site[100:250]
    labels = {"shifted": (bad.labels + 3) % 10, "one class": [4] * 150, "one new class": ["junk"] * 150}
    save_state(tmp_path / "bad", model, bad.images, labels[fault])
    result = teach(model, states=tmp_path)
    assert result.devices == clean.devices == tuple(str(tmp_path / f"good-{n}") for n in range(others))
    assert "bad" in result.notes[0]
    assert accuracy(result.model, site[250:]) == accuracy(clean.model, site[250:])


def test_corrections_and_a_true_new_class_are_believed(model, site, fashion, tmp_path):
    save_state(tmp_path / "all", model, site.images[:50], site.labels[:50])
    rest = site[50:250]
    wrong = rest[Runtime(model, "source").run(rest.images).argmax(1) != rest.labels][:30]
    save_state(tmp_path / "corrections", model, wrong.images, wrong.labels)
    negatives = 255 - fashion.test.images[fashion.test.labels == 1]
    save_state(tmp_path / "new-1", model, negatives[:5], ["Negative"] * 5)
    save_state(tmp_path / "new-2", model, negatives[5:7], ["negative"] * 2)
    result = teach(model, states=tmp_path)
    assert (len(result.devices), result.new_classes, result.notes) == (4, ("Negative",), ())


def test_bad_requests_write_nothing(model, tmp_path):
    save_model(model, tmp_path / "model.bfm")
    (tmp_path / "states").mkdir()
    Runtime(model).save_state(tmp_path / "states" / "untaught.bfstate")
    content, out = (tmp_path / "model.bfm").read_bytes(), ["--out", tmp_path / "site.bfm"]
    for arguments, cause in [
        (out, "give a folder"),
        (["--states", tmp_path / "states", *out], "no state with lessons"),
        ([tmp_path / "states", *out], "holds no data"),
        (["--states", tmp_path / "states", "--out", tmp_path / "model.bfm"], "input"),
    ]:
        with pytest.raises(BitfleetError, match=cause):
            CliRunner().invoke(
                app, list(map(str, ["teach", tmp_path / "model.bfm", *arguments])), catch_exceptions=False
            )
    assert (tmp_path / "model.bfm").read_bytes() == content
    assert not (tmp_path / "site.bfm").exists()


def test_a_site_teaches_from_first_halves_and_scores_on_second_ones(tmp_path):
    images = np.arange(25, dtype=np.uint8)[:, None, None] * np.ones((4, 4), np.uint8)
    images[24] = images[0]
    site = load_site(save_photos(tmp_path, images, ["b"] * 12 + ["a"] * 12 + ["b"]), (4, 4, 1), "whole")
    assert (site.names, len(site), len(site.notes)) == (("a", "b"), 24, 1)
    for seed in range(5):
        lessons, scored = (site.images[rows, 0, 0, 0] for rows in lessons_and_rest(site.labels, 3, seed))
        assert set(lessons) < {*range(5), *range(12, 17)} and len(set(lessons)) == 6
        assert set(scored) == {*range(6, 12), *range(18, 24)}


def test_fair_rows_spare_the_small_groups():
    groups = np.repeat([0, 1, 2], [100, 3, 20])
    assert np.bincount(groups[fair_rows(groups, 23)]).tolist() == [10, 3, 10]
    assert fair_rows(groups, 500).tolist() == list(range(123))
