"""Lets the blocking collectives of torch.distributed order the hosts that call them."""

import functools
import inspect
import sys
from typing import Any

from tilewire import _runtime

# No rank leaves one of these before every rank of its group has entered it.
_SYNCHRONISING = [
    *("all_gather", "all_gather_into_tensor", "all_gather_object", "all_reduce", "all_to_all"),
    *("all_to_all_single", "barrier", "reduce_scatter", "reduce_scatter_tensor"),
]


def _observed(collective: Any) -> Any:
    @functools.wraps(collective)
    def call(*arguments: Any, **options: Any) -> Any:
        _runtime.check.enter_collective()
        try:
            return collective(*arguments, **options)
        finally:
            _runtime.check.leave_collective()

    call.orders_hosts = True  # type: ignore[attr-defined]
    return call


def observe() -> None:
    """Does nothing unless the program has imported torch.distributed."""
    distributed = sys.modules.get("torch.distributed")
    for name in _SYNCHRONISING:
        collective = getattr(distributed, name, None)
        if inspect.isfunction(collective) and not hasattr(collective, "orders_hosts"):
            setattr(distributed, name, _observed(collective))
