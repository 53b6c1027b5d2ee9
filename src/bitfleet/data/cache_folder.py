"""Where downloads and decoded photos are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`BITFLEET_CACHE`, or the user's cache directory. Anything in it can be made again."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "bitfleet")
    return Path(os.environ.get("BITFLEET_CACHE") or default).expanduser()
