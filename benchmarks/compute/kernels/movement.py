"""Transpose, cumulative sum and embedding look-up."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .grid import block_for, cdiv


@triton.jit
def transpose_kernel(x_ptr, out_ptr, m, n, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    tile = tl.load(
        x_ptr + rows[:, None] * n + columns[None, :],
        mask=(rows[:, None] < m) & (columns[None, :] < n),
    )
    tl.store(
        out_ptr + columns[:, None] * m + rows[None, :],
        tl.trans(tile),
        mask=(columns[:, None] < n) & (rows[None, :] < m),
    )


@triton.jit
def cumsum_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * n + columns
    x = tl.load(x_ptr + offsets, mask=columns < n, other=0.0)
    tl.store(out_ptr + offsets, tl.cumsum(x, axis=0), mask=columns < n)


@triton.jit
def embedding_kernel(
    index_ptr, table_ptr, out_ptr, m, n, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr
):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.arange(0, BLOCK_N)
    index = tl.load(index_ptr + rows, mask=rows < m, other=0)
    mask = (rows[:, None] < m) & (columns[None, :] < n)
    vectors = tl.load(table_ptr + index[:, None] * n + columns[None, :], mask=mask)
    tl.store(out_ptr + rows[:, None] * n + columns[None, :], vectors, mask=mask)


def transpose(x: Tensor, *, block_m: int = 128, block_n: int = 64) -> Tensor:
    m, n = x.shape
    out = torch.empty(n, m)
    transpose_kernel[(cdiv(m, block_m), cdiv(n, block_n))](x, out, m, n, block_m, block_n)
    return out


def cumsum(x: Tensor) -> Tensor:
    m, n = x.shape
    out = torch.empty_like(x)
    cumsum_kernel[(m,)](x, out, n, block_for(n))
    return out


def embedding(index: Tensor, table: Tensor, *, block_m: int = 64) -> Tensor:
    m, n = index.numel(), table.shape[1]
    out = torch.empty(m, n)
    embedding_kernel[(cdiv(m, block_m),)](index, table, out, m, n, block_m, block_for(n))
    return out
