"""From an ONNX or TFLite file, as any exporter writes it, to a `Network`."""

from bitfleet.graphs.reading.onnx_file import ImageInput, image_input, is_tflite, load_onnx
from bitfleet.graphs.reading.translation import Translation, reference_graph, translate

__all__ = [
    "ImageInput",
    "Translation",
    "image_input",
    "is_tflite",
    "load_onnx",
    "reference_graph",
    "translate",
]
