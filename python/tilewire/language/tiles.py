"""Masked tiles on another PE.

A tile on a mapped PE is Triton's own load or store at an offset, which keeps all that the compiler
knows about its pointers. Anything else goes element by element, which also finds what is wrong.
"""

from typing import Any

import triton
import triton.language as tl

from tilewire.integrations.triton.calls import builtin, call, maps_every_pe, pointee, width
from tilewire.language.rma import get_value, put_value

_UNMAPPED = tl.constexpr(1)


@builtin
def _query(name: tl.constexpr, *arguments: Any, _semantic: Any = None) -> tl.tensor:
    return call(name.value, *arguments, semantic=_semantic)


@builtin
def _element_bytes(function: tl.constexpr, pointer: Any, _semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(width(pointee(function.value, "pointer", pointer)))


@builtin
def _check_pe(pe: Any, mask: Any, _semantic: Any = None) -> None:
    call("remote_ptr", call("heap_base", semantic=_semantic), pe, mask=mask, semantic=_semantic)


@builtin
def _checks_addresses(_semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(not maps_every_pe(_semantic))


@triton.jit
def _locate_on_gpu(function: tl.constexpr, pointer, pe, mask):  # type: ignore[no-untyped-def]
    """Every PE is mapped. To check the addresses too would take a reduction across warps."""
    size: tl.constexpr = _element_bytes(function, pointer)
    offset = _query("heap_offset", pe)
    astray = offset == _UNMAPPED
    if len(astray.shape) > 0:
        _check_pe(pe, astray if mask is None else astray & mask)
    elif astray:
        _check_pe(
            pe, True if mask is None else tl.max(tl.ravel(mask + tl.zeros([1], tl.int32))) != 0
        )
    return pointer + (offset >> 12) * (4096 // size)


@triton.jit
def _locate(function: tl.constexpr, pointer, pe, mask):  # type: ignore[no-untyped-def]
    """The pointers on the PE, and whether all that the mask leaves can be used directly."""
    size: tl.constexpr = _element_bytes(function, pointer)
    offset = _query("heap_offset", pe)
    astray = offset == _UNMAPPED
    position = pointer.to(tl.uint64) - _query("heap_base")
    astray = astray | (position >= _query("heap_bytes"))
    if mask is not None:
        astray = astray & mask
    if len(astray.shape) > 0:
        astray = tl.max(astray.to(tl.int32)) != 0
    # The offset is a whole number of pages, and this form lets the compiler see its alignment.
    return pointer + (offset >> 12) * (4096 // size), not astray


@triton.jit
def store(pointer, value, pe, mask=None):
    """`tl.store` to symmetric memory on a PE, or on a tensor of PEs that broadcasts with it."""
    if _checks_addresses():
        remote, is_direct = _locate("store", pointer, pe, mask)
        if is_direct:
            tl.store(remote, value, mask)
        else:
            put_value(pointer, value, pe, mask)
    else:
        tl.store(_locate_on_gpu("store", pointer, pe, mask), value, mask)


@triton.jit
def load(pointer, pe, mask=None, other=None):
    """`tl.load` from symmetric memory on a PE, or on a tensor of PEs that broadcasts with it."""
    if _checks_addresses():
        remote, is_direct = _locate("load", pointer, pe, mask)
        if is_direct:
            value = tl.load(remote, mask, other)
        else:
            value = get_value(pointer, pe, mask)
            if other is not None:
                value = tl.where(mask, value, tl.cast(other, value.dtype))
    else:
        value = tl.load(_locate_on_gpu("load", pointer, pe, mask), mask, other)
    return value
