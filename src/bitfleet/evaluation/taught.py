"""`evaluate --teach`: a site's images divided into lessons and a test, and a method that is taught first."""

from dataclasses import replace

import numpy as np

from bitfleet.data import UNLABELLED, Split, is_photo_folder
from bitfleet.data.dataset import label_key, some_of
from bitfleet.data.sites import Site, lessons_and_rest, load_site
from bitfleet.errors import BitfleetError
from bitfleet.evaluation.class_matching import match_by_name
from bitfleet.evaluation.eval_data import EvalData, is_recording, load_eval_data
from bitfleet.evaluation.protocol import Protocol
from bitfleet.evaluation.subject import Subject
from bitfleet.runtime import Runtime
from bitfleet.runtime.lessons import class_label

UNANSWERED = -1e4  # the logit of a class that a runtime does not have


def load_teaching_data(data: str, subject: Subject, protocol: Protocol) -> tuple[EvalData, Split]:
    """The images to score, and the lessons. No lesson is among those images, or next to one."""
    assert subject.shape is not None
    count, seed = protocol.teach, protocol.seed
    halves = "the first half of each class's {}; the second half is scored"
    if is_recording(data, protocol):
        whole = load_eval_data(data, subject, protocol)
        assert isinstance(whole.scored, Split)
        taught, rest = lessons_and_rest(whole.scored.labels, count, seed)
        labels = np.full_like(whole.scored.labels, UNLABELLED)
        labels[rest] = whole.scored.labels[rest]
        found = replace(whole, scored=Split(whole.scored.images, labels))
        lessons, origin = whole.scored[taught], halves.format("frames")
    elif is_photo_folder(data) and not (site := load_site(data, subject.shape, subject.fit)).has_split:
        (found, lessons), origin = _divided(data, site, subject, protocol), halves.format("files")
    else:
        found = load_eval_data(data, subject, protocol)
        if found.held_out is None or protocol.split != "test":
            raise BitfleetError("--teach needs a site's photos, a recording, or held-out and test images")
        taught, _ = lessons_and_rest(found.held_out.labels, count, seed)
        lessons, origin = found.held_out[taught], "the held-out images"
    if not len(lessons):
        raise BitfleetError(
            f"{data} needs two labelled images of a class at least: one to teach, one to score"
        )
    notes = [f"The {len(lessons):,} lessons come, as they are, from {origin}."]
    sizes = np.bincount(lessons.labels, minlength=len(found.classes.names))
    if few := [found.classes.names[output] for output in found.classes.outputs if sizes[output] < count]:
        notes.append(f"There are too few images for {count} lessons of {some_of(few, 5)}.")
    return replace(found, notes=(*notes, *found.notes)), lessons


def _divided(data: str, site: Site, subject: Subject, protocol: Protocol) -> tuple[EvalData, Split]:
    """Classes that the model lacks are taught as new ones."""
    known = tuple(subject.labels or ())
    keys = set(map(label_key, known))
    new = [class_label(name, known) for name in site.names if label_key(name) not in keys]
    classes = match_by_name(site.names, (*known, *new), data)
    taught, rest = lessons_and_rest(site.labels, protocol.teach, protocol.seed)
    rest = np.random.default_rng(0).permutation(rest)  # so that the first few are a fair sample
    whole, files = Split(site.images, classes.outputs[site.labels]), [site.files[row] for row in rest]
    notes = [*site.notes, *([f"The model knows {some_of(new, 5)} only from the lessons."] if new else [])]
    return EvalData(data, whole[rest], None, classes, "second-half", files, notes, subject.fit), whole[taught]


class Pupil:
    """A runtime with a logit for each of `names`. After a reset it watches the lessons' frames go by, as a
    camera would have, and is then taught them if it has room for lessons."""

    def __init__(self, runtime: Runtime, names: tuple[str, ...], lessons: Split) -> None:
        self._runtime, self._names, self._lessons = runtime, names, lessons
        self._known, self.memory = runtime.classes, runtime.memory
        self.reset()

    def reset(self) -> None:
        self._runtime.reset()
        self._runtime.run(self._lessons.images[np.random.default_rng(0).permutation(len(self._lessons))])
        if self.memory.lesson_capacity:
            for image, output in zip(self._lessons.images, self._lessons.labels, strict=True):
                self._runtime.teach(image, self._names[output])

    def run(self, images: np.ndarray, /, *, recognised: np.ndarray | None = None) -> np.ndarray:
        logits = np.full((len(images), len(self._names)), UNANSWERED, np.float32)
        outputs = [*range(self._known), *map(self._names.index, self._runtime.labels[self._known :])]
        logits[:, outputs] = self._runtime.run(images, recognised=recognised)
        return logits
