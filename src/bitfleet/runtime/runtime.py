"""A model of either family that predicts and adapts, frame by frame, in the C library."""

import math
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitfleet.data.dataset import Fit, InputShape
from bitfleet.errors import BitfleetError, quoted, unknown_name
from bitfleet.files import StrPath, write_atomically
from bitfleet.method_reference import DEFAULT_METHOD, find_method
from bitfleet.method_reference.prior_norm import State
from bitfleet.method_reference.tally import Tally
from bitfleet.model.container import name_of
from bitfleet.model.network import Floats
from bitfleet.model.report_file import decode_report, device_name_bytes, write_report
from bitfleet.model_files import (
    AnyArchitecture,
    AnyModel,
    ModelSource,
)
from bitfleet.ordinary import OrdinaryModel
from bitfleet.runtime.baking import bake
from bitfleet.runtime.float_body import take_failure
from bitfleet.runtime.frames import Images, fitted_frames
from bitfleet.runtime.heads import feature_space_of, with_lessons
from bitfleet.runtime.lessons import SavedLessons, class_label
from bitfleet.runtime.memory import make_config
from bitfleet.runtime.native import available_kernels, check, ffi, floats, lib, text
from bitfleet.runtime.opening import OpenedModel
from bitfleet.runtime.rule_state import (
    read_rule_state,
    read_tally,
    with_correcting_layers,
    write_present_condition,
)
from bitfleet.runtime.settings import read_settings
from bitfleet.runtime.state_file import read_state
from bitfleet.runtime.visits import Visit

WORK = np.dtype([(name, np.uint32) for name, _ in ffi.typeof("bf_work").fields])
_BYTES, _FLOATS = ffi.typeof("uint8_t[]"), ffi.typeof("float[]")
_BYTES_A_CALL = 2**20
_UINT8, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)


