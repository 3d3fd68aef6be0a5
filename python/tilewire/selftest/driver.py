"""How the suite calls a function of the device library, and reaches memory that it can use.

The checks know only this interface, so another platform needs only another driver. They never look
at a peer's memory directly, so another transport needs nothing.
"""

import os
from typing import Any

import numpy as np

import tilewire
from tilewire import _runtime
from tilewire.device_library import DeviceFunction, device_functions
from tilewire.memory import address_of

BUFFER_BYTES = 1 << 15


class Buffer:
    """Bytes that are a NumPy array, or on a GPU a tensor."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.address = address_of(array)

    def write(self, values: np.ndarray) -> None:
        data = np.ravel(values).view(np.uint8)
        is_array = isinstance(self.array, np.ndarray)
        self.array[: data.size] = data if is_array else self.array.new_tensor(data)

    def read(self, dtype: Any, count: int) -> np.ndarray:
        data = self.array[: count * np.dtype(dtype).itemsize]
        return (data.copy() if isinstance(data, np.ndarray) else data.cpu().numpy()).view(dtype)


def zeros(count: int, dtype: str, symmetric: bool) -> Any:
    """An array on this PE's device."""
    if tilewire.current_gpu() is None:
        return (tilewire.zeros if symmetric else np.zeros)(count, np.dtype(dtype))
    import torch

    kind = getattr(torch, dtype)
    return (
        tilewire.zeros(count, kind) if symmetric else torch.zeros(count, dtype=kind, device="cuda")
    )


class Driver:
    """Acts for the calling thread's PE. Making one is collective."""

    def __init__(self) -> None:
        self.me, self.count = tilewire.my_pe(), tilewire.n_pes()
        self.remote, self.signals, self.local = (
            Buffer(zeros(BUFFER_BYTES, "uint8", symmetric)) for symmetric in (True, True, False)
        )

    @property
    def left(self) -> int:
        return (self.me - 1) % self.count

    @property
    def right(self) -> int:
        return (self.me + 1) % self.count

    def invoke(self, function: DeviceFunction, arguments: list[Any]) -> Any:
        raise NotImplementedError

    def call(self, function: DeviceFunction | str, /, **arguments: Any) -> Any:
        """Calls with arguments by name. One that the function lacks is dropped."""
        if isinstance(function, str):
            function = device_functions()[function]
        arguments = {"qp": 0, "active": 1, "my_pe": self.me, **arguments}
        result = self.invoke(function, [arguments[name] for name in function.parameters])
        if function.is_void:
            assert not result
        return result

    def publish(self, buffer: Buffer, values: np.ndarray) -> None:
        buffer.write(values)
        self.barrier()

    def complete(self) -> None:
        self.call("tilewire_dma_quiet")
        self.barrier()

    # The rest is the host's side of the job, against which the checks hold the kernels' side.

    def barrier(self) -> None:
        tilewire.barrier_all()

    def split_team(self, start: int, stride: int, size: int) -> int:
        return tilewire.team_split_strided(tilewire.TEAM_WORLD, start, stride, size)

    def destroy_team(self, team: int) -> None:
        tilewire.team_destroy(team)

    @staticmethod
    def is_mapped(pe: int) -> bool:
        return tilewire.team_translate_pe(tilewire.TEAM_WORLD, pe, tilewire.TEAM_SHARED) >= 0

    def is_carried(self, pe: int) -> bool:
        """Whether the network carries the traffic to a PE even if that is mapped."""
        is_disabled = os.environ.get("MORI_DISABLE_P2P", "").upper() == "ON"
        return is_disabled and pe != self.me and _runtime.uses_network()

    def network_owns_atomics(self) -> bool:
        """Only RxM has the target's processor carry them out, and only in the host's memory."""
        carrier = _runtime.network_in_use()
        is_trusted = os.environ.get("TILEWIRE_NETWORK_PATH") != "cautious"
        return bool(carrier) and not (
            "ofi_rxm" in carrier and is_trusted and tilewire.current_gpu() is None
        )
