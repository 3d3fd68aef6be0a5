"""Faults in `libshmem_device`."""

import triton
import triton.language as tl

from checker.corpus import case, copy, right, row
from shmem import aclshmem_free_tensor
from triton_dist.language.extra import libshmem_device as shmem


@case("race", shift=-1)
@triton.jit
def read_before_signal(src, box, flag, out, FIXED: tl.constexpr):
    shmem.putmem_signal(box, src, 32, flag, 1, shmem.ACLSHMEM_SIGNAL_SET, right())  # fault
    shmem.signal_wait_until(flag, shmem.ACLSHMEM_CMP_GE, 1 if FIXED else 0)
    copy(out, box)  # fault


@case("race", "needs a fence", shift=-1)
@triton.jit
def flag_overtakes_put(src, box, flag, out, FIXED: tl.constexpr):
    shmem.putmem_nbi(box, src, 32, right())  # fault
    if FIXED:
        shmem.fence()
    shmem.signal_op(flag, 1, shmem.ACLSHMEM_SIGNAL_SET, right())
    shmem.signal_wait_until(flag, shmem.ACLSHMEM_CMP_EQ, 1)
    copy(out, box)  # fault


@case("race", "needs a fence", shift=-1)
@triton.jit
def signal_covers_only_its_payload(src, box, flag64, out, FIXED: tl.constexpr):
    shmem.putmem_block(box, src, 16, right())  # fault
    if FIXED:
        shmem.fence()
    shmem.putmem_signal_block(box + 4, src + 4, 16, flag64, 1, shmem.NVSHMEM_SIGNAL_SET, right())
    shmem.signal_wait_until(flag64, shmem.NVSHMEM_CMP_EQ, 1)
    copy(out, box)  # fault


@case("race", "until a quiet", shift=1)
@triton.jit
def get_read_before_quiet(src, box, out, FIXED: tl.constexpr):
    shmem.getmem_nbi(box, src, 32, right())  # fault
    if FIXED:
        shmem.quiet()
    copy(out, box)  # fault


@case("race", "reads its source")
@triton.jit
def source_reused(src, box, flag, FIXED: tl.constexpr):
    shmem.putmem_signal_nbi(box, src, 32, flag, 1, shmem.ACLSHMEM_SIGNAL_SET, right())  # fault
    shmem.signal_wait_until(flag, shmem.ACLSHMEM_CMP_EQ, 1)
    if FIXED:
        shmem.quiet()
    tl.store(src + row(), 0)  # fault


@case("race", "needs a quiet")
@triton.jit
def sync_for_barrier(flag, out, FIXED: tl.constexpr):
    shmem.atomic_op(flag, 1, right(), shmem.ACLSHMEM_AMO_ADD)  # fault
    if FIXED:
        shmem.barrier_all()
    else:
        shmem.sync_all()
    tl.store(out, tl.load(flag))  # fault


@case("race", "reset")
@triton.jit
def reset_races_with_next_round(flag, FIXED: tl.constexpr):
    if shmem.my_pe() == 0:
        shmem.signal_op(flag, 1, shmem.ACLSHMEM_SIGNAL_ADD, 1)
    else:
        shmem.signal_wait_until(flag, shmem.ACLSHMEM_CMP_GE, 1)
        tl.atomic_xchg(flag, 0, scope="sys")  # fault
    if FIXED:
        shmem.barrier_all()
    if shmem.my_pe() == 0:
        shmem.signal_op(flag, 1, shmem.ACLSHMEM_SIGNAL_ADD, 1)  # fault


@case("race", "two writers", programs=2)
@triton.jit
def two_writers(src, box, FIXED: tl.constexpr):
    shmem.putmem(box + (8 * tl.program_id(0) if FIXED else 0), src, 32, right())  # fault


@case("race", "without acquire", shift=-1)
@triton.jit
def poll_without_acquire(src, box, flag, out, FIXED: tl.constexpr):
    shmem.putmem_signal(box, src, 32, flag, 1, shmem.ACLSHMEM_SIGNAL_SET, right())  # fault
    while tl.load(flag, volatile=True) == 0:  # fault
        pass
    if FIXED:
        shmem.fence()
    copy(out, box)  # fault


@case("race", "GPU scope", shift=-1)
@triton.jit
def poll_at_gpu_scope(src, box, flag, out, FIXED: tl.constexpr):
    shmem.putmem_signal(box, src, 32, flag, 1, shmem.ACLSHMEM_SIGNAL_SET, right())  # fault
    while tl.atomic_cas(flag, 1, 0, scope="sys" if FIXED else "gpu") == 0:  # fault
        pass
    copy(out, box)  # fault


@case("deadlock", "waits for > 1 and sees 1")
@triton.jit
def wrong_value(flag, FIXED: tl.constexpr):
    shmem.signal_op(flag, 1, shmem.ACLSHMEM_SIGNAL_ADD, right())
    shmem.signal_wait_until(flag, shmem.ACLSHMEM_CMP_GT, 0 if FIXED else 1)  # fault


@case("collective mismatch", "meet each other")
@triton.jit
def collectives_differ(FIXED: tl.constexpr):
    if FIXED or shmem.my_pe() == 0:
        shmem.sync_all()  # fault
    else:
        shmem.barrier_all()  # fault


@case("deadlock", "waits for PE 1")
@triton.jit
def barrier_on_one_pe(FIXED: tl.constexpr):
    if FIXED or shmem.my_pe() == 0:
        shmem.barrier_all_vec()  # fault


@case("collective mismatch", "same collective", programs=2)
@triton.jit
def programs_disagree(FIXED: tl.constexpr):
    if FIXED or tl.program_id(0) == 0:
        shmem.barrier_all()  # fault
    else:
        shmem.sync_all()  # fault


@case("out of bounds", "`flag`")
@triton.jit
def put_past_the_end(flag, FIXED: tl.constexpr):
    shmem.int_p(flag + (3 if FIXED else 4), 1, right())  # fault


@case("not symmetric")
@triton.jit
def private_destination(flag, out, FIXED: tl.constexpr):
    shmem.signal_op(flag if FIXED else out, 1, shmem.ACLSHMEM_SIGNAL_SET, right())  # fault


@case("not symmetric", "own pointer")
@triton.jit
def address_of_a_peer(src, box, FIXED: tl.constexpr):
    shmem.putmem(box if FIXED else shmem.remote_ptr(box, right()), src, 32, right())  # fault


@case("use after free", "`box`", frees=aclshmem_free_tensor)
@triton.jit
def use_after_free(box, out):
    shmem.getmem(out, box, 32, right())  # fault


@case("misaligned")
@triton.jit
def misaligned_atomic(flag, FIXED: tl.constexpr):
    word = (flag + (2 if FIXED else 1)).to(tl.pointer_type(tl.int64))
    shmem.atomic_op(word, 1, 0, shmem.ACLSHMEM_AMO_ADD)  # fault


@case("PE out of range")
@triton.jit
def ring_does_not_wrap(src, out, FIXED: tl.constexpr):
    for pe in range(shmem.n_pes() + (0 if FIXED else 1)):
        tl.store(out + pe, shmem.g(src, pe))  # fault
