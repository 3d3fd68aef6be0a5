"""Atomics on one symmetric scalar of a PE. Each returns the old value, acquires and releases."""

from typing import Any

import triton.language as tl

from tilewire.integrations.triton.calls import builtin, fetch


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
