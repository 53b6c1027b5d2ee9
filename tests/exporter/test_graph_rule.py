"""`prior-norm` in graph operators against the numpy rule, around a small float network."""

import numpy as np
import pytest

from bitfleet.data import Schedule, Stream
from bitfleet.errors import BitfleetError
from bitfleet.exporter import graph_state
from bitfleet.exporter.graph_export import new_graph
from bitfleet.exporter.graph_state import StateLayout
from bitfleet.exporter.prior_norm import PriorNorm
from bitfleet.exporter.recognition import FrameMoments
from bitfleet.exporter.self_check import as_input
from bitfleet.graphs.engines import LiteRt, OnnxRuntime
from bitfleet.method_reference import prior_norm as rule
from bitfleet.method_reference.calibration import Measured, calibrate_rule
from bitfleet.method_reference.tables import Moments
from bitfleet.method_reference.tally import Tally
from bitfleet.model.report_file import decode_report, encode_report

SHAPE, WIDTHS, FRAMES = (28, 28, 1), (16, 48), 400


class Network:
    """Two patch convolutions with random filters, and a head fitted by least squares."""

    def __init__(self, images, labels):
        rng = np.random.default_rng(0)
        self.filters = rng.normal(0, 1, (16, 4, 4, 1)), rng.normal(0, 0.1, (48, 7, 7, 16))[:, :3, :3]
        self.head = np.eye(48)
        features = self.measure(images).logits
        self.head = np.linalg.lstsq(features, 12 * np.eye(10)[labels], rcond=None)[0].T
        self.tables = calibrate_rule(self.measure, WIDTHS, images, labels)

    def layer(self, number, x):
        size = self.filters[number].shape[1]
        patches = np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))[:, ::size, ::size]
        return np.tensordot(patches, self.filters[number].transpose(3, 1, 2, 0), 3)

    def measure(self, images, state=None):
        x, means, variances = images / 255, [], []
        for number, own in enumerate((slice(0, 16), slice(16, 64))):
            x = self.layer(number, x)
            means.append(x.mean((1, 2)))
            variances.append(x.var((1, 2)))
            if state is not None:
                tables = self.tables
                if number == 0:
                    first = tables.whitened(Moments(*(np.resize(each, 64) for each in (*means, *variances))))
                    shift, stretch = rule.correction(tables, state, rule.signature_of(tables, first))
                x = tables.mean[own] + (x - (tables.mean + shift * tables.deviation)[own]) / stretch[own]
            x = np.maximum(x, 0)
        return Measured(np.hstack(means), np.hstack(variances), x.mean((1, 2)) @ self.head.T)

    def step(self, state, image):
        mean, variance, logits = (each[0].astype("f") for each in self.measure(image[None], state))
        return logits, rule.learn(self.tables, state, self.tables.whitened(Moments(mean, variance)), logits)

    def file(self, format, adaptive=True, start=None):
        graph = new_graph(format)
        x = image = graph.image_input("image", SHAPE)
        watcher = PriorNorm(graph, self.tables, start=start) if adaptive else FrameMoments(graph, self.tables)
        for number, filters in enumerate(self.filters):
            x = graph.convolve(x, filters, None, filters.shape[1], 0)
            if adaptive:
                x = watcher.observe(number, x)(x)
            else:
                watcher.measure(x)
            x = graph.combine("maximum", x, 0.0)
        logits = graph.dense(graph.global_mean(x), self.head)
        watcher.add_outputs(*([image] if adaptive else []), logits)
        return graph.serialise(watcher.describe(fingerprint=77) if adaptive else {})


@pytest.fixture(scope="module")
def network(fashion):
    return Network(fashion.held_out.images[:400], fashion.held_out.labels[:400])


@pytest.fixture(scope="module")
def frames(fashion):
    """Long and short spells of several conditions, with repeated and empty frames among them."""
    schedule = Schedule.sequence(["gaussian_noise", "contrast", "brightness", "fog"], 5, FRAMES)
    images = Stream(fashion.held_out, schedule, FRAMES).take(np.arange(FRAMES)).images.copy()
    images[:50], images[300::7] = fashion.held_out.images[:50], fashion.held_out.images[300:FRAMES:7]
    images[150:200], images[360:] = 255 - images[:50], fashion.held_out.images[360:FRAMES]
    images[11::23], images[5::31] = images[10::23], 90
    return images


