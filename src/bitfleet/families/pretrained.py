"""The pretrained networks of a supernet, at each of their input sizes."""

from dataclasses import replace
from functools import lru_cache

from bitfleet.errors import BitfleetError
from bitfleet.model.supernet import Pretrained, Supernet
from bitfleet.ordinary.model import OrdinaryArchitecture
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.taps import choose_taps

MOST_REMEMBERED = 8


def network_at(pretrained: Pretrained, size: int) -> Network:
    return replace(_largest(pretrained), input_shape=(size, size, 3))


@lru_cache(MOST_REMEMBERED)
def _largest(pretrained: Pretrained) -> Network:
    from bitfleet.graphs.engines import import_engine

    import_engine("onnx")
    from bitfleet.graphs.reading import load_onnx, translate

    side = max(pretrained.sizes)
    return translate(load_onnx(pretrained.onnx), (side, side)).network


@lru_cache(MOST_REMEMBERED)
def architectures(pretrained: Pretrained) -> tuple[OrdinaryArchitecture, ...]:
    """The smallest first. Their name is timm's, without the hub's prefix and the weights' tag."""
    name = pretrained.name.replace("\\", "/").rstrip("/").rpartition("/")[2].partition(".")[0]
    name += "-slim" if pretrained.is_slim else ""
    networks = (network_at(pretrained, size) for size in sorted(pretrained.sizes))
    return tuple(OrdinaryArchitecture.of(name, network, choose_taps(network)) for network in networks)


def holder_of(supernet: Supernet, architecture: OrdinaryArchitecture) -> Pretrained:
    for pretrained in supernet.pretrained:
        if architecture in architectures(pretrained):
            return pretrained
    raise BitfleetError(f"this supernet does not hold {architecture}")


def graph_of_any_size(network: Network) -> bytes:
    """The network as `Pretrained.onnx` holds it."""
    from bitfleet.graphs.onnx_layers import OnnxLayers
    from bitfleet.graphs.replay import add_network

    graph = OnnxLayers()
    image = graph.channels_first_input("image", network.input_shape)
    graph.vector_output("logits", add_network(graph, network, image))
    return graph.serialise({})
