"""A fleet file with everything that it names loaded and checked."""

import hashlib
import math
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bitfleet import __version__, families
from bitfleet.config.yaml_input import Document, KeyPath, match_choice, read_yaml
from bitfleet.data import (
    DATASET_NAMES,
    GENERATOR_VERSION,
    UNLABELLED,
    Dataset,
    Shape,
    own_data,
)
from bitfleet.data.dataset import some_of
from bitfleet.device_profiles import DeviceProfile, load_profile
from bitfleet.errors import BitfleetError
from bitfleet.files import StrPath
from bitfleet.model import Supernet, bundled_supernets, load_supernet, supernet_path
from bitfleet.simulator.engines import is_torch_only
from bitfleet.simulator.fleet_file import FleetFile
from bitfleet.simulator.group import Group, digest
from bitfleet.simulator.sources import Sources, blaming, resolve
from bitfleet.simulator.stream_settings import MAX_SECONDS
from bitfleet.simulator.workspace import Workspace

# A wheel has a copy of the repository's fleets/ beside this file.
_IN_WHEEL = Path(__file__).with_name("fleets")
BUNDLED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parent.parent.parent.parent / "fleets"
# A fingerprint covers what these keys lead to, not how they were spelt.
_NAMES_OF_INPUTS: Any = {"seed": True, "data": True, "supernet": True, "groups": {"__all__": {"profile"}}}


@dataclass(frozen=True, eq=False)
class Fleet:
    path: Path
    file: FleetFile
    supernet: Supernet
    supernet_path: Path
    supernet_digest: str
    groups: tuple[Group, ...]
    sources: Sources

    @property
    def workspace(self) -> Workspace:
        return self.sources.workspace

    @property
    def dataset(self) -> Dataset:
        """At the binary networks' input shape, as the workers hold it."""
        return self.workspace.datasets[self.supernet.space.input_shape]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def device_count(self) -> int:
        return sum(group.settings.count for group in self.groups)

    def fingerprint(self) -> str:
        """Changes with anything that changes the results, so that only the same run is resumed."""
        data, images = self.dataset, hashlib.sha256()
        recordings = (
            split for (*_, shape), split in self.workspace.recordings.items() if shape == data.shape
        )
        for split in filter(None, (data.train, data.held_out, data.test, *recordings)):
            images.update(np.ascontiguousarray(split.images).data)
            images.update(split.labels.tobytes())
        return digest(
            __version__,
            GENERATOR_VERSION,
            self.workspace.seed,
            self.file.model_dump(exclude=_NAMES_OF_INPUTS),
            [group.profile.model_dump() for group in self.groups],
            self.supernet_digest,
            images.hexdigest(),
        )


def fleet_path(name_or_path: StrPath) -> Path:
    """The file itself if there is one, or else the bundled example of that name."""
    path = Path(name_or_path).expanduser()
    bundled = sorted(example.stem for example in BUNDLED.glob("*.yaml"))
    if not path.is_file() and (name := match_choice(name_or_path, bundled)):
        return BUNDLED / f"{name}.yaml"
    if not path.exists():
        raise BitfleetError(
            f"fleet {str(name_or_path)!r} is neither a file nor bundled ({', '.join(bundled)})"
        )
    return path


def load_fleet(name_or_path: StrPath, *, seed: int | None = None, data: StrPath | None = None) -> Fleet:
    """`seed` and `data` take the place of the file's."""
    path = fleet_path(name_or_path)
    document = read_yaml(path, FleetFile)
    file, folder = document.value, path.parent
    seed = file.seed if seed is None else seed
    profiles = _profiles(document, folder)
    with blaming(document, ["supernet"]):
        supernet_file = supernet_path(resolve(file.supernet, bundled_supernets(), folder))
        supernet = load_supernet(supernet_file)
    shape = supernet.space.input_shape
    with blaming(document, ["data"]) if data is None else nullcontext():
        source = _data_source(file, supernet, supernet_file, folder) if data is None else data
        sources = Sources(
            document, folder, source, supernet.labels, supernet.fit, Workspace(seed, _largest_input(supernet))
        )
        sources.add_dataset(shape)
    groups = []
    for index, (settings, profile) in enumerate(zip(file.groups, profiles, strict=True)):
        sources.add_recordings(settings.name, shape)
        workspace, played = sources.workspace, settings.stream.folder
        labels = (
            workspace.recordings["folder", played, shape] if played else workspace.datasets[shape].test
        ).labels
        sizes = np.bincount(labels[labels != UNLABELLED], minlength=len(supernet.labels)).tolist()
        class_sizes = dict(zip(supernet.labels, sizes, strict=True))
        groups.append(Group(settings, profile, seed, class_sizes, len(labels) - sum(sizes)))
        _check(groups[-1], document, ["groups", index])
    supernet_digest = hashlib.sha256(supernet_file.read_bytes()).hexdigest()
    return Fleet(path, file, supernet, supernet_file, supernet_digest, tuple(groups), sources)


def _largest_input(supernet: Supernet) -> Shape:
    listed = (each.input_shape for family in families.FAMILIES for each in family.candidates(supernet))
    return max([supernet.space.input_shape, *listed], key=math.prod)


def _check(group: Group, document: Document[FleetFile], key: KeyPath) -> None:
    if group.frames / group.settings.stream.fps > MAX_SECONDS:
        raise document.error([*key, "stream", "fps"], "makes the stream last over 10 years")
    if group.settings.teach and (problem := group.cannot_be_taught(group.settings.teach)):
        raise document.error([*key, "teach"], problem)
    for name in ("accuracy", "recall"):
        if getattr(group.settings.budget, name) and not group.labelled_images:
            raise document.error([*key, "budget", name], "cannot be judged, as the recording has no labels")
    with blaming(document, [*key, "budget", "recall"]):
        if absent := [label for label in group.least_recall if not group.class_sizes[label]]:
            raise BitfleetError(f"cannot be judged, as none of the group's images shows {some_of(absent)}")


def _profiles(document: Document[FleetFile], folder: Path) -> list[DeviceProfile]:
    profiles = []
    for index, settings in enumerate(document.value.groups):
        if is_torch_only(settings.method) and not find_spec("torch"):
            problem = (
                f"{settings.method} runs only in torch. In bitfleet's folder, run: pip install '.[train]'"
            )
            raise document.error(["groups", index, "method"], problem)
        with blaming(document, ["groups", index, "profile"]):
            profiles.append(load_profile(settings.profile, folder))
    return profiles


def _data_source(file: FleetFile, supernet: Supernet, supernet_file: Path, folder: Path) -> StrPath:
    if file.data:
        return resolve(file.data, list(DATASET_NAMES), folder)
    trained_on = str(supernet.metadata.get("data", ""))
    if trained_on and (folder / trained_on).is_dir():
        return resolve(trained_on, list(DATASET_NAMES), folder)
    if not (source := own_data(supernet.metadata, supernet_file)):
        raise BitfleetError("add 'data:' with the folder of images that the supernet was trained on")
    return source
