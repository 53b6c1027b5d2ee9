"""Fourteen ways in which exporting a network has failed other people, each with its report."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from bitfleet.errors import BitfleetError
from bitfleet.exporter import read_metadata
from bitfleet.exporter.graph_export import encode_graph, new_graph
from bitfleet.exporter.self_check import as_input, check_images, matching_logits
from bitfleet.graphs import numpy1
from bitfleet.graphs.engines import LiteRt
from bitfleet.graphs.graph import Affine, Tensor
from bitfleet.graphs.larq_graph import LarqGraph
from bitfleet.graphs.onnx_graph import OnnxGraph
from bitfleet.graphs.tflite_file import operator_names, read_tflite
from bitfleet.model import SearchSpace, random_model, random_supernet
from bitfleet.model.model_file import save_model
from bitfleet.runtime import Runtime

IDENTITY = Affine(1.0, 0.0)


def random_signs(*shape):
    return np.random.default_rng(0).choice(np.array([-1, 1], np.int8), shape)


def random_input(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def reference_sums(u, weights, stride=1):
    _, kernel, _, group_width = weights.shape
    signs = np.pad(np.where(u >= 0, 1, -1), [(kernel // 2,) * 2] * 2 + [(0, 0)], constant_values=1)
    windows = sliding_window_view(signs, (kernel, kernel), (0, 1))[::stride, ::stride]
    groups = u.shape[2] // group_width
    parts = zip(np.split(windows, groups, 2), np.split(weights.astype(int), groups), strict=True)
    return np.concatenate([np.einsum("hwcij,oijc->hwo", part, own) for part, own in parts], 2)


def exported_sums(target, x, weights, stride=1, before=IDENTITY, **options):
    """One binary convolution as a file of its own, whose output is the sums."""
    graph = new_graph(target.format)
    sums = graph.binary_convolve(graph.image_input("image", x.shape), before, weights, stride, None)
    key = sums.key
    if isinstance(graph, OnnxGraph):
        key = graph.node("Transpose", key, perm=(0, 2, 3, 1))
    graph.vector_output("logits", Tensor(graph, key, (1, 1, 1, int(np.prod(sums.shape)))))
    engine = target.open(graph.serialise({}), **options)
    return engine({"image": x[None]})["logits"].reshape(sums.shape[1:])


def assert_same_as_native(target, model):
    images = check_images(model.architecture.input_shape, 10, seed=5)
    native = Runtime(model, "source").predict(images)
    assert native.std(0).min() > 1e-3
    assert matching_logits(target.predict(model, images), native).sum() >= 9


def encoded(model, format, method="source"):
    return encode_graph(Runtime(model, method), format)


@pytest.mark.parametrize("scale", [1.0, -2.0])
def test_ties_and_both_zeros_have_the_sign_plus_one(target, scale):
    """github.com/itayhubara/BinaryNet.pytorch/issues/23: sign(0) = 0 makes a network ternary."""
    threshold = np.tile(np.float32([0, 0.5, -3, 0.25]), 8)
    step_aside = [np.nextafter(threshold + (threshold == 0), np.float32(way)) for way in (-9, 9)]
    x = np.stack([threshold, np.where(threshold == 0, np.float32(-0.0), threshold), *step_aside])[None]
    before = Affine(np.full(32, scale, np.float32), -scale * threshold)
    weights = np.concatenate([np.ones((1, 1, 1, 32), np.int8), random_signs(31, 1, 1, 32)])
    sums = exported_sums(target, x, weights, before=before)
    assert sums[0, :2, 0].tolist() == [32, 32]
    assert np.array_equal(sums, reference_sums(x * before.scale + before.shift, weights))


def test_a_latent_weight_of_zero_is_exported_as_plus_one(target):
    """github.com/liuzechun/ReActNet/issues/11: the same fault, in the weights."""
    supernet = random_supernet(SearchSpace.for_input((8, 8, 1), 3))
    supernet.tensors["stage0_0_latent"][:] = 0
    weights = supernet.extract(supernet.space.smallest()).block_weights[0]
    assert (exported_sums(target, np.ones((2, 2, 32), np.float32), weights) == 32).all()


def test_the_file_matches_torch_on_images_it_was_not_exported_with(target, small_model):
    """github.com/pytorch/pytorch/issues/51033: tracing left the binarisation out."""
    torch = pytest.importorskip("torch")
    from bitfleet.training.subnet_module import SubnetModule

    images = np.random.default_rng(7).integers(0, 256, (10, 10, 14, 3), np.uint8)
    with torch.no_grad():
        expected = SubnetModule(small_model)(torch.tensor(as_input(images)).permute(0, 3, 1, 2)).numpy()
    assert matching_logits(target.predict(small_model, images), expected).sum() >= 9


def test_padding_counts_as_plus_one(target):
    """github.com/larq/compute-engine/issues/49: with zero padding a corner would be 4C, not 9C."""
    weights = np.ones((32, 3, 3, 64), np.int8)
    assert (exported_sums(target, np.ones((4, 4, 64), np.float32), weights) == 9 * 64).all()
    corner = exported_sums(target, -np.ones((4, 4, 64), np.float32), weights)[0, 0]
    assert (corner == (5 - 4) * 64).all()


@pytest.mark.parametrize(("size", "kernel"), [((7, 8), 3), ((8, 7), 5), ((7, 8), 1)])
def test_stride_two_pads_both_sides_alike(target, size, kernel):
    """github.com/MPolaris/onnx2tflite/issues/5: TensorFlow's SAME pads the far side more."""
    x, weights = random_input(*size, 32), random_signs(32, kernel, kernel, 32)
    assert np.array_equal(exported_sums(target, x, weights, stride=2), reference_sums(x, weights, stride=2))


