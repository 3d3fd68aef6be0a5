"""Faults in MORI's device functions."""

import triton
import triton.language as tl

import mori.ir.triton as mori
from checker.corpus import case, copy, right, row
from mori.ir import SIGNAL_ADD, SIGNAL_SET

SET, ADD = tl.constexpr(SIGNAL_SET), tl.constexpr(SIGNAL_ADD)


@case("race", shift=-1)
@triton.jit
def read_before_signal(src, box, flag64, out, FIXED: tl.constexpr):
    mori.putmem_nbi_signal_block(box, src, 32, flag64, 1, SET, right(), 0)  # fault
    if FIXED:
        mori.uint64_wait_until_equals(flag64, 1)
    copy(out, box)  # fault


@case("race", "needs a fence", shift=-1)
@triton.jit
def flag_overtakes_put(src, box, flag, out, FIXED: tl.constexpr):
    mori.putmem_nbi_thread(box, src, 32, right(), 0)  # fault
    if FIXED:
        mori.fence_thread()
    mori.int32_p(flag, 1, right(), 0)
    mori.int32_wait_until_equals(flag, 1)
    copy(out, box)  # fault


@case("race", "needs a fence", n_pes=3, shift=-1)
@triton.jit
def quiet_of_the_wrong_pe(src, box, flag64, out, FIXED: tl.constexpr):
    mori.putmem_nbi_thread(box, src, 32, right(), 0)  # fault
    mori.quiet_thread_pe(right() if FIXED else mori.my_pe())
    mori.uint64_atomic_add_thread(flag64, 1, right(), 0)
    mori.uint64_wait_until_greater_than(flag64, 0)
    copy(out, box)  # fault


@case("race", "reads its source")
@triton.jit
def source_reused(src, box, FIXED: tl.constexpr):
    mori.putmem_nbi_thread(box, src, 32, right(), 0)  # fault
    if FIXED:
        mori.quiet_thread()
    else:
        mori.fence_thread()
    tl.store(src + row(), 0)  # fault


@case("race", "two writers")
@triton.jit
def two_writers(box, FIXED: tl.constexpr):
    mori.int32_p(box + (mori.my_pe() if FIXED else 0), 1, 0, 0)  # fault


@case("race")
@triton.jit
def reset_races_with_next_round(src, box, flag64, FIXED: tl.constexpr):
    for step in range(2):
        mori.putmem_nbi_signal_block(box + 8 * step, src, 32, flag64, 1, ADD, right(), 0)  # fault
        mori.uint64_wait_until_greater_than(flag64, 0)
        tl.store(flag64, 0)  # fault
        if FIXED:
            mori.barrier_all_thread()


@case("deadlock", "waits for == 2 and sees 1")
@triton.jit
def set_for_add(src, box, flag64, FIXED: tl.constexpr):
    op: tl.constexpr = ADD if FIXED else SET
    mori.putmem_nbi_signal_block(box + 8 * mori.my_pe(), src, 32, flag64, 1, op, 0, 0)
    if mori.my_pe() == 0:
        mori.uint64_wait_until_equals(flag64, 2)  # fault


@case("collective mismatch", "Only one program", programs=2)
@triton.jit
def barrier_in_every_program(FIXED: tl.constexpr):
    if not FIXED or tl.program_id(0) == 0:
        mori.barrier_all_block()  # fault


@case("out of bounds", "`src`")
@triton.jit
def bytes_for_elements(src, box, FIXED: tl.constexpr):
    mori.put_uint32_nbi_thread(box, src, 8 if FIXED else 32, right(), 0)  # fault


@case("not symmetric", "tilewire.zeros")
@triton.jit
def pointer_to_private_memory(box, out, FIXED: tl.constexpr):
    address = mori.ptr_p2p((box if FIXED else out).to(tl.uint64), mori.my_pe(), right())
    tl.store(address.to(box.dtype) + row(), 1)  # fault


@case("not symmetric", "own pointer")
@triton.jit
def address_of_a_peer(box, FIXED: tl.constexpr):
    address = box.to(tl.uint64)
    mori.int32_p(address if FIXED else mori.ptr(address, right()), 1, right(), 0)  # fault


@case("PE out of range", "PE -1 is out of range")
@triton.jit
def ring_does_not_wrap(box, FIXED: tl.constexpr):
    mori.int32_p(box, 1, right() if FIXED else mori.my_pe() - 1, 0)  # fault


@case("misaligned")
@triton.jit
def misaligned_atomic(flag, FIXED: tl.constexpr):
    mori.uint64_atomic_add_thread(flag + (2 if FIXED else 1), 1, 0, 0)  # fault
