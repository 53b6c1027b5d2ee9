"""Writes the catalogue's microcontroller rates for int8 networks, in the way of microcontroller_rates.py.

The ESP32-S3 has no Cortex-M DSP instructions, so its counts are those of the plain C kernels.
"""

import re
import runpy
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bitfleet.config.units import MAC_RATE
from bitfleet.device_profiles.int8_cost import frame_work
from bitfleet.device_profiles.int8_profiler import Int8Timing, fit_int8_rates
from bitfleet.device_profiles.profile_file import CATALOGUE
from bitfleet.device_profiles.random_networks import STYLES, random_network, short_network, untrained_model
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.ordinary import OrdinaryModel
from bitfleet.ordinary.int8_network import IMAGE_GRID, Grid, Int8Network, round_weights
from bitfleet.ordinary.network import Network

binary = runpy.run_path(str(Path(__file__).with_name("microcontroller_rates.py")))
PROCESSORS = {"stm32h747": "m7", "esp32-s3": "m7-plain"}


def in_int8(network: Network) -> OrdinaryModel:
    layers, scales = list(network.layers), {}
    for number in network.convolutions()[:-1]:
        weights, scales[number] = round_weights(layers[number - 1].weights, narrow=True)
        layers[number - 1] = replace(layers[number - 1], weights=weights)
    grids = (IMAGE_GRID, *[Grid.spanning(-4, 4)] * len(layers))
    int8 = Int8Network(replace(network, layers=tuple(layers)), grids, scales)
    return replace(untrained_model("counted", int8.network), int8=int8)


def main() -> None:
    rng = np.random.default_rng(0)
    networks = [short_network(6, rng) for _ in range(24)]
    networks += [
        random_network(STYLES[n % 3], int(rng.choice((64, 96, 128))), 6, rng, 0.5) for n in range(12)
    ]
    for name, processor in PROCESSORS.items():
        timings = []
        with tempfile.TemporaryDirectory() as folder:
            emulator = binary["Emulator"](Path(folder), processor)
            for index, model in enumerate(map(in_int8, networks)):
                forward, adapting = frame_work(model.architecture, DEFAULT_METHOD)
                seconds = (
                    emulator.count(model, DEFAULT_METHOD, frames=1).instructions.sum()
                    / binary["INSTRUCTIONS_A_SECOND"][name]
                )
                timings.append(Int8Timing(index % 4 == 0, 1, forward | adapting, [1000 * seconds]))
        rates, verdict = fit_int8_rates(timings, "scalar")
        print(f"{name}: {verdict}")
        (_, dense), *times = rates
        lines = [
            f"dense: {MAC_RATE.format(dense)}",
            *(f"{unit}: {binary['rounded'](1e6 * ms)} ns" for unit, ms in times),
        ]
        section, path = "int8:\n" + "".join(f"  {line}\n" for line in lines), CATALOGUE / f"{name}.yaml"
        path.write_text(
            re.sub(r"(?m)^(int8:\n(  .*\n)+)?(?=power:|provenance:)", section, path.read_text(), count=1)
        )


if __name__ == "__main__":
    main()
