"""A video's packets, read without decoding: when each is shown, and where some are missing.

A gap in time is no proof of a loss, as cameras drop frames and vary their rate. It is one if the
container is damaged there too.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

REORDERED = 5  # packets: about how far one is stored from its turn
GAP = 1.5  # usual intervals
UNSTEADY = 0.25  # of the usual interval; containers round their times to milliseconds
SPARE_BYTES = 64  # beyond what the container usually puts between two packets
MOST_LOST = 10**6  # a longer gap is a damaged time
ERROR_LEVEL = 16  # AV_LOG_ERROR
COMPLAINT = re.compile("corrupt|Continuity check failed")  # a transport stream may say only the second
BARE_STREAMS = ("h264", "hevc", "mpegvideo", "mjpeg", "jpeg_pipe")
WITHOUT_TIMES = (*BARE_STREAMS, "mpjpeg", "avi")  # FFmpeg makes theirs up by counting
SKIP_IN_SILENCE = ("mpeg", "asf")  # and FFmpeg guesses some of their times
BLANK_RUN = re.compile(b"\0" * 256 + b"[^\0\1]")  # padding would end in a start code


def packets_of(container: Any, *streams: Any) -> Iterator[Any]:
    """Up to where the container can be read no further."""
    import av

    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(*streams) if packet.size)


@contextmanager
def ffmpeg_log() -> Iterator[list[tuple[int, str, str]]]:
    """Each message's level, author and text."""
    import av

    level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.DEBUG)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as lines:
            yield lines
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips)


class Timeline:
    """Packets are known by their number in the order stored. `spoiled` ones are damaged or border a loss."""

    def __init__(self, container: Any, stream: Any, log: list[tuple[int, str, str]]) -> None:
        self._kind = container.format.name.partition(",")[0]
        self.spoiled: set[int] = set()
        self._read(container, stream)
        self.has_times = self._kind not in WITHOUT_TIMES and None not in self._times
        self._is_complete = self._kind in ("mov", "avi") and stream.frames == len(self)
        shown = np.array(self._times if self.has_times else range(len(self)), float)
        self._ranks = np.argsort(np.argsort(shown, kind="stable"))
        intervals = np.diff(np.sort(shown))
        usual = (np.median(intervals) if len(intervals) else 0) or 1
        self._is_odd = np.abs(intervals / usual - 1) > UNSTEADY
        steps = intervals / (usual if self._is_odd.all() else intervals[~self._is_odd].mean())
        # Damage can also give a packet another's time, and the gap that it left then holds no lost frame.
        is_gap = ((steps > GAP) | (steps == 0)) & (not self._is_complete)
        self._missing = np.where(is_gap, steps.round() - 1, 0)
        self._accounted: Collection[int] = self.spoiled
        if not self._is_complete:
            own = [(level, text) for level, author, text in log if author == container.format.name]
            self._find_losses(any(level <= ERROR_LEVEL or COMPLAINT.search(text) for level, text in own))

        # Frames that must be numbered by their time. A file may end between a frame and those that are
        # stored after it, but shown before it.
        may_end_in_a_gap = not self._is_odd[:-REORDERED].any() and (np.diff(shown) < 0).any()
        suspects = [*self.spoiled, *[len(self)] * int(may_end_in_a_gap)] if self.has_times else []
        self.near_damage = set((np.flatnonzero(self._near(suspects)) + 1).tolist())
        self.is_cut = self._ends_early(container, stream, float(usual * stream.time_base))

    def __len__(self) -> int:
        return len(self._times)

    def frames_between(self, first: int | None, second: int) -> tuple[int, bool]:
        """How many frames later `second` is shown than `first`, or than the start; and if that is certain."""
        start, stop = -1 if first is None else self._ranks[first], self._ranks[second]
        stretch = slice(max(start, 0), stop)
        missing = self._missing[stretch].sum()
        if stop <= start or missing > MOST_LOST:
            return 1, False
        # If the rate varies elsewhere, it may have varied in the gap.
        elsewhere = self._is_odd & ~self._near(self._accounted)
        elsewhere[stretch] = False
        is_timed = self.has_times and self._kind not in SKIP_IN_SILENCE
        is_certain = self._is_complete or (
            is_timed and not (self._missing[stretch].any() and elsewhere.any())
        )
        return int(stop - start + missing), is_certain

    def _read(self, container: Any, stream: Any) -> None:
        self._times: list[int | None] = []
        self._extents: list[tuple[int, int, bool]] = []  # position, size, and whether it is the video's
        self._end, size_before = 0.0, 0
        for packet in packets_of(container):
            self._extents.append((packet.pos or 0, packet.size, packet.stream_index == stream.index))
            if packet.pts is not None:
                self._end = max(self._end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index != stream.index:
                continue
            # Without a container, zeros over the border between two frames make one large frame of them.
            # A black JPEG has zeros too, but is small.
            may_be_two = self._kind in BARE_STREAMS and (
                "jpeg" not in self._kind or 0 < GAP * size_before < packet.size
            )
            if packet.is_corrupt or (may_be_two and BLANK_RUN.search(bytes(packet))):
                self.spoiled.add(len(self))
            self._times.append(packet.pts)
            size_before = packet.size

    def _find_losses(self, has_complained: bool) -> None:
        gaps = np.flatnonzero(self._missing).tolist()
        if self._kind == "mpegts":  # its parser may hand the mark to the packet before the damaged one
            self.spoiled |= {marked + 1 for marked in self.spoiled}
        if self._kind == "avi" or (has_complained and self._kind in ("matroska", "flv")):
            skipped = self._bytes_skipped()
            usual = np.quantile(skipped, 0.95) if len(skipped) else 0
            for before in np.flatnonzero(skipped > usual + SPARE_BYTES).tolist():
                self.spoiled |= {before, before + 1}
        explained = self._near(self.spoiled)
        others = [gap for gap in gaps if not explained[gap]]
        # Many gaps are the camera's doing.
        if (has_complained or self._kind in SKIP_IN_SILENCE) and len(others) <= REORDERED:
            self._accounted = set(self.spoiled)
            self.spoiled |= {gap + side for gap in others for side in (0, 1)}

    def _bytes_skipped(self) -> np.ndarray:
        """Between each of the video's packets and the next, those that belong to no stream's packet."""
        positions = np.array([position for position, _, is_video in self._extents if is_video], np.int64)
        starts, sizes, _ = np.array(sorted(self._extents), np.int64).reshape(-1, 3).T
        used = np.concatenate([[0], sizes.cumsum()])[np.searchsorted(starts, positions)]
        return np.where((positions[1:] > 0) & (positions[:-1] > 0), np.diff(positions - used), 0)

    def _near(self, places: Collection[int]) -> np.ndarray:
        near = np.zeros(len(self._is_odd), bool)
        for place in places:
            near[max(place - REORDERED, 0) : place + REORDERED + 1] = True
        return near

    def _ends_early(self, container: Any, stream: Any, interval: float) -> bool:
        """Whether the packets stop before the length that the file states."""
        if self._kind == "mov":
            return bool(len(self) < stream.frames)
        if self._kind == "yuv4mpegpipe":
            return bool(sum(max(self._extents, default=())[:2]) < container.size)
        if self._kind in ("avi", "ivf"):
            stated = stream.frames * stream.time_base
        else:
            stated = (container.duration or 0) / 1e6 if self._kind in ("matroska", "flv") else 0
        return bool(self._end + REORDERED * interval < stated)