def test_gamma_may_be_negative_or_zero(target, small_model):
    """github.com/LeelaChessZero/lc0/pull/779: folding a norm assumed that gamma is positive."""
    for norm in small_model.norms:
        norm.gamma[::3] *= -1
        norm.gamma[1::8] = 0
        norm.beta[1::16] = 0
    small_model.slopes[0][:3] = -0.5, 0, 1.5
    assert_same_as_native(target, small_model)


def test_tflite_is_nhwc_without_transposes(tflite_target, small_model):
    """github.com/onnx/onnx-tensorflow/issues/862: a converted model stayed NCHW, and was slow."""
    model = read_tflite(encoded(small_model, "tflite"))
    (subgraph,) = model.subgraphs
    assert subgraph.tensors[subgraph.inputs[0]].shape.tolist() == [1, 10, 14, 3]
    assert "TRANSPOSE" not in operator_names(model)
    assert_same_as_native(tflite_target, small_model)


@pytest.mark.parametrize("method", ["source", "prior-norm"])
def test_onnx_has_an_old_opset_and_ir(onnx_target, small_model, method):
    """github.com/microsoft/onnxruntime/issues/20559: the IR version was too new to load."""
    content = encoded(small_model, "onnx", method)
    model = onnx.load_from_string(content)
    assert (model.ir_version, [(entry.domain, entry.version) for entry in model.opset_import]) == (
        7,
        [("", 13)],
    )
    onnx.checker.check_model(model, full_check=True)
    onnx_target.open(content)


def test_a_numpy_1_runtime_under_numpy_2_names_the_fix(monkeypatch, small_model):
    """github.com/Nachtzuster/BirdNET-Pi/issues/314: a fresh install failed with `_ARRAY_API not found`."""
    monkeypatch.setattr(numpy1, "environment_python", lambda: sys.executable)
    with pytest.raises(BitfleetError, match=r"under numpy 2.*pip install 'numpy<2'"):
        numpy1.Numpy1Engine("larq", encoded(small_model, "tflite"))


