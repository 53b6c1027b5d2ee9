"""What reflux makes of a site's labelled photos, beside teaching the same photos as lessons.

python benchmarks/reflux_sites.py --supernet office.bfs --model model.bfm --data office/train office/webcam

The first half of each class is labelled, and the second half scores, shuffled and adapting.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from bitfleet import Runtime, families
from bitfleet.data import load_dataset
from bitfleet.data.dataset import label_positions
from bitfleet.data.sites import lessons_and_rest, load_site
from bitfleet.fleet.reflux import RefluxSettings, reflux
from bitfleet.fleet.reflux.site import labelled_frames
from bitfleet.model import load_supernet
from bitfleet.runtime.calibration import ready_for_lessons


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="+", type=Path)
    parser.add_argument("--supernet")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--most", type=int, default=10**6, help="labelled photos of a class")
    options = parser.parse_args()

    model, supernet = families.load_model(options.model), options.supernet and load_supernet(options.supernet)
    dataset = load_dataset(options.data, model.architecture.input_shape, fit=model.fit, full=True)
    if not model.lessons:
        model = ready_for_lessons(model, dataset.train.images)
    print(
        "| Site | Labelled | First | Lessons | Reflux | Its verdict | CPU s |\n|---|--:|--:|--:|--:|---|--:|"
    )
    for folder in options.sites:
        site, began = load_site(folder, dataset.shape, model.fit), time.process_time()
        labels = label_positions(site.names, model.labels, str(folder))[site.labels]
        given, scored = lessons_and_rest(labels, options.most)
        scored = np.random.default_rng(0).permutation(scored)
        taught = Runtime(model, lessons=len(given))
        with tempfile.TemporaryDirectory() as copy:
            for row in given:
                taught.teach(site.images[row], model.labels[labels[row]])
                (Path(copy) / site.files[row]).parent.mkdir(exist_ok=True)
                shutil.copy(folder / site.files[row], Path(copy) / site.files[row])
            frames = labelled_frames(copy, model)
        result = reflux(supernet, model, [], dataset, RefluxSettings(steps=options.steps), site=frames)
        cells = (
            f"{100 * np.mean(runtime.run(site.images[scored]).argmax(1) == labels[scored]):.1f}"
            for runtime in (Runtime(model), taught, Runtime(result.trained))
        )
        verdict = f"{'kept' if result.kept else 'discarded'}: {result.reason}"
        seconds = time.process_time() - began
        print(
            f"| {folder.name} | {len(given)} | {' | '.join(cells)} | {verdict} | {seconds:.0f} |", flush=True
        )


if __name__ == "__main__":
    main()
