"""What int8 costs pretrained MobileNets in accuracy: on clean photos, and adapting under camera faults.

Usage: python benchmarks/int8_accuracy.py DATA [--size 128] [--split test] [--networks NAME...]

Each network keeps its ImageNet weights, and gets a linear head that is fitted to DATA's training photos.
That is the hard case: fine-tuning makes a network less sensitive to rounding.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

from bitfleet import Runtime
from bitfleet.data import Split, load_dataset
from bitfleet.data.corruptions import corrupt
from bitfleet.exporter.int8_export import checked_int8_file
from bitfleet.families.pretrained import network_at
from bitfleet.graphs.engines import LiteRt
from bitfleet.graphs.replay import plain_logits
from bitfleet.ordinary.network import Network
from bitfleet.quantising import quantise
from bitfleet.runtime.ordinary_calibration import calibrated_model
from bitfleet.training.pretrained import PretrainedNet

NETWORKS = ("mobilenetv4", "mobilenetv3", "mobilenetv2_100.ra_in1k")
FAULTS, SEVERITY = ("gaussian_noise", "defocus_blur", "fog", "contrast"), 3
FITTING_IMAGES, CALIBRATION_IMAGES = 1000, 200
WEIGHT_DECAY = 0.02


def with_fitted_head(network: Network, train: Split, classes: int) -> Network:
    features = plain_logits(replace(network, layers=network.layers[:-1]))(train.images / np.float32(255))
    centre, spread = features.mean(0), (features - features.mean(0)).std()
    head = torch.nn.Linear(len(centre), classes)
    torch.nn.init.zeros_(head.weight)
    torch.nn.init.zeros_(head.bias)
    optimiser = torch.optim.LBFGS(head.parameters(), max_iter=60)
    inputs, targets = torch.tensor((features - centre) / spread), torch.tensor(train.labels)

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = torch.nn.functional.cross_entropy(head(inputs), targets)
        (value := value + WEIGHT_DECAY * head.weight.square().sum()).backward()
        return value

    optimiser.step(loss)
    weights = head.weight.detach().numpy() / spread
    bias = head.bias.detach().numpy() - weights @ centre
    last = replace(network.layers[-1], weights=weights[:, None, None], bias=bias)
    return replace(network, layers=(*network.layers[:-1], last))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--split", choices=("test", "held_out"), default="test")
    parser.add_argument("--networks", nargs="+", default=NETWORKS)
    arguments = parser.parse_args()
    dataset = load_dataset(arguments.data, (arguments.size, arguments.size, 3), fit="whole")
    scored, source = getattr(dataset, arguments.split), dataset.train[-CALIBRATION_IMAGES:]
    streams = [corrupt(np.asarray(scored.images), fault, SEVERITY) for fault in FAULTS]

    def percent(logits: np.ndarray) -> float:
        return 100 * float(np.mean(logits.argmax(1) == scored.labels))

    print(f"| Network | | Clean | {' | '.join(FAULTS)} | Mean under faults |\n|---|---|{'--:|' * 6}")
    for name in arguments.networks:
        pretrained = network_at(PretrainedNet(name).exported((arguments.size,)), arguments.size)
        network = with_fitted_head(pretrained, dataset.train[:FITTING_IMAGES], len(dataset.labels))
        for kind, own in ("float", network), ("int8", quantise(network, source.images)):
            model = calibrated_model(name, own, dataset.labels, source.images, source.labels)
            faulty = [percent(Runtime(model).run(stream)) for stream in streams]
            row = percent(Runtime(model, "source").predict(scored.images)), *faulty, np.mean(faulty)
            print(f"| {name} | {kind} | {' | '.join(f'{value:.1f}' for value in row)} |", flush=True)
        stock = LiteRt(checked_int8_file(model, "tflite", None)[0])
        logits = [stock({"image": (image[None] ^ 128).view(np.int8)})["logits"] for image in scored.images]
        print(f"| {name} | `export --int8`, in LiteRT | {percent(np.concatenate(logits)):.1f} |{' |' * 5}")
        twin = plain_logits(model.network)(scored.images / np.float32(255))
        print(f"| {name} | int8, exported as float | {percent(twin):.1f} |{' |' * 5}", flush=True)


if __name__ == "__main__":
    main()
