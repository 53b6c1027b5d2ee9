"""Runs one method over the stream, predicting every frame before learning from it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bitfleet.data import CLEAN, UNLABELLED, Content, Stream
from bitfleet.errors import BitfleetError
from bitfleet.evaluation.benchmark import Benchmark
from bitfleet.evaluation.eval_data import EvalData
from bitfleet.evaluation.results import CORRUPTED, MethodResult
from bitfleet.evaluation.subject import Learner
from bitfleet.evaluation.tally import Tally

SLOW_CHUNK_FRAMES = 64  # few, so that progress shows

Progress = Callable[[str, int, int], None]  # the method, frames done and frames in all


def score(
    blank: MethodResult,
    learner: Learner,
    benchmark: Benchmark,
    data: EvalData,
    reset: bool,
    clock: Callable[[], float],
    progress: Progress | None,
) -> MethodResult:
    """`blank`, which names the method, with its figures filled in."""
    stream, width = benchmark.stream, len(benchmark.columns)
    correct, scored, seconds = np.zeros(width, np.int64), np.zeros(width, np.int64), 0.0
    tallies = {CLEAN: Tally(stream, data), CORRUPTED: Tally(stream, data)}
    conditions = np.array([CLEAN if column == CLEAN else CORRUPTED for column in benchmark.columns])
    # Judging costs a torch method time of its own, so it is asked only where that is the question.
    judges = blank.engine != "torch" or (stream.scene.object_share < 1 and _can_judge(learner, stream))
    verdicts: Counter[tuple[str, bool]] = Counter()
    for part, (start, stop) in enumerate(pairwise(benchmark.boundaries)):
        if reset:
            learner.reset()
        for chunk in stream.chunks(SLOW_CHUNK_FRAMES if blank.engine == "torch" else None, start, stop):
            recognised = np.empty(len(chunk), bool) if judges else None
            before = clock()
            logits = learner.run(chunk.images, recognised=recognised)
            seconds += clock() - before
            columns = chunk.domains if benchmark.by_domain else np.full(len(chunk), part)
            answers, is_scored = data.classes.answers(logits), chunk.labels != UNLABELLED
            correct += np.bincount(columns[is_scored & (answers == chunk.labels)], minlength=width)
            scored += np.bincount(columns[is_scored], minlength=width)
            for condition, tally in tallies.items():
                tally.add(chunk, conditions[columns] == condition, logits, answers)
            if recognised is not None:
                others = [chunk.contents == Content.IDLE, chunk.contents == Content.UNKNOWN, is_scored]
                kinds = np.select(others, ["idle", "unknown", conditions[columns]], "")
                verdicts.update(zip(kinds.tolist(), recognised.tolist(), strict=True))
            if progress:
                progress(blank.method, int(chunk.frames[-1]) + 1, stream.frames)
    frames = dict(zip(benchmark.columns, scored.tolist(), strict=True))
    return replace(
        blank,
        accuracy={
            name: int(correct[place]) / count for place, (name, count) in enumerate(frames.items()) if count
        },
        frames=frames,
        memory_bytes=learner.memory.total_bytes,
        milliseconds_per_frame=1000 * seconds / stream.frames,
        recognised={
            kind: verdicts[kind, True] / count
            for kind in (CLEAN, CORRUPTED, "idle", "unknown")
            if (count := verdicts[kind, True] + verdicts[kind, False])
        },
        breakdowns={condition: found for condition, tally in tallies.items() if (found := tally.breakdown())},
    )


def _can_judge(learner: Learner, stream: Stream) -> bool:
    """A torch model tells known objects from others only if it has BatchNorm and source images."""
    try:
        learner.run(stream.take(np.arange(1)).images, recognised=np.empty(1, bool))
    except BitfleetError:
        return False
    finally:
        learner.reset()
    return True
