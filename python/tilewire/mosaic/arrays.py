"""Describes arrays and tensors to the runtime."""

from typing import Any

import numpy as np

from tilewire import _runtime, memory

# The names of NumPy, ml_dtypes and PyTorch, by MLIR's. Its integers have no sign.
DTYPES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
    "f8E8M0FNU": "float8_e8m0fnu",
    "f4E2M1FN": "float4_e2m1fn",
}
_ELEMENTS = {name: element for element, name in DTYPES.items()}
NARROW_BITS = {"i2": 2, "i4": 4, "f4E2M1FN": 4}


def element_named(dtype: str) -> str:
    return _ELEMENTS.get(dtype.removeprefix("u"), dtype)


class Argument:
    """NumPy gives even a narrow element a byte, so such an array is packed for the run."""

    def __init__(self, index: int, value: Any) -> None:
        if not memory.is_array(value):
            if not hasattr(value, "__array__"):
                raise TypeError(f"argument {index} must be an array, not {type(value).__name__}")
            value = np.asarray(value)
        is_numpy = isinstance(value, np.ndarray)
        if not is_numpy and value.device.type != "cpu":
            raise ValueError(f"argument {index} is on {value.device}, but the kernel is for a CPU")
        if not (value.flags.c_contiguous if is_numpy else value.is_contiguous()):
            raise ValueError(f"argument {index} must be contiguous, in row-major order")
        _runtime.require_memory(f"argument {index}", value)
        name = str(value.dtype).removeprefix("torch.")
        element = element_named(name)
        self._value = self.memory = value
        self._is_writable = not is_numpy or value.flags.writeable
        self._bits = NARROW_BITS.get(element, 0) if is_numpy else 0
        if self._bits:
            self.memory = np.packbits(self._bits_of(value), bitorder="little")
        address = memory.address_of(self.memory)
        self.description = (address, element, list(value.shape), self._is_writable)

    def _bits_of(self, array: np.ndarray) -> np.ndarray:
        flat = array.view(np.uint8).reshape(-1, 1)
        return np.unpackbits(flat, axis=1, count=self._bits, bitorder="little")

    def unpack(self) -> None:
        if self._bits and self._is_writable:
            count = self._value.size * self._bits
            bits = np.unpackbits(self.memory, count=count, bitorder="little")
            narrow = np.packbits(bits.reshape(-1, self._bits), axis=1, bitorder="little")
            self._value.view(np.uint8)[...] = narrow.reshape(self._value.shape)
