"""Opening a model in the C library, with all that must live as long as its runtime."""

import os
from typing import Any

import numpy as np

from bitfleet.errors import BitfleetError
from bitfleet.graphs.session import release_free_memory
from bitfleet.method_reference import UNADAPTED
from bitfleet.model import Model
from bitfleet.model.container import MAGIC, name_of, read_sealed
from bitfleet.model_files import MODEL_MAGICS, AnyModel, ModelSource, encode_model, fingerprint, load_model
from bitfleet.ordinary import OrdinaryModel
from bitfleet.ordinary import model_file as ordinary_file
from bitfleet.runtime.float_body import FloatBody
from bitfleet.runtime.memory import Memory, plan, plan_beside_engine
from bitfleet.runtime.native import METHODS, aligned_bytes, check, ffi, lib


def _read_model(source: ModelSource, name: str) -> tuple[bytes, OrdinaryModel | None]:
    """What the C library reads, and the model if ONNX Runtime must run its body."""
    if not isinstance(source, AnyModel):
        content, shape = read_sealed(source, MODEL_MAGICS), ffi.new("bf_shape *")
        if content.startswith(MAGIC):
            check(lib.bf_read_shape(content, len(content), shape), name)
            if shape.body != lib.BF_BODY_EXTERNAL:
                return content, None
    model = load_model(source)
    if isinstance(model, Model) or model.int8:
        return encode_model(model), None
    return ordinary_file.encode_model(model, with_body=False), model


class OpenedModel:
    """Reads a model's `shape`. `start` then gives it an arena, and its `handle`."""

    def __init__(self, source: ModelSource) -> None:
        self._name = name_of(source, "model")
        content, self._float_model = _read_model(source, self._name)
        self.file, self.shape = aligned_bytes(len(content)), ffi.new("bf_shape *")
        self.file[:] = np.frombuffer(content, np.uint8)
        check(lib.bf_read_shape(ffi.from_buffer(self.file), len(content), self.shape), self._name)
        self.is_binary = self.shape.body == lib.BF_BODY_BINARY
        self.float_architecture = self._float_model.architecture if self._float_model else None
        # ONNX Runtime will have a float network's weights, so they are read again only if they are asked for.
        self._float_source: ModelSource | None = None
        if self._float_model:
            self._float_source = os.path.abspath(source) if isinstance(source, str | os.PathLike) else source

    def start(self, config: Any, ram_budget: int | None) -> Memory:
        method = METHODS[config.method]
        if self.float_architecture:
            memory = plan_beside_engine(self.shape, config, self._name, self.float_architecture)
        else:
            memory = plan(self.shape, config, self._name)
        if ram_budget is not None and memory.total_bytes > ram_budget:
            raise BitfleetError(
                f"{self._name} needs {memory.total_bytes:,} bytes of RAM with {method}; "
                f"the budget is {int(ram_budget):,}"
            )
        if self._float_model:
            body = FloatBody(self._float_model, method != UNADAPTED, config.threads)
            config.engine = self._engine = ffi.new_handle(body)
            config.forward, self._float_model = lib.bf_host_forward, None
            release_free_memory()
        elif config.threads > 1 and (pool := lib.bf_host_open_pool(config.threads)):
            config.pool = self._pool = ffi.gc(pool, lib.bf_host_close_pool)
            config.parallel_for = ffi.addressof(lib, "bf_host_parallel_for")
        config.lessons, self._arena = memory.lesson_capacity, aligned_bytes(memory.arena_bytes)
        file, arena, opened = (
            ffi.from_buffer(self.file),
            ffi.from_buffer(self._arena),
            ffi.new("bf_runtime **"),
        )
        check(lib.bf_open(file, len(file), config, arena, len(arena), opened), self._name)
        self.handle = opened[0]
        return memory

    def read_model(self) -> AnyModel:
        if self._float_source is None:
            return load_model(self.file.tobytes())
        model = load_model(self._float_source)
        if fingerprint(model) != lib.bf_fingerprint(self.handle):
            raise BitfleetError(f"{self._name} has changed since it was opened")
        return model
