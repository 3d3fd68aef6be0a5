"""All-reduce and reduce-scatter.

Each element is combined in a fixed order, so all PEs get the same bits in every run. Floats of 16
bits are combined in float32 and rounded once.
"""

import math
from typing import Any

import triton
import triton.language as tl

import tilewire.language as tw
from tilewire.integrations.triton.calls import builtin
from tilewire.kernels import operands, packets
from tilewire.kernels.group import Group, Team
from tilewire.kernels.launch import await_earlier_kernels, bind
from tilewire.kernels.plan import Plan, block_options, run
from tilewire.kernels.wire import (
    Wire,
    ahead,
    capacity,
    copy,
    inbox,
    lane_part,
    meet,
    meet_at,
    part,
    pe_of,
    send,
)
from tilewire.teams import TEAM_WORLD

_ON_ALL = ("sum", "product", "min", "max")
_ON_FLOATS = (*_ON_ALL, "avg")
_ON_INTEGERS = (*_ON_ALL, "and", "or", "xor")
_ON_BOOLEANS = {"sum": "or", "max": "or", "product": "and", "min": "and"}


@builtin
def _wide_type(pointer: Any, _semantic: Any = None) -> tl.constexpr:
    element = pointer.dtype.element_ty
    return tl.constexpr(tl.float32 if element.is_fp16() or element.is_bf16() else element)


@triton.jit
def _load_wide(pointers, mask):
    return tl.load(pointers, mask).to(_wide_type(pointers))


@triton.jit
def _combine(a, b, OP: tl.constexpr):
    if OP == "product":
        result = a * b
    elif OP == "min":
        result = tl.minimum(a, b, tl.PropagateNan.ALL)
    elif OP == "max":
        result = tl.maximum(a, b, tl.PropagateNan.ALL)
    elif OP == "and":
        result = a & b
    elif OP == "or":
        result = a | b
    elif OP == "xor":
        result = a ^ b
    else:
        result = a + b
    return result


@triton.jit
def _finish(wire, total, OP: tl.constexpr):
    if OP == "avg":
        if total.dtype == tl.float32:
            total = tl.div_rn(total, wire.size.to(tl.float32))
        else:
            total /= wire.size
    return total


@triton.jit
def term_of(wire, rank, own, PULL: tl.constexpr):
    if PULL:
        term = tw.remote_ptr(own, pe_of(wire, rank))
    elif rank == wire.rank:
        term = own
    else:
        term = inbox(wire, rank, own)
    return term


@triton.jit
def _reduce(wire, out, own, count, OP: tl.constexpr, BLOCK: tl.constexpr, PULL: tl.constexpr):
    """Combines `own` with the inboxes, or with the members' copies of it, in the order of ranks."""
    first = term_of(wire, 0, own, PULL)
    for start in range(0, count, BLOCK):
        offsets = tl.arange(0, BLOCK)
        inside = offsets < tl.minimum(count - start, BLOCK).to(tl.int32)
        total = _load_wide(first + start + offsets, inside)
        for rank in range(1, wire.size):
            term = term_of(wire, rank, own, PULL) + start
            total = _combine(total, _load_wide(term + offsets, inside), OP)
        tl.store(out + start + offsets, _finish(wire, total, OP), inside)


@triton.jit
def one_shot(
    source, out, count, stride, wire, OP: tl.constexpr, BLOCK: tl.constexpr, PULL: tl.constexpr
):
    """Each member reduces the `count` elements at `stride` times its rank."""
    at, left = lane_part(count)
    own = source + wire.rank * stride
    going = True
    if PULL:
        going, alike = meet_at(wire, source, source)
        if alike:
            _reduce(wire, out + at, own + at, left, OP, BLOCK, True)
            meet(wire)
            going = False
    while going:
        length = tl.minimum(left, capacity(wire, source))
        for distance in range(1, wire.size):
            rank = ahead(wire, distance)
            send(wire, rank, source + rank * stride + at, length)
        going = meet(wire)
        if going:
            _reduce(wire, out + at, own + at, length, OP, BLOCK, False)
        at += length
        left -= length
        going &= left > 0


@triton.jit
def sum_of_packets(
    wire, boxes, source, stride, inside, count, OP: tl.constexpr, WORDS: tl.constexpr
):
    """A whole round, in which each member gets the block at `stride` times its rank. Gives them
    combined, and whether the members made the same call.
    """
    own = tl.load(source + wire.rank * stride, inside, 0)
    has_failed = packets.begin(wire)
    for distance in range(1, wire.size):
        rank = ahead(wire, distance)
        values = tl.load(source + rank * stride, inside, 0)
        packets.post(wire, boxes, rank, values, count, has_failed, WORDS)
    total, agreed = own.to(_wide_type(source)), True
    for rank in range(wire.size):
        term = own
        if rank != wire.rank:
            term, is_same = packets.take(wire, boxes, rank, own, count, has_failed, WORDS)
            agreed &= is_same
        wide = term.to(total.dtype)
        total = tl.where(rank == 0, wide, _combine(total, wide, OP))
    return total, packets.end(wire, agreed, has_failed)


