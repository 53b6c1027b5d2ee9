"""An evaluation as text that reads as well in a terminal as rendered."""

import re

from bitfleet.config.units import SIZE
from bitfleet.data.accuracy import CLASSES_LISTED
from bitfleet.errors import quoted
from bitfleet.evaluation.results import MethodResult, Results
from bitfleet.evaluation.tally import Breakdown
from bitfleet.evaluation.thresholds import THRESHOLDS, Trade

SHORT_NAMES = {
    "gaussian_noise": "gauss",
    "gaussian_blur": "blur",
    "brightness": "bright",
    "contrast": "contr",
    "pixelate": "pixel",
}


def to_markdown(evaluation: Results) -> str:
    ran = [result for result in evaluation.methods if result.error is None]
    failures = [
        f"{result.method} did not run: {result.error}" for result in evaluation.methods if result.error
    ]
    parts = [[_escaped(evaluation.title)], _table(accuracy_rows(evaluation, ran), 2)]
    if evaluation.is_unbalanced:
        parts += [["Recall in %, as the classes are unbalanced:"], _table(_recall_rows(evaluation, ran), 1)]
    if rows := recognised_rows(ran):
        parts += [
            ["Frames recognised, in %. Idle frames and unknown objects should not be:"],
            _table(rows, 1),
        ]
    parts += _threshold_parts(evaluation, ran)
    notes = *baseline_notes(evaluation, ran), *evaluation.notes, *failures
    return "\n\n".join("\n".join(lines) for lines in (*parts, map(_escaped, notes))) + "\n"


def accuracy_rows(evaluation: Results, ran: list[MethodResult]) -> list[list[str]]:
    headings = [SHORT_NAMES.get(column, column.partition("_")[0]) for column in evaluation.columns]
    balanced = ["balanced"] if evaluation.is_unbalanced else []
    rows = [["method", "engine", *headings, "mean", "95% interval", *balanced, "memory", "ms"]]
    for result in ran:
        rows.append(
            [
                result.method,
                result.engine,
                *map(_percent, (*map(result.accuracy.get, evaluation.columns), result.mean_accuracy)),
                " to ".join(map(_percent, result.interval or ())),
                *(_percent(result.balanced_accuracy) for _ in balanced),
                SIZE.format(result.memory_bytes or 0),
                f"{result.milliseconds_per_frame:.3g}",
            ]
        )
    return rows


def recognised_rows(ran: list[MethodResult]) -> list[list[str]]:
    """None unless the stream had frames that should not be recognised."""
    judged = [result for result in ran if {"idle", "unknown"} & set(result.recognised)]
    if not judged:
        return []
    headings = ["idle frames" if kind == "idle" else f"{kind} objects" for kind in judged[0].recognised]
    return [
        ["method", *headings],
        *([result.method, *map(_percent, result.recognised.values())] for result in judged),
    ]


def baseline_notes(evaluation: Results, ran: list[MethodResult]) -> list[str]:
    """What a mean is worth: the majority baseline, the methods that do not beat it, and the worst class."""
    if (breakdown := evaluation.breakdown) is None:
        return []
    baseline, largest = (
        breakdown.confusion.majority_baseline,
        breakdown.names[breakdown.confusion.sizes.argmax()],
    )
    note = f"The majority baseline, always answering {quoted(largest)}, is {baseline:.1%}."
    if weak := [result.method for result in ran if result.interval and result.interval[0] <= baseline]:
        note += f" Not clearly better than that: {', '.join(weak)}."
    worst = ((result.method, *min(result.recall.items(), key=lambda item: item[1])) for result in ran)
    lowest = "; ".join(f"{method} {share:.1%} on {quoted(name)}" for method, name, share in worst)
    return [note, f"Lowest recall: {lowest}."]


def _recall_rows(evaluation: Results, ran: list[MethodResult]) -> list[list[str]]:
    """Of many classes, those with the lowest recall."""
    breakdown = evaluation.breakdown
    assert breakdown is not None
    images = {breakdown.names[label]: share.count for label, share in breakdown.recalls.items()}
    recalls = [result.recall for result in ran]
    listed = set(sorted(images, key=lambda name: sum(recall[name] for recall in recalls))[:CLASSES_LISTED])
    heading = "class" if len(listed) == len(images) else f"the lowest {len(listed)} classes"
    return [
        [heading, "images", *(result.method for result in ran)],
        *(
            [name, f"{images[name]:,}", *(_percent(recall[name]) for recall in recalls)]
            for name in images
            if name in listed
        ),
    ]


def watched_class(breakdown: Breakdown) -> str:
    """The one most likely to need a threshold: the weakest, but of two the rarer."""
    present = breakdown.weakest_first
    return breakdown.names[min(present, key=lambda at: breakdown.images[at] if len(present) == 2 else 0)]


def _threshold_parts(evaluation: Results, ran: list[MethodResult]) -> list[list[str]]:
    """Only where the largest logit is seldom the right rule: few or unbalanced classes, or empty frames."""
    if (first := evaluation.breakdown) is None:
        return []
    breakdowns = {result.method: result.breakdown for result in ran if result.breakdown}
    alarms: dict[str, dict[str, Trade | None]] = {}
    if evaluation.is_unbalanced or len(first.recalls) == 2:
        name = watched_class(first)
        alarms[quoted(name)] = {method: each.trades.get(name) for method, each in breakdowns.items()}
    alarms["any class"] = {method: each.object_trade for method, each in breakdowns.items()}
    parts = []
    for subject, trades in alarms.items():
        if shown := {method: trade for method, trade in trades.items() if trade}:
            title = f"A threshold on the probability of {subject}. Missed / false alarms, in %:"
            parts += [[_escaped(title)], _table(trade_rows(shown), 0)]
    return parts


def trade_rows(trades: dict[str, Trade]) -> list[list[str]]:
    return [
        ["threshold", *trades],
        *(
            [
                f"{threshold:g}",
                *(f"{_percent(missed[step])} / {_percent(false[step])}" for missed, false in trades.values()),
            ]
            for step, threshold in enumerate(THRESHOLDS)
        ),
    ]


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def _table(rows: list[list[str]], text_columns: int) -> list[str]:
    rows = [list(map(_escaped, cells)) for cells in rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * (width - 1) + "-:"[place >= text_columns] for place, width in enumerate(widths)]

    def line(cells: list[str]) -> str:
        padded = (
            cell.ljust(width) if place < text_columns else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return f"| {' | '.join(padded)} |"

    return [line(cells) for cells in (rows[0], rule, *rows[1:])]


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*<>\[\]|])", r"\\\1", " ".join(text.split()))
