"""Runs exported files in other projects' runtimes, behind one call: inputs in, outputs out.

Some runtimes need numpy 1 and so live in an environment of their own, which runs this file as
a script (see numpy1.py). It therefore imports nothing from bitfleet.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

Tensors = dict[str, Any]
Engine = Callable[[Tensors], Tensors]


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


def _require_numpy_1(engine: str) -> None:
    if not np.__version__.startswith("1."):
        raise RuntimeError(
            f"{engine} cannot open a model under numpy {np.__version__}: "
            f"run `{sys.executable} -m pip install 'numpy<2'`"
        )


class OnnxRuntime:
    def __init__(self, content: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._outputs = [output.name for output in self.session.get_outputs()]

    def __call__(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._outputs, self.session.run(self._outputs, inputs), strict=True))


class LiteRt:
    module = "ai_edge_litert.interpreter"

    def __init__(self, content: bytes) -> None:
        interpreter_class = importlib.import_module(self.module).Interpreter
        with _without_native_logging():
            self.interpreter = interpreter_class(model_content=content, num_threads=1)
            self.interpreter.allocate_tensors()
        self._inputs = {t["name"]: t["index"] for t in self.interpreter.get_input_details()}
        self._outputs = {t["name"]: t["index"] for t in self.interpreter.get_output_details()}

    def __call__(self, inputs: Tensors) -> Tensors:
        for name, index in self._inputs.items():
            self.interpreter.set_tensor(index, inputs[name])
        self.interpreter.invoke()
        return {name: self.interpreter.get_tensor(index) for name, index in self._outputs.items()}

    def undelegated(self) -> list[str]:
        """The operators that XNNPACK did not take. Its partitions come last in the list."""
        operators = self.interpreter._get_ops_details()
        partitions = [operator for operator in operators if operator["op_name"] == "DELEGATE"]
        provided = {int(index) for partition in partitions for index in partition["outputs"]}
        wanted = {int(index) for partition in partitions for index in partition["inputs"]}
        wanted |= set(self._outputs.values())
        return [op["op_name"] for op in operators if set(op["outputs"]) & (wanted - provided)]


class TfliteRuntime(LiteRt):
    module = "tflite_runtime.interpreter"

    def __init__(self, content: bytes) -> None:
        _require_numpy_1("tflite-runtime 2.14")
        super().__init__(content)


class TfliteMicro:
    """Micro knows tensors by position alone: the image and the logits first, then the state."""

    def __init__(self, content: bytes) -> None:
        from tflite_micro import runtime

        arena_size = 5 * len(content) + (16 << 20)  # int8 weights are widened to floats in it
        self.interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena_size)

    def __call__(self, inputs: Tensors) -> Tensors:
        for position, value in enumerate(inputs.values()):
            self.interpreter.set_input(value, position)
        self.interpreter.invoke()
        names = ["logits", *(f"{name}_next" for name in list(inputs)[1:])]
        return {name: self.interpreter.get_output(index) for index, name in enumerate(names)}


class LarqEngine:
    def __init__(self, content: bytes, indirect: bool = False, xnnpack: bool = False) -> None:
        _require_numpy_1("Larq Compute Engine")
        # The package's __init__ imports TensorFlow for its converter; its interpreter needs none.
        package = importlib.util.find_spec("larq_compute_engine")
        if package is None or package.origin is None:
            raise ModuleNotFoundError("No module named 'larq_compute_engine'")
        sys.path.append(str(Path(package.origin).parent / "tflite" / "python"))
        wrapper = importlib.import_module("interpreter_wrapper_lite")
        self._content = content  # the interpreter points into it
        self.interpreter = wrapper.LiteInterpreter(content, 1, False, indirect, xnnpack)

    def __call__(self, inputs: Tensors) -> Tensors:
        return {"logits": self.interpreter.predict([inputs["image"]])[0]}


ENGINES: dict[str, Callable[..., Engine]] = {
    "onnxruntime": OnnxRuntime,
    "litert": LiteRt,
    "tflite-runtime": TfliteRuntime,
    "tflite-micro": TfliteMicro,
    "larq": LarqEngine,
}


# On a busy machine a long frame is interrupted more often than a short one, so the wall clock
# would flatter the fastest engine. Windows counts a thread's own time too coarsely to use.
OWN_TIME = time.perf_counter if os.name == "nt" else time.thread_time


def seconds_per_call(
    call: Callable[[Any], object], arguments: list[Any], clock: Callable[[], float] = OWN_TIME
) -> list[float]:
    """The time that `call` takes on each argument, less what reading the clock takes."""
    reading = min(-clock() + clock() for _ in range(5))
    seconds = []
    for argument in arguments:
        start = clock()
        call(argument)
        seconds.append(clock() - start - reading)
    return seconds


def send(pipe: IO[bytes], message: Mapping[str, Any], tensors: Tensors) -> None:
    """One line of JSON, then the bytes of each tensor."""
    layout = [(name, value.dtype.str, value.shape, value.nbytes) for name, value in tensors.items()]
    pipe.write(json.dumps([message, layout]).encode() + b"\n")
    pipe.writelines(value.tobytes() for value in tensors.values())
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[dict[str, Any], Tensors]:
    line = pipe.readline()
    if not line:
        raise EOFError
    message, layout = json.loads(line)
    return message, {
        name: np.frombuffer(pipe.read(size), dtype).reshape(shape).copy()
        for name, dtype, shape, size in layout
    }


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    engine: Any = None
    while True:
        request, tensors = receive(requests)
        if request["do"] == "open":
            engine = ENGINES[request["engine"]](tensors["file"].tobytes(), **request["options"])
            send(replies, {}, {})
        elif request["do"] == "run":
            send(replies, {}, engine(tensors))
        elif request["do"] == "time":
            frames = [{"image": image[None]} for image in islice(cycle(tensors["images"]), request["count"])]
            send(replies, {"seconds": seconds_per_call(engine, frames)}, {})
        else:
            send(replies, {"operators": engine.undelegated()}, {})


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as reply_pipe:
        os.dup2(2, 1)  # whatever an engine prints must stay out of the replies
        try:
            _serve(sys.stdin.buffer, reply_pipe)
        except EOFError:
            pass
        except Exception as error:
            send(reply_pipe, {"error": str(error)}, {})