@triton.jit
def in_packets(
    source,
    out,
    count,
    stride,
    boxes,
    wire,
    OP: tl.constexpr,
    BLOCK: tl.constexpr,
    WORDS: tl.constexpr,
):
    """As `one_shot`, for up to one block on each lane."""
    await_earlier_kernels()
    start = tl.program_id(0) * BLOCK
    offsets, count = start + tl.arange(0, BLOCK), count.to(tl.int32)
    inside, left = offsets < count, count - start
    total, agreed = sum_of_packets(wire, boxes, source + offsets, stride, inside, left, OP, WORDS)
    tl.store(out + offsets, _finish(wire, total, OP), inside & agreed)


@triton.jit
def two_shot(source, out, count, wire, OP: tl.constexpr, BLOCK: tl.constexpr, PULL: tl.constexpr):
    """Each member reduces a part, and sends the result to all."""
    at, left = lane_part(count)
    two_shots(wire, source, out, at, left, OP, BLOCK, PULL)


@triton.jit
def two_shots(
    wire, source, out, at, left, OP: tl.constexpr, BLOCK: tl.constexpr, PULL: tl.constexpr
):
    """For a lane's `left` elements from `at`. Gives whether the members made the same call."""
    agreed, going = True, True
    if PULL:
        agreed, alike = meet_at(wire, source, out)
        going = agreed
        if alike:
            start, mine = part(left, wire.size, wire.rank)
            for done in range(0, mine, 4 * BLOCK):
                here, piece = at + start + done, tl.minimum(mine - done, 4 * BLOCK)
                _reduce(wire, out + here, source + here, piece, OP, BLOCK, True)
                for distance in range(1, wire.size):
                    tw.put(out + here, out + here, piece, pe_of(wire, ahead(wire, distance)))
            meet(wire)
            going = False
    while going:
        length = tl.minimum(left, wire.size * capacity(wire, source))
        for distance in range(1, wire.size):
            rank = ahead(wire, distance)
            theirs, size = part(length, wire.size, rank)
            send(wire, rank, source + at + theirs, size)
        agreed = meet(wire)
        if agreed:
            start, mine = part(length, wire.size, wire.rank)
            _reduce(wire, out + at + start, source + at + start, mine, OP, BLOCK, False)
            for distance in range(1, wire.size):
                send(wire, ahead(wire, distance), out + at + start, mine)
            meet(wire)
            for distance in range(1, wire.size):
                rank = ahead(wire, distance)
                theirs, size = part(length, wire.size, rank)
                copy(out + at + theirs, inbox(wire, rank, out), size, BLOCK)
        at += length
        left -= length
        going = agreed & (left > 0)
    return agreed


@triton.jit
def ring(source, out, count, wire, OP: tl.constexpr, BLOCK: tl.constexpr):
    """Each part goes round once to collect its terms, and once more as the result."""
    at, left = lane_part(count)
    wide = wire.pool.to(tl.pointer_type(_wide_type(source)))
    after, before = ahead(wire, 1), ahead(wire, wire.size - 1)
    neighbours = tl.maximum(wire.size - 2, 1)
    going = meet(wire) & (left > 0)
    while going:
        length = tl.minimum(left, wire.size * capacity(wire, wide))
        start, size = part(length, wire.size, wire.rank)
        send(wire, after, source + at + start, size)
        for hop in range(1, wire.size):
            meet(wire, neighbours)
            start, size = part(length, wire.size, ahead(wire, wire.size - hop))
            # A sum is wider than the terms of the first hop, so it goes to this PE's own slot.
            arrived, onward = inbox(wire, before, wide), inbox(wire, wire.rank, wide)
            for done in range(0, size, BLOCK):
                offsets = done + tl.arange(0, BLOCK)
                inside = offsets < size
                if hop == 1:
                    total = _load_wide(arrived.to(source.dtype) + offsets, inside)
                else:
                    total = tl.load(arrived + offsets, inside)
                total = _combine(total, _load_wide(source + at + start + offsets, inside), OP)
                if hop < wire.size - 1:
                    tl.store(onward + offsets, total, inside)
                else:
                    tl.store(out + at + start + offsets, _finish(wire, total, OP), inside)
            if hop < wire.size - 1:
                send(wire, after, onward, size)
        for hop in range(1, wire.size):
            send(wire, after, out + at + start, size)
            meet(wire, neighbours)
            start, size = part(length, wire.size, ahead(wire, (wire.size + 1 - hop) % wire.size))
            copy(out + at + start, inbox(wire, before, out), size, BLOCK)
        at += length
        left -= length
        going = left > 0


