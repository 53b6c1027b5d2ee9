"""What an evaluation shows its methods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bitfleet.data import CORRUPTIONS, IDLE_KINDS, ORDERS, Scene
from bitfleet.data.corruptions import corruption_name
from bitfleet.errors import BitfleetError, unknown_name

SPLITS = ("test", "held-out")
MAX_FRAMES = 10**9


@dataclass(frozen=True)
class Protocol:
    """How the stream is made. The defaults are the papers' continual setting, a frame at a time."""

    corruptions: Sequence[str] = CORRUPTIONS
    severity: float = 5
    images: int | None = None  # of known objects, for each corruption; all of the split by default
    order: str = "shuffled"
    run_length: int | None = None
    split: str = "test"
    reset: bool = False  # before each corruption
    seed: int = 0
    ccc_frames: int | None = None  # a CCC-style stream of this length, in place of the sequence
    ccc_accuracy: float | None = None
    ccc_speed: int = 1000  # frames between changes
    idle: float = 0  # the share of frames that show nothing
    idle_kinds: Sequence[str] = IDLE_KINDS
    visit: int | None = None  # frames for which objects stay between idle ones
    unknown: float = 0  # the share of frames that show an object of no known class
    unknown_data: str | None = None  # where such objects come from; drawn shapes by default
    teach: int = 0  # lessons a class, for a second row of each method

    def __post_init__(self) -> None:
        object.__setattr__(self, "corruptions", tuple(dict.fromkeys(map(corruption_name, self.corruptions))))
        if self.order not in ORDERS:
            raise unknown_name("order", self.order, ORDERS)
        if self.split not in SPLITS:
            raise unknown_name("split", self.split, SPLITS)
        if not self.corruptions or not 0 < self.severity <= 5:
            raise BitfleetError(
                "give at least one corruption (clean is one), and a severity above 0, up to 5"
            )
        if any(
            count is not None and not 1 <= count <= MAX_FRAMES for count in (self.images, self.ccc_frames)
        ):
            raise BitfleetError(f"a number of images or frames is between 1 and {MAX_FRAMES:,}")
        if self.teach < 0:
            raise BitfleetError("--teach is a number of lessons for each class")
        if self.reset and (self.order == "mixed" or self.ccc_frames):
            raise BitfleetError(
                "a mixed or CCC-style stream has no boundaries between corruptions to reset at"
            )
        if self.ccc_frames and self.order == "mixed":
            raise BitfleetError("a CCC-style stream changes gradually, so its order cannot be mixed")
        scene = self.scene()
        if (self.unknown_data and not self.unknown) or (self.visit and scene.object_share == 1):
            raise BitfleetError(
                "unknown data needs a share of --unknown frames, and a visit one of --idle frames"
            )

    def scene(self, unknown_images: np.ndarray | None = None) -> Scene:
        return Scene(self.idle, self.idle_kinds, self.visit, self.unknown, unknown_images)
