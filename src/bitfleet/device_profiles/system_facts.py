"""RAM, storage and the CPU, from the system files that the probe quotes."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from bitfleet.device_profiles.profile import Cpu

# The features that matter to binary networks; a modern CPU lists a hundred others.
_NOTABLE_FEATURES = re.compile(
    r"popcnt|fma|avx2|avx_vnni|avx512(f|bw|_vnni|_vpopcntdq)|neon|asimd(dp|hp)?|i8mm|sve2?"
)


class SystemFacts(NamedTuple):
    cpu: Cpu
    ram_bytes: int | None
    """The smaller of the machine's RAM and any limit of its container."""
    storage_bytes: int | None


def read_facts(quoted_lines: Iterable[tuple[str, str]]) -> SystemFacts:
    """`quoted_lines` are pairs of a topic and one line about it, as probe/system_facts.c prints them."""
    lines: dict[str, list[str]] = {}
    for topic, text in quoted_lines:
        lines.setdefault(topic, []).append(text.strip())

    def numbers(topic: str) -> list[int]:
        return [int(text) for text in lines.get(topic, []) if re.fullmatch(r"-?[0-9]{1,19}", text)]

    def field(topic: str, *names: str) -> str:
        pairs = [[part.strip() for part in text.partition(":")] for text in lines.get(topic, [])]
        return next((value for name in names for key, _, value in pairs if key == name), "")

    total_kib = re.match(r"[0-9]{1,15}", field("meminfo", "MemTotal"))
    ram_sizes = [*numbers("ram"), *([1024 * int(total_kib[0])] if total_kib else [])]
    millidegrees = [reading for reading in numbers("temperature") if -60_000 < reading < 150_000]
    cpu = Cpu(
        model=field("cpuinfo", "Model", "Hardware", "model name"),
        cores=max(numbers("cores"), default=0) or None,
        clock_hz=1000 * max(numbers("khz"), default=0) or None,
        features=tuple(filter(_NOTABLE_FEATURES.fullmatch, field("cpuinfo", "flags", "Features").split())),
        governor=next(iter(lines.get("governor", [])), None),
        temperature_celsius=round(max(millidegrees) / 1000, 1) if millidegrees else None,
    )
    ram = min([*ram_sizes, *(limit for limit in numbers("memory-limit") if limit > 0)]) if ram_sizes else None
    return SystemFacts(cpu, ram, min(numbers("storage"), default=0) or None)
