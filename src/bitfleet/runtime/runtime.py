"""A model that predicts and adapts, frame by frame, in the C core."""

import math
import threading
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath, write_atomically
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.method_reference.prior_norm import State
from bitfleet.method_reference.tally import Tally
from bitfleet.model import Architecture, Model, Shape
from bitfleet.model.model_file import encode_model, fingerprint, load_model, read_sealed
from bitfleet.model.network import Floats
from bitfleet.model.report_file import decode_report, device_name_bytes, write_report
from bitfleet.runtime.baking import bake
from bitfleet.runtime.memory import make_config, plan
from bitfleet.runtime.native import METHODS, aligned_bytes, available_kernels, check, ffi, floats, lib
from bitfleet.runtime.rule_state import read_rule_state, read_tally, under_present_condition
from bitfleet.runtime.settings import read_settings

ModelSource = StrPath | bytes | Model
STATE_MAGIC = b"BFST"
WORK = np.dtype([(name, np.uint32) for name, _ in ffi.typeof("bf_work").fields])
_BYTES, _FLOATS = ffi.typeof("uint8_t[]"), ffi.typeof("float[]")
_BYTES_A_CALL = 2**20
_UINT8, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)


def _name(source: object, kind: str) -> str:
    return f"this {kind}" if isinstance(source, bytes | bytearray | memoryview | Model) else str(source)


def read_state(source: StrPath | bytes) -> tuple[bytes, str, dict[str, Any]]:
    """A state file's bytes, and the method and settings that it was saved under."""
    state = read_sealed(source, STATE_MAGIC, "state")
    config = ffi.new("bf_config *")
    check(lib.bf_read_state_config(state, len(state), config), _name(source, "state"))
    method = METHODS[config.method]
    return state, method, read_settings(method, config.settings)


def as_frames(images: ArrayLike, shape: Shape, *, batch: bool) -> NDArray[np.uint8]:
    """Contiguous uint8 images of the given shape. Grey ones may lack their last axis."""
    array = np.asarray(images)
    found = array.shape[1:] if batch else array.shape
    if array.dtype != np.uint8 or (found != shape and (*found, 1) != shape):
        wanted = ", ".join(map(str, ["N", *shape] if batch else shape))
        raise BitfleetError(
            f"this model takes uint8 [{wanted}] (height, width, channels; 0 to 255), "
            f"not {array.dtype} {list(array.shape)}"
        )
    return np.ascontiguousarray(array)


