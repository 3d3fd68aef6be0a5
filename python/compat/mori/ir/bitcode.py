"""The device library under MORI's file name."""

import functools
import hashlib
import os
import tempfile
from pathlib import Path

import tilewire
from tilewire.cache import cache_directory, mark_used, record_write


@functools.cache
def _cached(variant: Path, folder: Path) -> Path:
    contents = variant.read_bytes()
    digest = hashlib.sha256(contents).hexdigest()[:16]
    path = folder / "mori" / variant.stem / digest / "libmori_shmem_device.bc"
    mark_used(path.parent)
    if not path.exists() or path.read_bytes() != contents:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Every PE may be here at once, and none must see half a file.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(contents)
        os.replace(partial.name, path)
        record_write("mori", len(contents))
    return path


def find_bitcode() -> str:
    """The path of `libmori_shmem_device.bc` for this machine's device and transport."""
    variant = Path(tilewire.find_bitcode())
    path = _cached(variant, cache_directory())
    if not path.exists():
        _cached.cache_clear()
        path = _cached(variant, cache_directory())
    return str(path)


get_bitcode_path = find_bitcode
