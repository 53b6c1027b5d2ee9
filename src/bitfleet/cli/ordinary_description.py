"""What this family's model and state files hold, as JSON values for `bitfleet inspect`."""

from pathlib import Path
from typing import Any

from bitfleet.method_reference import method_names
from bitfleet.ordinary.memory import plan_memory
from bitfleet.ordinary.model_file import fingerprint, load_model
from bitfleet.ordinary.state_file import read_state


def describe_model(path: Path) -> dict[str, Any]:
    model = load_model(path)
    architecture = model.architecture
    return {
        "kind": "model",
        "family": "ordinary",
        "file_bytes": path.stat().st_size,
        "fingerprint": f"{fingerprint(model):08x}",
        "input": architecture.input_shape,
        "labels": model.labels,
        "architecture": str(architecture),
        "parameters": architecture.parameters,
        "float_macs": architecture.macs,
        "adapted_tensors": [
            {"after_layer": tap, "shape": shape}
            for tap, shape in zip(model.taps, architecture.tap_shapes, strict=True)
        ],
        "ram_bytes": [
            {"method": method, "onnxruntime": plan_memory(architecture, method).total_bytes}
            for method in method_names("graph")
        ],
        "metadata": model.metadata,
    }


def describe_state(path: Path) -> dict[str, Any]:
    state = read_state(path)
    return {
        "kind": "state",
        "family": "ordinary",
        "file_bytes": path.stat().st_size,
        "model_fingerprint": f"{state.fingerprint:08x}",
        "method": state.method,
        "settings": state.settings,
    }
