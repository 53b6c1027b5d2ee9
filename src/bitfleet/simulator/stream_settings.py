"""What a fleet file may say of a group's stream."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from bitfleet.config.units import Count, Fraction, FramesPerSecond, Seconds
from bitfleet.config.yaml_input import InputModel, KeyProblem
from bitfleet.data import CLEAN, CORRUPTIONS, IDLE_KINDS, VALIDATION_CORRUPTIONS, Scene

MAX_FRAMES = 100_000_000  # of one device
MAX_SECONDS = 10 * 365 * 86400  # of virtual time, which keeps nanoseconds well inside 64 bits
MAX_UNSCORED_SHARE = 0.999
DEFAULT_FRAMES = 1000

if TYPE_CHECKING:
    Corruption = str
    CorruptionOrAll = str
    IdleKind = str
else:
    Corruption = Literal[CLEAN, *CORRUPTIONS, *VALIDATION_CORRUPTIONS]
    CorruptionOrAll = Literal["all", CLEAN, *CORRUPTIONS, *VALIDATION_CORRUPTIONS]
    IdleKind = Literal[*IDLE_KINDS]


class Period(InputModel):
    """A stretch of a schedule. Give its length with either `for` or `frames`."""

    corruption: Corruption
    severity: float | None = Field(default=None, ge=0, le=5)
    """By default the stream's."""
    seconds: Seconds | None = Field(default=None, validation_alias="for", gt=0, le=MAX_SECONDS)
    frames: Count | None = Field(default=None, ge=1, le=MAX_FRAMES)

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.seconds is None) == (self.frames is None):
            raise ValueError("give either 'for: 10 min' or 'frames: 500'")
        return self

    def length(self, fps: float) -> int:
        return self.frames or round((self.seconds or 0) * fps)


class StreamSettings(InputModel):
    """What each device sees: test images under `corruptions` or a `schedule`, or a recorded `folder`."""

    corruptions: tuple[CorruptionOrAll, ...] | None = Field(default=None, min_length=1, max_length=100)
    """They take turns, sharing the frames equally. By default all 15, or none on recorded frames."""
    severity: float = Field(default=5, ge=0, le=5)
    drift_seconds: Seconds | None = Field(default=None, validation_alias="drift", gt=0, le=MAX_SECONDS)
    """Fade from each corruption into the next, and come round again after this time."""
    schedule: tuple[Period, ...] | None = Field(default=None, min_length=1, max_length=1000)
    """Periods that repeat, such as day and night."""
    folder: str | None = Field(default=None, min_length=1)
    """A site's photos or recorded frames, in a folder, or a video file."""
    frames: Count | None = Field(default=None, ge=1, le=MAX_FRAMES)
    """For each device. By default 1000, or a whole recording."""
    fps: FramesPerSecond = Field(default=5, gt=0, le=1_000_000)
    order: Literal["shuffled", "class-runs", "still", "mixed"] | None = None
    """By default shuffled, but a `folder` keeps its own order."""
    run_length: Count | None = Field(default=None, ge=1, le=MAX_FRAMES)
    """Frames of one class (class-runs, 50 by default) or of one scene (still, 100)."""
    idle: Fraction = 0
    """The share of all frames that show an empty scene. They are not scored."""
    idle_kinds: tuple[IdleKind, ...] = Field(default=IDLE_KINDS, min_length=1, max_length=100)
    """What the empty scene looks like. The kinds take turns."""
    unknown: Fraction = 0
    """The share of all frames that show an object of no known class. They are not scored."""
    unknown_data: str | None = Field(default=None, min_length=1)
    """A folder of photos of such objects. By default they are drawn shapes."""
    visit: Count | None = Field(default=None, ge=1, le=MAX_FRAMES)
    """Frames with objects in a row, between idle ones. By default 1, or a whole still scene."""

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.schedule and (self.corruptions or self.drift_seconds):
            raise KeyProblem(["schedule"], "takes the place of 'corruptions' and 'drift'; remove them or it")
        if self.order == "mixed" and (self.schedule or self.drift_seconds):
            raise KeyProblem(
                ["order"], "mixed changes the domain every frame, so it has no schedule or drift"
            )
        if self.run_length and self.order not in ("class-runs", "still"):
            raise KeyProblem(["run_length"], "applies only to the orders class-runs and still")
        if self.drift_seconds and self.drift_seconds * self.fps < 1:
            raise KeyProblem(["drift"], f"is shorter than one frame at {self.fps:g} fps")
        for index, period in enumerate(self.schedule or ()):
            if period.length(self.fps) < 1:
                raise KeyProblem(["schedule", index, "for"], f"is shorter than one frame at {self.fps:g} fps")
        return self

    @model_validator(mode="after")
    def _scene_has_objects(self) -> Self:
        if round(self.idle + self.unknown, 6) > MAX_UNSCORED_SHARE:
            problem = (
                f"idle frames and unknown objects may take {MAX_UNSCORED_SHARE:.1%} of the frames together"
            )
            raise KeyProblem(["unknown" if self.unknown else "idle"], problem)
        if "idle_kinds" in self.model_fields_set and not self.idle:
            raise KeyProblem(["idle_kinds"], "needs a share of idle frames, such as 'idle: 80%'")
        if self.unknown_data and not self.unknown:
            raise KeyProblem(["unknown_data"], "needs a share of unknown objects, such as 'unknown: 10%'")
        if self.visit and not (self.idle or self.unknown):
            raise KeyProblem(["visit"], "applies only with 'idle' or 'unknown'")
        return self

    @property
    def played_order(self) -> str:
        return self.order or ("recorded" if self.folder else "shuffled")

    @property
    def scene(self) -> Scene:
        return Scene(self.idle, self.idle_kinds, self.visit, self.unknown)
