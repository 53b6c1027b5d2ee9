"""A network run on a whole batch of images at once, so that a layer can use the batch's statistics."""

from collections.abc import Callable, Mapping

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.graphs.engines import import_engine
from bitfleet.graphs.graph import Tensor
from bitfleet.graphs.replay import add_network
from bitfleet.graphs.session import open_session
from bitfleet.model.network import Floats
from bitfleet.ordinary.int8_network import Grid
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.work import most_live_values

_MOST_VALUES, _MOST_IMAGES = 2**26, 64  # in a batch


def batch_size(network: Network) -> int:
    return min(max(_MOST_VALUES // most_live_values(network), 2), _MOST_IMAGES)


class BatchGraph:
    """Later layers read `visit(self, number, x)` in place of each tensor, rounded if it is in `grids`."""

    def __init__(
        self,
        network: Network,
        visit: Callable[["BatchGraph", int, Tensor], Tensor],
        grids: Mapping[int, Grid] | None = None,
    ) -> None:
        import_engine("onnx")
        from bitfleet.graphs.onnx_layers import OnnxLayers

        self.graph = OnnxLayers()
        self._reported: list[int] = []
        image = self.graph.channels_first_input("image", network.input_shape, batch="images")
        add_network(
            self.graph,
            network,
            image,
            range(1, len(network.shapes)),
            lambda at, x: visit(self, at + 1, x),
            grids,
        )
        self._session = open_session(self.graph.serialise({}))

    def reduce(self, kind: str, x: Tensor) -> Tensor:
        """Each channel's Mean, Min or Max, over pixels and then over images."""
        shape = 1, 1, 1, x.channels
        by_image = self.graph.apply(f"Reduce{kind}", shape, x, axes=(2, 3))
        return self.graph.apply(f"Reduce{kind}", shape, by_image, axes=(0,))

    def mean_and_deviation(self, x: Tensor) -> tuple[Tensor, Tensor]:
        centred = x - (mean := self.reduce("Mean", x))
        return mean, self.graph.sqrt(self.reduce("Mean", centred * centred))

    def report(self, number: int, *rows: Tensor) -> None:
        self._reported.append(number)
        self.graph.vector_output(f"tensor{number}", self.graph.concatenate(rows))

    def run(self, images: np.ndarray, rows: int) -> dict[int, Floats]:
        """What was reported of each tensor, as [rows, channels]. `images` are uint8."""
        outputs = self._session.run(None, {"image": images.transpose(0, 3, 1, 2) / np.float32(255)})
        if not all(np.isfinite(output).all() for output in outputs):
            raise BitfleetError("the network overflows on some images, so it cannot be quantised")
        return {n: output.reshape(rows, -1) for n, output in zip(self._reported, outputs, strict=True)}
