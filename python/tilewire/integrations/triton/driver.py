"""The CPU as a Triton device, and the rule for when it is the active one."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from tilewire.integrations.triton import launcher, versions
from tilewire.integrations.triton.activation import register
from tilewire.integrations.triton.c_types import c_type

# Triton caches compiled kernels by the device's number, so this one differs from every GPU's.
_DEVICE = -1


class _Event:
    """Launches are synchronous, so an event is a reading of the clock."""

    def __init__(self, enable_timing: bool = True) -> None:
        self._time = 0.0

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "_Event") -> float:
        return (end._time - self._time) * 1e3


class _DeviceInterface:
    """The part of `torch.cuda` that `triton.testing` uses."""

    Event = _Event

    @staticmethod
    def synchronize(device: object = None) -> None:
        pass

    @staticmethod
    def current_device() -> int:
        return _DEVICE


class _Device:
    """What Triton calls a driver's `utils`."""

    @staticmethod
    def get_device_properties(device: object = None) -> dict[str, int]:
        from tilewire import _runtime

        return {
            "max_shared_mem": sys.maxsize,
            "max_num_regs": sys.maxsize,
            "multiprocessor_count": _runtime.num_threads(),
            "warpSize": 1,
        }

    @staticmethod
    def load_binary(
        name: str, code: bytes, shared: int, device: object
    ) -> tuple[int, int, int, int, int]:
        """Returns the module, the function, registers used and spilled, and the most threads."""
        kernel = launcher.LoadedKernel(name, code)
        return kernel, kernel, 0, 0, sys.maxsize

    @staticmethod
    def unload_module(module: object) -> None:
        """A kernel's code is unloaded when the last reference to it is dropped."""


def _may_be_present(backend: str) -> bool:
    # Asking AMD's driver imports PyTorch, which takes seconds.
    return backend != "amd" or any(map(os.path.exists, ("/dev/kfd", "/dev/dxg")))


class CPUDriver(DriverBase):
    launcher_cls = launcher.Launcher
    utils = _Device

    def __init__(self) -> None:
        versions.require_supported()
        from triton import knobs

        from tilewire.integrations.triton import adapters

        adapters.install()
        self._target = GPUTarget("cpu", knobs.runtime.override_arch or "native", 1)

    @classmethod
    def is_active(cls) -> bool:
        from triton.backends import backends

        if chosen := os.environ.get("TRITON_DEFAULT_BACKEND"):
            return chosen == "cpu"
        # A PE's kernels run where its heap is.
        runtime = sys.modules.get("tilewire._runtime")
        if runtime is not None and runtime.is_initialized():
            return runtime.gpu.describe() is None
        others = [backend for name, backend in backends.items() if _may_be_present(name)]
        return not any(other.driver is not cls and other.driver.is_active() for other in others)

    def get_current_target(self) -> GPUTarget:
        return self._target

    def get_current_device(self) -> int:
        return _DEVICE

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_interface(self) -> type[_DeviceInterface]:
        return _DeviceInterface

    def map_python_to_cpp_type(self, ty: str) -> str:
        return c_type(ty)

    def get_benchmarker(self) -> Callable[..., Any]:
        from triton.testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        """One thread cannot empty the other cores' caches, so kernels are timed warm."""


register(CPUDriver)
