"""Teaching a runtime: what it gains, that the C adapter is the reference's, and the life of a lesson."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from bitfleet import Runtime
from bitfleet.data import Split
from bitfleet.data.sites import lessons_and_rest
from bitfleet.errors import BitfleetError
from bitfleet.method_reference.constants import LESSON
from bitfleet.method_reference.lessons import Lesson, taught_head
from bitfleet.model import Model, SearchSpace, random_model
from bitfleet.model_files import encode_model
from bitfleet.runtime import available_kernels, calibrate, flash_bytes, plan_memory
from bitfleet.runtime.calibration import ready_for_lessons
from bitfleet.runtime.heads import feature_space_of, head_of, with_lessons
from bitfleet.runtime.native import METHODS, lib
from bitfleet.runtime.state_parts import state_parts, with_parts

SCORED = slice(200, None)


def taught(model, images, labels, method="source", **options):
    runtime = Runtime(model, method, **options)
    for image, label in zip(images, labels, strict=False):
        runtime.teach(image, model.labels[label] if isinstance(label, int | np.integer) else label)
    return runtime


def right(runtime, split):
    return runtime.run(split.images).argmax(1) == split.labels


def mixed_labels(site, count):
    """Known classes, two new ones and nothing."""
    return [{3: "crate", 5: None, 8: "Ölfass"}.get(label, label) for label in site.labels[:count].tolist()]


def test_five_lessons_a_class_remove_a_third_of_the_errors_at_a_new_site(model, site):
    before = right(Runtime(model), site[SCORED]).mean()
    after = right(taught(model, site.images[:50], site.labels, "prior-norm"), site[SCORED]).mean()
    assert before < 0.5
    assert 1 - after < 0.67 * (1 - before)


def test_lessons_learn_a_site_that_is_unlike_any_source_image(model, fashion):
    negatives = Split(255 - fashion.test.images, fashion.test.labels)
    lessons, rest = (negatives[rows] for rows in lessons_and_rest(negatives.labels, 5))
    before = right(Runtime(model, "source"), rest).mean()
    assert right(taught(model, lessons.images, lessons.labels), rest).mean() > max(before + 0.2, 0.35)


def test_a_lesson_a_class_learns_what_a_site_adds_to_every_frame(model, fashion, monkeypatch):
    head, space, labels = head_of(model), feature_space_of(model), fashion.test.labels
    features = Runtime(model, "source").features(fashion.test.images)
    favoured = head._replace(bias=head.bias + 2 * space.lead * (np.arange(10) == 3))

    def accuracy():
        draws = (lessons_and_rest(labels, 1, seed)[0] for seed in range(5))
        lessons = ([Lesson(model.labels[labels[row]], features[row]) for row in rows] for rows in draws)
        heads = (taught_head(favoured, space, each) for each in lessons)
        return np.mean([each.logits(features).argmax(1) == labels for each in heads])

    with_site = accuracy()
    monkeypatch.setattr(LESSON, "SITE_SIMILARITY", 0)
    assert with_site > accuracy() + 0.15


def test_a_model_from_before_lessons_learns_too(released, site):
    before = right(Runtime(released), site[SCORED]).mean()
    assert right(taught(released, site.images[:50], site.labels), site[SCORED]).mean() > before + 0.15


def test_lessons_of_one_class_leave_the_others_alone(model, fashion):
    test, before = fashion.test, right(Runtime(model, "source"), fashion.test)
    costs = []
    for label in range(0, 10, 2):
        images = fashion.held_out.images[fashion.held_out.labels == label][:5]
        after = right(taught(model, images, [label] * 5), test)
        costs.append(before[test.labels != label].mean() - after[test.labels != label].mean())
    assert np.mean(costs) < 0.03


def test_a_correction_changes_the_answer_for_its_frame(model, fashion):
    runtime, test = Runtime(model, "source"), fashion.test
    for row in np.flatnonzero(~right(runtime, test))[:10]:
        runtime.reset()
        runtime.teach(test.images[row], model.labels[test.labels[row]])
        assert runtime.step(test.images[row]).argmax() == test.labels[row]


def test_a_new_class_is_named_and_recognised(model, fashion):
    negatives = 255 - fashion.test.images[fashion.test.labels == 1]
    runtime = taught(model, negatives[:5], ["negative"] * 5)
    assert (runtime.classes, runtime.labels[-1]) == (11, "negative")
    recognised = np.empty(len(negatives) - 5, bool)
    assert np.mean(runtime.run(negatives[5:], recognised=recognised).argmax(1) == 10) > 0.9
    assert recognised.mean() > 0.9
    assert right(runtime, fashion.test).mean() > right(Runtime(model, "source"), fashion.test).mean() - 0.03


@pytest.mark.parametrize("count", [1, 3, 10])
def test_a_new_class_wins_its_own_frame_however_sure_the_model_was(model, fashion, count):
    logits = Runtime(model, "source").run(fashion.test.images)
    surest = fashion.test.images[(logits.max(1) - logits.mean(1)).argmax()]
    assert taught(model, [surest] * count, ["mine"] * count).step(surest).argmax() == 10


def test_a_faint_object_is_recognised_once_taught_and_nothing_no_longer(model, fashion):
    runtime, image = Runtime(model, "source"), fashion.test.images[0]
    plate = np.full_like(image, 90) + np.arange(28, dtype=np.uint8)[:, None, None]
    for frame, label, was in (plate, "plate", False), (image, None, True):
        runtime.step(frame)
        assert runtime.recognised is was
        runtime.teach(frame, label)
        assert runtime.recognised is was
        runtime.step(frame)
        assert runtime.recognised is not was


@pytest.mark.parametrize("has_space", [True, False])
def test_the_adapter_is_the_references(model, released, site, has_space):
    model, labels = model if has_space else released, mixed_labels(site, 70)
    runtime, frames = taught(model, site.images, labels), site.images[SCORED]
    names = [model.labels[label] if isinstance(label, int) else label for label in labels]
    lessons = list(map(Lesson, names, runtime.features(site.images[:70])))
    head = taught_head(head_of(model), feature_space_of(model), lessons)
    assert runtime.labels == head.labels == (*model.labels, "crate", "Ölfass")
    assert runtime.lessons == tuple(names)
    logits = runtime.predict(frames)
    # The runtime rounds each lesson to 8 bits, and the baked model has those very lessons.
    np.testing.assert_allclose(logits, head.logits(runtime.features(frames)), atol=0.15)
    np.testing.assert_allclose(logits, Runtime(runtime.adapted_model(), "source").run(frames), atol=2e-3)


def test_all_kernels_give_the_same_bits(model, site):
    runs = [
        taught(model, site.images, mixed_labels(site, 40), kernels=kernels).run(site.images[-20:])
        for kernels in available_kernels()
    ]
    assert all(np.array_equal(run, runs[0]) for run in runs)


@pytest.mark.slow
def test_no_method_sees_the_lessons_and_each_gains_from_them(model, site):
    for method in METHODS if isinstance(model, Model) else ("source", "prior-norm"):
        plain, runtime = Runtime(model, method), taught(model, site.images[:50], site.labels, method)
        assert right(runtime, site[300:]).mean() > right(plain, site[300:]).mean() + 0.05, method
        for name, part in state_parts(plain.state_bytes()).items():
            if not name.startswith(("lessons", "tally.", "health")):
                assert np.array_equal(part, state_parts(runtime.state_bytes())[name]), name


def test_what_is_taken_back_leaves_no_trace(model, site):
    labels, frames = mixed_labels(site, 30), site.images[-20:]
    runtime = taught(model, site.images, [*labels, "slip"])
    runtime.undo_lesson()
    assert np.array_equal(runtime.predict(frames), taught(model, site.images, labels).predict(frames))
    runtime.forget("CRATE")
    runtime.forget(None)
    kept = [row for row, label in enumerate(labels) if label not in ("crate", None)]
    twin = taught(model, site.images[kept], [labels[row] for row in kept])
    assert (runtime.labels, runtime.state_bytes()) == (twin.labels, twin.state_bytes())
    assert np.array_equal(runtime.predict(frames), twin.predict(frames))
    runtime.reset()
    assert (runtime.labels, runtime.lessons) == (model.labels, ())
    assert np.array_equal(runtime.predict(frames), Runtime(model, "source").predict(frames))
    for mistake in runtime.undo_lesson, lambda: runtime.forget("Bag"), lambda: runtime.forget("crate"):
        with pytest.raises(BitfleetError, match="has no lesson"):
            mistake()


@pytest.mark.slow
def test_a_state_holds_the_lessons_whatever_the_room(model, site):
    runtime = taught(model, site.images, mixed_labels(site, 300), "prior-norm", lessons=300)
    state = runtime.state_bytes()
    assert len(state) == lib.bf_most_state_bytes(runtime.handle)
    resumed = Runtime(model, state=state)
    assert (resumed.labels, resumed.lessons) == (runtime.labels, runtime.lessons)
    assert np.array_equal(resumed.run(site.images[-20:]), runtime.run(site.images[-20:]))
    small = taught(model, site.images, [1], "prior-norm", lessons=299)
    with pytest.raises(BitfleetError, match="no room for"):
        small.load_state(state)
    assert small.lessons == ("Trouser",)


def test_a_full_runtime_refuses_and_drops_nothing(model, site):
    runtime = taught(model, site.images, range(3), lessons=3)
    state = runtime.state_bytes()
    with pytest.raises(BitfleetError, match="room for 3 lessons, and is full"):
        runtime.teach(site.images[3], "crate")
    assert (runtime.state_bytes(), runtime.classes) == (state, 10)
    with pytest.raises(BitfleetError, match="room for 0 lessons"):
        Runtime(model, lessons=0).teach(site.images[0], None)
    runtime = taught(model, site.images, map(str, range(lib.BF_MAX_NEW_CLASSES)))
    with pytest.raises(BitfleetError, match="new classes"):
        runtime.teach(site.images[0], "one more")


def test_labels_as_people_type_them(model, site):
    long = "great white shark, white shark, man-eater, man-eating shark, Carcharodon carcharias"
    model = replace(model, labels=(long, *model.labels[1:]))
    runtime = taught(model, site.images, [" ankle_BOOT ", "Cafe\u0301 cup", "café  CUP", long])
    assert Runtime(model, state=runtime.state_bytes()).lessons == ("Ankle boot", "Café cup", "Café cup", long)
    assert runtime.adapted_model().labels == (*model.labels, "Café cup")
    for label in "", " ", "a\0b", "\ud800", "x" * 64, 3, b"mug":
        with pytest.raises(BitfleetError, match="label"):
            runtime.teach(site.images[0], label)
    assert len(runtime.lessons) == 4


@pytest.mark.parametrize(
    ("offset", "value"),
    [
        (4, struct.pack("<I", 3)),
        (8, b"x" * 64),
        (8, bytes(64) + struct.pack("<I", 10)),
        (80, struct.pack("<f", np.inf)),
    ],
)
def test_a_damaged_lesson_is_refused(model, site, offset, value):
    runtime = taught(model, site.images, [0, 1])
    part = bytearray(state_parts(runtime.state_bytes())["lessons"])
    part[offset : offset + len(value)] = value
    with pytest.raises(BitfleetError, match="cannot use this state"):
        runtime.load_state(with_parts(runtime.state_bytes(), {"lessons": part}))
    assert len(runtime.lessons) == 2


def test_lessons_outlast_a_new_head_and_a_roll_back_but_not_a_new_body(model, site, fashion):
    device = taught(model, site.images, ["crate", "tub", 2], "prior-norm")
    device.run(site.images[:40] // 4)
    update = with_lessons(model, list(map(Lesson, ["tub", "lid"], device.features(site.images[5:7]))))
    updated = Runtime(update, state=device.state_bytes())
    assert updated.fingerprint != device.fingerprint
    assert (updated.labels[10:], updated.lessons) == (("tub", "lid", "crate"), device.lessons)
    np.testing.assert_allclose(updated.rule_state().shift, device.rule_state().shift)
    assert updated.tally().totals.sum() == 0
    back = Runtime(model, state=updated.state_bytes())
    assert (back.labels, back.lessons) == (device.labels, device.lessons)

    other = ready_for_lessons(device.untaught_model(), fashion.test.images)
    with pytest.raises(BitfleetError, match=r"its lessons \(3\) would be lost"):
        Runtime(other, state=device.state_bytes())


@pytest.mark.parametrize("classes", [1, 32])
def test_a_head_that_was_never_trained_takes_new_classes(classes):
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (6, 4, 4, 3), np.uint8).repeat(4, 1).repeat(4, 2)
    architecture = replace(SearchSpace.for_input((16, 16, 3), 2).parse("smallest"), classes=classes)
    model = random_model(architecture)
    source = rng.integers(0, 256, (64, 4, 4, 3), np.uint8).repeat(4, 1).repeat(4, 2)
    model = calibrate(replace(model, head_weights=model.head_weights * 1e-3), source, np.arange(64) % classes)
    runtime = taught(model, frames, "abcdef", "prior-norm")
    for each in runtime, Runtime(runtime.adapted_model()):
        assert [each.labels[top] for top in each.run(frames).argmax(1)] == list("abcdef")


def test_the_account_has_the_lessons(model):
    assert 0 <= flash_bytes(model.architecture) - len(encode_model(replace(model, metadata={}))) + 200 < 8000
    without, usual = (plan_memory(model.architecture, lessons=count) for count in (0, 64))
    assert usual.total_bytes - without.total_bytes == usual.lessons > 0
    assert Runtime(model).memory.lesson_capacity == 256
    for budget, room in (usual.total_bytes, 64), (usual.total_bytes - 1, 32), (without.total_bytes, 0):
        assert Runtime(model, ram_budget=budget).memory.lesson_capacity == room
