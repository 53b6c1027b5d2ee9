"""The calls that wrap a model in a method."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from bitfleet.errors import BitfleetError
from bitfleet.method_reference import DEFAULT_METHOD, find_method, method_names

if TYPE_CHECKING:
    import torch
    from torch import nn

    from bitfleet.adaptation.method import Method
    from bitfleet.adaptation.private_copy import Preprocess
    from bitfleet.adaptation.source_data import Batches
    from bitfleet.model import Model

METHODS = method_names("torch")


def method_class(name: str) -> type[Method]:
    """A method such as `ema-norm` is the class `EmaNorm` in the module `ema_norm`."""
    find_method(name, "torch")
    try:
        module = importlib.import_module(f"bitfleet.adaptation.{name.replace('-', '_')}")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise BitfleetError(
            f"this version of {name} needs torch. In bitfleet's folder, run: pip install '.[train]'"
        ) from None
    found: type[Method] = getattr(module, name.title().replace("-", ""))
    return found


def adapt(
    model: nn.Module,
    method: str = DEFAULT_METHOD,
    *,
    source: Batches | None = None,
    preprocess: Preprocess | None = None,
    head: str | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> Method:
    """Wrap a copy of `model`, which maps images [N, C, H, W] to logits, in an adaptation method.

    `source` holds (images, labels) batches from the training distribution, for the class tables of
    `prior-norm` and the warm-up of `lora`. `preprocess` turns images in 0..1 into the model's input,
    after any augmentation. `head` names the final nn.Linear, where a trial frame cannot show it.
    """
    chosen = method_class(method)
    from bitfleet.adaptation.network import Network
    from bitfleet.adaptation.source_data import SourceData

    network = Network(model, preprocess, head, device)
    return chosen(network, chosen.Settings.checked(method, settings), SourceData(network, source))


def adapt_subnet(
    model: Model,
    method: str = DEFAULT_METHOD,
    *,
    source: Batches | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> Method:
    """The torch twin of `Runtime(model, method)`, on the model's own class tables and adapter."""
    chosen = method_class(method)
    from bitfleet.adaptation.subnet import subnet_network

    trained, blocks = settings.pop("trained_blocks", -1), len(model.architecture.blocks)
    if not isinstance(trained, int) or trained < -1:
        raise BitfleetError("trained_blocks must be a count, or -1 for all")
    if 0 <= trained < blocks and "frozen_norms" in chosen.Settings.names():
        settings["frozen_norms"] = 1 + 2 * (blocks - trained)
    network, source_data = subnet_network(model, source, device)
    return chosen(network, chosen.Settings.checked(method, settings), source_data)
