"""Does a float teacher improve the `cifar10` supernet?

Usage: python benchmarks/cifar10_teacher.py DATA FOLDER [--minutes 95]

It fine-tunes MobileNetV4-small on the training images, and goes on training the supernet towards that
network's answers to each augmented batch. FOLDER gets the checkpoints, and at last taught.bfs.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from bitfleet import Runtime
from bitfleet.data import load_dataset
from bitfleet.families.pretrained import network_at
from bitfleet.model import load_supernet, save_supernet
from bitfleet.quantising import quantise
from bitfleet.runtime.ordinary_calibration import calibrated_model
from bitfleet.training.augmentation import augment, resized
from bitfleet.training.elastic import ElasticNet
from bitfleet.training.fine_tuning import FineTuner
from bitfleet.training.heads import with_classes
from bitfleet.training.optimiser import Optimiser, rate_share
from bitfleet.training.pretrained import PretrainedNet
from bitfleet.training.sandwich import label_targets, sandwich_backward
from bitfleet.training.schedule import Schedule, as_batch
from bitfleet.training.training import TrainingSettings

SIDE, TEACHER_EPOCHS, TEACHER_WEIGHT, BATCH, RATE = 96, 4, 0.7, 128, 4e-3


def enlarged(images):
    return (resized(images, SIDE) * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().numpy()


def teacher_for(data, checkpoint):
    """In int8, which takes a third of torch's time."""
    start = network_at(PretrainedNet("mobilenetv4").checked((SIDE,)), SIDE)
    tuner = FineTuner("teacher", (SIDE,), with_classes(start, len(data.labels), 0), None, data.train)
    tuner.train(data, TrainingSettings(epochs=TEACHER_EPOCHS), checkpoint)
    sample, judged = data.train[::200], data.held_out
    images = enlarged(as_batch(sample.images))
    network = quantise(network_at(tuner.result(images)[0], SIDE), images)
    teacher = Runtime(calibrated_model("teacher", network, data.labels, images, sample.labels), "source")
    right = teacher.predict(enlarged(as_batch(judged.images))).argmax(1) == judged.labels
    print(f"The teacher has {right.mean():.1%} on held-out images.", flush=True)
    return teacher


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=95)
    options = parser.parse_args()
    data, base = load_dataset(options.data), load_supernet("cifar10")
    teacher, optimiser = teacher_for(data, options.folder / "teacher.checkpoint"), Optimiser(ElasticNet(base))

    def step(rows, progress, rng):
        images = augment(as_batch(data.train.images[rows]), "mix", True, 0, False)
        answers = torch.from_numpy(teacher.predict(enlarged(images))).softmax(1)
        labels = label_targets(torch.tensor(data.train.labels[rows]), len(data.labels))
        logits = sandwich_backward(optimiser.net, images, torch.lerp(labels, answers, TEACHER_WEIGHT), rng)
        optimiser.step(RATE * rate_share(progress))
        return logits

    taken = Schedule("supernet", data.train, BATCH, 1).follow(
        step,
        optimiser,
        epochs=None,
        minutes=options.minutes,
        checkpoint=options.folder / "supernet.checkpoint",
        report=lambda status: print(f"epoch {status.epochs:.2f}", end="\r", flush=True),
    )
    earlier = base.metadata["training"]
    record = earlier | taken | {"seed": 1, "teacher": {"name": "mobilenetv4_conv_small"}, "earlier": earlier}
    taught = replace(optimiser.net.to_supernet(), metadata=base.metadata | {"training": record})
    save_supernet(taught, options.folder / "taught.bfs")


if __name__ == "__main__":
    main()
