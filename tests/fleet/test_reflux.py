import random
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from bitfleet import Runtime, families
from bitfleet.cli.app import app
from bitfleet.data import Split, corrupt
from bitfleet.errors import BitfleetError
from bitfleet.model import load_supernet, random_supernet
from bitfleet.model.report_file import Condition, decode_report, encode_report
from bitfleet.search.images import divide

torch = pytest.importorskip("torch")
from bitfleet.fleet.reflux import RefluxSettings, adapter_teacher, distillation_images, reflux  # noqa: E402
from bitfleet.fleet.reflux.batches import BatchSampler, LabelledFrames  # noqa: E402
from bitfleet.fleet.reflux.binary_student import BinaryStudent, with_weights_of  # noqa: E402
from bitfleet.fleet.reflux.judging import Scores, verdict  # noqa: E402


def noisy(images, seeds=0):
    return corrupt(images, "speckle_noise", 5, seeds)


def report_of(model, frames, name="camera"):
    runtime = Runtime(model)
    runtime.run(frames)
    return decode_report(runtime.report_bytes(name))


def command(*arguments):
    return CliRunner().invoke(app, ["reflux", *map(str, arguments)], catch_exceptions=False).output


@pytest.fixture(scope="module")
def few_clothes(clothes):
    return replace(clothes, train=clothes.held_out[:600], held_out=clothes.held_out[600:720])


@pytest.mark.slow
def test_the_command_gains_on_the_real_shift_despite_wild_reports(tmp_path, clothes_model, clothes):
    def grainy(images):
        return (images + np.random.default_rng(0).normal(0, 45, images.shape)).clip(0, 255).astype(np.uint8)

    families.save_model(clothes_model, tmp_path / "model.bfm")
    (tmp_path / "in").mkdir()
    for index, frames in enumerate(np.split(grainy(clothes.held_out.images[:900]), 3)):
        report = report_of(clothes_model, frames, f"camera {index}")
        (tmp_path / f"in/{index}.bfr").write_bytes(encode_report(report))
    first = max(report.conditions, key=lambda condition: condition.counts.distinct_recognised)
    wild = Condition(first.counts, *np.random.default_rng(0).normal(0, 9, (2, len(first.shift))))
    (tmp_path / "in/wild.bfr").write_bytes(encode_report(replace(report, device="wild", conditions=(wild,))))
    (tmp_path / "in/notes.txt").write_text("collected on Monday")
    arguments = [
        "--supernet",
        "fashion-mnist",
        "--model",
        tmp_path / "model.bfm",
        "--reports",
        tmp_path / "in",
    ]
    text = command(*arguments, "--data", "fashion-mnist", "--steps", 120, "--out", tmp_path / "next.bfm")
    assert "Kept the update" in text and "'wild' is like no change" in text and "notes.txt: not a" in text

    before, after = (
        np.mean(Runtime(tmp_path / name).run(grainy(clothes.test.images)).argmax(1) == clothes.test.labels)
        for name in ("model.bfm", "next.bfm")
    )
    assert after > before + 0.03
    supernet, model = load_supernet(tmp_path / "next.bfs"), families.load_model(tmp_path / "next.bfm")
    assert supernet.metadata["reflux_rounds"] == 1
    np.testing.assert_array_equal(supernet.extract(model.architecture).stem_weights, model.stem_weights)
    with pytest.raises(BitfleetError, match=r"next\.bfs exists"):
        command(*arguments, "--out", tmp_path / "next.bfm")


def test_learning_nothing_replaces_no_earlier_output(tmp_path, clothes_model, clothes):
    families.save_model(clothes_model, tmp_path / "model.bfm")
    report = report_of(clothes_model, np.zeros_like(clothes.test.images[:20]))
    (tmp_path / "in").mkdir()
    (tmp_path / "in/dark.bfr").write_bytes(encode_report(report))
    (tmp_path / "next.bfm").write_bytes(b"BFMD better")
    inputs = "--supernet", "fashion-mnist", "--model", tmp_path / "model.bfm", "--reports", tmp_path / "in"
    assert "Nothing was learned" in command(*inputs, "--steps", 2, "--out", tmp_path / "next.bfm")
    assert (tmp_path / "next.bfm").read_bytes() == b"BFMD better" and not (tmp_path / "next.bfs").exists()


def scores(clean, right):
    hits = (np.arange(1000) < right) / 1000
    return Scores(clean, hits.sum(), hits)


@pytest.mark.parametrize(
    ("after", "kept"),
    [
        (scores(0.89, 750), True),
        (scores(0.889, 750), False),
        (scores(0.95, 700), False),
        (scores(0.9, 650), False),
    ],
)
def test_an_update_must_rise_when_cloned_and_lose_at_most_a_point_clean(after, kept):
    assert verdict(scores(0.9, 700), after)[0] == kept


def test_a_rise_within_sampling_noise_is_not_kept():
    before = scores(0.9, 700)
    luckier = np.random.default_rng(0).permutation(scores(0.9, 705).hits)
    assert not verdict(before, Scores(0.9, 0.705, luckier))[0]


