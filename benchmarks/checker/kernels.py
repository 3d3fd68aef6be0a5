"""Prints the best time, over a given number of calls, of some kernels that do not communicate."""

import json
import sys
import timeit

import torch
import triton
import triton.language as tl

from benchmarks.compute.kernels import elementwise, products, softmax
from benchmarks.compute.timing import keep_freed_memory

BINS, BLOCK = 256, 1024


@triton.jit
def histogram(values, counts, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(counts + tl.load(values + offsets), 1)


def main(calls: int) -> None:
    keep_freed_memory()
    torch.manual_seed(0)
    x = torch.randn(1024, 1024)
    values = torch.randint(BINS, (x.numel(),), dtype=torch.int32)
    counts = torch.zeros(BINS, dtype=torch.int32)
    kernels = {
        "add": lambda: elementwise.add(x.view(-1), x.view(-1)),
        "softmax": lambda: softmax.softmax(x),
        "matmul": lambda: products.matmul(x, x),
        "histogram": lambda: histogram[(len(values) // BLOCK,)](values, counts, BLOCK),
    }
    times = {name: timeit.repeat(call, number=1, repeat=calls) for name, call in kernels.items()}
    print(json.dumps({name: min(seconds) * 1e3 for name, seconds in times.items()}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
