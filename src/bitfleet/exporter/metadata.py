"""What an exported file says about itself: its labels, and how to prepare an image for it."""

import json
from pathlib import Path
from typing import Any

from bitfleet import __version__
from bitfleet.data.images import PREPROCESSING
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.graphs.engines import import_engine
from bitfleet.model_files import AnyModel
from bitfleet.outputs.kinds import opening_bytes

_MOST_BYTES = 2**31  # of a protocol buffer and of a flat buffer alike
_ONNX_PRODUCER = b"\x12\x08bitfleet"  # the field that follows the IR version


def describe(model: AnyModel) -> dict[str, Any]:
    height, width, channels = model.architecture.input_shape
    return {
        "bitfleet": __version__,
        "architecture": str(model.architecture),
        "labels": list(model.labels),
        "preprocessing": {
            "height": height,
            "width": width,
            "colour": "grey" if channels == 1 else "RGB",
            "fit": model.fit,
            "steps": PREPROCESSING[model.fit],
        },
    }


def read_metadata(path: StrPath) -> dict[str, Any]:
    """The description inside an ONNX, TFLite or Larq file that bitfleet wrote."""
    if Path(path).stat().st_size >= _MOST_BYTES:
        raise BitfleetError(f"{path} is not a file that `bitfleet export` wrote: it has 2 GiB or more")
    content = Path(path).read_bytes()
    is_tflite = content[4:8] == b"TFL3"
    import_engine("ai_edge_litert" if is_tflite else "onnx")
    try:
        return dict(json.loads(_tflite_entry(content) if is_tflite else _onnx_entry(content)))
    except Exception as error:  # the two parsers raise many kinds on a damaged file
        raise BitfleetError(f"{path} is not a file that `bitfleet export` wrote") from error


def is_export(path: Path, is_onnx: bool) -> bool:
    """Whether bitfleet wrote this file, as ONNX or else as TFLite."""
    opening = opening_bytes(path)
    if is_onnx:
        return opening[2:].startswith(_ONNX_PRODUCER)
    try:
        return opening[4:8] == b"TFL3" and bool(read_metadata(path))
    except BitfleetError:
        return False


def _tflite_entry(content: bytes) -> bytes:
    from bitfleet.graphs.tflite_file import read_tflite

    model = read_tflite(content)
    (entry,) = (entry for entry in model.metadata if entry.name == b"bitfleet")
    return bytes(model.buffers[entry.buffer].data)


def _onnx_entry(content: bytes) -> str:
    import onnx

    (entry,) = (entry for entry in onnx.load_from_string(content).metadata_props if entry.key == "bitfleet")
    return str(entry.value)
