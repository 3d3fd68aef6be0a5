"""Faults in MORI's device functions."""

import triton
import triton.language as tl

import mori.ir.triton as mori
from checker.corpus import case, copy, right, row
from mori import shmem as host
from mori.ir import SIGNAL_ADD, SIGNAL_SET

SET, ADD = tl.constexpr(SIGNAL_SET), tl.constexpr(SIGNAL_ADD)


@case("race", shift=-1)
@triton.jit
def read_before_signal(src, box, flag64, out, FIXED: tl.constexpr):
    mori.putmem_nbi_signal_block(box, src, 32, flag64, 1, SET, right(), 0)  # fault
    if FIXED:
        mori.uint64_wait_until_equals(flag64, 1)
    copy(out, box)  # fault


@case("race", "until a quiet", shift=1)
@triton.jit
def get_read_before_quiet(src, box, out, FIXED: tl.constexpr):
    mori.getmem_nbi_block(box, src, 32, right(), 0)  # fault
    if FIXED:
        mori.quiet_thread()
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


@case("race", "needs a quiet", shift=-1)
@triton.jit
def sync_for_barrier(src, box, flag64, out, FIXED: tl.constexpr):
    """MORI has no sync, so this one is made of a counter."""
    mori.putmem_nbi_block(box, src, 32, right(), 0)  # fault
    if FIXED:
        mori.barrier_all_block()
    else:
        for pe in range(mori.n_pes()):
            mori.uint64_atomic_add_thread(flag64, 1, pe, 0)
        mori.uint64_wait_until_equals(flag64, mori.n_pes())
    copy(out, box)  # fault


@case("race", "without acquire", shift=-1)
@triton.jit
def poll_without_acquire(src, box, flag64, out, FIXED: tl.constexpr):
    mori.putmem_nbi_signal_block(box, src, 32, flag64, 1, SET, right(), 0)  # fault
    while tl.atomic_or(flag64, 0, sem="acquire" if FIXED else "relaxed", scope="sys") == 0:  # fault
        pass
    copy(out, box)  # fault


@case("race", "GPU scope", shift=-1)
@triton.jit
def poll_at_gpu_scope(src, box, flag64, out, FIXED: tl.constexpr):
    mori.putmem_nbi_signal_block(box, src, 32, flag64, 1, SET, right(), 0)  # fault
    while tl.atomic_add(flag64, 0, scope="sys" if FIXED else None) == 0:  # fault
        pass
    copy(out, box)  # fault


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
def wrong_value(src, box, flag64, FIXED: tl.constexpr):
    op: tl.constexpr = ADD if FIXED else SET
    mori.putmem_nbi_signal_block(box + 8 * mori.my_pe(), src, 32, flag64, 1, op, 0, 0)
    if mori.my_pe() == 0:
        mori.uint64_wait_until_equals(flag64, 2)  # fault


@case("collective mismatch", "Only one program", programs=2)
@triton.jit
def barrier_in_every_program(FIXED: tl.constexpr):
    if not FIXED or tl.program_id(0) == 0:
        mori.barrier_all_block()  # fault


@case("collective mismatch", "meet each other")
def collectives_differ(FIXED):
    if FIXED or host.shmem_mype() == 0:
        host.shmem_malloc(64)  # fault
    host.shmem_barrier_all()  # fault


@case("use after free", "`box`", frees=host.mori_shmem_free_tensor)
@triton.jit
def use_after_free(box):
    mori.int32_p(box, 1, right(), 0)  # fault


@case("out of bounds", "`src`")
@triton.jit
def put_past_the_end(src, box, FIXED: tl.constexpr):
    mori.put_uint32_nbi_thread(box, src, 8 if FIXED else 32, right(), 0)  # fault


@case("not symmetric", "tilewire.zeros")
@triton.jit
def private_destination(box, out, FIXED: tl.constexpr):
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
