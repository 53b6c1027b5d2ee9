"""A graph that is read and written again computes the same, in ONNX Runtime, LiteRT and torch."""

import warnings

import numpy as np
import pytest
from onnx import TensorProto

from bitfleet import BitfleetError
from bitfleet.graphs.engines import LiteRt, OnnxRuntime
from bitfleet.graphs.reading import image_input, load_onnx, reference_graph, translate
from bitfleet.graphs.replay import add_network, new_graph
from bitfleet.ordinary.taps import choose_taps

FIRST, LAST = ["n", 3, 13, 10], ["n", 13, 10, 3]
TO_FIRST, TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def torch_mobilenet(s):
    x = s("Div", s("Sub", "x", s.random(1, 3, 1, 1)), np.full((3, 1, 1), 0.3))
    x = s("HardSwish", s.conv(x, 8, 3, 3, strides=(2, 2), pads=(1,) * 4))
    wide = s("Clip", s.conv(s.conv(x, 24, 8), 24, 1, 5, group=24, pads=(2,) * 4), 0.0, 6.0)
    gate = s("HardSigmoid", s.conv(s("ReduceMean", wide, axes=(2, 3)), 24, 24), alpha=1 / 6)
    x = s("Add", s.conv(s("Mul", gate, wide), 8, 24), x)
    x = s("GlobalAveragePool", s("Mul", x, s("Sigmoid", x)))
    batch = s("Unsqueeze", s("Gather", s("Shape", x), 0), [0])
    x = s("Reshape", x, s("Concat", batch, [-1], axis=0))
    return s("Gemm", s("Dropout", x), s.random(4, 8), s("Identity", s.random(4)), transB=1)


def torch_resnet(s):
    x = s("Relu", s.conv("x", 8, 3, 7, pads=(3,) * 4))
    x = s("MaxPool", x, kernel_shape=(3, 3), strides=(2, 2), pads=(1,) * 4)
    norm = s.random(8), s.random(8), s.random(8), s.random(8) ** 2
    branch = s("BatchNormalization", s.conv(x, 8, 8, 3, strides=(2, 2), pads=(1,) * 4), *norm)
    return s.head(s("Relu", s("Add", branch, s.conv(x, 8, 8, strides=(2, 2)))), 8)


def keras_mobilenet(s):
    x = s("Transpose", s("Add", s("Mul", "x", 2.0), s.random(3)), perm=TO_FIRST)
    x = s("Transpose", s.conv(x, 8, 3, 3, strides=(2, 2), auto_pad="SAME_UPPER"), perm=TO_LAST)
    x = s("Mul", x, s("Mul", s("Min", s("Max", s("Add", x, 3.0), 0.0), 6.0), 1 / 6))
    x = s("Transpose", s("Pad", x, [0, 0, 1, 0, 0, 1, 2, 0]), perm=TO_FIRST)
    x = s("Transpose", s.conv(x, 16, 1, 3, group=8, strides=(2, 2)), perm=TO_LAST)
    squeezed = s("Reshape", s("ReduceMean", x, axes=(1, 2), keepdims=0), [-1, 16, 1, 1])
    x = s("Mul", x, s("Reshape", s("Sigmoid", s.conv(squeezed, 16, 16)), [-1, 1, 1, 16]))
    x = s("Squeeze", s("GlobalAveragePool", s("Transpose", x, perm=TO_FIRST)), [2, 3])
    return s("Identity", s("Softmax", s("Add", s("MatMul", x, s.random(16, 4)), s.random(4))))


def flattened_first(s):
    x = s("LeakyRelu", s.conv("x", 6, 3, 3, dilations=(2, 1), pads=(1, 0, 0, 2)), alpha=0.2)
    x = s("MaxPool", x, kernel_shape=(3, 3), strides=(2, 2), ceil_mode=1)
    return s("LogSoftmax", s("Gemm", s("Flatten", x), s.random(4, 6 * 5 * 5), transB=1, alpha=0.5))


def flattened_last(s):
    x = s("PRelu", s.conv(s("Transpose", "x", perm=TO_FIRST), 6, 3, 3), s.random(6, 1, 1))
    x = s("Transpose", s("MaxPool", x, kernel_shape=(2, 2), strides=(2, 2), pads=(1, 1, 0, 0)), perm=TO_LAST)
    return s(
        "MatMul", s("Relu", s("MatMul", s("Reshape", x, [0, -1]), s.random(6 * 6 * 4, 9))), s.random(9, 4)
    )


def branches(s):
    x = s.conv("x", 8, 3, 3, auto_pad="SAME_LOWER", strides=(1, 2))
    window = {"kernel_shape": (3, 3), "strides": (2, 2), "pads": (1, 1, 1, 1)}
    parts = [s("AveragePool", x, count_include_pad=counted, **window) for counted in (0, 1)]
    parts.append(s("Sub", 1.0, s.conv(x, 4, 4, group=2, strides=(2, 2))))
    x = s("Concat", *parts, s("Sub", *parts[:2]), axis=1)
    x = s("AveragePool", s("Clip", x, -0.3, 0.4), kernel_shape=(2, 2), strides=(2, 2), pads=(1, 1, 0, 0))
    return s("ReduceMax", s("ReduceMean", s("Relu", s.conv(x, 4, 28)), axes=[3], keepdims=0), axes=[-1])


