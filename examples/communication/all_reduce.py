"""Sums a vector over all PEs in two ways: by reading the peers, and by sending to them.

tilewire run -n 4 examples/communication/all_reduce.py
"""

import numpy as np
import triton
import triton.language as tl

import tilewire
import tilewire.language as tw


@triton.jit
def sum_by_reading(values, total, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    result = tl.zeros([BLOCK], tl.float32)
    for pe in range(tw.n_pes()):
        result += tw.load(values + offsets, pe, inside)
    tl.store(total + offsets, result, inside)


@triton.jit
def sum_by_sending(values, inboxes, arrived, total, count, BLOCK: tl.constexpr):
    block = tl.program_id(0)
    start = block * BLOCK
    inbox = inboxes + tw.my_pe() * count + start
    length = min(BLOCK, count - start)
    for pe in range(tw.n_pes()):
        tw.put_signal_nbi(inbox, values + start, length, arrived + block, 1, pe, "add")
    tw.wait_until(arrived + block, "==", tw.n_pes())

    offsets = start + tl.arange(0, BLOCK)
    inside = offsets < count
    result = tl.zeros([BLOCK], tl.float32)
    for pe in range(tw.n_pes()):
        result += tl.load(inboxes + pe * count + offsets, inside)
    tl.store(total + offsets, result, inside)
    tw.quiet()


def main() -> None:
    tilewire.init()
    me, n_pes = tilewire.my_pe(), tilewire.n_pes()
    count, block = 100_003, 4096
    grid = (triton.cdiv(count, block),)
    everyone = np.random.default_rng(0).random((n_pes, count), np.float32)

    values = tilewire.zeros(count, np.float32)
    values[:] = everyone[me]
    # A peer must have written its values before they are read.
    tilewire.barrier_all()
    read = np.empty(count, np.float32)
    sum_by_reading[grid](values, read, count, BLOCK=block)

    # Here the signals do the ordering, block by block.
    inboxes = tilewire.zeros((n_pes, count), np.float32)
    arrived = tilewire.zeros(grid, np.int32)
    sent = np.empty(count, np.float32)
    sum_by_sending[grid](values, inboxes, arrived, sent, count, BLOCK=block)

    for total in (read, sent):
        np.testing.assert_allclose(total, everyone.sum(axis=0), rtol=1e-6)
    print(f"PE {me}: both sums match NumPy")
    tilewire.finalize()


if __name__ == "__main__":
    main()
