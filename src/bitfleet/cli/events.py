"""What `bitfleet run --events` prints for a visit."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bitfleet.csv_text import starts_like_formula
from bitfleet.data import Frame
from bitfleet.runtime import Runtime


class Event(NamedTuple):
    first: str
    last: str
    label: str
    confidence: float


def _place(frame: Frame, is_one_video: bool) -> str:
    if is_one_video and (number := re.search(r"#(\d+)$", frame.name)):
        return number[1]
    return f"./{frame.name}" if starts_like_formula(frame.name) else frame.name


def visit_events(
    runtime: Runtime, frames: Iterable[Frame], least_frames: int, gap: int, is_one_video: bool
) -> Iterator[Event]:
    """Frames go by their own numbers or names, which a damaged stretch of video does not shift."""
    first = last = ""

    def images() -> Iterator[np.ndarray]:
        nonlocal first, last
        unrecognised = gap
        for frame in frames:
            yield frame.image
            if runtime.recognised:
                last = _place(frame, is_one_video)
                first = last if unrecognised >= gap else first
            unrecognised = 0 if runtime.recognised else unrecognised + 1

    for visit in runtime.visits(images(), least_frames, gap):
        yield Event(first, last, visit.label, round(visit.confidence, 4))
