"""The device library: where its bitcode is, and its ABI as data."""

import ctypes
import functools
import json
import os
import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilewire import checking

_FOLDER = Path(__file__).resolve().parent / "lib"

# One bitcode file serves every target of an architecture.
_ARCHITECTURES = {
    "native": platform.machine(),
    "x86-64-v3": "x86_64",
    "x86-64-v4": "x86_64",
    "aarch64": "aarch64",
    "aarch64-sve": "aarch64",
    "riscv64": "riscv64",
    "sm_80": "nvptx64",
    "sm_90a": "nvptx64",
    "sm_100a": "nvptx64",
    "gfx942": "amdgcn",
}
_TRANSPORTS = ("auto", "p2p", "network")


@dataclass(frozen=True)
class DeviceFunction:
    """One symbol of the bitcode. A type is "pointer", "void" or a name such as "uint64"."""

    interface: str
    # `put`, `float_put_nbi`, `float_put_nbi_warp` and `nvshmemx_float_put_nbi_warp`.
    family: str
    operation: str
    name: str
    symbol: str
    scope: str
    # What the typed pointers point to.
    element: str | None
    parameters: Mapping[str, str]
    result: str
    # The result, if there is one, is always 0.
    is_void: bool
    # "none", "checks" (none, but it can fail), "memory" or "waits".
    effect: str
    # For a collective, "pe" (one call on each PE) or "grid" (one in each program).
    callers: str | None

    def may_write(self, operand: int) -> bool:
        """Whether it may write at an address that is passed in this position."""
        if self.effect != "memory" or self.family in ("ptr", "signal_fetch", "test"):
            return False
        return list(self.parameters)[operand] in ("dest", "address")


def _own_target() -> str:
    runtime = sys.modules.get("tilewire._runtime")
    gpu = runtime.gpu.describe() if runtime else None
    device = gpu[0] if gpu else os.environ.get("TILEWIRE_DEVICE", "").partition(":")[0]
    return {"cuda": "sm_90a", "hip": "gfx942"}.get(device, "native")


def find_bitcode(target: str | None = None, transport: str | None = None) -> str:
    """The path of the device library, for this PE's device or for a named target.

    By default it has the network only if this process's job needs it. In a checked job the
    default is the build that reports to the checker.
    """
    if checking.ENABLED and target is None and transport is None:
        return checking.BITCODE
    target = target or _own_target()
    transport = transport or os.environ.get("TILEWIRE_TRANSPORT") or "auto"
    for what, name, known in (
        ("target", target, _ARCHITECTURES),
        ("transport", transport, _TRANSPORTS),
    ):
        if name not in known:
            raise ValueError(f"unknown {what} {name!r}: choose from {', '.join(known)}")
    if transport == "auto":
        from tilewire import _runtime

        transport = "network" if _runtime.uses_network() else "p2p"
    path = _FOLDER / f"libtilewire_device.{_ARCHITECTURES[target]}.{transport}.bc"
    if not path.exists():
        raise FileNotFoundError(
            f"this build has no device library for target {target} and transport {transport}"
        )
    return str(path)


@functools.cache
def _table() -> dict[str, Any]:
    return json.loads((_FOLDER / "device_abi.json").read_text())


@functools.cache
def device_functions() -> Mapping[str, DeviceFunction]:
    """Every function of the device library, by its symbol."""
    return {entry["symbol"]: DeviceFunction(**entry) for entry in _table()["functions"]}


def functions_called(ir: str, by_name: bool = False) -> list[DeviceFunction]:
    """The library's functions that a text of Triton IR calls.

    `by_name` leaves out the calls that stand in for `tl.atomic_*` in a job with a network.
    """
    if by_name:
        ir = re.sub(r'libname = "tilewire\.tl\.atomic".*', "", ir)
    symbols = set(re.findall(r'symbol = "(\w+)"', ir))
    return [device_functions()[symbol] for symbol in symbols & device_functions().keys()]


def device_constants(prefix: str) -> dict[str, int]:
    """The constants of `<tilewire/device.h>` that start with `prefix`, without it."""
    return {
        name.removeprefix(prefix): value
        for name, value in _table()["constants"].items()
        if name.startswith(prefix)
    }


def comparison_codes() -> dict[str, int]:
    symbols = {"EQ": "==", "NE": "!=", "GT": ">", "GE": ">=", "LT": "<", "LE": "<="}
    return {symbols[name]: code for name, code in device_constants("TILEWIRE_CMP_").items()}


def signal_codes() -> dict[str, int]:
    return {name.lower(): code for name, code in device_constants("TILEWIRE_SIGNAL_").items()}


# The state blocks that `init_module` has filled.
_modules: list[Any] = []


def init_module(module: ctypes.CDLL | int) -> None:
    """Makes a shared library that holds the bitcode act for this PE, on whichever thread.

    Without this it acts for the calling thread's PE, as Triton kernels always do. On a GPU `module`
    is the driver's handle, and it acts for no PE until this is called.
    """
    from tilewire import _runtime

    if isinstance(module, int):
        if not _runtime.gpu.init_module(module):
            raise ValueError("init_module: the module does not hold the device library")
        return
    state = _runtime.state_block("init_module")
    block = (ctypes.c_char * len(state)).in_dll(module, "globalGpuStates")
    block.raw = state
    _modules.append(block)


def release_modules() -> None:
    """Empties the state blocks of this PE's modules, which must not outlive it."""
    from tilewire import _runtime

    state = _runtime.state_block("finalize")
    for block in _modules:
        if block.raw == state:
            block.raw = bytes(len(state))
    _modules[:] = [block for block in _modules if any(block.raw)]
