"""A search's result as text."""

from bitfleet.device_profiles import DeviceProfile
from bitfleet.device_profiles.budget import QUANTITIES
from bitfleet.search.images import SourceImages
from bitfleet.search.meter import limit_name
from bitfleet.search.searching import SearchResult


def accuracy_line(accuracy: float, images: SourceImages) -> str:
    count = len(images.scoring)
    error = (accuracy * (1 - accuracy) / count) ** 0.5
    line = f"accuracy      {accuracy:.1%} on {count:,} held-out images (standard error {100 * error:.1f})"
    return line if images.disjoint else f"{line}, which calibrated it too"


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
            line += f", {profile.latency_origin}"
            if amount > 1.01 * result.cost.latency_ms:
                line += f"; most frames take {show(result.cost.latency_ms)}"
        lines.append(line)
    return lines