def bytes_in_a_fixed_batch(s):
    x = s("Transpose", s("Div", s("Cast", "x", to=TensorProto.FLOAT), 255.0), perm=TO_FIRST)
    x = s("GlobalAveragePool", s.conv(x, 8, 3, 3))
    return s("Gemm", s("Reshape", x, [2, 8]), s("Transpose", s.random(4, 8)))


def shuffled(s):
    x = s.conv(s("Gather", "x", [2, 1, 0], axis=1), 12, 3, 3)
    left, right = s.outputs(2, "Split", x, [4, 8], axis=1)
    x = s("Concat", left, s("Relu", s.conv(right, 8, 8)), axis=1)
    groups = s("Transpose", s("Reshape", x, [1, 3, 4, 11, 8]), perm=(0, 2, 1, 3, 4))
    x = s("Reshape", groups, s("Shape", x))
    pairs = s("Reshape", s("Transpose", s("Reshape", x, [6, 2, -1]), perm=(1, 0, 2)), [2, -1, 6, 11, 8])
    backwards = s("Slice", x, [-1], [-99], [1], [-2])
    x = s("Sum", s("Gather", pairs, 0), s.random(6, 1, 1), s("Neg", s("Gather", pairs, 1)), backwards)
    x = s("Mean", s("Sum", x), s("Slice", s.conv(x, 8, 6), [0], [6], [1]))
    return s("Slice", s("ReduceSum", s("Max", x, -0.2, -0.1), [2, 3], keepdims=0), [1], [5], [1])


def colours_one_by_one(s):
    colours = (s("Unsqueeze", s("Mul", s("Gather", "x", at, axis=3), at + 1.0), [1]) for at in range(3))
    x = s("Transpose", s.conv(s("Concat", *colours, axis=1), 8, 3, 3), perm=TO_LAST)
    x = s("Transpose", s("Reshape", x, [1, 11, 8, 2, 4]), perm=(0, 1, 2, 4, 3))
    return s.head(s.conv(s("Transpose", s("Reshape", x, [1, 11, 8, 8]), perm=TO_FIRST), 8, 8), 8)


GRAPHS = [
    (shuffled, FIRST, {}),
    (colours_one_by_one, LAST, {}),
    (torch_mobilenet, FIRST, {}),
    (torch_resnet, FIRST, {}),
    (keras_mobilenet, LAST, {"opset": 13}),
    (flattened_first, FIRST, {}),
    (flattened_last, LAST, {}),
    (branches, FIRST, {}),
    (bytes_in_a_fixed_batch, [2, *LAST[1:]], {"dtype": TensorProto.UINT8}),
]


def assert_same_everywhere(content):
    import torch

    from bitfleet.training.torch_network import TorchNetwork

    graph = load_onnx(content)
    image = image_input(graph)
    network, nodes, _ = translate(graph, image.sides)
    pixels = np.random.default_rng(1).integers(0, 256, network.input_shape).astype(np.float32)
    pixels /= 1 if image.dtype == np.uint8 else 255
    (expected,) = OnnxRuntime(reference_graph(graph, nodes))(image.feed(pixels)).values()
    found = {}
    for format, engine in ("onnx", OnnxRuntime), ("tflite", LiteRt):
        written = new_graph(format)
        logits = add_network(written, network, written.image_input("image", network.input_shape))
        written.vector_output("logits", logits)
        found[format] = engine(written.serialise({}))({"image": pixels[None]})["logits"]
    module = TorchNetwork(network)
    found["torch"] = module(torch.tensor(pixels).permute(2, 0, 1)[None]).detach().numpy()
    for name, logits in found.items():
        np.testing.assert_allclose(logits[0], expected[0].ravel(), 0, 1e-3 * expected.std(), err_msg=name)
    return network


@pytest.mark.parametrize(("build", "shape", "options"), GRAPHS, ids=[build.__name__ for build, *_ in GRAPHS])
def test_what_exporters_write_is_read_exactly(tools, build, shape, options):
    sketch = tools.Sketch(shape, **options)
    assert assert_same_everywhere(sketch.model(build(sketch)).SerializeToString()).classes == 4


