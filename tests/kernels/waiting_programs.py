"""Kernels whose programs wait for their siblings. As a script, it runs and checks them all.

Each waits for programs later in the grid too, which have not started when threads are few.
"""

import numpy as np
import triton
import triton.language as tl
from numpy.testing import assert_array_equal

PROGRAMS, BLOCK = 24, 32


@triton.jit
def add_under_lock(x_ptr, total_ptr, lock_ptr, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * BLOCK + offsets)
    for _ in range(50):
        while tl.atomic_cas(lock_ptr, 0, 1) == 1:
            pass
        tl.store(total_ptr + offsets, tl.load(total_ptr + offsets) + x)
        tl.atomic_xchg(lock_ptr, 0)


@triton.jit
def split_k(a_ptr, b_ptr, c_ptr, turn_ptr, BLOCK: tl.constexpr):
    """The parts add to the result in turn, from the last to the first."""
    part = tl.program_id(0)
    tile = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    start = part * BLOCK * BLOCK
    product = tl.dot(tl.load(a_ptr + start + tile), tl.load(b_ptr + start + tile))
    while tl.atomic_add(turn_ptr, 0, sem="acquire") != tl.num_programs(0) - 1 - part:
        pass
    tl.store(c_ptr + tile, tl.load(c_ptr + tile) + product)
    tl.atomic_add(turn_ptr, 1, sem="release")


@triton.jit
def look_back_scan(x_ptr, out_ptr, state_ptr, BLOCK: tl.constexpr):
    """A state is four times a sum, plus 1 if that is of its block, or 2 if of all up to there."""
    block = tl.num_programs(0) - 1 - tl.program_id(0)
    offsets = block * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets)
    tl.atomic_xchg(state_ptr + block, tl.sum(x) * 4 + 1)
    before = 0
    other = block - 1
    while other >= 0:
        state = tl.load(state_ptr + other, volatile=True)
        if state != 0:
            before += state >> 2
            other = tl.where((state & 2) != 0, -1, other - 1)
    tl.atomic_xchg(state_ptr + block, (before + tl.sum(x)) * 4 + 2)
    tl.store(out_ptr + offsets, before + tl.cumsum(x, 0))


@triton.jit
def rotate_after_barrier(x_ptr, arrived_ptr, BLOCK: tl.constexpr):
    """Each program holds a loaded block while it waits for all the others."""
    offsets = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * BLOCK + offsets)
    tl.atomic_add(arrived_ptr, 1)
    while tl.atomic_max(arrived_ptr, 0) < tl.num_programs(0):
        pass
    tl.store(x_ptr + (tl.program_id(0) + 1) % tl.num_programs(0) * BLOCK + offsets, x)


def zeros(*shape):
    return np.zeros(shape, np.int32)


def main():
    random, grid = np.random.default_rng(0), (PROGRAMS,)
    x = random.integers(100, size=(PROGRAMS, BLOCK), dtype=np.int32)

    add_under_lock[grid](x, total := zeros(BLOCK), zeros(1), BLOCK)
    assert_array_equal(total, 50 * x.sum(0))

    a, b = random.integers(9, size=(2, PROGRAMS, BLOCK, BLOCK)).astype(np.float32)
    split_k[grid](a, b, c := np.zeros_like(a[0]), zeros(1), BLOCK)
    assert_array_equal(c, (a @ b).sum(0))

    look_back_scan[grid](x, sums := zeros(x.size), zeros(PROGRAMS), BLOCK)
    assert_array_equal(sums, x.cumsum())

    rotate_after_barrier[grid](rotated := x.copy(), zeros(1), BLOCK)
    assert_array_equal(rotated, np.roll(x, 1, axis=0))


if __name__ == "__main__":
    main()
