"""The entries of results.json: one for each device, and one that sums up each group."""

import shlex
from collections import Counter
from collections.abc import Iterator
from statistics import fmean, median_low

import numpy as np

from bitfleet.simulator.deployment import Deployment
from bitfleet.simulator.device import Record
from bitfleet.simulator.engines import BUDGETED_METHODS, is_torch_only
from bitfleet.simulator.group import Group
from bitfleet.simulator.output_folder import safe_name
from bitfleet.simulator.planning import Plan
from bitfleet.simulator.tally import DECIMALS

COUNTS = ("deadline_misses", "frames_answered", "frames_dropped", "frames_lost", "reboots")
MEANS = ("accuracy", "source_accuracy", "changed_predictions", "energy_joules")
FAILED: Record = dict.fromkeys(MEANS) | {
    "missed": ["failed"],
    "latency_ms": {"p50": None, "p99": None, "max": None},
    **dict.fromkeys(COUNTS, 0),
    "slowdown": None,
    "memory": {"total_bytes": None},
    "domains": {},
    "timeline": {},
}


def model_file(index: int, group: Group, plan: Plan) -> str | None:
    """The group's number keeps the name unique, whatever was removed to make it safe."""
    suffix = f"-round-{plan.round}" if plan.round else ""
    return None if plan.error else f"models/{index + 1:02}-{safe_name(group.name)}{suffix}.bfm"


def _deployed(index: int, group: Group, plan: Plan) -> Record:
    profile = group.profile
    return {
        "profile": profile.name,
        "architecture": plan.found.get("architecture"),
        "model": model_file(index, group, plan),
        "method": plan.method,
        "engine": "torch" if is_torch_only(plan.method) else "native",
        "frames": group.frames,
        "budget": dict(group.budget) | {"latency_ms": group.deadline_ms},
        "flash_bytes": plan.found.get("flash_bytes"),
        "latency_origin": "estimated" if is_torch_only(plan.method) else profile.latency_origin,
    }


def device_entries(deployment: Deployment, index: int) -> Iterator[Record]:
    group = deployment.session.fleet.groups[index]
    for number, plan, record in deployment.records(index):
        rounds_missed = [past for past in range(1, deployment.round + 1) if not group.is_online(number, past)]
        yield (
            {"name": f"{group.name}-{number}", "group": group.name}
            | _deployed(index, group, plan)
            | {"error": record.get("error"), "rounds_missed": rounds_missed}
            | {key: record.get(key, when_failed) for key, when_failed in FAILED.items()}
        )


class GroupTotals:
    """Takes a group's device entries one at a time, and keeps a few numbers for each."""

    def __init__(self) -> None:
        self.models: Counter[str] = Counter()
        self._missed: Counter[str] = Counter()
        self._counts = dict.fromkeys((*COUNTS, "devices_missing_budget"), 0)
        self._values: dict[str, list[float]] = {key: [] for key in (*MEANS, "p50", "p99", "max")}
        self._timeline_sums: dict[str, np.ndarray] = {}
        self._finished = 0
        self._memory: Record = FAILED["memory"]
        self._first_error: Record | None = None

    def add(self, device: Record) -> None:
        self._missed.update(device["missed"])
        self._counts["devices_missing_budget"] += bool(device["missed"])
        if device["model"]:
            self.models[device["model"]] += 1
        if device["error"]:
            self._first_error = self._first_error or {"device": device["name"], "message": device["error"]}
            return
        self._finished += 1
        for key in COUNTS:
            self._counts[key] += device[key]
        for key, values in self._values.items():
            if (value := device[key] if key in MEANS else device["latency_ms"][key]) is not None:
                values.append(value)
        for series, shares in device["timeline"].items():
            self._timeline_sums[series] = self._timeline_sums.get(series, 0) + np.array(shares, dtype=float)
        if device["memory"]["total_bytes"] > (self._memory["total_bytes"] or 0):
            self._memory = device["memory"]

    def summary(self) -> Record:
        """Over the devices that finished. p50 is the median device's; p99 and memory are the worst's."""
        values = self._values
        return {
            "missed": dict(self._missed),
            "first_error": self._first_error,
            "devices_finished": self._finished,
            **self._counts,
            **{key: round(fmean(values[key]), DECIMALS) if values[key] else None for key in MEANS},
            "accuracy_range": [min(values["accuracy"]), max(values["accuracy"])]
            if values["accuracy"]
            else None,
            "latency_ms": {
                key: pick(values[key]) if values[key] else None
                for key, pick in (("p50", median_low), ("p99", max), ("max", max))
            },
            "memory": self._memory,
            "timeline": {
                series: [
                    None if np.isnan(total) else round(total / self._finished, 4) for total in sums.tolist()
                ]
                for series, sums in self._timeline_sums.items()
            },
        }


