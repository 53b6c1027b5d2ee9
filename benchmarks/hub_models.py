"""Run every reference method on two pretrained ImageNet models from the Hugging Face hub.

    pip install transformers
    python benchmarks/hub_models.py

This shows that the methods wrap real models, learn, and leave them unchanged. It uses a few
enlarged Fashion-MNIST frames and tiny windows, so it says nothing about accuracy.
"""

import argparse
import time
import warnings

import torch
from torch.nn.functional import interpolate
from transformers import AutoModelForImageClassification

from bitfleet.adaptation import METHODS, adapt
from bitfleet.adaptation.network import Network
from bitfleet.adaptation.registry import method_class
from bitfleet.data import load_dataset

NORMALISATION = {
    "microsoft/resnet-50": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "google/vit-base-patch16-224": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
}
FRAMES = 3
# Small enough that three frames bring an update, with no filter to stop it.
SMALL = {"window": 2, "batch": 2, "capacity": 2, "views": 1, "low_capacity": 2, "high_capacity": 2}
SMALL |= {"margin": 1, "collapse": 0}
EXTRA = {
    "lora": {"entropy": 1, "alignment": 1, "sar": 1, "rem": 1, "palm": 1},
    "ebar": {"threshold": 0},
    "rotta": {"period": 2},
}


def try_methods(name: str, frames: torch.Tensor, device: str) -> None:
    model = AutoModelForImageClassification.from_pretrained(name)
    mean, deviation = (torch.tensor(values, device=device)[:, None, None] for values in NORMALISATION[name])
    checksum = Network(model).checksum
    print(f"\n{name}\n\n| Method | Trained values | Moved | Memory, MiB | CPU s a frame |")
    print("|---|--:|--:|--:|--:|")
    for method_name in METHODS:
        known = method_class(method_name).Settings.names()
        method = adapt(
            model,
            method_name,
            source=[(frames[:2], [0, 1])] if method_name in ("prior-norm", "lora") else None,
            preprocess=lambda images: (images - mean) / deviation,
            device=device,
            **{key: value for key, value in SMALL.items() if key in known} | EXTRA.get(method_name, {}),
        )
        started = time.process_time()
        logits = method.step(frames)
        seconds = (time.process_time() - started) / len(frames)
        assert logits.isfinite().all() and all(held.isfinite().all() for held in method.state.values())
        trained = moved = 0
        if learner := getattr(method, "learner", None):
            trained, moved = len(learner.values), int((learner.values != learner.source).sum())
            assert moved
        memory = method.memory.total_bytes / 2**20
        print(f"| `{method_name}` | {trained:,} | {moved:,} | {memory:,.0f} | {seconds:.2f} |", flush=True)
    assert Network(model).checksum == checksum, "the caller's model changed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    warnings.filterwarnings("ignore", ".*no BatchNorm")
    images = torch.tensor(load_dataset("fashion-mnist").held_out.images[:FRAMES]).movedim(-1, 1) / 255
    frames = interpolate(images, 224, mode="bilinear").expand(-1, 3, -1, -1)
    for name in NORMALISATION:
        try_methods(name, frames, device)


if __name__ == "__main__":
    main()
