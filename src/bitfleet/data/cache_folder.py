"""Where downloads, decoded photos and the places of training folders are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`BITFLEET_CACHE`, or the user's cache directory."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "bitfleet")
    return Path(os.environ.get("BITFLEET_CACHE") or default).expanduser()