def plans_in_use(deployment: Deployment, index: int, totals: GroupTotals) -> dict[str, Plan]:
    """By model file, the newest first."""
    group = deployment.session.fleet.groups[index]
    offered = {model_file(index, group, plans[index]): plans[index] for plans in reversed(deployment.plans)}
    return {file: plan for file, plan in offered.items() if file and file in totals.models}


def group_entry(deployment: Deployment, index: int, totals: GroupTotals) -> Record:
    group, in_use = deployment.session.fleet.groups[index], plans_in_use(deployment, index, totals)
    plan = next(iter(in_use.values()), deployment.plans[0][index])
    deployed = _deployed(index, group, plan)
    both_measured = deployed["latency_origin"] == group.profile.power_origin == "measured"
    return {
        "name": group.name,
        "count": group.settings.count,
        **deployed,
        "fps": group.settings.stream.fps,
        "stream": group.describe_stream(),
        "energy_origin": group.profile.power and ("measured" if both_measured else "estimated"),
        **totals.summary(),
        **{key: plan.found.get(key) for key in ("parameters", "flops", "held_out_accuracy", "choice")},
        "frontier": plan.found.get("frontier", []),
        "methods_tried": plan.methods_tried,
        "models": [
            {
                "file": file,
                "architecture": used.found["architecture"],
                "round": used.round,
                "devices": totals.models[file],
                "export": export_commands(file, group, used.method),
            }
            for file, used in in_use.items()
        ],
    }


def export_commands(file: str, group: Group, method: str) -> list[str]:
    """To be run in the output folder."""
    stem = file.removeprefix("models/").removesuffix(".bfm")
    native = ["--format", "c", "--method", "source" if is_torch_only(method) else method]
    if method in BUDGETED_METHODS:
        native += ["--ram", f"{group.budget.ram_bytes}B"]
    options = [[*native, "--out", f"export/{stem}"]]
    if method == "prior-norm" and group.profile.kernels != "scalar":
        options.append(["--format", "tflite", "--adaptive", "--out", f"export/{stem}.tflite"])
    return [shlex.join(["bitfleet", "export", file, *words]) for words in options]


def fleet_summary(groups: list[Record]) -> Record:
    """Accuracy is the mean over the devices that finished and whose frames have labels."""
    judged = [group for group in groups if group["accuracy"] is not None]
    weights = [group["devices_finished"] for group in judged]
    return {
        "devices": sum(group["count"] for group in groups),
        "devices_failed": sum(group["missed"].get("failed", 0) for group in groups),
        "groups": len(groups),
        "groups_missing_budget": sum(bool(group["missed"]) for group in groups),
        "architectures": len({model["architecture"] for group in groups for model in group["models"]}),
        "frames": sum(group["count"] * group["frames"] for group in groups),
        **{key: sum(group[key] for group in groups) for key in ("devices_missing_budget", *COUNTS)},
        **{
            key: round(fmean([group[key] for group in judged], weights), DECIMALS) if judged else None
            for key in ("accuracy", "source_accuracy")
        },
    }