class Runtime:
    """Calls release the GIL. Several threads may share a runtime, and then take turns."""

    def __init__(
        self,
        model: ModelSource,
        method: str = DEFAULT_METHOD,
        *,
        ram_budget: int | None = None,
        threads: int = 1,
        kernels: str | None = None,
        weights_in_flash: bool | None = None,
        **settings: Any,
    ) -> None:
        config = make_config(method, kernels, ram_budget, threads, weights_in_flash, settings)
        self.method = method
        self.kernels = kernels or available_kernels()[-1]
        self.settings = read_settings(method, config.settings)
        if self.kernels not in available_kernels():
            raise BitfleetError(
                f"this processor runs {', '.join(available_kernels())} kernels, not {kernels}"
            )

        name = _name(model, "model")
        content = encode_model(model) if isinstance(model, Model) else read_sealed(model)
        self._file = aligned_bytes(len(content))
        self._file[:] = np.frombuffer(content, np.uint8)
        file, shape = ffi.from_buffer(self._file), ffi.new("bf_shape *")
        check(lib.bf_read_shape(file, len(content), shape), name)
        self.input_shape: Shape = (shape.height, shape.width, shape.channels)
        self.classes: int = shape.classes
        self._feature_width: int = shape.blocks[shape.block_count - 1].width

        self.memory = plan(shape, config, name)
        if ram_budget is not None and self.memory.total_bytes > ram_budget:
            raise BitfleetError(
                f"{name} needs {self.memory.total_bytes:,} bytes of RAM with {method}; "
                f"the budget is {int(ram_budget):,}"
            )
        if config.threads > 1 and (pool := lib.bf_host_open_pool(config.threads)):
            config.pool = self._pool = ffi.gc(pool, lib.bf_host_close_pool)
            config.parallel_for = ffi.addressof(lib, "bf_host_parallel_for")
        self._arena = aligned_bytes(self.memory.arena_bytes)
        opened = ffi.new("bf_runtime **")
        check(
            lib.bf_open(file, len(content), config, ffi.from_buffer(self._arena), len(self._arena), opened),
            name,
        )
        self.handle = opened[0]  # the `bf_runtime *`; hold `lock` while using it
        self.lock = threading.Lock()

    @classmethod
    def from_state(
        cls, model: ModelSource, state: StrPath | bytes, method: str | None = None, **options: Any
    ) -> "Runtime":
        """Resume a saved state, with the method and settings that it was saved under."""
        _, saved_method, settings = read_state(state)
        if method not in (None, saved_method):
            settings = {}  # `load_state` will refuse it, and name both methods
        runtime = cls(model, method or saved_method, **settings | options)
        runtime.load_state(state)
        return runtime

    @cached_property
    def model(self) -> Model:
        """The model as it was loaded."""
        return load_model(self._file.tobytes())

    @property
    def architecture(self) -> Architecture:
        return self.model.architecture

    @cached_property
    def fingerprint(self) -> int:
        """What ties states and reports to this model."""
        return fingerprint(self.model)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.model.labels

    def step(self, image: ArrayLike) -> Floats:
        """The logits of one uint8 [height, width, channels] image. The model then adapts to it."""
        if not (
            type(image) is np.ndarray
            and image.dtype is _UINT8
            and image.shape == self.input_shape
            and image.flags.c_contiguous
        ):
            image = as_frames(image, self.input_shape, batch=False)
        logits = np.empty(self.classes, _FLOAT32)
        with self.lock:
            lib.bf_step(self.handle, ffi.from_buffer(_BYTES, image), ffi.from_buffer(_FLOATS, logits))
        return logits

    @property
    def recognised(self) -> bool:
        """False if the last step saw an empty scene or an object of no known class, and before the first."""
        with self.lock:
            return bool(lib.bf_recognised(self.handle))

    def run(
        self,
        images: ArrayLike,
        *,
        work: NDArray[np.void] | None = None,
        nanoseconds: NDArray[np.uint64] | None = None,
        recognised: NDArray[np.bool_] | None = None,
    ) -> Floats:
        """One `step` for each image, as logits [N, classes].

        `work` (dtype `WORK`) and `nanoseconds` (uint64), if given, receive what each frame cost, and
        `recognised` (bool) whether it showed a known object.
        """
        frames = as_frames(images, self.input_shape, batch=True)
        logits = np.empty((len(frames), self.classes), np.float32)
        _check_report(work, WORK, len(frames))
        _check_report(nanoseconds, np.dtype(np.uint64), len(frames))
        _check_report(recognised, np.dtype(np.bool_), len(frames))
        with self.lock:
            for part in self._parts(frames):
                arrays = _pointer("uint8_t[]", frames, part), len(frames[part]), floats(logits[part])
                reports = _pointer("bf_work[]", work, part), _pointer("uint64_t[]", nanoseconds, part)
                lib.bf_host_run(self.handle, *arrays, *reports, _pointer("uint8_t[]", recognised, part))
        return logits

    def predict(self, images: ArrayLike) -> Floats:
        """Logits [N, classes] with the present state, which does not change."""
        return self._predict(as_frames(images, self.input_shape, batch=True), None)

    def features(self, images: ArrayLike) -> Floats:
        """The head's input [N, features] with the present state, which does not change."""
        frames = as_frames(images, self.input_shape, batch=True)
        features = np.empty((len(frames), self._feature_width), np.float32)
        self._predict(frames, features)
        return features

    def _predict(self, frames: NDArray[np.uint8], features: Floats | None) -> Floats:
        logits = np.empty((len(frames), self.classes), np.float32)
        with self.lock:
            for part in self._parts(frames):
                arrays = _pointer("uint8_t[]", frames, part), len(frames[part]), floats(logits[part])
                lib.bf_host_predict(self.handle, *arrays, _pointer("float[]", features, part))
        return logits

    def _parts(self, frames: NDArray[np.uint8]) -> list[slice]:
        """Python notices Ctrl-C only between calls, so a long batch takes several."""
        size = 1 + _BYTES_A_CALL // math.prod(self.input_shape)
        return [slice(start, start + size) for start in range(0, len(frames), size)]

    def reset(self) -> None:
        """Forget everything learned, exactly."""
        with self.lock:
            lib.bf_reset(self.handle)

    def state_bytes(self) -> bytes:
        """What `save_state` writes."""
        state = bytearray(lib.bf_state_bytes(self.handle))
        with self.lock:
            check(lib.bf_save_state(self.handle, ffi.from_buffer(state), len(state)), "this runtime")
        return bytes(state)

    def save_state(self, path: StrPath) -> None:
        write_atomically(path, self.state_bytes())

    def load_state(self, source: StrPath | bytes) -> None:
        """Resume from a state of the same model and method. One that is refused changes nothing."""
        state, method, _ = read_state(source)
        name = _name(source, "state")
        with self.lock:
            status = lib.bf_load_state(self.handle, state, len(state))
        if status == lib.BF_OTHER_METHOD:
            raise BitfleetError(f"cannot use {name}: it was saved by the method {method}, not {self.method}")
        check(status, name)

    def report_bytes(self, device: str | None = None) -> bytes:
        """What `bitfleet status` and `bitfleet reflux` read: counts and channel moments, and no image."""
        name, report = device_name_bytes(device or ""), bytearray(lib.bf_report_bytes(self.handle))
        written = ffi.new("size_t *")
        with self.lock:
            check(
                lib.bf_save_report(self.handle, name, ffi.from_buffer(report), len(report), written),
                "this runtime",
            )
        return bytes(report[: written[0]])

    def save_report(self, path: StrPath, device: str | None = None) -> None:
        """A device without a name is called after the file."""
        write_report(decode_report(self.report_bytes()), path, device)

    def rule_state(self) -> State:
        """A copy of `prior-norm`'s conditions."""
        return read_rule_state(self.model, self.state_bytes())

    def tally(self) -> Tally:
        return read_tally(self.state_bytes())

    def adapted_model(self) -> Model:
        """A model that predicts, with no method, what this runtime predicts for frames like its latest."""
        norms = np.empty((4, lib.bf_norm_channels(self.handle)), np.float32)
        head_weights = np.empty((self.classes, self._feature_width), np.float32)
        with self.lock:
            lib.bf_read_adapted(self.handle, *map(floats, norms), floats(head_weights))
        if self.settings.get("statistics", self.method) == "prior-norm":
            # The core has the statistics of whichever image it saw last.
            present = under_present_condition(self.model, self.rule_state(), self.settings["rate"]).norms
            norms[2:] = [
                np.concatenate([getattr(norm, name) for norm in present]) for name in ("mean", "variance")
            ]
        return bake(self.model, norms, head_weights)

    def __reduce__(self) -> Any:
        raise TypeError("a Runtime cannot be copied or pickled; use Runtime.from_state(model, state_bytes())")


def _check_report(array: NDArray[Any] | None, dtype: np.dtype[Any], count: int) -> None:
    if array is not None and not (array.dtype == dtype and array.shape == (count,) and array.flags.carray):
        raise BitfleetError(f"a report on {count} frames needs np.empty({count}, {dtype})")


def _pointer(c_type: str, array: NDArray[Any] | None, part: slice) -> Any:
    return ffi.NULL if array is None else ffi.from_buffer(c_type, array[part])
