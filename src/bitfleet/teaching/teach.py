"""A model with lessons in its head."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bitfleet.data import load_recording
from bitfleet.data.dataset import some_of
from bitfleet.data.sites import load_site
from bitfleet.errors import BitfleetError, nearest, quoted
from bitfleet.files import StrPath
from bitfleet.method_reference import UNADAPTED
from bitfleet.method_reference.backdrop import Edges, edges_of, judge_scene, picture_of
from bitfleet.method_reference.lessons import Lesson, with_steady_pictures
from bitfleet.model_files import AnyModel, ModelSource, load_model
from bitfleet.page.figures import plural
from bitfleet.runtime import Runtime
from bitfleet.runtime.heads import feature_space_of, head_of, taught_lessons, with_lessons
from bitfleet.runtime.lessons import class_label
from bitfleet.teaching.devices import Devices, believed, pooled, read_devices
from bitfleet.teaching.sampling import fair_rows

MOST_PHOTOS, MOST_FROM_DEVICES = 600, 1000  # the time grows with the cube of the lessons
WATCHED_FRAMES = 200
LEAST_MOVE = 0.25  # of the features under adaptation, as a share of their distance from the source's mean
MOST_OF_NOTHING = 16
SLIP_SIMILARITY = 0.8  # of a new class's label to a known one


@dataclass(frozen=True)
class Teaching:
    model: AnyModel
    lessons: Counter[str | None]  # by label
    new_classes: tuple[str, ...]
    devices: tuple[str, ...]  # the states whose lessons it took
    notes: tuple[str, ...]  # sentences that the user should see


def teach(
    model: ModelSource,
    photos: StrPath | None = None,
    *,
    nothing: StrPath | None = None,
    states: StrPath | None = None,
) -> Teaching:
    """From labelled photos, from photos or a video that show nothing, and from devices' saved states."""
    if photos is None and nothing is None and states is None:
        raise BitfleetError("give a folder of labelled photos, --nothing or --states to teach from")
    source, notes = load_model(model), list[str]()
    runtime = Runtime(source, UNADAPTED, lessons=0)
    lessons, adapted = ([], []) if photos is None else _from_photos(photos, source, runtime, notes)
    if nothing is not None:
        empty = load_recording(nothing, runtime.input_shape, (), fit=runtime.fit)
        frames = empty.images[fair_rows(np.zeros(len(empty)), MOST_OF_NOTHING)]
        lessons += _of_nothing(frames, runtime)
        notes += empty.notes
    devices = {} if states is None else _from_devices(states, source, runtime, lessons, notes)
    lessons += pooled(devices, MOST_FROM_DEVICES)
    if not lessons:
        raise BitfleetError(" ".join([f"{states} holds no state with lessons for this model.", *notes[:3]]))

    taught = with_lessons(source, lessons + adapted)
    taught = replace(taught, metadata=taught.metadata | {"lessons": taught_lessons(source) + len(lessons)})
    new_classes = taught.labels[len(source.labels) :]
    for name in new_classes:
        if meant := nearest(name, source.labels, SLIP_SIMILARITY):
            notes.append(
                f"{quoted(name)} is a new class. If it means {quoted(meant)}, rename it and teach again."
            )
    counts = Counter(lesson.label for lesson in lessons)
    return Teaching(taught, counts, new_classes, tuple(devices), tuple(notes))


def _from_photos(
    folder: StrPath, model: AnyModel, frozen: Runtime, notes: list[str]
) -> tuple[list[Lesson], list[Lesson]]:
    """The lessons as the model sees them; and as a device that has adapted will, if that differs much."""
    site = load_site(folder, frozen.input_shape, frozen.fit)
    names = [class_label(name, frozen.labels) for name in site.names]
    chosen = fair_rows(site.labels, MOST_PHOTOS)
    notes += site.notes
    if len(chosen) < len(site):
        notes.append(
            f"{len(chosen):,} of the {len(site):,} photos teach, evenly from each class. "
            "`bitfleet train --from` learns from all of them, and learns more."
        )
    images, labels = site.images[chosen], [names[label] for label in site.labels[chosen]]
    features = frozen.features(images)
    lessons = list(map(Lesson, labels, features))
    device = Runtime(with_lessons(model, lessons), lessons=0)  # how it adapts depends on its answers
    watched = np.random.default_rng(0).permutation(len(images))[:WATCHED_FRAMES]
    device.run(images[np.resize(watched, WATCHED_FRAMES)])
    moved = np.linalg.norm(device.features(images[watched]) - features[watched])
    has_moved = moved > LEAST_MOVE * np.linalg.norm(features[watched] - feature_space_of(model).centre)
    return lessons, list(map(Lesson, labels, device.features(images))) if has_moved else []


def _of_nothing(frames: np.ndarray, runtime: Runtime) -> list[Lesson]:
    """As on a device, a frame leaves a picture unless those before it already show its backdrop."""
    lessons, known = [], list[Edges]()
    for picture, features in zip(map(picture_of, frames), runtime.features(frames), strict=True):
        edges = edges_of(picture)
        is_new = not known or judge_scene(edges, known, np.zeros_like(edges)) != "empty"
        known += [edges] * is_new
        lessons.append(Lesson(None, features, picture.tobytes() if is_new else b""))
    return with_steady_pictures(lessons)


def _from_devices(
    states: StrPath, model: AnyModel, runtime: Runtime, trusted: Sequence[Lesson], notes: list[str]
) -> Devices:
    space = feature_space_of(model)
    found, left_out = read_devices(states, runtime, space)
    found = _spelled_alike(
        found, [*model.labels, *(each.label for each in trusted if each.label is not None)]
    )
    devices = believed(found, head_of(model), space, trusted)
    notes += left_out
    if doubted := [name for name in found if name not in devices]:
        notes.append(
            f"Left out, as the model and the other lessons contradict their labels: {some_of(doubted)}. "
            "If those are right, teach the result again with that state alone."
        )
    if (count := sum(map(len, devices.values()))) > MOST_FROM_DEVICES:
        notes.append(
            f"{MOST_FROM_DEVICES:,} of the devices' {plural(count, 'lesson')} teach, evenly from each."
        )
    return devices


def _spelled_alike(devices: Devices, labels: Sequence[str]) -> Devices:
    """One device's 'Mug' is another's 'mug'."""
    known, spelling = list(dict.fromkeys(labels)), dict[str | None, str | None]({None: None})
    for label in dict.fromkeys(lesson.label for own in devices.values() for lesson in own if lesson.label):
        spelling[label] = name = class_label(label, known)
        known += [] if name in known else [name]
    return {
        name: [each._replace(label=spelling[each.label]) for each in own] for name, own in devices.items()
    }
