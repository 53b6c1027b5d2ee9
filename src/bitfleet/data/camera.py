"""The frames of a camera or a network stream, through PyAV."""

import errno
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import Any

from bitfleet.data.dataset import Fit, Shape
from bitfleet.data.decoding.stills import MAX_IMAGE_PIXELS
from bitfleet.data.decoding.video import CONTAINERS, upright
from bitfleet.data.frames import Frame
from bitfleet.data.images import fit_picture
from bitfleet.errors import BitfleetError

TIMEOUT_SECONDS = 10
MOST_LAG_SECONDS = 1
_MOST_WAITING_FRAMES = 64
_POLL_SECONDS = 0.1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Without `file` and playlists, so that a stream cannot make FFmpeg open anything on this computer.
_STREAM_OPTIONS = {
    "format_whitelist": f"{CONTAINERS},rtsp,sdp,rtp",
    "protocol_whitelist": "http,https,rtsp,rtsps,rtmp,rtp,tcp,tls,udp",
    "rtsp_flags": "prefer_tcp",
}


def is_camera(typed: str) -> bool:
    """A number, a video device or an address. A file or folder of that name comes first."""
    if re.match(r"\w{2,}://|/dev/(video|v4l/)", typed):
        return True
    return typed.isdecimal() and not Path(typed).exists()


class CameraSource:
    """Iterates over frames until the stream ends, or Ctrl-C or SIGTERM comes. An error is yielded last.

    A frame that has waited too long is passed over, so that a slow model still answers about the present.
    """

    notes = ()

    def __init__(self, camera: str, shape: Shape, *, fit: Fit) -> None:
        import av

        self._shape, self._fit, self._stopped = shape, fit, Event()
        self.name = public_name(camera)
        try:
            self._container = av.open(**_opening(av, camera), timeout=TIMEOUT_SECONDS)
        except (av.FFmpegError, ValueError) as error:
            raise BitfleetError(f"cannot open the camera {self.name}: {_reason(error)}") from None
        if not self._container.streams.video:
            raise BitfleetError(f"{self.name} has no video in it")
        self._is_live = not self._container.duration  # a recording can wait for us

    def __iter__(self) -> Iterator[Frame | BitfleetError]:
        waiting: Queue[Any] = Queue(_MOST_WAITING_FRAMES)
        reader = Thread(target=self._read, args=[waiting], daemon=True)
        handlers = {each: signal.signal(each, lambda *_: self._stopped.set()) for each in _STOP_SIGNALS}
        reader.start()
        try:
            while not self._stopped.is_set() and (reader.is_alive() or not waiting.empty()):
                with suppress(Empty):
                    arrival, number, frame = waiting.get(timeout=_POLL_SECONDS)
                    if isinstance(frame, BitfleetError):
                        yield frame
                    elif (
                        not self._is_live or waiting.empty() or time.monotonic() - arrival < MOST_LAG_SECONDS
                    ):
                        image = fit_picture(upright(frame, number, 1), self._shape, self._fit)
                        yield Frame(f"{self.name}#{number}", image)
        finally:
            self._stopped.set()
            for each, handler in handlers.items():
                signal.signal(each, handler)

    def _read(self, waiting: Queue[Any]) -> None:
        for number, frame in enumerate(self._decoded()):
            arrival = time.monotonic()
            while not self._stopped.is_set():
                with suppress(Full):
                    waiting.put((arrival, number, frame), timeout=_POLL_SECONDS)
                    break
            else:
                return

    def _decoded(self) -> Iterator[Any]:
        import av

        try:
            with self._container as container:
                stream = container.streams.video[0]
                stream.codec_context.options = {"max_pixels": str(MAX_IMAGE_PIXELS)}
                for packet in container.demux(stream):
                    with suppress(av.InvalidDataError):  # cameras send a torn frame now and then
                        yield from packet.decode()
        except av.FFmpegError as error:
            # So FFmpeg reports that a server has closed a stream of no stated length.
            if not (self._is_live and self.name.startswith("http") and error.errno == errno.EIO):
                yield BitfleetError(f"{self.name} was lost: {_reason(error)}")


def public_name(camera: str) -> str:
    """An address may hold a password, before its host or in its path or query."""
    if "://" not in camera:
        return camera
    scheme, _, rest = camera.partition("://")
    return f"{scheme}://{re.split('[/?#]', rest.rpartition('@')[2])[0]}"


def _opening(av: Any, camera: str) -> dict[str, Any]:
    if "://" in camera:
        return {"file": camera, "container_options": _STREAM_OPTIONS}
    if sys.platform == "darwin":
        return {"file": f"{camera}:none", "format": "avfoundation", "container_options": {"framerate": "30"}}
    if sys.platform == "win32":
        names = [each.name for each in av.enumerate_input_devices("dshow") if "video" in each.media_types]
        if int(camera) >= len(names):
            raise ValueError(f"this computer has {len(names)} cameras, numbered from 0")
        return {"file": f"video={names[int(camera)]}", "format": "dshow"}
    return {"file": f"/dev/video{camera}" if camera.isdecimal() else camera, "format": "v4l2"}


def _reason(error: Exception) -> str:
    """FFmpeg's own text would repeat the address."""
    import av

    if isinstance(error, av.ExitError):
        return f"it sent nothing for {TIMEOUT_SECONDS} s"
    return getattr(error, "strerror", None) or str(error)
