import re
import shutil

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from bitfleet.data import describe_dataset, load_dataset, own_data, seen_in_training, seen_in_training_note
from bitfleet.data.accuracy import Confusion, Share, balancing_weights, is_unbalanced
from bitfleet.data.training_record import without_paths
from bitfleet.errors import BitfleetError


@pytest.mark.parametrize(("right", "count"), [(0, 3), (1, 1), (7, 20), (8700, 10_000)])
def test_intervals_are_wilsons_and_no_error_is_zero(right, count):
    share = Share.of(right, count)
    assert share.interval == pytest.approx(
        tuple(binomtest(right, count).proportion_ci(0.95, "wilson")), abs=1e-4
    )
    assert np.ptp(share.interval) / 4 <= share.standard_error < np.ptp(share.interval) / 3


def test_a_model_that_finds_no_crack_is_shown_up():
    labels = np.repeat([0, 2, -1], [19, 7, 4])
    confusion = Confusion.of(labels, np.repeat([0, -1], [25, 5]), 3)
    assert confusion.counts.tolist() == [[19, 0, 0, 0], [0, 0, 0, 0], [6, 0, 0, 1]]
    assert (confusion.accuracy.value, confusion.balanced_accuracy.value) == (19 / 26, 0.5)
    text = "\n".join(confusion.lines(["good", "absent", "crack"]))
    assert "73.1% by always answering the majority class, 'good'; the model is not clearly better" in text
    assert "crack    0.0%  0 of 7 (95% interval 0.0 to 35.4)" in text
    assert is_unbalanced(labels[:26]) and not is_unbalanced(labels[10:26])
    assert balancing_weights(labels[:26]) @ (labels[:26] == 0) == pytest.approx(0.5)


def test_the_balanced_interval_covers_the_truth():
    rare_recalls = np.linspace(0.05, 0.95, 19)  # any one of them is at the mercy of whole numbers
    truths, coverage = (0.95 + rare_recalls) / 2, 0
    for common, rare in np.ndindex(61, 7):
        counts = np.array([[common, 60 - common, 0], [6 - rare, rare, 0]])
        low, high = Confusion(counts).balanced_accuracy.interval
        chances = binom.pmf(common, 60, 0.95) * binom.pmf(rare, 6, rare_recalls)
        coverage += chances * ((low <= truths) & (truths <= high))
    assert coverage.min() > 0.9
    assert 0.95 < coverage.mean() < 0.99


def test_a_description_lists_classes_and_counts():
    lines = describe_dataset(load_dataset("fashion-mnist"))
    assert lines[0] == "Found 10 classes in fashion-mnist:"
    assert (lines[1].split(), lines[-1].split()) == (["class", "held-out", "test"], ["all", "2,453", "3,000"])


def test_own_data_is_found_from_anywhere_and_a_move_gets_a_hint(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    assert own_data({"data": str(photos)}) == own_data({"data": "photos"}, tmp_path / "a.bfs") == str(photos)
    assert (own_data({}), own_data({"data": "cifar10"})) == (None, "cifar10")
    with pytest.raises(BitfleetError, match=f"If it moved to {photos}"):
        own_data({"data": str(tmp_path / "old/photos")}, tmp_path / "a.bfs")


def test_a_folder_is_found_again_without_its_path(tmp_path, monkeypatch, cache):
    photos, namesake = tmp_path / "alice/photos", tmp_path / "other/photos"
    photos.mkdir(parents=True), namesake.mkdir(parents=True)
    stored = without_paths({"data": str(photos), "training": {}})
    assert re.fullmatch("photos#[0-9a-f]{12}", stored["data"]) and without_paths(stored) == stored
    monkeypatch.chdir(namesake.parent)
    assert own_data(stored) == str(photos)
    shutil.rmtree(cache)
    assert own_data(stored, tmp_path / "alice/runs/a.bfm") == str(photos)
    with pytest.raises(BitfleetError, match=f"no record.*If it moved to {namesake}"):
        own_data(stored)
    assert without_paths({"data": r"C:\Users\alice\photos"})["data"].startswith("photos#")


def test_only_the_camera_augmentation_has_seen_corruptions():
    camera, mix = ({"training": {"augmentation": name}} for name in ("camera", "mix"))
    assert seen_in_training(camera, ["snow", "shot_noise", "clean", "contrast"]) == ("shot_noise", "contrast")
    assert "contrast" in seen_in_training_note(camera, ["contrast"])
    assert seen_in_training_note(mix, ["contrast"]) is seen_in_training_note({}, ["contrast"]) is None
