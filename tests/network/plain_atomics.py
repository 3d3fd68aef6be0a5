"""Triton's own atomics on symmetric memory, in a job whose network carries the library's."""

import sys

import numpy as np
import triton
import triton.language as tl

import tilewire
import tilewire.language as tw

WORDS = 8
RULES = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "xchg": lambda old, new: new,
}


@triton.jit
def update(OP: tl.constexpr, dest, value, mask):
    if OP == "add":
        old = tl.atomic_add(dest, value, mask, sem="relaxed", scope="sys")
    elif OP == "max":
        old = tl.atomic_max(dest, value, mask)
    elif OP == "min":
        old = dest.atomic_min(value, mask)
    elif OP == "and":
        old = tl.atomic_and(dest, value, mask)
    elif OP == "or":
        old = tl.atomic_or(dest, value, mask)
    elif OP == "xor":
        old = tl.atomic_xor(dest, value, mask)
    else:
        old = tl.atomic_xchg(dest, value, mask)
    return old


@triton.jit
def update_tile(words, private, values, olds, pe, OP: tl.constexpr):
    """Element 3 is masked off, and element 5 lies in private memory."""
    at = 4 * tl.arange(0, 2)[:, None] + tl.arange(0, 4)[None, :]
    dest = tl.where(at == 5, private + at, tw.remote_ptr(words, pe) + at)
    tl.store(olds + at, update(OP, dest, tl.load(values + at), at != 3), at != 3)


@triton.jit
def swap_if_equal(words, olds):
    at = tl.arange(0, 2)
    tl.store(olds + at, tl.atomic_cas(words + at, at * 0, at + 7))
    tl.store(olds + 2, tl.atomic_cas(words, 7, 9))


@triton.jit
def count(word, REPEATS: tl.constexpr):
    for _ in range(REPEATS):
        tl.atomic_add(word, 1)


@triton.jit
def add_in_turn(word, MIXED: tl.constexpr):
    tw.atomic_add(word, 1, 0)
    if MIXED:
        tl.atomic_add(word, 10)
    tw.atomic_add(word, 100, 0)


def values():
    """Each PE updates the next one's words, through its mapping of them."""
    me = tilewire.my_pe()
    cases = [(op, np.int32) for op in RULES] + [("max", np.uint64), ("add", np.float16)]
    for op, dtype in [*cases, ("max", np.float32), ("min", np.float64)]:
        before, new = np.random.default_rng(1).integers(-99, 99, (2, WORDS)).astype(dtype)
        words, private, olds = tilewire.zeros(WORDS, dtype), before.copy(), np.zeros(WORDS, dtype)
        words[:] = before
        new.flags.writeable = False
        tilewire.barrier_all()
        update_tile[(1,)](words, private, new, olds, 1 - me, op)
        tilewire.barrier_all()
        at, after = np.arange(WORDS), RULES[op](before, new)
        np.testing.assert_array_equal(words, np.where((at == 3) | (at == 5), before, after), op)
        np.testing.assert_array_equal(private, np.where(at == 5, after, before), op)
        np.testing.assert_array_equal(olds, np.where(at == 3, 0, before), op)
    words, olds = tilewire.zeros(2, np.int32), np.zeros(3, np.int32)
    words[1] = 4
    swap_if_equal[(1,)](words, olds)
    assert (words.tolist(), olds.tolist()) == ([9, 4], [0, 4, 7])
    # Such a kernel does not count as one that signals, for which Triton's autotuner is refused.
    configs = [triton.Config({"REPEATS": 1}, num_warps=warps) for warps in (1, 2)]
    triton.autotune(configs, key=[], do_bench=lambda call, **_: [1] * 3)(count)[(1,)](olds)
    assert olds[0] == 1


def library_alone(is_mixed=False):
    word = tilewire.zeros(1, np.int32)
    add_in_turn[(1,)](word, is_mixed)
    print(word[0])


def mixed():
    library_alone(is_mixed=True)


if __name__ == "__main__":
    # A kernel that calls nothing of the library needs no job.
    private = np.zeros(1, np.int32)
    count[(3,)](private, 5)
    assert private[0] == 15
    tilewire.init()
    globals()[sys.argv[1]]()
