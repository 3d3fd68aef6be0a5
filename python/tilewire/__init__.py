"""Tile kernels that compute and communicate. The names here are the host's side of a job.

Triton imports this package in the middle of its own import, for every user, so each name loads its
module only when it is first used.
"""

import importlib
import sys
from typing import Any

from tilewire import ascend_extension

sys.meta_path.append(ascend_extension)

_NAMES = {
    "device_library": ["device_functions", "find_bitcode", "init_module"],
    "gpu.attachment": ["current_gpu", "synchronize"],
    "gpu.streams": [
        "barrier_on_stream",
        "get_on_stream",
        "put_on_stream",
        "signal_on_stream",
        "wait_on_stream",
    ],
    "integrations.triton.autotuning": ["autotune"],
    "job": ["barrier_all", "finalize", "init", "is_initialized", "my_pe", "n_pes", "unique_id"],
    "memory": ["HeapFullError", "free", "is_symmetric", "peer_view", "zeros"],
    "teams": [
        "TEAM_INVALID",
        "TEAM_NODE",
        "TEAM_SHARED",
        "TEAM_WORLD",
        "barrier",
        "team_destroy",
        "team_my_pe",
        "team_n_pes",
        "team_split_strided",
        "team_translate_pe",
    ],
    "threads": ["run_in_threads"],
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name == "mosaic":
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
