"""Depth, polarity and metadata of images; animations and videos."""

import io
import struct
import sys
import zlib
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from bitfleet.data import UNLABELLED, FrameSource, load_dataset, load_image, load_recording
from bitfleet.errors import BitfleetError

SHAPE = (8, 8, 3)
RAMP = np.dstack([np.arange(0, 256, 4).reshape(8, 8)] * 3)
LEVELS = list(range(20, 220, 20))


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def deep_png(path, samples, extra=b""):
    """Pillow cannot write 16-bit colour."""
    header = struct.pack(">IIBBBBB", 8, 8, 16, 2 if samples.ndim == 3 else 0, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + extra + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def levels_of(frames):
    return [frame.image.mean() for frame in frames]


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_set_is_scaled_by_the_bits_it_uses_and_a_dark_frame_stays_dark(tmp_path, bits, colour):
    for number, divisor in enumerate((1, 2, 8)):
        deep_png(
            tmp_path / f"cat/{number}.png",
            (RAMP if colour else RAMP[..., 0]) * (2**bits - 1) // 255 // divisor,
        )
    source, dataset = FrameSource(tmp_path, SHAPE), load_dataset(tmp_path, SHAPE)
    expected = pytest.approx([126, 63, 15.6], abs=0.6)
    assert levels_of(source) == expected
    assert (
        sorted((p.images.mean() for p in (dataset.train, dataset.held_out, dataset.test)), reverse=True)
        == expected
    )
    for notes in (source.notes, dataset.notes):
        assert (f"low {bits} bits" in " ".join(notes)) == (bits < 16)


def test_low_bit_files_among_full_ones_are_named(tmp_path):
    deep_png(tmp_path / "0.png", RAMP * 256)
    deep_png(tmp_path / "1.png", RAMP * 4)
    assert "1 of 2 16-bit files" in FrameSource(tmp_path, SHAPE).notes[0]


def test_stated_depth_and_polarity(tmp_path):
    twelve = (RAMP[..., 0] * 4095 // 255).astype(np.uint16)
    deep_png(tmp_path / "low.png", twelve, chunk(b"sBIT", b"\x0c"))
    deep_png(tmp_path / "high.png", twelve << 4, chunk(b"sBIT", b"\x0c"))
    (tmp_path / "a.pgm").write_bytes(b"P5 8 8 4095 " + twelve.astype(">u2").tobytes())
    Image.fromarray(twelve).save(tmp_path / "most.tif", tiffinfo={281: 4095})
    negative = encoded(Image.fromarray(65535 - (twelve << 4)), "TIFF")
    black_is_zero, white_is_zero = (struct.pack("<HHII", 262, 3, 1, value) for value in (1, 0))
    (tmp_path / "negative.tif").write_bytes(negative.replace(black_is_zero, white_is_zero))
    for path in tmp_path.iterdir():
        assert np.abs(load_image(path, SHAPE) - RAMP).max() <= 1, path.name


def test_sound_pixels_load_whatever_the_metadata(tmp_path):
    image = Image.fromarray(RAMP.astype(np.uint8))
    png, jpeg = encoded(image, "PNG"), encoded(image, "JPEG")
    odd = [
        (kind, encoded(image, kind, dpi=(72, 72), exif=b"Exif\0\0" + bytes(20)))
        for kind in ("JPEG", "PNG", "WEBP")
    ]
    for extra in (
        chunk(b"tEXt", b"a\0b")[:-1] + b"?",
        chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(2 << 20))),
        chunk(b"pHYs", b"1"),
    ):
        odd.append(("PNG", png[:33] + extra + png[33:]))
    for segment in (b"\xff\xe2\x00\x0eICC_PROFILE\0", b"\xff\xe0\x00\x06JFIF", b"\xff\xe2\x00\x08MPF\0??"):
        odd.append(("JPEG", jpeg[:2] + segment + jpeg[2:]))
    for kind, content in odd:
        (tmp_path / "odd.jpg").write_bytes(content)
        assert np.array_equal(
            load_image(tmp_path / "odd.jpg", SHAPE), Image.open(io.BytesIO(encoded(image, kind)))
        )


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp", "a.tif", "a.jpg", "a.mjpeg"])
def test_an_animation_gives_every_frame(tmp_path, name):
    path, (first, *rest) = tmp_path / name, [Image.new("RGB", (16, 16), (level,) * 3) for level in LEVELS]
    if "jp" in name:
        path.write_bytes(b"".join(encoded(image, "JPEG") for image in (first, *rest)))
    else:
        first.save(path, save_all=True, append_images=rest)
    frames = list(FrameSource(tmp_path, SHAPE))
    assert [frame.name for frame in frames] == [f"{name}#{number}" for number in range(10)]
    assert levels_of(frames) == pytest.approx(LEVELS, abs=2)
    assert np.array_equal(load_recording(path, SHAPE, []).images, [frame.image for frame in frames])
    with pytest.warns(UserWarning, match="several frames"):
        load_image(path, SHAPE)


