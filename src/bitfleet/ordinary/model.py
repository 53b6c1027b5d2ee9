"""An ordinary network that is ready to run, and the outline of it that costs depend on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bitfleet.method_reference.tables import RuleTables
from bitfleet.model import Shape
from bitfleet.ordinary.head import has_dense_head
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.work import forward_work, macs_of, most_live_values

if TYPE_CHECKING:
    from bitfleet.data.dataset import Fit


@dataclass(frozen=True)
class OrdinaryArchitecture:
    """A network at one input size, without its weights."""

    name: str
    input_shape: Shape
    classes: int
    parameters: int
    macs: int
    work: tuple[tuple[str, int], ...]  # each unit of work in a forward pass, and its count
    most_live_values: int
    tap_shapes: tuple[Shape, ...]  # of the tensors that adapt
    features: int  # the head's inputs

    @classmethod
    def of(cls, name: str, network: Network, taps: tuple[int, ...]) -> "OrdinaryArchitecture":
        arrays = (array for layer in network.layers for array in (layer.weights, layer.bias))
        return cls(
            name,
            network.input_shape,
            network.classes,
            sum(array.size for array in arrays if array is not None),
            sum(macs_of(network, number) for number in network.convolutions()),
            tuple(forward_work(network).items()),
            most_live_values(network),
            tuple(network.shapes[tap] for tap in taps),
            network.shapes[-1 - has_dense_head(network)][2],
        )

    @property
    def flops(self) -> int:
        return 2 * self.macs

    def __str__(self) -> str:
        height, width, _ = self.input_shape
        return f"{self.name}@{height}" if height == width else f"{self.name}@{height}x{width}"


@dataclass(frozen=True, eq=False)
class OrdinaryModel:
    name: str
    network: Network
    labels: tuple[str, ...]
    taps: tuple[int, ...]  # the numbers of the tensors that adapt
    tables: RuleTables
    metadata: dict[str, Any] = field(default_factory=dict)  # JSON values
    fit: "Fit" = "crop"
    lessons: bytes = b""

    @cached_property
    def architecture(self) -> OrdinaryArchitecture:
        return OrdinaryArchitecture.of(self.name, self.network, self.taps)
