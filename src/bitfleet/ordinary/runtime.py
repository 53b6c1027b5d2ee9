"""An ordinary network that predicts and adapts, frame by frame, in ONNX Runtime."""

import threading
import time
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitfleet.errors import BitfleetError, unknown_name
from bitfleet.files import StrPath, write_atomically
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED, find_method, method_names
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.prior_norm import State
from bitfleet.model.network import Floats
from bitfleet.model.report_file import encode_report, write_report
from bitfleet.ordinary.memory import plan_memory
from bitfleet.ordinary.model import OrdinaryModel
from bitfleet.ordinary.model_file import fingerprint, load_model
from bitfleet.ordinary.state_file import STATE_FILE, SavedState, encode_state, read_state
from bitfleet.runtime.runtime import WORK, as_frames

ModelSource = StrPath | bytes | OrdinaryModel
METHODS = method_names("graph")


class OrdinaryRuntime:
    """Has the calls of the binary family's runtime. Several threads may share it, and then take turns."""

    def __init__(
        self,
        model: ModelSource,
        method: str = DEFAULT_METHOD,
        *,
        ram_budget: int | None = None,
        threads: int = 1,
        **settings: Any,
    ) -> None:
        from bitfleet.graphs.session import release_free_memory
        from bitfleet.ordinary.steppers import Adapting, Frozen

        self.method = find_method(method, "graph").name
        self.settings = _checked_settings(ram_budget, threads, settings)
        loaded = model if isinstance(model, OrdinaryModel) else load_model(model)
        self.architecture, self.labels = loaded.architecture, loaded.labels
        self.input_shape, self.classes = self.architecture.input_shape, self.architecture.classes
        self.memory = plan_memory(self.architecture, method)
        if ram_budget is not None and self.memory.total_bytes > ram_budget:
            raise BitfleetError(
                f"{self.architecture} needs {self.memory.total_bytes:,} bytes of RAM with {method}; "
                f"the budget is {int(ram_budget):,}"
            )
        self.fingerprint = fingerprint(loaded)
        self.recognised = False  # whether the last frame stepped showed an object of a known class
        self._lock = threading.Lock()
        self._stepper: Adapting | Frozen = (
            Frozen(loaded, int(threads))
            if method == UNADAPTED
            else Adapting(loaded, int(threads), **self.settings)
        )
        del loaded  # ONNX Runtime has its own copy of the weights
        release_free_memory()

    @classmethod
    def from_state(
        cls, model: ModelSource, state: StrPath | bytes, method: str | None = None, **options: Any
    ) -> "OrdinaryRuntime":
        """Resume a saved state, with the method and settings that it was saved under."""
        saved = read_state(state)
        runtime = cls(model, method or saved.method, **saved.settings | options)
        runtime.load_state(state)
        return runtime

    def step(self, image: ArrayLike) -> Floats:
        """The logits of one uint8 [height, width, channels] image. The model then adapts to it."""
        pixels = self._as_input(as_frames(image, self.input_shape, batch=False))
        with self._lock:
            logits, self.recognised = self._stepper.step(pixels)
        return logits

    def run(
        self,
        images: ArrayLike,
        *,
        recognised: NDArray[np.bool_] | None = None,
        work: NDArray[np.void] | None = None,
        nanoseconds: NDArray[np.uint64] | None = None,
    ) -> Floats:
        """One `step` for each image, as logits [N, classes]. The given arrays receive a value a frame."""
        frames = as_frames(images, self.input_shape, batch=True)
        for array, dtype in (recognised, np.dtype(bool)), (work, WORK), (nanoseconds, np.dtype(np.uint64)):
            if array is not None and (array.dtype, array.shape) != (dtype, (len(frames),)):
                raise BitfleetError(
                    f"a report on {len(frames)} frames needs np.empty({len(frames)}, {dtype})"
                )
        logits = np.empty((len(frames), self.classes), np.float32)
        with self._lock:
            for index, frame in enumerate(frames):
                start = time.perf_counter_ns()
                logits[index], self.recognised = self._stepper.step(self._as_input(frame))
                if nanoseconds is not None:
                    nanoseconds[index] = time.perf_counter_ns() - start
                if recognised is not None:
                    recognised[index] = self.recognised
        if work is not None:
            work[:] = 0
            work["forward_passes"] = 1
        return logits

    def predict(self, images: ArrayLike) -> Floats:
        """Logits [N, classes] with the present state, which does not change."""
        frames = as_frames(images, self.input_shape, batch=True)
        with self._lock:
            logits = [self._stepper.predict(self._as_input(frame)) for frame in frames]
        return np.array(logits, np.float32).reshape(-1, self.classes)

    def _as_input(self, frame: NDArray[np.uint8]) -> Floats:
        return np.divide(frame.reshape(1, *self.input_shape), 255, dtype=np.float32)

    def reset(self) -> None:
        """Forget everything learned, exactly."""
        with self._lock:
            self._stepper.state, self.recognised = self._stepper.start(), False

    def rule_state(self) -> State:
        """What the default method has learned."""
        from bitfleet.ordinary.steppers import Adapting

        if not isinstance(self._stepper, Adapting):
            raise BitfleetError(f"the method {self.method} learns nothing")
        with self._lock:
            return self._stepper.rule_state()

    def state_bytes(self) -> bytes:
        """What `save_state` writes."""
        with self._lock:
            parts = self._stepper.parts(self._stepper.state)
            return encode_state(SavedState(self.fingerprint, self.method, self.settings, parts))

    def save_state(self, path: StrPath) -> None:
        write_atomically(path, self.state_bytes())

    def load_state(self, source: StrPath | bytes) -> None:
        """Resume from a state of the same model and method. One that is refused changes nothing."""
        saved, state = read_state(source), self._stepper.start()
        if saved.fingerprint != self.fingerprint:
            raise STATE_FILE.refusal(source, "it was saved with another model")
        if saved.method != self.method:
            raise STATE_FILE.refusal(source, f"it was saved by the method {saved.method}, not {self.method}")
        # A part that the file lacks keeps its starting value, so that a new one invalidates no state.
        for name, part in self._stepper.parts(state).items():
            if saved.parts.get(name, part).shape != part.shape:
                raise STATE_FILE.refusal(source)
            part[...] = saved.parts.get(name, part)
        with self._lock:
            self._stepper.state = state

    def report_bytes(self, device: str | None = None) -> bytes:
        """What `save_report` writes: counts and each condition's moments, and no image."""
        with self._lock:
            report = self._stepper.report(self.fingerprint)
        return encode_report(replace(report, device=device or "", named=bool(device)))

    def save_report(self, path: StrPath, device: str | None = None) -> None:
        """For `bitfleet status` and `reflux`. A device without a name is called as the file is."""
        with self._lock:
            report = self._stepper.report(self.fingerprint)
        write_report(report, path, device)

    def __reduce__(self) -> Any:
        raise TypeError("a Runtime cannot be copied or pickled; use Runtime.from_state(model, state_bytes())")


def _checked_settings(ram_budget: object, threads: object, settings: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(threads, Integral) or int(threads) < 1:
        raise BitfleetError(f"threads must be a whole number from 1, not {threads!r}")
    if ram_budget is not None and not (isinstance(ram_budget, Real) and float(ram_budget) >= 0):
        raise BitfleetError(f"ram_budget must be a number of bytes, not {ram_budget!r}")
    for name in settings.keys() - {"rate"}:
        raise unknown_name("setting of an ordinary network", name, ["rate"])
    rate = settings.get("rate", RULE.RATE)
    if not (isinstance(rate, Real) and 0 < float(rate) <= 1):
        raise BitfleetError(f"rate must be more than 0 and at most 1, not {rate!r}")
    return {"rate": float(rate)}
