"""Which model each device holds after a round, running them all, and reading their results back."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from bitfleet.simulator.device import DeviceJob, Record, run_device
from bitfleet.simulator.engines import is_torch_only
from bitfleet.simulator.planning import Plan
from bitfleet.simulator.session import Session


@dataclass(frozen=True)
class Deployment:
    """`plans[r][g]` is what round r offered group g. A device that was offline keeps what it had."""

    session: Session
    plans: list[list[Plan]]
    teaching: bool  # whether another round follows, for which some devices keep their adapted model

    @property
    def round(self) -> int:
        return len(self.plans) - 1

    def plan_of(self, group: int, number: int) -> Plan:
        return self.plans[self.session.fleet.groups[group].installed_round(number, self.round)][group]

    def teachers(self, index: int) -> list[int]:
        """The numbers of a group's first devices that adapt, and that are online for the next round."""
        group, plan = self.session.fleet.groups[index], self.plans[0][index]
        if not self.teaching or plan.error or plan.method == "source" or is_torch_only(plan.method):
            return []
        online = (number for number in group.numbers if group.is_online(number, self.round + 1))
        return list(islice(online, self.session.fleet.file.reflux.teachers))

    def run(self, stage: str) -> None:
        groups = self.session.fleet.groups
        total = sum(
            len(group.numbers) for group, plan in zip(groups, self.plans[0], strict=True) if not plan.error
        )
        self.session.complete(stage, run_device, self._jobs(), total)

    def _jobs(self) -> Iterator[DeviceJob]:
        model = lru_cache(maxsize=8)(self.session.model)
        for index, group in enumerate(self.session.fleet.groups):
            teachers = self.teachers(index)
            for number in () if self.plans[0][index].error else group.numbers:
                plan, teaches = self.plan_of(index, number), number in teachers
                key = self._key(index, number, plan, teaches)
                yield DeviceJob(key, index, number, model(plan.found["model"]), plan.method, teaches)

    def records(self, index: int) -> Iterator[tuple[int, Plan, Record]]:
        """The number, plan and record of each device in a group, read from the journal one at a time."""
        teachers = self.teachers(index)
        for number in self.session.fleet.groups[index].numbers:
            plan = self.plan_of(index, number)
            if plan.error:
                yield number, plan, plan.found
            else:
                yield number, plan, self.session.result(self._key(index, number, plan, number in teachers))

    def _key(self, group: int, number: int, plan: Plan, teaches: bool) -> str:
        key = f"device/{group}/{number}/{plan.found['model']}/{plan.method}"
        teachers_key = f"{key}/teaching"
        return teachers_key if teaches or teachers_key in self.session.journal else key
