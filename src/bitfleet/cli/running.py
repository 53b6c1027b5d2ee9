"""What `bitfleet run` prints for a frame, and the files that it may replace."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bitfleet.csv_text import starts_like_formula
from bitfleet.data import Frame
from bitfleet.errors import BitfleetError
from bitfleet.model import report_file as report
from bitfleet.outputs import FileKind
from bitfleet.runtime import Runtime
from bitfleet.runtime.lessons import SavedLessons
from bitfleet.runtime.native import lib
from bitfleet.runtime.state_file import read_state


class Prediction(NamedTuple):
    file: str  # relative to the folder
    label: str
    confidence: float
    recognised: str  # "true" or "false", which spreadsheets and data frames read as such


def classify(runtime: Runtime, frame: Frame) -> Prediction:
    logits = runtime.step(frame.image).astype(np.float64)
    return Prediction(
        f"./{frame.name}" if starts_like_formula(frame.name) else frame.name,
        runtime.labels[logits.argmax()],
        round(float(1 / np.exp(logits - logits.max()).sum()), 4),
        str(runtime.recognised).lower(),
    )


def state_kind(runtime: Runtime) -> FileKind:
    def is_own(path: Path) -> bool:
        try:
            state = read_state(path)
        except BitfleetError:
            return False
        has_same_body = SavedLessons.in_state(state.content).body_hash == lib.bf_body_hash(runtime.handle)
        return has_same_body or state.fingerprint == runtime.fingerprint

    return FileKind("a state of this model", is_own)


def named_report(runtime: Runtime, path: Path) -> bytes:
    """As `save_report` writes it."""
    return report.encode_report(report.with_name(report.decode_report(runtime.report_bytes()), path, None))
