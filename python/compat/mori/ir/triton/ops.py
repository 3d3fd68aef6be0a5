"""One Triton function for each entry of `MORI_DEVICE_FUNCTIONS`.

An address may be a pointer or a `uint64`. A call on scalars takes effect once for the program,
whichever scope it names.
"""

from typing import Any

import triton.language as tl

from mori.ir.ops import FUNCTIONS, SIGNAL_ADD, SIGNAL_SET
from tilewire.device_library import DeviceFunction
from tilewire.integrations.triton.calls import builtin, call, is_tile


def _wrap(function: DeviceFunction) -> Any:
    def wrapper(*arguments: Any, _semantic: Any = None) -> tl.tensor:
        if function.scope != "thread" and any(map(is_tile, arguments)):
            raise TypeError(f"{function.name} takes scalars, not tensors")
        return call(
            function.operation,
            *arguments,
            interface="mori",
            label=function.name,
            semantic=_semantic,
        )

    wrapper.__name__ = wrapper.__qualname__ = function.name
    return builtin(wrapper)


globals().update({function.name: _wrap(function) for function in FUNCTIONS})

__all__ = ["SIGNAL_ADD", "SIGNAL_SET"]
__all__ += [function.name for function in FUNCTIONS]
