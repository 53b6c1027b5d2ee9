"""A binary model, trained inside its supernet."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from torch import Tensor

from bitfleet import families
from bitfleet.data import Dataset
from bitfleet.errors import BitfleetError
from bitfleet.fleet.reflux.cloning import Probe
from bitfleet.method_reference import UNADAPTED
from bitfleet.model import Architecture, Model, Norm, Supernet
from bitfleet.model.network import initial_adapter
from bitfleet.model.space import slots_of
from bitfleet.model.supernet import norm_names, shared_slices
from bitfleet.runtime import Runtime, calibrate
from bitfleet.runtime.calibration import image_moments
from bitfleet.search.head import Examples, warm_up
from bitfleet.search.images import divide
from bitfleet.training.elastic import ElasticNet

SIBLING_CHANCE = 0.1  # of a step that trains another subnet, so that the supernet stays fit to search
PROBED_CHANNELS = 600  # later blocks cost more than they tell
LEAST_AGREEMENT = 0.53  # of binary weights; unrelated networks share half
SETTLED = 8  # the size of a latent weight whose sign comes from a model


class BinaryStudent:
    rate, batch_size = 1.2e-3, 64

    def __init__(self, model: Model, supernet: Supernet, others: Sequence[Architecture] = ()) -> None:
        self._model, self._architectures = model, list(dict.fromkeys([model.architecture, *others]))
        self._net = ElasticNet(with_weights_of(model, supernet))
        self.parameters: list[Tensor] = list(self._net.parameters())

    def probe(self) -> Probe:
        leading = _leading_blocks(self._model)
        return lambda images: image_moments(leading, images)

    def logits(self, images: Tensor, is_clean: bool, rng: random.Random) -> Tensor:
        space, architecture = self._net.source.space, rng.choice(self._architectures)
        if rng.random() < SIBLING_CHANCE:
            architecture = rng.choice(
                [space.smallest(), space.sample(rng), rng.choice(space.dense_subnets())]
            )
        return self._net(images, architecture)

    def result(self, dataset: Dataset) -> tuple[families.AnyModel, Supernet]:
        """The head is not refitted as after a search: clean images alone would undo part of the gain."""
        supernet, split = self._net.to_supernet(), divide(dataset).calibration
        model = calibrate(supernet.extract(self._model.architecture), split.images, split.labels)
        return warm_up(
            model, Examples(Runtime(model, UNADAPTED).features(split.images), split.labels)
        ), supernet


def with_weights_of(model: Model, supernet: Supernet) -> Supernet:
    """A search refits a model's head, and training alone or an earlier reflux moves all of it."""
    architecture = model.architecture
    try:
        shared = supernet.extract(architecture)
    except BitfleetError as error:
        raise BitfleetError(f"the model did not come from this supernet: {error}") from error
    if np.mean(shared.block_weights[-1] == model.block_weights[-1]) < LEAST_AGREEMENT:
        raise BitfleetError("the model did not come from this supernet: their weights are unrelated")
    tensors = {name: tensor.copy() for name, tensor in supernet.tensors.items()}
    floats = {
        "stem_weights": model.stem_weights,
        "head_weights": model.head_weights,
        "head_bias": model.head_bias,
    }
    for name, norm in zip(norm_names(architecture), model.norms, strict=True):
        floats |= {f"{name}_gamma": norm.gamma, f"{name}_beta": norm.beta}
    for index, slot in enumerate(slots_of(architecture.blocks)):
        floats[f"{slot}_slope"] = model.slopes[index]
        latent = tensors[f"{slot}_latent"]
        parts = shared_slices(architecture.layers[index], latent.shape[1])
        for part, signs in zip(parts, np.split(model.block_weights[index], len(parts)), strict=True):
            latent[part] = np.where((latent[part] >= 0) == (signs > 0), latent[part], SETTLED * signs)
    for name, values in floats.items():
        tensors[name][tuple(map(slice, values.shape))] = values
    return replace(supernet, tensors=tensors)


def _leading_blocks(model: Model) -> Model:
    """The start of the network. The next block's first norm serves as the head's."""
    whole = model.architecture
    ends = accumulate((block.width for block in whole.blocks), initial=whole.stem.width)
    count = min(sum(end <= PROBED_CHANNELS for end in ends) - 1, whole.prior_norm_count // 2 - 1) or 1
    architecture = replace(whole, blocks=whole.blocks[:count])
    return Model(
        architecture,
        model.labels,
        model.stem_weights,
        model.block_weights[:count],
        model.slopes[:count],
        tuple(Norm(norm.gamma, norm.beta, norm.mean, norm.variance) for norm in model.norms[: 2 * count + 2]),
        np.zeros((whole.classes, architecture.feature_width), np.float32),
        model.head_bias,
        initial_adapter(architecture),
    )