@pytest.mark.parametrize("groups", [1, 3])
def test_a_convolution_that_only_converts_colours_is_not_taken_for_the_stem(tools, groups):
    s = tools.Sketch(FIRST)
    stem = s.conv(s.conv("x", 3, 3 // groups, group=groups), 8, 3, 3, pads=(1,) * 4)
    network = assert_same_everywhere(s.model(s.head(s("Relu", stem), 8)).SerializeToString())
    assert network.shapes[choose_taps(network)[0]][2] == 8


def test_batch_norm_and_padding_fold_into_their_convolutions(tools):
    for build, shape, affines in (torch_resnet, FIRST, 0), (keras_mobilenet, LAST, 1):
        sketch = tools.Sketch(shape, opset=13)
        kinds = [layer.kind for layer in translate(sketch.model(build(sketch)), (13, 10)).network.layers]
        assert (kinds.count("affine"), kinds.count("pad")) == (affines, 0)


@pytest.mark.slow
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "name", ["mobilenetv2_100", "mobilenetv3_small_100", "mobilenetv4_conv_small", "resnet18"]
)
def test_timm_networks_from_torchs_exporter(name, channels_last, tmp_path):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    torch.manual_seed(0)
    module, example = timm.create_model(name, num_classes=6), torch.rand(4, 3, 64, 64)
    for norm in module.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            torch.nn.init.uniform_(norm.weight, 0.5, 1)
    module(example)
    if channels_last:
        module.register_forward_pre_hook(lambda _, inputs: inputs[0].permute(*TO_FIRST))
    example = example[:1].permute(*TO_LAST) if channels_last else example[:1]
    with warnings.catch_warnings(action="ignore"):
        opset = 11 if channels_last else 17
        torch.onnx.export(module.eval(), (example,), tmp_path / "net.onnx", dynamo=False, opset_version=opset)
    network = assert_same_everywhere((tmp_path / "net.onnx").read_bytes())
    taps = choose_taps(network)
    assert [network.shapes[tap][0] for tap in taps] == [32, 4 if "v4" in name else 8, 4, 2]
    # Mapping MobileNetV4's 8 x 8 output, behind which a ReLU feeds a depthwise layer, woke dead channels.
    gated = {
        network.layers[layer.inputs[0] - 1].inputs[0]
        for layer in network.layers[2:]
        if layer.kind == "convolution" and layer.weights.shape[3] == 1
        if network.layers[layer.inputs[0] - 1].kind == "clip"
    }
    assert gated.isdisjoint(taps[1:])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shufflenet_v2_x0_5", "ghostnet_050"])
def test_networks_that_split_and_shuffle_their_channels(name, tmp_path):
    timm, torch, torchvision = map(pytest.importorskip, ("timm", "torch", "torchvision"))
    torch.manual_seed(0)
    module = (timm.create_model if "ghost" in name else torchvision.models.get_model)(name, num_classes=6)
    for norm in module.modules():
        norm.momentum = 1.0
    module(example := torch.rand(4, 3, 64, 64))
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "opset_version": 17}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (example[:1],), tmp_path / "net.onnx", dynamo=False, **options)
    assert len(choose_taps(assert_same_everywhere((tmp_path / "net.onnx").read_bytes()))) == 4


def stem(s):
    return s.conv("x", 8, 3, 3)


REFUSALS = {
    "'Erf' (2), 'LayerNormalization' (1)": lambda s: s(
        "LayerNormalization", s("Erf", s("Erf", stem(s))), 1.0
    ),
    "Slice at 'n1': it splits the channels or the pixels": lambda s: s("Slice", stem(s), [1], [9], [2]),
    "'com.example.Conv'": lambda s: s("Conv", stem(s), domain="com.example"),
    "Reshape at 'n1': it splits the channels": lambda s: s("Reshape", stem(s), [1, 2, 4, 11, 8]),
    "ReduceMean at 'n1': it runs over the channels": lambda s: s("ReduceMean", stem(s), axes=[1]),
    "Add at 'n1': it has a constant that differs": lambda s: s("Add", stem(s), s.random(1, 1, 11, 8)),
    "Pad at 'n1': it pads with something other": lambda s: s("Pad", stem(s), [0, 0, 1, 1] * 2, mode="edge"),
    "Conv at 'n2': it does not slide": lambda s: s.conv(s("Transpose", stem(s), perm=(0, 3, 2, 1)), 8, 8),
    "Conv at 'n1': it is not valid": lambda s: s.conv(stem(s), 8, 5),
    "Conv at 'n0': it has weights that are not finite": lambda s: s(
        "Conv", "x", np.full((8, 3, 1, 1), np.nan)
    ),
    "Sqrt at 'n1': it is supported on shapes": lambda s: s("Sqrt", stem(s)),
    "ConstantOfShape at 'n0': it takes the graph's": lambda s: s(
        "Add", s("ConstantOfShape", [10**6] * 2), "x"
    ),
    "Pad at 'n0': it makes the network too large": lambda s: s("Pad", "x", [0, 0, 10**6, 10**6] * 2),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_expressed_is_refused_by_operator(tools, message):
    sketch = tools.Sketch(FIRST)
    with pytest.raises(BitfleetError) as refusal:
        translate(sketch.model(sketch.head(REFUSALS[message](sketch), 8)), (13, 10))
    assert message in str(refusal.value)


def test_a_graph_that_is_no_classifier_is_refused(tools):
    sketch = tools.Sketch(FIRST)
    with pytest.raises(BitfleetError, match="not one score for each class"):
        translate(sketch.model(stem(sketch)), (13, 10))
    with pytest.raises(BitfleetError, match="no convolution"):
        translate(sketch.model(sketch.head("x", 3)), (13, 10))
    with pytest.raises(BitfleetError, match=r"not \[\?, 5, 13, 10\]"):
        image_input(tools.Sketch(["n", 5, 13, 10]).model("x"))
