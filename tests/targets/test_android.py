"""The Android module's classes and JNI layer on a desktop JVM, and its C for a phone's processor."""

import json
import re
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from typer.testing import CliRunner

from bitfleet.cli.app import app
from bitfleet.data import Schedule, Stream
from bitfleet.data.images import fit_images
from bitfleet.exporter import c_check
from bitfleet.exporter.android_export import module_sources
from bitfleet.exporter.c_export import CExport
from bitfleet.model import SearchSpace, random_model
from bitfleet.model.model_file import save_model
from bitfleet.model.report_file import decode_report, encode_report
from bitfleet.runtime import Runtime

HERE = Path(__file__).parent
Frame = runpy.run_path(str(HERE.parent / "runtime" / "camera.py"))["Frame"]
LABELS = tuple(f"猫 {number} 📱" for number in range(10))


@pytest.fixture(scope="module")
def module(tmp_path_factory, model, require):
    """Its folder, and the option that tells CMake where jni.h is."""
    require("cmake", "javac", "java")
    folder = tmp_path_factory.mktemp("android")
    model = replace(model, labels=LABELS, fit="whole")
    save_model(model, folder / "model.bfm")
    sources = module_sources(CExport(model))
    flags = "src/main/cpp/model/core/compile_flags.txt"
    c_check.write_tree(folder, sources | {flags: sources[flags] + "-O1\n"})  # which builds much faster
    include = Path(shutil.which("javac")).resolve().parent.parent / "include"
    return folder, f"-DJNI_INCLUDE_DIRS={include};{next(include.glob('*/jni_md.h')).parent}"


def test_the_command_writes_a_gradle_module_and_renews_it(tmp_path, monkeypatch):
    monkeypatch.setattr(c_check, "find_compiler", lambda folder: None)
    monkeypatch.chdir(tmp_path)
    save_model(random_model(SearchSpace.for_input((8, 8, 3), 3).smallest()), "model.bfm")
    for method in ("source", "ema-norm"):
        command = f"export model.bfm --format android --out module --method {method}"
        assert "Wrote module" in CliRunner().invoke(app, command, catch_exceptions=False).output
    assert "com.android.library" in Path("module/build.gradle").read_text()
    assert "BF_EMA_NORM" in Path("module/src/main/cpp/model/bitfleet_model.c").read_text()


@pytest.fixture(scope="module")
def built(module, run):
    folder, jni = module
    run("cmake", "-S", "src/main/cpp", "-B", "host", jni, cwd=folder)
    run("cmake", "--build", "host", cwd=folder)
    run("javac", "--release", "8", "-d", "classes", *folder.rglob("*.java"), cwd=folder)
    return folder


@pytest.mark.slow
def test_the_kotlin_recipes_run_and_close_every_frame(built, require, run):
    require("kotlinc")
    sources = {"main.kt": "fun main() { manual(); readme() }\n"}
    for name, page in ("manual", HERE.parents[1] / "docs/android.md"), ("readme", built / "README.md"):
        lines = re.search("```kotlin\n(.*?)```", page.read_text("utf-8"), re.DOTALL)[1].splitlines()
        imports = [line for line in lines if line.startswith("import ")]
        body = [line for line in lines if line not in imports]
        sources[f"{name}.kt"] = "\n".join(["import java.io.File", *imports, f"fun {name}() {{", *body, "}"])
    c_check.write_tree(built / "app", sources)
    files = *sources, HERE / "camerax/Activity.kt"
    options = "-J-XX:TieredStopAtLevel=1", "-cp", "../classes", "-include-runtime", "-d", "app.jar"
    run("kotlinc", *options, *files, cwd=built / "app")
    printed = run(
        "java", "-Djava.library.path=../host", "-cp", "../classes:app.jar", "MainKt", cwd=built / "app"
    )
    assert printed.split() == [b"closed", b"closed", b"refused"] * 2
    assert Runtime.from_state(built / "model.bfm", built / "app/camera.bfstate").method == "prior-norm"


@pytest.mark.slow
def test_an_app_gets_the_native_logits_state_and_report(built, fashion, run):
    folder = built
    noisy = Stream(fashion.held_out, Schedule.sequence(["gaussian_noise"], 5, 60), 60).take(np.arange(60))
    scenes = fit_images(np.concatenate([noisy.images, np.full_like(noisy.images[:4], 90)]), (60, 80, 3))
    frames = [Frame(scene, "NV21", quarter_turns=1, padding=4) for scene in scenes]
    (folder / "frames.bin").write_bytes(b"".join(frame.planes[0].tobytes() for frame in frames))

    (folder / ".camera.bfstate.partial").write_bytes(b"of a killed app")
    java = ["java", "-Xcheck:jni", "-XX:TieredStopAtLevel=1", "-Djava.library.path=host", "-cp", "classes"]
    rows = [json.loads(line) for line in run(*java, HERE / "Session.java", cwd=folder).splitlines()]

    native = Runtime(folder / "model.bfm")
    images = [frame.convert(native.input_shape, "whole")[1] for frame in frames]
    stream = [row[1:] for row in rows if row[0] == "stream"]
    for number, (image, (label, recognised, confidence, logits)) in enumerate(
        zip(images, stream, strict=True)
    ):
        if number == len(images) // 2:
            for frame, name in zip(images[1:], [LABELS[3], "📦", None, "📦"], strict=False):
                native.teach(frame, name)
        expected = native.step(image)
        assert np.array_equal(np.float32(logits), expected)
        assert (bytes.fromhex(label).decode(), recognised) == (
            native.labels[expected.argmax()],
            native.recognised,
        )
        assert confidence == pytest.approx(softmax(expected).max(), abs=1e-5)
    assert {row[1] for row in stream} == {True, False}
    assert (folder / "camera.bfstate").read_bytes() == native.state_bytes()
    assert sum(native.spot_check(images[0], label) for label in native.labels) == 1
    report = decode_report((folder / "phone.bfr").read_bytes())
    assert encode_report(replace(report, written_ms=0)) == native.report_bytes("Teléfono 📱")
    assert report.written_ms / 1000 == pytest.approx((folder / "phone.bfr").stat().st_mtime, abs=60)
    assert not list(folder.glob(".*.partial"))
    native.reset()
    assert np.array_equal(np.float32(rows[-1][4]), native.step(images[0]))
    assert dict(row[1:] for row in rows if row[0] == "attempt") == {
        "first start": "false",
        "fingerprint": f"{native.fingerprint:08x}",
        "undo": "true",
        "forget": "true false",
        "taught": "4 11",
        "empty label": "IllegalArgumentException",
        "closed": "IllegalStateException",
        "foreign state": "IOException",
        **dict.fromkeys(
            ["short frame", "negative stride", "odd angle", "no model", "no such class"],
            "IllegalArgumentException",
        ),
    }


@pytest.mark.slow
def test_it_cross_compiles_for_aarch64_with_neon_kernels(module, require, run):
    require("aarch64-linux-gnu-gcc")
    folder, jni = module
    options = ["-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", "-DCMAKE_SHARED_LINKER_FLAGS=-Wl,--no-undefined"]
    run(
        "cmake", "-S", "src/main/cpp", "-B", "arm", jni, "-DCMAKE_C_FLAGS=-Wall -Werror", *options, cwd=folder
    )
    run("cmake", "--build", "arm", cwd=folder)
    symbols = run("aarch64-linux-gnu-nm", folder / "arm/libbitfleet_jni.so").decode()
    assert "T Java_org_bitfleet_Classifier_step" in symbols and "bf_convolve_neon" in symbols
