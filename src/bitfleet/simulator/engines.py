"""A model adapting on this machine, with the time and memory that it would take on the device."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitfleet import families
from bitfleet.adaptation import adapt_subnet
from bitfleet.data import Chunk, Stream
from bitfleet.data.images import fit_images
from bitfleet.device_profiles import Budget, DeviceProfile, frame_latencies_ms
from bitfleet.method_reference import METHODS, UNADAPTED
from bitfleet.model.model_file import load_model
from bitfleet.runtime import WORK
from bitfleet.simulator.clock import NS_PER_MS, Integers

Images = NDArray[np.uint8]

REPORTED_NAME_BYTES = 56  # leaves room for any device's number


def is_torch_only(method: str) -> bool:
    return method in METHODS and METHODS[method].engines == ("torch",)


def costed_method(method: str) -> str:
    """No profile can time a method that only torch runs, so it is charged for predicting alone."""
    return UNADAPTED if is_torch_only(method) else method


def follows_ram_budget(method: str) -> bool:
    """Whether the RAM decides how many blocks the method trains."""
    return METHODS[costed_method(method)].cost.trains == "norms"


class Answers(NamedTuple):
    classes: Integers
    nanoseconds: Integers  # on a unit exactly as fast as the profile
    recognised: NDArray[np.bool_] | None  # None where the method does not say


class Engine:
    """The model's own runtime. Memory is its plan for the device's kernels, not this machine's."""

    def __init__(self, model: bytes, method: str, profile: DeviceProfile, budget: Budget) -> None:
        self.method = method
        self._source = families.open_runtime(model, UNADAPTED)
        self.input_shape, self.labels = self._source.input_shape, self._source.labels
        self._cost = families.estimate_cost(self._source.architecture, profile, costed_method(method), budget)
        self.worst_ns = int(_ns(self._cost.worst_latency_ms))
        self._model, self.adapter = model, self._open(model)

    def _open(self, model: bytes, lessons: int = 0) -> Any:
        # As many blocks as fit the device's RAM. This machine's kernels would need more for the same.
        blocks = self._cost.memory.trained_blocks
        settings: dict[str, Any] = {"trained_blocks": blocks} if follows_ram_budget(self.method) else {}
        return families.open_runtime(model, self.method, lessons=lessons, **settings)

    def look_at(self, frames: Stream) -> None:
        for chunk in self.fitted_chunks(frames):
            self.adapter.run(chunk.images)

    def teach(self, lessons: Stream) -> None:
        """Before its stream. It adapts to the frames first, as a camera would have."""
        self.adapter = self._open(self._model, lessons.frames)
        self.look_at(lessons)
        for chunk in self.fitted_chunks(lessons):
            for image, label in zip(chunk.images, chunk.labels, strict=True):
                self.adapter.teach(image, self.labels[label])

    def fitted_chunks(self, stream: Stream) -> Iterator[Chunk]:
        """The stream's frames have been cropped already, if the model's photos were."""
        for chunk in stream.chunks():
            yield replace(chunk, images=fit_images(chunk.images, self.input_shape, "whole"))

    def run(self, images: Images) -> Answers:
        work, recognised = np.empty(len(images), WORK), np.empty(len(images), bool)
        logits = self.adapter.run(images, work=work, recognised=recognised)
        return Answers(logits.argmax(1), _ns(frame_latencies_ms(self._cost.latency, work)), recognised)

    def predict_unadapted(self, images: Images) -> Integers:
        return self._source.predict(images).argmax(1)

    def reboot(self, keep_state: bool) -> None:
        saved = self.adapter.state_bytes() if keep_state else None
        self.adapter.reset()
        if saved:
            self.adapter.load_state(saved)

    def memory(self) -> dict[str, int]:
        """With what further lessons take, beyond those that the device's plan has room for."""
        planned, own = _itemised(self._cost.memory), self.adapter.memory.items["lessons"]
        more = max(own - planned["lessons_bytes"], 0)
        return planned | {key: planned[key] + more for key in ("total_bytes", "lessons_bytes")}

    def report(self, group: str, number: int) -> bytes:
        """What `save_report` writes. A long name is cut to fit."""
        short = group.encode()[:REPORTED_NAME_BYTES].decode(errors="ignore")
        return self.adapter.report_bytes(f"{short}-{number}")

    def teacher(self) -> bytes:
        from bitfleet.fleet.reflux import adapter_teacher

        return families.encode_model(adapter_teacher(self.adapter))


class TorchEngine(Engine):
    def _open(self, model: bytes, lessons: int = 0) -> Any:
        import torch

        torch.set_num_threads(1)  # sums in one order, on any worker
        return adapt_subnet(load_model(model), self.method, device="cpu")

    def run(self, images: Images) -> Answers:
        return Answers(self.adapter.run(images).argmax(1), np.full(len(images), self.worst_ns), None)

    def memory(self) -> dict[str, int]:
        return _itemised(self.adapter.memory)


def open_engine(model: bytes, method: str, profile: DeviceProfile, budget: Budget) -> Engine:
    return (TorchEngine if is_torch_only(method) else Engine)(model, method, profile, budget)


def _itemised(memory: Any) -> dict[str, int]:
    return {"total_bytes": memory.total_bytes} | {
        f"{name}_bytes": size for name, size in memory.items.items()
    }


def _ns(milliseconds: Any) -> Integers:
    # Rounded down, so that a frame that just meets its budget is not late by a nanosecond.
    return np.asarray(np.multiply(milliseconds, NS_PER_MS), np.int64)
