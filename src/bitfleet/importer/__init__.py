"""`bitfleet import`: a model from a user's own ONNX or TFLite classifier and photos."""

from bitfleet.importer.importer import Imported, import_model
from bitfleet.importer.preprocessing import Preprocessing

__all__ = ["Imported", "Preprocessing", "import_model"]
