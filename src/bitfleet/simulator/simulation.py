"""A whole run: search, run every device, reflux and repeat, then write everything down."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.simulator.deployment import Deployment, run_devices
from bitfleet.simulator.entries import group_entry
from bitfleet.simulator.executors import Executor, ProcessExecutor
from bitfleet.simulator.loaded_fleet import Fleet
from bitfleet.simulator.output_folder import REPORT, OutputFolder, open_output
from bitfleet.simulator.planning import plan_groups, require_some_fit
from bitfleet.simulator.remedies import find_remedies
from bitfleet.simulator.report import write_report
from bitfleet.simulator.results import write_results
from bitfleet.simulator.rounds import Round
from bitfleet.simulator.session import Progress, Session
from bitfleet.simulator.tally import Record

MAX_ROUNDS = 100


@dataclass(frozen=True)
class Outcome:
    folder: Path
    overview: Record  # results.json without its `devices`


class Simulation:
    """`run` does the work, or goes on with an interrupted run's."""

    def __init__(self, fleet: Fleet, out: StrPath | None = None, *, rounds: int = 0, overwrite: bool = False):
        if not 0 <= rounds <= MAX_ROUNDS:
            raise BitfleetError(f"rounds must be 0 to {MAX_ROUNDS}, not {rounds}")
        if rounds:
            from bitfleet.fleet.reflux import distillation_images

            distillation_images(fleet.dataset)  # refuses now what would fail after the first round
            fleet = replace(fleet, groups=tuple(replace(group, has_rounds=True) for group in fleet.groups))
        require_some_fit(fleet)
        self.fleet = fleet
        self.rounds = rounds
        self._out, self._overwrite = out, overwrite

    def run(
        self,
        executor: Executor | None = None,
        progress: Progress | None = None,
        on_start: Callable[[bool], None] | None = None,
    ) -> Outcome:
        """By default on all local cores. `on_start` is told whether an interrupted run is resumed."""
        fleet, executor = self.fleet, executor or ProcessExecutor()
        inputs = fleet.path, fleet.supernet_path
        with open_output(self._out, fleet.name, fleet.fingerprint(), self._overwrite, inputs) as folder:
            if on_start:
                on_start(folder.resumed)
            session = Session(fleet, executor, folder.journal, progress or (lambda *_: None))
            try:
                executor.start(fleet.workspace)
                deployments, rounds = self._deploy(session, folder)
                groups = self._judge(session, deployments)
            finally:
                executor.stop()
            return Outcome(folder.output.path, self._publish(folder, deployments, groups, rounds))

    def _deploy(self, session: Session, folder: OutputFolder) -> tuple[list[Deployment], list[Record]]:
        groups = self.fleet.groups
        deployments = [
            Deployment(session, index, group, (plan,), group.numbers)
            for index, (group, plan) in enumerate(
                zip(groups, plan_groups(session, "Searching", groups), strict=True)
            )
        ]
        run_devices(session, "Running devices", deployments)
        records = []
        for number in range(1, self.rounds + 1):
            reflux = Round(deployments, folder.work, folder.staged)
            records.append(reflux.run())
            deployments = [
                replace(deployment, plans=(*deployment.plans, plan))
                for deployment, plan in zip(deployments, reflux.plans, strict=True)
            ]
            run_devices(session, f"Round {number}: running devices", deployments)
        return deployments, records

    def _judge(self, session: Session, deployments: list[Deployment]) -> list[Record]:
        groups = [group_entry(deployment) for deployment in deployments]
        missing = [(each, group) for each, group in zip(deployments, groups, strict=True) if group["missed"]]
        remedies = find_remedies(session, missing)
        return [group | {"remedies": remedies.get(index, [])} for index, group in enumerate(groups)]

    def _publish(
        self, folder: OutputFolder, deployments: list[Deployment], groups: list[Record], rounds: list[Record]
    ) -> Record:
        overview = write_results(deployments, groups, rounds, folder.staged)
        write_report(overview, self.fleet, folder.staged / REPORT)
        folder.publish()
        return overview
