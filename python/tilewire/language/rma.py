"""Puts, gets and their ordering. A remote object is named by this PE's own pointer to it."""

from typing import Any

import triton.language as tl

from tilewire.integrations.triton.calls import (
    builtin,
    call,
    constant,
    describe,
    from_word,
    is_tile,
    maps_every_pe,
    pointee,
    to_type,
    to_word,
    width,
    word_type,
)


def byte_count(function: str, dest: Any, source: Any, count: Any, semantic: Any) -> tl.tensor:
    element = pointee(function, "dest", dest)
    pointee(function, "source", source, [element])
    number = semantic.to_tensor(constant(count))
    if not number.dtype.is_int():
        raise TypeError(f"{function}: `count` must be an integer, not {describe(count)}")
    return semantic.mul(semantic.cast(number, tl.int64), width(element), False)


def _copy(
    function: str, dest: Any, source: Any, count: Any, pe: Any, mask: Any, semantic: Any
) -> None:
    size = byte_count(function, dest, source, count, semantic)
    call(function, dest, source, size, pe, mask=mask, semantic=semantic, label=function)


@builtin
def remote_ptr(pointer: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    """A PE's copy of symmetric memory, to load from and store to. Null if that PE is not mapped."""
    element = pointee("remote_ptr", "pointer", pointer)
    if not maps_every_pe(_semantic):
        return call("remote_ptr", pointer, pe, semantic=_semantic)
    # Every PE is mapped, a whole number of pages away. Saying so keeps the pointer's alignment and
    # contiguity, which a call's result would lose. So the call is made only to report an error.
    offset, base, size = (
        call(*query, semantic=_semantic)
        for query in (("heap_offset", pe), ("heap_base",), ("heap_bytes",))
    )
    checked = base if is_tile(pointer) else _semantic.cast(pointer, tl.uint64)
    astray = _semantic.or_(
        _semantic.equal(offset, to_type(1, tl.int64, _semantic)),
        _semantic.greater_equal(_semantic.sub(checked, base, False), size),
    )
    call("remote_ptr", checked, pe, mask=astray, semantic=_semantic)
    shift = to_type(12, tl.int64, _semantic)
    pages = _semantic.ashr(*_semantic.broadcast_impl_value(offset, shift))
    return _semantic.add(pointer, _semantic.mul(pages, 4096 // width(element), False), False)


@builtin
def put(
    dest: Any, source: Any, count: Any, pe: Any, mask: Any = None, _semantic: Any = None
) -> None:
    """Copies `count` elements from `source` to `dest` on a PE. `source` is free on return.

    Given tensors, it makes one copy for each of their elements where `mask` holds: a row to each
    of a tensor of PEs, for instance.
    """
    _copy("put", dest, source, count, pe, mask, _semantic)


@builtin
def put_nbi(
    dest: Any, source: Any, count: Any, pe: Any, mask: Any = None, _semantic: Any = None
) -> None:
    """As `put`, but `source` must not change until `quiet`."""
    _copy("put_nbi", dest, source, count, pe, mask, _semantic)


@builtin
def get(
    dest: Any, source: Any, count: Any, pe: Any, mask: Any = None, _semantic: Any = None
) -> None:
    """Copies `count` elements from `source` on a PE to `dest`. It takes tensors as `put` does."""
    _copy("get", dest, source, count, pe, mask, _semantic)


@builtin
def get_nbi(
    dest: Any, source: Any, count: Any, pe: Any, mask: Any = None, _semantic: Any = None
) -> None:
    """As `get`, but `dest` is filled only by `quiet`."""
    _copy("get_nbi", dest, source, count, pe, mask, _semantic)


@builtin
def put_value(dest: Any, value: Any, pe: Any, mask: Any = None, _semantic: Any = None) -> None:
    """Stores a value on a PE. For a tile, `store` is quicker."""
    element = pointee("put_value", "dest", dest)
    word = to_word(value, element, _semantic)
    call(f"put_value_{word.dtype}", dest, word, pe, mask=mask, semantic=_semantic)


@builtin
def get_value(source: Any, pe: Any, mask: Any = None, _semantic: Any = None) -> tl.tensor:
    """Loads a value from a PE, or gives 0 where `mask` fails. For a tile, `load` is quicker."""
    element = pointee("get_value", "source", source)
    word = call(f"get_value_{word_type(element)}", source, pe, mask=mask, semantic=_semantic)
    return from_word(word, element, _semantic)


@builtin
def quiet(_semantic: Any = None) -> None:
    """Completes this PE's earlier puts, gets and atomics."""
    call("quiet", semantic=_semantic)


@builtin
def fence(_semantic: Any = None) -> None:
    """Orders the program's earlier writes to each PE before its later ones to the same PE."""
    call("fence", semantic=_semantic)
