"""Does prior-norm do harm at real sites, and does it adapt to real video?

Usage: python benchmarks/untaught_sites.py MODEL [SITE ...] [--videos VIDEO ...]

A site is a folder with a subfolder of photos for each class. It exits with 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from bitfleet import Runtime
from bitfleet.data import Split, load_image
from bitfleet.data.corruptions import corrupt
from bitfleet.data.frames import FrameSource
from bitfleet.method_reference import UNADAPTED
from bitfleet.model_files import load_model

LEAST_GAIN, LEAST_RECOGNISED = -2, 90
FAULTS, SEVERITY = ("gaussian_noise", "defocus_blur", "contrast"), 3


def photos_of(folder, model):
    """In the files' order, without the classes that the model lacks."""
    files = [path for path in sorted(Path(folder).glob("*/*")) if path.parent.name in model.labels]
    images = [load_image(path, model.architecture.input_shape, fit=model.fit) for path in files]
    return Split(np.stack(images), np.array([model.labels.index(path.parent.name) for path in files]))


def orders_of(labels):
    rng, rows = np.random.default_rng(0), np.arange(len(labels))
    by_class = np.argsort(rng.permutation(labels.max() + 1)[labels], kind="stable")
    return rows, rows[::-1], by_class, rng.permutation(rows)


def site_row(model, folder):
    """Prints it, and returns whether the targets are met."""
    site, gains, shares = photos_of(folder, model), [], []
    source = 100 * np.mean(Runtime(model, UNADAPTED).predict(site.images).argmax(1) == site.labels)
    for rows in orders_of(site.labels):
        recognised = np.empty(len(rows), bool)
        answers = Runtime(model).run(site.images[rows], recognised=recognised).argmax(1)
        gains.append(100 * np.mean(answers == site.labels[rows]) - source)
        shares.append(100 * recognised.mean())
    cells = " | ".join(f"{gain:+.1f}" for gain in gains)
    print(f"| {Path(folder).name} | {source:.1f} | {cells} | {min(shares):.1f} |", flush=True)
    return min(gains) >= LEAST_GAIN and min(shares) >= LEAST_RECOGNISED


def video_row(model, video):
    """A video has no labels, so this gives the cosine of its second half's logits to the clean ones."""
    frames = np.stack(
        [frame.image for frame in FrameSource(video, model.architecture.input_shape, fit=model.fit)]
    )

    def direction(runtime, images):
        logits = runtime.run(images)[len(images) // 2 :]
        logits -= logits.mean(1, keepdims=True)
        return logits.ravel() / np.linalg.norm(logits)

    clean, cells = direction(Runtime(model, UNADAPTED), frames), []
    for fault in FAULTS:
        faulty, runtime = corrupt(frames, fault, SEVERITY), Runtime(model)
        before, after = (clean @ direction(each, faulty) for each in (Runtime(model, UNADAPTED), runtime))
        cells.append(f"{runtime.tally().totals[1]}; {before:.2f}, {after:.2f}")
    print(f"| {Path(video).name} | {len(frames)} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sites", nargs="*")
    parser.add_argument("--videos", nargs="+", default=[])
    options = parser.parse_args()
    model = load_model(options.model)
    print(f"{model.architecture}\n")
    print("| Site | `source` | Files' order | Reversed | Classes at random | Shuffled | Recognised |")
    print(f"|---|{'--:|' * 6}")
    met = [site_row(model, folder) for folder in options.sites]
    if options.videos:
        print(f"\n| Video | Frames | {' | '.join(FAULTS)} |\n|---|{'--:|' * (1 + len(FAULTS))}")
    for video in options.videos:
        video_row(model, video)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
