"""A training run's state on disk: weights, optimiser and position, as safetensors."""

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import safetensors
import safetensors.torch
import torch

from bitfleet.errors import BitfleetError
from bitfleet.files import write_atomically

FORMAT_VERSION = 2


class Trainable(Protocol):
    def tensors(self) -> dict[str, torch.Tensor]:
        """The network's own, by name."""

    def state_of(self, tensor: torch.Tensor) -> dict[str, torch.Tensor]:
        """The optimiser's state for one of them, to read or to fill."""


@dataclass
class Position:
    steps: int = 0
    seconds: float = 0.0
    progress: float = 0.0  # of the learning-rate schedule, 0..1


def _checksum(tensors: dict[str, torch.Tensor]) -> int:
    return zlib.crc32(b"".join(tensors[name].cpu().numpy().tobytes() for name in sorted(tensors)))


def _laid_out_like(tensor: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Fused optimisers walk a tensor and its state in memory order."""
    return torch.empty_like(tensor).copy_(value) if value.shape == tensor.shape else value.to(tensor.device)


def save_checkpoint(path: Path, trainable: Trainable, position: Position, run: dict[str, Any]) -> None:
    tensors = {}
    for name, tensor in trainable.tensors().items():
        tensors[name] = tensor.detach()
        tensors |= {f"{name}/{key}": value for key, value in trainable.state_of(tensor).items()}
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    entry = {"version": FORMAT_VERSION, "position": asdict(position), "run": run, "crc32": _checksum(tensors)}
    write_atomically(path, safetensors.torch.save(tensors, {"bitfleet_checkpoint": json.dumps(entry)}))


def load_checkpoint(path: Path, trainable: Trainable, run: dict[str, Any]) -> Position:
    """Restore the weights and optimiser, if the checkpoint is of this very run."""
    advice = "delete it to start again, or choose another --out"
    try:
        with safetensors.safe_open(path, "pt") as file:
            entry = json.loads((file.metadata() or {})["bitfleet_checkpoint"])
            stored = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        if entry["version"] != FORMAT_VERSION:
            raise BitfleetError(f"{path} was written by another release of bitfleet; {advice}")
        if entry["crc32"] != _checksum(stored):
            raise BitfleetError(f"{path} is damaged; {advice}")
        if changed := [key for key, value in run.items() if entry["run"].get(key) != value]:
            raise BitfleetError(f"{path} is from a run with different {', '.join(changed)}; {advice}")
        with torch.no_grad():
            for name, tensor in trainable.tensors().items():
                tensor.copy_(stored[name])
                state = trainable.state_of(tensor)
                state |= {
                    key.partition("/")[2]: _laid_out_like(tensor, value)
                    for key, value in stored.items()
                    if key.startswith(f"{name}/")
                }
        return Position(**entry["position"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise BitfleetError(f"{path} is damaged; {advice}") from error
