import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import softmax

from bitfleet import families
from bitfleet.data import load_dataset
from bitfleet.data.accuracy import Share
from bitfleet.device_profiles.random_networks import random_network
from bitfleet.errors import BitfleetError
from bitfleet.evaluation import Protocol, evaluate
from bitfleet.evaluation.method_choice import MethodChoice
from bitfleet.evaluation.subject import Subject
from bitfleet.runtime.ordinary_calibration import calibrated_model

CLEAN = Protocol(["clean"])


class ByLevel(torch.nn.Module):
    """Output i answers for photos near the grey level levels[i]."""

    def __init__(self, levels, labels=None):
        super().__init__()
        self.register_buffer("levels", torch.tensor(levels))
        self.labels, self.input_shape = labels, (8, 8, 3)

    def forward(self, images):
        return -(255 * images.mean((1, 2, 3))[:, None] - self.levels).abs() / 20


def photos(folder, **levels_of):
    """Each class has the test photos of these levels."""
    for number, (name, levels) in enumerate(levels_of.items()):
        for part, own in (("test", levels), ("train", (2 * number, 2 * number + 1))):
            (folder / part / name).mkdir(parents=True)
            for level in own:
                Image.new("L", (8, 8), level).save(folder / part / name / f"{level}.png")
    return folder


@pytest.mark.parametrize(
    ("names", "labels", "basis"),
    [
        (["Banana", "apple", "cherry"], None, "guess"),
        (["1", "10", "2"], None, "guess"),
        ([str(number) for number in range(11)], None, "guess"),
        (["1", "2", "10"], ["one", "two", "ten"], "guess"),
        (["bee", "ant", "cat"], ["1", "0", "2"], "guess"),
        (["n00000001", "n00000002"], ["crane", "crane"], "position"),
        (["b", "a"], ["B", "A"], "name"),
    ],
)
def test_classes_are_matched_and_a_guess_is_called_one(tmp_path, names, labels, basis):
    levels = [40 + 20 * number for number in range(len(names))]
    data = photos(tmp_path, **{name: [level] for name, level in zip(names, levels, strict=True)})
    result = evaluate(ByLevel(levels, labels), data, ["source"], CLEAN)
    assert (result.methods[0].mean_accuracy, result.classes_matched_by) == (1, basis)
    assert ("guess" in result.to_markdown().splitlines()[0]) == (basis == "guess")
    assert any("by position" in note for note in result.notes) == (basis != "name")


def test_near_copies_across_the_users_split_are_named_with_the_figure(tmp_path):
    data = photos(tmp_path, a=[40], b=[60])
    for level in 0, 1:  # one of them will be held out
        (data / f"train/a/{level}.png").rename(data / f"train/a/door.rf.{level}.png")
    (data / "test/a/40.png").rename(data / "test/a/door.rf.2.png")
    title = evaluate(ByLevel([40, 60], ["a", "b"]), data, ["source"], CLEAN).title
    assert title.endswith("at most: 1 of 2 photos are near copies of training photos.")


def test_either_output_of_a_repeated_name_is_right_and_a_note_says_so(tmp_path):
    data = photos(tmp_path, crane=[30, 210], heron=[120])
    result = evaluate(ByLevel([30, 120, 210], ["crane", "heron", "crane"]), data, ["source"], CLEAN)
    assert result.methods[0].recall == {"crane": 1, "heron": 1}
    assert any("several outputs called 'crane'" in note for note in result.notes)


