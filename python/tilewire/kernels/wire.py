"""The protocol under every collective: rounds of messages between pairs of PEs.

A program is a lane, and talks only to the same lane of other PEs. In a round it may `send` one
slot's worth to each member, and then they `meet`. What arrived stays in its `inbox` until this PE
next sends to that member, or meets it. Each sender has two slots on each peer, used in turn:
whoever writes one again has heard from its reader in the round between, and so knows that it is
free.

CPUs that share memory trade slots instead. Each writes to the one that it has just read, whose
lines are in its own cache, and so a line moves between cores once for each message rather than
twice.

Pairs count their own rounds, in memory. So teams can share buffers, and a graph can replay a
launch. Each flag carries a hash of the call, which is how PEs find that their calls differ.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

import tilewire.language as tw
from tilewire.gpu.stream_order import StreamOrder
from tilewire.integrations.triton.calls import builtin, call, runs_on_cpu, width

PAGE = tl.constexpr(4096)
# The words between flags, which keeps each in a cache line of its own.
LINE = tl.constexpr(8)
# Shares of a tensor start at multiples of this many elements, and so stay aligned.
GRANULE = tl.constexpr(64)

# What a kernel can leave in the first word of `Wire.status`.
CALLS_DIFFER = tl.constexpr(1)
COUNTS_DIFFER = tl.constexpr(2)
BAD_ROUTE = tl.constexpr(3)
OUT_OF_STEP = tl.constexpr(4)


class Wire(NamedTuple):
    # The symmetric memory that holds every team's slots and flags.
    pool: Any
    # For each PE, the page at which its slots start here, and that at which this PE's start there.
    # Slots go up from that page by lane and turn, and their flags go down.
    places: Any
    # Private, by lane and peer.
    rounds: Any
    # Two words that the host can read at any time: a failure, and the call that had it.
    status: Any
    # The team's PEs, by rank.
    members: Any
    rank: Any
    size: Any
    slot_pages: Any
    # 1 if the PEs of a pair trade slots.
    swaps: Any
    call: Any


class HostWire(Wire):
    """A wire with what only the host needs of it."""

    team: tuple[int, ...]
    order: StreamOrder


@builtin
def _bytes_of(pointer: Any, _semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(width(pointer.dtype.element_ty))


@builtin
def on_cpu(_semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(runs_on_cpu(_semantic))


@builtin
def _heap(query: tl.constexpr, _semantic: Any = None) -> tl.tensor:
    return call(query.value, semantic=_semantic)


@triton.jit
def _rounds_with(wire, pe):
    return wire.rounds + (tl.program_id(0) * tw.n_pes() + pe) * LINE


@triton.jit
def _place(wire, pe, is_there):
    return wire.pool + tl.load(wire.places + 2 * pe + is_there) * PAGE


@triton.jit
def _slot(wire, pe, OUTGOING: tl.constexpr, turn, like):
    """Where a message to or from a PE goes: a symmetric address, and the PE that holds it."""
    is_traded = wire.swaps & turn if on_cpu() else 0
    is_there = OUTGOING ^ is_traded
    index = 2 * tl.program_id(0) + ((turn & 1) ^ is_traded)
    slot = _place(wire, pe, is_there) + index * wire.slot_pages * PAGE
    return slot.to(like.dtype), tl.where(is_there != 0, pe, tw.my_pe())


@triton.jit
def _flag(wire, pe, OUTGOING: tl.constexpr, turn):
    words = _place(wire, pe, OUTGOING).to(wire.rounds.dtype)
    return words - (2 * tl.program_id(0) + (turn & 1) + 1) * LINE


@triton.jit
def _stamp(wire, turn):
    """The sign differs from that of the same flag's last value."""
    return ((wire.call + turn) & 0x7FFFFFFFFFFFFFFF) | ((~turn & 2) << 62)


@triton.jit
def pe_of(wire, rank):
    return tl.load(wire.members + rank)


@triton.jit
def ahead(wire, distance):
    """The rank that is `distance` places further round the team, up to a whole turn."""
    rank = wire.rank + distance
    return tl.where(rank < wire.size, rank, rank - wire.size)


