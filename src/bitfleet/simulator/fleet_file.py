"""What a fleet file may say. The docstrings of the fields become help in an editor."""

import unicodedata
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from bitfleet.config.units import Count, Fraction, Seconds
from bitfleet.config.yaml_input import InputModel, KeyProblem, match_choice
from bitfleet.device_profiles import Budget
from bitfleet.errors import quoted
from bitfleet.method_reference import DEFAULT_METHOD, METHODS
from bitfleet.search import SearchSettings
from bitfleet.simulator.stream_settings import MAX_SECONDS, StreamSettings

MAX_DEVICES = 100_000
MAX_GROUPS = 1000
MAX_SEED = 2**32 - 1
MAX_LESSONS = 1000  # of one device
AUTO = "auto"
CLONED, PAPER = "cloned", "paper"
PAPERS_METHOD = "lora"

if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[AUTO, *METHODS]


class GroupBudget(Budget):
    """Tightens the profile's limits, and may ask for an accuracy."""

    accuracy: Fraction | None = None
    """The least that each device must reach over its stream, such as 80%."""
    recall: Fraction | dict[str, Fraction] | None = None
    """The least share of a class's frames that the group must get right: {defect: 95%}, or 80% for all."""

    def limits(self) -> dict[str, float]:
        return {name: limit for name, limit in super().limits().items() if name in Budget.model_fields}


class Throttling(InputModel):
    """The device runs at full speed for `after`, then slowly for `for`, over and over."""

    slowdown: float = Field(ge=1, le=1000)
    """How many times as long a frame takes, such as 1.5."""
    cool_seconds: Seconds = Field(default=0, validation_alias="after", le=MAX_SECONDS)
    hot_seconds: Seconds = Field(default=MAX_SECONDS, validation_alias="for", ge=0.001, le=MAX_SECONDS)
    """By default it never cools down."""


class Reboots(InputModel):
    """Each device reboots at this interval, starting at a moment of its own."""

    every_seconds: Seconds = Field(validation_alias="every", ge=0.001, le=MAX_SECONDS)
    downtime_seconds: Seconds = Field(default=0, validation_alias="downtime")
    """Frames that arrive meanwhile are lost."""
    state: Literal["saved", "lost"] = "lost"
    """Whether what the device had learned survives."""

    @model_validator(mode="after")
    def _comes_up_again(self) -> Self:
        if self.downtime_seconds >= self.every_seconds:
            raise KeyProblem(["downtime"], "must be shorter than 'every'")
        return self


class Faults(InputModel):
    speed_spread: Fraction = Field(default=0, le=0.9)
    """A unit takes up to this much more or less time than its profile says, such as 10%."""
    throttling: Throttling | None = None
    reboots: Reboots | None = None
    offline: Fraction = 0
    """The chance that a device misses a reflux round: it neither teaches nor gets the new model."""

    @property
    def worst_slowdown(self) -> float:
        return (1 + self.speed_spread) * (self.throttling.slowdown if self.throttling else 1)


class GroupSettings(InputModel):
    """Devices of one kind with one job. They share a model, and each sees its own frames."""

    model_config = ConfigDict(
        json_schema_extra={"patternProperties": {"^x-": {}, r"^(budget|stream|faults)\.": {}}}
    )

    name: str = Field(min_length=1, max_length=100)
    profile: str = Field(min_length=1)
    """A name from `bitfleet devices`, or a profile file."""
    count: Count = Field(default=1, ge=1, le=MAX_DEVICES)
    budget: GroupBudget = GroupBudget()
    method: Method = DEFAULT_METHOD
    """auto picks the best one that fits, on held-out images."""
    teach: Count = Field(default=0, le=MAX_LESSONS)
    """Labelled frames of each class that every device is taught first. They are never scored."""
    queue: Count = Field(default=2, le=10_000)
    """How many frames may wait while the device is busy. Further ones are dropped."""
    stream: StreamSettings = StreamSettings()
    faults: Faults = Faults()

    @model_validator(mode="before")
    @classmethod
    def _follow_dotted_keys(cls, typed: Any) -> Any:
        """`stream.fps: 90`, as a remedy is shown, takes the place of the `fps` inside `stream`."""
        if not isinstance(typed, dict):
            return typed
        nested = {key: value for key, value in typed.items() if "." not in key}
        for key, value in typed.items():
            if "." in key:
                nested = _with_key(nested, key.split("."), value)
        return nested

    @field_validator("name")
    @classmethod
    def _is_plain_text(cls, name: str) -> str:
        if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
            raise ValueError(f"{quoted(name)} must be one line of visible text")
        return unicodedata.normalize("NFC", name.strip())


def _with_key(parent: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    members = parent if isinstance(parent, dict) else {}
    key = match_choice(path[0], members) or path[0]
    return members | {key: _with_key(members.get(key), path[1:], value)}


class SearchOptions(InputModel):
    """The tree search. A candidate's reward is alpha * accuracy - beta * its largest share of a budget."""

    simulations: Count = Field(default=SearchSettings.simulations, ge=1, le=100_000)
    """T: how many candidates are drawn."""
    runs: Count = Field(default=SearchSettings.runs, ge=1, le=1000)
    """K: how many batches of held-out images score each."""
    alpha: float = Field(default=SearchSettings.alpha, ge=0)
    beta: float = Field(default=SearchSettings.beta, ge=0)
    finalists: Count = Field(default=SearchSettings.finalists, ge=1, le=1000)
    """How many of the best are scored again on all held-out images."""


class RefluxOptions(InputModel):
    """For `simulate --rounds`."""

    form: Literal["cloned", "paper"] = "cloned"
    """cloned trains under the conditions that reports show; paper distils the adapters of lora groups."""
    steps: Count = Field(default=200, ge=1, le=1_000_000)
    """Training steps for each group."""
    teachers: Count = Field(default=8, ge=1, le=100)
    """How many of each group's online devices report in a round."""
    students: Count = Field(default=5, ge=1, le=100)
    """In the paper's form, M: how many of the search's most visited paths are trained too."""


class FleetFile(InputModel):
    """A fleet for `simulate`. Paths are relative to this file."""

    version: Literal[1] = 1
    supernet: str = Field(min_length=1)
    """A bundled name (fashion-mnist, cifar10) or a file from `bitfleet train`."""
    data: str | None = Field(default=None, min_length=1)
    """A known name or a folder. By default what the supernet was trained on."""
    seed: Count = Field(default=0, le=MAX_SEED)
    search: SearchOptions = SearchOptions()
    reflux: RefluxOptions = RefluxOptions()
    groups: tuple[GroupSettings, ...] = Field(min_length=1, max_length=MAX_GROUPS)

    @model_validator(mode="after")
    def _groups_add_up(self) -> Self:
        if self.reflux.form == PAPER and not any(group.method == PAPERS_METHOD for group in self.groups):
            raise KeyProblem(["reflux", "form"], f"needs a group with 'method: {PAPERS_METHOD}' to teach")
        names, devices = set(), 0
        for index, group in enumerate(self.groups):
            name = group.name.casefold()
            if name in names:
                raise KeyProblem(["groups", index, "name"], f"another group is called {quoted(group.name)}")
            names.add(name)
            devices += group.count
            if devices > MAX_DEVICES:
                problem = f"brings the fleet to {devices:,} devices, over the limit of {MAX_DEVICES:,}"
                raise KeyProblem(["groups", index, "count"], problem)
        return self
