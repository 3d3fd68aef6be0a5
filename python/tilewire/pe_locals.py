"""What Python keeps for each PE, of which a process may hold several."""

import atexit
from typing import Any

from tilewire import _runtime

# Those of `tilewire.kernels`, by `_runtime.pe_key`.
workspaces: dict[int, Any] = {}
# The symmetric words that Mosaic GPU kernels have as their scoped semaphores, by the same key.
semaphores: dict[int, Any] = {}
# Calls that can be made again quickly. They name PEs and teams by numbers that may be reused.
repeats = _runtime.Repeats()
atexit.register(repeats.clear)


def raise_if_failed() -> None:
    """A collective on a GPU can report a failure only after its call has returned."""
    if workspace := workspaces.get(_runtime.pe_key()):
        workspace.raise_if_failed()


def forget_team(team: int) -> None:
    if workspace := workspaces.get(_runtime.pe_key()):
        workspace.forget(f"team {team}")


def release() -> None:
    if workspace := workspaces.get(_runtime.pe_key()):
        for group in list(workspace.users):
            group.shutdown()
    repeats.clear()
    workspaces.pop(_runtime.pe_key(), None)
    semaphores.pop(_runtime.pe_key(), None)
