"""Measures what adapting costs beside a user's own graph, and checks the memory and latency models.

Usage: python benchmarks/ordinary_networks.py speed|memory|latency [--graphs FOLDER]

The graphs are untrained timm networks with six classes, exported by torch into --graphs on the first run.
Run it on an idle machine: other work empties the caches, which slows the rule's small operators most.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import onnx

from bitfleet import Runtime, families
from bitfleet.device_profiles import ordinary_profiler as profiler
from bitfleet.device_profiles.random_networks import untrained_model
from bitfleet.exporter.ordinary_graphs import add_adaptive_classifier, add_frozen_classifier
from bitfleet.exporter.self_check import as_input, object_images
from bitfleet.graphs.engines import OnnxRuntime
from bitfleet.graphs.frame_timing import seconds_per_call
from bitfleet.graphs.reading import load_onnx, translate
from bitfleet.graphs.replay import new_graph
from bitfleet.importer.preprocessing import USUAL
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.method_reference.constants import RULE
from bitfleet.ordinary import OrdinaryModel

NETWORKS = {
    "mobilenetv4_conv_small": (96, 128, 160, 224),
    "mobilenetv3_small_100": (160, 224),
    "mobilenetv2_100": (160, 224),
    "resnet18": (160,),
}
IMAGENET = USUAL[1]
ROUNDS, FRAMES_A_TURN = 10, 12
GROWTH = """
import sys, numpy, onnx, onnxruntime, psutil
from bitfleet import Runtime
before = psutil.Process().memory_info().rss
runtime = Runtime(sys.argv[1])
runtime.run(numpy.zeros((8, *runtime.input_shape), numpy.uint8))
print(psutil.Process().memory_info().rss - before, runtime.memory.total_bytes)
"""


def export(name: str, path: Path) -> None:
    import timm
    import torch

    module = timm.create_model(name, num_classes=6)
    for norm in module.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            torch.nn.init.ones_(norm.weight)
    module(torch.rand(8, 3, 96, 96))  # real statistics keep the values away from the slow, tiny floats
    free = {"x": {2: "height", 3: "width"}}
    with warnings.catch_warnings(action="ignore"):
        example = torch.rand(1, 3, 96, 96)
        torch.onnx.export(module.eval(), (example,), path, dynamo=False, input_names=["x"], dynamic_axes=free)


def cases(folder: Path) -> Iterator[tuple[bytes, OrdinaryModel]]:
    """The user's graph at a fixed size, which is its fastest form, and the model made from it."""
    for name, sizes in NETWORKS.items():
        if not (path := folder / f"{name}.onnx").exists():
            export(name, path)
        graph = load_onnx(path)
        for size in sizes:
            for side in graph.graph.input[0].type.tensor_type.shape.dim[2:]:
                side.dim_value = size
            network = IMAGENET.built_into(translate(graph, (size, size)).network)
            yield onnx.shape_inference.infer_shapes(graph).SerializeToString(), untrained_model(name, network)


def speed_row(own_graph: bytes, model: OrdinaryModel) -> str:
    frozen, adaptive = new_graph("onnx"), new_graph("onnx")
    add_frozen_classifier(frozen, model)
    state = np.zeros((1, add_adaptive_classifier(adaptive, model, RULE.RATE).layout.size), np.float32)
    own, still, adapting = map(OnnxRuntime, (own_graph, frozen.serialise({}), adaptive.serialise({})))
    images = object_images(model.network.input_shape, FRAMES_A_TURN)
    pixels = list(as_input(images)[:, None])

    def feed_back(image: np.ndarray) -> None:
        state[:] = adapting({"image": image, "state": state})["state_next"]

    contenders = [
        (own, [{"x": np.ascontiguousarray(IMAGENET(image).transpose(2, 0, 1)[None])} for image in images]),
        (still, [{"image": image} for image in pixels]),
        (feed_back, pixels),
        (Runtime(model).step, list(images)),
    ]
    # A device runs one graph, so the first half of each turn only brings this one back into the caches.
    turns = np.array([[seconds_per_call(*each) for each in contenders] for _ in range(ROUNDS)])
    seconds = np.median(turns[..., FRAMES_A_TURN // 2 :], 2)
    ratios = " | ".join(f"{ratio:.2f}" for ratio in np.median(seconds[:, 1:] / seconds[:, :1], 0))
    return f"| {model.architecture} | {1000 * np.median(seconds[:, 0]):.2f} | {ratios} |"


def speed(folder: Path) -> None:
    print("| Network | Own graph, ms | Frozen | Adaptive | `Runtime.step` |\n|---|--:|--:|--:|--:|")
    for case in cases(folder):
        print(speed_row(*case), flush=True)


def memory(folder: Path) -> None:
    print("| Network | psutil, MiB | Account, MiB | Error |\n|---|--:|--:|--:|")
    for _, model in cases(folder):
        families.save_model(model, folder / "model.bfm")
        printed = subprocess.check_output([sys.executable, "-c", GROWTH, folder / "model.bfm"])
        found, account = (int(word) / 2**20 for word in printed.split())
        print(
            f"| {model.architecture} | {found:.1f} | {account:.1f} | {account / found - 1:+.0%} |", flush=True
        )


def latency(folder: Path) -> None:
    """Fits as `bitfleet profile` does, then predicts its own checks and the published networks."""
    fitted = round((1 - profiler.CHECKED_SHARE) * profiler.MOST_NETWORKS)
    models = chain(profiler.random_models(profiler.MOST_NETWORKS, 0), (model for _, model in cases(folder)))
    measured = profiler.time_models(models, 0.3)
    generated, published = measured[: 2 * profiler.MOST_NETWORKS], measured[2 * profiler.MOST_NETWORKS :]
    rates = profiler.fit_rates(generated[: 2 * fitted])
    print("| Networks | Timings | Within 15% | Median error | Worst |\n|---|--:|--:|--:|--:|")
    for name, timings in ("Generated", generated[2 * fitted :]), ("MobileNets and ResNet-18", published):
        errors = np.abs([timing.error(rates) for timing in timings])
        within = np.sum(errors <= profiler.TOLERANCE)
        print(f"| {name} | {len(errors)} | {within} | {np.median(errors):.1%} | {errors.max():.1%} |")
    for timing in published:
        if timing.method == DEFAULT_METHOD:
            print(f"{timing.network}: {timing.milliseconds:.2f} ms, {timing.error(rates):+.0%}")


def main() -> None:
    reports = {report.__name__: report for report in (speed, memory, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=reports)
    parser.add_argument(
        "--graphs", type=Path, default=Path(tempfile.gettempdir(), "bitfleet-ordinary-graphs")
    )
    arguments = parser.parse_args()
    arguments.graphs.mkdir(parents=True, exist_ok=True)
    reports[arguments.report](arguments.graphs)


if __name__ == "__main__":
    main()
