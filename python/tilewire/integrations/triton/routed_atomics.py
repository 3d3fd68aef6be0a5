"""Triton's own `tl.atomic_*`, in a job with a network.

A NIC's atomics need not be atomic against a processor's, nor the host's against a GPU's. So where
the network carries the library's atomics on a word, it must carry Triton's too. Only the address
tells, so each atomic asks at run time, and keeps its own instruction on all other memory.
"""

import functools
from typing import Any

import triton
import triton.language as tl
from triton.language.core import builtin
from triton.language.semantic import TritonSemantic

from tilewire.integrations.triton.calls import call, fetch, from_word, to_word

_LIBRARY_OPS = {"xchg": "SWAP", "cas": "COMPARE_SWAP"}


@builtin
def _ask(name: Any, *arguments: Any, _semantic: Any = None) -> tl.tensor:
    return call(name.value, *arguments, semantic=_semantic, label="tl.atomic")


@builtin
def _fetch(
    op: Any, dest: Any, value: Any, expected: Any, pe: Any, _semantic: Any = None
) -> tl.tensor:
    name = _LIBRARY_OPS.get(op.value, op.value.upper())
    return fetch("tl.atomic", name, dest, value, pe, _semantic, expected)


@builtin
def _stock(
    op: Any, dest: Any, value: Any, expected: Any, mask: Any, order: Any, _semantic: Any = None
) -> tl.tensor:
    operands = (expected, value) if op.value == "cas" else (value, _semantic.to_tensor(mask))
    sem, scope = (part or None for part in order.value.split("/"))
    return getattr(TritonSemantic, f"atomic_{op.value}")(_semantic, dest, *operands, sem, scope)


@builtin
def _bits(value: Any, _semantic: Any = None) -> tl.tensor:
    return to_word(value, value.dtype, _semantic)


@builtin
def _from_bits(bits: Any, like: Any, _semantic: Any = None) -> tl.tensor:
    return from_word(bits, like.dtype, _semantic)


@triton.jit
def _replaces(OP: tl.constexpr, value: tl.tensor, old: tl.tensor) -> tl.tensor:
    """Whether `max` or `min` stores `value`. As in Triton, floats are ordered by their bits."""
    if value.dtype.is_floating():
        signed: tl.constexpr = tl.int32 if value.dtype.is_fp32() else tl.int64
        new_bits, old_bits = value.to(signed, bitcast=True), old.to(signed, bitcast=True)
        is_greater = tl.where(new_bits < 0, _bits(value) < _bits(old), new_bits > old_bits)
    else:
        is_greater = value > old
    return (is_greater == (OP == "max")) & (_bits(value) != _bits(old))


@triton.jit
def _update_word(
    OP: tl.constexpr, dest: tl.tensor, value: tl.tensor, expected: tl.tensor, ORDER: tl.constexpr
) -> tl.tensor:
    address = dest.to(tl.uint64)
    owner = _ask("atomic_owner", address)
    if owner < 0:
        old = _stock(OP, dest, value, expected, True, ORDER)
    else:
        # The library names a peer's word by this PE's own copy of it.
        base = _ask("heap_base")
        own = (address - (_ask("remote_ptr", base, owner).to(tl.uint64) - base)).to(dest.dtype)
        if OP == "max" or OP == "min":
            old = _fetch("fetch", own, value, value, owner)
            is_pending = _replaces(OP, value, old)
            while is_pending:
                seen = _fetch("cas", own, value, old, owner)
                is_pending = (_bits(seen) != _bits(old)) & _replaces(OP, value, seen)
                old = seen
        else:
            old = _fetch(OP, own, value, expected, owner)
    return old


@triton.jit
def _element(tile: tl.tensor, is_chosen: tl.tensor) -> tl.tensor:
    bits = _bits(tile)
    return _from_bits(tl.sum(tl.where(is_chosen, bits, 0)).to(bits.dtype), tile)


@triton.jit
def _update(
    OP: tl.constexpr,
    dest: tl.tensor,
    value: tl.tensor,
    expected: tl.tensor,
    mask: tl.tensor,
    ORDER: tl.constexpr,
) -> tl.tensor:
    addresses = dest.to(tl.uint64)
    is_routed = mask & (_ask("atomic_owner", addresses) >= 0)
    if len(dest.shape) > 0:
        is_routed = tl.max(is_routed.to(tl.int32)) != 0
    if not is_routed:
        old = _stock(OP, dest, value, expected, mask, ORDER)
    elif len(dest.shape) == 0:
        old = _update_word(OP, dest, value, expected, ORDER)
    else:
        # One element at a time, since a GPU gives each element of a small tile to several threads.
        indices = tl.reshape(tl.arange(0, dest.numel), dest.shape)
        old = tl.zeros_like(value)
        for index in range(dest.numel):
            is_chosen = mask & (indices == index)
            address = _element(addresses, is_chosen)
            if address != 0:
                operands = _element(value, is_chosen), _element(expected, is_chosen)
                seen = _update_word(OP, address.to(dest.dtype), operands[0], operands[1], ORDER)
                old = tl.where(is_chosen, seen, old)
    return old


class RoutingSemantic(TritonSemantic):
    def __init__(self, generator: Any) -> None:
        super().__init__(generator.builder)
        self._generator = generator

    def _route(self, op: str, *operands: tl.tensor, sem: Any, scope: Any) -> tl.tensor:
        order = tl.constexpr(f"{sem or ''}/{scope or ''}")
        return self._generator.call_JitFunction(_update, [tl.constexpr(op), *operands, order], {})

    def _modify(self, op: str, dest: Any, value: Any, mask: Any, sem: Any, scope: Any) -> tl.tensor:
        dest, value, mask = self.atom_red_typechecking_impl(dest, value, mask, op)
        return self._route(op, dest, value, value, mask, sem=sem, scope=scope)

    def atomic_cas(self, dest: Any, expected: Any, value: Any, sem: Any, scope: Any) -> tl.tensor:
        mask = self.broadcast_impl_value(self.to_tensor(True), value)[0]
        return self._route("cas", dest, value, expected, mask, sem=sem, scope=scope)

    atomic_add = functools.partialmethod(_modify, "add")
    atomic_and = functools.partialmethod(_modify, "and")
    atomic_max = functools.partialmethod(_modify, "max")
    atomic_min = functools.partialmethod(_modify, "min")
    atomic_or = functools.partialmethod(_modify, "or")
    atomic_xchg = functools.partialmethod(_modify, "xchg")
    atomic_xor = functools.partialmethod(_modify, "xor")
