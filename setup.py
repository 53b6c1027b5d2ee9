"""The compiled parts; everything else is in pyproject.toml."""

from setuptools import setup

setup(
    cffi_modules=[
        "src/bitfleet/runtime/build_core.py:builder",
        "src/bitfleet/device_profiles/build_probe.py:builder",
        "src/bitfleet/supernet/build_training.py:ffi",
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
