"""The compiled parts; everything else is in pyproject.toml."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithFleets(build_py):
    """A wheel carries the example fleets, which a source tree has at its root."""

    def run(self) -> None:
        super().run()
        self.copy_tree("fleets", f"{self.build_lib}/bitfleet/simulator/fleets")


setup(
    cffi_modules=[
        "src/bitfleet/runtime/build_core.py:builder",
        "src/bitfleet/device_profiles/build_probe.py:builder",
        "src/bitfleet/training/build_training.py:ffi",
    ],
    cmdclass={"build_py": BuildWithFleets},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
