"""ACLSHMEM's scalar atomics, with its table of operations and types."""

from typing import Any

import triton.language as tl

from tilewire.integrations.triton.calls import (
    ATOMIC_CODES,
    builtin,
    call,
    constant,
    describe,
    fetch,
    pointee,
    to_word,
)
from triton_dist.language.extra.constants import ACLSHMEMAtomicOp
from triton_dist.language.extra.shmem_rma import require_scalars

_WORDS = (tl.int32, tl.uint32, tl.int64, tl.uint64)
_COMMON = dict.fromkeys(["ADD", "AND", "OR", "XOR", "INC"], _WORDS)

# The types that each function takes with each of its operations.
_TYPES: dict[str, dict[str, tuple[tl.dtype, ...]]] = {
    "atomic_op": {
        **_COMMON,
        "ADD": (*_WORDS, tl.int8, tl.int16, tl.bfloat16, tl.float16, tl.float32),
        "SET": (*_WORDS, tl.float32),
        "SWAP": (*_WORDS, tl.float32),
    },
    "atomic_fetch_op": {**_COMMON, "NONE": _WORDS},
}
_IMPLIED_VALUES = {"INC": 1, "NONE": 0}
_NATIVE_NAMES = {"INC": "ADD", "SET": "SWAP", "NONE": "FETCH"}


def _select(function: str, dest: Any, value: Any, pe: Any, op: Any) -> tuple[str, Any]:
    """Checks a call, and gives the native operation and its operand."""
    op, table = constant(op), _TYPES[function]
    if not isinstance(op, ACLSHMEMAtomicOp) or op.name not in table:
        options = ", ".join(f"ACLSHMEM_AMO_{name}" for name in table)
        raise ValueError(
            f"{function}: `op` must be a compile-time ACLSHMEMAtomicOp, one of {options}, "
            f"not {describe(op)}"
        )
    label = f"{function} with ACLSHMEM_AMO_{op.name}"
    pointee(label, "dest", dest, table[op.name])
    require_scalars(function, dest, value, pe)
    if (constant(value) is None) != (op.name in _IMPLIED_VALUES):
        wanted = "None" if op.name in _IMPLIED_VALUES else "a number"
        raise ValueError(f"{label}: `value` must be {wanted}, not {describe(value)}")
    return _NATIVE_NAMES.get(op.name, op.name), _IMPLIED_VALUES.get(op.name, value)


@builtin
def atomic_op(dest: Any, value: Any, pe: Any, op: Any, _semantic: Any = None) -> tl.tensor | None:
    operation, operand = _select("atomic_op", dest, value, pe, op)
    element = dest.dtype.element_ty
    returns = constant(op) is ACLSHMEMAtomicOp.SWAP
    if returns or element.is_floating():
        old = fetch("atomic_op", operation, dest, operand, pe, _semantic)
        return old if returns else None
    word = to_word(operand, element, _semantic)
    call(f"atomic_{word.dtype}", dest, ATOMIC_CODES[operation], word, pe, semantic=_semantic)
    return None


@builtin
def atomic_fetch_op(dest: Any, value: Any, pe: Any, op: Any, _semantic: Any = None) -> tl.tensor:
    operation, operand = _select("atomic_fetch_op", dest, value, pe, op)
    return fetch("atomic_fetch_op", operation, dest, operand, pe, _semantic)


@builtin
def atomic_compare_swap(
    dest: Any, cond: Any, value: Any, pe: Any, _semantic: Any = None
) -> tl.tensor:
    pointee("atomic_compare_swap", "dest", dest, _WORDS)
    return fetch("atomic_compare_swap", "COMPARE_SWAP", dest, value, pe, _semantic, cond)
