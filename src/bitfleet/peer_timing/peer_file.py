"""Someone else's classifier, as an ONNX or TFLite file with one image in and class scores out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bitfleet.data import Shape
from bitfleet.data.loading import check_shape
from bitfleet.errors import BitfleetError
from bitfleet.graphs.engines import LiteRt, OnnxRuntime, Tensors
from bitfleet.graphs.graph import Array
from bitfleet.outputs.kinds import opening_bytes

_ONNX_TYPES = {
    "float": np.float32,
    "float16": np.float16,
    "double": np.float64,
    "uint8": np.uint8,
    "int8": np.int8,
}
_CHANNELS = (1, 3)


class PeerFile:
    """Runs on one thread. An input that takes any size gets `default_side`."""

    def __init__(self, path: Path, default_side: int) -> None:
        self.path = path
        self.quantisation: tuple[float, int] | None = None  # an integer input's step and zero point
        is_tflite = opening_bytes(path)[4:8] == b"TFL3"
        self.engine_name = "LiteRT" if is_tflite else "ONNX Runtime"
        with self._refusing("open"):
            self._input, sides, self.dtype = self._open_tflite() if is_tflite else self._open_onnx()
        self._batched = len(sides) == 4
        self._channels_first, self.shape = self._layout(sides, default_side)
        blank = self.feed(np.zeros(self.shape))
        with self._refusing("run"):
            self._output = self._scores_among(self.engine(blank))
        self.classes = len(self.scores(blank))

    def feed(self, values: Array) -> Tensors:
        """The engine's input for an image [H, W, C] of the real values that the network expects."""
        if self.quantisation:
            values = values / self.quantisation[0] + self.quantisation[1]
        if np.issubdtype(self.dtype, np.integer):
            values = np.rint(values).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        values = values.transpose(2, 0, 1) if self._channels_first else values
        return {self._input: np.ascontiguousarray(values[None] if self._batched else values, self.dtype)}

    def scores(self, feed: Tensors) -> Array:
        return np.ravel(self.engine(feed)[self._output])

    def _open_tflite(self) -> tuple[str, list[Any], Any]:
        self.engine: Any = LiteRt(self.path.read_bytes())
        inputs = self.engine.interpreter.get_input_details()
        self._require_one([each["name"] for each in inputs])
        if inputs[0]["quantization"][0]:
            self.quantisation = inputs[0]["quantization"]
        return inputs[0]["name"], inputs[0]["shape"].tolist(), inputs[0]["dtype"]

    def _open_onnx(self) -> tuple[str, list[Any], Any]:
        self.engine = OnnxRuntime(self.path)
        inputs = self.engine.session.get_inputs()
        self._require_one([each.name for each in inputs])
        if (dtype := _ONNX_TYPES.get(inputs[0].type.removeprefix("tensor(").removesuffix(")"))) is None:
            raise BitfleetError(f"{self.path} takes a {inputs[0].type}, which is not an image")
        return inputs[0].name, inputs[0].shape, dtype

    def _require_one(self, inputs: list[str]) -> None:
        if len(inputs) != 1:
            raise BitfleetError(
                f"a peer takes one image, but {self.path} has the inputs: {', '.join(inputs)}"
            )

    def _layout(self, sides: list[Any], default_side: int) -> tuple[bool, Shape]:
        own = [side if isinstance(side, int) and side > 0 else None for side in sides]
        if len(own) not in (3, 4) or not (own[-1] in _CHANNELS or own[-3] in _CHANNELS):
            raise BitfleetError(f"{self.path} takes {sides}, which is not an image with 1 or 3 channels")
        if len(own) == 4 and own[0] not in (1, None):
            raise BitfleetError(f"{self.path} takes {own[0]} images at once; export it for one")
        first = own[-1] not in _CHANNELS
        height, width, channels = (
            side or default_side for side in ([*own[-2:], own[-3]] if first else own[-3:])
        )
        return first, check_shape((height, width, channels))

    def _scores_among(self, outputs: Tensors) -> str:
        vectors = [name for name, value in outputs.items() if np.squeeze(value).ndim == 1]
        named = [name for name in vectors if name in ("logits", "probabilities")]
        if not named and len({np.size(outputs[name]) for name in vectors}) != 1:
            shapes = ", ".join(f"{name} {list(np.shape(value))}" for name, value in outputs.items())
            raise BitfleetError(f"{self.path} should give one score a class, but it gives {shapes}")
        return (named or vectors)[0]

    @contextmanager
    def _refusing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except BitfleetError:
            raise
        except Exception as error:  # the engines' errors share no base class
            reason = " ".join(str(error).split())[:300]
            raise BitfleetError(f"{self.engine_name} cannot {verb} the peer {self.path}: {reason}") from error
