"""The interface that all methods share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitfleet.adaptation import settings as base
from bitfleet.adaptation.first_release import add_frozen_norms
from bitfleet.adaptation.images import Images, as_batch
from bitfleet.adaptation.moments import Calibration, is_recognised
from bitfleet.adaptation.network import Network, plain_torch
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.state_file import Identity, State, decode_state, encode_state
from bitfleet.adaptation.statistics import Statistics
from bitfleet.adaptation.trial import examine, trial_frame
from bitfleet.errors import BitfleetError
from bitfleet.files import write_atomically


@dataclass(frozen=True)
class Memory:
    """Bytes of tensors held. Activations are the largest seen so far; torch's own use is left out."""

    items: dict[str, int]

    @property
    def total_bytes(self) -> int:
        return sum(self.items.values())


class Method:
    """Predicts each frame, then learns from it.

    A subclass defines `_step`, and keeps all that changes in `self.state`, which `_start` fills.
    Resetting, saving, loading and the memory account then need no more code.
    """

    name: ClassVar[str]
    Settings: ClassVar[type[base.Settings]] = base.Settings

    def __init__(self, network: Network, settings: Any, source: SourceData) -> None:
        self.network = network
        self.settings = settings
        self.state: State = {}
        self._tried_shapes: set[tuple[int, ...]] = set()
        self.statistics = Statistics(network, self.state, None, source)
        self._source = source
        self._latest: tuple[Tensor, Tensor] | None = None  # a frame and its logits
        with plain_torch(network.device):
            if source.shape:
                examine(network, trial_frame(source.shape, network.device))
            self._prepare(source)
            self._own_statistics = self.statistics
            self.reset()
            if source.shape:
                self._try(source.shape)

    def step(self, images: Images) -> Tensor:
        """Logits for one frame or several in order, each predicted before it is learned from.

        Takes a tensor [N, C, H, W] in 0..1 or a uint8 array [N, H, W, C]; N may be left out.
        """
        return self._apply(self._steps, images)

    def run(self, images: Images, recognised: NDArray[np.bool_] | None = None) -> NDArray[np.float32]:
        """`step`, returning an array as `Runtime.run` does. Fills `recognised`, one value a frame."""

        def judged_steps(batch: Tensor) -> Tensor:
            assert recognised is not None
            if recognised.shape != (len(batch),):
                raise BitfleetError(f"recognised must have one place for each of the {len(batch)} frames")
            self._calibration()
            rows = []
            for index, frame in enumerate(batch.split(1)):
                rows.append(self._steps(frame))
                recognised[index] = self.recognised
            return torch.cat(rows)

        return self._apply(self._steps if recognised is None else judged_steps, images).cpu().numpy()

    @property
    def recognised(self) -> bool:
        """Whether the latest frame showed an object of a known class, and not an empty scene."""
        if self._latest is None:
            return False
        if self.statistics.verdict is not None:
            return self.statistics.verdict.recognised
        frame, logits = self._latest
        with plain_torch(self.network.device):
            return is_recognised(self.network, self._calibration(), frame, logits)

    def predict(self, images: Images) -> Tensor:
        """Logits from the state as it is, without adapting."""
        return self._apply(self._predict, images)

    def reset(self) -> None:
        self._restart(self._own_statistics)

    def state_bytes(self) -> bytes:
        return encode_state(self.state, self._identity())

    def save_state(self, path: str | Path) -> None:
        write_atomically(path, self.state_bytes())

    def load_state(self, saved: str | Path | bytes) -> None:
        name = "the state" if isinstance(saved, bytes) else str(saved)
        content = saved if isinstance(saved, bytes) else Path(saved).read_bytes()
        with plain_torch(self.network.device):
            loaded = decode_state(content, name, self._identity())
            present, statistics = {key: held.clone() for key, held in self.state.items()}, self.statistics
            self._restart(self._statistics_for(loaded))
            try:
                add_frozen_norms(loaded, self.state, self.network)
                self.statistics.migrate(loaded)
                loaded.setdefault("learned_frames", loaded.pop("lessons", loaded["frames"]))  # as released
                self._fill(loaded, name)
            except BitfleetError:
                self._restart(statistics)
                self._fill(present, name)
                raise

    @property
    def memory(self) -> Memory:
        module = self.network.module
        items = {
            "weights": sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers())),
            "activations": self.network.peak_activation_bytes,
            "statistics": self.statistics.constant_bytes(),
            **self._working_bytes(),
        }
        for key, tensor in self.state.items():
            item = key.partition(".")[0]
            if "." in key and key not in _COUNTED_AS_WEIGHTS:
                items[item] = items.get(item, 0) + tensor.nbytes
        return Memory(items)

    @property
    def frames(self) -> int:
        """How many frames have been stepped since the last reset, the present one included."""
        return int(self.state["frames"])

    @property
    def learned_frames(self) -> int:
        """How many of those frames it has learned from. Windows and periods count these."""
        return int(self.state["learned_frames"])

    def _learns_from(self, frame: Tensor, logits: Tensor) -> bool:
        """Update the statistics from the frame just observed. An empty scene has nothing more to teach."""
        self.statistics.update(frame, logits)
        self.state["learned_frames"] += self.statistics.saw_something
        return self.statistics.saw_something

    def _prepare(self, source: SourceData) -> None:
        """Build what never changes."""

    def _check_learning(self, frame: Tensor) -> None:
        """Raise if the method could change nothing in this model."""

    def _start(self) -> None:
        """Fill `self.state`. A key's first word is its item in the memory account."""

    def _step(self, frame: Tensor) -> Tensor:
        """Logits [1, classes] for a frame [1, C, H, W]. Runs with gradients off."""
        raise NotImplementedError

    def _predict(self, images: Tensor) -> Tensor:
        return self.network(images).logits

    def _working_bytes(self) -> dict[str, int]:
        """Memory that is needed but is not state."""
        return {}

    def _statistics_for(self, saved: State) -> Statistics:
        return self._own_statistics

    def _restart(self, statistics: Statistics) -> None:
        self.statistics, self._latest = statistics, None
        with plain_torch(self.network.device):
            self.state.clear()
            self.state["frames"] = torch.tensor(0)
            self.state["learned_frames"] = torch.tensor(0)
            self.state["frame_shape"] = torch.zeros(3, dtype=torch.int64)
            self.state["statistics.mean"] = self.network.mean.copy_(self.network.source_mean)
            self.state["statistics.variance"] = self.network.variance.copy_(self.network.source_variance)
            statistics.start()
            self._start()

    def _fill(self, saved: State, name: str) -> None:
        # What starts empty is a buffer, and may have any size.
        fixed = (key for key, held in self.state.items() if held.numel())
        if saved.keys() != self.state.keys() or any(
            saved[key].shape != self.state[key].shape for key in fixed
        ):
            raise BitfleetError(f"{name} was saved with other source data, or other layers to adapt")
        for key, value in saved.items():
            held = self.state[key]
            if held.numel():
                held.copy_(value)  # in place, because the network's layers hold views of some
            else:
                self.state[key] = value.to(held.device, copy=True)
        self.statistics.resume()

    def _calibration(self) -> Calibration:
        """A method that does not stand on prior-norm needs it only for `recognised`."""
        if not self._source.can_calibrate:
            raise BitfleetError("recognised needs source= images, and a model with BatchNorm on feature maps")
        if not self._source.is_calibrated:
            learned, latest = self.state_bytes(), self._latest
            self.reset()
            try:
                self._source.calibration()
            finally:
                self.load_state(learned)
                self._latest = latest
        return self._source.calibration()

    def _empty_buffer(self, dtype: torch.dtype = torch.uint8) -> Tensor:
        return torch.empty(0, dtype=dtype, device=self.network.device)

    def _apply(self, function: Callable[[Tensor], Tensor], images: Images) -> Tensor:
        with plain_torch(self.network.device):
            batch = as_batch(images, self.network.device).clone()
            self._try(tuple(batch.shape[1:]))
            logits = function(batch)
        return logits[0] if images.ndim == 3 else logits

    def _try(self, shape: tuple[int, ...]) -> None:
        """Refuse a model that cannot adapt, or a shape that it cannot take, before any state is touched."""
        if shape in self._tried_shapes:
            return
        frame = trial_frame(shape, self.network.device)
        if self._tried_shapes:
            self.network(frame)
        else:
            if not self.network.examined:
                examine(self.network, frame)
            self._check_learning(frame)
        self._tried_shapes.add(shape)

    def _steps(self, images: Tensor) -> Tensor:
        shape, known = list(images.shape[1:]), self.state["frame_shape"].tolist()
        if shape != known:
            if any(len(held) for key, held in self.state.items() if key.startswith("buffers.")):
                raise BitfleetError(
                    f"{self.name} holds frames of shape {known} and cannot add one of {shape}; "
                    "resize the frames, or reset()"
                )
            self.state["frame_shape"] = torch.tensor(shape)
        rows = []
        for frame in images.split(1):
            self.state["frames"] += 1
            rows.append(self._step(frame).detach())
            self._latest = frame, rows[-1]
        return torch.cat(rows)

    def _identity(self) -> Identity:
        return Identity(f"{self.network.checksum:08x}", self.name, self.settings)


_COUNTED_AS_WEIGHTS = ("statistics.mean", "statistics.variance")