def test_a_phones_appended_pictures_are_not_frames_and_a_data_set_notes_animations(tmp_path):
    (folder := tmp_path / "cat").mkdir()
    grey, white = (Image.new("RGB", (16, 16), colour) for colour in ("grey", "white"))
    grey.save(folder / "a.jpg", "MPO", save_all=True, append_images=[white])
    (folder / "b.jpg").write_bytes(encoded(grey, "JPEG") + encoded(white.resize((4, 4)), "JPEG"))
    grey.save(folder / "c.gif", save_all=True, append_images=[white])
    assert [frame.name for frame in FrameSource(folder, SHAPE)] == ["a.jpg", "b.jpg", "c.gif#0", "c.gif#1"]
    assert load_dataset(tmp_path).notes == ("Only the first frame of an animation is used: 'c.gif'.",)


def film(path, images, codec="mpeg4", rotation=0, pixel_aspect=1, **options):
    av = pytest.importorskip("av")
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=10, options={"qmax": "2"} if codec == "mpeg4" else {})
        stream.height, stream.width = images[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation:
            stream.set_display_rotation(rotation)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image.astype(np.uint8), "rgb24")))
        container.mux(stream.encode())
    return path


def flat_frames():
    return [np.full((32, 32, 3), level) for level in LEVELS]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.AVI", "mpeg4"),
        ("a.webm", "libvpx-vp9"),
        ("a.h264", "libx264"),
        ("a.ts", "libx264"),
    ],
)
def test_a_video_gives_its_frames_in_order(tmp_path, name, codec):
    path = film(tmp_path / name, flat_frames(), codec).rename(tmp_path / f"%d {name}")
    assert levels_of(FrameSource(path, SHAPE)) == pytest.approx(LEVELS, abs=3)


def test_a_video_is_turned_and_stretched_as_a_player_shows_it(tmp_path):
    pytest.importorskip("av", "18.1", "writing a rotation needs a newer PyAV than reading one")
    upright = np.asarray(Image.fromarray(RAMP.astype(np.uint8).transpose(1, 0, 2)).resize((64, 32)))
    (plain,) = FrameSource(film(tmp_path / "plain.mp4", [upright]), SHAPE)
    (turned,) = FrameSource(film(tmp_path / "turned.mp4", [np.rot90(upright, -1)], rotation=90), SHAPE)
    (squeezed,) = FrameSource(film(tmp_path / "squeezed.mp4", [upright[:, ::2]], pixel_aspect=2), SHAPE)
    for other in (turned, squeezed):
        assert np.abs(other.image.astype(int) - plain.image).mean() < 4


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_a_video_that_is_cut_short_says_so(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (30, 48, 48, 3))
    path = film(tmp_path / name, noise, **({"movflags": "faststart"} if name == "a.mp4" else {}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    *frames, error = FrameSource(path, SHAPE)
    assert f"after {len(frames)} frames" in str(error)
    assert len(frames) > 5


def test_only_a_video_is_opened_and_a_missing_extra_is_named(tmp_path, monkeypatch):
    film(tmp_path / "real.avi", flat_frames())
    for content in ("", "notes", "ffconcat version 1.0\nfile real.avi\n"):
        (tmp_path / "a.mp4").write_text(content)
        (error,) = FrameSource(tmp_path / "a.mp4", SHAPE)
        assert "a.mp4 is damaged, or not a video" in str(error)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(BitfleetError, match=r"bitfleet\[video\]"):
        load_recording(tmp_path / "real.avi", SHAPE, [])


def test_a_video_as_a_labelled_recording(tmp_path):
    path = film(tmp_path / "door.mp4", flat_frames())

    def labels(table):
        (tmp_path / "door.csv").write_text(table)
        return load_recording(path, SHAPE, ["cat", "dog"]).labels.tolist()

    expected = [1, 1, 1, UNLABELLED, 0, *[UNLABELLED] * 5]
    assert labels("frames;label\n0-2;Dog\n4;cat") == labels("0,dog\n1,dog\n2,dog\ndoor.mp4#4,cat") == expected
    for table, message in (
        ("frame,label\n3-10,cat", "within 0-9"),
        ("0-4,cat\n4,dog", "frame 4 has two labels"),
    ):
        with pytest.raises(BitfleetError, match=message):
            labels(table)
    with pytest.raises(BitfleetError, match="limit of 9 frames"):
        load_recording(path, (4, 4, 1), [], max_bytes=150)


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_heic_is_upright_and_a_missing_extra_is_named(tmp_path, monkeypatch, name):
    heif = pytest.importorskip("pillow_heif")
    upright = np.zeros((64, 96, 3), np.uint8)
    upright[:32, :48] = 220, 30, 30
    exif = Image.Exif()
    exif[0x0112] = 6
    heif.from_pillow(Image.fromarray(np.rot90(upright))).save(tmp_path / name, exif=exif.tobytes())
    assert np.abs(load_image(tmp_path / name, upright.shape) - upright.astype(int)).mean() < 4
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(BitfleetError, match=r"is a HEIC photo: pip install 'bitfleet\[heic\]'"):
        load_image(tmp_path / name, SHAPE)
