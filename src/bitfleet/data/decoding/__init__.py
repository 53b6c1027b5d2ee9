"""Turns an image, animation or video file into upright 8-bit pictures, one at a time."""

from collections.abc import Iterator
from pathlib import Path

from bitfleet.data.decoding.stills import Picture, image_pictures
from bitfleet.data.decoding.video import DamagedFrames, video_pictures
from bitfleet.data.listing import is_video

LEAST_DECODED_SIDE = 512


def decoded_side(longest_side: int) -> int:
    """A JPEG decodes much faster at a reduced scale. Down to this side, the result barely changes."""
    return max(LEAST_DECODED_SIDE, 2 * longest_side)


def pictures(path: Path, least_side: int, depth: int | None = None) -> Iterator[Picture | DamagedFrames]:
    """`least_side` comes from `decoded_side`, and `depth` from `common_depth`."""
    return video_pictures(path) if is_video(path) else image_pictures(path, least_side, depth)