@pytest.mark.parametrize("method", ["source", "prior-norm"])
def test_operator_versions_are_known_to_old_runtimes(tflite_target, small_model, method):
    """github.com/tensorflow/tensorflow/issues/43232: an old runtime did not know CONV_2D's version."""
    content = encoded(small_model, "tflite", method)
    model = read_tflite(content)
    versions = [model.operatorCodes[each.opcodeIndex].version for each in model.subgraphs[0].operators]
    later = {pair for pair in zip(operator_names(model), versions, strict=True) if pair[1] > 1}
    assert later == {("DEQUANTIZE", 2)}  # for int8 weights
    tflite_target.open(content)


@pytest.mark.parametrize(("channels", "groups"), [(128, 1), (128, 2), (128, 4), (64, 4), (96, 2)])
def test_groups_wide_and_narrow_give_exact_sums(target, channels, groups):
    """github.com/larq/compute-engine/issues/745: grouped convolutions became unsupported operators."""
    x, weights = random_input(5, 4, channels), random_signs(64, 3, 3, channels // groups)
    assert np.array_equal(exported_sums(target, x, weights), reference_sums(x, weights))


@pytest.mark.slow
def test_narrow_groups_escape_larqs_silent_fault(open_target, monkeypatch):
    """Left whole, 16-channel groups run without an error and give wrong sums. Ours are split."""
    larq = open_target("larq")
    x, weights = random_input(5, 4, 64), random_signs(64, 3, 3, 16)
    assert np.array_equal(exported_sums(larq, x, weights, indirect=True), reference_sums(x, weights))

    def unsplit(graph, x, before, weights, stride, after):
        return graph._one_group(x, weights, stride, np.ones(64), np.zeros(64))

    monkeypatch.setattr(LarqGraph, "binary_convolve", unsplit)
    assert not np.array_equal(exported_sums(larq, x, weights, indirect=True), reference_sums(x, weights))


def test_only_larq_files_have_custom_operators_and_they_name_their_runtime(tmp_path, small_model):
    """github.com/larq/compute-engine/issues/633: stock runtimes cannot resolve LceQuantize."""
    assert not any(code.customCode for code in read_tflite(encoded(small_model, "tflite")).operatorCodes)
    path = tmp_path / "larq.tflite"
    path.write_bytes(encoded(small_model, "larq"))
    assert read_metadata(path)["runtime"].startswith("Larq Compute Engine only")
    with pytest.raises(RuntimeError, match="LceQuantize"):
        LiteRt(path.read_bytes())


@pytest.mark.parametrize(("format", "bits"), [("onnx", 1.45), ("larq", 1.45), ("tflite", 8.45)])
def test_files_keep_to_their_bits_a_weight(format, bits):
    """github.com/larq/compute-engine/issues/744: a converted binary network took 235 MB."""
    architecture = SearchSpace.for_input((32, 32, 3), 10).largest()
    weights = sum(layer.weight_count for layer in architecture.layers)
    assert 8 * len(encoded(random_model(architecture), format)) / weights < bits + 0.05


def test_no_export_has_conv_integer(small_model):
    """github.com/microsoft/onnxruntime/issues/6430: with int8 weights it does not load."""
    assert b"ConvInteger" not in encoded(small_model, "onnx")


def test_export_imports_neither_tensorflow_nor_torch(tmp_path, small_model):
    """github.com/larq/larq/issues/911: larq does not import under Keras 3."""
    save_model(small_model, tmp_path / "model.bfm")
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "larq", "torch"]))  # importing one now fails
from bitfleet.exporter import export_graph
for format in ("onnx", "tflite", "larq"):
    export_graph({str(tmp_path / "model.bfm")!r}, {str(tmp_path)!r} + "/" + format, format)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert {path.name for path in tmp_path.iterdir()} == {"model.bfm", "onnx", "tflite", "larq"}
