"""Labels for frames that an owner collected, from the most accurate network at hand."""

import numpy as np
from scipy.special import softmax

from bitfleet import families
from bitfleet.data import Dataset, load_recording
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.fleet.reflux.batches import LabelledFrames
from bitfleet.fleet.reflux.site import LEAST_FRAMES, MOST_FRAMES
from bitfleet.model import Supernet
from bitfleet.ordinary import OrdinaryModel
from bitfleet.search.images import divide, reloaded

SETTLING_FRAMES = 200  # that the labeller adapts to before its answers count
SUREST_SHARE = 0.7  # of each class's frames; taken by class, so that no class is starved


def labeller(model: families.AnyModel, supernet: Supernet | None, dataset: Dataset) -> families.AnyModel:
    """The supernet's pretrained network at its largest size, or else an ordinary model itself."""
    if supernet and supernet.pretrained:
        largest = families.ORDINARY.candidates(supernet)[-1]
        if largest != model.architecture:
            calibration = divide(reloaded(dataset, largest.input_shape), largest.input_shape).calibration
            return families.prepare(supernet, largest, calibration.images, calibration.labels)
    if not isinstance(model, OrdinaryModel):
        raise BitfleetError(
            "--frames without labels needs a pretrained network to label them, and this supernet has "
            "none; `bitfleet train --pretrained mobilenetv4` makes one that has"
        )
    return model


def label_frames(path: StrPath, model: families.AnyModel, teacher: families.AnyModel) -> LabelledFrames:
    """The frames that `teacher` recognises and is surest of, at the size that `model` takes."""
    large, own = (
        load_recording(path, m.architecture.input_shape, m.labels, fit=m.fit).images for m in (teacher, model)
    )
    # Shuffled, because frames often come sorted by class or by camera.
    rows = np.random.default_rng(0).permutation(len(own))[:MOST_FRAMES]
    runtime = families.open_runtime(teacher)
    runtime.run(large[np.resize(rows, SETTLING_FRAMES)])
    answers = [(runtime.step(large[row]), runtime.recognised) for row in rows]
    targets = softmax([logits for logits, _ in answers], axis=1).astype(np.float32)
    chosen = np.array([recognised for _, recognised in answers])
    labels, confidence = targets.argmax(1), targets.max(1)
    for label in np.unique(labels[chosen]):
        same = chosen & (labels == label)
        chosen[same] = confidence[same] >= np.quantile(confidence[same], 1 - SUREST_SHARE)
    if chosen.sum() < LEAST_FRAMES:
        raise BitfleetError(
            f"only {chosen.sum()} of the {len(rows):,} frames in {path} clearly show a known class; "
            f"training needs {LEAST_FRAMES}. Collect more, or label that many"
        )
    return LabelledFrames(own[rows[chosen]], targets[chosen])
