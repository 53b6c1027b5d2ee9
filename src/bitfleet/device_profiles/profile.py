"""The figures that describe one kind of device, and where each came from."""

from typing import Literal, Self, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from bitfleet.config.units import (
    SIZE,
    Bytes,
    BytesPerSecond,
    Count,
    Fraction,
    Hertz,
    MacsPerSecond,
    Milliseconds,
    Percentage,
    Watts,
)
from bitfleet.config.yaml_input import InputModel, KeyProblem, match_choice
from bitfleet.device_profiles.budget import Budget
from bitfleet.device_profiles.int8_rates import Int8Rates
from bitfleet.device_profiles.ordinary_rates import OrdinaryRates
from bitfleet.errors import not_one_of

Origin = Literal["measured", "published", "estimated"]
ORIGINS: tuple[Origin, ...] = get_args(Origin)  # from the most trustworthy to the least
Kernels = Literal["scalar", "neon", "avx2", "avx512", "simd128"]


class Cpu(InputModel):
    """For the reader only: predictions use the rates and costs."""

    model: str = ""
    cores: Count | None = Field(default=None, gt=0)
    clock_hz: Hertz | None = Field(default=None, validation_alias="clock", gt=0)
    features: tuple[str, ...] = ()
    governor: str | None = None
    temperature_celsius: float | None = None


class Rates(InputModel):
    """Multiply-accumulates a second on one thread, by kind of kernel."""

    binary_macs: MacsPerSecond = Field(validation_alias="binary", ge=1)
    """Binary convolutions."""
    float_macs: MacsPerSecond = Field(validation_alias="float", ge=1)
    """The float stem."""
    backward_macs: MacsPerSecond | None = Field(default=None, validation_alias="backward", ge=1)
    """Float gradients through binary weights. By default the float rate."""


class Costs(InputModel):
    """The time of each other unit of work. One that is left out follows from the float rate."""

    frame: Milliseconds | None = None
    """Once for each forward pass."""
    input_value: Milliseconds | None = None
    """Normalising one value of the image."""
    stem_value: Milliseconds | None = None
    """One output of the stem."""
    layer: Milliseconds | None = None
    """Once for each binary block."""
    packed_value: Milliseconds | None = None
    """Norm, sign and packing of one input of a block."""
    output_value: Milliseconds | None = None
    """Norm, shortcut and PReLU of one output of a block."""
    weight: Milliseconds | None = None
    """Fetching one binary weight, which scalar kernels do for each tile. By default from the bandwidth."""
    table_value: Milliseconds | None = None
    """Entering one input of a window into the scalar kernels' look-up tables."""
    narrow_mac: Milliseconds | None = None
    """Extra for a binary MAC whose channel is left over from tiles of 64. By default none."""
    unpaired_mac: Milliseconds | None = None
    """Extra for one in the last row of a map whose pixels do not pair up. By default none."""
    head_mac: Milliseconds | None = None
    """One multiply-accumulate of the classifier."""
    observed_value: Milliseconds | None = None
    """Adding one value to a norm's statistics."""
    adapted_channel: Milliseconds | None = None
    """Updating one channel's statistics, scale and shift under ema-norm."""
    mapped_channel: Milliseconds | None = None
    """The same under prior-norm."""
    backward_value: Milliseconds | None = None
    """The gradient through one input or output of a block."""
    backward_weight: Milliseconds | None = None
    """Fetching one binary weight for the backward pass."""
    backward_idle_mac: Milliseconds | None = None
    """A backward MAC for a pixel that only fills up a tile of 16. By default none."""
    logit: Milliseconds | None = None
    """The loss and its gradient for one logit in an update of the adapter."""
    trained_parameter: Milliseconds | None = None
    """The optimiser's step for one parameter."""
    augmented_value: Milliseconds | None = None
    """One value of an augmented view of a frame."""


class Power(InputModel):
    """What the whole board draws."""

    active_watts: Watts = Field(validation_alias="active", gt=0)
    idle_watts: Watts | None = Field(default=None, validation_alias="idle")

    @model_validator(mode="after")
    def _idle_is_lower(self) -> Self:
        if (self.idle_watts or 0) > self.active_watts:
            raise KeyProblem(["idle"], "is more than the active power")
        return self


class Provenance(InputModel):
    """Where some figures came from. A figure that no entry covers counts as estimated."""

    figures: tuple[str, ...] = Field(min_length=1)
    """Keys such as ram or rates.binary. A section's key covers all of it."""
    origin: Origin
    source: str = Field(min_length=1)


