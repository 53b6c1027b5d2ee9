"""Exports a model as an ONNX, TFLite or Larq file, once the file has passed its check."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.exporter.device_state import starting_model
from bitfleet.exporter.metadata import describe, is_export
from bitfleet.exporter.network import add_adaptive_classifier, add_classifier, add_recognising_classifier
from bitfleet.exporter.self_check import Agreement, check_images, object_images, share_without_flips
from bitfleet.exporter.stream_check import check_adaptive, check_frozen
from bitfleet.files import StrPath
from bitfleet.graphs import numpy1
from bitfleet.graphs.engines import Engine, LiteRt, OnnxRuntime, import_engine
from bitfleet.graphs.graph import Array, Graph
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED
from bitfleet.model.model_file import fingerprint
from bitfleet.model.prior_rule import adapted_norms, rule_tables
from bitfleet.outputs import FileKind, claim_output
from bitfleet.runtime import Runtime
from bitfleet.runtime.runtime import ModelSource
from bitfleet.runtime.state_parts import state_parts, with_parts

RUNTIMES = {
    "onnx": "ONNX Runtime",
    "tflite": "LiteRT, tflite-micro, or tflite-runtime 2.14 with numpy<2",
    "larq": "Larq Compute Engine only: stock LiteRT lacks its operators",
}
CHECK_IMAGES, CHECK_OBJECTS = 48, 32


@dataclass(frozen=True)
class ExportReport:
    size_bytes: int
    checked_in: str  # the engine that ran the file
    generated: Agreement
    given: Agreement | None  # on the caller's own images


def export_graph(
    model: ModelSource,
    out: StrPath,
    format: str,
    *,
    adaptive: bool = False,
    state: StrPath | bytes | None = None,
    images: Array | None = None,
    last_condition: bool = False,
    overwrite: bool = False,
) -> ExportReport:
    """Write `out`, or raise and leave whatever was there.

    An adaptive file goes on from `state`. A frozen one takes the parameters that the device has trained, and
    with `last_condition` also its statistics. `images`, uint8 [N, H, W, C], are checked too.
    Without `overwrite`, only an earlier export of the same format is replaced.
    """
    from bitfleet import families  # which exports through this module

    if format not in RUNTIMES:
        raise unknown_name("format", format, RUNTIMES)
    if last_condition and (adaptive or state is None):
        raise BitfleetError("--last-condition is for --state without --adaptive")
    require_format(model, format)
    kind = FileKind(f"an earlier {format} export", lambda path: is_export(path, is_onnx=format == "onnx"))
    with claim_output(out, kind, inputs=paths_among(model, state), overwrite=overwrite) as output:
        content, report = families.export_graph(
            model, format, adaptive=adaptive, state=state, images=images, last_condition=last_condition
        )
        output.write(content)
    return report


def require_format(model: ModelSource, format: str) -> None:
    from bitfleet import families  # which exports through this module

    family = families.family_of(model)
    if format not in family.formats:
        raise BitfleetError(
            f"the {format} format is for binary models, and this one is {family.name}. "
            f"It exports to {' and '.join(family.formats)}"
        )


def paths_among(*sources: object) -> list[StrPath]:
    return [source for source in sources if isinstance(source, str | os.PathLike)]


def checked_graph(
    model: ModelSource,
    format: str,
    *,
    adaptive: bool = False,
    state: StrPath | bytes | None = None,
    images: Array | None = None,
    last_condition: bool = False,
) -> tuple[bytes, ExportReport]:
    """The file of a binary model, once it has passed its check."""
    runtime = reference_runtime(model, adaptive, state, last_condition)
    content = encode_graph(runtime, format)
    with _opened(content, format) as (engine_name, engine):

        def check(frames: Array, share: float) -> Agreement:
            if adaptive:
                return check_adaptive(engine, runtime, rule_tables(runtime.model), frames, share)
            return check_frozen(engine, runtime, frames, share)

        generated = check(check_images(runtime.input_shape, CHECK_IMAGES), 1.0)
        photo_share = share_without_flips(runtime.architecture)
        if adaptive:
            check(object_images(runtime.input_shape, CHECK_OBJECTS), photo_share)
        given = None if images is None else check(images, photo_share)
    return content, ExportReport(len(content), engine_name, generated, given)


def reference_runtime(
    model: ModelSource, adaptive: bool, state: StrPath | bytes | None = None, last_condition: bool = False
) -> Runtime:
    """The native runtime that an export has to match."""
    start = starting_model(model, state, last_condition)
    if not adaptive:
        return Runtime(start, UNADAPTED)
    if state is None:
        return Runtime(start, DEFAULT_METHOD)
    # The default method, and those that stand on it, hand on the conditions that they know.
    device = Runtime.from_state(model, state)
    learned = state_parts(device.state_bytes())
    fresh = Runtime(start, DEFAULT_METHOD)
    if not state_parts(fresh.state_bytes()).keys() <= learned.keys():
        return fresh
    runtime = Runtime(start, DEFAULT_METHOD, rate=device.settings["rate"])
    blank = runtime.state_bytes()
    runtime.load_state(with_parts(blank, {name: learned[name] for name in state_parts(blank)}))
    return runtime


def encode_graph(runtime: Runtime, format: str) -> bytes:
    """The unchecked file that does what a `reference_runtime` does, from its present state."""
    graph, model = new_graph(format), runtime.model
    if runtime.method != UNADAPTED:
        if format == "larq":
            raise BitfleetError("--adaptive is for onnx and tflite; a larq file only predicts")
        rule = add_adaptive_classifier(graph, model, runtime.settings["rate"], runtime.rule_state())
        return graph.serialise(describe_graph(model, format, rule.describe(fingerprint(model))))
    if adapted_norms(model):
        add_recognising_classifier(graph, model)
    else:
        add_classifier(graph, model)
    return graph.serialise(describe_graph(model, format))


def describe_graph(model: Any, format: str, rule: dict[str, Any] | None = None) -> dict[str, Any]:
    """A file's metadata, for either family. `rule` is `PriorNorm.describe` of an adaptive one."""
    inputs = {"image": "float32 [1, height, width, channels]: the preprocessed pixels divided by 255"}
    if rule:
        inputs["state"] = "float32 [1, size]: zeros at first, then the last frame's state_next"
    return describe(model) | {"runtime": RUNTIMES[format], "inputs": inputs} | (rule or {})


def new_graph(format: str) -> Graph:
    if format == "onnx":
        import_engine("onnx")
        from bitfleet.graphs.onnx_graph import OnnxGraph

        return OnnxGraph()
    import_engine("ai_edge_litert")
    from bitfleet.graphs.larq_graph import LarqGraph
    from bitfleet.graphs.tflite_graph import TfliteGraph

    return LarqGraph() if format == "larq" else TfliteGraph()


@contextmanager
def _opened(content: bytes, format: str) -> Iterator[tuple[str, Engine]]:
    if format == "onnx":
        yield "ONNX Runtime", OnnxRuntime(content)
    elif format == "tflite":
        yield "LiteRT", LiteRt(content)
    elif numpy1.has_package("larq_compute_engine"):
        with numpy1.Numpy1Engine("larq", content) as engine:
            yield "Larq Compute Engine", engine
    else:
        from bitfleet.graphs.larq_stand_in import lower_to_builtins

        name = f"LiteRT, standing in for Larq Compute Engine ({numpy1.HOW_TO_MAKE})"
        yield name, LiteRt(lower_to_builtins(content))
