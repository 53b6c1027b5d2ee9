"""The recipes of docs/esp32.md, against stand-ins for Espressif's headers."""

import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitfleet import Runtime
from bitfleet.data.images import fit_images
from bitfleet.exporter.c_check import write_tree
from bitfleet.exporter.c_export import CExport
from bitfleet.model import SearchSpace, random_model
from bitfleet.model.model_file import encode_model

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "docs/esp32.md").read_text("utf-8")
CAMERA = runpy.run_path(str(HERE.parent / "runtime/camera.py"))
SHAPE = (24, 24, 3)
HEADERS = ("esp_attr.h", "esp_camera.h", "esp_partition.h", "jpeg_decoder.h")


def blocks(language):
    return "".join(re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL))


def model_with(classes):
    network = replace(SearchSpace.for_input(SHAPE, 3).smallest(), classes=classes)
    return replace(random_model(network), fit="whole")


@pytest.mark.parametrize("table_offset", [0x8000, 0x10000])
def test_the_partition_table_fits_the_default_flash(table_offset):
    end = table_offset + 0x1000
    for row in blocks("csv").splitlines():
        _, kind, _, _, size, flags = map(str.strip, row.split(","))
        end += -end % (0x10000 if kind == "app" else 0x1000) + int(size.removesuffix("K")) * 1024
    assert end <= 2 << 20 and flags == "encrypted"


@pytest.fixture(scope="module")
def project(tmp_path_factory, require, run):
    require("cc", "objdump")
    folder = tmp_path_factory.mktemp("esp32")
    settings = re.findall(r"(\w+)=y", blocks("ini"))
    sources = CExport(model_with(3), spare_classes=2).sources
    assert f"config {settings[-1].removeprefix('CONFIG_')}\n" in sources["Kconfig"]
    sdk = dict.fromkeys(HEADERS, '#include "stand_ins.h"\n')
    sdk["sdkconfig.h"] = "".join(f"#define {name} 1\n" for name in settings)
    write_tree(folder, sources | sdk | {"recipe.c": blocks("c")})
    flags = "-std=c11", "-Wall", "-Werror", "-DESP_PLATFORM", "-I.", "-Icore", f"-I{HERE / 'esp_idf'}"
    files = HERE / "esp_idf/main.c", "bitfleet_model.c", *folder.glob("core/*.c")
    run("cc", *flags, *files, "-lm", "-o", "main", cwd=folder)
    return folder


def boot(project, run, partition, format, frame):
    (project / "partition").write_bytes(partition)
    (project / "frame").write_bytes(frame.tobytes())
    line, _, image = run("./main", "partition", format, "frame", cwd=project).partition(b"\n")
    return line.decode(), np.frombuffer(image, np.uint8).reshape(SHAPE)


@pytest.mark.slow
def test_the_arena_moves_to_psram(project, run):
    assert re.search(rb"\.ext_ram\.bss\s.*bf_model_arena", run("objdump", "-t", project / "main"))


@pytest.mark.slow
def test_each_of_the_drivers_formats_gives_the_photos_colours(project, run):
    scene = CAMERA["scene"](np.random.default_rng(0), 240, 320)
    frames = {
        0: CAMERA["Frame"](scene, "RGB565_BE").planes[0],
        1: CAMERA["Frame"](scene, "YUYV", limited_range=True).planes[0],
        3: fit_images(scene[None], (120, 160, 3), "whole"),
    }
    expected = fit_images(scene[None], SHAPE, "whole")[0].astype(int)
    for format, frame in frames.items():
        assert np.abs(boot(project, run, b"", format, frame)[1] - expected).mean() < 1


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "running"), [(2, 2), (4, 4), (5, 5), (6, 3)])
def test_a_later_model_may_have_the_spare_classes(project, run, classes, running):
    line, _ = boot(project, run, encode_model(model_with(classes)), 2, np.zeros((240, 320), np.uint8))
    assert line == f"{Runtime(model_with(running)).fingerprint:08x} {running}"
