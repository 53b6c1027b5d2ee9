"""Networks with random weights, for timing and for tests."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.feature_space import FeatureSpace
from bitfleet.method_reference.tables import Recogniser
from bitfleet.model.architecture import Architecture
from bitfleet.model.network import Floats, Model, Norm, initial_adapter
from bitfleet.model.space import SearchSpace
from bitfleet.model.supernet import Supernet, tensor_shapes


def _labels(classes: int) -> tuple[str, ...]:
    return tuple(f"class {index}" for index in range(classes))


def _draw(rng: np.random.Generator, kind: str, shape: int | tuple[int, ...]) -> Floats:
    mean, deviation = {"gamma": (1, 0.2), "slope": (0.25, 0.1), "weights": (0, 0.15)}.get(kind, (0, 0.2))
    return rng.normal(mean, deviation, shape).astype(np.float32)


def random_supernet(space: SearchSpace, seed: int = 0) -> Supernet:
    rng = np.random.default_rng(seed)
    tensors: dict[str, NDArray[Any]] = {
        name: rng.integers(-128, 128, shape, np.int8)
        if name.endswith("_latent")
        else _draw(rng, name.rpartition("_")[2], shape)
        for name, shape in tensor_shapes(space).items()
    }
    return Supernet(space, _labels(space.classes), tensors)


def random_model(architecture: Architecture, seed: int = 0) -> Model:
    """A model that runs as it is: its statistics are plausible, though not measured."""
    rng = np.random.default_rng(seed)
    norms, features = [], architecture.feature_width
    for index, (_, _, width) in enumerate(architecture.norm_shapes):
        follows_convolution = index > 0 and index % 2 == 0
        scale = architecture.layers[index // 2 - 1].weight_count / width if follows_convolution else 1.0
        mean = _draw(rng, "mean", width) * np.float32(scale**0.5)
        variance = rng.uniform(0.7 * scale, 1.4 * scale, width).astype(np.float32)
        tables = []
        if index % 2 == 0 and index < architecture.prior_norm_count:
            class_mean = mean + _draw(rng, "mean", (architecture.classes, width)) * np.sqrt(variance)
            tables = [class_mean, class_mean**2 + variance, variance / np.float32(10)]
        norms.append(Norm(_draw(rng, "gamma", width), _draw(rng, "beta", width), mean, variance, *tables))
    return Model(
        architecture,
        _labels(architecture.classes),
        _draw(rng, "weights", architecture.stem_weight_shape),
        tuple(rng.choice(np.array([-1, 1], np.int8), layer.weight_shape) for layer in architecture.layers),
        tuple(_draw(rng, "slope", block.width) for block in architecture.blocks),
        tuple(norms),
        _draw(rng, "weights", (architecture.classes, architecture.feature_width)),
        _draw(rng, "bias", architecture.classes),
        initial_adapter(architecture),
        recogniser=_random_recogniser(architecture, rng),
        lessons=replace(FeatureSpace.plain(features), centre=_draw(rng, "centre", features)).encode(),
    )


def _random_recogniser(architecture: Architecture, rng: np.random.Generator) -> Recogniser:
    """It recognises every frame, so that every method does all its work."""
    channels = sum(shape[2] for shape in architecture.norm_shapes[: architecture.prior_norm_count : 2])
    return Recogniser(
        signature_axes=_draw(rng, "axes", (RULE.SIGNATURE, 2 * architecture.stem.width)),
        signature_offset=_draw(rng, "offset", RULE.SIGNATURE),
        presence_weights=np.zeros(channels, np.float32),
        class_shares=np.full(architecture.classes, 1 / architecture.classes, np.float32),
        presence_bias=4.0,
        least_lead=0,
        sure_margin=0,
        one_class_variety=0.25,
        all_classes_variety=0.5,
    )
