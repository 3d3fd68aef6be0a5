"""Add, SwiGLU, GELU and rotary position embedding."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .grid import block_for, cdiv


@triton.jit
def add_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    y = tl.load(y_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, x + y, mask=mask)


@triton.jit
def swiglu_kernel(gate_ptr, up_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    gate = tl.load(gate_ptr + offsets, mask=mask)
    up = tl.load(up_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, gate * tl.sigmoid(gate) * up, mask=mask)


@triton.jit
def gelu_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, 0.5 * x * (1 + tl.erf(x * 0.7071067811865476)), mask=mask)


@triton.jit
def rope_kernel(
    x_ptr,
    cos_ptr,
    sin_ptr,
    out_ptr,
    length,
    heads,
    HALF: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_D: tl.constexpr,
):
    token = tl.program_id(0)
    head = tl.arange(0, BLOCK_H)[:, None]
    column = tl.arange(0, BLOCK_D)[None, :]
    angle = (token % length) * HALF + column
    cos = tl.load(cos_ptr + angle, mask=column < HALF)
    sin = tl.load(sin_ptr + angle, mask=column < HALF)
    offsets = (token * heads + head) * (2 * HALF) + column
    mask = (head < heads) & (column < HALF)
    first = tl.load(x_ptr + offsets, mask=mask)
    second = tl.load(x_ptr + offsets + HALF, mask=mask)
    tl.store(out_ptr + offsets, first * cos - second * sin, mask=mask)
    tl.store(out_ptr + offsets + HALF, second * cos + first * sin, mask=mask)


def add(x: Tensor, y: Tensor, *, block: int = 65536) -> Tensor:
    out, n = torch.empty_like(x), x.numel()
    add_kernel[(cdiv(n, block),)](x, y, out, n, block)
    return out


def swiglu(gate: Tensor, up: Tensor, *, block: int = 65536) -> Tensor:
    out, n = torch.empty_like(gate), gate.numel()
    swiglu_kernel[(cdiv(n, block),)](gate, up, out, n, block)
    return out


def gelu(x: Tensor, *, block: int = 65536) -> Tensor:
    out, n = torch.empty_like(x), x.numel()
    gelu_kernel[(cdiv(n, block),)](x, out, n, block)
    return out


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    batch, length, heads, width = x.shape
    out, half = torch.empty_like(x), width // 2
    rope_kernel[(batch * length,)](
        x, cos, sin, out, length, heads, half, block_for(heads), block_for(half)
    )
    return out
