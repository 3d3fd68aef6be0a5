"""Prints, for each of some seeds, the order in which things happened in a job with no fault.

TILEWIRE_CHECK=1 python -m checker.orders 1 2 3
"""

import json
import sys

import numpy as np
import triton
import triton.language as tl

import tilewire
import tilewire.language as tw
from checker.corpus import right
from checker.forking import run_forked

N_PES, PROGRAMS, ROUNDS = 3, 4, 16


@triton.jit
def draw(counter, tickets):
    tl.store(tickets + tl.program_id(0), tw.atomic_add(counter, 1, 0))


@triton.jit
def overtake(words, overtaken, rounds, FENCE: tl.constexpr):
    """Notes each round in which the later of two puts was seen without the earlier."""
    for step in range(rounds):
        first, second = words + 2 * step, words + 2 * step + 1
        tw.put_value(first, 1, right())
        if FENCE:
            tw.fence()
        tw.put_value(second, 1, right())
        tw.wait_until(second, "==", 1)
        tl.store(overtaken + step, 1 - tw.atomic_fetch(first, tw.my_pe()))


def be_pe(pe):
    seen = {"tickets": np.zeros(PROGRAMS, np.int32)}
    draw[(PROGRAMS,)](tilewire.zeros(1, np.int32), seen["tickets"])
    for name, fence in (("unfenced", False), ("fenced", True)):
        seen[name] = np.zeros(ROUNDS, np.int32)
        overtake[(1,)](tilewire.zeros(2 * ROUNDS, np.int32), seen[name], ROUNDS, fence)
    if pe == 0:
        print(json.dumps({name: array.tolist() for name, array in seen.items()}), flush=True)


def main():
    array = np.zeros(1, np.int32)
    draw.warmup(array, array, grid=(1,))._init_handles()
    for fence in (False, True):
        overtake.warmup(array, array, ROUNDS, fence, grid=(1,))._init_handles()
    for seed in sys.argv[1:]:
        outcome = run_forked(be_pe, N_PES, seed)
        assert outcome == {"statuses": [0] * N_PES, "errors": ""}, outcome


if __name__ == "__main__":
    main()