@triton.jit
def capacity(wire, like):
    """How many elements of the pointer's type a slot holds."""
    return wire.slot_pages * (PAGE // _bytes_of(like))


@triton.jit
def part(count, parts, index):
    """The start and the length of one of nearly equal parts. The last ones may be empty."""
    each = tl.cdiv(count, parts * GRANULE) * GRANULE
    start = tl.minimum(index * each, count)
    return start, tl.minimum(each, count - start)


@triton.jit
def lane_part(count):
    return part(count, tl.num_programs(0), tl.program_id(0))


@triton.jit
def _outbox(wire, rank, like):
    pe = pe_of(wire, rank)
    return _slot(wire, pe, 1, tl.load(_rounds_with(wire, pe)), like)


@triton.jit
def send(wire, rank, source, count):
    """`source` must not change until the meeting."""
    slot, host = _outbox(wire, rank, source)
    # A signal does not order a put to the sender's own memory, but does order stores.
    if on_cpu() and wire.swaps != 0:
        copy(tw.remote_ptr(slot, host), source, count, PAGE // _bytes_of(source))
    else:
        tw.put_nbi(slot, source, count, host)


@triton.jit
def send_words(wire, rank, first, second):
    slot, host = _outbox(wire, rank, wire.rounds)
    if on_cpu() and wire.swaps != 0:
        tl.store(tw.remote_ptr(slot, host), first.to(tl.int64))
        tl.store(tw.remote_ptr(slot, host) + 1, second.to(tl.int64))
    else:
        tw.put_value(slot, first, host)
        tw.put_value(slot + 1, second, host)


@triton.jit
def inbox(wire, rank, like):
    """What a member sent before the last meeting with it. A PE's own is memory to work in."""
    pe = pe_of(wire, rank)
    slot, host = _slot(wire, pe, 0, tl.load(_rounds_with(wire, pe)) - 1, like)
    if on_cpu() and wire.swaps != 0:
        slot = tw.remote_ptr(slot, host)
    return slot


@triton.jit
def report(wire, failure):
    tl.atomic_xchg(wire.status + 1, wire.call, sem="relaxed", scope="sys")
    tl.atomic_xchg(wire.status, failure, sem="release", scope="sys")


@triton.jit
def meet(wire, stride=1):
    """Ends a round with the members 1, 1 + `stride`, ... places ahead, and gives whether they made
    the same call. All their earlier puts to this PE have then arrived, and this PE's are complete.
    """
    # A GPU runs the kernels that are queued behind one whose wait failed. This word stays 1 after
    # such a wait, and spoils every later stamp, so that no peer takes a later call for that one.
    is_waiting = _rounds_with(wire, tw.my_pe()) + 1
    has_failed = 0 if on_cpu() else tl.load(is_waiting)
    for distance in range(1, wire.size, stride):
        pe = pe_of(wire, ahead(wire, distance))
        turn = tl.load(_rounds_with(wire, pe))
        tw.signal(_flag(wire, pe, 1, turn), _stamp(wire, turn) ^ has_failed, pe)
    if not on_cpu() and wire.size > 1:
        tl.store(is_waiting, 1)
    agreed = True
    for distance in range(1, wire.size, stride):
        pe = pe_of(wire, ahead(wire, wire.size - distance))
        turn = tl.load(_rounds_with(wire, pe))
        stamp = _stamp(wire, turn)
        if stamp < 0:
            seen = tw.wait_until(_flag(wire, pe, 0, turn), "<", 0)
        else:
            seen = tw.wait_until(_flag(wire, pe, 0, turn), ">=", 0)
        agreed &= seen == stamp
        tl.store(_rounds_with(wire, pe), turn + 1)
    if not on_cpu():
        tl.store(is_waiting, has_failed)
        agreed &= has_failed == 0
    tw.quiet()
    if not agreed:
        report(wire, tl.where(has_failed != 0, OUT_OF_STEP, CALLS_DIFFER).to(tl.int64))
    return agreed


@triton.jit
def meet_at(wire, first, second):
    """A whole round. Also gives whether both pointers are to the same symmetric memory on every
    member, which can then be used where it lies.
    """
    base, size = _heap("heap_base"), _heap("heap_bytes")
    one, other = first.to(tl.uint64) - base, second.to(tl.uint64) - base
    for distance in range(1, wire.size):
        send_words(wire, ahead(wire, distance), one, other)
    agreed = meet(wire)
    alike = agreed & (one < size) & (other < size)
    if alike:
        for distance in range(1, wire.size):
            words = inbox(wire, ahead(wire, distance), wire.rounds)
            alike &= (tl.load(words) == one.to(tl.int64)) & (
                tl.load(words + 1) == other.to(tl.int64)
            )
    return agreed, alike


@triton.jit
def copy(dest, source, count, BLOCK: tl.constexpr):
    for start in range(0, count, BLOCK):
        offsets = tl.arange(0, BLOCK)
        inside = offsets < tl.minimum(count - start, BLOCK).to(tl.int32)
        tl.store(dest + start + offsets, tl.load(source + start + offsets, inside), inside)


@triton.jit
def handshake(wire):
    meet(wire)
