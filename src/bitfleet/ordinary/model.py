"""An ordinary network that is ready to run, and the outline of it that costs depend on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bitfleet.method_reference.tables import RuleTables
from bitfleet.model import Shape
from bitfleet.ordinary.head import has_dense_head
from bitfleet.ordinary.int8_file import Outline, outline_of
from bitfleet.ordinary.int8_network import Int8Network, with_image_centred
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
    int8: Outline | None = field(default=None, repr=False)  # None: it is float, and ONNX Runtime runs it

    @classmethod
    def of(
        cls, name: str, network: Network, taps: tuple[int, ...], *, int8: bool = False
    ) -> "OrdinaryArchitecture":
        """With `int8`, that of the network once it is quantised, which it need not be yet."""
        arrays = (
            array
            for layer in network.layers
            if layer.kind != "hard_swish"
            for array in (layer.weights, layer.bias)
        )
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
            outline_of(with_image_centred(network), taps) if int8 else None,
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
    int8: Int8Network | None = None  # None: it is float, and ONNX Runtime runs it

    def __post_init__(self) -> None:
        if self.int8 and self.int8.network is not self.network:
            if self.int8.network.layers[:-1] != self.network.layers[:-1]:
                raise ValueError("only the head of an int8 model can change, unless it is quantised again")
            object.__setattr__(self, "int8", replace(self.int8, network=self.network))

    @cached_property
    def architecture(self) -> OrdinaryArchitecture:
        return OrdinaryArchitecture.of(self.name, self.network, self.taps, int8=self.int8 is not None)
