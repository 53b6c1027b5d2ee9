"""Counter-based random numbers: each image has a seed, and a whole batch is drawn at once.

A value depends on its seed and its position alone, so an image's noise is the same in any batch,
in any order and with any version of numpy.
"""

import math
import zlib
from functools import cache, lru_cache
from statistics import NormalDist

import numpy as np

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
NORMAL_BITS = 14


def derive_seeds(seeds: int | np.ndarray, purpose: str, counters: int | np.ndarray = 0) -> np.ndarray:
    """uint64 seeds, unrelated for every seed, purpose and counter. The arrays broadcast."""
    keys = _mix(_as_uint64(seeds) * GOLDEN_GAMMA + np.uint64(zlib.crc32(purpose.encode())))
    return _mix(keys + _as_uint64(counters) * GOLDEN_GAMMA)


@lru_cache(maxsize=4)  # a stream asks for the same lap at every chunk
def permutation(seed: int, purpose: str, lap: int, count: int) -> np.ndarray:
    """A shuffle of range(count) that differs from lap to lap."""
    order = np.argsort(derive_seeds(derive_seeds(seed, purpose, lap), "rank", np.arange(count)))
    order.flags.writeable = False
    return order


class ImageRandom:
    """Draws arrays [N, *shape] whose row n depends only on seeds[n] and on the draws before."""

    def __init__(self, seeds: np.ndarray, purpose: str) -> None:
        self._keys = derive_seeds(seeds, purpose)[:, None]
        self._drawn = 0

    def uint16(self, *shape: int) -> np.ndarray:
        count = math.prod(shape)
        words = -(-count // 4)
        counters = np.arange(self._drawn, self._drawn + words, dtype=np.uint64)
        self._drawn += words
        bits = _mix(self._keys + counters * GOLDEN_GAMMA).astype("<u8", copy=False)
        return bits.view("<u2")[:, :count].reshape(len(bits), *shape)

    def uniform(self, low: float, high: float, *shape: int) -> np.ndarray:
        step = (high - low) / 65536
        return self.uint16(*shape) * np.float32(step) + np.float32(low + step / 2)

    def integers(self, low: int, high: int, *shape: int) -> np.ndarray:
        """From low up to, but not including, high; for ranges far below 65,536."""
        return (self.uint16(*shape).astype(np.int32) * (high - low) >> 16) + low

    def normal(self, *shape: int) -> np.ndarray:
        return _normal_quantiles().take(self.uint16(*shape) >> (16 - NORMAL_BITS))


def _as_uint64(values: int | np.ndarray) -> np.ndarray:
    if isinstance(values, int):
        return np.array([values % 2**64], np.uint64)
    return np.atleast_1d(values).astype(np.uint64)


def _mix(state: np.ndarray) -> np.ndarray:
    """SplitMix64's output function (Steele, Lea and Flood, 2014), in place."""
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state


@cache
def _normal_quantiles() -> np.ndarray:
    count, inverse = 1 << NORMAL_BITS, NormalDist().inv_cdf
    return np.array([inverse((index + 0.5) / count) for index in range(count)], np.float32)
