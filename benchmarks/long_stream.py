"""Does a method end a long drifting stream as good as it began, and in the same memory?

Usage: python benchmarks/long_stream.py [--frames N] [--methods M ...] [--supernet NAME] [--seed N]

A CCC-style stream's difficulty varies, so its early and late accuracies cannot be compared. At each
checkpoint a copy of the state therefore adapts to the same probe frames, from images that the
stream never shows. The stream then goes on from the state that it had.
"""

import argparse
import time

import numpy as np
import psutil

from bitfleet.data import CLEAN, CORRUPTIONS, Schedule, Stream, load_dataset
from bitfleet.evaluation import Protocol
from bitfleet.evaluation.benchmark import build_benchmark
from bitfleet.evaluation.class_matching import match_by_name
from bitfleet.evaluation.eval_data import EvalData
from bitfleet.model import load_supernet
from bitfleet.runtime import Runtime
from bitfleet.search import deployable_model

PROBE_IMAGES = 1000
CHECKPOINT_SHARES = (0, 0.01, 0.1, 0.25, 0.5, 0.75, 1)


def correct(runtime: Runtime, stream: Stream, start: int = 0, stop: int | None = None) -> int:
    chunks = stream.chunks(None, start, stop)
    return sum(int(np.sum(runtime.run(chunk.images).argmax(1) == chunk.labels)) for chunk in chunks)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--methods", nargs="+", default=["source", "prior-norm", "ebar"])
    parser.add_argument("--supernet", default="fashion-mnist")
    parser.add_argument("--data", default="fashion-mnist")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    supernet, dataset = load_supernet(options.supernet), load_dataset(options.data)
    model = deployable_model(supernet, supernet.space.smallest(), dataset)
    classes = match_by_name(dataset.labels, model.labels, dataset.name)
    eval_data = EvalData(dataset.name, dataset.test[PROBE_IMAGES:], dataset.held_out, classes)
    protocol = Protocol(ccc_frames=options.frames, seed=options.seed)
    benchmark = build_benchmark(eval_data, protocol, Runtime(model, "source"))
    probes = [
        Stream(dataset.test[:PROBE_IMAGES], Schedule.sequence(names, 5, frames), frames, seed=options.seed)
        for names in (CORRUPTIONS, [CLEAN])
        for frames in [PROBE_IMAGES * len(names)]
    ]

    print(f"Subnet {model.architecture}. {benchmark.description.partition(';')[0]}.\n")
    print("| Method | Frames | Stream | Probe, corrupted | Probe, clean | Runtime bytes | Process MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for method in options.methods:
        runtime, done = Runtime(model, method), 0
        for checkpoint in (round(share * options.frames) for share in CHECKPOINT_SHARES):
            right = correct(runtime, benchmark.stream, done, checkpoint)
            cells = [
                f"`{method}`",
                f"{checkpoint:,}",
                f"{right / (checkpoint - done):.1%}" if checkpoint > done else "",
            ]
            for probe in probes:
                copy = Runtime.from_state(model, runtime.state_bytes())
                cells.append(f"{correct(copy, probe) / probe.frames:.2%}")
            cells += [f"{runtime.memory.total_bytes:,}", f"{psutil.Process().memory_info().rss / 2**20:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)
            done = checkpoint
    print(f"\n{time.process_time():.0f} CPU-seconds.")


if __name__ == "__main__":
    main()
