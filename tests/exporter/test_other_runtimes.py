"""Exported files in OpenCV and on mobile accelerators, and engines that are missing."""

import sys

import numpy as np
import onnx
import pytest

from bitfleet.errors import BitfleetError
from bitfleet.exporter import export_graph
from bitfleet.exporter.graph_export import encode_graph
from bitfleet.exporter.self_check import as_input, check_images, matching_logits
from bitfleet.graphs.tflite_file import operator_names, read_tflite
from bitfleet.runtime import Runtime


def test_opencv_runs_the_frozen_file(small_model):
    cv2 = pytest.importorskip("cv2")
    runtime = Runtime(small_model, "source")
    network = cv2.dnn.readNetFromONNX(np.frombuffer(encode_graph(runtime, "onnx"), np.uint8))
    images = check_images(runtime.input_shape, 8)
    logits = []
    for image in images:
        network.setInput(as_input(image[None]))
        logits.append(network.forward("logits").ravel())
    assert matching_logits(np.array(logits), runtime.predict(images)).sum() >= 7


@pytest.mark.slow  # the checker imports torch
def test_nnapi_and_core_ml_take_the_frozen_onnx_file_whole(small_model, tmp_path):
    from onnxruntime.tools import onnx_model_utils
    from onnxruntime.tools.mobile_helpers import usability_checker

    (tmp_path / "model.onnx").write_bytes(encode_graph(Runtime(small_model, "source"), "onnx"))
    onnx_model_utils.optimize_model(tmp_path / "model.onnx", tmp_path / "loaded.onnx")
    loaded = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "loaded.onnx"))
    plans = [usability_checker.check_nnapi_partitions(loaded, True)] + [
        usability_checker.check_coreml_partitions(loaded, True, f"coreml_supported_{kind}_ops.md")
        for kind in ("neuralnetwork", "mlprogram")
    ]
    assert [(plan.num_partitions, plan.unsupported_ops) for plan in plans] == [(1, set())] * 3


def test_no_tflite_convolution_has_groups(small_model):
    model = read_tflite(encode_graph(Runtime(small_model, "source"), "tflite"))
    (subgraph,) = model.subgraphs
    named = zip(operator_names(model), subgraph.operators, strict=True)
    convolutions = [operator.inputs[:2] for name, operator in named if name == "CONV_2D"]
    assert len(convolutions) > len(small_model.architecture.blocks)
    assert all(subgraph.tensors[x].shape[3] == subgraph.tensors[w].shape[3] for x, w in convolutions)


@pytest.mark.parametrize(
    ("format", "module", "package"),
    [
        ("onnx", "onnxruntime", "onnxruntime"),
        ("onnx", "onnx", "onnx"),
        ("tflite", "ai_edge_litert", "ai-edge-litert"),
        ("larq", "ai_edge_litert", "ai-edge-litert"),
    ],
)
def test_a_missing_engine_is_named(small_model, tmp_path, monkeypatch, format, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BitfleetError, match=f"needs {package}, which is not installed"):
        export_graph(small_model, tmp_path / "file", format)
    assert not any(tmp_path.iterdir())
