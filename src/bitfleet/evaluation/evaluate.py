"""Compares methods on one model and one stream."""

import os
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bitfleet import families
from bitfleet.data import (
    GENERATOR_VERSION,
    Shape,
    Split,
    is_photo_folder,
    load_dataset,
    own_data,
    seen_in_training,
    seen_in_training_note,
)
from bitfleet.data.official import CIFAR10_LABELS, FASHION_LABELS
from bitfleet.data.released import open_released
from bitfleet.errors import BitfleetError
from bitfleet.evaluation.benchmark import benchmark_notes, build_benchmark
from bitfleet.evaluation.class_matching import ClassMatching
from bitfleet.evaluation.eval_data import EvalData, is_recording, load_eval_data
from bitfleet.evaluation.markdown import to_markdown
from bitfleet.evaluation.method_choice import MethodChoice, parse_methods
from bitfleet.evaluation.page import to_html
from bitfleet.evaluation.protocol import Protocol
from bitfleet.evaluation.results import MethodResult, Results
from bitfleet.evaluation.scoring import Progress, score
from bitfleet.evaluation.subject import Learner, Subject, load_subject
from bitfleet.evaluation.taught import Pupil, load_teaching_data
from bitfleet.method_reference import DEFAULT_METHOD, METHODS, UNADAPTED
from bitfleet.model import bundled_supernets, load_supernet
from bitfleet.page.figures import plural
from bitfleet.runtime import Runtime

NAMED_DATA: dict[tuple[str, ...], str] = {FASHION_LABELS: "fashion-mnist", CIFAR10_LABELS: "cifar10"}


class Evaluation(Results):
    """The results, and the ways to show them."""

    def to_markdown(self) -> str:
        return to_markdown(self)

    def to_html(self) -> bytes:
        """One page, in UTF-8, with each method's confusion matrix and its worst mistakes."""
        return to_html(self)