class Measurement(InputModel):
    """How well `bitfleet profile` did. Predictions do not use it."""

    date: str
    spread: Percentage
    """How far the slowest tenth of a subnet's timings lay above their median, typically."""
    checked_subnets: Count
    """Subnets that were timed but not fitted on."""
    within_10_percent: Fraction
    median_error: Percentage
    worst_error: Percentage


class DeviceProfile(InputModel):
    """One kind of device, running bitfleet's runtime on one thread."""

    version: Literal[1] = 1
    name: str = Field(default="", max_length=100)
    """By default the file's name."""
    description: str = Field(default="", max_length=1000)
    kernels: Kernels
    """The runtime's kernel set. With scalar, weights stay in flash and take no RAM."""
    cpu: Cpu = Cpu()
    ram_bytes: Bytes = Field(validation_alias="ram", gt=0)
    flash_bytes: Bytes = Field(validation_alias="flash", gt=0)
    """Flash, or free storage."""
    bandwidth: BytesPerSecond | None = Field(default=None, ge=1)
    """Of copying a block that is too large for the caches."""
    flash_bandwidth: BytesPerSecond | None = Field(default=None, ge=1)
    """Of reading the model from flash, with scalar kernels. By default flash is as fast as RAM."""
    budget: Budget = Field(default=Budget(), validate_default=True)
    """What one model may use. RAM and flash default to all that there is."""
    rates: Rates
    costs: Costs = Costs()
    int8: Int8Rates | None = None
    """How fast int8 networks run here. By default this follows from the float rate."""
    ordinary: OrdinaryRates | None = None
    """How fast float networks run here, in ONNX Runtime."""
    power: Power | None = None
    measurement: Measurement | None = None
    provenance: tuple[Provenance, ...] = ()

    @field_validator("budget")
    @classmethod
    def _within_the_hardware(cls, budget: Budget, info: ValidationInfo) -> Budget:
        hardware = Budget(ram_bytes=info.data.get("ram_bytes"), flash_bytes=info.data.get("flash_bytes"))
        for name, size in hardware.limits().items():
            if (wanted := budget.limits().get(name, 0)) > size:
                problem = f"{wanted:,} bytes is more than the device's {size:,} ({SIZE.format(size)})"
                raise KeyProblem([name.removesuffix("_bytes")], problem)
        return budget.tightened(hardware)

    @model_validator(mode="after")
    def _provenance_names_figures(self) -> Self:
        covered = set()
        for index, entry in enumerate(self.provenance):
            for typed in entry.figures:
                path = ("provenance", index, "figures")
                if (figure := match_choice(typed, _FIGURES)) is None:
                    raise KeyProblem(path, not_one_of(typed, _FIGURES, "figure"))
                if figure in covered:
                    raise KeyProblem(path, f"'{figure}' already has an origin; keep one of them")
                covered.add(figure)
        return self

    def provenance_of(self, figure: str) -> Provenance:
        """The entry for a key such as ``ram`` or ``rates.binary``."""
        for key in (figure, figure.partition(".")[0]):
            for entry in self.provenance:
                if match_choice(key, entry.figures):
                    return entry
        return Provenance(figures=(figure,), origin="estimated", source="The profile gives no source.")

    @property
    def latency_origin(self) -> Origin:
        """The weakest origin among the figures that a latency rests on. Show it beside every latency."""
        figures = _section("rates", Rates) + _section("costs", Costs)
        figures += ["flash_bandwidth"] if self.flash_bandwidth else []
        return self._weakest(figures) if self.prices_every_unit else "estimated"

    @property
    def prices_every_unit(self) -> bool:
        missing = {unit for unit, time in [*self.rates, *self.costs] if time is None}
        return missing <= (set() if self.kernels == "scalar" else {"table_value"})

    @property
    def power_origin(self) -> Origin | None:
        if self.power is None:
            return None
        return self._weakest(["power.active", *["power.idle"] * (self.power.idle_watts is not None)])

    def _weakest(self, figures: list[str]) -> Origin:
        return max((self.provenance_of(figure).origin for figure in figures), key=ORIGINS.index)


def _section(key: str, model: type[InputModel]) -> list[str]:
    return [f"{key}.{inner}" for inner in model.field_names()]


_FIGURES = [
    *("cpu", "ram", "flash", "bandwidth", "flash_bandwidth", "budget", "rates", "costs", "power"),
    *("int8", "ordinary"),
    *_section("rates", Rates),
    *_section("costs", Costs),
    *_section("power", Power),
]
