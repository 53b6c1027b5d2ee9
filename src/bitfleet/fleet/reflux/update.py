"""One reflux: clone the conditions, train under them, and keep the update or discard it."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn import functional

from bitfleet import families
from bitfleet.data import Dataset, Split, align_labels
from bitfleet.data.dataset import label_key, some_of
from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.fleet.reflux.batches import BatchSampler, LabelledFrames
from bitfleet.fleet.reflux.clones import Clone, clone_fleet
from bitfleet.fleet.reflux.judging import Scores, Validation, rises, stays_clean, verdict
from bitfleet.fleet.reflux.site import SiteFrames, for_calibration, joined, taught_with
from bitfleet.fleet.reflux.students import Student, student_of
from bitfleet.model import Architecture, Model, Supernet
from bitfleet.model.report_file import Report
from bitfleet.search.images import divide, spread_order
from bitfleet.training.optimiser import rate_share

FORMS = ("cloned", "control", "paper")
CLONING_SHARE, LEAST_TRAINING_SHARE = 0.3, 0.5  # of the minutes
RETREATS = (0.65, 0.55)  # an update that loses too much clean accuracy is shrunk by each of these in turn
SAMPLE_IMAGES = 512

Progress = Callable[[str, float], None]  # a stage's name, and the share of it that is done


@dataclass(frozen=True)
class RefluxSettings:
    """Give `minutes` for the whole job, or `steps` for a result that the seed repeats."""

    minutes: float | None = None
    steps: int | None = None
    form: str = "cloned"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.form not in FORMS:
            raise unknown_name("form", self.form, FORMS)
        if (self.minutes is None) == (self.steps is None):
            raise BitfleetError("reflux takes either minutes or steps")
        for name, value in ("minutes", self.minutes), ("steps", self.steps):
            if value is not None and not 0 < value < math.inf:
                raise BitfleetError(f"{name} must be a number above 0, not {value:g}")


@dataclass(frozen=True, eq=False)
class RefluxResult:
    model: families.AnyModel  # this and the supernet are the given ones unless the update is kept
    supernet: Supernet | None
    kept: bool
    reason: str
    before: Scores
    after: Scores  # of `trained`
    trained: families.AnyModel | None  # whether kept or not; None if there was nothing to learn
    steps: int
    clones: list[Clone]
    skipped: list[str]
    images: str  # what it was trained on, in words
    measure: str  # what the scores are, likewise


def reflux(
    supernet: Supernet | None,
    model: families.AnyModel,
    reports: Sequence[Report],
    dataset: Dataset,
    settings: RefluxSettings,
    progress: Progress | None = None,
    *,
    frames: LabelledFrames | None = None,
    site: SiteFrames | None = None,
    teachers: Sequence[Model] = (),
    students: Sequence[Architecture] = (),
) -> RefluxResult:
    """`dataset` has the model's input shape. An imported model needs no supernet.

    Only the form `cloned` reads `reports`, and only `paper` takes `teachers`. `students` are further
    subnets that take turns with the model's, such as those that its search visited most.
    """
    began, seconds = time.monotonic(), 60 * (settings.minutes or math.inf)
    tell = progress or (lambda stage, share: None)
    _check(model, reports, dataset, settings, teachers)
    dataset = align_labels(dataset, model.labels)
    source, images = distillation_images(dataset)
    images += f" and {len(frames.images):,} model-labelled frames" if frames else ""
    images += f" and {site}" if site else ""
    sample = source[spread_order(source.labels, 0)[:SAMPLE_IMAGES]]
    with _seeded(settings):
        student = student_of(model, supernet, sample, students)
        clones, skipped = clone_fleet(
            model,
            student.probe(),
            reports if settings.form == "cloned" else [],
            sample,
            began + CLONING_SHARE * seconds,
            lambda share: tell("Cloning", share),
        )
        scoring_began = time.monotonic()
        divided = divide(dataset)
        validation = Validation(divided.scoring, clones, site.judging if site else None)
        before = validation.scores(model)
        reason = "the reports show no condition to learn from"
        result = RefluxResult(
            model,
            supernet,
            False,
            reason,
            before,
            before,
            None,
            0,
            clones,
            skipped,
            images,
            validation.measure,
        )
        if settings.form == "cloned" and not clones and not frames and not site:
            return result

        now = time.monotonic()
        left = began + seconds - now - 3 * (now - scoring_began)  # judging the update takes about that long
        sampler = BatchSampler(
            source,
            len(model.labels),
            _flips(model, supernet),
            clones,
            frames,
            teachers,
            site.training if site else None,
        )
        calibration = for_calibration(dataset, site.training) if site else dataset
        start = [parameter.detach().clone() for parameter in student.parameters]
        steps = _train(student, sampler, settings, max(left, LEAST_TRAINING_SHARE * seconds), tell)
        for retreat in (1, *RETREATS):
            tell("Judging", 0)
            for parameter, first in zip(student.parameters, start, strict=True):
                parameter.detach().lerp_(first, 1 - retreat)
            trained, updated = student.result(calibration)
            after = validation.scores(trained)
            if stays_clean(before, after) or not rises(before, after):
                break
    kept, reason = verdict(before, after)
    if site or divided.calibration_is_training:
        unseen = joined(divided.scoring, site.judging) if site else divided.scoring
        trained = families.with_held_out_margin(trained, unseen)
    trained = replace(trained, metadata=_next_round(model.metadata))
    trained = taught_with(trained, site) if site else trained
    result = replace(result, kept=kept, reason=reason, after=after, trained=trained, steps=steps)
    if not kept:
        return result
    return replace(
        result, model=trained, supernet=updated and replace(updated, metadata=_next_round(updated.metadata))
    )


def distillation_images(dataset: Dataset) -> tuple[Split, str]:
    """Source images that neither judge this update nor score any search."""
    if dataset.train is not None and len(dataset.train):
        return dataset.train, f"{len(dataset.train):,} training images"
    images = divide(dataset)
    if not images.disjoint:
        raise BitfleetError(
            f"{dataset.name} has no training images, and too few held-out ones to both teach and judge reflux"
        )
    return images.calibration, (
        f"{len(images.calibration):,} held-out images that score nothing, as the data has no training part"
    )


def _check(
    model: families.AnyModel,
    reports: Sequence[Report],
    dataset: Dataset,
    settings: RefluxSettings,
    teachers: Sequence[Model],
) -> None:
    if dataset.shape != model.architecture.input_shape:
        raise BitfleetError(
            f"the model takes {model.architecture.input_shape} images, but the data has {dataset.shape}"
        )
    if {report.fingerprint for report in reports} - {families.fingerprint(model)}:
        raise BitfleetError("a report is from another model, so its moments mean nothing for this one")
    if bool(teachers) != (settings.form == "paper"):
        raise BitfleetError("the form 'paper' needs teachers, and no other form takes any")
    missing = set(map(label_key, model.labels)) - set(map(label_key, dataset.labels))
    if missing:
        raise BitfleetError(
            f"{dataset.name} lacks the classes {some_of(sorted(missing))}, which the model would forget"
        )


def _train(
    student: Student, sampler: BatchSampler, settings: RefluxSettings, seconds: float, tell: Progress
) -> int:
    """Returns the number of steps."""
    # No weight decay: weights that the model does not use must stay as they are.
    optimiser = torch.optim.Adam(student.parameters, betas=(0.9, 0.99), fused=True)
    rng, began = random.Random(settings.seed), time.monotonic()
    steps, done = 0, 0.0
    while done < 1:
        tell("Training", done)
        images, targets, is_clean = sampler.draw(steps, student.batch_size, rng)
        functional.cross_entropy(student.logits(images, is_clean, rng), targets).backward()
        optimiser.param_groups[0]["lr"] = student.rate * rate_share(done)
        optimiser.step()
        optimiser.zero_grad()
        steps += 1
        done = steps / settings.steps if settings.steps else (time.monotonic() - began) / seconds
    return steps


def _flips(model: families.AnyModel, supernet: Supernet | None) -> bool:
    """Only if its first training did: a mirror image may be of another class."""
    training = (supernet or model).metadata.get("training")
    return isinstance(training, dict) and training.get("flip") is True


def _next_round(metadata: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in metadata.items() if key != "lessons"}
    return kept | {"reflux_rounds": metadata.get("reflux_rounds", 0) + 1}


@contextmanager
def _seeded(settings: RefluxSettings) -> Iterator[None]:
    """Float sums depend on the thread count, so a number of steps runs on one thread."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if settings.steps else threads)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed % 2**63)
            yield
    finally:
        torch.set_num_threads(threads)
