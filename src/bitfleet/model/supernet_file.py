"""The .bfs file: safetensors, with one JSON entry that describes and checksums it."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from bitfleet.data.images import check_fit
from bitfleet.data.training_record import without_paths
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath, write_atomically
from bitfleet.model.architecture import Stem
from bitfleet.model.space import SearchSpace, Stage
from bitfleet.model.supernet import Pretrained, Supernet, tensor_shapes

FORMAT_VERSION = 3  # 2 added a pretrained network; 3 has the fit, and any number of them
BUNDLED = Path(__file__).parent / "bundled"
_ENTRY = "bitfleet_supernet"


def bundled_supernets() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.bfs"))


def supernet_path(name_or_path: StrPath) -> Path:
    """The file of a bundled name, or the path itself."""
    if str(name_or_path).lower() in bundled_supernets():
        return BUNDLED / f"{str(name_or_path).lower()}.bfs"
    if not Path(name_or_path).is_file():
        raise BitfleetError(
            f"supernet {str(name_or_path)!r} is neither a file nor bundled ({', '.join(bundled_supernets())})"
        )
    return Path(name_or_path)


def _checksum(description: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def encode_supernet(supernet: Supernet) -> bytes:
    description: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "fit": supernet.fit,
        "space": asdict(supernet.space),
        "labels": supernet.labels,
        "metadata": without_paths(supernet.metadata),
        "pretrained": [],
    }
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in supernet.tensors.items()}
    for place, each in enumerate(supernet.pretrained):
        description["pretrained"].append({"name": each.name, "sizes": each.sizes, "slim": each.is_slim})
        tensors[_pretrained_tensor(place)] = np.frombuffer(each.onnx, np.uint8)
    entry = json.dumps(description | {"sha256": _checksum(description, tensors)})
    return safetensors.numpy.save(tensors, {_ENTRY: entry})


def save_supernet(supernet: Supernet, path: StrPath) -> None:
    write_atomically(path, encode_supernet(supernet))


def _read_space(fields: dict[str, Any]) -> SearchSpace:
    height, width, channels = fields["input_shape"]
    return SearchSpace(
        (height, width, channels),
        fields["classes"],
        tuple(Stem(*stem) for stem in fields["stems"]),
        tuple(
            Stage(tuple(widths), depth, tuple(kernels), tuple(groups))
            for widths, depth, kernels, groups in fields["stages"]
        ),
        fields["monotonic"],
    )


def _pretrained_tensor(place: int) -> str:
    return f"pretrained_onnx{place or ''}"


def _take_pretrained(description: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> tuple[Pretrained, ...]:
    listed = description.get("pretrained", [])
    return tuple(
        Pretrained(
            str(fields["name"]),
            tensors.pop(_pretrained_tensor(place)).tobytes(),
            tuple(map(int, fields["sizes"])),
            bool(fields.get("slim")),
        )
        for place, fields in enumerate([listed] if isinstance(listed, dict) else listed)
    )


def load_supernet(name_or_path: StrPath) -> Supernet:
    path = supernet_path(name_or_path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})[_ENTRY])
            if description["version"] > FORMAT_VERSION:
                raise BitfleetError(f"{path} was written by a newer bitfleet; upgrade to open it")
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        if description.pop("sha256") != _checksum(description, tensors):
            raise BitfleetError(f"{path} is damaged: its checksum does not match")
        space, pretrained = _read_space(description["space"]), _take_pretrained(description, tensors)
        if {name: tensor.shape for name, tensor in tensors.items()} != tensor_shapes(space):
            raise BitfleetError(f"{path} is damaged: its tensors do not match its search space")
        # The bundled supernets saw square images, which have no fit.
        fit = check_fit(str(description.get("fit", "whole" if path.parent == BUNDLED else "crop")))
        labels = tuple(description["labels"])
        return Supernet(space, labels, tensors, description["metadata"], pretrained, fit)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise BitfleetError(f"{path} is not a bitfleet supernet, or is damaged") from error
