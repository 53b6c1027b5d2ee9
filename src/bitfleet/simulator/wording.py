"""Verdicts, their causes and their remedies in words, the same in the terminal and in the report."""

import json
from collections.abc import Iterator
from itertools import pairwise

from bitfleet.config.units import MILLISECONDS, SECONDS, SIZE
from bitfleet.errors import quoted
from bitfleet.page.figures import percent, plural
from bitfleet.simulator.tally import Record

_CHANGES = {
    "stream.fps": "lower the frame rate to {} fps",
    "faults.throttling.slowdown": "cool the devices, so that throttling slows them by a factor of at most {}",
    "faults.reboots.downtime": "shorten a reboot to {}",
    "faults.reboots.every": "reboot only every {}",
    "faults.reboots.state": "save the state across reboots",
    "budget.accuracy": "settle for {} accuracy",
    "budget.recall": "settle for a recall of {}",
    "budget.latency": "set the latency budget to {}",
    "budget.ram": "allow {} of RAM",
    "budget.flash": "allow {} of flash",
    "budget.parameters": "allow {} parameters",
    "budget.flops": "allow {} FLOPs",
    "teach": "teach each device {} labelled frames of each class",
    "method": "use the method {}",
    "profile": "move to {}",
}


def duration(milliseconds: float) -> str:
    return MILLISECONDS.format(milliseconds)


def size(byte_count: int) -> str:
    return SIZE.format(byte_count)


def energy(joules: float) -> str:
    unit, scale = ("kJ", 1e3) if joules >= 1e3 else ("J", 1) if joules >= 1 else ("mJ", 1e-3)
    return f"{float(f'{joules / scale:.3g}'):g} {unit}"


def when(moment: Record) -> str:
    start, end = moment["start_seconds"], moment["end_seconds"]
    return f"{_elapsed(start) if start else 'the start'} to {_elapsed(end)}"


def _elapsed(seconds: float) -> str:
    """Such as 2 min 45 s."""
    for large, small in pairwise(("d", "h", "min", "s")):
        whole, rest = divmod(
            round(seconds / SECONDS.units[small]), round(SECONDS.units[large] / SECONDS.units[small])
        )
        if seconds >= SECONDS.units[large]:
            return f"{whole} {large}" + (f" {rest} {small}" if rest else "")
    return SECONDS.format(seconds)


def domain(name: str) -> str:
    """Such as `motion blur at severity 4`, from the strongest part of `motion_blur 4 + fog 1`."""
    if " " not in name:
        return {"clean": "no corruption", "mixed": "mixed corruptions"}[name]
    corruption, severity = max((step.split() for step in name.split(" + ")), key=lambda step: float(step[1]))
    return f"{corruption.replace('_', ' ')} at severity {severity}"


def budget_sentence(summary: Record) -> str:
    groups, missing = summary["groups"], summary["groups_missing_budget"]
    if groups == 1:
        return f"The group {'misses' if missing else 'meets'} its budget."
    if not missing:
        return f"{'Both' if groups == 2 else f'All {groups:,}'} groups meet their budgets."
    return (
        f"{missing:,} of {groups:,} groups {'misses its budget' if missing == 1 else 'miss their budgets'}."
    )


def adapting_accuracy(figures: Record) -> float:
    """Without lessons. Where there were some, `accuracy` is with them."""
    untaught = figures.get("untaught_accuracy")
    return figures["accuracy"] if untaught is None else untaught


def accuracy_steps(figures: Record) -> list[float]:
    """Unadapted, adapting and, if it was, taught."""
    taught = [] if figures.get("untaught_accuracy") is None else [figures["accuracy"]]
    return [figures["source_accuracy"], adapting_accuracy(figures), *taught]


def gain_sentence(summary: Record) -> str:
    if summary["accuracy"] is None:
        return ""
    gains = (round(100 * (after - before), 1) for before, after in pairwise(accuracy_steps(summary)))
    effects = [
        f"{cause} {'adds' if gain > 0 else 'costs'} {abs(gain):.1f} points{of}"
        if gain
        else f"{cause} makes no difference"
        for cause, of, gain in zip(("Adaptation", "teaching"), (" of accuracy", ""), gains, strict=False)
    ]
    return f"{', and '.join(effects)}."


