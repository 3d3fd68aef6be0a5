"""A round of the wire for small messages, in which the flags travel with the data.

A packet is a word of 64 bits, which arrives whole: 32 bits of data, and a tag that names the round.
So the sender needs no fence between its data and a flag, and on a GPU those fences are most of a
small collective's time. The round's stamps travel beside the packets, with no fence either, and so
members that make different calls find out as they do in `meet`.

Packets have memory of their own, since a slot's old data could pass for a tag. A lane has two boxes
of `WORDS` packets for each sender, used in turn. A kernel that has such a round has no other, so
that the ends of kernels order one use of a box or a slot before the next. Every PE must be mapped.

A block must have a packet for each of the program's threads. Triton gives an element of a smaller
block to several threads, which could disagree about whether it has come.
"""

from typing import Any

import triton
import triton.language as tl

import tilewire.language as tw
from tilewire import job
from tilewire.integrations.triton.calls import builtin, constant, width, word_type
from tilewire.kernels.wire import (
    CALLS_DIFFER,
    OUT_OF_STEP,
    _flag,
    _rounds_with,
    _stamp,
    on_cpu,
    pe_of,
    report,
)

DATA_BYTES = 4
# The threads of the widest warp.
LEAST_WORDS = 64
_POLLS = tl.constexpr(256)


def shape(lanes: int, words: int) -> tuple[int, ...]:
    """Of the symmetric int64 that hold the boxes of the lanes that have data."""
    return lanes, job.n_pes(), 2, words


