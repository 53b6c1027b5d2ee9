"""`bitfleet evaluate --teach`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from bitfleet.cli.app import app
from bitfleet.errors import BitfleetError
from bitfleet.evaluation import Protocol, evaluate
from bitfleet.model_files import save_model


@pytest.fixture(scope="module")
def lettered(model):
    return replace(model, labels=tuple("abcdefghij"))


def save_site(folder, images, names):
    for number, (image, name) in enumerate(zip(images, names, strict=True)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(folder / name / f"{number}.png")


@pytest.mark.slow
def test_taught_rows_gain_and_a_new_class_is_learned(lettered, site, tmp_path):
    save_site(tmp_path / "site", site.images[:200], ["abcdefghiz"[label] for label in site.labels[:200]])
    save_model(lettered, tmp_path / "model.bfm")
    outs = ["--out", tmp_path / "e.json", "--out", tmp_path / "e.html"]
    arguments = [
        "evaluate",
        tmp_path / "model.bfm",
        "--data",
        tmp_path / "site",
        "--teach",
        5,
        "--reset",
        *outs,
    ]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    rows = {row["method"]: row for row in json.loads((tmp_path / "e.json").read_text())["methods"]}
    assert list(rows) == ["source", "prior-norm", "source + 5 lessons", "prior-norm + 5 lessons"]
    assert all(row["frames"] == {"clean": 100} for row in rows.values())
    assert rows["prior-norm + 5 lessons"]["mean_accuracy"] > rows["prior-norm"]["mean_accuracy"] + 0.2
    assert rows["source"]["recall"]["z"] == 0 < rows["source + 5 lessons"]["recall"]["z"]


@pytest.mark.parametrize("order", ["shuffled", "recorded"])
def test_lessons_are_never_scored(lettered, site, tmp_path, order):
    """Each class's halves show different things, so only a leak could get the second half right."""
    pictures = [0] * 6 + [1] * 6 + [1] * 6 + [0] * 6
    noise = np.random.default_rng(0).integers(0, 9, (24, *site.images.shape[1:]), np.uint8)
    save_site(tmp_path, np.maximum(site.images[pictures], noise), "c" * 12 + "d" * 12)
    result = evaluate(lettered, tmp_path, ["source"], Protocol(["clean"], order=order, teach=9))
    assert (result.methods[1].frames, result.methods[1].mean_accuracy) == ({"clean": 12}, 0)
    assert any("too few images for 9 lessons" in note for note in result.notes)


@pytest.mark.slow
def test_a_public_set_teaches_from_its_held_out_part_and_wrong_requests_are_named(model):
    protocol = Protocol(["clean"], images=50, teach=1)
    result = evaluate(model, "fashion-mnist", ["source"], protocol)
    assert "The 10 lessons come, as they are, from the held-out images." in result.notes
    with pytest.raises(BitfleetError, match="needs --data"):
        evaluate(model, None, ["source"], protocol)
    with pytest.raises(BitfleetError, match="torch"):
        evaluate(model, "fashion-mnist", ["source@torch"], protocol)
