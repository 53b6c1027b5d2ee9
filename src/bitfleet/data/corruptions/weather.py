"""Snow, frost and fog."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw

from bitfleet.data.corruptions.filters import SeparableSum, grey, streak, truncate, zoom_matrix
from bitfleet.data.randomness import ImageRandom

# Each pane of frost: mean level, standard deviation, and how much bluer than red it is.
FROST_PANES = ((110, 34, 35), (135, 14, 100), (165, 30, 30), (205, 19, 8), (210, 19, 8))
FROST_PANE_SIDES = 4  # in images


def snow(
    planes: np.ndarray,
    random: ImageRandom,
    mean: float,
    spread: float,
    zoom: float,
    threshold: float,
    radius: float,
    sigma: float,
    kept: float,
) -> np.ndarray:
    height, width = planes.shape[2:]
    flakes = _enlarger(height, width, zoom)(random.normal(1, height, width) * spread + mean)
    flakes = np.floor(np.minimum(flakes, 1) * 255) * (flakes >= threshold)
    flakes = np.rint(streak(flakes, radius, sigma, random.uniform(-135, -45)))
    whitened = np.maximum(planes, grey(planes) * 1.5 + 127.5)
    return kept * planes + (1 - kept) * whitened + (flakes + flakes[..., ::-1, ::-1])


def frost(planes: np.ndarray, random: ImageRandom, kept: float, cover: float) -> np.ndarray:
    """Overlays procedural ice, where the benchmark crops one of five photographs."""
    _, channels, height, width = planes.shape
    crops = _frost_crops(channels, height, width)
    pane, top, left = (random.integers(0, crops.shape[axis]) for axis in (0, 2, 3))
    return kept * planes + np.float32(cover) * crops[pane, :, top, left]


def fog(planes: np.ndarray, random: ImageRandom, density: float, decay: float) -> np.ndarray:
    count, _, height, width = planes.shape
    clouds = plasma(random, count, max(height, width), decay)[:, None, :height, :width]
    brightest = planes.max(axis=(1, 2, 3), keepdims=True)
    return (planes + 255 * density * clouds) * (brightest / (brightest + 255 * density))


def plasma(random: ImageRandom, count: int, least_side: int, decay: float) -> np.ndarray:
    """Diamond-square fractals [N, side, side] in 0..1, which wrap around; side is a power of 2."""
    grid = np.zeros((1, 1, count), np.float32)  # images last, so that small levels vectorise
    amplitude = 1.0
    while (side := len(grid)) < max(least_side, 2):
        jitter = random.uniform(-amplitude, amplitude, 3, side, side)
        jitter = np.ascontiguousarray(jitter.transpose(1, 2, 3, 0))
        across, down = grid + np.roll(grid, -1, 1), grid + np.roll(grid, -1, 0)
        centres = (across + np.roll(across, -1, 0)) / 4 + jitter[0]
        finer = np.empty((2 * side, 2 * side, count), np.float32)
        finer[::2, ::2], finer[1::2, 1::2] = grid, centres
        finer[::2, 1::2] = (across + centres + np.roll(centres, 1, 0)) / 4 + jitter[1]
        finer[1::2, ::2] = (down + centres + np.roll(centres, 1, 1)) / 4 + jitter[2]
        grid, amplitude = finer, amplitude / decay**2
    grid -= grid.min(axis=(0, 1))
    grid /= grid.max(axis=(0, 1))
    return np.ascontiguousarray(grid.transpose(2, 0, 1))


@lru_cache(maxsize=32)
def _enlarger(height: int, width: int, zoom: float) -> SeparableSum:
    return SeparableSum([zoom_matrix(height, zoom)], [zoom_matrix(width, zoom)])


@lru_cache(maxsize=4)
def _frost_crops(channels: int, height: int, width: int) -> np.ndarray:
    """A view [pane, channel, top, left, H, W] of every crop of the frost panes."""
    side = FROST_PANE_SIDES * max(height, width)
    panes = []
    for number, (level, deviation, blueness) in enumerate(FROST_PANES):
        ice = _ice(ImageRandom(np.array([number]), "frost pane"), side)
        tint = np.array([-0.6, 0.1, 0.4], np.float32)[:, None, None] * blueness
        colour = (level + deviation * ice + tint)[None]
        panes.append(truncate(colour if channels == 3 else grey(colour))[0])
    return sliding_window_view(np.stack(panes), (height, width), axis=(2, 3))


def _ice(random: ImageRandom, side: int) -> np.ndarray:
    """Feathered needles on a cloudy, grainy film, with mean 0 and standard deviation 1."""
    canvas_side = 768
    canvas = Image.new("L", (canvas_side, canvas_side))
    draw = ImageDraw.Draw(canvas)
    for x, y, turn, size, shine in random.uniform(0, 1, 260, 5)[0].tolist():
        root = complex(x, y) * canvas_side
        stem = (20 + 110 * size**2) * np.exp(2j * np.pi * turn)
        needles = [(root, root + stem)]
        for along in (0.2, 0.4, 0.6, 0.8):
            fork = root + along * stem
            needles += [(fork, fork + 0.4 * (1 - along) * stem * 1j**way) for way in (-0.6, 0.6)]
        for start, end in needles:
            draw.line((start.real, start.imag, end.real, end.imag), int(110 + 145 * shine), 3)
    crystals = np.asarray(canvas.resize((side, side), Image.Resampling.BILINEAR), np.float32)
    film = plasma(random, 1, side, 1.3)[0, :side, :side]
    ice = crystals / 255 + film + 0.2 * random.normal(side, side)[0]
    return (ice - ice.mean()) / ice.std()
