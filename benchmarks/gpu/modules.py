"""Loads and launches kernels that were not written in Triton."""

import ctypes
from typing import Any

from cuda.bindings import driver as cuda


def checked(outcome: tuple[Any, ...]) -> Any:
    """The result of a driver call, if it has one."""
    if outcome[0] != cuda.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver returned {outcome[0].name}")
    return outcome[1] if len(outcome) > 1 else None


def load_module(image: bytes) -> Any:
    return checked(cuda.cuModuleLoadData(image))


def launch(
    function: Any, blocks: int, shape: tuple[int, int], stream: int, *arguments: Any
) -> None:
    """`shape` is a block's, and each argument is a ctypes value."""
    pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    address = ctypes.addressof(pointers)
    checked(cuda.cuLaunchKernel(function, blocks, 1, 1, *shape, 1, 0, stream, address, 0))
