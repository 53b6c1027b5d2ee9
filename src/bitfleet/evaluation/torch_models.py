"""Torch models, from the user's own code or from Hugging Face. Neither way loads a pickle."""

import importlib
import os
import sys
from typing import Any

from bitfleet.errors import BitfleetError
from bitfleet.evaluation.subject import Subject


def from_factory(text: str) -> Subject:
    """Calls `module:function`, looking in the current folder too. It returns an nn.Module.

    The module takes [N, C, H, W] in 0..1. It may have the attributes `labels` and `input_shape`.
    """
    import torch

    module_name, _, function_name = text.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name.removesuffix(".py"))
    except ModuleNotFoundError as error:
        raise BitfleetError(f"cannot import {module_name}: {error}") from None
    factory = getattr(module, function_name, None)
    if not callable(factory):
        raise BitfleetError(f"{module_name} has no function {function_name!r}")
    network = factory()
    if not isinstance(network, torch.nn.Module):
        raise BitfleetError(f"{text} returned {type(network).__name__}, not a torch.nn.Module")
    return Subject.of(network, text)


def from_hugging_face(name: str) -> Subject:
    """An image classifier with safetensors weights, and its own size and normalisation."""
    import torch

    try:
        from transformers import AutoModelForImageClassification, ImageProcessingMixin
    except ModuleNotFoundError:
        raise BitfleetError(f"{name} is taken for a Hugging Face model: pip install transformers") from None
    try:
        network, loading = AutoModelForImageClassification.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        processor, _ = ImageProcessingMixin.get_image_processor_dict(name)
    except (OSError, ValueError) as error:
        raise BitfleetError(f"cannot load {name}: {str(error).splitlines()[0]}") from None
    if loading["missing_keys"]:
        raise BitfleetError(f"{name} is not a trained classifier: it lacks {min(loading['missing_keys'])}")

    preprocess = None
    if processor.get("do_normalize", True):
        if not {"image_mean", "image_std"} <= set(processor):
            raise BitfleetError(f"{name} does not state its image_mean and image_std")
        mean, deviation = (torch.tensor(processor[key]).view(-1, 1, 1) for key in ("image_mean", "image_std"))

        def preprocess(images: Any) -> Any:
            return (images - mean.to(images.device)) / deviation.to(images.device)

    config = network.config
    labels = [config.id2label[index] for index in range(config.num_labels)]
    shape = (*_input_size(processor), getattr(config, "num_channels", 3))
    return Subject(name, network, shape, None if labels[0] == "LABEL_0" else labels, preprocess)


def _input_size(processor: dict[str, Any]) -> tuple[int, int]:
    size = (processor.get("do_center_crop") and processor.get("crop_size")) or processor.get("size", 224)
    if isinstance(size, int):
        return size, size
    side = size.get("shortest_edge", 224)
    return size.get("height", side), size.get("width", side)
