"""The separate environment for runtimes that need numpy 1, and engines that run inside it."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.graphs import larq_engine, numpy1_server
from bitfleet.graphs.numpy1_server import Tensors, receive, send

VARIABLE = "BITFLEET_NUMPY1_ENV"
HOW_TO_MAKE = "scripts/numpy1_env.py in the source tree makes its environment"


def environment_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get(VARIABLE) or cache / "bitfleet" / "numpy1")


def environment_python() -> Path:
    return environment_folder() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def has_package(package: str) -> bool:
    """Whether the environment exists and holds this top-level package."""
    places = ("lib/*/site-packages", "Lib/site-packages")
    found = any(any(environment_folder().glob(f"{place}/{package}")) for place in places)
    return found and environment_python().exists()


class Numpy1Engine:
    """One of the `ENGINES` of the Python file `source`, in a child process. Use it in a `with` block."""

    def __init__(
        self, engine: str, content: bytes, source: str = larq_engine.__file__, **options: Any
    ) -> None:
        self._name = engine
        self._process = subprocess.Popen(
            [environment_python(), "-I", numpy1_server.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        request = {"source": source, "engine": engine, "options": options}
        self._ask(request, {"file": np.frombuffer(content, np.uint8)})

    def __call__(self, inputs: Tensors) -> Tensors:
        return self._ask({}, inputs)

    def close(self) -> None:
        with suppress(OSError), self._process:  # closes the pipes, which ends the child
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, request: Mapping[str, Any], tensors: Tensors) -> Tensors:
        assert self._process.stdin and self._process.stdout
        try:
            send(self._process.stdin, request, tensors)
            reply, results = receive(self._process.stdout)
        except (EOFError, OSError):
            reply, results = {"error": "its process ended without an answer"}, {}
        if "error" in reply:
            self.close()
            raise BitfleetError(f"{self._name} in {environment_folder()} failed: {reply['error']}")
        return results
