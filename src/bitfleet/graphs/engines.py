"""ONNX Runtime and LiteRT behind one call: named inputs in, named outputs out."""

import importlib
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from bitfleet.errors import BitfleetError

Tensors = dict[str, Any]
Engine = Callable[[Tensors], Tensors]


def import_engine(module: str) -> ModuleType:
    """A module of onnx, onnxruntime or ai-edge-litert, which some platforms have no build of."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise BitfleetError(
            f"this needs {package}, which is not installed. Run `pip install {package}`, or use another "
            f"computer if it has no build for {platform.system()} on {platform.machine()}"
        ) from error


@contextmanager
def _without_native_logging() -> Iterator[None]:
    """TFLite announces its delegate on the C library's stderr, and has no switch for that."""
    original = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def session_from(source: bytes | Path, threads: int = 1, *, plans_memory: bool = True) -> Any:
    """An ONNX Runtime session. Give a path if the weights lie in a second file."""
    onnxruntime = import_engine("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.enable_mem_pattern = plans_memory
    options.log_severity_level = 4  # errors reach the caller as exceptions, and need no copy on stderr
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


class OnnxRuntime:
    def __init__(self, source: bytes | Path) -> None:
        self.session = session_from(source)
        self._outputs = [output.name for output in self.session.get_outputs()]

    def __call__(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._outputs, self.session.run(self._outputs, inputs), strict=True))


class LiteRt:
    def __init__(self, content: bytes, *, keeps_tensors: bool = False) -> None:
        litert = import_engine("ai_edge_litert.interpreter")
        plain = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        keeping = {"experimental_preserve_all_tensors": True, "experimental_op_resolver_type": plain}
        with _without_native_logging():
            self.interpreter = litert.Interpreter(
                model_content=content, num_threads=1, **(keeping if keeps_tensors else {})
            )
            self.interpreter.allocate_tensors()
        self._inputs = {t["name"]: t["index"] for t in self.interpreter.get_input_details()}
        self._outputs = {t["name"]: t["index"] for t in self.interpreter.get_output_details()}

    def __call__(self, inputs: Tensors) -> Tensors:
        for name, index in self._inputs.items():
            self.interpreter.set_tensor(index, inputs[name])
        self.interpreter.invoke()
        return {name: self.interpreter.get_tensor(index) for name, index in self._outputs.items()}

    def tensor(self, number: int, image: Any) -> Any:
        """With `keeps_tensors`, any tensor of a graph whose one input is an image, at any size."""
        ((name, index),) = self._inputs.items()
        with _without_native_logging():
            self.interpreter.resize_tensor_input(index, image.shape)
            self.interpreter.allocate_tensors()
            self({name: image})
        return self.interpreter.get_tensor(number)
