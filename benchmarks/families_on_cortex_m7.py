"""Accuracy against a Cortex-M7's instructions, RAM and flash, for binary subnets and int8 networks.

    python benchmarks/families_on_cortex_m7.py SUPERNET.bfs --plot OUT.svg [--site FOLDER ...]

Each network adapts while it is scored on the test images, and on all photos of each site. The plot shows
the sites' mean, if any are given.
Instructions are counted in QEMU, with arm-none-eabi-gcc.
"""

import argparse
import math
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from cifar10_frontier import text
from cortex_m_instructions import Emulator

from bitfleet import Runtime, families
from bitfleet.data import align_labels, load_dataset
from bitfleet.device_profiles import beside_the_arena
from bitfleet.files import write_atomically
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model import Model, load_supernet
from bitfleet.page.scale import Scale, around
from bitfleet.search import Scorer
from bitfleet.search.images import source_dataset

NETWORKS = (
    "smallest",
    "32-32k3-64k3s2-128k3s2",
    "64-64k3-128k3s2-192k3s2",
    "largest",
    *(f"mobilenetv3_small_100-slim@{side}" for side in (96, 128, 160)),
)
AXES = {"millions": "M instructions a frame", "ram": "KiB of RAM", "flash": "KiB of flash"}
COLOURS = {"binary": "#1f66b0", "int8": "#c2571a"}
PANEL_WIDTH, HEIGHT = 300, 280


class Point(NamedTuple):
    name: str
    family: str
    test: float
    accuracy: float  # at the sites, or else `test` again
    millions: float
    ram: float
    flash: float


def accuracy(model, splits):
    images, labels = (np.concatenate([getattr(s, part) for s in splits]) for part in ("images", "labels"))
    order = np.random.default_rng(0).permutation(len(labels))
    return np.mean(Runtime(model).run(images[order]).argmax(1) == labels[order])


def measure(model, data, sites, emulator):
    architecture = model.architecture

    def load(folder):
        return align_labels(load_dataset(folder, architecture.input_shape, fit=model.fit), model.labels)

    test = accuracy(model, [load(data).test])
    at_sites = [accuracy(model, [site.train, site.held_out, site.test]) for site in map(load, sites)]
    count = emulator.count(model, DEFAULT_METHOD, frames=2)
    arena = Runtime(model, kernels="scalar", lessons=0).memory.arena_bytes
    return Point(
        str(architecture),
        "binary" if isinstance(model, Model) else "int8",
        test,
        fmean(at_sites or [test]),
        count.instructions.sum(1).mean() / 1e6,
        (arena + sum(beside_the_arena(architecture.input_shape, architecture.classes).values())) / 1024,
        len(families.encode_model(model)) / 1024,
    )


def panel(points, field, left):
    """The cost's scale is logarithmic, with a tick at each doubling."""
    powers = [math.log2(getattr(point, field)) for point in points]
    ticks = range(math.floor(min(powers)), math.ceil(max(powers)) + 1)
    right, bottom = left + PANEL_WIDTH - 18, HEIGHT - 44
    x, y = (
        Scale(ticks[0], ticks[-1], left + 46, right),
        around((p.accuracy for p in points), 0.02, bottom, 34),
    )
    yield text((x.start + right) / 2, HEIGHT - 8, AXES[field])
    for tick in y.ticks(6):
        yield f'<path d="M{x.start} {y(tick)}H{right}" stroke="#e3e3e3"/>'
        yield text(x.start - 8, y(tick) + 4, f"{100 * tick:g}%", "end")
    yield f'<path d="M{x.start} {bottom}H{right}" stroke="#888"/>'
    yield from (text(x(tick), bottom + 17, f"{2**tick:,}") for tick in ticks)
    for number, (point, power) in enumerate(zip(points, powers, strict=True), 1):
        across, up = x(power), y(point.accuracy)
        yield f'<circle cx="{across}" cy="{up}" r="8" fill="{COLOURS[point.family]}"/>'
        yield text(across, round(up + 3.5, 1), str(number), extra=' fill="#fff" font-size="10"')


def plot(points, title):
    width = len(AXES) * PANEL_WIDTH
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {HEIGHT}" width="{width}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(8, 18, title, "start", ' font-weight="bold"'),
    ]
    for index, (family, colour) in enumerate(COLOURS.items()):
        parts.append(text(width - 140 + 70 * index, 18, f"● {family}", "start", f' fill="{colour}"'))
    for index, field in enumerate(AXES):
        parts += panel(points, field, index * PANEL_WIDTH)
    return "\n".join([*parts, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("supernet")
    parser.add_argument("--plot", type=Path, required=True)
    parser.add_argument("--site", action="append", default=[])
    parser.add_argument("--network", action="append", help="an architecture; may be repeated")
    options = parser.parse_args()
    supernet = load_supernet(options.supernet)
    dataset = source_dataset(supernet, None, options.supernet)
    scorer, points = Scorer(supernet, dataset), []
    print(f"| | Network | Test photos | Sites | {' | '.join(AXES.values())} |\n|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        emulator = Emulator(Path(folder))
        for number, name in enumerate(options.network or NETWORKS, 1):
            model = scorer.deployable(families.parse_architecture(supernet, name))
            points.append(point := measure(model, dataset.name, options.site, emulator))
            costs = f"{point.millions:.1f} | {point.ram:,.0f} | {point.flash:,.0f}"
            print(
                f"| {number} | `{point.name}` | {point.test:.1%} | {point.accuracy:.1%} | {costs} |",
                flush=True,
            )
    title = "Accuracy at new sites, untaught" if options.site else "Accuracy on the test photos"
    write_atomically(options.plot, plot(points, title))


if __name__ == "__main__":
    main()
