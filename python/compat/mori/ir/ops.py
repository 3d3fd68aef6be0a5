"""MORI's description of its device functions, in which a pointer is a `uint64`."""

from typing import Any

from tilewire.device_library import DeviceFunction, device_constants, device_functions

SIGNAL_SET = device_constants("MORI_SIGNAL_")["SET"]
SIGNAL_ADD = device_constants("MORI_SIGNAL_")["ADD"]

FUNCTIONS = [
    function for function in device_functions().values() if function.symbol.startswith("mori_")
]


def _describe(function: DeviceFunction) -> dict[str, Any]:
    arguments = ["uint64" if kind == "pointer" else kind for kind in function.parameters.values()]
    entry = {"symbol": function.symbol, "args": arguments, "ret": function.result}
    # MORI gives this key to one function.
    return {**entry, "pure": True} if function.name == "n_pes" else entry


MORI_DEVICE_FUNCTIONS = {function.name: _describe(function) for function in FUNCTIONS}
