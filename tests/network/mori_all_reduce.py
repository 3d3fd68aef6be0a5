"""The two kinds of all-reduce that MORI has as examples, with only MORI's functions.

One reads its peers through `ptr_p2p`, so they must stay mapped. In the other a plain atomic and
the network's signals raise neighbouring words, and programs wait for siblings that start later.
"""

import numpy as np
import triton
import triton.language as tl

import mori.ir
import mori.ir.triton as device
import mori.shmem as host

ADD = tl.constexpr(mori.ir.SIGNAL_ADD)
LENGTH, PARTS = 64 * 7168, 4


@triton.jit
def pull(values, total, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    result = tl.zeros([BLOCK], tl.float32)
    for pe in range(device.n_pes()):
        theirs = device.ptr_p2p(values.to(tl.uint64, bitcast=True), device.my_pe(), pe)
        result += tl.load(theirs.to(values.dtype, bitcast=True) + lanes)
    tl.store(total + lanes, result)


@triton.jit
def push(values, inboxes, counts, total, PART: tl.constexpr, BLOCK: tl.constexpr):
    """The grid is the parts of the vector by the PEs that they go to."""
    me, parts, pes = device.my_pe(), tl.num_programs(0), tl.num_programs(1)
    start, target = tl.program_id(0) * PART, tl.program_id(1)
    inbox = inboxes + me * parts * PART + start
    if target == me:
        for offset in range(0, PART, BLOCK):
            lanes = offset + tl.arange(0, BLOCK)
            tl.store(inbox + lanes, tl.load(values + start + lanes))
        tl.atomic_add(counts + me, 1, sem="release")
    else:
        device.putmem_nbi_signal_block(
            inbox, values + start, 2 * PART, counts + me, 1, ADD, target, 0
        )
        device.quiet_thread()

    for pe in range(pes):
        device.uint64_wait_until_equals(counts + pe, parts)
    for offset in range(target * BLOCK, PART, pes * BLOCK):
        lanes = start + offset + tl.arange(0, BLOCK)
        result = tl.zeros([BLOCK], tl.float32)
        for pe in range(pes):
            result += tl.load(inboxes + pe * parts * PART + lanes)
        tl.store(total + lanes, result)


def main():
    host.shmem_mpi_init()
    me, pes = host.shmem_mype(), host.shmem_npes()
    everyone = np.random.default_rng(1).integers(-999, 999, (pes, LENGTH)).astype(np.float16)
    values = host.mori_shmem_create_tensor((LENGTH,), np.float16)
    inboxes = host.mori_shmem_create_tensor((pes, LENGTH), np.float16)
    counts = host.mori_shmem_create_tensor((pes,), np.int64)
    values[:], counts[:] = everyone[me], 0
    host.shmem_barrier_all()

    pulled, pushed = np.zeros((2, LENGTH), np.float32)
    options = {"BLOCK": 4096, "extern_libs": device.get_extern_libs()}
    pull[(LENGTH // 4096,)](values, pulled, **options)
    push[PARTS, pes](values, inboxes, counts, pushed, LENGTH // PARTS, **options)
    for total in (pulled, pushed):
        np.testing.assert_array_equal(total, everyone.sum(axis=0, dtype=np.float32))
    print("both sums match")
    host.shmem_finalize()


if __name__ == "__main__":
    main()
