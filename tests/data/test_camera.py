"""A camera here is an MJPEG server of the test's own, on loopback."""

import io
import itertools
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from bitfleet.data import camera
from bitfleet.data.camera import CameraSource, is_camera
from bitfleet.errors import BitfleetError
from bitfleet.model import load_supernet
from bitfleet.model.random_weights import random_model
from bitfleet.model.report_file import decode_report
from bitfleet.model_files import save_model


class Mjpeg(BaseHTTPRequestHandler):
    """/N sends N frames, of which number i has the level 5 i. /torn spoils one, and /endless goes on."""

    def do_GET(self):
        kind = self.path[1:].partition("?")[0]
        self.send_response(404 if kind == "absent" else 200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            for number in (
                itertools.count() if kind == "endless" else range(int(kind) if kind.isdigit() else 9)
            ):
                file = io.BytesIO()
                Image.new("L", (64, 48), 5 * number % 255).save(file, "JPEG")
                jpeg = file.getvalue()[: 30 if (kind, number) == ("torn", 4) else None]
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                self.wfile.write(head + jpeg + b"\r\n")
                time.sleep(0.02 * (kind == "endless"))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mjpeg) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def frames_of(address):
    return CameraSource(address, (8, 8, 1), fit="whole")


def test_a_folder_with_a_number_for_a_name_is_no_camera(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "2024").mkdir()
    assert all(map(is_camera, ["0", "/dev/video2", "rtsp://host/1"]))
    assert not any(map(is_camera, ["2024", "clip.mp4", "C://photos"]))


def test_a_stream_gives_its_frames_in_order_and_keeps_its_password(host, monkeypatch):
    monkeypatch.setattr(camera, "MOST_LAG_SECONDS", 60)
    frames = list(frames_of(f"http://admin:secret@{host}/40?token=secret"))
    assert [frame.name for frame in frames] == [f"http://{host}#{number}" for number in range(40)]
    assert [round(frame.image.mean() / 5) for frame in frames] == list(range(40))
    assert [round(frame.image.mean() / 5) for frame in frames_of(f"http://{host}/torn")] == [
        0,
        1,
        2,
        3,
        5,
        6,
        7,
        8,
    ]


def test_a_slow_reader_gets_the_present(host, monkeypatch):
    monkeypatch.setattr(camera, "MOST_LAG_SECONDS", 0.01)
    names = [time.sleep(0.1) or frame.name for frame in frames_of(f"http://{host}/40")]
    assert len(names) < 30 and names[-1].endswith("#39")


def test_what_is_no_camera_is_named_without_its_password(host, tmp_path):
    with pytest.raises(BitfleetError, match=rf"^cannot open the camera http://{host}: [^@]*404"):
        frames_of(f"http://admin:secret@{host}/absent")
    Image.new("L", (8, 8)).save(tmp_path / "private.jpg")
    with pytest.raises(BitfleetError, match="cannot open"):
        frames_of((tmp_path / "private.jpg").as_uri())


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_run_saves_what_it_has_when_it_is_stopped(host, tmp_path, stop):
    save_model(random_model(load_supernet("fashion-mnist").space.smallest(), 0), tmp_path / "model.bfm")
    command = f"-m bitfleet run model.bfm http://{host}/endless --method ema-norm --save-report door.bfr"
    with subprocess.Popen(
        [sys.executable, *command.split()], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        try:
            rows = [process.stdout.readline() for _ in range(6)]
            process.send_signal(stop)
            rows += process.stdout.readlines()
            assert process.wait(20) == 0
        finally:
            process.kill()
    assert decode_report((tmp_path / "door.bfr").read_bytes()).counts.frames == len(rows) - 1 >= 5
