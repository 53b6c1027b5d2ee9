"""Make the environment for the runtimes that need numpy 1, then test the exports in them.

    python scripts/numpy1_env.py [--no-tests] [--python PYTHON] [pytest options]

It holds Larq Compute Engine (without TensorFlow), tflite-runtime 2.14, an old ONNX Runtime and
tflite-micro: about 300 MB in ~/.cache/bitfleet/numpy1, or in $BITFLEET_NUMPY1_ENV.
`bitfleet export --format larq` and benchmarks/same_network.py use it once it exists.
"""

import argparse
import platform
import subprocess
import sys
from pathlib import Path

from bitfleet.graphs.numpy1 import environment_folder, environment_python

BASICS = ["numpy==1.26.4", "flatbuffers", "packaging", "pyyaml"]
RUNTIMES = [
    "larq-compute-engine==0.16.0",
    "tflite-runtime==2.14.0",
    "onnxruntime==1.16.3",
]
MICRO = "tflite-micro>=0.dev0"  # published as nightly builds alone
TESTS = Path(__file__).resolve().parent.parent / "tests" / "exporter"


def install(*requirements: str) -> bool:
    # Without dependencies: the interpreters need only BASICS, unlike the packages' converters.
    pip = [environment_python(), "-m", "pip", "--disable-pip-version-check", "install"]
    flags = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]
    return subprocess.call([*pip, *flags, *requirements]) == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--no-tests", action="store_true", help="only make the environment")
    parser.add_argument(
        "--python",
        default=sys.executable,
        help="the Python to make it with; these runtimes have no wheels past 3.11",
    )
    arguments, pytest_options = parser.parse_known_args()

    if not environment_python().exists():
        subprocess.check_call([arguments.python, "-m", "venv", environment_folder()])
    if not install(*BASICS):
        sys.exit("numpy 1 did not install. Name a Python 3.11 with --python.")
    missing = [runtime for runtime in RUNTIMES if not install(runtime)]
    # All three have wheels here, so a skipped test would hide a failure.
    if missing and (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        sys.exit(f"{', '.join(missing)} did not install. Name a Python 3.11 with --python.")
    if not install(MICRO):
        missing.append(MICRO)
    for requirement in missing:
        print(f"{requirement} has no wheel for this machine; its tests will be skipped.")
    print(f"The numpy 1 environment is in {environment_folder()}")

    if arguments.no_tests:
        return 0
    pytest = [sys.executable, "-m", "pytest", TESTS, "-m", "slow", "-rs"]
    return subprocess.call([*pytest, *pytest_options])


if __name__ == "__main__":
    sys.exit(main())
