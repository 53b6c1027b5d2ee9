"""The pretrained network of a supernet, at each of its input sizes."""

from functools import lru_cache

from bitfleet.model.supernet import Pretrained
from bitfleet.ordinary.model import OrdinaryArchitecture
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.taps import choose_taps


def network_at(pretrained: Pretrained, size: int) -> Network:
    from bitfleet.graphs.engines import import_engine

    import_engine("onnx")
    from bitfleet.graphs.reading import load_onnx, translate

    return translate(load_onnx(pretrained.onnx), (size, size)).network


@lru_cache(maxsize=2)
def architectures(pretrained: Pretrained) -> tuple[OrdinaryArchitecture, ...]:
    """The smallest first. Their name is timm's, without the hub's prefix and the weights' tag."""
    name = pretrained.name.replace("\\", "/").rstrip("/").rpartition("/")[2].partition(".")[0]
    networks = (network_at(pretrained, size) for size in sorted(pretrained.sizes))
    return tuple(OrdinaryArchitecture.of(name, network, choose_taps(network)) for network in networks)


def graph_of_any_size(network: Network) -> bytes:
    """The network as `Pretrained.onnx` holds it."""
    from bitfleet.graphs.onnx_layers import OnnxLayers
    from bitfleet.graphs.replay import add_network

    graph = OnnxLayers()
    image = graph.channels_first_input("image", network.input_shape)
    graph.vector_output("logits", add_network(graph, network, image))
    return graph.serialise({})
