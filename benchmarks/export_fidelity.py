"""How closely exported files follow the native runtime, in every engine that is installed.

    python benchmarks/export_fidelity.py [MODEL.bfm DATA [ENGINE ...]]

Top-1 agreement of the frozen files on test images, and the accuracy of the adaptive ones over a corrupted
stream, with the state fed back as an app does. The default is the smallest `fashion-mnist` subnet.
"""

import runpy
import sys
from pathlib import Path

import numpy as np

from bitfleet.data import CORRUPTIONS, Schedule, Stream, load_dataset
from bitfleet.exporter.graph_export import encode_graph
from bitfleet.exporter.stream_check import run_frozen
from bitfleet.method_reference import UNADAPTED
from bitfleet.model import load_supernet
from bitfleet.runtime import Runtime
from bitfleet.search import deployable_model

IMAGES, FRAMES = 500, 2000
TARGETS = Path(__file__).parent.parent / "tests" / "exporter" / "targets.py"


def main() -> None:
    if len(sys.argv) >= 3:
        adapting = Runtime(sys.argv[1])
        dataset = load_dataset(sys.argv[2], adapting.input_shape)
    else:
        dataset = load_dataset("fashion-mnist")
        adapting = Runtime(deployable_model(load_supernet("fashion-mnist"), "smallest", dataset))
    frozen, images = Runtime(adapting.model, UNADAPTED), dataset.test.images[:IMAGES]
    stream = Stream(dataset.test, Schedule.sequence(list(CORRUPTIONS)[::3], 5, FRAMES), FRAMES)
    frames, native_top = stream.take(np.arange(FRAMES)), frozen.predict(images).argmax(1)

    def accuracy(logits: np.ndarray) -> str:
        return f"{np.mean(logits.argmax(1) == frames.labels):.1%}"

    print(f"Stream: {', '.join(domain.name for domain in stream.domains)}; {adapting.architecture}")
    unadapted, adapted = accuracy(frozen.predict(frames.images)), accuracy(adapting.run(frames.images))
    print(f"Native: {unadapted} unadapted, {adapted} adapting\n")
    adapting.reset()

    targets = runpy.run_path(str(TARGETS))
    print("| Engine | Same top-1 | Adaptive accuracy |\n|---|--:|--:|")
    for name in sys.argv[3:] or targets["TARGETS"]:
        with targets["Target"](name) as target:
            if target.missing:
                print(f"| {name} | not installed | |")
                continue
            same = (
                run_frozen(target.open(encode_graph(frozen, target.format)), images).argmax(1) == native_top
            )
            adaptive = ""
            if target.format != "larq":
                engine = target.open(encode_graph(adapting, target.format))
                adaptive = accuracy(target.run_adaptive(engine, adapting, frames.images)["logits"])
        print(f"| {name} | {same.sum()} of {len(same)} | {adaptive} |", flush=True)


if __name__ == "__main__":
    main()
