"""A method's state as checksummed safetensors, tied to the model, method and settings."""

import hashlib
import json
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from bitfleet.errors import BitfleetError

State = dict[str, Tensor]

_MAGIC = b"bitfleet torch state 1\n"
_DIGEST_BYTES = 32
_IDENTITY = "identity"


def encode_state(state: State, identity: dict[str, str]) -> bytes:
    tensors = {key: value.cpu().contiguous().clone() for key, value in state.items()}
    tensors[_IDENTITY] = torch.tensor(list(json.dumps(identity).encode()), dtype=torch.uint8)
    payload = safetensors.torch.save(tensors)
    return _MAGIC + hashlib.sha256(payload).digest() + payload


def decode_state(saved: str | Path | bytes, identity: dict[str, str], like: State) -> State:
    name = "the state" if isinstance(saved, bytes) else str(saved)
    content = saved if isinstance(saved, bytes) else Path(saved).read_bytes()
    if not content.startswith(_MAGIC):
        raise BitfleetError(f"{name} is not the saved state of a torch method of this version")
    start = len(_MAGIC) + _DIGEST_BYTES
    if hashlib.sha256(content[start:]).digest() != content[len(_MAGIC) : start]:
        raise BitfleetError(f"{name} is damaged: its checksum does not match")
    state = safetensors.torch.load(content[start:])
    found = json.loads(bytes(state.pop(_IDENTITY).tolist()))
    for key, expected in identity.items():
        if found[key] != expected:
            raise BitfleetError(f"{name} was saved with {key} {found[key]}, not {expected}")
    if state.keys() != like.keys():
        raise BitfleetError(f"{name} was saved with other source data")
    return state
