"""What a group's devices see: where the domains lie in the stream, and a frame from each."""

import base64
import io
from dataclasses import dataclass
from itertools import islice

import numpy as np
from PIL import Image

from bitfleet.data import Stream

MOST_BANDS = 60
MOST_SPANS = 20_000
MOST_SAMPLES = 8
SAMPLE_SIDE = 48


@dataclass
class Band:
    name: str
    start: int
    stop: int


def domain_bands(stream: Stream) -> list[Band]:
    """Stretches under one corruption, whatever its severity. One band stands for too many to draw."""
    bands: list[Band] = []
    for span in () if stream.order == "mixed" else islice(stream.schedule.spans(stream.frames), MOST_SPANS):
        name = stream.domains[span.domain].corruption
        if bands and bands[-1].name == name:
            bands[-1].stop = span.stop
        else:
            bands.append(Band(name, span.start, span.stop))
    if not bands or len(bands) > MOST_BANDS or bands[-1].stop < stream.frames:
        return [Band("domains alternate throughout", 0, stream.frames)]
    return [] if stream.order == "recorded" and [band.name for band in bands] == ["clean"] else bands


def sample_frames(stream: Stream) -> list[tuple[str, str]]:
    """(caption, base64 PNG) of frames spread over the stream."""
    count = min(MOST_SAMPLES, stream.frames)
    frames = (2 * np.arange(count) + 1) * stream.frames // (2 * count)
    chunk = stream.take(np.arange(count) if stream.order == "mixed" else frames)
    captions = [stream.domains[number].corruption for number in chunk.domains]
    if stream.order == "recorded":
        captions = [f"frame {frame + 1:,}" for frame in chunk.frames]
    return list(zip(captions, map(_png, chunk.images), strict=True))


def _png(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((SAMPLE_SIDE, SAMPLE_SIDE))
    file = io.BytesIO()
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
