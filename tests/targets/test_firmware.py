"""The C export inside a firmware project, on small processors, from camera frames to logits."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitfleet.exporter.c_check import write_tree
from bitfleet.exporter.c_export import CExport
from bitfleet.model import random_model
from bitfleet.model.model_file import encode_model
from bitfleet.runtime import Runtime
from bitfleet.runtime.library import STACK_BYTES
from bitfleet.runtime.native import ffi, lib

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).with_name("firmware")
PARTITION_BYTES, FRAMES = 4 << 16, 3
# processor: (the project's kind, compiler, emulator, flags, more flags to link)
PROCESSORS = {
    "cortex-m0plus": ("cmake", "arm-none-eabi-gcc", "qemu-arm", "-mcpu=cortex-m0plus;-mthumb", ""),
    "cortex-m4f": (
        "zephyr",
        "arm-none-eabi-gcc",
        "qemu-arm",
        "-mcpu=cortex-m4;-mthumb;-mfpu=fpv4-sp-d16;-mfloat-abi=hard",
        "",
    ),
    "rv32imac": (
        "esp-idf",
        "riscv64-unknown-elf-gcc",
        "qemu-riscv32",
        "-march=rv32imac;-mabi=ilp32;--specs=picolibc.specs",
        "-Wl,--defsym=__flash_size=4M,--defsym=__ram_size=4M",
    ),
}


@pytest.fixture(scope="module")
def frames(noisy_frames):
    return np.pad(noisy_frames[:FRAMES, 2:-2, :, 0].repeat(2, 1).repeat(2, 2), [(0, 0), (0, 0), (4, 4)])


@pytest.fixture(scope="module", params=PROCESSORS)
def firmware(request, tmp_path_factory, require, run, model, frames):
    """Its compile commands, and a call that boots it with a partition and returns the words it wrote."""
    sdk, compiler, emulator, flags, link_flags = PROCESSORS[request.param]
    require("cmake", compiler, emulator)
    folder = tmp_path_factory.mktemp(request.param)
    write_tree(folder / "export", CExport(model).sources)
    settings = {
        "CMAKE_SYSTEM_NAME": "Generic",
        "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "CMAKE_C_COMPILER": compiler,
        "EXPORT": folder / "export",
        "SDK": sdk,
        "CPU_FLAGS": flags,
        "LINK_FLAGS": link_flags,
    }
    run("cmake", "-S", PROJECT, "-B", folder, *(f"-D{name}={value}" for name, value in settings.items()))
    run("cmake", "--build", folder)

    def boot(partition):
        given = partition.ljust(PARTITION_BYTES, b"\xff") + frames.tobytes()
        return np.frombuffer(run(emulator, folder / "app", input=given), "<u4")

    return json.loads((folder / "compile_commands.json").read_text()), boot


def native_words(model, frames):
    runtime, words = Runtime(model), [lib.BF_OK]
    image = np.empty(runtime.input_shape, np.uint8)
    for frame, label in zip(frames, model.labels, strict=False):
        pixels = ffi.from_buffer("uint8_t[]", frame)
        fields = ffi.new("bf_frame *", (lib.BF_GREY, pixels, frame.size, *frame.shape[::-1]))
        lib.bf_convert_frame(fields, lib.bf_get_shape(runtime.handle), ffi.from_buffer("uint8_t[]", image))
        words += runtime.step(image).view("<u4").tolist()
        runtime.teach(image, label)
    return words


def test_it_is_optimised_whatever_the_project_asks(firmware):
    commands = [entry["command"].split() for entry in firmware[0] if Path(entry["file"]).name != "app.c"]
    assert len(commands) > 20
    for command in commands:
        assert [word for word in command if word.startswith("-O")][-1] in ("-O2", "-O3")
        assert any(word.startswith(("-mcpu", "-march")) for word in command)


def test_both_models_give_the_hosts_logits_within_the_stated_stack(firmware, model, frames):
    newer = replace(model, head_bias=model.head_bias + 1)
    *words, stack_bytes = firmware[1](encode_model(newer))
    assert words == native_words(model, frames) + native_words(newer, frames)
    print(f"{stack_bytes} bytes of stack")
    assert 200 < stack_bytes <= STACK_BYTES <= 2048


def test_a_partition_that_will_not_do_is_refused(firmware, model):
    content = encode_model(model)
    fewer_classes = encode_model(random_model(replace(model.architecture, classes=3)))
    larger_image = encode_model(random_model(replace(model.architecture, input_shape=(32, 32, 1))))
    refusals = {
        b"": lib.BF_WRONG_FILE_TYPE,
        content[: len(content) // 2]: lib.BF_WRONG_CHECKSUM,
        content[:8]: lib.BF_WRONG_LENGTH,
        fewer_classes: lib.BF_OTHER_CLASS_COUNT,
        larger_image: lib.BF_OTHER_IMAGE_SIZE,
    }
    assert [firmware[1](partition)[-2] for partition in refusals] == list(refusals.values())
