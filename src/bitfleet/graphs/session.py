"""A graph in ONNX Runtime, holding no more memory than it needs."""

import ctypes
import platform
import tempfile
from pathlib import Path
from typing import Any

from bitfleet.errors import BitfleetError
from bitfleet.graphs.engines import import_engine, session_from


def open_session(content: bytes, threads: int = 1) -> Any:
    import_engine("onnxruntime")
    try:
        # Given bytes, the session would keep them, and so a second copy of the weights.
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "graph.onnx")).write_bytes(content)
            # A plan would be one more block, beside those that the first frame left in the arena.
            return session_from(path, threads, plans_memory=False)
    except Exception as error:  # its errors share no base class
        raise BitfleetError(
            f"ONNX Runtime cannot open the graph: {' '.join(str(error).split())[:300]}"
        ) from error


def release_free_memory() -> None:
    """Opening a graph copies its weights several times, and glibc would keep those pages for ever."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
