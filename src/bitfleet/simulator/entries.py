"""The entries of results.json: one for each device, and one that sums up each group."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from bitfleet.config.units import SECONDS, SIZE
from bitfleet.method_reference import METHODS, UNADAPTED
from bitfleet.simulator.deployment import Deployment
from bitfleet.simulator.engines import follows_ram_budget, is_torch_only
from bitfleet.simulator.group import Group
from bitfleet.simulator.planning import Plan
from bitfleet.simulator.tally import DECIMALS, Record
from bitfleet.simulator.totals import COUNTS, COUNTS_OF_ANSWERS, MEANS, NO_MEMORY, Totals
from bitfleet.simulator.verdicts import Judge
from bitfleet.simulator.wording import adapting_accuracy

FAILED: Record = dict.fromkeys(MEANS) | {
    "latency_ms": {"p50": None, "p99": None, "max": None},
    **dict.fromkeys((*COUNTS, *COUNTS_OF_ANSWERS), 0),
    "slowdown": None,
    "memory": NO_MEMORY,
    "recognised": {},
    "worst_moment": None,
    "classes": {},
    "domains": {},
    "timeline": {},
}
_FROM_THE_SEARCH = ("parameters", "flops", "input_shape", "frame_ms", "held_out_accuracy", "choice", "reason")


def _deployed(deployment: Deployment, plan: Plan) -> Record:
    group, in_torch = deployment.group, is_torch_only(plan.method)
    return {
        "profile": group.profile.name,
        "family": plan.found.get("family"),
        "architecture": plan.found.get("architecture"),
        "model": deployment.model_file(plan),
        "method": plan.method,
        "engine": "torch" if in_torch else "native",
        "frames": group.frames,
        "budget": dict(group.budget)
        | {
            "latency_ms": group.deadline_ms,
            "accuracy": group.settings.budget.accuracy,
            "recall": group.least_recall or None,
        },
        "flash_bytes": plan.found.get("flash_bytes"),
        "latency_origin": "estimated"
        if in_torch
        else plan.found.get("latency_origin", group.profile.latency_origin),
    }


def device_entries(deployment: Deployment) -> Iterator[Record]:
    group = deployment.group
    judges = {
        past: Judge(group, (record for _, plan, record in deployment.records() if plan.round == past))
        for past in {plan.round for plan in deployment.plans}
    }
    for number, plan, record in deployment.records():
        rounds_missed = [past for past in range(1, deployment.round + 1) if not group.is_online(number, past)]
        yield (
            {"name": f"{group.name}-{number}", "group": group.name}
            | _deployed(deployment, plan)
            | {"error": record.get("error"), "rounds_missed": rounds_missed}
            | {"missed": judges[plan.round].misses(record)}
            | {key: record.get(key, when_failed) for key, when_failed in FAILED.items()}
        )


def plans_by_file(deployment: Deployment) -> dict[str, Plan]:
    """The newest first."""
    return {file: plan for plan in reversed(deployment.plans) if (file := deployment.model_file(plan))}


def group_entry(deployment: Deployment) -> Record:
    group, totals = deployment.group, Totals(deployment.group)
    by_model: dict[str, Totals] = defaultdict(lambda: Totals(group))
    for device in device_entries(deployment):
        totals.add(device)
        by_model[device["model"]].add(device)
    in_use = {file: plan for file, plan in plans_by_file(deployment).items() if file in by_model}
    plan = next(iter(in_use.values()), deployment.plans[0])
    deployed = _deployed(deployment, plan)
    both_measured = deployed["latency_origin"] == group.profile.power_origin == "measured"
    return {
        "name": group.name,
        "count": group.settings.count,
        **deployed,
        "teach": group.settings.teach,
        "fps": group.settings.stream.fps,
        "stream": _describe_stream(group),
        "faults": group.settings.faults.model_dump(),
        "energy_origin": group.profile.power and ("measured" if both_measured else "estimated"),
        **totals.summary(),
        **{key: plan.found.get(key) for key in _FROM_THE_SEARCH},
        **{key: plan.found.get(key, []) for key in ("frontier", "finalists")},
        "methods_tried": plan.methods_tried,
        "models": [_model_entry(file, group, used, by_model[file]) for file, used in in_use.items()],
    }


def _model_entry(file: str, group: Group, plan: Plan, totals: Totals) -> Record:
    """The figures are those of the devices that hold this model."""
    figures = totals.figures()
    return {
        "file": file,
        "architecture": plan.found["architecture"],
        "flash_bytes": plan.found["flash_bytes"],
        "round": plan.round,
        "devices": figures["devices_finished"] + figures["missed"].get("failed", 0),
        "export": export_commands(file, group, plan),
    } | figures


def export_commands(file: str, group: Group, plan: Plan) -> list[str]:
    """To be run in the output folder. None for a method that no export runs."""
    stem, method = file.removeprefix("models/").removesuffix(".bfm"), METHODS[plan.method]
    options = []
    if "c" in plan.found["formats"] and "native" in method.engines:
        # The RAM decides how many blocks a method trains, and how large the scalar kernels' tables are.
        is_shaped_by_ram = follows_ram_budget(method.name) or group.profile.kernels == "scalar"
        ram = (
            ["--ram", SIZE.format(group.budget.ram_bytes or 0, 15).replace(" ", "")]
            if is_shaped_by_ram
            else []
        )
        options.append(["--format", "c", "--method", method.name, *ram, "--out", f"export/{stem}"])
    if "graph" in method.engines and group.profile.kernels != "scalar":
        adaptive = [] if method.name == UNADAPTED else ["--adaptive"]
        for kind in ["tflite"] if options else ["onnx", "tflite"]:
            options.append(["--format", kind, *adaptive, "--out", f"export/{stem}.{kind}"])
    return [shlex.join(["bitfleet", "export", file, *words]) for words in options]


def _describe_stream(group: Group) -> str:
    stream = group.settings.stream
    parts = [
        f"{group.frames:,} frames at {stream.fps:g} fps",
        stream.played_order,
        group.is_halved and "scored on the second half of each class",
        stream.drift_seconds and f"drifting round in {SECONDS.format(stream.drift_seconds)}",
        stream.idle and f"{100 * stream.idle:g}% idle",
        stream.unknown and f"{100 * stream.unknown:g}% unknown objects",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def fleet_summary(groups: list[Record]) -> Record:
    """Accuracy is the mean over the devices that finished and whose frames have labels."""
    judged = [group for group in groups if group["accuracy"] is not None]
    weights = [group["devices_finished"] for group in judged]

    def mean(shares: Iterable[float]) -> float | None:
        return round(fmean(list(shares), weights), DECIMALS) if judged else None

    return {
        "devices": sum(group["count"] for group in groups),
        "devices_failed": sum(group["missed"].get("failed", 0) for group in groups),
        "groups": len(groups),
        "groups_missing_budget": sum(bool(group["missed"]) for group in groups),
        "architectures": len({model["architecture"] for group in groups for model in group["models"]}),
        "frames": sum(group["count"] * group["frames"] for group in groups),
        **{key: sum(group[key] for group in groups) for key in ("devices_missing_budget", *COUNTS)},
        **{key: mean(group[key] for group in judged) for key in ("accuracy", "source_accuracy")},
        "untaught_accuracy": mean(map(adapting_accuracy, judged))
        if any(g["teach"] for g in judged)
        else None,
    }
