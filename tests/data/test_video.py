"""Orientation and damage. Each frame of a test video shows its own number, in black and white bits."""

import struct
from fractions import Fraction

import numpy as np
import pytest

from bitfleet.data import UNLABELLED, Frame, FrameSource, load_recording

av = pytest.importorskip("av")

SHAPE, FRAMES, GROUP = (48, 64, 3), 120, 12
TEXTURE = np.random.default_rng(0).integers(0, 256, (48, 400, 3), np.uint8)
CODECS = {"webm": "libvpx", "avi": "mpeg4", "mjpeg": "mjpeg", "mpg": "mpeg2video", "wmv": "wmv2"}


def numbered(number):
    pixels = TEXTURE[:, 2 * number : 2 * number + 64].copy()
    pixels[:16] = np.repeat([255 * (number >> bit & 1) for bit in range(8)], 8)[:, None]
    return pixels


def number_in(image):
    return sum(int(image[8, 8 * bit + 4].mean() > 128) << bit for bit in range(8))


def film(path, times=range(FRAMES), **options):
    codec = CODECS.get(path.suffix[1:], "libx264")
    with av.open(str(path), "w", options=options) as container:
        # With threads or AVX-512, the bytes differ from run to run, and so would what damage hits.
        x264 = {"bf": "2", "preset": "veryfast", "x264-params": "asm=0"}
        settings = {"threads": "1"} | (x264 if codec == "libx264" else {})
        stream = container.add_stream(codec, rate=25, options={"g": str(GROUP), **settings})
        stream.height, stream.width, stream.bit_rate = 48, 64, 200_000
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(numbered(number), "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    path.with_suffix(".csv").write_text("\n".join(f"{number},{number % 7}" for number in range(len(times))))
    return path


def zeroed(path, share):
    content = bytearray(path.read_bytes())
    start = int(len(content) * share)
    content[start : start + 4096] = bytes(4096)
    path.write_bytes(content)
    return path


def read(path):
    """The frames' numbers by their names, and the errors."""
    found = list(FrameSource(path, SHAPE))
    frames = [each for each in found if isinstance(each, Frame)]
    errors = [str(each) for each in found if not isinstance(each, Frame)]
    return {int(frame.name.partition("#")[2]): number_in(frame.image) for frame in frames}, errors


def labelled_frames(path):
    """How many have a label, once each is seen to have its own; and the notes."""
    recording = load_recording(path, SHAPE, "0123456")
    pairs = [pair for pair in zip(recording.images, recording.labels, strict=True) if pair[1] != UNLABELLED]
    assert [label for _, label in pairs] == [number_in(image) % 7 for image, _ in pairs]
    return len(pairs), " ".join(recording.notes)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("across", "down"), [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_all_eight_orientations(tmp_path, is_transposed, across, down):
    path = film(tmp_path / "a.mp4", [0])
    (stored,) = FrameSource(path, SHAPE)
    a, b, c, d = (0, down, across, 0) if is_transposed else (across, 0, 0, down)
    content = path.read_bytes()
    at = content.rindex(b"tkhd") + 44
    matrix = struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    path.write_bytes(content[:at] + matrix + content[at + 36 :])
    y, x = np.indices(SHAPE[:2])
    rows, columns = b * x + d * y, a * x + c * y
    expected = np.empty((np.ptp(rows) + 1, np.ptp(columns) + 1, 3), np.uint8)
    expected[rows - rows.min(), columns - columns.min()] = stored.image
    (shown,) = FrameSource(path, expected.shape)
    assert np.array_equal(shown.image, expected)


@pytest.mark.parametrize("kind", ["mkv", "ts", "flv", "mp4", "avi", "webm"])
def test_damage_costs_only_its_frames_and_shifts_no_number(tmp_path, kind):
    path = film(tmp_path / f"a.{kind}")
    assert read(path) == ({number: number for number in range(FRAMES)}, [])
    numbers, errors = read(zeroed(zeroed(path, 0.15), 0.6))
    assert all(name == shown for name, shown in numbers.items())
    assert FRAMES - 6 * GROUP <= len(numbers) < FRAMES and FRAMES - 1 in numbers
    assert len(errors) >= 2 and all("is damaged at frame" in error for error in errors)
    for _ in ("decoded", "cached"):
        assert labelled_frames(path) == (len(numbers), " ".join(errors))


def test_a_transport_stream_shifts_no_label_wherever_it_is_damaged(tmp_path):
    sound = film(tmp_path / "a.ts").read_bytes()
    for share in np.arange(0.03, 0.9, 0.011):
        (tmp_path / "a.ts").write_bytes(sound)
        numbers, errors = read(zeroed(tmp_path / "a.ts", share))
        is_certain = not any("for certain" in error for error in errors)
        assert errors and (not is_certain or all(name == shown for name, shown in numbers.items())), share


@pytest.mark.parametrize("kind", ["h264", "mjpeg", "mpg", "wmv"])
def test_frames_that_cannot_be_numbered_for_certain_get_no_label(tmp_path, kind):
    count, notes = labelled_frames(zeroed(film(tmp_path / f"a.{kind}"), 0.5))
    assert FRAMES / 4 < count < FRAMES * 0.7 and "get no label" in notes


@pytest.mark.parametrize("kind", ["mkv", "ts", "flv", "mp4"])
def test_a_varying_rate_is_no_damage(tmp_path, kind):
    times = np.cumsum(np.random.default_rng(0).choice([1, 1, 1, 1, 2, 5], FRAMES)).tolist()
    path = film(tmp_path / f"a.{kind}", times)
    assert read(path) == ({number: number for number in range(FRAMES)}, [])
    count, notes = labelled_frames(zeroed(path, 0.5))
    assert count > (FRAMES - 3 * GROUP if kind == "mp4" else FRAMES / 4) and "damaged" in notes


@pytest.mark.parametrize("kind", ["mkv", "mp4", "avi", "mjpeg"])
def test_a_capture_whose_end_is_cut_keeps_its_labels(tmp_path, kind):
    path = film(tmp_path / f"a.{kind}", **({"movflags": "faststart"} if kind == "mp4" else {}))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.9)])
    count, notes = labelled_frames(path)
    assert count > 0.8 * FRAMES and "cut short" in notes
