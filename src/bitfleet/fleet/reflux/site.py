"""Frames that people have labelled at a site. They join the source images, in training and in calibration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bitfleet import families
from bitfleet.data import UNLABELLED, Dataset, Split, load_recording
from bitfleet.files import StrPath
from bitfleet.method_reference import UNADAPTED
from bitfleet.method_reference.lessons import Lesson
from bitfleet.runtime import Runtime
from bitfleet.runtime.heads import with_lessons
from bitfleet.search.images import CALIBRATION_IMAGES, spread_order

LEAST_FRAMES, MOST_FRAMES = 16, 5000
MOST_LESSONS = 1000
JUDGING_SHARE = 0.2  # of each class


class SiteFrames(NamedTuple):
    training: Split
    judging: Split
    unlabelled: int  # frames beside them, which are left out

    def __str__(self) -> str:
        rest = f", leaving out {self.unlabelled:,} without a label" if self.unlabelled else ""
        return f"{len(self.training) + len(self.judging):,} labelled frames{rest}"


def labelled_frames(path: StrPath, model: families.AnyModel) -> SiteFrames | None:
    """None if too few have a label. Each class's last frames judge, as neighbours are often alike."""
    frames = load_recording(path, model.architecture.input_shape, model.labels, fit=model.fit)
    rows = np.flatnonzero(frames.labels != UNLABELLED)
    if len(rows) < LEAST_FRAMES:
        return None
    unlabelled, rows = (
        len(frames) - len(rows),
        np.sort(rows[spread_order(frames.labels[rows], 0)[:MOST_FRAMES]]),
    )
    by_class = [rows[frames.labels[rows] == label] for label in np.unique(frames.labels[rows])]
    # Where no class can spare a frame, some whole classes judge.
    judging = np.concatenate([own[len(own) - round(JUDGING_SHARE * len(own)) :] for own in by_class])
    judging = np.random.default_rng(0).permutation(judging if len(judging) else rows[::5])
    return SiteFrames(frames[np.setdiff1d(rows, judging)], frames[judging], unlabelled)


def joined(*splits: Split) -> Split:
    return Split(*(np.concatenate([getattr(each, part) for each in splits]) for part in ("images", "labels")))


def taught_with(model: families.AnyModel, site: SiteFrames) -> families.AnyModel:
    """Once the update has been judged, all the frames become lessons, those that judged it too."""
    frames = joined(site.judging, site.training[spread_order(site.training.labels, 0)])[:MOST_LESSONS]
    features = Runtime(model, UNADAPTED).features(frames.images)
    lessons = [Lesson(model.labels[label], own) for label, own in zip(frames.labels, features, strict=True)]
    return with_lessons(model, lessons)


def for_calibration(dataset: Dataset, site: Split) -> Dataset:
    """Half of each part is the site's, so that a device there finds its frames usual."""

    def mixed(source: Split) -> Split:
        sample = source[
            np.sort(spread_order(source.labels, 0)[: max(CALIBRATION_IMAGES, 8 * len(dataset.labels))])
        ]
        return joined(sample, site[np.resize(spread_order(site.labels, 0), len(sample))])

    return replace(dataset, train=dataset.train and mixed(dataset.train), held_out=mixed(dataset.held_out))
