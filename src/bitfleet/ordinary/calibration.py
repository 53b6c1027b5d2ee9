"""Measuring, on source images, what a network needs in order to adapt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bitfleet.errors import BitfleetError
from bitfleet.exporter.self_check import as_input
from bitfleet.graphs.graph import Tensor
from bitfleet.graphs.replay import add_network, new_graph, sampled
from bitfleet.graphs.session import open_session
from bitfleet.method_reference.calibration import Measure, Measured, calibrate_rule
from bitfleet.method_reference.synthetic import Images
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.network import Network
from bitfleet.ordinary.taps import choose_taps
from bitfleet.runtime.runtime import as_frames


def calibrated_model(
    name: str, network: Network, class_names: Sequence[str], images: ArrayLike, labels: ArrayLike
) -> OrdinaryModel:
    """`images` are uint8 [N, H, W, C], and `labels` their classes by number."""
    frames, labels = as_frames(images, network.input_shape, batch=True), np.asarray(labels)
    if labels.size == 0 or labels.shape != frames.shape[:1]:
        raise BitfleetError("calibration needs at least one image, and one label for each")
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= network.classes:
        raise BitfleetError(f"labels must be whole numbers from 0 to {network.classes - 1}")
    taps = choose_taps(network)
    widths = [network.shapes[tap][2] for tap in taps]
    tables = calibrate_rule(
        measuring(network, taps), widths, frames.reshape(-1, *network.input_shape), labels
    )
    # Rounded as the file will keep them, so that a model gives the same logits before and after saving.
    numbers: dict[str, Any] = {
        key: float(np.float32(each)) for key, each in vars(tables.recogniser).items() if np.ndim(each) == 0
    }
    tables = replace(tables, recogniser=replace(tables.recogniser, **numbers))
    return OrdinaryModel(name, network, tuple(class_names), taps, tables)


def measuring(network: Network, taps: Sequence[int]) -> Measure:
    """What the unadapted network makes of images: the moments of the tensors `taps`, and the logits."""
    graph, moments = new_graph("onnx"), []

    def visit(_: int, x: Tensor) -> Tensor:
        pixels = sampled(graph, x)
        moments.append((graph.global_mean(pixels), graph.global_mean(pixels * pixels)))
        return x

    logits = add_network(graph, network, graph.image_input("image", network.input_shape), taps, visit)
    for name, parts in zip(("mean", "square"), zip(*moments, strict=True), strict=True):
        graph.vector_output(name, graph.concatenate(parts))
    graph.vector_output("logits", logits)
    session = open_session(graph.serialise({}))

    def measure(images: Images) -> Measured:
        rows = [session.run(None, {"image": as_input(image[None])}) for image in images]
        mean, square, logits = map(np.concatenate, zip(*rows, strict=True))
        if not (np.isfinite(square).all() and np.isfinite(logits).all()):
            raise BitfleetError("the network overflows on some images, so it cannot be calibrated")
        return Measured(mean, np.maximum(square - mean * mean, 0), logits)

    return measure