def evaluate(
    model: str | os.PathLike[str] | families.AnyModel | Any,
    data: str | os.PathLike[str] | None = None,
    methods: Sequence[str] | None = None,
    protocol: Protocol = Protocol(),  # noqa: B008 (it is frozen)
    *,
    subnet: str | None = None,
    source_data: str | None = None,
    threads: int = 1,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Evaluation:
    """Scores `methods` for a model of either family, an nn.Module, or whatever `bitfleet evaluate` takes.

    The default methods are those that run on a device, and the default data is the model's own.
    `source_data` is clean data to calibrate on, where `data` is a released set or a recording.
    """
    parse_methods(methods or ())  # a slip is named before any loading
    data = None if data is None else str(data)
    file = str(model) if isinstance(model, str | os.PathLike) else None
    has_clean_images = data is not None and not is_recording(data, protocol) and not open_released(data)
    is_source = has_clean_images and not (protocol.teach and is_photo_folder(str(data)))
    subject = _subject(model, file, subnet, source_data or (data if is_source else None))
    everything = tuple(METHODS) if subject.runs_in_torch else subject.device_methods
    usual = (UNADAPTED, DEFAULT_METHOD) if protocol.teach else subject.device_methods
    choices = parse_methods(usual if methods is None else methods, everything)
    for choice in choices:
        subject.check(choice)
    eval_data, lessons = _data(data, file, subject, choices, protocol)
    source = (
        eval_data.held_out
        if source_data is None
        else load_eval_data(source_data, subject, Protocol()).held_out
    )

    unadapted = subject.start(MethodChoice(UNADAPTED, False, {}), None, threads, device)
    if lessons is None:
        _check_outputs(subject, unadapted, eval_data.shape, eval_data.classes)
    benchmark = build_benchmark(eval_data, protocol, unadapted)
    del unadapted
    # CPU time is steadier on a busy machine, but means little with more threads or a GPU.
    on_one_core = threads == 1 and device == "cpu"
    clock = time.process_time if on_one_core else time.perf_counter

    notes = [
        *benchmark_notes(benchmark, protocol),
        seen_in_training_note(subject.metadata, benchmark.corruptions),
        eval_data.classes.note,
        *eval_data.notes,
        f"ms is {'CPU' if on_one_core else 'wall'} time a frame here ({device}, threads: {threads}).",
    ]
    results = []
    for is_taught, choice in product([False, True] if lessons else [False], choices):
        label = choice.label + f" + {plural(protocol.teach, 'lesson')}" * is_taught
        blank = MethodResult(label, subject.engine(choice), choice.settings)
        try:
            with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
                if lessons is None:
                    learner = subject.start(choice, source, threads, device)
                else:
                    options = {"threads": threads, "lessons": len(lessons) * is_taught, **choice.settings}
                    runtime = Runtime(subject.network, choice.name, **options)
                    learner = Pupil(runtime, eval_data.classes.names, lessons)
            notes += [f"{choice.label}: {warning.message}" for warning in caught or ()]
        except BitfleetError as error:  # such as lora on a model without a linear head
            hint = (
                " In this command, that is --source-data."
                if source is None and "source=" in str(error)
                else ""
            )
            results.append(replace(blank, error=f"{str(error).rstrip('.')}.{hint}"))
        else:
            results.append(score(blank, learner, benchmark, eval_data, protocol.reset, clock, progress))
    if any(result.engine == "torch" for result in results):
        notes.append("Rows marked torch are not the on-device code; their memory counts tensors alone.")
    return Evaluation(
        subject.name,
        eval_data.name,
        benchmark.origin,
        GENERATOR_VERSION if benchmark.origin == "regenerated" else None,
        asdict(protocol),
        tuple(dict.fromkeys(filter(None, notes))),
        benchmark.columns,
        tuple(results),
        eval_data.classes.basis,
        seen_in_training(subject.metadata, benchmark.corruptions),
        eval_data.doubt,
    )


def _data(
    data: str | None, file: str | None, subject: Subject, choices: Sequence[MethodChoice], protocol: Protocol
) -> tuple[EvalData, Split | None]:
    """And the lessons, if there are to be any."""
    if not protocol.teach:
        return load_eval_data(
            data or _own_data(subject.metadata, subject.labels, file), subject, protocol
        ), None
    if data is None:
        raise BitfleetError("--teach needs --data: labelled photos or a recording from the site")
    if any(subject.engine(choice) == "torch" for choice in choices):
        raise BitfleetError("--teach needs a bitfleet model, and methods that run on a device, not in torch")
    return load_teaching_data(data, subject, protocol)


def _subject(model: Any, file: str | None, subnet: str | None, clean_data: str | None) -> Subject:
    if file is not None and (file in bundled_supernets() or Path(file).suffix.lower() == ".bfs"):
        return _subnet(file, subnet or "largest", clean_data)
    if subnet is not None:
        raise BitfleetError("only a supernet has subnets to choose from")
    return Subject.of(model, type(model).__name__) if file is None else load_subject(file)


def _subnet(file: str, choice: str, clean_data: str | None) -> Subject:
    from bitfleet.search import deployable_model

    supernet = load_supernet(file)
    architecture = families.parse_architecture(supernet, choice)
    data = clean_data or _own_data(supernet.metadata, supernet.labels, file)
    dataset = load_dataset(data, supernet.space.input_shape, fit=supernet.fit)
    model = deployable_model(supernet, architecture, dataset)
    return Subject.of(model, f"{file} subnet {architecture}")


def _own_data(metadata: Mapping[str, Any], labels: Sequence[str] | None, file: str | None) -> str:
    if data := own_data(metadata, file) or NAMED_DATA.get(tuple(labels or ())):
        return data
    raise BitfleetError("the model does not say what it was trained on, so give --data")


def _check_outputs(subject: Subject, unadapted: Learner, shape: Shape, classes: ClassMatching) -> None:
    try:
        outputs = unadapted.run(np.zeros((1, *shape), np.uint8)).shape[1]
    except (RuntimeError, ValueError) as error:  # how torch layers refuse a shape
        raise BitfleetError(
            f"{subject.name} cannot take {'x'.join(map(str, shape))} images; set its input_shape ({error})"
        ) from None
    if outputs != len(classes.names) and classes.basis == "name":
        raise BitfleetError(f"{subject.name} has {outputs} outputs, but {len(classes.names)} labels")
    if outputs != len(classes.names):
        raise BitfleetError(
            f"{subject.name} has {outputs} outputs and the data {len(classes.names)} classes. They share no "
            "class names, so they are matched by position and must be as many."
        )