def warps_for(words: int) -> int:
    return min(max(words // 128, 1), 16)


@builtin
def _per_packet(element: Any, _semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(DATA_BYTES // width(constant(element)))


@builtin
def _unsigned(element: Any, _semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(word_type(constant(element)))


@triton.jit
def _pack(values):
    PER: tl.constexpr = _per_packet(values.dtype)
    bits = values.to(_unsigned(values.dtype), bitcast=True).to(tl.uint32)
    shifts = (tl.arange(0, PER) * (32 // PER)).to(tl.uint32)
    return tl.sum(bits.reshape(values.numel // PER, PER) << shifts, 1).to(tl.int64)


@triton.jit
def _unpack(words, like):
    PER: tl.constexpr = _per_packet(like.dtype)
    bits = words.to(tl.uint32)[:, None] >> (tl.arange(0, PER) * (32 // PER)).to(tl.uint32)
    return bits.to(_unsigned(like.dtype)).to(like.dtype, bitcast=True).reshape(like.shape)


@triton.jit
def _packets_for(count, like):
    """An even number, so that a GPU's threads can move two at a time."""
    PAIR: tl.constexpr = 2 * _per_packet(like.dtype)
    return (count + PAIR - 1) // PAIR * 2


@triton.jit
def _box(boxes, sender, turn, WORDS: tl.constexpr):
    return boxes + ((tl.program_id(0) * tw.n_pes() + sender) * 2 + (turn & 1)) * WORDS


@triton.jit
def _tag(turn):
    """Never 0, which is what an empty box holds."""
    return (2 * turn + 1).to(tl.int32)


@triton.jit
def _waiting(wire):
    """The word that tells of a wait that failed, as in `meet`."""
    return _rounds_with(wire, tw.my_pe()) + 1


@triton.jit
def _write(pointers, words, mask):
    """A relaxed store at system scope. Triton has none, but a GPU's write-through store is one."""
    if on_cpu():
        tl.atomic_xchg(pointers, words, mask, sem="relaxed", scope="sys")
    else:
        tl.store(pointers, words, mask, cache_modifier=".wt")


@triton.jit
def begin(wire):
    """Starts the round, and gives what the other functions call `has_failed`."""
    # A CPU's kernels start and end with no fence of their own.
    if on_cpu():
        tw.quiet()
    return tl.load(_waiting(wire))


@triton.jit
def post(wire, boxes, rank, values, count, has_failed, WORDS: tl.constexpr):
    """Sends the first `count` of a block of values. Comes once for each other member."""
    pe = pe_of(wire, rank)
    turn = tl.load(_rounds_with(wire, pe))
    # Finding the flag takes a load, which would otherwise wait behind the packets' stores.
    flag = _flag(wire, pe, 1, turn)
    words = _pack(values) | (_tag(turn).to(tl.int64) << 32)
    index = tl.arange(0, words.numel)
    # After a failure the box may hold an earlier call's packets, which the member has yet to read.
    inside = (index < _packets_for(count, values)) & (has_failed == 0)
    _write(_box(tw.remote_ptr(boxes, pe), tw.my_pe(), turn, WORDS) + index, words, inside)
    _write(tw.remote_ptr(flag, pe), _stamp(wire, turn) ^ has_failed, None)


@triton.jit
def _lacks(words, tag):
    return (words >> 32).to(tl.int32) != tag


@triton.jit
def _await(box, index, inside, tag):
    """Only the library's waits have a timeout, and notice a PE that has left."""
    NONE: tl.constexpr = index.numel
    words, first = tl.zeros(index.shape, tl.int64), 0
    while first < NONE:
        words = tl.load(box + index, inside, 0, volatile=True)
        first = tl.min(tl.where(inside & _lacks(words, tag), index, NONE))
        if first < NONE:
            seen = tl.max(tl.where((index == first) & _lacks(words, tag), words, -(2**63)))
            tw.wait_until(box + first, "!=", seen)
    return words


@triton.jit
def take(wire, boxes, rank, like, count, has_failed, WORDS: tl.constexpr):
    """What a member posted, and whether it made the same call. Comes once for each other member."""
    USED: tl.constexpr = like.numel // _per_packet(like.dtype)
    pe = pe_of(wire, rank)
    turn = tl.load(_rounds_with(wire, pe))
    box, flag = _box(boxes, pe, turn, WORDS), _flag(wire, pe, 0, turn)
    tag, stamp, index = _tag(turn), _stamp(wire, turn), tl.arange(0, USED)
    inside = index < _packets_for(count, like)

    words, polls = tl.zeros([USED], tl.int64), 0
    is_late, agreed = True, True
    while is_late & (polls < _POLLS):
        words = tl.load(box + index, inside, 0, volatile=True)
        is_unstamped = tl.load(flag, volatile=True) != stamp
        absent = is_unstamped | (inside & _lacks(words, tag))
        is_late = tl.max(absent.to(tl.int32)) != 0
        polls += 1
    if is_late:
        if not on_cpu():
            tl.store(_waiting(wire), 1)
        if stamp < 0:
            agreed = tw.wait_until(flag, "<", 0) == stamp
        else:
            agreed = tw.wait_until(flag, ">=", 0) == stamp
        if agreed:
            words = _await(box, index, inside, tag)
        if not on_cpu():
            tl.store(_waiting(wire), has_failed)
    if on_cpu():
        tw.quiet()
    tl.store(_rounds_with(wire, pe), turn + 1)
    # A tag comes round again after 2^31 rounds.
    _write(box + index, tl.zeros_like(words), inside & agreed)
    return _unpack(words, like), agreed


@triton.jit
def end(wire, agreed, has_failed):
    """Ends the round, and gives whether its values can be used."""
    agreed &= has_failed == 0
    if not agreed:
        report(wire, tl.where(has_failed != 0, OUT_OF_STEP, CALLS_DIFFER).to(tl.int64))
    return agreed


@triton.jit
def next_tag(places):
    """For `share`. `places` has a word for each lane."""
    return ((tl.load(places + tl.program_id(0), volatile=True) >> 32) + 1).to(tl.int32)


@triton.jit
def share(places, tag, value, LANES: tl.constexpr, THREADS: tl.constexpr):
    """Gives the float32 `value` of each of `LANES` neighbouring lanes of this PE, in every row of a
    block. All lanes come here in the same launches, and so have the same tag.
    """
    # Every thread has read the last tag.
    tl.debug_barrier()
    bits = value.to(tl.uint32, bitcast=True).to(tl.int64)
    _write(places + tl.program_id(0), (tag.to(tl.int64) << 32) | bits, None)
    first, index = tl.program_id(0) // LANES * LANES, tl.arange(0, THREADS) % LANES
    inside = first + index < tl.num_programs(0)
    words, polls, is_late = tl.zeros([THREADS], tl.int64), 0, True
    while is_late & (polls < _POLLS):
        words = tl.load(places + first + index, inside, 0, volatile=True)
        is_late = tl.max((inside & _lacks(words, tag)).to(tl.int32)) != 0
        polls += 1
    if is_late:
        words = _await(places + first, index, inside, tag)
    return words.to(tl.int32).to(tl.float32, bitcast=True).reshape(THREADS // LANES, LANES)
