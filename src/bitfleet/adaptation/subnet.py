"""A bitfleet model as the methods see it."""

import torch

from bitfleet.adaptation.moments import Calibration
from bitfleet.adaptation.network import Network
from bitfleet.adaptation.source_data import Batches, SourceData
from bitfleet.model import Model
from bitfleet.model.prior_rule import adapted_norms, rule_tables
from bitfleet.training.subnet_module import SubnetModule


def subnet_network(
    model: Model, batches: Batches | None, device: str | torch.device | None
) -> tuple[Network, SourceData]:
    network = Network(SubnetModule(model), device=device)
    norms = adapted_norms(model)
    calibration = Calibration(norms, rule_tables(model)) if norms else None
    down, up = (
        torch.tensor(array, device=network.device) for array in (model.adapter.down, model.adapter.up)
    )
    height, width, channels = model.architecture.input_shape
    return network, SourceData(network, batches, calibration, (down, up), (channels, height, width))
