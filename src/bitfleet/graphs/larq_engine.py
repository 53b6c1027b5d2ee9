"""Larq Compute Engine. numpy1_server.py loads this file, so it imports nothing from bitfleet."""

import importlib.util
import sys
from pathlib import Path
from typing import Any


class LarqEngine:
    def __init__(self, content: bytes, indirect: bool = False, xnnpack: bool = False) -> None:
        # The package's __init__ imports TensorFlow for its converter; its interpreter needs none.
        package = importlib.util.find_spec("larq_compute_engine")
        if package is None or package.origin is None:
            raise ModuleNotFoundError("No module named 'larq_compute_engine'")
        sys.path.append(str(Path(package.origin).parent / "tflite" / "python"))
        wrapper = importlib.import_module("interpreter_wrapper_lite")
        self._content = content  # the interpreter points into it
        self.interpreter = wrapper.LiteInterpreter(content, 1, False, indirect, xnnpack)

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(("logits", "recognised"), self.interpreter.predict([inputs["image"]]), strict=False))


ENGINES = {"larq": LarqEngine}
