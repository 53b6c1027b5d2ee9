"""A visit: an object's stay in front of the camera, which gets one answer."""

from typing import NamedTuple


class Visit(NamedTuple):
    first: int  # its first and last recognised frames, counted from the opening or the last reset
    last: int
    label: str  # the class with the highest mean probability
    confidence: float  # that mean
