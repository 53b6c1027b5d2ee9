"""Runs one engine in the numpy 1 environment, and answers numpy1.py through a pair of pipes.

That environment has no bitfleet, so this file runs as a script and loads what it needs by path.
"""

import json
import os
import runpy
import sys
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

Tensors = dict[str, Any]


def send(pipe: IO[bytes], message: Mapping[str, Any], tensors: Tensors) -> None:
    """One line of JSON, then the bytes of each tensor."""
    layout = [(name, value.dtype.str, value.shape, value.nbytes) for name, value in tensors.items()]
    pipe.write(json.dumps([message, layout]).encode() + b"\n")
    pipe.writelines(value.tobytes() for value in tensors.values())
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[dict[str, Any], Tensors]:
    line = pipe.readline()
    if not line:
        raise EOFError
    message, layout = json.loads(line)
    return message, {
        name: np.frombuffer(pipe.read(size), dtype).reshape(shape).copy()
        for name, dtype, shape, size in layout
    }


def _open(request: Mapping[str, Any], content: bytes) -> Any:
    if not np.__version__.startswith("1."):
        raise RuntimeError(
            f"it cannot open a model under numpy {np.__version__}: "
            f"run `{sys.executable} -m pip install 'numpy<2'`"
        )
    return runpy.run_path(request["source"])["ENGINES"][request["engine"]](content, **request["options"])


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    request, tensors = receive(requests)
    engine = _open(request, tensors["file"].tobytes())
    send(replies, {}, {})
    while True:
        send(replies, {}, engine(receive(requests)[1]))


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as reply_pipe:
        os.dup2(2, 1)  # whatever an engine prints must stay out of the replies
        try:
            _serve(sys.stdin.buffer, reply_pipe)
        except EOFError:
            pass
        except Exception as error:
            send(reply_pipe, {"error": str(error)}, {})
