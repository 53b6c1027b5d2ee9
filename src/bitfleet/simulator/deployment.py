"""Which model each device of a group holds after a round, running them, and reading their results back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

from bitfleet.method_reference import UNADAPTED
from bitfleet.simulator.engines import is_torch_only
from bitfleet.simulator.fleet_file import PAPER, PAPERS_METHOD
from bitfleet.simulator.group import Group
from bitfleet.simulator.jobs import DeviceJob, run_device
from bitfleet.simulator.output_folder import safe_name
from bitfleet.simulator.planning import Plan
from bitfleet.simulator.session import Session
from bitfleet.simulator.tally import Record


@dataclass(frozen=True)
class Deployment:
    """`plans[r]` is what round r offered the group. A device that was offline keeps what it had."""

    session: Session
    index: int  # of the group in the fleet
    group: Group
    plans: tuple[Plan, ...]
    numbers: Sequence[int]  # of the devices that run
    teaching: bool = False  # whether another round follows, which some devices hand their findings to

    @property
    def round(self) -> int:
        return len(self.plans) - 1

    @property
    def error(self) -> str | None:
        return self.plans[0].error

    @property
    def stem(self) -> str:
        """For file names. The group's number keeps it unique, whatever was removed to make it safe."""
        return f"{self.index + 1:02}-{safe_name(self.group.name)}"

    @cached_property
    def teachers(self) -> list[int]:
        """The numbers of the first devices that adapt the latest model, and are online for the next round."""
        options, latest = self.session.fleet.file.reflux, self.plans[-1]
        adapts = latest.method != UNADAPTED and not is_torch_only(latest.method)
        if (
            not self.teaching
            or self.error
            or not (latest.method == PAPERS_METHOD if options.form == PAPER else adapts)
        ):
            return []
        current = (number for number in self.numbers if self.plan_of(number).round == latest.round)
        return list(islice((n for n in current if self.group.is_online(n, self.round + 1)), options.teachers))

    def findings(self) -> dict[int, Record]:
        """The records of the teachers that finished, which hold their reports."""
        records = {number: self.session.result(self._key(number)) for number in self.teachers}
        return {number: record for number, record in records.items() if "error" not in record}

    def plan_of(self, number: int) -> Plan:
        return self.plans[self.group.installed_round(number, self.round)]

    def model_file(self, plan: Plan) -> str | None:
        suffix = f"-round-{plan.round}" if plan.round else ""
        return None if plan.error else f"models/{self.stem}{suffix}.bfm"

    def jobs(self) -> Iterator[DeviceJob]:
        model = lru_cache(maxsize=4)(self.session.model)
        for number in () if self.error else self.numbers:
            plan = self.plan_of(number)
            teaches = self.session.fleet.file.reflux.form if number in self.teachers else None
            yield DeviceJob(
                self._key(number), self.group, number, model(plan.found["model"]), plan.method, teaches
            )

    def records(self) -> Iterator[tuple[int, Plan, Record]]:
        """The number, plan and record of each device, read from the journal one at a time."""
        for number in self.numbers:
            plan = self.plan_of(number)
            yield number, plan, plan.found if plan.error else self.session.result(self._key(number))

    def _key(self, number: int) -> str:
        plan = self.plan_of(number)
        key = f"device/{self.group.key}/{number}/{plan.found['model']}/{plan.method}"
        teachers_key = f"{key}/teaching"
        return teachers_key if number in self.teachers or teachers_key in self.session.journal else key


def run_devices(session: Session, stage: str, deployments: Sequence[Deployment]) -> None:
    session.provide((), [(each.group, each.plans[0].shape) for each in deployments if not each.error])
    total = sum(len(deployment.numbers) for deployment in deployments if not deployment.error)
    session.complete(stage, run_device, (job for each in deployments for job in each.jobs()), total)
