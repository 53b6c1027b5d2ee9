"""Where a run writes, and the rule that it never overwrites another's results unasked."""

import glob
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath, check_writable
from bitfleet.simulator.journal import Journal

DEFAULT_PARENT = Path("runs")
RESULTS, REPORT, TABLE = "results.json", "report.html", "devices.csv"
OUTPUT_PATTERNS = (RESULTS, REPORT, TABLE, "models/[0-9][0-9]*.bfm", "supernets/round-*.bfs")
_WORK_PREFIX = ".unfinished-"
_JOURNAL = "journal.sqlite"


def safe_name(text: str) -> str:
    """Letters, digits and hyphens from a user's text, for use inside a file's name."""
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:40].rstrip("-") or "unnamed"


class OutputFolder:
    """Work in progress lies in a hidden folder named after the run's fingerprint. results.json comes last."""

    def __init__(self, path: StrPath | None, fleet_name: str, fingerprint: str, overwrite: bool) -> None:
        work_name = _WORK_PREFIX + fingerprint
        self.path = Path(path).expanduser() if path else _default_path(safe_name(fleet_name), work_name)
        self.work = self.path / work_name
        self.resumed = self.work.is_dir()
        if self.path.exists() and not self.path.is_dir():
            raise BitfleetError(f"{self.path} is a file; give a folder for the results")
        if not overwrite:
            self._refuse_to_overwrite()
        check_writable(self.path / RESULTS)

    def _refuse_to_overwrite(self) -> None:
        remedy = "Choose another folder with --out, or replace them with --overwrite."
        if (self.path / RESULTS).exists() or (not self.resumed and self._outputs()):
            raise BitfleetError(f"{self.path} already holds results. {remedy}")
        if self._other_work():
            raise BitfleetError(
                f"{self.path} holds unfinished results of another fleet, seed or data. {remedy}"
            )

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        """The run's journal. It is deleted if the block succeeds, and otherwise kept for resuming."""
        for other in self._other_work():
            Journal(other / _JOURNAL).close()  # raises if that run is still going
            shutil.rmtree(other)
        self.work.mkdir(exist_ok=True)
        journal = Journal(self.work / _JOURNAL)
        try:
            yield journal
        finally:
            journal.close()
        shutil.rmtree(self.work)

    def publish(self, staged: Path) -> None:
        """Move the finished files from `staged` into place, in exchange for an earlier run's."""
        for old in self._outputs():
            old.unlink()
        files = [path.relative_to(staged) for path in staged.rglob("*") if path.is_file()]
        for name in sorted(files, key=lambda name: name == Path(RESULTS)):
            (self.path / name).parent.mkdir(exist_ok=True)
            shutil.move(staged / name, self.path / name)

    def _outputs(self) -> list[Path]:
        return [path for pattern in OUTPUT_PATTERNS for path in self.path.glob(pattern)]

    def _other_work(self) -> list[Path]:
        return [path for path in self.path.glob(f"{_WORK_PREFIX}*") if path != self.work]


def _default_path(name: str, work_name: str) -> Path:
    """The folder in which this same run was interrupted, or else a new one."""
    for work in sorted(DEFAULT_PARENT.glob(f"{glob.escape(name)}*/{work_name}")):
        if not (work.parent / RESULTS).exists():
            return work.parent
    candidates = (DEFAULT_PARENT / (name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(
        path for path in candidates if not path.exists() or (path.is_dir() and not any(path.iterdir()))
    )
