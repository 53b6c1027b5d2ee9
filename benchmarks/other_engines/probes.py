"""Looking into a runtime: a block's integer sums, and where the time goes."""

import time
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitfleet.errors import BitfleetError
from bitfleet.model import Architecture
from bitfleet.runtime.frames import as_frames
from bitfleet.runtime.native import check, ffi, floats, lib
from bitfleet.runtime.runtime import Runtime

_TRIAL_SECONDS = 2e-4


def _binary_architecture(runtime: Runtime) -> Architecture:
    if not isinstance(runtime.architecture, Architecture):
        check(lib.BF_NEEDS_BINARY_BODY, runtime.architecture)
    return cast(Architecture, runtime.architecture)


def block_sums(runtime: Runtime, block: int, values: ArrayLike) -> NDArray[np.int16]:
    """The binary convolution's sums [H, W, C], for a block's float input [H, W, C]."""
    layer = _binary_architecture(runtime).layers[block]
    values = np.ascontiguousarray(values, np.float32)
    if values.shape != layer.input_shape:
        raise BitfleetError(f"block {block} takes {layer.input_shape}, not {values.shape}")
    sums = np.empty(layer.output_shape, np.int16)
    with runtime.lock:
        status = lib.bf_block_sums(runtime.handle, block, floats(values), ffi.from_buffer("int16_t[]", sums))
    check(status, f"block {block}")
    return sums


def _layer_names(runtime: Runtime) -> list[str]:
    return [
        "stem",
        *(f"{index + 1}: {block}" for index, block in enumerate(_binary_architecture(runtime).blocks)),
    ]


def layer_times(runtime: Runtime, images: ArrayLike) -> dict[str, float]:
    """Median nanoseconds in the stem, each block, the head and adaptation, over one step an image."""
    frames = as_frames(images, runtime.input_shape, batch=True)
    names = [*_layer_names(runtime), "head", "adaptation"]
    ticks = np.zeros((len(frames), len(names)), np.uint64)
    logits, clock = ffi.new("float[]", runtime.classes), ffi.addressof(lib, "bf_host_nanoseconds")
    with runtime.lock:
        for frame, row in zip(frames, ticks, strict=True):
            image, totals = ffi.from_buffer("uint8_t[]", frame), ffi.from_buffer("uint64_t[]", row)
            lib.bf_timed_step(runtime.handle, image, logits, clock, ffi.NULL, totals)
    return dict(zip(names, np.median(ticks, 0).tolist(), strict=True))


def kernel_rates(runtime: Runtime, trials: int = 30) -> dict[str, float]:
    """The best MACs a second of each layer's bare convolution: the stem's are float, the blocks' binary.

    Packing, statistics and the epilogue are left out, and the weights stay in the cache.
    """
    architecture = _binary_architecture(runtime)
    macs = [architecture.stem_macs, *(layer.macs for layer in architecture.layers)]

    def seconds(layer: int, repeats: int) -> float:
        with runtime.lock:
            start = time.perf_counter()
            lib.bf_repeat_kernel(runtime.handle, layer, repeats)
            return (time.perf_counter() - start) / repeats

    rates = {}
    for layer, name in enumerate(_layer_names(runtime)):
        repeats = 1 + int(_TRIAL_SECONDS / min(seconds(layer, 1) for _ in range(3)))
        rates[name] = macs[layer] / min(seconds(layer, repeats) for _ in range(trials))
    return rates
