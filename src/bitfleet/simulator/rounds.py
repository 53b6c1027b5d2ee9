"""One round of reflux: each group's model learns from its devices, beside a control that does not."""

import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean

from bitfleet.errors import BitfleetError
from bitfleet.files import write_atomically
from bitfleet.method_reference import UNADAPTED
from bitfleet.simulator.deployment import Deployment
from bitfleet.simulator.engines import is_torch_only
from bitfleet.simulator.fleet_file import CLONED, PAPER, PAPERS_METHOD
from bitfleet.simulator.jobs import ReportJob, try_on_test, write_device_report
from bitfleet.simulator.planning import Plan, trial_job, trial_key
from bitfleet.simulator.reflux_job import RefluxJob, run_reflux
from bitfleet.simulator.tally import DECIMALS, Record

CONTROL = "control"
# The keys follow Elastic Edge's Table 5: a is the model before the round, a-hat that model adapting, and
# a-star the next model. Each pair is (unadapted, adapting).
STAGE_PAIRS = (("a", "a_hat"), ("a_star", "a_star_adapted"), ("control", "control_adapted"))
CONDITIONS = ("clean", "shifted")


class Round:
    """The round that follows `deployments`. Its reports and its supernet are written into `staged`."""

    def __init__(self, deployments: list[Deployment], work: Path, staged: Path) -> None:
        self.number = deployments[0].round + 1
        self.plans = [deployment.plans[-1] for deployment in deployments]
        self._deployments, self._work, self._staged = deployments, work, staged
        self._session = deployments[0].session
        self._fleet = self._session.fleet
        self._report_jobs = [self._reporters(deployment) for deployment in deployments]

    def run(self) -> Record:
        """Afterwards `plans` holds the next model of each group whose update was kept."""
        jobs = [job for own in self._report_jobs for job in own]
        self._session.complete(f"Round {self.number}: reporting", write_device_report, jobs, len(jobs))
        reports = {each.index: self._save_reports(each) for each in self._deployments}
        groups = self._fleet.groups
        record: Record = {
            "round": self.number,
            "teachers": sum(reports.values()),
            "devices_offline": sum(not g.is_online(n, self.number) for g in groups for n in g.numbers),
            "kept": False,
        }
        if not record["teachers"]:
            return record
        taught = self._train([index for index in reports if reports[index]], self._fleet.file.reflux.form)
        kept = [index for index in taught if taught[index]["kept"]]
        controls = self._train(kept, CONTROL)
        rows: list[Record] = [
            {"name": groups[index].name, "reports": reports[index]}
            | _lesson_entry(taught[index], controls.get(index))
            | figures
            for index, figures in self._compare(taught, controls).items()
        ]
        self.plans = [self._next_plan(index, taught.get(index)) for index in range(len(groups))]
        return record | {
            "kept": bool(kept),
            "control_kept": any(control["kept"] for control in controls.values()),
            **self._save_supernet(kept),
            "distilled_on": next(iter(taught.values()))["images"],
            "held_out": {
                key: _mean([row["held_out"][key]["clean"] for row in rows]) for key in rows[0]["held_out"]
            },
            "mean": {
                stage: {condition: _mean([row[stage][condition] for row in rows]) for condition in CONDITIONS}
                for pair in STAGE_PAIRS
                for stage in pair
            },
            "groups": rows,
        }

    def _reporters(self, deployment: Deployment) -> list[ReportJob]:
        """The first devices that adapt the latest model, and are online for this round."""
        options, group, latest = self._fleet.file.reflux, deployment.group, deployment.plans[-1]
        adapts = latest.method != UNADAPTED and not is_torch_only(latest.method)
        if deployment.error or not (latest.method == PAPERS_METHOD if options.form == PAPER else adapts):
            return []
        current = (number for number in group.numbers if deployment.plan_of(number).round == latest.round)
        online = islice(
            (number for number in current if group.is_online(number, self.number)), options.teachers
        )
        model = self._session.model(latest.found["model"])
        return [
            ReportJob(f"report/{deployment.key(number)}", group, number, model, latest.method, options.form)
            for number in online
        ]

    def _findings(self, deployment: Deployment) -> dict[int, Record]:
        """By number, what the devices that finished have handed over."""
        records = {job.number: self._session.result(job.key) for job in self._report_jobs[deployment.index]}
        return {number: record for number, record in records.items() if "error" not in record}

    def _save_reports(self, deployment: Deployment) -> int:
        """As the devices wrote them, for `bitfleet status` and `bitfleet reflux`. Returns how many."""
        findings = self._findings(deployment)
        for number, record in findings.items():
            name = f"reports/round-{self.number}/{deployment.stem}/{number}.bfr"
            write_atomically(self._staged / name, bytes.fromhex(record["report"]))
        return len(findings)

    def _save_supernet(self, kept: list[int]) -> Record:
        """Each update is trained apart from the others, so the supernet holds one: the largest group's."""
        if not kept:
            return {"supernet": None, "supernet_group": None}
        index = max(kept, key=lambda index: self._fleet.groups[index].settings.count)
        name = f"supernets/round-{self.number}.bfs"
        (self._staged / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(self._supernet_of(index), self._staged / name)
        return {"supernet": name, "supernet_group": self._fleet.groups[index].name}

    def _supernet_of(self, index: int) -> Path:
        return self._work / f"reflux-{self.number}-{index}.bfs"

    def _train(self, indices: list[int], form: str) -> dict[int, Record]:
        keys = {
            index: f"reflux/{self.number}/{index}/{form}/{self.plans[index].found['model']}"
            for index in indices
        }
        jobs = (self._job(key, self._deployments[index], form) for index, key in keys.items())
        stage = f"Round {self.number}: {'the control' if form == CONTROL else 'reflux'}"
        on_client = replace(self._session, executor=self._session.executor.on_this_machine())
        on_client.complete(stage, run_reflux, jobs, len(keys))
        return {index: self._result(key, index) for index, key in keys.items()}

    def _job(self, key: str, deployment: Deployment, form: str) -> RefluxJob:
        options, found, model = self._fleet.file.reflux, deployment.plans[-1].found, self._session.model
        findings = self._findings(deployment).values()
        return RefluxJob(
            key,
            self._fleet.supernet,
            model(found["model"]),
            self._fleet.sources.data,
            form,
            options.steps,
            self._fleet.workspace.seed + self.number,
            reports=[bytes.fromhex(record["report"]) for record in findings if form == CLONED],
            teachers=[model(record["model"]) for record in findings if form == PAPER],
            students=found["most_visited"][: options.students] if options.form == PAPER else [],
            supernet_out=None if form == CONTROL else self._supernet_of(deployment.index),
        )

    def _result(self, key: str, index: int) -> Record:
        if "error" in (record := self._session.result(key)):
            raise BitfleetError(
                f"round {self.number}, group {self._fleet.groups[index].name!r}: {record['error']}"
            )
        return record

    def _next_plan(self, index: int, lesson: Record | None) -> Plan:
        plan = self._deployments[index].plans[-1]
        if not (lesson and lesson["kept"]):
            return plan
        return replace(plan, found=plan.found | {"model": lesson["model"]}, round=self.number)

    def _compare(self, taught: dict[int, Record], controls: dict[int, Record]) -> dict[int, Record]:
        """Each group's three models on test images, which decide nothing."""
        session, groups = self._session, self._fleet.groups
        plans = {i: [self._next_plan(i, each) for each in (None, taught[i], controls.get(i))] for i in taught}
        distinct = {trial_key("test", groups[i], plan): (groups[i], plan) for i in plans for plan in plans[i]}
        jobs = (trial_job(session, "test", group, plan) for group, plan in distinct.values())
        session.complete(f"Round {self.number}: comparing", try_on_test, jobs, len(distinct))
        figures: dict[int, Record] = {index: {} for index in plans}
        for index, three in plans.items():
            for (unadapted, adapting), plan in zip(STAGE_PAIRS, three, strict=True):
                trial = self._result(trial_key("test", groups[index], plan), index)
                figures[index] |= {unadapted: trial["source_accuracy"], adapting: trial["accuracy"]}
        return figures


def _lesson_entry(taught: Record, control: Record | None) -> Record:
    scores = {
        "before": taught["before"],
        "after": taught["after"],
        "control": control["after"] if control else taught["before"],
    }
    return {key: taught[key] for key in ("kept", "reason", "conditions")} | {"held_out": scores}


def _mean(shares: list[float | None]) -> float | None:
    known = [share for share in shares if share is not None]
    return round(fmean(known), DECIMALS) if known else None