def troubles(group: Record) -> Iterator[str]:
    """What a group missed, on how many devices, and why."""
    missed, budget = group["missed"], group["budget"]
    devices = {reason: plural(count, "device") for reason, count in missed.items()}
    frames = group["devices_finished"] * group["frames"]
    if "failed" in missed:
        message = group["first_error"]["message"].rstrip(".")
        yield f"{devices['failed']} failed: {message}." if group["model"] else f"{_sentence(message)}."
    if "ram" in missed:
        yield f"It needs {size(group['memory']['total_bytes'])} of RAM and has {size(budget['ram_bytes'])}."
    if "latency" in missed:
        p99, deadline = duration(group["latency_ms"]["p99"]), duration(budget["latency_ms"])
        yield f"{devices['latency']} missed the deadline of {deadline}, with p99 up to {p99}."
    if "drops" in missed:
        dropped = percent(group["frames_dropped"] / frames)
        yield f"{devices['drops']} dropped frames: {dropped} of the group's, and each counts as wrong."
    if "latency" in missed or "drops" in missed:
        yield _why_slow(group)
    if "downtime" in missed:
        lost = percent(group["frames_lost"] / frames)
        yield f"Reboots kept {devices['downtime']} down: {lost} of all frames were lost, and count as wrong."
    if "harm" in missed:
        before, after = percent(group["source_accuracy"]), percent(group["accuracy"])
        cause = "Adapting and teaching" if group["teach"] else "Adapting"
        yield f"{cause} made {devices['harm']} less accurate: the mean is {after}, and {before} without."
    if "accuracy" in missed:
        wanted, lowest = f"{100 * budget['accuracy']:g}%", percent(group["accuracy_range"][0])
        yield f"{devices['accuracy']} fell short of {wanted} accuracy, the worst with {lowest}."
    # After reflux, one of the group's models may miss what their devices together would not.
    for model in group["models"]:
        if "baseline" in model["missed"]:
            yield (
                f"With {percent(model['accuracy'])} it is not clearly better than {baseline_words(model)}, "
                f"which gives {percent(model['baseline']['accuracy'])}, so it is not fit to deploy."
            )
        if "recall" in model["missed"]:
            yield _short_recalls(model["recall"], budget["recall"])


def baseline_words(figures: Record) -> str:
    label = figures["baseline"]["label"]
    return "guessing" if label is None else f"always answering {quoted(label)}"


def _short_recalls(recall: Record, wanted: Record) -> str:
    short = [label for label in wanted if recall.get(label, 0) < wanted[label]]
    label = max(short, key=lambda label: wanted[label] - recall.get(label, 0))
    found = f"It finds {percent(recall[label])} of" if label in recall else "No frame showed"
    others = f" In all, {len(short):,} classes fall short." if short[1:] else ""
    return f"{found} {quoted(label)}, where {100 * wanted[label]:g}% is wanted.{others}"


def _why_slow(group: Record) -> str:
    """Judged on the slowest unit. The search has already taken the fastest model that fits."""
    period, deadline = 1000 / group["fps"], group["budget"]["latency_ms"]
    usual, worst = (group["frame_ms"][key] * group["slowdown"] for key in ("usual", "worst"))
    heat = (group["faults"]["throttling"] or {"slowdown": 1})["slowdown"]
    limit, cool, hot = min(period, deadline), duration(usual), duration(usual * heat)
    room = f"frames arrive every {duration(period)}" if period <= deadline else f"is due in {duration(limit)}"
    if usual > limit:
        pace = f"{group['fps']:g} fps" if period <= deadline else "the deadline"
        times = f"{cool} ({hot} when throttled)" if heat > 1 else cool
        return f"Even the fastest model cannot keep up with {pace}: a frame takes {times}, and {room}."
    if heat > 1 and (usual * heat > limit or worst <= limit):
        return f"Throttling is the cause: a frame takes {cool} when cool and {hot} when hot, and {room}."
    spike = duration(worst * heat)
    return f"The updates of {group['method']} are the cause: a frame with one takes {spike}, and {room}."


def recognition_sentence(shares: Record) -> str:
    nouns = {"objects": "known objects", "idle": "idle frames", "unknown": "unknown objects"}
    parts = [f"{percent(shares[kind], 0)} of {noun}" for kind, noun in nouns.items() if kind in shares]
    return (
        f"Recognised: {', '.join(parts) or percent(shares['all'], 0) + ' of the frames'}." if shares else ""
    )


def choice_sentence(group: Record) -> str:
    """Why the search took its model, above all where another looks better on the frontier."""
    winner, *others = group["finalists"]
    rival = max(group["frontier"], key=lambda point: point["accuracy"])
    opening = f"The filled point was chosen. {group['reason']}"
    if rival["accuracy"] <= group["choice"]["accuracy"]:
        return opening
    rescored = next((other for other in others if other["architecture"] == rival["architecture"]), None)
    if rescored is None:
        return (
            f"{opening} The highest point is a quick score on few images, and missed the final for its cost."
        )
    theirs, ours = (percent((point["accuracy"] + point["shifted"]) / 2) for point in (rescored, winner))
    return f"{opening} The highest point had {theirs} in that final, and this one {ours}."


def remedy_sentence(remedy: Record) -> str:
    changes = (_CHANGES[key].format(_in_words(value)) for key, value in remedy["changes"].items())
    return _sentence(" and ".join(changes)) + "."


def _in_words(value: str | Record) -> str:
    return value if isinstance(value, str) else ", ".join(f"{value[key]} on {quoted(key)}" for key in value)


def remedy_lines(remedy: Record) -> list[str]:
    """To paste into the group."""
    return [
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in remedy["changes"].items()
    ]


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
