"""Atomics on one symmetric scalar of a PE. Each returns the old value, acquires and releases."""

from typing import Any

import triton.language as tl

from tilewire.device_library import device_constants
from tilewire.integrations.triton.calls import builtin, call, from_word, pointee, to_type, to_word

INTEGERS = tuple(getattr(tl, f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u"))
_REALS = {tl.float16: "half", tl.bfloat16: "bfloat16", tl.float32: "float", tl.float64: "double"}
_NUMBERS = (*INTEGERS, *_REALS)

CODES = device_constants("TILEWIRE_ATOMIC_")


def fetch(
    function: str, op: str, dest: Any, value: Any, pe: Any, semantic: Any, expected: Any = 0
) -> tl.tensor:
    """Emits the operation `TILEWIRE_ATOMIC_<op>`."""
    element = pointee(function, "dest", dest, INTEGERS if op in ("AND", "OR", "XOR") else _NUMBERS)
    word = to_word(value, element, semantic)
    if op == "ADD" and element in _REALS:
        operand = word if element.primitive_bitwidth == 16 else to_type(value, element, semantic)
        operation, operands = f"atomic_fetch_add_{_REALS[element]}", [operand]
    else:
        operation = f"atomic_fetch_{word.dtype}"
        operands = [CODES[op], word, to_word(expected, element, semantic)]
    old = call(operation, dest, *operands, pe, semantic=semantic, label=function)
    return from_word(old, element, semantic)


@builtin
def atomic_fetch(source: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    """Reads the value."""
    return fetch("atomic_fetch", "FETCH", source, 0, pe, _semantic)


@builtin
def atomic_xchg(dest: Any, value: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    """Replaces the value."""
    return fetch("atomic_xchg", "SWAP", dest, value, pe, _semantic)


@builtin
def atomic_cas(dest: Any, expected: Any, value: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    """Replaces the value if it has the bits of `expected`."""
    return fetch("atomic_cas", "COMPARE_SWAP", dest, value, pe, _semantic, expected)


@builtin
def atomic_add(dest: Any, value: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    """Adds to an integer or a floating-point number."""
    return fetch("atomic_add", "ADD", dest, value, pe, _semantic)


@builtin
def atomic_and(dest: Any, value: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    """Clears the bits that `value` lacks."""
    return fetch("atomic_and", "AND", dest, value, pe, _semantic)


@builtin
def atomic_or(dest: Any, value: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    """Sets the bits of `value`."""
    return fetch("atomic_or", "OR", dest, value, pe, _semantic)


@builtin
def atomic_xor(dest: Any, value: Any, pe: Any, _semantic: Any = None) -> tl.tensor:
    """Flips the bits of `value`."""
    return fetch("atomic_xor", "XOR", dest, value, pe, _semantic)
