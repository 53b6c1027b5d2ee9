"""The shared weights of every architecture in a space, and taking one network out of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitfleet.data.dataset import Fit
from bitfleet.model.architecture import Architecture, Layer
from bitfleet.model.network import Floats, Model, Norm, initial_adapter
from bitfleet.model.space import SearchSpace, slots_of


def tensor_shapes(space: SearchSpace) -> dict[str, tuple[int, ...]]:
    """Every tensor of a supernet, sized for the largest architecture."""
    largest = space.largest()
    shapes: dict[str, tuple[int, ...]] = {"stem_weights": largest.stem_weight_shape}
    norms = {"stem": largest.stem.width, "head": largest.feature_width}
    for slot, layer in zip(slots_of(largest.blocks), largest.layers, strict=True):
        shapes |= {f"{slot}_latent": layer.weight_shape, f"{slot}_slope": (layer.block.width,)}
        norms |= {f"{slot}_in": layer.input_shape[2], f"{slot}_out": layer.block.width}
    shapes |= {f"{norm}_{part}": (width,) for norm, width in norms.items() for part in ("gamma", "beta")}
    return shapes | {"head_weights": (space.classes, largest.feature_width), "head_bias": (space.classes,)}


def norm_names(architecture: Architecture) -> list[str]:
    """The supernet's name for each of an architecture's norms."""
    inner = [f"{slot}_{side}" for slot in slots_of(architecture.blocks) for side in ("in", "out")]
    return ["stem", *inner, "head"]


def shared_slices(layer: Layer, full_kernel: int) -> list[tuple[slice, slice, slice, slice]]:
    """Where each group's weights lie in a slot: the kernel's centre, and blocks on the diagonal.

    A weight thus joins the same two channels in every architecture that uses it.
    """
    width, kernel, _, inputs = layer.weight_shape
    outputs = width // layer.block.groups
    centre = slice((full_kernel - kernel) // 2, (full_kernel + kernel) // 2)
    return [
        (
            slice(group * outputs, (group + 1) * outputs),
            centre,
            centre,
            slice(group * inputs, (group + 1) * inputs),
        )
        for group in range(layer.block.groups)
    ]


@dataclass(frozen=True, eq=False)
class Pretrained:
    """A fine-tuned ordinary network, which search may choose instead of a binary subnet."""

    name: str  # in timm
    onnx: bytes = field(repr=False)  # takes float RGB in 0..1 as [N, 3, H, W], at any height and width
    sizes: tuple[int, ...]  # the sides of the square inputs to choose from
    is_slim: bool = False  # its head reads the pooled features, without the last wide layer


@dataclass(frozen=True, eq=False)
class Supernet:
    """A `_latent` tensor is int8: its sign is the binary weight, its size says how settled that is."""

    space: SearchSpace
    labels: tuple[str, ...]
    tensors: dict[str, NDArray[Any]]
    metadata: dict[str, Any] = field(default_factory=dict)  # JSON values; "data" names the training set
    pretrained: tuple[Pretrained, ...] = ()
    fit: Fit = "whole"  # of the photos that it was trained on

    @cached_property
    def _signs(self) -> dict[str, NDArray[np.int8]]:
        return {
            name: np.where(tensor >= 0, np.int8(1), np.int8(-1))
            for name, tensor in self.tensors.items()
            if name.endswith("_latent")
        }

    def extract(self, architecture: Architecture) -> Model:
        """One network. Its norms have no statistics yet: pass it to `bitfleet.runtime.calibrate`."""
        replace(self.space, monotonic=False).check(architecture)
        block_weights, slopes = [], []
        for slot, layer in zip(slots_of(architecture.blocks), architecture.layers, strict=True):
            signs = self._signs[f"{slot}_latent"]
            block_weights.append(
                np.concatenate([signs[part] for part in shared_slices(layer, signs.shape[1])])
            )
            slopes.append(self._leading(f"{slot}_slope", layer.block.width))
        norms = [
            Norm(
                self._leading(f"{name}_gamma", width),
                self._leading(f"{name}_beta", width),
                np.zeros(width, np.float32),
                np.ones(width, np.float32),
            )
            for name, (_, _, width) in zip(norm_names(architecture), architecture.norm_shapes, strict=True)
        ]
        return Model(
            architecture,
            self.labels,
            self._leading("stem_weights", architecture.stem.width),
            tuple(block_weights),
            tuple(slopes),
            tuple(norms),
            self.tensors["head_weights"][:, : architecture.feature_width].copy(),
            self.tensors["head_bias"].copy(),
            initial_adapter(architecture),
            fit=self.fit,
        )

    def _leading(self, name: str, width: int) -> Floats:
        return self.tensors[name][:width].copy()