def _options(group: Group, tensor: Any, op: str) -> tuple[tuple[str, str], dict[str, Any]]:
    name = operands.type_name(tensor.dtype)
    if name not in operands.TRITON_TYPES or name.startswith("float8"):
        raise TypeError(f"cannot reduce {name}")
    allowed = _ON_FLOATS if "float" in name else _ON_INTEGERS
    if op not in allowed:
        raise ValueError(f"`op` for {name} must be one of {', '.join(allowed)}, not {op!r}")
    pointer = f"*{operands.TRITON_TYPES[name]}"
    op = _ON_BOOLEANS.get(op, op) if name == "bool" else op
    return (pointer, pointer), {"OP": op, **block_options(group, tensor.itemsize)}


def _may_pull(group: Group, size: int) -> bool:
    """Whether to spend a round on finding out if the tensors are symmetric."""
    return size >= group.workspace.direct_bytes and not group.workspace.networked


def bind_packets(group: Group, wire: Wire, tensor: Any, op: str, count: int, stride: int) -> Any:
    """A launch that does what `one_shot` would, or None if packets cannot hold the message."""
    workspace, (types, options) = group.workspace, _options(group, tensor, op)
    each = packets.DATA_BYTES // tensor.itemsize
    if not 0 < count <= workspace.lanes * workspace.box_words * each:
        return None
    words = triton.next_power_of_2(triton.cdiv(count, workspace.lanes * each))
    words = max(words, packets.LEAST_WORDS)
    # Left to itself, ptxas spills a few registers to make room for programs that do not exist.
    options |= {"BLOCK": words * each, "num_warps": packets.warps_for(words), "maxnreg": 128}
    bound = count, stride, workspace.boxes, wire
    return bind(in_packets, workspace.lanes, types, *bound, WORDS=workspace.box_words, **options)


def _choose(group: Group, size: int) -> str:
    """One shot moves the tensor once for each peer, and two shots move it twice in two rounds.
    A ring is never chosen, since its sums would differ from those of a smaller tensor.
    """
    return "one_shot" if size * (group.size - 1) < group.workspace.direct_bytes else "two_shot"


def _on_host(group: Group, name: str, tensor: Any, op: str, count: int, algorithm: str = "") -> Any:
    text = f"{name}({', '.join(filter(None, (operands.describe(tensor), op, algorithm)))})"
    element = operands.type_name(tensor.dtype)
    if element == "bool":
        element, op = "uint8", _ON_BOOLEANS.get(op, op)
    return group.collective(text, name, count, element=element, op=op, algorithm=algorithm)


def _plan_all_reduce(group: Group, tensor: Any, op: str, algorithm: str | None) -> Plan:
    if algorithm not in (None, "one_shot", "two_shot", "ring"):
        raise ValueError(f"`algorithm` must be one_shot, two_shot or ring, not {algorithm!r}")
    types, options = _options(group, tensor, op)
    count, size = math.prod(tensor.shape), tensor.nbytes
    if not group.workspace.uses_kernels:
        work = _on_host(group, "all_reduce", tensor, op, count, algorithm or "")
        return Plan(work, tuple(tensor.shape), in_place_at=0)
    algorithm = "one_shot" if group.size == 1 else algorithm or _choose(group, size)
    wire = group.wire(f"all_reduce({operands.describe(tensor)}, {op}, {algorithm})")
    lanes = group.workspace.lanes
    if algorithm == "one_shot":
        launch = bind_packets(group, wire, tensor, op, count, 0) or bind(
            one_shot, lanes, types, count, 0, wire, PULL=False, **options
        )
    elif algorithm == "two_shot":
        launch = bind(two_shot, lanes, types, count, wire, PULL=_may_pull(group, size), **options)
    else:
        launch = bind(ring, lanes, types, count, wire, **options)
    return Plan(launch, tuple(tensor.shape), in_place_at=0)


def _plan_reduce_scatter(group: Group, tensor: Any, op: str) -> Plan:
    types, options = _options(group, tensor, op)
    shape = operands.split_shape(tensor, group.size)
    count, size = math.prod(shape), tensor.nbytes
    if group.workspace.uses_kernels:
        wire = group.wire(f"reduce_scatter({operands.describe(tensor)}, {op})")
        options["PULL"] = _may_pull(group, size)
        work = bind_packets(group, wire, tensor, op, count, count) or bind(
            one_shot, group.workspace.lanes, types, count, count, wire, **options
        )
    else:
        work = _on_host(group, "reduce_scatter", tensor, op, count)
    return Plan(work, shape, group.rank * count * tensor.itemsize)


def all_reduce(
    tensor: Any,
    op: str = "sum",
    *,
    out: Any = None,
    team: Team = TEAM_WORLD,
    algorithm: str | None = None,
) -> Any:
    """Combines the members' tensors, in place or into `out`, and returns the result."""
    return run(_plan_all_reduce, team, tensor, tensor if out is None else out, (op, algorithm))


def reduce_scatter(
    tensor: Any, op: str = "sum", *, out: Any = None, team: Team = TEAM_WORLD
) -> Any:
    """Combines the members' tensors, and returns this member's share of the first dimension."""
    return run(_plan_reduce_scatter, team, tensor, out, (op,))
