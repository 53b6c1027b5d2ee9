"""Which model each device of a group holds after a round, running them, and reading their results back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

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

    def plan_of(self, number: int) -> Plan:
        return self.plans[self.group.installed_round(number, self.round)]

    def model_file(self, plan: Plan) -> str | None:
        suffix = f"-round-{plan.round}" if plan.round else ""
        return None if plan.error else f"models/{self.stem}{suffix}.bfm"

    def jobs(self) -> Iterator[DeviceJob]:
        model = lru_cache(maxsize=4)(self.session.model)
        for number in () if self.error else self.numbers:
            plan = self.plan_of(number)
            yield DeviceJob(self.key(number), self.group, number, model(plan.found["model"]), plan.method)

    def records(self) -> Iterator[tuple[int, Plan, Record]]:
        """The number, plan and record of each device, read from the journal one at a time."""
        for number in self.numbers:
            plan = self.plan_of(number)
            yield number, plan, plan.found if plan.error else self.session.result(self.key(number))

    def key(self, number: int) -> str:
        plan = self.plan_of(number)
        return f"device/{self.group.key}/{number}/{plan.found['model']}/{plan.method}"


def run_devices(session: Session, stage: str, deployments: Sequence[Deployment]) -> None:
    session.provide((), [(each.group, each.plans[0].shape) for each in deployments if not each.error])
    total = sum(len(deployment.numbers) for deployment in deployments if not deployment.error)
    session.complete(stage, run_device, (job for each in deployments for job in each.jobs()), total)
