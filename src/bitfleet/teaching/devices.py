"""The lessons in devices' saved states, and which devices to believe."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from bitfleet.data.listing import list_files
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.method_reference.feature_space import FeatureSpace
from bitfleet.method_reference.lessons import Head, Lesson, taught_head
from bitfleet.model.container import decoding
from bitfleet.runtime import Runtime
from bitfleet.runtime.lessons import SavedLessons, class_label
from bitfleet.runtime.native import lib
from bitfleet.runtime.state_file import read_state
from bitfleet.teaching.sampling import fair_rows

Devices = Mapping[str, Sequence[Lesson]]  # by the state's file

JURIES = 8  # devices are judged in groups, each by all the others
JURY_LESSONS = 256
LEAST_JUDGED = 5  # lessons, to say anything of a device
LEAST_STANDING = 0.6  # labels that are drawn at random have 0.5, and those that the jury would give 1
SAMENESS_COST = 0.3
MOST_HARM = 0.08  # of the accuracy on other devices' lessons


def read_devices(path: StrPath, runtime: Runtime, space: FeatureSpace) -> tuple[Devices, list[str]]:
    """From one state or a folder of them, with notes on the files left out. No lesson comes twice."""
    path, notes, seen = Path(path).expanduser(), [], set[tuple[str | None, bytes]]()
    found: dict[Path, list[Lesson]] = {}
    for file in [path] if path.is_file() else list_files(path):
        try:
            found[file] = _lessons_in(file, runtime, space)
        except BitfleetError as error:
            notes.append(f"Left out: {error}.")
    devices = {}
    for file in sorted(found, key=lambda file: -len(found[file])):  # a device's earlier states add nothing
        keyed = {(lesson.label, lesson.features.tobytes()): lesson for lesson in found[file]}
        if fresh := [lesson for key, lesson in keyed.items() if key not in seen]:
            devices[str(file)] = fresh
        seen.update(keyed)
    return {name: devices[name] for name in map(str, found) if name in devices}, notes


def _lessons_in(file: Path, runtime: Runtime, space: FeatureSpace) -> list[Lesson]:
    saved = SavedLessons.in_state(read_state(file).content)
    with decoding(str(file)):
        if saved.number and saved.body_hash != lib.bf_body_hash(runtime.handle):
            raise BitfleetError(f"its lessons ({saved.number}) are for a model that gives other features")
        lessons = saved.decode(runtime.labels, space.centre)
        if len(lessons) != saved.number or not all(np.isfinite(each.features).all() for each in lessons):
            raise ValueError("the lessons are damaged")
        for label in {lesson.label for lesson in lessons} - {None}:
            class_label(label, runtime.labels)
    return lessons


def pooled(devices: Devices, most: int) -> list[Lesson]:
    lessons = [lesson for own in devices.values() for lesson in own]
    owners = np.repeat(np.arange(len(devices)), [len(own) for own in devices.values()])
    return [lessons[row] for row in fair_rows(owners, most)]


def believed(devices: Devices, head: Head, space: FeatureSpace, trusted: Sequence[Lesson]) -> Devices:
    """Without those whose labels the model, the `trusted` lessons and the other devices contradict.

    A wrong device makes right ones look wrong too, so those with the least credit go first.
    """
    while len(devices) + bool(trusted) > 1:
        names, doubted = list(devices), []
        for start in range(min(JURIES, len(names))):
            judged = names[start::JURIES]
            others = {"": trusted, **{name: devices[name] for name in names if name not in judged}}
            jury = _Jury(head, space, pooled(others, JURY_LESSONS))
            doubted += [name for name in judged if jury.doubts(devices[name])]
        if not doubted:
            break
        doubted.sort(key=lambda name: _credit(devices[name], head))
        devices = {name: own for name, own in devices.items() if name not in doubted[: 1 + len(doubted) // 8]}
    return devices


class _Jury:
    """The other devices' lessons. Half of them also test what the other half and a device teach together."""

    def __init__(self, head: Head, space: FeatureSpace, evidence: Sequence[Lesson]) -> None:
        self._teach = partial(taught_head, head, space)
        self._taught = self._teach(evidence)
        shuffled = [evidence[row] for row in np.random.default_rng(0).permutation(len(evidence))]
        self._teaching, self._testing = (
            shuffled[::2],
            [each for each in shuffled[1::2] if each.label is not None],
        )
        self._accuracy = self._accuracy_with([])

    def doubts(self, lessons: Sequence[Lesson]) -> bool:
        if _standing(lessons, self._taught, otherwise=1) < LEAST_STANDING:
            return True
        return self._accuracy_with(lessons) < self._accuracy - MOST_HARM - 1 / max(len(self._testing), 1)

    def _accuracy_with(self, lessons: Sequence[Lesson]) -> float:
        if not self._testing:
            return 0
        head = self._teach([*self._teaching, *lessons])
        answers = head.logits(np.array([each.features for each in self._testing])).argmax(1)
        return fmean(
            head.labels[answer] == each.label for answer, each in zip(answers, self._testing, strict=True)
        )


def _credit(lessons: Sequence[Lesson], head: Head) -> float:
    """One label for everything can pass for agreement, where the site makes the model favour that class."""
    commonest = max(Counter(lesson.label for lesson in lessons).values())
    return _standing(lessons, head, otherwise=0.5) - SAMENESS_COST * commonest / len(lessons)


def _standing(lessons: Sequence[Lesson], head: Head, otherwise: float) -> float:
    """The mean share of the other classes that the head puts below a lesson's own, if it can say.

    Accuracy would not do, since a device that is taught only its mistakes has none.
    """
    judged = [lesson for lesson in lessons if lesson.label in head.labels]
    if len(judged) < LEAST_JUDGED or len(head.labels) < 2:
        return otherwise
    logits = head.logits(np.array([lesson.features for lesson in judged]))
    own = logits[np.arange(len(judged)), [head.labels.index(lesson.label) for lesson in judged]]
    return float((logits < own[:, None]).sum(1).mean() / (len(head.labels) - 1))
