"""Opening a user's ONNX or TFLite file within limits, and finding its image input."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from bitfleet.config.units import SIZE
from bitfleet.errors import BitfleetError, quoted
from bitfleet.files import StrPath
from bitfleet.graphs.engines import import_engine
from bitfleet.graphs.reading.views import QUANTISED
from bitfleet.model import Shape

MOST_BYTES = 512 * 2**20  # with the external data
MOST_NODES = 10_000
OLDEST_OPSET = 7
STANDARD_DOMAINS = ("", "ai.onnx")
_QUANTISING = ("Quant", "quant", "QLinear", "Integer", "QGemm")  # in an operator's name
_PIXEL_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.UINT8)
_CHANNELS = (1, 3)
_LARGEST_BATCH = 128


def load_onnx(source: StrPath | bytes) -> ModelProto:
    """The model with all its weights in memory. Bytes have no folder, and so no external data."""
    if isinstance(source, bytes):
        name, content, folder = "the pretrained network", source, None
    else:
        path = Path(source)
        if not path.is_file():
            raise BitfleetError(f"{path} is not a file")
        _check_size(str(path), path.stat().st_size)
        name, content, folder = str(path), path.read_bytes(), path.parent.resolve()
    model = _parsed(name, content)
    if not (model.graph.node and model.graph.output and opset_of(model)):
        raise BitfleetError(f"{name} is not an ONNX or TFLite model, or is damaged{_other_format(content)}")
    if any(sign in node.op_type for node in model.graph.node for sign in _QUANTISING):
        raise BitfleetError(f"{name} is quantised. {QUANTISED}")
    if len(model.graph.node) > MOST_NODES:
        raise BitfleetError(f"{name} has {len(model.graph.node):,} operators; the limit is {MOST_NODES:,}")
    if opset_of(model) < OLDEST_OPSET:
        raise BitfleetError(f"{name} has opset {opset_of(model)}; export it with {OLDEST_OPSET} or later")
    _load_external_data(model, name, folder, len(content))
    return model


def is_tflite(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def _parsed(name: str, content: bytes) -> ModelProto:
    if is_tflite(content):
        import_engine("ai_edge_litert")
        from bitfleet.graphs.reading.tflite_model import as_onnx

        return as_onnx(name, content)
    try:
        return onnx.load_model_from_string(content)
    except DecodeError:
        return ModelProto()


def opset_of(model: ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), default=0)


def _check_size(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise BitfleetError(f"{name} takes {SIZE.format(size)}; the limit is {SIZE.format(MOST_BYTES)}")


def _other_format(content: bytes) -> str:
    if content.startswith((b"PK", b"\x89HDF")):
        return ": it looks like a zip archive to unpack, or a torch or Keras file to export"
    if content.startswith(b"version https://git-lfs"):
        return ": it is a Git LFS pointer; run `git lfs pull`"
    return ""


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    """All that translation can meet: it refuses subgraphs, functions and sparse tensors."""
    yield from model.graph.initializer
    yield from (entry.t for node in model.graph.node for entry in node.attribute if entry.HasField("t"))


def _load_external_data(model: ModelProto, name: str, folder: Path | None, size: int) -> None:
    for tensor in _tensors(model):
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        # Links are followed first, so that none can lead out of the folder.
        path = None if folder is None or "\0" in location else (folder / location).resolve()
        if folder is None or path is None or not path.is_relative_to(folder):
            raise BitfleetError(
                f"{name} keeps weights in {quoted(location)}, which is outside the model's folder and is "
                "not read. Put the file itself beside the model"
            )
        if not path.is_file():
            raise BitfleetError(f"{name} keeps weights in {quoted(location)}, which is not beside it")
        offset, length = fields.get("offset", "0"), fields.get("length", "0")
        if not (offset.isdecimal() and length.isdecimal() and len(offset + length) < 40):
            raise BitfleetError(f"{name} is damaged: it does not say where its weights are in {path.name}")
        available = path.stat().st_size - int(offset)
        count = int(length) or available
        if not 0 <= count <= available:
            raise BitfleetError(f"{path} is shorter than {name} says; copy it again")
        _check_size(f"{name} with its external data", size := size + count)
        with open(path, "rb") as file:
            file.seek(int(offset))
            tensor.raw_data = file.read(count)
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]


class ImageInput(NamedTuple):
    name: str
    dtype: np.dtype
    axes: tuple[str, ...]  # "H", "W", "C", and "" for the batch
    batch: int
    sides: tuple[int, int] | None  # None if the graph takes any size
    channels: int

    def shape(self, sides: tuple[int, int]) -> Shape:
        return *sides, self.channels

    def feed(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """One [H, W, C] image as the graph takes it."""
        pixels = pixels.transpose(2, 0, 1) if self.axes[1] == "C" else pixels
        pixels = pixels.round() if self.dtype == np.uint8 else pixels
        return {self.name: np.repeat(pixels[None], self.batch, 0).astype(self.dtype)}


def image_input(model: ModelProto) -> ImageInput:
    # Old exporters list the weights among the inputs.
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [entry for entry in model.graph.input if entry.name not in weights]
    if len(inputs) != 1:
        names = ", ".join(quoted(entry.name) for entry in inputs[:5])
        raise BitfleetError(f"the graph must have one input, the image; it has {len(inputs)} ({names})")
    declared = inputs[0].type.tensor_type
    sizes = [max(dimension.dim_value, 0) for dimension in declared.shape.dim]  # 0 where it is free
    if declared.elem_type == TensorProto.INT8:
        raise BitfleetError(f"the graph takes quantised pixels. {QUANTISED}")
    if declared.elem_type not in _PIXEL_TYPES:
        raise BitfleetError("the graph's input must be float32, float16 or uint8 pixels")
    if len(sizes) != 4 or (sizes[1] in _CHANNELS) == (sizes[3] in _CHANNELS):
        raise BitfleetError(
            "the graph's input must be [N, C, H, W] or [N, H, W, C] with 1 or 3 channels, "
            f"not [{', '.join(str(size or '?') for size in sizes)}]"
        )
    if sizes[0] > _LARGEST_BATCH:
        raise BitfleetError(f"the graph takes batches of {sizes[0]:,} images; export it for one image")
    axes = ("", "C", "H", "W") if sizes[1] in _CHANNELS else ("", "H", "W", "C")
    height, width, channels = (sizes[axes.index(axis)] for axis in "HWC")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))
    sides = (height, width) if height and width else None
    return ImageInput(inputs[0].name, dtype, axes, sizes[0] or 1, sides, channels)
