"""The frames that every method is shown, and the columns under which they are scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bitfleet.data import (
    CLEAN,
    CORRUPTIONS,
    GENERATOR_VERSION,
    ORDERS,
    Domain,
    Schedule,
    Split,
    Stream,
    load_dataset,
    load_recording,
)
from bitfleet.data.ccc import ccc_schedule
from bitfleet.data.corruptions import corruption_name
from bitfleet.data.dataset import label_positions
from bitfleet.data.released import ReleasedSet, open_released
from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.evaluation.subject import Learner, Subject

SPLITS = ("test", "held-out")
MAX_FRAMES = 10**9
CCC_COLUMNS = 10
CCC_PROBE_IMAGES = 200
CCC_SHARE_OF_CLEAN = 0.7  # the default target for the unadapted model's accuracy


@dataclass(frozen=True)
class Protocol:
    """How the stream is made. The defaults are the papers' continual setting, a frame at a time."""

    corruptions: Sequence[str] = CORRUPTIONS
    severity: float = 5
    images: int | None = None  # for each corruption; all of the split by default
    order: str = "shuffled"
    run_length: int | None = None
    split: str = "test"
    reset: bool = False  # before each corruption
    seed: int = 0
    ccc_frames: int | None = None  # a CCC-style stream of this length, in place of the sequence
    ccc_accuracy: float | None = None
    ccc_speed: int = 1000  # frames between changes

    def __post_init__(self) -> None:
        object.__setattr__(self, "corruptions", tuple(dict.fromkeys(map(corruption_name, self.corruptions))))
        if self.order not in ORDERS:
            raise unknown_name("order", self.order, ORDERS)
        if self.split not in SPLITS:
            raise unknown_name("split", self.split, SPLITS)
        if not self.corruptions or not 0 < self.severity <= 5:
            raise BitfleetError(
                "give at least one corruption (clean is one), and a severity above 0, up to 5"
            )
        if any(
            count is not None and not 1 <= count <= MAX_FRAMES for count in (self.images, self.ccc_frames)
        ):
            raise BitfleetError(f"a number of images or frames is between 1 and {MAX_FRAMES:,}")
        if self.reset and (self.order == "mixed" or self.ccc_frames):
            raise BitfleetError(
                "a mixed or CCC-style stream has no boundaries between corruptions to reset at"
            )
        if self.ccc_frames and self.order == "mixed":
            raise BitfleetError("a CCC-style stream changes gradually, so its order cannot be mixed")


@dataclass(frozen=True)
class Material:
    """Images whose labels are the model's outputs, and clean ones that a method may study first."""

    name: str
    scored: Split | ReleasedSet
    held_out: Split | None
    classes: int  # that the model must have


@dataclass(frozen=True)
class Benchmark:
    stream: Stream
    columns: tuple[str, ...]
    boundaries: tuple[int, ...]  # frame numbers, from 0 to the end, that no chunk crosses
    by_domain: bool  # whether a column is a domain, or else the frames between two boundaries
    origin: str  # released, regenerated or clean
    description: str


def load_material(data: str, subject: Subject, protocol: Protocol) -> Material:
    if released := open_released(data, subject.shape):
        if protocol.split != "test" or protocol.ccc_frames:
            raise BitfleetError(f"{data} has corrupted test images alone; tuning and CCC need the clean data")
        names = released.class_names or tuple(map(str, range(released.labels.max() + 1)))
        outputs, classes = _outputs_for(names, subject, data, numbered=released.class_names is None)
        return Material(data, replace(released, labels=outputs[released.labels]), None, classes)
    if protocol.order == "recorded":
        if subject.shape is None or subject.labels is None:
            raise BitfleetError("a recording needs a model that has `labels` and `input_shape`")
        return Material(data, load_recording(data, subject.shape, subject.labels), None, len(subject.labels))
    dataset = load_dataset(data, subject.shape)
    outputs, classes = _outputs_for(dataset.labels, subject, data, numbered=False)
    held_out, test = (Split(part.images, outputs[part.labels]) for part in (dataset.held_out, dataset.test))
    return Material(data, test if protocol.split == "test" else held_out, held_out, classes)


