"""Video files, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from bitfleet.data.decoding.stills import MAX_IMAGE_PIXELS, Picture
from bitfleet.data.decoding.timeline import Timeline, ffmpeg_log, packets_of
from bitfleet.errors import BitfleetError

# Playlists are left out: whatever its name, a file must not make FFmpeg open other files or addresses.
CONTAINERS = (
    "mov,matroska,avi,mjpeg,mpjpeg,jpeg_pipe,mpeg,mpegts,mpegvideo,h264,hevc,asf,flv,ogg,yuv4mpegpipe,ivf"
)


class Loss(NamedTuple):
    """`frames` is None if it is not known how many are lost. The numbers of later ones are then guesses."""

    start: int
    frames: int | None
    message: str


class DamagedFrames(BitfleetError):
    """Frames that a video has lost, from number `start` on. It is yielded in their place, not raised."""

    def __init__(self, path: Path, start: int, count: int | None, is_the_end: bool = False) -> None:
        if is_the_end:
            problem = f"is cut short or damaged after {start:,} frames"
        elif count is None:
            problem = f"is damaged after {start:,} frames, and the later ones cannot be numbered for certain"
        else:
            frames = f"frames {start} to {start + count - 1}" if count > 1 else f"frame {start}"
            problem = f"is damaged at {frames}"
        super().__init__(f"{path} {problem}.")
        self.loss = Loss(start, count, str(self))


def video_pictures(path: Path) -> Iterator[Picture | DamagedFrames]:
    """Every sound frame, in the order and the way up that a player shows. Damage changes no number."""
    try:
        import av  # noqa: F401
    except ModuleNotFoundError:
        raise BitfleetError(f"{path} is a video, which needs PyAV: pip install 'bitfleet[video]'") from None

    with ffmpeg_log() as log, _opened(path) as (container, stream):
        timeline = Timeline(container, stream, log)
    with _opened(path) as (container, stream):
        aspect, number, is_broken = float(stream.sample_aspect_ratio or 1), 0, False
        # A packet whose frame's number is known. Without times, only a key frame is stored in its turn.
        anchor: tuple[int | None, int] = None, -1
        for frame, is_near_damage in _sound_frames(container, stream, timeline):
            is_broken |= is_near_damage
            if frame is None:
                continue
            is_in_turn = timeline.has_times or frame.key_frame
            if is_broken or frame.pts in timeline.near_damage:
                if not is_in_turn:
                    continue
                distance, is_certain = timeline.frames_between(anchor[0], frame.pts)
                if (lost := anchor[1] + distance - number) > 0 or (is_broken and not is_certain):
                    yield DamagedFrames(path, number, lost if is_certain else None)
                    number += max(lost, 0)
                is_broken = is_near_damage
            if is_in_turn:
                anchor = frame.pts, number
            yield upright(frame, number, aspect)
            number += 1
    if not number:
        raise BitfleetError(f"{path} is damaged: none of its frames can be decoded.")
    if is_broken or timeline.is_cut:
        yield DamagedFrames(path, number, None, is_the_end=True)


def _sound_frames(container: Any, stream: Any, timeline: Timeline) -> Iterator[tuple[Any, bool]]:
    """The frames that depend on nothing damaged, each with its packet's number as `pts`, and None for damage.

    With each comes whether damage has been met that no key frame has mended yet.
    """
    import av

    spoiled: list[int] = []
    for index, packet in enumerate(chain(packets_of(container, stream), [None])):
        if packet is not None:
            packet.pts = index
        try:
            frames = stream.codec_context.decode(packet)
            is_spoiled = index in timeline.spoiled
        except av.FFmpegError:
            frames, is_spoiled = [], True
        if is_spoiled:
            spoiled.append(index)
            yield None, True
        for frame in frames:
            frame.pts = min(index, len(timeline) - 1) if frame.pts is None else frame.pts
            if frame.is_corrupt:
                spoiled.append(frame.pts)
            elif frame.key_frame:
                spoiled = [number for number in spoiled if number >= frame.pts]
            yield None if any(number <= frame.pts for number in spoiled) else frame, bool(spoiled)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream."""
    import av

    try:
        with path.open("rb") as file:
            options = {"format_whitelist": CONTAINERS}
            if file.read(12)[8:] == b"AVI ":
                options["fflags"] = "+sortdts"  # read by the index, which damage does not put out of step
            file.seek(0)
            with av.open(
                _Nameless(file),
                "r",
                container_options=options,
                options={"max_pixels": str(MAX_IMAGE_PIXELS)},
                metadata_errors="ignore",
            ) as container:
                stream: Any = container.streams.best("video")
                if stream is None or stream.codec_context is None:
                    raise BitfleetError(f"{path} has no video in it that can be decoded.")
                if container.format.name in ("mjpeg", "jpeg_pipe"):  # only the decoder can see a loss there
                    stream.codec_context.options["err_detect"] = "explode"
                yield container, stream
    except av.FFmpegError as error:
        raise BitfleetError(f"{path} is damaged, or not a video ({error.strerror}).") from None


class _Nameless:
    """A file without its name, so that FFmpeg goes by the content and sees no pattern in a `%d`."""

    def __init__(self, file: Any) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell


def upright(frame: Any, number: int, aspect: float) -> Picture:
    """The display matrix takes the point (x, y) to (a x + c y, b x + d y)."""
    pixels = frame.to_ndarray(format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, aspect, a, d = pixels.swapaxes(0, 1), 1 / aspect, c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return Picture(Image.fromarray(pixels), number, aspect)
