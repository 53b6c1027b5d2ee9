"""What unlabelled frames add to reflux, for the binary model of a supernet that has a pretrained network.

    python benchmarks/reflux_frames.py --supernet trashnet.bfs --data trashnet --steps 300

The devices see held-out photos. Those that the owner collects are the same frames, without their labels.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from bitfleet import families
from bitfleet.data import corrupt, load_dataset
from bitfleet.data.images import fit_images
from bitfleet.fleet.reflux import RefluxSettings, reflux
from bitfleet.fleet.reflux.frames import label_frames, labeller
from bitfleet.model import load_supernet
from bitfleet.model.report_file import decode_report
from bitfleet.search import deployable_model

SEVERITY = 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supernet", required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--architecture", default="largest")
    parser.add_argument(
        "--corruptions", nargs="+", default=["gaussian_noise", "defocus_blur", "fog", "contrast"]
    )
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()

    supernet = load_supernet(options.supernet)
    dataset = load_dataset(options.data, supernet.space.input_shape)
    first = deployable_model(supernet, options.architecture, dataset)
    teacher = labeller(first, supernet, dataset)
    large = load_dataset(options.data, teacher.architecture.input_shape)
    test = large.test[np.random.default_rng(0).permutation(len(large.test))]
    field = large.held_out[np.random.default_rng(0).permutation(len(large.held_out))]

    print("| Corruption | First | Reflux | With frames | Frames used | CPU s |\n|---|--:|--:|--:|--:|--:|")
    for name in options.corruptions:
        began = time.process_time()
        # The fault is in the camera, so it comes before the frame is reduced for the model.
        seen = corrupt(field.images, name, SEVERITY, seeds=10**6)
        device = families.open_runtime(first)
        device.run(fit_images(seen, dataset.shape))
        reports = [decode_report(device.report_bytes(name))]
        with tempfile.TemporaryDirectory() as folder:
            for index, frame in enumerate(seen):
                Image.fromarray(frame).save(Path(folder) / f"{index}.png", compress_level=0)
            frames = label_frames(folder, first, teacher)
        settings = RefluxSettings(steps=options.steps)
        results = [
            reflux(supernet, first, reports, dataset, settings, frames=given) for given in (None, frames)
        ]
        images = fit_images(corrupt(test.images, name, SEVERITY), dataset.shape)
        cells = [
            f"{100 * np.mean(families.open_runtime(model).run(images).argmax(1) == test.labels):.1f}"
            + ("" if kept else " (discarded)")
            for model, kept in [(first, True), *((result.model, result.kept) for result in results)]
        ]
        print(
            f"| {name} | {' | '.join(cells)} | {len(frames.images)} | {time.process_time() - began:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
