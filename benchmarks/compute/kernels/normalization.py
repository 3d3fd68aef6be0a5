"""Layer norm and RMS norm, forward and backward."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .grid import block_for, cdiv

EPSILON = 1e-5


@triton.jit
def layer_norm_kernel(x_ptr, w_ptr, b_ptr, y_ptr, mean_ptr, rstd_ptr, n, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    mask = columns < n
    x = tl.load(x_ptr + row * n + columns, mask=mask, other=0.0)
    mean = tl.sum(x, axis=0) / n
    centred = tl.where(mask, x - mean, 0.0)
    rstd = tl.rsqrt(tl.sum(centred * centred, axis=0) / n + eps)
    w = tl.load(w_ptr + columns, mask=mask)
    b = tl.load(b_ptr + columns, mask=mask)
    tl.store(y_ptr + row * n + columns, centred * rstd * w + b, mask=mask)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)


@triton.jit
def layer_norm_backward_kernel(
    dy_ptr, x_ptr, w_ptr, mean_ptr, rstd_ptr, dx_ptr, partial_ptr, m, n, rows, BLOCK: tl.constexpr
):
    program = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    mask = columns < n
    w = tl.load(w_ptr + columns, mask=mask, other=0.0)
    dw = tl.zeros([BLOCK], dtype=tl.float32)
    db = tl.zeros([BLOCK], dtype=tl.float32)
    for row in range(program * rows, tl.minimum((program + 1) * rows, m)):
        x = tl.load(x_ptr + row * n + columns, mask=mask, other=0.0)
        dy = tl.load(dy_ptr + row * n + columns, mask=mask, other=0.0)
        rstd = tl.load(rstd_ptr + row)
        normalized = (x - tl.load(mean_ptr + row)) * rstd
        wdy = w * dy
        c1 = tl.sum(normalized * wdy, axis=0) / n
        c2 = tl.sum(wdy, axis=0) / n
        tl.store(dx_ptr + row * n + columns, (wdy - (normalized * c1 + c2)) * rstd, mask=mask)
        dw += dy * normalized
        db += dy
    tl.store(partial_ptr + 2 * program * n + columns, dw, mask=mask)
    tl.store(partial_ptr + (2 * program + 1) * n + columns, db, mask=mask)


@triton.jit
def rms_norm_kernel(x_ptr, w_ptr, y_ptr, n, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * n + columns
    mask = columns < n
    x = tl.load(x_ptr + offsets, mask=mask, other=0.0)
    rstd = tl.rsqrt(tl.sum(x * x, axis=0) / n + eps)
    tl.store(y_ptr + offsets, x * rstd * tl.load(w_ptr + columns, mask=mask), mask=mask)


@triton.jit
def rms_norm_backward_kernel(
    dy_ptr, x_ptr, w_ptr, rstd_ptr, dx_ptr, partial_ptr, m, n, rows, BLOCK: tl.constexpr
):
    program = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    mask = columns < n
    w = tl.load(w_ptr + columns, mask=mask, other=0.0)
    dw = tl.zeros([BLOCK], dtype=tl.float32)
    for row in range(program * rows, tl.minimum((program + 1) * rows, m)):
        x = tl.load(x_ptr + row * n + columns, mask=mask, other=0.0)
        dy = tl.load(dy_ptr + row * n + columns, mask=mask, other=0.0)
        rstd = tl.load(rstd_ptr + row)
        normalized = x * rstd
        wdy = w * dy
        c = tl.sum(normalized * wdy, axis=0) / n
        tl.store(dx_ptr + row * n + columns, (wdy - normalized * c) * rstd, mask=mask)
        dw += dy * normalized
    tl.store(partial_ptr + program * n + columns, dw, mask=mask)


@triton.jit
def column_sum_kernel(x_ptr, out_ptr, m, n, BLOCK: tl.constexpr):
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], dtype=tl.float32)
    for row in range(m):
        total += tl.load(x_ptr + row * n + columns, mask=columns < n, other=0.0)
    tl.store(out_ptr + columns, total, mask=columns < n)


def _column_sum(x: Tensor, block: int = 1024) -> Tensor:
    m, n = x.shape
    out = torch.empty(n)
    column_sum_kernel[(cdiv(n, block),)](x, out, m, n, block)
    return out


def layer_norm(x: Tensor, w: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    m, n = x.shape
    y, mean, rstd = torch.empty_like(x), torch.empty(m, 1), torch.empty(m, 1)
    layer_norm_kernel[(m,)](x, w, b, y, mean, rstd, n, EPSILON, block_for(n))
    return y, mean, rstd


def layer_norm_backward(
    dy: Tensor, x: Tensor, w: Tensor, b: Tensor, mean: Tensor, rstd: Tensor, *, rows: int = 128
) -> tuple[Tensor, ...]:
    m, n = x.shape
    programs = cdiv(m, rows)
    dx, partial = torch.empty_like(x), torch.empty(programs, 2 * n)
    layer_norm_backward_kernel[(programs,)](
        dy, x, w, mean, rstd, dx, partial, m, n, rows, block_for(n)
    )
    sums = _column_sum(partial)
    return dx, sums[:n], sums[n:]


def rms_norm(x: Tensor, w: Tensor) -> Tensor:
    m, n = x.shape
    y = torch.empty_like(x)
    rms_norm_kernel[(m,)](x, w, y, n, EPSILON, block_for(n))
    return y


def rms_norm_backward(
    dy: Tensor, x: Tensor, w: Tensor, rstd: Tensor, *, rows: int = 128
) -> tuple[Tensor, ...]:
    m, n = x.shape
    programs = cdiv(m, rows)
    dx, partial = torch.empty_like(x), torch.empty(programs, n)
    rms_norm_backward_kernel[(programs,)](dy, x, w, rstd, dx, partial, m, n, rows, block_for(n))
    return dx, _column_sum(partial)
