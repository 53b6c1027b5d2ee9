"""A pretend camera, which gives RGB pixels in each format that `bf_convert_frame` takes."""

import numpy as np
from PIL import Image

from bitfleet.runtime.native import ffi, lib

FORMATS = ("RGB888", "BGR888", "RGBA8888", "RGB565", "RGB565_BE", "GREY", "YUYV", "NV21", "NV12", "YUV420")


def _chroma(plane, rows_a_sample):
    """The mean of each pair or square of pixels."""
    plane = np.pad(plane, [(0, -len(plane) % rows_a_sample), (0, plane.shape[1] % 2)], "edge")
    return plane.reshape(len(plane) // rows_a_sample, rows_a_sample, -1, 2).mean((1, 3))


def _planes(rgb, format, limited_range):
    """Arrays of [rows, bytes]."""
    height, width, _ = rgb.shape
    if format in ("RGB888", "BGR888", "RGBA8888"):
        return [rgb[..., {"RGB888": [0, 1, 2], "BGR888": [2, 1, 0], "RGBA8888": [0, 1, 2, 0]}[format]]]
    if format.startswith("RGB565"):
        words = (rgb >> np.array([3, 2, 3]) << np.array([11, 5, 0])).sum(2)
        return [np.ascontiguousarray(words, ">u2" if format.endswith("BE") else "<u2").view(np.uint8)]
    red, _, blue = rgb.transpose(2, 0, 1)
    y = rgb @ [0.299, 0.587, 0.114]
    u, v = (_chroma(plane, 1 if format == "YUYV" else 2) for plane in ((blue - y) / 1.772, (red - y) / 1.402))
    if limited_range:
        y, u, v = 16 + y * 219 / 255, u * 224 / 255, v * 224 / 255
    u, v = u + 128, v + 128
    if format in ("GREY", "YUV420"):
        return [y] if format == "GREY" else [y, u, v]
    y = np.pad(y, [(0, 0), (0, width % 2)], "edge")
    if format == "YUYV":
        return [np.stack([y[:, ::2], u, y[:, 1::2], v], 2)]
    pairs = np.stack([v, u] if format == "NV21" else [u, v], 2)
    return [np.concatenate([y, pairs.reshape((height + 1) // 2, -1)])]


class Frame:
    """`rgb` is upright. The camera turns it back by `quarter_turns`, and adds `padding` to each row."""

    def __init__(self, rgb, format, quarter_turns=0, padding=0, limited_range=False):
        stored = np.rot90(rgb, quarter_turns)
        self.planes = [
            np.pad(
                np.rint(plane).clip(0, 255).astype(np.uint8, "C").reshape(len(plane), -1),
                [(0, 0), (0, padding)],
            )
            for plane in _planes(stored, format, limited_range)
        ]
        self.planes = [np.ascontiguousarray(plane) for plane in self.planes]
        self.fields = frame = ffi.new("bf_frame *")
        frame.format = getattr(lib, f"BF_{format}")
        frame.height, frame.width = stored.shape[:2]
        frame.quarter_turns, frame.limited_range = quarter_turns, limited_range
        pixels, *chroma = self.planes
        frame.pixels, frame.bytes = ffi.from_buffer("uint8_t[]", pixels), pixels.size
        frame.stride = pixels.shape[1] if padding else 0
        if chroma:
            frame.chroma.u, frame.chroma.v = (ffi.from_buffer("uint8_t[]", plane) for plane in chroma)
            frame.chroma.bytes, frame.chroma.stride = chroma[0].size, chroma[0].shape[1] if padding else 0

    def convert(self, shape, fit="crop"):
        """The status, and the image."""
        image = np.full(shape, 7, np.uint8)
        wanted = ffi.new("bf_shape *", dict(zip(("height", "width", "channels"), shape, strict=True)))
        wanted.fit = getattr(lib, f"BF_FIT_{fit.upper()}")
        return lib.bf_convert_frame(self.fields, wanted, ffi.from_buffer("uint8_t[]", image)), image


def scene(rng, height, width):
    """Smooth colour, with grey detail so fine that resizing without antialiasing would show."""
    coarse = rng.integers(70, 186, (height // 24 + 1, width // 24 + 1, 3), np.uint8)
    colour = np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR))
    return (colour + rng.integers(-60, 61, (height, width, 1))).astype(np.uint8)
