"""Runs each method over the same stream, predicting every frame before learning from it."""

import os
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bitfleet.data import GENERATOR_VERSION, UNLABELLED, align_labels, load_dataset
from bitfleet.data.official import CIFAR10_LABELS, FASHION_LABELS
from bitfleet.errors import BitfleetError
from bitfleet.evaluation.benchmark import Benchmark, Protocol, build_benchmark, load_material, origin_sentence
from bitfleet.evaluation.method_choice import MethodChoice, parse_methods
from bitfleet.evaluation.results import Evaluation, MethodResult
from bitfleet.evaluation.subject import Learner, Subject, load_subject
from bitfleet.model import Model, bundled_supernets, load_supernet
from bitfleet.runtime import METHODS as NATIVE_METHODS

NAMED_DATA: dict[tuple[str, ...], str] = {FASHION_LABELS: "fashion-mnist", CIFAR10_LABELS: "cifar10"}
UNADAPTED = MethodChoice("source", False, {})
TORCH_CHUNK_FRAMES = 64  # small, so that progress shows

Progress = Callable[[str, int, int], None]  # the method, frames done and frames in all


def evaluate(
    model: str | os.PathLike[str] | Model | Any,
    data: str | os.PathLike[str] | None = None,
    methods: Sequence[str] = NATIVE_METHODS,
    protocol: Protocol = Protocol(),  # noqa: B008 (it is frozen)
    *,
    subnet: str | None = None,
    source_data: str | None = None,
    threads: int = 1,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Evaluation:
    """Scores `methods` for a model: a `Model`, an nn.Module, or whatever `bitfleet evaluate` takes.

    `source_data` is clean data to calibrate on, where `data` is a released set or a recording.
    """
    choices = parse_methods(methods)
    data = None if data is None else str(data)
    subject = _subject(model, subnet, source_data or data)
    for choice in choices:
        subject.check(choice)
    material = load_material(data or _named_data(subject.labels), subject, protocol)
    source = material.held_out
    if source_data is not None:
        source = load_material(source_data, subject, Protocol()).held_out

    unadapted = subject.start(UNADAPTED, None, threads, device)
    benchmark = build_benchmark(material, protocol, unadapted)
    _check_outputs(subject, unadapted, benchmark, material.classes)
    del unadapted
    # CPU time is steadier on a busy machine, but means little with more threads or a GPU.
    on_one_core = threads == 1 and device == "cpu"
    clock = time.process_time if on_one_core else time.perf_counter

    results, remarks = [], []
    for choice in choices:
        identity = choice.label, subject.engine(choice), choice.settings
        try:
            with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
                learner = subject.start(choice, source, threads, device)
            remarks += [f"{choice.label}: {warning.message}" for warning in caught or ()]
        except BitfleetError as error:  # such as lora on a model without a linear head
            results.append(MethodResult(*identity, error=str(error)))
        else:
            results.append(_score(identity, learner, benchmark, protocol.reset, clock, progress))

    notes = [
        f"{benchmark.description}.",
        f"Order {benchmark.stream.order_description}, seed {protocol.seed}, one frame at a time, "
        f"{'reset before each corruption' if protocol.reset else 'never reset'}.",
        origin_sentence(benchmark),
        f"ms is {'CPU' if on_one_core else 'wall'} time a frame here ({device}, threads: {threads}).",
    ]
    if any(result.engine == "torch" for result in results):
        notes.append("Rows marked torch are not the on-device code; their memory counts tensors alone.")
    version = GENERATOR_VERSION if benchmark.origin == "regenerated" else None
    return Evaluation(
        subject.name,
        material.name,
        benchmark.origin,
        version,
        asdict(protocol),
        tuple(dict.fromkeys(notes + remarks)),
        benchmark.columns,
        tuple(results),
    )


def _score(
    identity: tuple[str, str, dict[str, Any]],
    learner: Learner,
    benchmark: Benchmark,
    reset: bool,
    clock: Callable[[], float],
    progress: Progress | None,
) -> MethodResult:
    label, engine, _ = identity
    stream, width = benchmark.stream, len(benchmark.columns)
    correct, scored, seconds = np.zeros(width, np.int64), np.zeros(width, np.int64), 0.0
    for part, (start, stop) in enumerate(pairwise(benchmark.boundaries)):
        if reset:
            learner.reset()
        for chunk in stream.chunks(TORCH_CHUNK_FRAMES if engine == "torch" else None, start, stop):
            before = clock()
            logits = learner.run(chunk.images)
            seconds += clock() - before
            columns = chunk.domains if benchmark.by_domain else np.full(len(chunk), part)
            # argmax takes NaN for the largest, which would let a collapsed method score by luck.
            right = (logits.argmax(1) == chunk.labels) & ~np.isnan(logits).any(1)
            correct += np.bincount(columns[right], minlength=width)
            scored += np.bincount(columns[chunk.labels != UNLABELLED], minlength=width)
            if progress:
                progress(label, int(chunk.frames[-1]) + 1, stream.frames)
    frames = dict(zip(benchmark.columns, scored.tolist(), strict=True))
    accuracy = {
        name: int(correct[place]) / count for place, (name, count) in enumerate(frames.items()) if count
    }
    return MethodResult(
        *identity, accuracy, frames, learner.memory.total_bytes, 1000 * seconds / stream.frames
    )


def _subject(model: Any, subnet: str | None, data: str | None) -> Subject:
    text = str(model) if isinstance(model, str | os.PathLike) else None
    if text is not None and (text in bundled_supernets() or Path(text).suffix.lower() == ".bfs"):
        return _subnet(text, subnet or "largest", data)
    if subnet is not None:
        raise BitfleetError("only a supernet has subnets to choose from")
    return Subject.of(model, type(model).__name__) if text is None else load_subject(text)


def _subnet(supernet_name: str, choice: str, data: str | None) -> Subject:
    from bitfleet.search import deployable_model

    supernet = load_supernet(supernet_name)
    space = supernet.space
    architecture = getattr(space, choice)() if choice in ("largest", "smallest") else space.parse(choice)
    dataset = load_dataset(data or _named_data(supernet.labels), space.input_shape)
    model = deployable_model(supernet, architecture, align_labels(dataset, supernet.labels))
    return Subject.of(model, f"{supernet_name} subnet {architecture}")


def _named_data(labels: Sequence[str] | None) -> str:
    if name := NAMED_DATA.get(tuple(labels or ())):
        return name
    raise BitfleetError("the model's classes are neither Fashion-MNIST's nor CIFAR-10's, so give --data")


def _check_outputs(subject: Subject, unadapted: Learner, benchmark: Benchmark, classes: int) -> None:
    images = benchmark.stream.take(np.arange(1)).images
    try:
        outputs = unadapted.run(images).shape[1]
    except (RuntimeError, ValueError) as error:  # how torch layers refuse a shape
        shape = "x".join(map(str, images.shape[1:]))
        raise BitfleetError(
            f"{subject.name} cannot take {shape} images; set its input_shape ({error})"
        ) from None
    if outputs != classes:
        raise BitfleetError(
            f"{subject.name} has {outputs} outputs and the data {classes} classes. They share no class "
            "names, so they are matched by number and must be as many."
        )
