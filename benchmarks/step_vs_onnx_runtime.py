"""`Runtime.step` with prior-norm against ONNX Runtime merely predicting, on Fashion-MNIST subnets.

    python benchmarks/step_vs_onnx_runtime.py

One thread each, interleaved, on real images. The ratio is against the fastest of three float
graphs of the same subnet. Exits with 1 if any is below TARGET.
"""

import random
import sys

from other_engines.contenders import CHECKED_FRAMES, ONNX_FLOAT, Field

from bitfleet.data import load_dataset
from bitfleet.model import load_supernet
from bitfleet.peer_timing.timing import time_interleaved
from bitfleet.search import deployable_model

TARGET = 4
SECONDS_A_SUBNET = 2


def main() -> int:
    supernet, dataset = load_supernet("fashion-mnist"), load_dataset("fashion-mnist")
    space, rng = supernet.space, random.Random(0)
    subnets = [space.smallest(), *(space.sample(rng) for _ in range(3)), space.largest()]

    print("| Subnet | M MACs | prior-norm µs | Plain graph µs | Blocked layout µs | Our export µs | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for architecture in sorted(subnets, key=lambda each: each.macs):
        with Field(deployable_model(supernet, architecture, dataset), dataset.held_out.images[:64]) as field:
            ours, graphs = field.native("prior-norm"), field.stock(ONNX_FLOAT)
            assert all(graph.matching >= 0.75 * CHECKED_FRAMES for graph in graphs)
            time_interleaved([ours, *graphs], SECONDS_A_SUBNET)
        ratios.append(min(graph.median for graph in graphs) / ours.median)
        times = " | ".join(f"{each.median * 1e6:,.0f}" for each in (ours, *graphs))
        print(f"| `{architecture}` | {architecture.macs / 1e6:.1f} | {times} | {ratios[-1]:.1f}× |")
    return int(min(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
