"""Exports a model as an ONNX, TFLite or Larq file, once the file has passed its check."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.exporter import ordinary_graphs
from bitfleet.exporter.device_state import starting_model
from bitfleet.exporter.int8_export import checked_int8_file
from bitfleet.exporter.metadata import describe, is_export
from bitfleet.exporter.network import add_adaptive_classifier, add_classifier, add_recognising_classifier
from bitfleet.exporter.self_check import Agreement, check_images, object_images, share_without_flips
from bitfleet.exporter.stream_check import check_adaptive, check_frozen
from bitfleet.files import StrPath
from bitfleet.graphs import numpy1, replay
from bitfleet.graphs.engines import Engine, LiteRt, OnnxRuntime, import_engine
from bitfleet.graphs.graph import Array, Graph
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED
from bitfleet.model import Architecture, Model
from bitfleet.model.prior_rule import adapted_norms
from bitfleet.model_files import AnyModel, ModelSource, fingerprint, load_model
from bitfleet.outputs import FileKind, claim_output
from bitfleet.runtime import Runtime
from bitfleet.runtime.rule_state import tables_of
from bitfleet.runtime.state_parts import state_parts, with_parts

RUNTIMES = {
    "onnx": "ONNX Runtime",
    "tflite": "LiteRT, tflite-micro, or tflite-runtime 2.14 with numpy<2",
    "larq": "Larq Compute Engine only: stock LiteRT lacks its operators",
}
ORDINARY_FORMATS = ("onnx", "tflite")
INT8_FORMATS = (*ORDINARY_FORMATS, "c", "android", "web")
BINARY_FORMATS = (*INT8_FORMATS, "larq")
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
    int8: bool = False,
    state: StrPath | bytes | None = None,
    images: Array | None = None,
    last_condition: bool = False,
    overwrite: bool = False,
) -> ExportReport:
    """Write `out`, or raise and leave whatever was there.

    An adaptive file goes on from `state`. A frozen one takes the parameters that the device has trained, and
    with `last_condition` also its statistics. `images`, uint8 [N, H, W, C], are checked too.
    An `int8` file is frozen, and of a float model it is quantised on the `images`.
    Without `overwrite`, only an earlier export of the same format is replaced.
    """
    if format not in RUNTIMES:
        raise unknown_name("format", format, RUNTIMES)
    if last_condition and (adaptive or state is None):
        raise BitfleetError("--last-condition is for --state without --adaptive")
    if int8 and adaptive:
        raise BitfleetError("an --int8 file is frozen; the formats c, android and web adapt in int8")
    require_format(model, format)
    kind = FileKind(f"an earlier {format} export", lambda path: is_export(path, is_onnx=format == "onnx"))
    with claim_output(out, kind, inputs=paths_among(model, state), overwrite=overwrite) as output:
        if int8:
            content, generated, given = checked_int8_file(
                starting_model(model, state, last_condition), format, images
            )
            report = ExportReport(
                len(content), "ONNX Runtime" if format == "onnx" else "LiteRT", generated, given
            )
        else:
            content, report = checked_graph(
                model, format, adaptive=adaptive, state=state, images=images, last_condition=last_condition
            )
        output.write(content)
    return report


def formats_of(model: AnyModel) -> tuple[str, ...]:
    if isinstance(model, Model):
        return BINARY_FORMATS
    return INT8_FORMATS if model.int8 else ORDINARY_FORMATS


def require_format(model: ModelSource, format: str) -> None:
    formats = formats_of(load_model(model))
    if format not in formats:
        kind = "int8" if formats == INT8_FORMATS else "float"
        takers = "binary and int8" if format in INT8_FORMATS else "binary"
        raise BitfleetError(
            f"the {format} format is for {takers} models, and this one is {kind}. "
            f"It exports to {', '.join(formats)}"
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
    """The file, once it has passed its check."""
    runtime = reference_runtime(model, adaptive, state, last_condition)
    content = encode_graph(runtime, format, fingerprint(starting_model(model, state, last_condition)))
    with _opened(content, format) as (engine_name, engine):

        def check(frames: Array, share: float) -> Agreement:
            if adaptive:
                return check_adaptive(engine, runtime, tables_of(runtime.model), frames, share)
            return check_frozen(engine, runtime, frames, share)

        architecture, shape = runtime.architecture, runtime.input_shape
        is_binary = isinstance(architecture, Architecture)
        generated = check(check_images(shape, CHECK_IMAGES if is_binary else CHECK_IMAGES // 2), 1.0)
        photo_share = share_without_flips(architecture) if isinstance(architecture, Architecture) else 1.0
        if adaptive:
            check(object_images(shape, CHECK_OBJECTS), photo_share)
        given = None if images is None else check(images, photo_share)
    return content, ExportReport(len(content), engine_name, generated, given)


def reference_runtime(
    model: ModelSource, adaptive: bool, state: StrPath | bytes | None = None, last_condition: bool = False
) -> Runtime:
    """The native runtime that an export has to match. Of an int8 model, that is the same weights in float."""
    start = starting_model(model, state, last_condition)
    start = start if isinstance(start, Model) else replace(start, int8=None)
    if not adaptive:
        return Runtime(start, UNADAPTED)
    if state is None:
        return Runtime(start, DEFAULT_METHOD)
    # The default method, and those that stand on it, hand on the conditions that they know.
    device = Runtime.from_state(model, state)
    if device.settings.get("statistics", device.method) == "ema-norm":
        raise BitfleetError(
            f"an adaptive graph runs {DEFAULT_METHOD}, and would lose this state's ema-norm statistics. "
            "Use --last-condition instead of --adaptive to fix them in the file, or leave --state out."
        )
    learned = state_parts(device.state_bytes())
    fresh = Runtime(start, DEFAULT_METHOD)
    if not state_parts(fresh.state_bytes()).keys() <= learned.keys():
        return fresh
    runtime = Runtime(start, DEFAULT_METHOD, rate=device.settings["rate"])
    blank = runtime.state_bytes()
    # The lessons are in the head by now, and new classes have changed the size of what is kept by class.
    kept: dict[str, Any] = {
        name: learned[name] for name, part in state_parts(blank).items() if part.shape == learned[name].shape
    }
    kept.pop("lessons", None)
    runtime.load_state(with_parts(blank, kept))
    return runtime


def encode_graph(runtime: Runtime, format: str, reported: int | None = None) -> bytes:
    """The unchecked file that does what a `reference_runtime` does, from its present state.

    `reported` is the fingerprint that its reports carry, if that is not the runtime's.
    """
    model, rule = runtime.model, None
    start = None if runtime.method == UNADAPTED else (runtime.settings["rate"], runtime.rule_state())
    if start and format == "larq":
        raise BitfleetError("--adaptive is for onnx and tflite; a larq file only predicts")
    if isinstance(model, Model):
        graph = new_graph(format)
        if start:
            rule = add_adaptive_classifier(graph, model, *start)
        else:
            (add_recognising_classifier if adapted_norms(model) else add_classifier)(graph, model)
    else:
        graph = layers = replay.new_graph(format)
        if start:
            rule = ordinary_graphs.add_adaptive_classifier(layers, model, *start)
        else:
            ordinary_graphs.add_frozen_classifier(layers, model)
    return graph.serialise(
        describe_graph(model, format, rule.describe(reported or runtime.fingerprint) if rule else None)
    )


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