def test_a_model_that_misses_the_rare_class_is_shown_up(tmp_path):
    data = photos(tmp_path, good=range(40, 59), **{"<b>crack": range(70, 77)})
    model = ByLevel([50, 200], ["good", "<b>crack"])
    result = evaluate(model, data, ["source"], Protocol(["clean"], images=260))
    record = json.loads(result.to_json())
    (method,) = record["methods"]
    assert (method["recall"], method["balanced_accuracy"]) == ({"good": 1, "<b>crack": 0}, 0.5)
    assert record["majority_baseline"] == pytest.approx(19 / 26)
    assert method["interval"] == pytest.approx(Share.of(19, 26).interval)  # ten showings count as one
    text, page = result.to_markdown(), result.to_html().decode()
    assert "Not clearly better than that: source" in text
    assert "| \\<b\\>crack |      7 |    0.0 |" in text

    mistakes = result.methods[0].breakdown.mistakes
    assert sorted(mistake.file for mistake in mistakes) == [f"test/<b>crack/{n}.png" for n in range(70, 77)]
    assert [int(mistake.image.mean()) for mistake in mistakes] == list(range(70, 77))
    assert (page.count("<img "), page.count('%">70</td>'), "<b>crack" in page) == (7, 1, False)


def test_a_threshold_trades_missed_defects_for_false_alarms(tmp_path):
    data = photos(tmp_path, good=range(100, 128), crack=range(122, 132))
    model = ByLevel([50, 200], ["good", "crack"])
    result = evaluate(model, data, ["source"], CLEAN)
    trades = json.loads(result.to_json())["methods"][0]["threshold_trades"]
    test = load_dataset(data, model.input_shape).test
    is_crack = test.labels == 0
    crack = softmax(
        Subject.of(model, "").start(MethodChoice("source", False, {}), None, 1, "cpu").run(test.images),
        axis=1,
    )[:, 1]
    for step, threshold in enumerate(trades["thresholds"]):
        assert trades["classes"]["crack"]["missed"][step] == pytest.approx(
            np.mean(crack[is_crack] < threshold)
        )
        assert trades["classes"]["crack"]["false_alarms"][step] == np.mean(crack[~is_crack] >= threshold)
    assert len(set(trades["classes"]["crack"]["missed"])) > 1 and trades["any_class"] is None
    assert "the probability of 'crack'" in result.to_markdown() and b"What a threshold" in result.to_html()
    assert "Lowest recall: source" in result.to_markdown()


def test_the_weakest_of_many_classes_is_on_the_page_with_all_its_mistakes(tmp_path):
    levels = [60 + 6 * number for number in range(30)]
    names = [f"class{number:02}" for number in range(30)]
    shown = {name: [level, level + 1, level + 6] for name, level in zip(names, levels, strict=True)}
    data = photos(tmp_path, **shown | {"class29": range(37)})
    recorded = Protocol(["clean"], order="recorded")
    page = evaluate(ByLevel(levels, names), data / "test", ["source"], recorded).to_html().decode()
    assert "The weakest class is <b><bdi>class29" in page and page.count('alt="class29"') == 37
    assert "class29" in page.partition('class="matrix"')[2].partition("</table>")[0]


def test_an_ordinary_model_runs_on_its_own_data_and_says_what_training_saw(tmp_path):
    data = photos(tmp_path / "photos", dark=range(20, 25), light=range(200, 205))
    test = load_dataset(data, (32, 32, 3)).test
    network = random_network("mobilenet-v2", 32, 2, np.random.default_rng(0), scale=0.3)
    model = calibrated_model("tiny", network, ("dark", "light"), test.images, test.labels)
    metadata = {"data": str(data), "training": {"augmentation": "camera"}}
    families.save_model(replace(model, metadata=metadata), path := tmp_path / "model.bfm")

    result = evaluate(path, methods=["all"], protocol=Protocol(["clean", "fog", "contrast"]))
    assert [(row.method, row.engine) for row in result.methods] == [
        (method, "onnxruntime") for method in families.ORDINARY.methods
    ]
    answers = families.open_runtime(path, "source").run(test.images).argmax(1)
    assert result.methods[0].accuracy["clean"] == np.mean(answers == test.labels)
    assert result.seen_in_training == ("fog", "contrast")
    assert "seen in training" in result.to_markdown()
    with pytest.raises(BitfleetError, match="an ordinary network runs"):
        evaluate(path, methods=["tent"])
    data.rename(tmp_path / "pictures")
    with pytest.raises(BitfleetError, match="not there any more"):
        evaluate(path)
