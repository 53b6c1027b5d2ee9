"""The C export on this computer."""

import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from bitfleet.cli.app import app
from bitfleet.data.images import fit_images
from bitfleet.errors import BitfleetError
from bitfleet.exporter import c_check, c_export
from bitfleet.exporter.c_check import write_tree
from bitfleet.exporter.c_export import CExport, export_c
from bitfleet.exporter.c_sources import read_model_file
from bitfleet.model.model_file import load_model, save_model
from bitfleet.runtime import Runtime
from bitfleet.runtime.library import STACK_BYTES
from bitfleet.runtime.native import available_kernels

HOSTILE_LABELS = ('*/ #include "x"', "a\\", "猫", "%s%n", "??/", "{{ 1 }}", "$(x)", '"', "=1+1", "ten")


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr(c_check, "find_compiler", lambda folder: None)


def test_labels_travel_as_numbers(model):
    sources = CExport(replace(model, labels=HOSTILE_LABELS, metadata={"data": "/home/someone"})).sources
    assert sources.keys() == CExport(model).sources.keys()
    assert not any(label in text for text in sources.values() for label in HOSTILE_LABELS[:7])
    stored = load_model(read_model_file(sources))
    assert (stored.labels, stored.metadata) == (HOSTILE_LABELS, {})


def test_without_a_compiler_it_says_what_was_not_checked(model, tmp_path, no_compiler):
    assert "Not compiled" in export_c(model, tmp_path / "c")
    assert json.loads((tmp_path / "c/export.json").read_text())["labels"] == list(model.labels)


def test_exporting_again_keeps_edits_or_refuses(model, tmp_path, no_compiler):
    export_c(model, tmp_path)
    for name in ("programs/example.c", "notes.txt"):
        (tmp_path / name).write_text("mine")
    assert "Kept your edits" in export_c(model, tmp_path, "ema-norm")
    assert "BF_EMA_NORM" in (tmp_path / "bitfleet_model.c").read_text()

    (tmp_path / "bitfleet_model.c").write_text("mine")
    with pytest.raises(BitfleetError, match=r"would overwrite your own bitfleet_model\.c"):
        export_c(model, tmp_path, "source")
    for name in ("programs/example.c", "notes.txt", "bitfleet_model.c"):
        assert (tmp_path / name).read_text() == "mine"


def test_a_folder_of_other_files_is_refused(model, tmp_path):
    (tmp_path / "main.c").write_text("mine")
    with pytest.raises(BitfleetError, match="not an earlier C export"):
        export_c(model, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["main.c"]


def test_a_ram_budget_limits_training_or_is_refused(model):
    whole = CExport(model, "ebar").memory["scalar"]
    limited = CExport(model, "ebar", whole.arena_bytes * 2 // 3).memory
    assert limited["scalar"].trained_blocks < whole.trained_blocks
    assert (
        max(memory.arena_bytes for memory in limited.values())
        < whole.arena_bytes * 2 // 3 - 784 - STACK_BYTES
    )
    with pytest.raises(BitfleetError, match="needs"):
        CExport(model, "ebar", 1000)


@pytest.mark.slow
def test_a_wrong_export_is_not_written(model, tmp_path, monkeypatch, require):
    require("cc")
    write_sources = c_export.export_sources

    def with_the_wrong_method(*arguments):
        sources = write_sources(*arguments)
        return sources | {"bitfleet_model.c": sources["bitfleet_model.c"].replace("BF_EMA_NORM", "BF_SOURCE")}

    monkeypatch.setattr(c_export, "export_sources", with_the_wrong_method)
    with pytest.raises(BitfleetError, match="failed its check"):
        export_c(model, tmp_path / "c", "ema-norm")
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_the_example_goes_on_from_a_devices_state(model, noisy_frames, tmp_path, monkeypatch, require, run):
    require("cmake", "cc")
    monkeypatch.chdir(tmp_path)
    save_model(replace(model, labels=HOSTILE_LABELS), "model.bfm")
    device = Runtime("model.bfm")
    device.run(noisy_frames)
    device.save_state("device.bfstate")

    command = "export model.bfm --format c --out c --method source --state device.bfstate --last-condition"
    assert "bit for bit" in CliRunner().invoke(app, command, catch_exceptions=False).output
    with open("c/core/compile_flags.txt", "a") as flags:
        flags.write("-O0\n")  # which builds much faster
    run("cmake", "-S", "c", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    run("cmake", "--build", "build", "--target", "example", "camera")
    printed = run("build/example", input=noisy_frames.tobytes()).decode().splitlines()
    baked = Runtime(device.adapted_model(), "source")
    assert printed == [f"{top} {HOSTILE_LABELS[top]}" for top in baked.predict(noisy_frames).argmax(1)]

    large = noisy_frames[:5].repeat(5, 1).repeat(7, 2)
    sideways = np.rot90(large, 1, (1, 2)).tobytes()
    printed = run("build/camera", "gray", "140x196", "90", input=sideways).decode().splitlines()
    expected = baked.predict(fit_images(large, device.input_shape, model.fit)).argmax(1)
    assert [int(line.split()[0]) for line in printed] == expected.tolist()
    for wrong in ([], ["jpeg", "140x196"], ["gray", "140x196", "45"], ["gray", "141x196"]):
        assert subprocess.run(["build/camera", *wrong], input=sideways, capture_output=True).returncode


@pytest.mark.slow
@pytest.mark.parametrize("target", ["x86_64-windows-gnu", "aarch64-macos"])
def test_clang_builds_it_for_other_systems(model, tmp_path, run, target):
    zig = pytest.importorskip("ziglang").__path__[0] + "/zig"
    write_tree(tmp_path, CExport(model, "ebar").sources)
    flags = ["-target", target, "-std=c11", "-pedantic-errors", "-Wall", "-Werror", "-O0", "-g0"]
    for source in [*tmp_path.glob("*.c"), *tmp_path.glob("core/*.c")]:
        run(zig, "cc", *flags, "-Icore", "-c", source, "-o", f"{source.stem}.o", cwd=tmp_path)
        assert (tmp_path / f"{source.stem}.o").stat().st_size


@pytest.mark.slow
def test_windows_gives_the_same_bits(model, noisy_frames, tmp_path, require, run):
    require("cmake", "x86_64-w64-mingw32-gcc", "wine")
    export = CExport(model)
    flags = "core/compile_flags.txt"
    write_tree(tmp_path, export.sources | {flags: export.sources[flags] + "-O1\n"})  # which builds faster
    windows = "-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc"
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *windows)
    run("cmake", "--build", tmp_path / "build", "--target", "check")
    quiet = {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    printed = run("wine", tmp_path / "build/check.exe", input=noisy_frames.tobytes(), env=os.environ | quiet)
    output = c_check.CheckOutput.parse(printed.decode())
    assert output.kernels == available_kernels()[-1]
    np.testing.assert_array_equal(output.logits, Runtime(model).run(noisy_frames))
