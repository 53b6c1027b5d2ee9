"""Where jobs run: in this process, or on local cores. `dask_executor` adds a cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol, TypeVar

from bitfleet.errors import BitfleetError

Job = TypeVar("Job")
Result = TypeVar("Result")

ATTEMPTS = 2
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@dataclass(frozen=True)
class Failure:
    """Stands for the result of a job that raised, or that took its worker down with it."""

    message: str


class Executor(Protocol):
    """Runs `function(shared, job)` for each job. `shared` reaches a worker only once."""

    def start(self, shared: Any) -> None: ...

    def map(
        self, function: Callable[[Any, Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | Failure]]:
        """Yield results as they come, drawing on `jobs` only as workers fall free."""

    def stop(self) -> None: ...


def attempt(function: Callable[[Any, Job], Result], shared: Any, job: Job) -> Result | Failure:
    try:
        return function(shared, job)
    except BitfleetError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class InlineExecutor:
    """One job after another in the calling process, where a debugger can see them."""

    def start(self, shared: Any) -> None:
        self._shared = shared

    def map(
        self, function: Callable[[Any, Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | Failure]]:
        for job in jobs:
            yield job, attempt(function, self._shared, job)

    def stop(self) -> None:
        self._shared = None


class ProcessExecutor:
    """Worker processes that hold one job each, so that a crash is pinned on the job at fault."""

    def __init__(self, workers: int | None = None) -> None:
        self._count = workers or usable_cores()
        self._workers: list[_Worker] = []

    def start(self, shared: Any) -> None:
        self._shared = shared
        self._workers = [_Worker(shared) for _ in range(self._count)]

    def map(
        self, function: Callable[[Any, Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | Failure]]:
        waiting = iter(jobs)
        idle = list(self._workers)
        running: dict[Any, tuple[_Worker, Job, int]] = {}
        while True:
            for job in waiting if idle else ():
                worker = idle.pop()
                worker.submit(function, job)
                running[worker.connection] = worker, job, 1
                if not idle:
                    break
            if not running:
                return
            worker, job, attempts = running.pop(wait(list(running))[0])
            try:
                result = worker.connection.recv()
            except (EOFError, OSError):
                result = Failure(f"its worker process died (exit code {worker.restart()})")
                if attempts < ATTEMPTS:
                    worker.submit(function, job)
                    running[worker.connection] = worker, job, attempts + 1
                    continue
            idle.append(worker)
            yield job, result

    def stop(self) -> None:
        while self._workers:
            self._workers.pop().kill()


class _Worker:
    def __init__(self, shared: Any) -> None:
        self._shared = shared
        self._launch()

    def _launch(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with _worker_settings():
            self._process.start()
        theirs.close()
        self._has_shared = False

    def submit(self, function: Callable[[Any, Job], Any], job: Job) -> None:
        # A worker that is dead already is noticed when its answer is read.
        with suppress(OSError):
            if not self._has_shared:
                self.connection.send(self._shared)
                self._has_shared = True
            self.connection.send((function, job))

    def kill(self) -> int | None:
        self._process.kill()
        self._process.join()
        self.connection.close()
        return self._process.exitcode

    def restart(self) -> int | None:
        self._process.join(timeout=5)
        exit_code = self.kill()
        self._launch()
        return exit_code


@contextmanager
def _worker_settings() -> Iterator[None]:
    """What a child inherits before its first import: one BLAS thread, and deafness to Ctrl-C."""
    environment = dict(os.environ)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    in_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if in_main_thread else None
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
        for name in THREAD_VARIABLES:
            if name in environment:
                os.environ[name] = environment[name]
            else:
                del os.environ[name]


def _serve(connection: Connection) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        shared = connection.recv()
        while True:
            function, job = connection.recv()
            connection.send(attempt(function, shared, job))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
