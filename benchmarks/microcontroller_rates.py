"""Writes the catalogue's microcontroller rates from instruction counts on an emulated Cortex-M7.

It fits the instructions in each unit of work as `bitfleet profile` fits times, prints the error on subnets
that it was not fitted on, and turns instructions into time with each chip's assumed speed.
"""

import re
import runpy
import tempfile
from pathlib import Path

import numpy as np

from bitfleet.config.units import MAC_RATE
from bitfleet.device_profiles import DeviceProfile
from bitfleet.device_profiles.fit import check_profile, fit_unit_times, summarise
from bitfleet.device_profiles.probe_log import Timing
from bitfleet.device_profiles.probe_plan import Case, make_plan
from bitfleet.device_profiles.profile import Rates
from bitfleet.device_profiles.profile_file import CATALOGUE
from bitfleet.device_profiles.work import Plan, learns_by_gradient
from bitfleet.method_reference import Passes
from bitfleet.model import random_model
from bitfleet.runtime import default_settings, plan_memory

Emulator = runpy.run_path(str(Path(__file__).with_name("cortex_m_instructions.py")))["Emulator"]
# The clock over the assumed cycles for an instruction. Each profile's provenance gives the reasons.
INSTRUCTIONS_A_SECOND = {"stm32h747": 400e6 / 1.1, "esp32-s3": 240e6 / 1.7}
MOST_MACS_WITH_GRADIENTS = 9e6  # larger ones take long to emulate


def timing(emulator: Emulator, case: Case, index: int) -> Timing:
    """As if an instruction took a nanosecond. Every third network gets smaller tables."""
    architecture, method = case.architecture, case.method
    budget, frames = plan_memory(architecture, method, "scalar").total_bytes, 2
    smaller = plan_memory(architecture, method, "scalar", budget - 1)
    if index % 3 == 0 and smaller.table_pixels:
        budget = smaller.total_bytes
    if case.is_update:  # tent's takes too many frames to come, and the others time the same optimiser
        settings = default_settings(method)
        frames = settings.get("batch") or settings.get("high_capacity") or frames
    count = emulator.count(random_model(architecture), method, budget, frames)
    frame = int(np.argmax(count.work["optimiser_steps"])) if case.is_update else -1
    passes = Passes(*(int(count.work[name][frame]) for name in Passes._fields))
    plan = Plan.of(count.memory, "scalar")
    return Timing(case, count.memory.total_bytes, plan, 1, passes, [count.instructions[frame].sum() / 1e6])


def rounded(value: float) -> str:
    return np.format_float_positional(value, precision=4, fractional=False, trim="-")


def write_rates(name: str, profile: DeviceProfile, speed: float) -> None:
    """Replaces the two sections, and leaves the rest of the file as it was typed."""
    rates = dict(profile.rates)
    typed = [
        f"{key}: {MAC_RATE.format(rates[field] * speed / 1e9)}" for key, field in Rates.field_names().items()
    ]
    costs = [
        f"  {unit}: {rounded(time * 1e15 / speed)} ns\n" for unit, time in profile.costs if time is not None
    ]
    sections = f"rates: {{{', '.join(typed)}}}\ncosts:\n{''.join(costs)}"
    path = CATALOGUE / f"{name}.yaml"
    path.write_text(re.sub(r"(?m)^rates: .*\n(costs:\n(  .*\n)+)?", sections, path.read_text()))


def main() -> None:
    cases = [
        case
        for case in make_plan()
        if not learns_by_gradient(case.method) or case.architecture.macs <= MOST_MACS_WITH_GRADIENTS
    ]
    with tempfile.TemporaryDirectory() as folder:
        emulator = Emulator(Path(folder))
        timings = [timing(emulator, case, index) for index, case in enumerate(cases)]
    rates, costs = fit_unit_times(timings)
    profile = DeviceProfile(kernels="scalar", ram_bytes=1, flash_bytes=1, rates=rates, costs=costs)
    checks = check_profile(profile, timings)
    for method in sorted({check.timing.case.method for check in checks}):
        print(method, summarise([check for check in checks if check.timing.case.method == method]))
    for name, speed in INSTRUCTIONS_A_SECOND.items():
        write_rates(name, profile, speed)


if __name__ == "__main__":
    main()