def test_a_harmful_update_is_discarded_and_a_seed_repeats(
    clothes_supernet, clothes_model, few_clothes, monkeypatch
):
    monkeypatch.setattr(BinaryStudent, "rate", 0.1)
    wrong = replace(few_clothes, train=Split(few_clothes.train.images, (few_clothes.train.labels + 1) % 10))
    state = torch.manual_seed(5).get_state()
    first, again = (
        reflux(clothes_supernet, clothes_model, [], wrong, RefluxSettings(steps=4, form="control"))
        for _ in range(2)
    )
    assert first.after.clean < first.before.clean and not first.kept
    assert first.model is clothes_model and first.supernet is clothes_supernet
    assert families.fingerprint(first.trained) == families.fingerprint(again.trained)
    assert torch.equal(state, torch.get_rng_state())


def test_nothing_is_trained_without_a_condition(clothes_supernet, clothes_model, few_clothes):
    blind = report_of(clothes_model, np.zeros((60, 28, 28, 1), np.uint8))
    result = reflux(clothes_supernet, clothes_model, [blind], few_clothes, RefluxSettings(minutes=9))
    assert (result.kept, result.steps, result.model) == (False, 0, clothes_model)


def test_what_does_not_belong_together_is_refused(
    clothes_supernet, clothes_model, few_clothes, made_up_report
):
    def refused(message, supernet=clothes_supernet, reports=(), dataset=few_clothes, form="cloned"):
        with pytest.raises(BitfleetError, match=message):
            reflux(supernet, clothes_model, reports, dataset, RefluxSettings(steps=1, form=form))

    refused("another model", reports=[made_up_report("a", 1)])
    refused("give --supernet", supernet=None)
    refused(
        "unrelated", supernet=replace(random_supernet(clothes_supernet.space), labels=clothes_model.labels)
    )
    refused("would forget", dataset=replace(few_clothes, labels=few_clothes.labels[:-1]))
    refused("needs teachers", form="paper")
    refused("did you mean 'cloned'", form="clone")
    for minutes in 0, float("nan"):
        with pytest.raises(BitfleetError, match="above 0"):
            RefluxSettings(minutes)


def test_a_model_that_was_trained_alone_keeps_its_own_weights(clothes_supernet, clothes_model):
    flipped = tuple(np.concatenate([-weights[:8], weights[8:]]) for weights in clothes_model.block_weights)
    own = replace(clothes_model, stem_weights=clothes_model.stem_weights * 1.1, block_weights=flipped)
    taken = with_weights_of(own, clothes_supernet).extract(own.architecture)
    for name in "stem_weights", "head_weights":
        np.testing.assert_array_equal(getattr(taken, name), getattr(own, name))
    assert all(map(np.array_equal, taken.block_weights, flipped))


def test_the_papers_teacher_differs_only_by_its_adapter(clothes_model, few_clothes):
    device = Runtime(clothes_model, "lora")
    device.run(noisy(few_clothes.held_out.images))
    teacher = adapter_teacher(device)
    assert not np.array_equal(teacher.head_weights, clothes_model.head_weights)
    restored = replace(teacher, head_weights=clothes_model.head_weights)
    assert families.fingerprint(restored) == families.fingerprint(clothes_model)
    with pytest.raises(BitfleetError, match="lora"):
        adapter_teacher(Runtime(clothes_model))


def test_the_papers_loss_has_the_gradient_of_equation_13(clothes_model, few_clothes):
    source = Split(few_clothes.train.images[:8], np.arange(8))
    batch = BatchSampler(source, 10, False, teachers=[clothes_model]).draw(0, 8, random.Random(0))
    pixels = (batch.images * 255).round().byte().permute(0, 2, 3, 1).numpy()
    taught = torch.tensor(Runtime(clothes_model, "source").predict(pixels)).softmax(1)
    logits, loss = torch.randn(8, 10, requires_grad=True), torch.nn.functional
    written = loss.cross_entropy(logits, torch.tensor(source.labels), label_smoothing=0.1)
    written = written + loss.kl_div(logits.log_softmax(1), taught, reduction="batchmean")
    used = loss.cross_entropy(logits, batch.targets)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits)[0] for each in (used, written)))


def test_frames_come_with_their_own_targets(few_clothes):
    frames = LabelledFrames(np.full((500, 28, 28, 1), 255, np.uint8), np.full((500, 10), 0.1, np.float32))
    sampler, rng = BatchSampler(few_clothes.train, 10, False, frames=frames), random.Random(0)
    drawn = [sampler.draw(step, 4, rng) for step in range(60)]
    white = [batch for batch in drawn if batch.images.min() == 1]
    assert 8 < len(white) < 25 and all(each.targets.max() == 0.1 and not each.is_clean for each in white)


def test_without_a_training_part_nothing_scores_on_what_reflux_trains_on(clothes):
    source, description = distillation_images(clothes)
    scored = {image.tobytes() for image in divide(clothes).scoring.images}
    assert "held-out" in description and scored.isdisjoint(image.tobytes() for image in source.images)
    with pytest.raises(BitfleetError, match="too few"):
        distillation_images(replace(clothes, held_out=clothes.held_out[:30]))
