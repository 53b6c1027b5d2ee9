"""Predicting and adapting in int8, beside LiteRT predicting with the same network, on one thread.

python benchmarks/int8_speed.py [NAME@SIZE ...] [--kernels avx2] [--layers] [--keep FOLDER]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from bitfleet.device_profiles.int8_cost import layer_work
from bitfleet.device_profiles.random_networks import untrained_model
from bitfleet.exporter.self_check import object_images
from bitfleet.families.pretrained import network_at
from bitfleet.graphs.engines import LiteRt
from bitfleet.graphs.frame_timing import seconds_per_call
from bitfleet.graphs.int8_lowering import StockNetwork
from bitfleet.graphs.int8_tflite import int8_tflite
from bitfleet.model_files import load_model, save_model
from bitfleet.ordinary import OrdinaryModel
from bitfleet.ordinary.int8_file import KINDS
from bitfleet.quantising import quantise
from bitfleet.runtime import Runtime
from bitfleet.runtime.native import ffi, lib

TIMM_NAMES = {
    "mobilenetv4": "mobilenetv4_conv_small.e2400_r224_in1k",
    "mobilenetv3": "mobilenetv3_small_100.lamb_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
}
NETWORKS = [
    *(f"mobilenetv{version}@{size}" for version in (4, 3) for size in (96, 160, 224)),
    "mobilenetv2@224",
]
FRAMES_A_TURN = 6


def int8_model(name: str, folder: Path | None) -> OrdinaryModel:
    """Its head is untrained, and it takes every frame for an object, so that it learns from each."""
    if folder and (folder / f"{name}.bfm").exists():
        return load_model(folder / f"{name}.bfm")
    from bitfleet.training.pretrained import PretrainedNet

    family, size = name.split("@")
    pretrained = PretrainedNet(TIMM_NAMES[family])
    pretrained.body.reset_classifier(10)
    network = network_at(pretrained.exported((int(size),)), int(size))
    int8 = quantise(network, object_images(network.input_shape, 4))
    # LiteRT needs three operators for a hard swish with slopes by channel, and one for the usual kind.
    layers = (
        replace(each, weights=None) if each.kind == "hard_swish" else each for each in int8.network.layers
    )
    int8 = replace(int8, network=replace(int8.network, layers=tuple(layers)))
    model = untrained_model(family, int8.network)
    tables = replace(model.tables, recogniser=replace(model.tables.recogniser, presence_bias=1e4))
    model = replace(model, int8=int8, tables=tables)
    if folder:
        save_model(model, folder / f"{name}.bfm")
    return model


def side_by_side(runtime: Runtime, frames: np.ndarray, seconds: float) -> tuple[float, float, float]:
    """The median milliseconds of each, and the median of their ratio in turns next to each other."""
    litert = LiteRt(int8_tflite(StockNetwork(runtime.model.int8), {})).interpreter
    (image,), (logits,) = litert.get_input_details(), litert.get_output_details()

    def predict(frame: np.ndarray) -> np.ndarray:
        litert.set_tensor(image["index"], frame)
        litert.invoke()
        return litert.get_tensor(logits["index"])

    contenders = (runtime.step, list(frames)), (predict, list((frames[:, None] ^ 128).view(np.int8)))
    turns, end = [], time.monotonic() + seconds
    while len(turns) < 5 or time.monotonic() < end:
        # The first frames of a turn bring the weights back into the caches.
        turns.append([1000 * np.median(seconds_per_call(*each)[2:]) for each in contenders])
    ours, theirs = np.transpose(turns)
    return np.median(ours), np.median(theirs), np.median(theirs / ours)


def layer_times(runtime: Runtime, frames: np.ndarray) -> np.ndarray:
    """Each layer's least nanoseconds."""
    ticks = np.zeros((20, len(frames), len(runtime.architecture.int8.records)), np.uint64)
    clock = ffi.addressof(lib, "bf_host_nanoseconds")
    for repeat, index in np.ndindex(ticks.shape[:2]):
        image, row = (
            ffi.from_buffer("uint8_t[]", frames[index]),
            ffi.from_buffer("uint64_t[]", ticks[repeat, index]),
        )
        lib.bf_time_int8_layers(runtime.handle, image, clock, ffi.NULL, row)
    return ticks.min((0, 1))


def layer_table(runtime: Runtime, frames: np.ndarray, peak: float | None) -> str:
    """Two layers around a streamed tensor run together, and share a row."""
    outline, rows = runtime.architecture.int8, []
    nanoseconds = layer_times(runtime, frames)
    for number, counts in layer_work(outline).items():
        record, macs = outline.records[number], sum(count for unit, count in counts.items() if "_mac" in unit)
        window = "" if record["kernel"].max() == 1 else "{}×{} ".format(*record["kernel"])
        name = f"{window}{KINDS[record['kind']]} to {'×'.join(map(str, record['shape']))}"
        if nanoseconds[number]:
            rows.append([name, macs, nanoseconds[number]])
        else:
            rows[-1][:2] = f"{rows[-1][0]}, {name}", rows[-1][1] + macs
    rows.append(["all", sum(row[1] for row in rows), nanoseconds.sum()])
    peak = peak or max(macs / taken for _, macs, taken in rows)
    lines = [f"| Layer | µs | Share of the time | GMAC/s | Of {peak:.0f} GMAC/s |", "|---|--:|--:|--:|--:|"]
    for name, macs, taken in rows:
        rate = f"{macs / taken:.0f} | {macs / taken / peak:.0%}" if macs else " | "
        lines.append(f"| {name} | {taken / 1000:.1f} | {taken / nanoseconds.sum():.1%} | {rate} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--kernels", help="by default the fastest; avx2 leaves out every kind of VNNI")
    parser.add_argument("--seconds", type=float, default=3, help="for each network")
    parser.add_argument("--layers", action="store_true", help="also show where the time goes")
    parser.add_argument("--peak", type=float, help="the processor's GMAC/s; by default the fastest layer's")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the models for the next run")
    options, tables = parser.parse_args(), []
    print("| Network | MACs | bitfleet, adapting | LiteRT, frozen | Times as fast |\n|---|--:|--:|--:|--:|")
    for name in options.networks:
        runtime = Runtime(int8_model(name, options.keep), kernels=options.kernels)
        frames = object_images(runtime.input_shape, FRAMES_A_TURN)
        ours, theirs, ratio = side_by_side(runtime, frames, options.seconds)
        macs = runtime.architecture.macs / 1e6
        print(f"| {name} | {macs:.0f} M | {ours:.2f} ms | {theirs:.2f} ms | {ratio:.2f} |", flush=True)
        if options.layers:
            tables.append(f"\n{name}\n\n{layer_table(runtime, frames, options.peak)}")
    print(*tables, sep="\n")


if __name__ == "__main__":
    main()