def run(engine, images, state):
    for image in images:
        state = engine({"image": as_input(image[None]), "state": state})["state_next"]
    return state


def test_every_step_matches_from_a_common_state(stock_target, network, frames):
    engine, layout = stock_target.open(network.file(stock_target.format)), StateLayout.of(network.tables)
    state, matches, verdicts = rule.State.start(network.tables), [], []
    for number, image in enumerate(frames):
        outputs = engine({"image": as_input(image[None]), "state": layout.pack(state) * (number > 0)})
        logits, verdict = network.step(state, image)
        found = layout.unpack(outputs["state_next"], network.tables).arrays()
        pairs = [(found[name], values) for name, values in state.arrays().items()]
        pairs += [(outputs["logits"], logits), (outputs["recognised"], verdict.recognised)]
        matches.append(all(np.allclose(*pair, rtol=1e-3, atol=5e-4) for pair in pairs))
        verdicts.append(verdict)
    assert sum(matches) >= FRAMES - 1
    assert sum(verdict.opened for verdict in verdicts) >= 4 and np.abs(state.shift).max() > 0.5
    assert {verdict.recognised for verdict in verdicts} == {True, False}


def test_a_frozen_graph_recognises_the_same_frames(stock_target, network, frames):
    engine = stock_target.open(network.file(stock_target.format, adaptive=False))
    found = [engine({"image": as_input(image[None])})["recognised"].item() for image in frames[::2]]
    assert found == [
        network.step(rule.State.start(network.tables), image)[1].recognised for image in frames[::2]
    ]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 255, 1.02, -0.02, 3e38])
def test_a_faulty_pixel_leaves_the_state_as_it_was(stock_target, network, frames, value):
    engine = stock_target.open(network.file(stock_target.format))
    zeros = np.zeros((1, StateLayout.of(network.tables).size), np.float32)
    for state in (zeros, run(engine, frames[:20], zeros)):
        for place in (np.s_[0, 27, 27], np.s_[0, 3, 5], np.s_[:]):
            image = as_input(frames[21:22])
            image[place] = value
            outputs = engine({"image": image, "state": state})
            assert np.array_equal(outputs["state_next"], state) and outputs["recognised"] == 0
        rounded = as_input(frames[21:22]) * np.float32(1.001) - np.float32(0.0005)
        assert not np.array_equal(engine({"image": rounded, "state": state})["state_next"], state)


@pytest.mark.parametrize(("format", "engine_class"), [("onnx", OnnxRuntime), ("tflite", LiteRt)])
def test_a_state_converts_to_the_devices_report(network, frames, tmp_path, format, engine_class):
    path = tmp_path / "graph"
    path.write_bytes(network.file(format))
    engine, layout = engine_class(path.read_bytes()), StateLayout.of(network.tables)
    packed = run(engine, frames[:200], np.zeros((1, layout.size), np.float32))
    state, tally = rule.State.start(network.tables), Tally.start(10)
    for image in frames[:200]:
        tally.add(network.step(state, image)[1])

    report = decode_report(encode_report(graph_state.report(path, packed)))
    assert (report.fingerprint, list(report.counts)) == (77, tally.totals.tolist())
    assert (report.recognised, report.since_distinct) == (tally.predicted.sum(), tally.since_distinct)
    (reported,) = np.nonzero(tally.conditions[:, 1] >= 32)
    assert [list(each.counts) for each in report.conditions] == tally.conditions[reported].tolist() != []
    np.testing.assert_allclose([each.shift for each in report.conditions], state.shift[reported], atol=2e-3)
    np.testing.assert_allclose(
        np.exp([each.stretch for each in report.conditions]), state.stretch[reported], 2e-3
    )
    with pytest.raises(BitfleetError, match="not a state of"):
        graph_state.report(path, packed[:, 1:])

    views = layout.views(packed[0])
    views["totals"][:] = [2**24, 2**23, 2**22, 0]
    halved = layout.views(run(engine, frames[5:6], packed)[0])["totals"]
    assert halved.tolist() == [2**23 + 1, 2**22, 2**21, 0]
