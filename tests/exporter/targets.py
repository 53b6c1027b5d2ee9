"""Every engine that the tests and benchmarks/export_fidelity.py run exported files in."""

import runpy
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bitfleet.exporter.graph_export import encode_graph
from bitfleet.exporter.graph_state import StateLayout
from bitfleet.exporter.self_check import as_input
from bitfleet.exporter.stream_check import run_frozen
from bitfleet.graphs import numpy1
from bitfleet.graphs.engines import LiteRt, OnnxRuntime
from bitfleet.graphs.larq_stand_in import lower_to_builtins
from bitfleet.model.prior_rule import rule_tables
from bitfleet.runtime import Runtime

OLD_ENGINES = str(Path(__file__).with_name("old_engines.py"))
# name: (format, engine, the package that it needs in the numpy 1 environment)
TARGETS = {
    "onnxruntime": ("onnx", "onnxruntime", None),
    "litert": ("tflite", "litert", None),
    "litert-float16": ("tflite", "float16", None),
    "larq-stand-in": ("larq", "litert", None),
    "onnxruntime-1.16": ("onnx", "onnxruntime", "onnxruntime"),
    "tflite-runtime": ("tflite", "tflite-runtime", "tflite_runtime"),
    "tflite-micro": ("tflite", "tflite-micro", "tflite_micro"),
    "larq": ("larq", "larq", "larq_compute_engine"),
}


class Target(ExitStack):
    """A format, and an engine that runs it."""

    def __init__(self, name):
        super().__init__()
        self.name = name
        self.format, self._engine, self._package = TARGETS[name]
        self.missing = self._package and not numpy1.has_package(self._package)

    def open(self, content, **options):
        if self._package:
            options |= {} if self._engine == "larq" else {"source": OLD_ENGINES}
            return self.enter_context(numpy1.Numpy1Engine(self._engine, content, **options))
        if self._engine == "float16":
            return runpy.run_path(str(Path(__file__).with_name("half_precision.py")))["LiteRtFloat16"](
                content
            )
        if self.format == "onnx":
            return OnnxRuntime(content)
        return LiteRt(lower_to_builtins(content) if self.format == "larq" else content)

    def export(self, model, method="source"):
        return self.open(encode_graph(Runtime(model, method), self.format))

    @staticmethod
    def run_adaptive(engine, runtime, images):
        """Each output for all frames, with the state fed back from zeros as an app does."""
        state, rows = np.zeros((1, StateLayout.of(rule_tables(runtime.model)).size), np.float32), []
        for image in images:
            rows.append(engine({"image": as_input(image[None]), "state": state}))
            state = rows[-1].pop("state_next")
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    def predict(self, model, images):
        return run_frozen(self.export(model), images)
