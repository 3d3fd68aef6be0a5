"""The disk cache of compiled kernels. A damaged entry is a miss, and a failed write is no error."""

import functools
import hashlib
import json
import os
import tempfile
import uuid
from pathlib import Path

from triton.runtime.cache import CacheManager

from tilewire.cache import cache_directory, mark_used, record_write


@functools.cache
def _temporary_folder(process: int) -> tempfile.TemporaryDirectory[str]:
    """Triton reads each stage back from a file, even where the cache cannot be written."""
    return tempfile.TemporaryDirectory(prefix="tilewire-", ignore_cleanup_errors=True)


def _write_atomically(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(contents)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class KernelCache(CacheManager):
    """One entry: a folder of files, and an index of their digests that is written last."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._folder = cache_directory() / "kernels" / key
        mark_used(self._folder)

    def get_file(self, filename: str) -> str | None:
        """The autotuner keeps its results in single files, as JSON."""
        path = self._folder / filename
        try:
            json.loads(path.read_bytes())
        except (OSError, ValueError):
            return None
        return str(path)

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        contents = data if isinstance(data, bytes) else str(data).encode()
        path = self._folder / filename
        try:
            _write_atomically(path, contents)
            record_write("kernels", len(contents))
        except OSError:
            path = Path(_temporary_folder(os.getpid()).name, self._key, filename)
            _write_atomically(path, contents)
        return str(path)

    def get_group(self, filename: str) -> dict[str, str] | None:
        try:
            index = dict(json.loads((self._folder / f"{filename}.index").read_bytes()))
            intact = all(_digest(self._folder / name) == digest for name, digest in index.items())
        except (OSError, TypeError, ValueError):
            return None
        return {name: str(self._folder / name) for name in index} if intact else None

    def put_group(self, filename: str, group: dict[str, str]) -> None:
        index = {name: _digest(Path(path)) for name, path in group.items()}
        self.put(json.dumps(index), f"{filename}.index")
