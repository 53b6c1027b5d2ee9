from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from bitfleet.data import load_dataset
from bitfleet.importer import Preprocessing, import_model

SIDE = 24
# Under `sorted`, Blue comes first.
COLOURS = {"amber": (200, 140, 60), "Blue": (60, 110, 200), "green": (90, 170, 90), "grey": (130, 130, 130)}
IMAGENET = Preprocessing(1, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Sketch:
    """An ONNX graph, one operator a call. Arrays and lists among the inputs become initializers."""

    def __init__(self, shape, opset=17, dtype=TensorProto.FLOAT):
        self.nodes, self.weights, self.opset = [], [], opset
        self.input = helper.make_tensor_value_info("x", dtype, shape)
        self.rng = np.random.default_rng(0)

    def __call__(self, operator, *inputs, **attributes):
        name = f"n{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, list(map(self._named, inputs)), [name], name, **attributes)
        )
        return name

    def outputs(self, count, operator, *inputs, **attributes):
        name = self(operator, *inputs, **attributes)
        self.nodes[-1].output.extend(f"{name}.{number}" for number in range(1, count))
        return list(self.nodes[-1].output)

    def _named(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        name = f"w{len(self.weights)}"
        self.weights.append(
            numpy_helper.from_array(array.astype("f4") if array.dtype == "f8" else array, name)
        )
        return name

    def random(self, *shape):
        return self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)

    def conv(self, x, filters, inputs, kernel=1, **attributes):
        return self(
            "Conv", x, self.random(filters, inputs, kernel, kernel), self.random(filters), **attributes
        )

    def head(self, x, channels, classes=4):
        features = self("Flatten", self("GlobalAveragePool", x))
        return self("Gemm", features, self.random(classes, channels), self.random(classes), transB=1)

    def model(self, *outputs):
        declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", [self.input], declared, self.weights)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", self.opset)])


def run_onnx(model, pixels):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": pixels})[0]


@pytest.fixture(scope="session")
def tools():
    return SimpleNamespace(Sketch=Sketch, run_onnx=run_onnx, IMAGENET=IMAGENET, SIDE=SIDE)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Class folders of a textured square on a plain backdrop, whose colour is its class."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for number in range(50):
            scene, (top, left) = rng.normal(100, 6) + rng.normal(0, 3, (SIDE, SIDE, 3)), rng.integers(1, 8, 2)
            texture = rng.normal(0, rng.uniform(15, 35), (5, 5, 1)).repeat(3, 0).repeat(3, 1)
            scene[top : top + 15, left : left + 15] = texture + rng.normal(colour, 8)
            pixels = scene.clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="session")
def source(photos):
    """Training photos, with their classes numbered in sorted order."""
    dataset = load_dataset(photos, (SIDE, SIDE, 3))
    positions = np.array([sorted(COLOURS).index(name) for name in dataset.labels])
    return np.asarray(dataset.train.images), positions[dataset.train.labels]


@pytest.fixture(scope="session")
def fitted_graph(source):
    """Makes a small classifier whose head is fitted to the photos under some preprocessing."""

    def fit(preprocessing=IMAGENET, order=(0, 1, 2, 3), channels_last=False, sides=(SIDE, SIDE)):
        sketch = Sketch(["n", *sides, 3] if channels_last else ["n", 3, *sides])
        x = sketch("Transpose", "x", perm=(0, 3, 1, 2)) if channels_last else "x"
        x = sketch("Relu", sketch.conv(x, 16, 3, 3, strides=(2, 2), pads=(1,) * 4))
        x = sketch("Relu", sketch.conv(x, 16, 16, 3, strides=(2, 2), pads=(1,) * 4))
        x = sketch("Relu", sketch("Add", x, sketch.conv(x, 16, 1, 3, group=16, pads=(1,) * 4)))
        x = sketch("Flatten", sketch("GlobalAveragePool", x))
        images, labels = source
        pixels = preprocessing(images)
        features = run_onnx(sketch.model(x), pixels if channels_last else pixels.transpose(0, 3, 1, 2))
        centre = features.mean(0)
        centred, targets = features - centre, 8 * np.eye(4)[labels][:, order]
        gram = centred.T @ centred
        weights = np.linalg.solve(gram + 1e-4 * np.trace(gram) * np.eye(16), centred.T @ targets)
        return sketch.model(sketch("Gemm", x, weights, -centre @ weights))

    return fit


@pytest.fixture(scope="session")
def model(fitted_graph, photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "colours.onnx"
    onnx.save(fitted_graph(), path)
    return import_model(path, str(photos), IMAGENET, int8=False).model


@pytest.fixture(scope="session")
def streams(source):
    """Photos in random order, clean and through a hazy lens with a colour cast."""
    images, labels = source
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(len(labels)), 2))
    shifted = (images[rows] * 0.6 + np.array([90, 70, 40])).astype(np.uint8)
    return SimpleNamespace(clean=images[rows], shifted=shifted, labels=labels[rows])
