"""Profiles as YAML: the bundled catalogue, and users' own files. A probe's output serves as one too."""

import functools
import os
from pathlib import Path

from bitfleet.config.yaml_input import match_choice, parse_yaml, read_yaml
from bitfleet.config.yaml_output import to_yaml
from bitfleet.device_profiles.budget import Budget
from bitfleet.device_profiles.probe_log import read_log_file
from bitfleet.device_profiles.profile import DeviceProfile
from bitfleet.device_profiles.profiler import profile_from_log
from bitfleet.errors import BitfleetError, not_one_of
from bitfleet.files import StrPath, write_atomically
from bitfleet.outputs import FileKind
from bitfleet.outputs.kinds import opening_bytes

CATALOGUE = Path(__file__).with_name("catalogue")


def catalogue_names() -> list[str]:
    return sorted(path.stem for path in CATALOGUE.glob("*.yaml"))


def load_profile(name_or_path: StrPath, folder: StrPath = ".") -> DeviceProfile:
    """A catalogue profile by name, or a file, whose path may be relative to `folder`."""
    if name := match_choice(name_or_path, catalogue_names()):
        return _catalogue_profile(name)
    typed = Path(os.path.expanduser(name_or_path))
    path = Path(folder, typed)
    if os.path.exists(path) or typed.suffix.lower() in (".yaml", ".yml", ".profile") or len(typed.parts) > 1:
        return _read(path)
    raise BitfleetError(f"{not_one_of(name_or_path, catalogue_names(), 'device')}, or a profile file")


def profile_text(profile: DeviceProfile) -> str:
    """The profile as YAML. Limits that are only the hardware's are left out, to follow it when edited."""
    own = {
        name: limit
        for name, limit in profile.budget.limits().items()
        if limit != getattr(profile, name, None)
    }
    return to_yaml(profile.model_copy(update={"budget": Budget.model_validate(own)}))


def checked_text(profile: DeviceProfile) -> str:
    """So that no file is ever replaced with one that cannot be read."""
    text = profile_text(profile)
    parse_yaml(text, DeviceProfile, "the new profile")
    return text


def save_profile(profile: DeviceProfile, path: StrPath) -> None:
    write_atomically(path, checked_text(profile))


def _is_as_measured(path: Path) -> bool:
    try:
        profile = _read(path)
    except BitfleetError:
        return False
    return profile.measurement is not None and path.read_bytes() == profile_text(profile).encode()


MEASURED_PROFILE = FileKind("a profile as bitfleet measured it", _is_as_measured)


@functools.cache
def _catalogue_profile(name: str) -> DeviceProfile:
    return _read(CATALOGUE / f"{name}.yaml")


def _read(path: Path) -> DeviceProfile:
    if os.access(path, os.R_OK) and path.is_file() and b"bitfleet-probe begin " in opening_bytes(path):
        return profile_from_log(read_log_file(path), path.stem[:100], "from a log").profile
    profile = read_yaml(path, DeviceProfile).value
    return profile if profile.name else profile.model_copy(update={"name": path.stem})
