"""A frozen, fully integer file of an ordinary network, for NPUs and stock int8 runtimes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.exporter.metadata import describe
from bitfleet.exporter.self_check import Agreement, check_images, object_images, require_enough
from bitfleet.graphs.engines import LiteRt, OnnxRuntime, import_engine
from bitfleet.graphs.graph import Array
from bitfleet.graphs.int8_lowering import SIGNED, StockNetwork
from bitfleet.method_reference import UNADAPTED
from bitfleet.model_files import AnyModel
from bitfleet.ordinary import OrdinaryModel
from bitfleet.ordinary.int8_network import TOP_LEVEL, Grid, lacking
from bitfleet.quantising import quantise
from bitfleet.runtime import Runtime
from bitfleet.runtime.heads import feature_space_of, taught_lessons

CHECK_IMAGES = 12  # of each of two kinds
LEAST_CALIBRATION_IMAGES = 20
RUNTIMES = {
    "onnx": "ONNX Runtime, or an NPU's compiler",
    "tflite": "LiteRT, tflite-micro, or an NPU's compiler",
}
_SPARE_LOGITS, _SPARE_TAUGHT_LOGITS = 0.1, 0.5  # of their measured range, at each end
_LEAST_TAUGHT_RANGE = 16
_TOLERANCE, _TOLERATED_STEPS = 0.5, 2  # of the logits' deviation, and of their grid


def checked_int8_file(
    model: AnyModel, format: str, images: Array | None
) -> tuple[bytes, Agreement, Agreement | None]:
    """The file, and how it agrees with the model on generated and on given images."""
    if not isinstance(model, OrdinaryModel) or format not in RUNTIMES:
        raise BitfleetError("--int8 is for an ordinary network, with --format tflite or onnx")
    int8 = model.int8
    if int8 is None:
        if reason := lacking(model.network):
            raise BitfleetError(f"{model.name} cannot be made int8: it has {reason}")
        if images is None or len(images) < LEAST_CALIBRATION_IMAGES:
            raise BitfleetError(
                f"{model.name} is float, so --int8 needs --images with at least {LEAST_CALIBRATION_IMAGES} "
                "photos like those that it will see"
            )
        int8 = quantise(model.network, images)
    grid = _with_room(int8.grids[-1], is_taught=taught_lessons(model) > 0)
    stock = StockNetwork(replace(int8, grids=(*int8.grids[:-1], grid)), feature_space_of(model).centre)
    content, levels_of = _written(stock, format, describe(model))

    def check(frames: Array, reference: OrdinaryModel) -> Agreement:
        logits = (np.concatenate(list(map(levels_of, frames))) - grid.zero) * grid.scale
        return _require_close(logits, Runtime(reference, UNADAPTED).predict(frames), grid)

    # Generated images lie outside the grids, where only an int8 network answers as the file does.
    shape, rounded = model.network.input_shape, replace(model, network=int8.network, int8=int8)
    generated = np.concatenate([check_images(shape, CHECK_IMAGES), object_images(shape, CHECK_IMAGES)])
    return content, check(generated, rounded), None if images is None else check(images, model)


def _with_room(grid: Grid, *, is_taught: bool) -> Grid:
    """Two logits beyond the grid's end would tie. Lessons have moved them since their range was measured."""
    width = TOP_LEVEL * grid.scale
    spare = _SPARE_TAUGHT_LOGITS * max(width, _LEAST_TAUGHT_RANGE) if is_taught else _SPARE_LOGITS * width
    low = -grid.zero * grid.scale
    return Grid.spanning(low - spare, low + width + spare)


def _written(
    stock: StockNetwork, format: str, description: dict[str, object]
) -> tuple[bytes, Callable[[Array], Array]]:
    """The file, and a function that runs it on one image and gives the logits' levels from 0 to 255."""
    import_engine("onnx" if format == "onnx" else "ai_edge_litert")
    if format == "onnx":
        from bitfleet.graphs.int8_onnx import int8_onnx as write
    else:
        from bitfleet.graphs.int8_tflite import int8_tflite as write

    (scale, zero), (kind, offset) = stock.grids[-1], ("uint8", 0) if format == "onnx" else ("int8", SIGNED)
    image = f"{kind} [1, height, width, channels]: the preprocessed pixels" + (" minus 128" if offset else "")
    ends = {"inputs": {"image": image}, "logits": {"scale": scale, "zero_point": zero + offset}}
    content = write(stock, description | {"runtime": RUNTIMES[format]} | ends)
    engine = OnnxRuntime(content) if format == "onnx" else LiteRt(content)

    def levels_of(pixels: Array) -> Array:
        logits = engine({"image": (pixels[None].astype(int) + offset).astype(kind)})["logits"]
        return np.asarray(logits.astype(float) - offset)

    return content, levels_of


def _require_close(logits: Array, native: Array, grid: Grid) -> Agreement:
    """A stock runtime rounds more tensors than the C library does, so no logit is exactly the same."""
    reachable = np.clip(native, -grid.zero * grid.scale, (TOP_LEVEL - grid.zero) * grid.scale)
    tolerance = _TOLERANCE * (native - native.mean(1, keepdims=True)).std() + _TOLERATED_STEPS * grid.scale
    matches = np.sqrt(np.mean((logits - reachable) ** 2, axis=1)) <= tolerance
    require_enough(matches, 1.0, "logits")
    return Agreement(len(matches), int(matches.sum()), int(np.sum(logits.argmax(1) == native.argmax(1))))