class Runtime:
    """Without `method`, it has that of the saved `state`, with its settings, or else the default one.

    It has room for `lessons`: by default for 256, or for as many as fit `ram_budget`.
    Calls release the GIL. Several threads may share a runtime, and then take turns.
    """

    def __init__(
        self,
        model: ModelSource,
        method: str | None = None,
        *,
        state: StrPath | bytes | None = None,
        ram_budget: int | None = None,
        threads: int = 1,
        kernels: str | None = None,
        weights_in_flash: bool | None = None,
        lessons: int | None = None,
        **settings: Any,
    ) -> None:
        saved = None if state is None else read_state(state)
        if saved and method in (None, saved.method):  # `load_state` refuses another, and names both
            method, settings = saved.method, saved.settings | settings
        self.method = DEFAULT_METHOD if method is None else method
        held = SavedLessons.in_state(saved.content).number if saved else 0
        if lessons is None and held > lib.BF_AMPLE_LESSONS:
            lessons = min(held, lib.BF_MAX_LESSONS)
        self._opened = OpenedModel(model)
        if not (saved or self._opened.is_binary):
            find_method(self.method, "graph")
        config = make_config(self.method, kernels, ram_budget, threads, weights_in_flash, settings, lessons)
        self.kernels = kernels or available_kernels()[-1]
        self.settings = read_settings(self.method, config.settings)
        if self.kernels not in available_kernels():
            raise BitfleetError(
                f"this processor runs {', '.join(available_kernels())} kernels, not {kernels}"
            )

        self.memory = self._opened.start(config, ram_budget)
        self.handle = self._opened.handle  # the `bf_runtime *`; hold `lock` while using it
        self._shape = shape = self._opened.shape
        self.input_shape = InputShape((shape.height, shape.width, shape.channels))
        self.classes: int = shape.classes
        self.fit: Fit = "whole" if shape.fit == lib.BF_FIT_WHOLE else "crop"
        self.input_shape.fit = self.fit
        self.lock = threading.Lock()
        self.fingerprint: int = lib.bf_fingerprint(self.handle)  # what ties states and reports to this model
        self._last_step = threading.local()
        self._visit = ffi.new("bf_visit *")
        if state is not None:
            self.load_state(state)

    @classmethod
    def from_state(
        cls, model: ModelSource, state: StrPath | bytes, method: str | None = None, **options: Any
    ) -> "Runtime":
        """Resume a saved state, with the method and settings that it was saved under."""
        return cls(model, method, state=state, **options)

    @cached_property
    def model(self) -> AnyModel:
        """The model as it was loaded."""
        return self._opened.read_model()

    @cached_property
    def architecture(self) -> AnyArchitecture:
        return self._opened.float_architecture or self.model.architecture

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The model's, and then those of the classes that lessons have added."""
        names = (lib.bf_label(self.handle, index) for index in range(self.classes))
        return tuple(text(name) if name else str(index) for index, name in enumerate(names))

    def step(self, image: ArrayLike) -> Floats:
        """The logits of one uint8 [height, width, channels] frame of any size. The model then adapts."""
        if not (
            type(image) is np.ndarray
            and image.dtype is _UINT8
            and image.shape == self.input_shape
            and image.flags.c_contiguous
        ):
            image = fitted_frames(image, self._shape, batch=False)
        with self.lock:
            logits = np.empty(self.classes, _FLOAT32)
            if lib.bf_step(self.handle, ffi.from_buffer(_BYTES, image), ffi.from_buffer(_FLOATS, logits)):
                raise take_failure()
            self._note_step()
        return logits

    def _note_step(self) -> None:
        own = self._last_step
        own.recognised, own.visit = lib.bf_recognised(self.handle), self._ended_visit()

    def _ended_visit(self) -> Visit | None:
        if not lib.bf_finished_visit(self.handle, visit := self._visit):
            return None
        return Visit(visit.first, visit.last, self.labels[visit.label], visit.confidence)

    @property
    def recognised(self) -> bool:
        """False if the last step saw an empty scene or an object of no known class, and before the first.

        A thread that has stepped gets the answer for its own last frame.
        """
        with self.lock:
            return bool(getattr(self._last_step, "recognised", lib.bf_recognised(self.handle)))

    @property
    def finished_visit(self) -> Visit | None:
        """The visit that this thread's last step ended, if any."""
        return getattr(self._last_step, "visit", None)

    def visits(
        self,
        frames: Iterable[ArrayLike],
        least_frames: int = lib.BF_VISIT_FRAMES,
        gap: int = lib.BF_VISIT_GAP,
    ) -> Iterator[Visit]:
        """Steps through the frames, and gives each visit as it ends. Their end ends the last one.

        A visit has `least_frames` recognised frames or more, and `gap` others in a row end it.
        """
        if not all(isinstance(count, int) and 1 <= count < 2**31 for count in (least_frames, gap)):
            raise BitfleetError(
                f"a visit's frames and gap are whole numbers from 1, not {least_frames!r} and {gap!r}"
            )
        with self.lock:
            lib.bf_time_visits(self.handle, least_frames, gap)
        for frame in frames:
            self.step(frame)
            if visit := self.finished_visit:
                yield visit
        with self.lock:
            lib.bf_end_visit(self.handle)
            visit = self._ended_visit()
        if visit:
            yield visit

    def run(
        self,
        images: ArrayLike,
        *,
        work: NDArray[np.void] | None = None,
        nanoseconds: NDArray[np.uint64] | None = None,
        recognised: NDArray[np.bool_] | None = None,
    ) -> Floats:
        """One `step` for each frame, as logits [N, classes].

        `work` (dtype `WORK`) and `nanoseconds` (uint64), if given, receive what each frame cost, and
        `recognised` (bool) whether it showed a known object.
        """
        frames = fitted_frames(images, self._shape, batch=True)
        _check_report(work, WORK, len(frames))
        _check_report(nanoseconds, np.dtype(np.uint64), len(frames))
        _check_report(recognised, np.dtype(np.bool_), len(frames))
        with self.lock:
            logits = np.empty((len(frames), self.classes), np.float32)
            for part in self._parts(frames):
                arrays = _pointer("uint8_t[]", frames, part), len(frames[part]), floats(logits[part])
                reports = _pointer("bf_work[]", work, part), _pointer("uint64_t[]", nanoseconds, part)
                if lib.bf_host_run(self.handle, *arrays, *reports, _pointer("uint8_t[]", recognised, part)):
                    raise take_failure()
                self._note_step()
        return logits

    def predict(self, images: ArrayLike) -> Floats:
        """Logits [N, classes] with the present state, which does not change."""
        return self._predict(fitted_frames(images, self._shape, batch=True), None)

    def features(self, images: ArrayLike) -> Floats:
        """The head's input [N, features] with the present state, which does not change."""
        frames = fitted_frames(images, self._shape, batch=True)
        features = np.empty((len(frames), lib.bf_feature_count(self.handle)), np.float32)
        self._predict(frames, features)
        return features

    def _predict(self, frames: Images, features: Floats | None) -> Floats:
        with self.lock:
            logits = np.empty((len(frames), self.classes), np.float32)
            for part in self._parts(frames):
                arrays = _pointer("uint8_t[]", frames, part), len(frames[part]), floats(logits[part])
                if lib.bf_host_predict(self.handle, *arrays, _pointer("float[]", features, part)):
                    raise take_failure()
        return logits

    def _parts(self, frames: Images) -> list[slice]:
        """Python notices Ctrl-C only between calls, so a long batch takes several."""
        size = 1 + _BYTES_A_CALL // math.prod(self.input_shape)
        return [slice(start, start + size) for start in range(0, len(frames), size)]

    def teach(self, image: ArrayLike, label: str | None) -> None:
        """A lesson: the frame shows this class, known or new, or with None nothing. The frame is not kept."""
        frame = ffi.from_buffer(_BYTES, fitted_frames(image, self._shape, batch=False))
        with self.lock:
            status = lib.bf_teach(self.handle, frame, self._c_label(label))
            self._renew_classes()
        if status == lib.BF_ENGINE_FAILED:
            raise take_failure()
        if status == lib.BF_LESSONS_FULL:
            raise BitfleetError(
                f"this runtime has room for {self.memory.lesson_capacity} lessons, and is full. Forget some, "
                "or move them into the model with `bitfleet teach --states`, or open it with more `lessons`"
            )
        check(status, "this lesson")

    def undo_lesson(self) -> None:
        """Take back the last lesson, exactly."""
        with self.lock:
            if lib.bf_undo_lesson(self.handle):
                raise BitfleetError("this runtime has no lesson to take back")
            self._renew_classes()

    def forget(self, label: str | None) -> None:
        """Take back all lessons with this label. A class that they added goes too, and later ones move up."""
        with self.lock:
            if lib.bf_forget(self.handle, self._c_label(label)):
                raise BitfleetError(
                    f"this runtime has no lesson of {'nothing' if label is None else quoted(label)}"
                )
            self._renew_classes()

    @property
    def lessons(self) -> tuple[str | None, ...]:
        """Each lesson's label, the oldest first. There is room for `memory.lesson_capacity`."""
        with self.lock:
            classes = (lib.bf_lesson_class(self.handle, at) for at in range(lib.bf_lesson_count(self.handle)))
            return tuple(None if index == lib.BF_NOTHING else self.labels[index] for index in classes)

    def _c_label(self, label: str | None) -> Any:
        return ffi.NULL if label is None else class_label(label, self.labels).encode()

    def _renew_classes(self, may_be_renamed: bool = False) -> None:
        if may_be_renamed or self.classes != lib.bf_class_count(self.handle):
            self.classes = lib.bf_class_count(self.handle)
            vars(self).pop("labels", None)

    def reset(self) -> None:
        """Forget everything learned, exactly, and every lesson too."""
        with self.lock:
            lib.bf_reset(self.handle)
            self._renew_classes()
            self._last_step = threading.local()

    def state_bytes(self) -> bytes:
        """What `save_state` writes."""
        with self.lock:
            state = bytearray(lib.bf_state_bytes(self.handle))
            check(lib.bf_save_state(self.handle, ffi.from_buffer(state), len(state)), "this runtime")
        return bytes(state)

    def save_state(self, path: StrPath) -> None:
        write_atomically(path, self.state_bytes())

    def load_state(self, source: StrPath | bytes) -> None:
        """Resume from a state of the same method, and of this model or one that differs in its head alone.

        One that is refused changes nothing.
        """
        saved, name = read_state(source), name_of(source, "state")
        with self.lock:
            status = lib.bf_load_state(self.handle, saved.content, len(saved.content))
            if status == lib.BF_OTHER_METHOD:
                raise BitfleetError(
                    f"cannot use {name}: it was saved by the method {saved.method}, not {self.method}"
                )
            if status == lib.BF_OTHER_MODEL and (count := SavedLessons.in_state(saved.content).number):
                raise BitfleetError(
                    f"cannot use {name}: it was saved for another model, and its lessons ({count}) would be "
                    "lost, as this one gives other features. Keep it with the old model, and teach this one "
                    "afresh"
                )
            check(status, name)
            self._renew_classes(may_be_renamed=True)
            self._last_step = threading.local()

    def spot_check(self, image: ArrayLike, label: str) -> bool:
        """Whether the answer is `label`, which reports count. Pick frames at random. Nothing is learned."""
        frame = ffi.from_buffer(_BYTES, fitted_frames(image, self._shape, batch=False))
        with self.lock:
            name, logits = class_label(label, self.labels), np.empty(self.classes, _FLOAT32)
            if name not in self.labels:
                raise unknown_name("class", name, self.labels)
            if lib.bf_spot_check(self.handle, frame, name.encode(), floats(logits)):
                raise take_failure()
            return self.labels[logits.argmax()] == name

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

    def adapted_model(self) -> AnyModel:
        """A model that predicts, with no method, what this runtime predicts for frames like its latest."""
        return self.with_own_lessons(self.untaught_model())

    def with_own_lessons(self, model: AnyModel) -> AnyModel:
        """`model`, which is this runtime's or adapted from it, with the lessons in its head."""
        saved = SavedLessons.in_state(self.state_bytes())
        return with_lessons(model, saved.decode(model.labels, feature_space_of(model).centre), self.model)

    def untaught_model(self) -> AnyModel:
        """What `adapted_model` would be if nothing had been taught."""
        model, keeps_conditions = self.model, self.settings.get("statistics", self.method) == "prior-norm"
        if isinstance(model, OrdinaryModel):
            return with_correcting_layers(model, self.rule_state()) if keeps_conditions else model
        norms = np.empty((4, lib.bf_norm_channels(self.handle)), np.float32)
        head_weights = np.empty(model.head_weights.shape, np.float32)
        with self.lock:
            lib.bf_read_adapted(self.handle, *map(floats, norms), floats(head_weights))
        if keeps_conditions:
            # The core has the statistics of whichever image it saw last.
            write_present_condition(model, self.rule_state(), norms[2:])
        return bake(model, norms, head_weights)

    def __reduce__(self) -> Any:
        raise TypeError("a Runtime cannot be copied or pickled; use Runtime.from_state(model, state_bytes())")


def _check_report(array: NDArray[Any] | None, dtype: np.dtype[Any], count: int) -> None:
    if array is not None and not (array.dtype == dtype and array.shape == (count,) and array.flags.carray):
        raise BitfleetError(f"a report on {count} frames needs np.empty({count}, {dtype})")


def _pointer(c_type: str, array: NDArray[Any] | None, part: slice) -> Any:
    return ffi.NULL if array is None else ffi.from_buffer(c_type, array[part])