def build_benchmark(material: Material, protocol: Protocol, unadapted: Learner) -> Benchmark:
    source, count = material.scored, protocol.images or len(material.scored)
    source = source.first(count) if isinstance(source, ReleasedSet) else source[:count]
    if not (source.labels >= 0).any():
        raise BitfleetError(f"{material.name} has no labelled frames to score; `bitfleet run` needs none")
    pool = f"{len(source):,} {'recorded' if protocol.order == 'recorded' else protocol.split} images"

    if frames := protocol.ccc_frames:
        schedule, target = _ccc(material, protocol, unadapted, frames)
        boundaries = sorted({frames * part // CCC_COLUMNS for part in range(CCC_COLUMNS + 1)})
        columns = tuple(f"{stop:,}" for _, stop in pairwise(boundaries))
        description = (
            f"CCC-style stream of {frames:,} frames from {pool}, changing every {protocol.ccc_speed:,} and "
            f"steered towards {target:.0%} unadapted; a column is the frames up to its heading"
        )
    else:
        frames = count * len(protocol.corruptions)
        schedule = Schedule.sequence(protocol.corruptions, protocol.severity, frames)
        boundaries, columns = list(range(0, frames + 1, count)), tuple(protocol.corruptions)
        description = f"Severity {protocol.severity:g}, {count:,} frames a column from {pool}"

    origin = "clean" if columns == (CLEAN,) else "regenerated"
    if isinstance(source, ReleasedSet):
        origin = "released"
        for domain in schedule.domains:  # so that a missing file is named before any method runs
            source.read(np.zeros(1, np.int64), domain)
    stream = Stream(source, schedule, frames, protocol.order, protocol.seed, protocol.run_length)
    return Benchmark(stream, columns, tuple(boundaries), not protocol.ccc_frames, origin, description)


def origin_sentence(benchmark: Benchmark) -> str:
    if benchmark.origin != "regenerated":
        return {"released": "The corrupted images are the released ones.", "clean": "The images are clean."}[
            benchmark.origin
        ]
    frost = any(name == "frost" for domain in benchmark.stream.domains for name, _ in domain.steps)
    return (
        f"The corrupted images are regenerated (generator {GENERATOR_VERSION}), not the released ones"
        f"{'; frost is procedural' if frost else ''}."
    )


def _outputs_for(names: Sequence[str], subject: Subject, data: str, numbered: bool) -> tuple[np.ndarray, int]:
    """The model's output for each class of the data, and how many outputs that takes it to have."""
    wordnet_ids = all(re.fullmatch(r"n\d{8}", name) for name in names)  # ImageNet numbers them as sorted
    if subject.labels is None or numbered or (wordnet_ids and set(names).isdisjoint(subject.labels)):
        return np.arange(len(names)), len(names)
    return label_positions(names, subject.labels, data), len(subject.labels)


def _ccc(material: Material, protocol: Protocol, unadapted: Learner, frames: int) -> tuple[Schedule, float]:
    if material.held_out is None:
        raise BitfleetError("a CCC-style stream is steered by held-out images, and a recording has none")
    probe = material.held_out[:CCC_PROBE_IMAGES]

    def accuracy_of(domain: Domain) -> float:
        images = domain.apply(np.array(probe.images), np.arange(len(probe)))
        return float(np.mean(unadapted.run(images).argmax(1) == probe.labels))

    target = protocol.ccc_accuracy
    if target is None:
        target = CCC_SHARE_OF_CLEAN * accuracy_of(Domain())
    schedule = ccc_schedule(
        protocol.corruptions, frames, accuracy_of, target, protocol.ccc_speed, protocol.seed
    )
    return schedule, target
