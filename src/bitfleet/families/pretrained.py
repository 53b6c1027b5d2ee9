"""The pretrained networks of a supernet, at each of their input sizes."""

from dataclasses import replace
from functools import lru_cache

from bitfleet.model.supernet import Pretrained, Supernet
from bitfleet.ordinary.int8_network import lacking
from bitfleet.ordinary.model import OrdinaryArchitecture
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.taps import choose_taps

MOST_REMEMBERED = 8
FLOAT = "-float"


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
    """In int8 where the C library can run it, and in float, which is then marked in the name."""
    listed = []
    for size in sorted(pretrained.sizes):
        network, name = network_at(pretrained, size), _name(pretrained)
        taps = choose_taps(network)
        if lacking(network):
            listed.append(OrdinaryArchitecture.of(name, network, taps))
        else:
            listed.append(OrdinaryArchitecture.of(name + FLOAT, network, taps))
            listed.append(OrdinaryArchitecture.of(name, network, taps, int8=True))
    return tuple(listed)


def holder_of(supernet: Supernet, architecture: OrdinaryArchitecture) -> Pretrained | None:
    """The network that a model of this architecture was taken from, in either precision."""
    for pretrained in supernet.pretrained:
        is_its_size = architecture.input_shape in [(size, size, 3) for size in pretrained.sizes]
        if is_its_size and architecture.name.removesuffix(FLOAT) == _name(pretrained):
            return pretrained
    return None


def _name(pretrained: Pretrained) -> str:
    """timm's, without the hub's prefix and the weights' tag."""
    name = pretrained.name.replace("\\", "/").rstrip("/").rpartition("/")[2].partition(".")[0]
    return name + "-slim" if pretrained.is_slim else name


def graph_of_any_size(network: Network) -> bytes:
    """The network as `Pretrained.onnx` holds it."""
    from bitfleet.graphs.onnx_layers import OnnxLayers
    from bitfleet.graphs.replay import add_network

    graph = OnnxLayers()
    image = graph.channels_first_input("image", network.input_shape)
    graph.vector_output("logits", add_network(graph, network, image))
    return graph.serialise({})
