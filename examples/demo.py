"""A matrix product that is split across PEs and summed from inside the kernel.

Each PE holds a slice of the inner dimension. A program multiplies one tile of its PE's slice, tells
every PE that the tile is ready, and adds up that tile from all of them. Run it with

    tilewire run -n 2 examples/demo.py
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import triton
import triton.language as tl

import tilewire
import tilewire.language as tw

SIZE = 1024
BLOCK = 128
ROUNDS = 10


@triton.jit(do_not_specialize=["arrivals"])
def matmul_all_reduce(
    a, b, c, partial, ready, arrivals, n, k, BLOCK: tl.constexpr, BLOCK_K: tl.constexpr
):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    product = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        x = tl.load(a + rows * k + inner[None, :], mask=inner[None, :] < k, other=0.0)
        y = tl.load(b + inner[:, None] * n + columns, mask=inner[:, None] < k, other=0.0)
        product = tl.dot(x, y, product, input_precision="ieee")

    tile = rows * n + columns
    tl.store(partial + tile, product)
    # A signal follows the program's earlier stores, so whoever sees it can read the tile.
    flag = ready + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    for pe in range(tw.n_pes()):
        tw.signal(flag, 1, pe, op="add")
    tw.wait_until(flag, ">=", arrivals)

    # Every PE adds in the same order, and so gets the same bits.
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for pe in range(tw.n_pes()):
        total += tw.load(partial + tile, pe)
    tl.store(c + tile, total)


def best_time(run: Callable[[], object], between: Callable[[], None] = lambda: None) -> float:
    times = []
    for _ in range(ROUNDS):
        between()
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> int:
    tilewire.init()
    me, pes = tilewire.my_pe(), tilewire.n_pes()
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), dtype=np.float32)
    mine = slice(me * SIZE // pes, (me + 1) * SIZE // pes)
    a_shard, b_shard = np.ascontiguousarray(a[:, mine]), b[mine]
    c = np.empty_like(a)

    tiles = SIZE // BLOCK
    partial = tilewire.zeros((SIZE, SIZE), np.float32)
    ready = tilewire.zeros((tiles, tiles), np.int32)
    arrivals = 0

    def multiply() -> None:
        nonlocal arrivals
        arrivals += pes
        matmul_all_reduce[tiles, tiles](
            a_shard, b_shard, c, partial, ready, arrivals, SIZE, len(b_shard), BLOCK, BLOCK_K=64
        )

    # The barrier keeps a PE from overwriting tiles that a slower one is still reading.
    ours = best_time(multiply, between=tilewire.barrier_all)
    tilewire.barrier_all()
    error = float(np.abs(c - a.astype(np.float64) @ b).max())
    if not error < 1e-3:
        print(f"PE {me}: the result is off by {error}", file=sys.stderr)
        return 1
    tilewire.barrier_all()

    if me == 0:
        print(f"{SIZE} x {SIZE} x {SIZE} on {pes} PEs matches NumPy (largest error {error:.1e})")
        print(f"  Tilewire, all PEs:     {ours * 1e3:6.1f} ms")
        print(f"  NumPy, one PE's cores: {best_time(lambda: a @ b) * 1e3:6.1f} ms")
    return 0


if __name__ == "__main__":
    sys.exit(main())
