"""Instructions that a frame takes on an emulated Cortex-M, by layer. Needs arm-none-eabi-gcc and QEMU.

python benchmarks/cortex_m_instructions.py [MODEL.bfm | ARCHITECTURE] [--ram '160 KiB'] [--method source]
"""

import argparse
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet.config.units import SIZE
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model import Model, load_supernet, random_model
from bitfleet.model_files import AnyModel, encode_model, load_model
from bitfleet.runtime import METHODS, WORK, Memory, Runtime, library

REFERENCE_ARCHITECTURE = "64-64k3-64k3-192k3s2-192k3-192k3-256k3s2-256k3"
PROCESSORS = {
    "m7": ("mps2-an500", "-mcpu=cortex-m7 -mfpu=fpv5-sp-d16 -mfloat-abi=hard"),
    "m7-plain": ("mps2-an500", "-mcpu=cortex-m7 -mfpu=fpv5-sp-d16 -mfloat-abi=hard -U__ARM_FEATURE_SIMD32"),
    "m4f": ("mps2-an386", "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard"),
    "m0plus": ("mps2-an385", "-mcpu=cortex-m0plus"),  # on a Cortex-M3, which has all its instructions
}
INSTRUCTIONS_A_TICK = 40  # the board's counter runs at 25 MHz, and an instruction takes 1 ns


class Count(NamedTuple):
    instructions: NDArray[np.int64]
    """[frame][stage]: the stem, each block, the head and adaptation."""
    work: NDArray[np.void]
    memory: Memory


class Emulator:
    def __init__(self, folder: Path, processor: str = "m7") -> None:
        self.folder = folder
        self.machine, flags = PROCESSORS[processor]
        program = Path(__file__).with_name("cortex_m") / "count.c"
        compiler = ["arm-none-eabi-gcc", "-mthumb", *flags.split(), "--specs=rdimon.specs"]
        linking = ["-lm", "-Wl,--section-start=.vectors=0", "-o", folder / "count"]
        subprocess.run([*compiler, *library.COMPILER_ARGUMENTS, program, *linking], check=True)

    def count(self, model: AnyModel, method: str, ram_budget: int | None = None, frames: int = 4) -> Count:
        """Counts on noise. A count stands only if its logits have the bits of this computer's."""
        images = np.random.default_rng(0).integers(256, size=(frames, *model.architecture.input_shape))
        images = images.astype(np.uint8)
        (self.folder / "model.bfm").write_bytes(encode_model(model))
        (self.folder / "frames.bin").write_bytes(images.tobytes())
        arguments = f"enable=on,arg=count,arg={METHODS.index(method)},arg={ram_budget or 0}"
        command = ["qemu-system-arm", "-M", self.machine, "-nographic", "-icount", "shift=0"]
        command += ["-semihosting-config", arguments, "-kernel", "count"]
        output = subprocess.check_output(command, cwd=self.folder, input="", text=True, timeout=300)
        rows = [line.split() for line in output.splitlines()]

        memory = Runtime(model, method, kernels="scalar", ram_budget=ram_budget).memory
        work = np.empty(frames, WORK)
        logits = Runtime(model, method, trained_blocks=memory.trained_blocks).run(images, work=work)
        if [int(row[0], 16) for row in rows] != [zlib.crc32(row.tobytes()) for row in logits]:
            raise SystemExit("the emulated logits differ from this computer's")
        return Count(np.array([row[1:] for row in rows], np.int64) * INSTRUCTIONS_A_TICK, work, memory)


def int8_table(model: AnyModel, count: Count) -> str:
    stages, macs = count.instructions.mean(0), model.architecture.macs
    rows = {"body": stages[0], "head": stages[-2], "adaptation": stages[-1], "a frame": stages.sum()}
    lines = [f"| {name} | {stage / 1e6:.2f} M | {stage / macs:.2f} |" for name, stage in rows.items()]
    return "\n".join(
        [f"| Stage | Instructions | For each of {macs / 1e6:.1f} M MACs |", "|---|--:|--:|", *lines]
    )


def table(model: Model, count: Count) -> str:
    architecture, stages = model.architecture, count.instructions.mean(0)
    names = ["stem", *map(str, architecture.blocks), "head", "adaptation"]
    words = [0, *(layer.macs / 32 for layer in architecture.layers), 0, 0]
    lines = ["| Stage | Instructions | For 32 binary MACs |", "|---|--:|--:|"]
    for name, stage, size in zip(
        [*names, "a frame"], [*stages, stages.sum()], [*words, sum(words)], strict=True
    ):
        lines.append(f"| {name} | {stage / 1e6:.2f} M | {f'{stage / size:.2f}' if size else ''} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=REFERENCE_ARCHITECTURE)
    parser.add_argument("--method", default=DEFAULT_METHOD, choices=METHODS)
    parser.add_argument("--ram", type=SIZE.parse, action="append", help="the arena's limit; may be repeated")
    parser.add_argument("--processor", default="m7", choices=PROCESSORS)
    options = parser.parse_args()
    if Path(options.model).is_file():
        model = load_model(options.model)
    else:
        model = random_model(load_supernet("cifar10").space.parse(options.model))
    with tempfile.TemporaryDirectory() as folder:
        emulator = Emulator(Path(folder), options.processor)
        for ram in options.ram or [None]:
            count = emulator.count(model, options.method, ram and int(ram))
            arena, pixels = SIZE.format(count.memory.arena_bytes), count.memory.table_pixels
            plan = f"{arena} of arena" + (f", tables of {pixels} pixels" if pixels else "")
            stages = (table if isinstance(model, Model) else int8_table)(model, count)
            print(f"{model.architecture} with {options.method}: {plan}\n\n{stages}\n")


if __name__ == "__main__":
    main()
