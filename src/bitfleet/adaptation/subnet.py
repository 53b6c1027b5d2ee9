"""A bitfleet model as the methods see it."""

import numpy as np
import torch

from bitfleet.adaptation.network import Network
from bitfleet.adaptation.source_data import Batches, ClassTables, SourceData
from bitfleet.model import Model
from bitfleet.supernet.subnet_module import SubnetModule


def subnet_network(
    model: Model, batches: Batches | None, device: str | torch.device | None
) -> tuple[Network, SourceData]:
    network = Network(SubnetModule(model), device=device)

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=network.device)

    means = [norm.class_mean for norm in model.norms if norm.class_mean is not None]
    squares = [norm.class_square for norm in model.norms if norm.class_square is not None]
    tables = ClassTables(tensor(np.hstack(means)), tensor(np.hstack(squares))) if means else None
    adapter = tensor(model.adapter.down), tensor(model.adapter.up)
    return network, SourceData(network, batches, tables, adapter, model.architecture.prior_norm_count)
