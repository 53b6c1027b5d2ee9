"""The frames that every method is shown, and the columns under which they are scored."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bitfleet.data import CLEAN, GENERATOR_VERSION, Domain, Schedule, Stream
from bitfleet.data.ccc import ccc_schedule
from bitfleet.data.released import ReleasedSet
from bitfleet.errors import BitfleetError
from bitfleet.evaluation.eval_data import EvalData, load_unknown_images
from bitfleet.evaluation.protocol import Protocol
from bitfleet.evaluation.subject import Learner

CCC_COLUMNS = 10
CCC_PROBE_IMAGES = 200
CCC_SHARE_OF_CLEAN = 0.7  # the default target for the unadapted model's accuracy


@dataclass(frozen=True)
class Benchmark:
    stream: Stream
    columns: tuple[str, ...]
    boundaries: tuple[int, ...]  # frame numbers, from 0 to the end, that no chunk crosses
    by_domain: bool  # whether a column is a domain, or else the frames between two boundaries
    origin: str  # released, regenerated or clean
    description: str

    @property
    def corruptions(self) -> list[str]:
        return list(dict.fromkeys(name for domain in self.stream.domains for name, _ in domain.steps))


def build_benchmark(data: EvalData, protocol: Protocol, unadapted: Learner) -> Benchmark:
    source, count = data.scored, protocol.images or len(data.scored)
    source = source.first(count) if isinstance(source, ReleasedSet) else source[:count]
    if not (source.labels >= 0).any():
        raise BitfleetError(
            f"{data.name} has no labelled frames to score. A folder's labels go in labels.csv, and those "
            "of clip.mp4 in clip.csv, as rows such as 0-24,cat. `bitfleet run` needs none."
        )
    pool, scene = f"{len(source):,} {data.part} images", protocol.scene()

    if frames := protocol.ccc_frames:
        schedule, target = _ccc(data, protocol, unadapted, frames)
        boundaries = sorted({frames * part // CCC_COLUMNS for part in range(CCC_COLUMNS + 1)})
        columns = tuple(f"{stop:,}" for _, stop in pairwise(boundaries))
        description = (
            f"CCC-style stream of {frames:,} frames from {pool}, changing every {protocol.ccc_speed:,} and "
            f"steered towards {target:.0%} unadapted; a column is the frames up to its heading"
        )
    else:
        # A column holds a whole visit at least, so that none is without an object.
        per_column = math.ceil(max(count, protocol.visit or 1) / scene.object_share - 1e-6)
        frames = per_column * len(protocol.corruptions)
        schedule = Schedule.sequence(protocol.corruptions, protocol.severity, frames)
        boundaries, columns = list(range(0, frames + 1, per_column)), tuple(protocol.corruptions)
        severity = "" if columns == (CLEAN,) else f"Severity {protocol.severity:g}, "
        description = f"{severity}{per_column:,} frames a column from {pool}"

    origin = "clean" if columns == (CLEAN,) else "regenerated"
    if isinstance(source, ReleasedSet):
        origin = "released"
        for domain in schedule.domains:  # so that a missing file is named before any method runs
            source.read(np.zeros(1, np.int64), domain)
    if protocol.unknown_data:
        scene = protocol.scene(load_unknown_images(protocol.unknown_data, data.shape, data.fit))
    stream = Stream(source, schedule, frames, protocol.order, protocol.seed, protocol.run_length, scene)
    return Benchmark(stream, columns, tuple(boundaries), not protocol.ccc_frames, origin, description)


def benchmark_notes(benchmark: Benchmark, protocol: Protocol) -> list[str]:
    """Sentences on how the frames were made."""
    notes = [
        f"{benchmark.description}.",
        f"Order {benchmark.stream.order_description}, seed {protocol.seed}, one frame at a time, "
        f"{'reset before each corruption' if protocol.reset else 'never reset'}.",
    ]
    if protocol.idle:
        visits = f", between visits of {protocol.visit:,} frames" if protocol.visit else ""
        kinds = ", ".join(protocol.idle_kinds)
        notes.append(
            f"{100 * protocol.idle:g}% of the frames are idle ({kinds}){visits}, and are not scored."
        )
    if protocol.unknown:
        origin = f"from {protocol.unknown_data}" if protocol.unknown_data else "drawn shapes"
        notes.append(
            f"{100 * protocol.unknown:g}% of the frames show unknown objects ({origin}), and are not scored."
        )
    frost = "; frost is procedural" if "frost" in benchmark.corruptions else ""
    origins = {
        "clean": "The images are clean.",
        "released": "The corrupted images are the released ones.",
        "regenerated": f"The corrupted images are regenerated (generator {GENERATOR_VERSION}), "
        f"not the released ones{frost}.",
    }
    return [*notes, origins[benchmark.origin]]


def _ccc(data: EvalData, protocol: Protocol, unadapted: Learner, frames: int) -> tuple[Schedule, float]:
    if data.held_out is None:
        raise BitfleetError("a CCC-style stream is steered by held-out images, and a recording has none")
    probe = data.held_out[:CCC_PROBE_IMAGES]

    def accuracy_of(domain: Domain) -> float:
        images = domain.apply(np.array(probe.images), np.arange(len(probe)))
        return float(np.mean(data.classes.answers(unadapted.run(images)) == probe.labels))

    target = protocol.ccc_accuracy
    if target is None:
        target = CCC_SHARE_OF_CLEAN * accuracy_of(Domain())
    schedule = ccc_schedule(
        protocol.corruptions, frames, accuracy_of, target, protocol.ccc_speed, protocol.seed
    )
    return schedule, target
