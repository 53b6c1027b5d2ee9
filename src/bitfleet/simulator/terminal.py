"""A run's progress and results in a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from bitfleet.page.figures import percent, plural, points
from bitfleet.simulator.rounds import STAGE_PAIRS
from bitfleet.simulator.session import Progress
from bitfleet.simulator.tally import Record
from bitfleet.simulator.wording import (
    accuracy_steps,
    budget_sentence,
    duration,
    gain_sentence,
    remedy_lines,
    remedy_sentence,
    size,
    troubles,
)

SHOWN_GROUPS = 30


@contextmanager
def showing_progress(console: Console) -> Iterator[Progress]:
    """A bar for each stage or, in a log, a line at each quarter of it."""
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    bars = progress.Progress("{task.description}", *columns, console=console, disable=not console.is_terminal)
    tasks: dict[str, progress.TaskID] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total)
        bars.update(tasks[stage], completed=done, total=total)
        if not console.is_terminal and done and 4 * done // total > 4 * (done - 1) // total:
            console.print(f"{stage}: {done:,} of {total:,}")

    with bars:
        yield show


def describe(overview: Record) -> Iterator[RenderableType]:
    """Everything is `Text`, so that no name is read as markup."""
    summary = overview["summary"]
    groups = overview["groups"]
    if len(groups) > SHOWN_GROUPS:
        groups = sorted(groups, key=lambda group: not group["missed"])[:SHOWN_GROUPS]
    # After reflux, devices that were offline hold an older model, with figures of its own.
    rows = [group | _held(group, model) for group in groups for model in group["models"] or [{}]]
    yield _table(
        ("group", "devices", "method", "model", "p99 latency", "RAM"), map(_model_row, rows), numbers_from=4
    )
    yield Text()
    headings = ("group", "baseline", "unadapted", "adapting", "taught", "gain", "weakest class", "budget")
    yield _table(headings, map(_result_row, rows), numbers_from=1)
    if any(group["latency_origin"] != "measured" for group in groups):
        yield Text("~ from estimated or published rates; `bitfleet profile` measures a device", "dim")
    if any(group["engine"] == "torch" for group in groups):
        yield Text("torch only: memory is torch's, and latency covers prediction alone", "dim")
    if len(groups) < summary["groups"]:
        yield Text(f"{plural(summary['groups'] - len(groups), 'more group')} in the report", "dim")
    yield from (Text(note, "yellow") for note in overview["notes"])
    for record in overview["rounds"]:
        yield from _round(record)
    yield Text()
    for group in groups:
        if group["missed"]:
            yield Text(f"{group['name']}: {' '.join(troubles(group))}", "red")
        for number, remedy in enumerate(group["remedies"], 1):
            yield Text(f"  Remedy {number}: {remedy_sentence(remedy)}")
            yield from (Text(f"    {line}", "dim") for line in remedy_lines(remedy))
    yield Text(budget_sentence(summary), "bold red" if summary["groups_missing_budget"] else "bold green")
    if summary["accuracy"] is not None:
        steps = " -> ".join(map(percent, accuracy_steps(summary)))
        yield Text(f"{gain_sentence(summary)[:-1]}: {steps}, mean of the devices.", "bold")


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]], numbers_from: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index >= numbers_from else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _held(group: Record, model: Record) -> Record:
    name = f"{group['name']}, round {model['round']}" if len(group["models"]) > 1 else group["name"]
    return model | {"name": name, "count": model.get("devices", group["count"])}


def _model_row(group: Record) -> list[str]:
    note = " (torch only)" if group["engine"] == "torch" else " (auto)" if group["methods_tried"] else ""
    devices = f"{group['count']:,} x {group['profile']}"
    p99, ram, budget = group["latency_ms"]["p99"], group["memory"]["total_bytes"], group["budget"]
    mark = "" if group["latency_origin"] == "measured" else "~"
    return [
        *(group["name"], devices, group["method"] + note, group["architecture"] or "none fits"),
        "-" if p99 is None else mark + _of(duration(p99), duration(budget["latency_ms"])),
        "-" if ram is None else _of(size(ram), size(budget["ram_bytes"])),
    ]


def _result_row(group: Record) -> list[str]:
    before, after, weakest = group["source_accuracy"], group["accuracy"], group["weakest_class"]
    figures = ["-"] * 6
    if after is not None:
        shares = [*map(percent, (group["baseline"]["accuracy"], *accuracy_steps(group))), "-"][:4]
        figures = [*shares, points(after - before), f"{weakest} {percent(group['recall'][weakest], 0)}"]
    return [group["name"], *figures, "MISSED" if group["missed"] else "met"]


def _of(used: str, limit: str) -> str:
    """Such as 180/256 KiB."""
    number, unit = used.split()
    return f"{number if limit.endswith(' ' + unit) else used}/{limit}"


def _round(record: Record) -> Iterator[RenderableType]:
    yield Text()
    if not record["teachers"]:
        yield Text(f"Round {record['round']}: no adapting device was online to report.")
        return
    reports = plural(record["teachers"], "report")
    yield Text(f"Round {record['round']}: {reports}; adapting on clean / corrupted test images")
    rows = [*record["groups"][:SHOWN_GROUPS], record["mean"] | {"name": "mean", "kept": None}]
    yield _table(
        ("group", "update", "before", "next model", "control", "gain"), map(_round_row, rows), numbers_from=2
    )


def _round_row(row: Record) -> list[str]:
    opening = [row["name"], {True: "kept", False: "discarded", None: ""}[row["kept"]]]
    before, after, _ = stages = [row[adapting] for _, adapting in STAGE_PAIRS]
    if after["shifted"] is None:
        return opening
    pairs = [f"{percent(stage['clean'])} / {percent(stage['shifted'])}" for stage in stages]
    return [*opening, *pairs, points(after["shifted"] - before["shifted"])]
