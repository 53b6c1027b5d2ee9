"""Images for calibration: empty scenes, and any image as another site or a poor camera would show it."""

import numpy as np
from numpy.typing import NDArray

Images = NDArray[np.uint8]
Floats = NDArray[np.float32]


class _Draws:
    """One random value for each image of a batch, shaped to broadcast over [N, H, W, C]."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> None:
        self.rng = rng
        self.count, self.height, self.width, self.channels = shape
        self.rows = np.linspace(-1, 1, self.height, dtype=np.float32)[:, None, None]
        self.columns = np.linspace(-1, 1, self.width, dtype=np.float32)[:, None]

    def between(self, low: float, high: float, channels: int = 1) -> Floats:
        return self.rng.uniform(low, high, (self.count, 1, 1, channels)).astype(np.float32)

    def scale(self, low: float, high: float) -> Floats:
        return np.exp(self.between(np.log(low), np.log(high)))

    def chance(self, share: float) -> NDArray[np.bool_]:
        return self.between(0, 1) < share

    def noise(self, channels: int) -> Floats:
        return self.rng.standard_normal((self.count, self.height, self.width, channels), np.float32)

    def frequencies(self) -> Floats:
        """Cycles a pixel of each term of a 2-D real FFT, often stretched in one direction."""
        down = np.fft.fftfreq(self.height).astype(np.float32)[:, None, None]
        right = np.fft.rfftfreq(self.width).astype(np.float32)[:, None]
        angle, stretch = self.between(0, np.pi), np.where(self.chance(0.4), self.scale(1, 2.5), 1)
        along, across = _turned(down, right, angle), _turned(down, right, angle + np.pi / 2)
        return np.hypot(along * stretch, across / stretch)

    def mottle(self, channels: int = 1) -> Floats:
        """A random field of deviation 1, from fine grain to broad clouds."""
        gains = (self.frequencies() + self.scale(0.004, 0.14)) ** -self.between(0.5, 2.6)
        return _standardised(_filtered(self.noise(channels), gains))

    def ramp(self) -> Floats:
        upright = np.round(self.between(0, 1)) * np.float32(np.pi / 2)
        return _turned(self.rows, self.columns, np.where(self.chance(0.6), upright, self.between(0, np.pi)))

    def ribs(self) -> Floats:
        return np.tanh(np.sin(self.ramp() * self.scale(1, 33) + self.between(0, 7)) * self.scale(0.4, 4.5))


def _turned(down: Floats, right: Floats, angle: Floats) -> Floats:
    return down * np.cos(angle) + right * np.sin(angle)


def _filtered(images: Floats, gains: Floats) -> Floats:
    return np.fft.irfft2(np.fft.rfft2(images, axes=(1, 2)) * gains, images.shape[1:3], (1, 2)).astype("f")


def _standardised(field: Floats) -> Floats:
    field = field - field.mean((1, 2), keepdims=True)
    return field / (field.std((1, 2), keepdims=True) + np.float32(1e-3))


def _pixels(images: Floats) -> Images:
    return np.rint(images).clip(0, 255).astype(np.uint8)


def empty_scenes(shape: tuple[int, ...], rng: np.random.Generator) -> Images:
    """Images [N, H, W, C] of bare surfaces: plain, unevenly lit, mottled, ribbed or tiled, with noise."""
    draw = _Draws(rng, shape)
    vignette = (draw.rows - draw.between(-0.5, 0.5)) ** 2 + (draw.columns - draw.between(-0.5, 0.5)) ** 2
    patterns = [
        (0.6, draw.mottle()),
        (0.4, draw.ramp() * draw.between(-1, 1)),
        (0.25, draw.ribs()),
        (0.1, draw.ribs() * draw.ribs()),
        (0.25, -vignette),
    ]
    surface = np.sum([draw.chance(share) * draw.between(0, 1) * part for share, part in patterns], 0)
    tint = 1 + draw.between(-0.3, 0.3, draw.channels) * draw.between(0, 1)
    images = (255 * draw.between(0, 1) ** 1.3 + _standardised(surface) * draw.scale(1, 55)) * tint
    images += draw.chance(0.25) * draw.between(0, 25) * draw.mottle(draw.channels)
    images += draw.chance(0.8) * draw.scale(0.4, 30) * draw.noise(draw.channels)
    return _pixels(images)


def resaturated(images: Images, rng: np.random.Generator) -> Images:
    grey = images.mean(3, np.float32, keepdims=True)
    return _pixels(grey + (images - grey) * _Draws(rng, images.shape).scale(0.35, 2.8))


def degraded(images: Images, rng: np.random.Generator) -> Images:
    """Each image with a random few of these: blur, a colour cast, dirt, haze, dim light and noise."""
    draw = _Draws(rng, images.shape)
    values = images.astype(np.float32)
    radius = draw.chance(0.3) * draw.between(0.01, 0.04) * min(draw.height, draw.width)
    values = _filtered(values, np.exp(-2 * (np.pi * radius * draw.frequencies()) ** 2))
    grey = values.mean(3, keepdims=True)
    values += draw.chance(0.15) * (
        draw.between(-1, 3) * (values - grey) + draw.between(-30, 30, draw.channels)
    )
    dirt = draw.chance(0.15) * np.clip(2 * (draw.mottle() - draw.between(0.8, 2)), 0, 1)
    values += dirt * (draw.between(0, 255) - values)
    clear, contrast = draw.scale(0.15, 1), values.std((1, 2, 3), keepdims=True)
    hazy = values + draw.mottle() * draw.between(0, 1.2) * contrast
    values = np.where(draw.chance(0.3), clear * hazy + (1 - clear) * draw.between(0, 255), values)
    values *= np.where(draw.chance(0.2), draw.scale(0.1, 1), 1)
    grain = draw.between(0, 0.15) * values + draw.between(0, 0.8) * values.std((1, 2, 3), keepdims=True)
    return _pixels(values + draw.chance(0.35) * grain * draw.noise(draw.channels))


def _defocused(images: Floats, radius: int) -> Floats:
    """A lens that is out of focus spreads each point over a disc."""
    padded = np.pad(images, ((0, 0), (radius, radius), (radius, radius), (0, 0)), "symmetric")
    disc = np.argwhere(np.hypot(*np.indices((2 * radius + 1,) * 2) - radius) <= radius)
    total, (height, width) = np.zeros_like(images), images.shape[1:3]
    for row, column in disc:
        total += padded[:, row : row + height, column : column + width]
    return total / np.float32(len(disc))


def under_each_fault(images: Images) -> list[Images]:
    """The images blurred, noisy, and in haze. Each fault is as strong as to cost a network much accuracy."""
    draw, values = _Draws(np.random.default_rng(0), images.shape), images.astype(np.float32)
    contrast, blurred = values.std(), _defocused(values, max(1, round(0.03 * min(draw.height, draw.width))))
    hazy = 0.3 * (values + contrast * draw.mottle()) + 0.7 * values.mean()
    return [_pixels(each) for each in (blurred, values + 0.8 * contrast * draw.noise(draw.channels), hazy)]


def restaged(images: Images, rng: np.random.Generator) -> Images:
    """Each image as at another site: nearer or further, off centre, and before a backdrop of its own."""
    draw = _Draws(rng, images.shape)
    zoom = draw.scale(0.55, 1.8)
    rows, columns = (
        (axis + draw.between(-1, 1) * np.abs(zoom - 1)) / zoom for axis in (draw.rows, draw.columns)
    )
    places = (
        np.rint((axis[..., 0].clip(-1, 1) + 1) / 2 * (side - 1)).astype(int)
        for axis, side in ((rows, draw.height), (columns, draw.width))
    )
    shown = images[np.arange(draw.count)[:, None, None], *places].astype(np.float32)
    # What has the colour of the image's border is taken for its old backdrop, such as a studio's white.
    border = np.median(images[:, [0, -1]], (1, 2), keepdims=True).astype(np.float32)
    stands_out = np.abs(shown - border).max(3, keepdims=True) / draw.between(10, 60)
    inside = (1 - np.maximum(np.abs(rows), np.abs(columns))) * draw.scale(3, 30)
    cover = stands_out.clip(0, 1) * inside.clip(0, 1) * draw.between(0.5, 1)
    return _pixels(cover * shown + (1 - cover) * empty_scenes(images.shape, rng))
