"""A search's result as text."""

from bitfleet.data import VALIDATION_CORRUPTIONS, seen_in_training_note
from bitfleet.device_profiles import DeviceProfile
from bitfleet.device_profiles.budget import QUANTITIES
from bitfleet.families import latency_origin
from bitfleet.search.meter import limit_name
from bitfleet.search.scorer import Scorer
from bitfleet.search.searching import SearchResult
from bitfleet.search.trial import SEVERITY


def accuracy_lines(result: SearchResult, scorer: Scorer) -> list[str]:
    """The winner's trial: on clean images, on shifted ones, and class by class."""
    labels = scorer.supernet.labels
    accuracy, *details = result.trial.confusion(len(labels)).lines(labels)
    accuracy += scorer.dataset.doubt("held_out")
    shifted = f"shifted       {result.trial.shifted:.1%} under validation corruptions, severity {SEVERITY}"
    lines = [
        accuracy if scorer.images.disjoint else f"{accuracy}, which calibrated it too",
        shifted,
        *details,
    ]
    if scorer.balances_classes:
        lines.append("The classes are unbalanced, so the search and the shifted figure weigh them equally.")
    if note := seen_in_training_note(scorer.supernet.metadata, VALIDATION_CORRUPTIONS):
        lines.append(note)
    return lines


def cost_lines(result: SearchResult, profile: DeviceProfile) -> list[str]:
    """Each amount beside its limit."""
    limits = result.budget.limits()
    lines = []
    for key, amount in result.cost.usage.items():
        show = QUANTITIES[key].format
        line = f"{limit_name(key):<14}{show(amount)}"
        if key in limits:
            line += f" of {show(limits[key], 4)} ({amount / limits[key]:.0%})"
        if key == "latency_ms":
            line += f", {latency_origin(result.model.architecture, profile)}"
            if amount > 1.01 * result.cost.latency_ms:
                line += f"; most frames take {show(result.cost.latency_ms)}"
        lines.append(line)
    return lines
