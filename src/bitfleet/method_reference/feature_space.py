"""What a model knows of its source images' pooled features, so that lessons can be compared with frames."""

import math
import struct
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import LESSON
from bitfleet.method_reference.tables import Floats

MOST_AXES = 32
VALUES_AN_AXIS = 4  # few images show few axes truly, and few features have few
EVENNESS = 2  # added to each axis's variance, in units of the mean variance, so that whitening is mild
LEAST_WEIGHT = 0.01  # of an axis; the rounding of the axes is smaller than this
LEAST_SIMILARITY = 0.25  # of a lesson to itself, as a share of a source image's
_HEADER, _VERSION = struct.Struct("<IIffI"), 1


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """Two frames' similarity is the product of their features less `centre`, with the axes weighed down."""

    centre: Floats  # [features]
    shrinkage: Floats  # [axes]
    axes: NDArray[np.int8]  # [axes, features]: along which source images vary most
    lead: float  # of the top logit over the mean one
    least_similarity: float
    backdrop: bytes = b""  # the pictures that lessons of nothing have left, one after another

    @classmethod
    def measure(cls, features: Floats, logits: Floats) -> "FeatureSpace":
        centre = features.mean(0, np.float64)
        offsets, (count, width) = features - centre, features.shape
        few = count < width
        variances, vectors = np.linalg.eigh((offsets @ offsets.T if few else offsets.T @ offsets) / count)
        mean = variances.sum() / width
        rank = min(MOST_AXES, min(count, width) // VALUES_AN_AXIS, np.sum(variances > 1e-6 * mean + 1e-30))
        variances, vectors = variances[::-1][:rank], vectors[:, ::-1][:, :rank].T
        directions = vectors @ offsets if few else vectors
        axes = np.rint(127 * directions / np.abs(directions).max(1, keepdims=True))
        rest = (mean * width - variances.sum()) / (width - rank)
        weights = np.maximum((rest + EVENNESS * mean) / (variances + EVENNESS * mean), LEAST_WEIGHT)
        return cls(
            centre.astype("f"),
            ((1 - weights) / (axes**2).sum(1)).astype("f"),
            axes.astype(np.int8),
            float(np.mean(logits.max(1) - logits.mean(1))),
            float(LEAST_SIMILARITY * (mean * width - variances @ (1 - weights))),
        )

    @classmethod
    def plain(cls, width: int) -> "FeatureSpace":
        return cls(np.zeros(width, "f"), np.zeros(0, "f"), np.zeros((0, width), np.int8), 0, 0)

    @classmethod
    def decode(cls, section: bytes, width: int) -> "FeatureSpace":
        """A model from before lessons has no section, and compares plain features."""
        if not section:
            return cls.plain(width)
        version, rank, lead, least_similarity, backdrop_bytes = _HEADER.unpack_from(section)
        backdrop = section[len(section) - backdrop_bytes :]
        if version == 0:
            return replace(cls.plain(width), backdrop=backdrop)
        values = np.frombuffer(section, "<f4", width + rank, _HEADER.size)
        axes = np.frombuffer(section, np.int8, rank * width, _HEADER.size + values.nbytes)
        return cls(
            values[:width], values[width:], axes.reshape(rank, width), lead, least_similarity, backdrop
        )

    def encode(self) -> bytes:
        version = _VERSION if self.centre.any() else 0  # the plain space stays apart from a measured one
        header = _HEADER.pack(version, len(self.axes), self.lead, self.least_similarity, len(self.backdrop))
        values = np.append(self.centre, self.shrinkage).astype("<f4")
        space = header + values.tobytes() + self.axes.tobytes()
        return (space.ljust(section_bytes(len(self.centre)), b"\0") if version else header) + self.backdrop

    def weighed(self, offsets: NDArray[np.float64]) -> NDArray[np.float64]:
        """For features less the centre: their product with others' is the similarity."""
        axes = self.axes.astype(np.float64)
        return offsets - (offsets @ axes.T * self.shrinkage) @ axes

    def lead_among(self, classes: int) -> float:
        """At least what training aims at, for a head that was never trained or whose lead is not known."""
        return max(self.lead, math.log(LESSON.USUAL_ODDS * classes + 1))


def section_bytes(width: int) -> int:
    """What a model's file needs for its feature space, however few axes were measured."""
    rank = min(MOST_AXES, width // VALUES_AN_AXIS)
    return _HEADER.size + 4 * (width + rank) + rank * width
