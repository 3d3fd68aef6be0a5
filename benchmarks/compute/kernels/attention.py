"""Causal flash attention."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .grid import cdiv


@triton.jit
def _attend(
    state, q, k_ptr, v_ptr, rows, begin, end, length, BLOCK_N: tl.constexpr, CAUSAL: tl.constexpr
):
    """Folds the keys in [begin, end) into the running softmax."""
    out, largest, total = state
    WIDTH: tl.constexpr = q.shape[1]
    for start in range(begin, end, BLOCK_N):
        keys = start + tl.arange(0, BLOCK_N)
        offsets = keys[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
        k = tl.load(k_ptr + offsets, mask=keys[:, None] < length, other=0.0)
        scores = tl.dot(q, tl.trans(k))
        if CAUSAL:
            scores = tl.where(rows[:, None] >= keys[None, :], scores, -float("inf"))
        new_largest = tl.maximum(largest, tl.max(scores, axis=1))
        p = tl.exp2(scores - new_largest[:, None])
        decay = tl.exp2(largest - new_largest)
        total = total * decay + tl.sum(p, axis=1)
        v = tl.load(v_ptr + offsets, mask=keys[:, None] < length, other=0.0)
        out = tl.dot(p, v, out * decay[:, None])
        largest = new_largest
    return out, largest, total


@triton.jit
def attention_kernel(
    q_ptr,
    k_ptr,
    v_ptr,
    out_ptr,
    length,
    scale,
    WIDTH: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    tl.static_assert(BLOCK_M % BLOCK_N == 0)
    first = tl.program_id(0) * BLOCK_M
    head = tl.program_id(1) * length * WIDTH
    rows = first + tl.arange(0, BLOCK_M)
    offsets = head + rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    mask = rows[:, None] < length
    q = tl.load(q_ptr + offsets, mask=mask, other=0.0) * (scale * 1.4426950408889634)
    state = (
        tl.zeros([BLOCK_M, WIDTH], dtype=tl.float32),
        tl.full([BLOCK_M], -float("inf"), dtype=tl.float32),
        tl.zeros([BLOCK_M], dtype=tl.float32),
    )
    k_ptr += head
    v_ptr += head
    end = tl.minimum(first + BLOCK_M, length)
    state = _attend(state, q, k_ptr, v_ptr, rows, 0, first, length, BLOCK_N, False)
    out, _, total = _attend(state, q, k_ptr, v_ptr, rows, first, end, length, BLOCK_N, True)
    tl.store(out_ptr + offsets, out / total[:, None], mask=mask)


def attention(q: Tensor, k: Tensor, v: Tensor, *, block_m: int = 128, block_n: int = 64) -> Tensor:
    batch, heads, length, width = q.shape
    out = torch.empty_like(q)
    attention_kernel[(cdiv(length, block_m), batch * heads)](
        q, k, v, out, length, width**-0.5, width, block_m, block_n
    )
    return out
