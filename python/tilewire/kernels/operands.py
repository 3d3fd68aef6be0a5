"""NumPy arrays and PyTorch tensors, seen alike."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewire import memory

TRITON_TYPES = {
    "bfloat16": "bf16",
    "bool": "u8",
    "float8_e4m3fn": "fp8e4nv",
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


def type_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def describe(tensor: Any) -> str:
    return f"{type_name(tensor.dtype)}{list(tensor.shape)}"


def _has_memory(tensor: Any) -> bool:
    try:
        return tensor.untyped_storage().data_ptr() != 0
    except RuntimeError:
        return False


def check_operand(name: str, tensor: Any, device: str) -> None:
    """`device` is "cpu" or such as "cuda:0"."""
    if not memory.is_array(tensor):
        raise TypeError(f"`{name}` must be a tensor or an array, not {type(tensor).__name__}")
    if isinstance(tensor, np.ndarray):
        if tensor.dtype.hasobject:
            raise TypeError(f"`{name}` holds Python objects, which cannot go to another PE")
    elif tensor.layout is not sys.modules["torch"].strided:
        raise TypeError(f"`{name}` must be dense, and is {tensor.layout}")
    elif tensor.is_nested or tensor.is_quantized:
        raise TypeError(f"`{name}` must be dense, and is nested or quantised")
    place = "cpu" if isinstance(tensor, np.ndarray) else str(tensor.device)
    if place != device:
        raise ValueError(f"`{name}` is on {place}, but this PE's kernels run on {device}")
    if not isinstance(tensor, np.ndarray) and tensor.numel() and not _has_memory(tensor):
        raise TypeError(f"`{name}` has no memory of its own: it wraps other tensors, or is freed")


def is_plain(tensor: Any) -> bool:
    """Whether a kernel can read the elements, in order, from the tensor's address."""
    if isinstance(tensor, np.ndarray):
        return tensor.flags.c_contiguous and tensor.flags.aligned
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def empty(like: Any, shape: Sequence[int]) -> Any:
    if isinstance(like, np.ndarray):
        return np.empty(shape, like.dtype)
    return sys.modules["torch"].empty(shape, dtype=like.dtype, device=like.device)


def assign(dest: Any, source: Any) -> Any:
    if isinstance(dest, np.ndarray):
        dest[...] = source
    else:
        dest.detach().copy_(source.detach())
    return dest


def clone(tensor: Any) -> Any:
    return assign(empty(tensor, tensor.shape), tensor)


def plain(tensor: Any) -> Any:
    return tensor if is_plain(tensor) else clone(tensor)


def split_shape(tensor: Any, parts: int) -> tuple[int, ...]:
    """The shape of one of equal parts of the first dimension."""
    if not tensor.shape or tensor.shape[0] % parts:
        raise ValueError(f"{parts} PEs cannot share the first dimension of {describe(tensor)}")
    return (tensor.shape[0] // parts, *tensor.shape[1:])


def may_overlap(one: Any, other: Any) -> bool:
    (start, end), (other_start, other_end) = memory.extent_of(one), memory.extent_of(other)
    return one.nbytes > 0 and other.nbytes > 0 and start < other_end and other_start < end
