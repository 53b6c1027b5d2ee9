"""What the stages of a run share: the fleet, the workers, and the journal of finished jobs."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from bitfleet.data import Shape
from bitfleet.simulator.executors import Executor, Failure
from bitfleet.simulator.group import Group
from bitfleet.simulator.journal import Journal
from bitfleet.simulator.loaded_fleet import Fleet
from bitfleet.simulator.workspace import Workspace

Progress = Callable[[str, int, int], None]  # stage, jobs done, jobs in all


class Keyed(Protocol):
    @property
    def key(self) -> str: ...


KeyedJob = TypeVar("KeyedJob", bound=Keyed)


@dataclass(frozen=True)
class Session:
    """A job's key names all that its result depends on, so no job runs twice, even across a kill."""

    fleet: Fleet
    executor: Executor
    journal: Journal
    progress: Progress

    def complete(
        self,
        stage: str,
        function: Callable[[Workspace, KeyedJob], tuple[dict[str, Any], bytes | None]],
        jobs: Iterable[KeyedJob],
        total: int,
    ) -> None:
        """Run the jobs that are not done yet. Each gives a record, and perhaps a model that it then names."""
        done = 0

        def count() -> None:
            nonlocal done
            done += 1
            self.progress(stage, done, total)

        def unfinished() -> Iterable[KeyedJob]:
            for job in jobs:
                if job.key in self.journal:
                    count()
                else:
                    yield job

        self.progress(stage, 0, total)
        for job, result in self.executor.map(function, unfinished()):
            if isinstance(result, Failure):
                # Under a key of its own, so that a resumed run tries again.
                self.journal.write(f"failure/{job.key}", {"error": result.message})
            else:
                record, model = result
                self.journal.write(job.key, record | {"model": self._store(model)} if model else record)
            count()

    def provide(self, shapes: Iterable[Shape], streams: Iterable[tuple[Group, Shape]] = ()) -> None:
        """Have the workers hold the data at these shapes, and what these groups show a model of theirs."""
        sources, workspace = self.fleet.sources, self.fleet.workspace
        added = [sources.add_dataset(shape) for shape in shapes]
        for group, model_shape in streams:
            added.append(sources.add_dataset(workspace.camera_shape))
            added.append(sources.add_recordings(group.name, workspace.stream_shape(group, model_shape)))
        if any(added):
            self.executor.stop()
            self.executor.start(self.fleet.workspace)

    def result(self, key: str) -> dict[str, Any]:
        """A completed job's record. That of a failed job holds only "error"."""
        record: dict[str, Any] = self.journal.read(key if key in self.journal else f"failure/{key}")
        return record

    def model(self, name: str) -> bytes:
        return self.journal.read_bytes(f"model/{name}")

    def _store(self, model: bytes) -> str:
        name = hashlib.sha256(model).hexdigest()
        self.journal.write_bytes(f"model/{name}", model)
        return name
