"""Where compiled code is kept between runs."""

import os
from pathlib import Path


def cache_directory() -> Path:
    """TILEWIRE_CACHE_DIR, or else TRITON_CACHE_DIR, or else the user's cache folder."""
    if chosen := os.environ.get("TILEWIRE_CACHE_DIR") or os.environ.get("TRITON_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tilewire"
