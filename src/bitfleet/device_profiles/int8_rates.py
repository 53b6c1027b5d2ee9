"""How fast a device runs int8 networks in the C library, on one thread."""

from pydantic import Field

from bitfleet.config.units import MacsPerSecond, Milliseconds
from bitfleet.config.yaml_input import InputModel


class Int8Rates(InputModel):
    """One rate, and the time of each other unit of work. A time that is left out follows from the rate."""

    dense_macs: MacsPerSecond = Field(validation_alias="dense", ge=1)
    """Multiply-accumulates a second in convolutions across all channels."""
    stem_mac: Milliseconds | None = None
    """One multiply-accumulate of a convolution that reads the image."""
    depthwise_mac: Milliseconds | None = None
    """One of a depthwise convolution."""
    depthwise_value: Milliseconds | None = None
    """Extra for one output of a depthwise convolution."""
    output_value: Milliseconds | None = None
    """Scaling and rounding one output of any layer."""
    swish_value: Milliseconds | None = None
    """Extra for one with hard swish."""
    other_value: Milliseconds | None = None
    """One input of a layer that is not a convolution, such as a mean or a product."""
    weight: Milliseconds | None = None
    """Fetching one weight."""
    layer: Milliseconds | None = None
    """Once for each layer, with the shortcut and the activation that follow it."""
    adapted_channel: Milliseconds | None = None
    """Updating the statistics of one channel of a tensor that adapts."""
