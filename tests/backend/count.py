"""Launches a kernel through the disk cache. As a script, it does so in several forked processes."""

import os
import sys

import numpy as np
import triton
import triton.language as tl


@triton.jit
def count(out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, at)


def launch(block=4):
    """A new JITFunction each time, so that Triton's cache in memory plays no part."""
    hits = []
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
        out = np.zeros(1024, np.int32)
        triton.jit(count.fn)[(1024 // block,)](out, block)
    np.testing.assert_array_equal(out, np.arange(1024))
    return hits[0]


def launch_in_children(processes, block):
    """The children run together, and each compiles the kernel unless it finds it cached."""
    children = []
    for _ in range(processes):
        if (child := os.fork()) == 0:
            launch(block)
            sys.exit()
        children.append(child)
    return [os.waitpid(child, 0)[1] for child in children]


if __name__ == "__main__":
    launch()
    print(launch_in_children(4, block=16), launch(16), launch())
