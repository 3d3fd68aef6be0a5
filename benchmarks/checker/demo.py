"""One PE of the demo at a given size. Prints its kernel's best time and its peak memory."""

import json
import resource
import sys
import time

import numpy as np
from examples.demo import BLOCK, ROUNDS, matmul_all_reduce

import tilewire


def main(size: int) -> None:
    tilewire.init()
    pes, tiles = tilewire.n_pes(), size // BLOCK
    depth = size // pes
    a, b = np.ones((size, depth), np.float32), np.ones((depth, size), np.float32)
    c = np.empty((size, size), np.float32)
    partial, ready = tilewire.zeros(c.shape, np.float32), tilewire.zeros((tiles, tiles), np.int32)
    times = []
    for turn in range(1, ROUNDS + 1):
        tilewire.barrier_all()
        start = time.perf_counter()
        matmul_all_reduce[tiles, tiles](a, b, c, partial, ready, turn * pes, size, depth, BLOCK, 64)
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.testing.assert_equal((c.min(), c.max()), (size, size))
    print(json.dumps({"ms": min(times) * 1e3, "MiB": peak / 1024}))
    tilewire.finalize()


if __name__ == "__main__":
    main(int(sys.argv[1]))
