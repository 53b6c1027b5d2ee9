"""The compiled parts; everything else is in pyproject.toml."""

import runpy
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithData(build_py):
    """A wheel carries the example fleets, which a source tree has at its root, and the engine for the web."""

    def run(self) -> None:
        super().run()
        self.copy_tree("fleets", f"{self.build_lib}/bitfleet/simulator/fleets")
        self.build_web_engine(Path("src" if self.editable_mode else self.build_lib, "bitfleet", "exporter"))

    def build_web_engine(self, folder: Path) -> None:
        """Only the web needs it, so a failure does not stop the installation. An export tries again."""
        web = runpy.run_path("src/bitfleet/exporter/web_engine.py")
        for stale in folder.glob("engine-*.wasm"):
            stale.unlink()
        zig = web["find_zig"]()
        if problem := web["compile_engine"](zig, folder / web["engine_name"]()) if zig else "Zig is missing":
            self.warn(f"the WebAssembly engine was not built: {problem}")


setup(
    cffi_modules=[
        "src/bitfleet/runtime/build_core.py:builder",
        "src/bitfleet/device_profiles/build_probe.py:builder",
        "src/bitfleet/training/build_training.py:ffi",
    ],
    cmdclass={"build_py": BuildWithData},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
