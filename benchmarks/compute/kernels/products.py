"""Matrix-vector product, matmul, and matmul with 4-bit weights."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .grid import block_for, cdiv

# The rows of a 4-bit weight matrix that share a scale and a zero point.
GROUP = 128


@triton.jit
def matvec_kernel(a_ptr, x_ptr, y_ptr, m, n, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    total = tl.zeros([BLOCK_M], dtype=tl.float32)
    for start in range(0, n, BLOCK_N):
        columns = start + tl.arange(0, BLOCK_N)
        mask = (rows[:, None] < m) & (columns[None, :] < n)
        a = tl.load(a_ptr + rows[:, None] * n + columns[None, :], mask=mask, other=0.0)
        x = tl.load(x_ptr + columns, mask=columns < n, other=0.0)
        total += tl.sum(a * x[None, :], axis=1)
    tl.store(y_ptr + rows, total, mask=rows < m)


@triton.jit
def matmul_kernel(
    a_ptr,
    b_ptr,
    c_ptr,
    m,
    n,
    k,
    stride_am,
    stride_ak,
    stride_bk,
    stride_bn,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP_M: tl.constexpr,
):
    # Neighbouring programs take tiles from GROUP_M rows, column by column, to reuse operands.
    group_size = GROUP_M * tl.cdiv(n, BLOCK_N)
    first = tl.program_id(0) // group_size * GROUP_M
    height = tl.minimum(tl.cdiv(m, BLOCK_M) - first, GROUP_M)
    place = tl.program_id(0) % group_size
    rows = (first + place % height) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = place // height * BLOCK_N + tl.arange(0, BLOCK_N)
    depth = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + (rows % m)[:, None] * stride_am + depth[None, :] * stride_ak
    b_ptrs = b_ptr + depth[:, None] * stride_bk + (columns % n)[None, :] * stride_bn
    total = tl.zeros([BLOCK_M, BLOCK_N], dtype=tl.float32)
    for start in range(0, k, BLOCK_K):
        a = tl.load(a_ptrs, mask=depth[None, :] < k - start, other=0.0)
        b = tl.load(b_ptrs, mask=depth[:, None] < k - start, other=0.0)
        total = tl.dot(a, b, total)
        a_ptrs += BLOCK_K * stride_ak
        b_ptrs += BLOCK_K * stride_bk
    mask = (rows[:, None] < m) & (columns[None, :] < n)
    c_ptrs = c_ptr + rows[:, None] * n + columns[None, :]
    tl.store(c_ptrs, total.to(c_ptr.dtype.element_ty), mask=mask)


@triton.jit
def int4_matmul_kernel(
    a_ptr,
    packed_ptr,
    scale_ptr,
    zero_ptr,
    c_ptr,
    m,
    n,
    k,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    GROUP: tl.constexpr,
):
    rows = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    depth = tl.arange(0, GROUP)
    a_ptrs = a_ptr + rows[:, None] * k + depth[None, :]
    # As in GPTQ, an int32 holds eight successive rows of one column.
    packed_ptrs = packed_ptr + (depth // 8)[:, None] * n + columns[None, :]
    shift = (depth % 8 * 4)[:, None]
    total = tl.zeros([BLOCK_M, BLOCK_N], dtype=tl.float32)
    for group in range(k // GROUP):
        a = tl.load(a_ptrs, mask=rows[:, None] < m, other=0.0)
        packed = tl.load(packed_ptrs, mask=columns[None, :] < n, other=0)
        scale = tl.load(scale_ptr + group * n + columns, mask=columns < n, other=0.0)
        zero = tl.load(zero_ptr + group * n + columns, mask=columns < n, other=0.0)
        b = (((packed >> shift) & 15) - 8).to(tl.float32) * scale[None, :] + zero[None, :]
        total = tl.dot(a.to(tl.float32), b, total)
        a_ptrs += GROUP
        packed_ptrs += GROUP // 8 * n
    mask = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(
        c_ptr + rows[:, None] * n + columns[None, :], total.to(a_ptr.dtype.element_ty), mask=mask
    )


def matvec(a: Tensor, x: Tensor, *, block_m: int = 32, block_n: int = 4096) -> Tensor:
    m, n = a.shape
    y = torch.empty(m)
    matvec_kernel[(cdiv(m, block_m),)](a, x, y, m, n, block_m, block_n)
    return y


def matmul(
    a: Tensor, b: Tensor, *, block_m: int = 0, block_n: int = 256, block_k: int = 256
) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    # Ragged tiles differ in cost, and smaller ones share out more evenly.
    ragged = m % 256 or n % 256
    block_m = block_m or (128 if ragged else 256)
    c = torch.empty(m, n, dtype=a.dtype)
    matmul_kernel[(cdiv(m, block_m) * cdiv(n, block_n),)](
        a, b, c, m, n, k, *a.stride(), *b.stride(), block_m, block_n, block_k, 8
    )
    return c


def int4_matmul(
    a: Tensor, packed: Tensor, scale: Tensor, zero: Tensor, *, block_m: int = 16, block_n: int = 64
) -> Tensor:
    (m, k), n = a.shape, packed.shape[1]
    c = torch.empty(m, n, dtype=a.dtype)
    block_m = min(block_m, block_for(m))
    int4_matmul_kernel[(cdiv(n, block_n), cdiv(m, block_m))](
        a, packed, scale, zero, c, m, n, k, block_m, block_n, GROUP
    )
    return c
