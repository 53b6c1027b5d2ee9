"""The papers' methods on a float network: a MobileNetV4 fine-tuned on photos.

    python benchmarks/papers_on_mobilenet.py PHOTOS --weights mobilenet.safetensors

It fine-tunes the network unless the weights exist. Each method's statistics and learning rate are chosen on
held-out images under the four validation corruptions. Only the choices meet the test images.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_model, save_model
from torch.nn import functional

from bitfleet.adaptation.network import Network
from bitfleet.adaptation.registry import method_class
from bitfleet.adaptation.source_data import SourceData
from bitfleet.data import VALIDATION_CORRUPTIONS, Schedule, Stream, load_dataset
from bitfleet.search.images import spread_order
from bitfleet.training.augmentation import augment
from bitfleet.training.optimiser import rate_share
from bitfleet.training.pretrained import PretrainedNet
from bitfleet.training.schedule import as_batch, epoch_order

TRAINED_SIDE, EPOCHS = 96, 6
SOURCE_IMAGES = 600
BATCH = 32
TESTED = ("gaussian_noise", "defocus_blur", "fog", "contrast")
STATISTICS = ("prior-norm", "ema-norm")
RATES = {
    "tent": (1e-4, 1e-3, 1e-2),
    "lora": (1e-3, 1e-2, 1e-1),
    "ebar": (1e-5, 1e-4, 1e-3),
    "eta": (1e-4, 1e-3, 1e-2),
}


def fine_tuned(photos, weights):
    """With batch statistics, which the papers' methods assume. `bitfleet train` folds BatchNorm away."""
    net, dataset = PretrainedNet("mobilenetv4").eval(), load_dataset(photos, (TRAINED_SIDE, TRAINED_SIDE, 3))
    net.body.reset_classifier(len(dataset.labels))
    for parameter in net.body.get_classifier().parameters():
        torch.nn.init.zeros_(parameter)
    if weights.exists():
        load_model(net, weights)
        return net.eval().to(memory_format=torch.channels_last)
    net.train().to(memory_format=torch.channels_last)
    head = set(net.body.get_classifier().parameters())
    groups = [[each for each in net.parameters() if (each in head) == is_head] for is_head in (False, True)]
    adam = torch.optim.Adam([{"params": group} for group in groups], fused=True)
    torch.manual_seed(0)
    order = np.concatenate([epoch_order(dataset.train.labels, 0, epoch) for epoch in range(EPOCHS)])
    for start in range(0, len(order) - BATCH + 1, BATCH):
        batch = dataset.train[order[start : start + BATCH]]
        logits = net(augment(as_batch(batch.images), "mix").contiguous(memory_format=torch.channels_last))
        functional.cross_entropy(logits, torch.tensor(batch.labels), label_smoothing=0.1).backward()
        for group, peak in zip(adam.param_groups, (5e-4, 2e-3), strict=True):
            group["lr"] = peak * rate_share(start / len(order))
        adam.step()
        adam.zero_grad()
    save_model(net.to(memory_format=torch.contiguous_format), str(weights))
    return net.eval().to(memory_format=torch.channels_last)


class Trials:
    """Runs methods on one network. They share one calibration, which `adapt` would repeat for each."""

    def __init__(self, net, train):
        sample = train[spread_order(train.labels, 0)[:SOURCE_IMAGES]]
        self.net, self.batches, self.calibration = net, [(sample.images, sample.labels)], None
        self.calibration = self.open("prior-norm").statistics.calibration

    def open(self, name, **settings):
        network, method = Network(self.net), method_class(name)
        source = SourceData(network, self.batches, self.calibration)
        return method(network, method.Settings.checked(name, settings), source)

    def run(self, frames, name, **settings):
        """Whether each frame was right, and the CPU milliseconds that a frame took."""
        method = self.open(name, **settings)
        # eta gets the batches that it was published for; the others take one frame at a time.
        step = method.step_batch if name == "eta" else method.step
        started = time.process_time()
        logits = [step(frames.images[start : start + BATCH]) for start in range(0, len(frames), BATCH)]
        milliseconds = 1000 * (time.process_time() - started) / len(frames)
        return torch.cat(logits).argmax(1).numpy() == frames.labels, milliseconds


def stream(split, corruptions, severity, each):
    frames = each * len(corruptions)
    return Stream(split, Schedule.sequence(corruptions, severity, frames), frames).take(np.arange(frames))


def tune(trials, frames):
    """The streaming statistics that do best alone, then each method's learning rate on top of them."""
    print(f"Tuning on {len(frames):,} frames\n")
    alone = {name: trials.run(frames, name)[0].mean() for name in STATISTICS}
    print(", ".join(f"{name} {100 * score:.1f}" for name, score in alone.items()), "\n", flush=True)
    print("| Method | Learning rate: accuracy |||\n|---|--:|--:|--:|")
    chosen = {}
    for name, rates in RATES.items():
        statistics = "window" if name == "eta" else max(alone, key=alone.get)
        options = [{"statistics": statistics, "learning_rate": rate} for rate in rates]
        scores = [trials.run(frames, name, **settings)[0].mean() for settings in options]
        chosen[name] = options[np.argmax(scores)]  # a tie goes to the lower rate
        cells = (f"{rate:.0e}: {100 * score:.1f}" for rate, score in zip(rates, scores, strict=True))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    return chosen


def paired_gain(right, reference):
    gain = 100 * (right.astype(float) - reference)
    return f"{gain.mean():+.1f} ± {gain.std() / len(gain) ** 0.5:.1f}"


def compare(trials, frames, chosen):
    print(f"\nTesting on {len(frames):,} frames\n")
    print("| Method | Statistics | Learning rate | Accuracy | Over its statistics alone | CPU ms |")
    print("|---|---|--:|--:|--:|--:|")
    alone = {}
    for name in ("source", *STATISTICS, "window"):
        method, settings = ("eta", {"learning_rate": 0}) if name == "window" else (name, {})
        alone[name], milliseconds = trials.run(frames, method, **settings)
        print(f"| none | `{name}` | | {100 * alone[name].mean():.1f} | | {milliseconds:.0f} |", flush=True)
    for name, settings in chosen.items():
        right, milliseconds = trials.run(frames, name, **settings)
        statistics, rate = settings["statistics"], settings["learning_rate"]
        figures = f"{100 * right.mean():.1f} | {paired_gain(right, alone[statistics])} | {milliseconds:.0f}"
        print(f"| `{name}` | `{statistics}` | {rate:.0e} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--weights", type=Path, required=True)
    parser.add_argument("--side", type=int, default=TRAINED_SIDE)
    parser.add_argument("--severity", type=float, default=5)
    parser.add_argument("--tuning-frames", type=int, default=160, help="for each validation corruption")
    parser.add_argument("--frames", type=int, default=512, help="for each test corruption")
    parser.add_argument("--corruptions", nargs="+", default=TESTED)
    options = parser.parse_args()
    net = fine_tuned(options.photos, options.weights)
    torch.set_num_threads(1)
    dataset = load_dataset(options.photos, (options.side, options.side, 3))
    trials = Trials(net, dataset.train)
    chosen = tune(
        trials, stream(dataset.held_out, VALIDATION_CORRUPTIONS, options.severity, options.tuning_frames)
    )
    compare(trials, stream(dataset.test, options.corruptions, options.severity, options.frames), chosen)


if __name__ == "__main__":
    main()
