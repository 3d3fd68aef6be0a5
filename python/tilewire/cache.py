"""Where compiled code is kept between runs, and how much of it."""

import contextlib
import os
import re
import shutil
import time
from pathlib import Path

_DEFAULT_BYTES = 1 << 30
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
# A file takes a whole number of blocks on disk.
_BLOCK = 4096
# Another process may have found an entry this recently, and not yet have read it.
_IN_USE_SECONDS = 60
# The folder may be one that the user keeps other things in, so only these are ever removed.
_ENTRIES = {"kernels": "[A-Z2-7]" * 52, "mori": "*/" + "[0-9a-f]" * 16}


def cache_directory() -> Path:
    """TILEWIRE_CACHE_DIR, or else TRITON_CACHE_DIR, or else the user's cache folder."""
    if chosen := os.environ.get("TILEWIRE_CACHE_DIR") or os.environ.get("TRITON_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tilewire"


def _limit() -> int:
    if not (text := os.environ.get("TILEWIRE_CACHE_SIZE")):
        return _DEFAULT_BYTES
    if not (match := re.fullmatch(r"([0-9]+)([KMG]?)", text.upper())):
        raise ValueError(f"TILEWIRE_CACHE_SIZE is `{text}`, but must be a size such as 500M or 2G")
    return int(match[1]) * _UNITS[match[2]]


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def mark_used(entry: Path) -> None:
    """Makes an entry, which is a folder, the last one to be removed."""
    with contextlib.suppress(OSError):
        os.utime(entry)


def record_write(part: str, size: int) -> None:
    """Counts a new file of a part of the cache, and makes room in that part when it is due.

    Measuring the folder takes as long as it is large. So all processes share a tally, of one byte
    for each block written, and it is measured only when that reaches an eighth of the limit.
    """
    folder, limit = cache_directory() / part, _blocks(_limit())
    with contextlib.suppress(OSError), open(folder / "written", "ab", buffering=0) as tally:
        is_new = tally.tell() == 0
        tally.write(bytes(_blocks(size) + 1))
        if is_new or tally.tell() > limit // 8:
            tally.truncate(1)
            _remove_oldest(folder, _ENTRIES[part], limit - limit // 8)


def _remove_oldest(folder: Path, pattern: str, blocks: int) -> None:
    entries = []
    for entry in folder.glob(pattern):
        # Another process may be removing it.
        with contextlib.suppress(OSError):
            size = sum(_blocks(path.stat().st_size) for path in (entry, *entry.iterdir()))
            entries.append((entry.stat().st_mtime, size, entry))
    for _, size, entry in sorted(entries, reverse=True):
        blocks -= size
        with contextlib.suppress(OSError):
            if blocks < 0 and time.time() - entry.stat().st_mtime > _IN_USE_SECONDS:
                shutil.rmtree(entry)
