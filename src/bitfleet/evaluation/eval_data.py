"""The images of an evaluation, labelled with the model's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from bitfleet.data import (
    UNLABELLED,
    Fit,
    FrameSource,
    Shape,
    Split,
    is_photo_folder,
    load_dataset,
    load_recording,
)
from bitfleet.data.images import fit_images
from bitfleet.data.listing import is_image, is_video
from bitfleet.data.released import ReleasedSet, open_released
from bitfleet.errors import BitfleetError
from bitfleet.evaluation.class_matching import ClassMatching, match_by_name, match_classes
from bitfleet.evaluation.protocol import Protocol
from bitfleet.evaluation.subject import SOURCE_IMAGES, Subject

UNKNOWN_IMAGES = 1000  # at most


@dataclass(frozen=True)
class EvalData:
    """Images to score, and clean ones that a method may study first."""

    name: str
    scored: Split | ReleasedSet
    held_out: Split | None
    classes: ClassMatching
    part: str = "test"  # what the scored images are called
    files: Sequence[str] = ()  # of the scored images, if they are photos
    notes: Sequence[str] = ()
    fit: Fit = "crop"
    doubt: str = ""  # see `Dataset.doubt`

    @property
    def shape(self) -> Shape:
        return self.scored.shape if isinstance(self.scored, ReleasedSet) else self.scored.images.shape[1:]


def is_recording(data: str, protocol: Protocol) -> bool:
    return protocol.order == "recorded" or is_footage(data)


def is_footage(data: str) -> bool:
    """Whether this is a video or an animation."""
    path = Path(data).expanduser()
    return path.is_file() and (is_video(path) or is_image(path))


def load_eval_data(data: str, subject: Subject, protocol: Protocol) -> EvalData:
    return replace(_images(data, subject, protocol), fit=subject.fit)


def _images(data: str, subject: Subject, protocol: Protocol) -> EvalData:
    if released := open_released(data, subject.shape):
        if protocol.split != "test" or protocol.ccc_frames:
            raise BitfleetError(f"{data} has corrupted test images alone; tuning and CCC need the clean data")
        names = released.class_names or tuple(map(str, range(released.labels.max() + 1)))
        classes = match_classes(names, subject.labels, data, is_public=True)
        scored = replace(released, labels=classes.outputs[released.labels], fit=subject.fit)
        return EvalData(data, scored, None, classes)
    if is_recording(data, protocol):
        return _recording(data, subject)
    is_public = not is_photo_folder(data)
    # A public set is resized in memory, so only the images that will be used are.
    dataset = load_dataset(data, None if is_public else subject.shape, fit=subject.fit)
    classes = match_classes(dataset.labels, subject.labels, data, is_public)

    def prepared(part: Split) -> Split:
        images = fit_images(part.images, subject.shape or dataset.shape, subject.fit)
        return Split(images, classes.outputs[part.labels])

    chosen = prepared((dataset.test if protocol.split == "test" else dataset.held_out)[: protocol.images])
    held_out = prepared(dataset.held_out[:SOURCE_IMAGES])
    part = protocol.split.replace("-", "_")
    files, doubt = dataset.files.get(part, ()), dataset.doubt(part)
    return EvalData(data, chosen, held_out, classes, protocol.split, files, dataset.notes, doubt=doubt)


def load_unknown_images(data: str, shape: Shape, fit: Fit) -> np.ndarray:
    """From a public data set's held-out part, or the first frames of any folder or video."""
    if not is_photo_folder(data) and not is_footage(data):
        return load_dataset(data, shape, fit=fit, most=UNKNOWN_IMAGES).held_out.images
    images = []
    for frame in islice(FrameSource(data, shape, fit=fit), UNKNOWN_IMAGES):
        if isinstance(frame, BitfleetError):
            raise frame
        images.append(frame.image)
    return np.stack(images)


def _recording(data: str, subject: Subject) -> EvalData:
    if subject.shape is None or subject.labels is None:
        raise BitfleetError("a recording needs a model that has `labels` and `input_shape`")
    distinct = list(dict.fromkeys(subject.labels))
    recording = load_recording(data, subject.shape, distinct, fit=subject.fit)
    present, labels = np.unique(recording.labels, return_inverse=True)
    classes = match_by_name(
        [distinct[label] for label in present if label != UNLABELLED], subject.labels, data
    )
    outputs = np.concatenate([present[present == UNLABELLED], classes.outputs])
    return EvalData(
        data, Split(recording.images, outputs[labels]), None, classes, "recorded", (), recording.notes
    )
