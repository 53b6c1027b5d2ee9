"""Exports an ordinary network as an ONNX or TFLite file, once the file has passed its check."""

from dataclasses import replace

import numpy as np

from bitfleet.exporter.graph_export import ExportReport, describe_graph
from bitfleet.exporter.ordinary_graphs import add_adaptive_classifier, add_frozen_classifier
from bitfleet.exporter.self_check import Agreement, check_images, object_images
from bitfleet.exporter.stream_check import check_adaptive, check_frozen
from bitfleet.files import StrPath
from bitfleet.graphs.engines import LiteRt, OnnxRuntime
from bitfleet.graphs.graph import Array
from bitfleet.graphs.replay import new_graph
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import State, correction
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.model_file import load_model
from bitfleet.ordinary.network import Layer
from bitfleet.ordinary.runtime import ModelSource, OrdinaryRuntime

CHECK_IMAGES = 24


def checked_graph(
    source: ModelSource,
    format: str,
    *,
    adaptive: bool = False,
    state: StrPath | bytes | None = None,
    images: Array | None = None,
    last_condition: bool = False,
) -> tuple[bytes, ExportReport]:
    """An adaptive file goes on from `state`. A frozen one takes its statistics only with `last_condition`."""
    graph = new_graph(format)
    model = source if isinstance(source, OrdinaryModel) else load_model(source)
    device = None if state is None else OrdinaryRuntime.from_state(model, state)
    learner = device if device and device.method != UNADAPTED else None
    if adaptive:
        runtime = learner or OrdinaryRuntime(model, DEFAULT_METHOD)
        rule = add_adaptive_classifier(graph, model, runtime.settings["rate"], runtime.rule_state())
        content = graph.serialise(describe_graph(model, format, rule.describe(runtime.fingerprint)))
    else:
        if learner and last_condition:
            model = _under_last_condition(model, learner.rule_state(), learner.settings["rate"])
        runtime = OrdinaryRuntime(model, UNADAPTED)
        add_frozen_classifier(graph, model)
        content = graph.serialise(describe_graph(model, format))
    name, engine = ("ONNX Runtime", OnnxRuntime(content)) if format == "onnx" else ("LiteRT", LiteRt(content))

    def check(frames: Array) -> Agreement:
        if adaptive:
            return check_adaptive(engine, runtime, model.tables, frames)
        return check_frozen(engine, runtime, frames)

    generated = check((object_images if adaptive else check_images)(runtime.input_shape, CHECK_IMAGES))
    return content, ExportReport(len(content), name, generated, None if images is None else check(images))


def _under_last_condition(model: OrdinaryModel, state: State, rate: float) -> OrdinaryModel:
    """The mapping that a typical frame of the latest condition gets, as fixed layers."""
    tables, network = model.tables, model.network
    shift, stretch = correction(tables, state, state.centre[state.recent.argmax()], rate, RULE.ORDINARY_SHARE)
    mapping = np.array(
        [1 / stretch, tables.mean - (tables.mean + shift * tables.deviation) / stretch], np.float32
    )
    taps = tuple(tap + earlier for earlier, tap in enumerate(model.taps))
    for tap, (scale, offset) in zip(taps, np.split(mapping, np.cumsum(tables.widths)[:-1], 1), strict=True):
        network = network.with_layer_after(tap, Layer("affine", (tap,), weights=scale, bias=offset))
    return replace(model, network=network, taps=taps)
