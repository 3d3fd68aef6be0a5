"""Softmax, its gradient, and cross-entropy."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .grid import block_for, cdiv


@triton.jit
def softmax_kernel(x_ptr, out_ptr, m, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    first = tl.program_id(0) * ROWS
    columns = tl.arange(0, BLOCK)
    mask = columns < n
    for row in range(first, tl.minimum(first + ROWS, m)):
        x = tl.load(x_ptr + row * n + columns, mask=mask, other=-float("inf"))
        numerator = tl.exp(x - tl.max(x, axis=0))
        tl.store(out_ptr + row * n + columns, numerator / tl.sum(numerator, axis=0), mask=mask)


@triton.jit
def softmax_backward_kernel(dy_ptr, y_ptr, dx_ptr, m, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    offsets = rows * n + columns
    mask = (rows < m) & (columns < n)
    dy = tl.load(dy_ptr + offsets, mask=mask, other=0.0)
    y = tl.load(y_ptr + offsets, mask=mask, other=0.0)
    tl.store(dx_ptr + offsets, y * (dy - tl.sum(dy * y, axis=1)[:, None]), mask=mask)


@triton.jit
def cross_entropy_kernel(logits_ptr, target_ptr, loss_ptr, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    logits_ptr += row * n
    largest = -float("inf")
    total = 0.0
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(logits_ptr + columns, mask=columns < n, other=-float("inf"))
        new_largest = tl.maximum(largest, tl.max(x, axis=0))
        total = total * tl.exp(largest - new_largest) + tl.sum(tl.exp(x - new_largest), axis=0)
        largest = new_largest
    chosen = tl.load(logits_ptr + tl.load(target_ptr + row))
    tl.store(loss_ptr + row, largest + tl.log(total) - chosen)


def softmax(x: Tensor, *, rows: int = 8) -> Tensor:
    m, n = x.shape
    out = torch.empty_like(x)
    softmax_kernel[(cdiv(m, rows),)](x, out, m, n, rows, block_for(n))
    return out


def softmax_backward(dy: Tensor, y: Tensor, *, rows: int = 1) -> Tensor:
    m, n = y.shape
    dx = torch.empty_like(y)
    softmax_backward_kernel[(cdiv(m, rows),)](dy, y, dx, m, n, rows, block_for(n))
    return dx


def cross_entropy(logits: Tensor, target: Tensor, *, block: int = 4096) -> Tensor:
    m, n = logits.shape
    loss = torch.empty(m)
    cross_entropy_kernel[(m,)](logits, target, loss, n, block)
    return loss
