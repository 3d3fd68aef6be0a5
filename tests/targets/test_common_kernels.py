"""Softmax, layer norm and matmul as Triton's users write them, against PyTorch on every target."""

import numpy as np
import torch
import triton
import triton.language as tl


@triton.jit
def softmax(out_ptr, in_ptr, stride, n_rows, n_columns, BLOCK: tl.constexpr):
    for row in tl.range(tl.program_id(0), n_rows, tl.num_programs(0), num_stages=2):
        columns = tl.arange(0, BLOCK)
        mask = columns < n_columns
        x = tl.load(in_ptr + row * stride + columns, mask=mask, other=-float("inf"))
        numerator = tl.exp(x - tl.max(x, axis=0))
        tl.store(out_ptr + row * stride + columns, numerator / tl.sum(numerator, axis=0), mask=mask)


@triton.jit
def layer_norm(out_ptr, in_ptr, weight_ptr, bias_ptr, stride, n, eps, BLOCK: tl.constexpr):
    in_ptr += tl.program_id(0) * stride
    out_ptr += tl.program_id(0) * stride
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        total += tl.load(in_ptr + columns, mask=columns < n, other=0.0)
    mean = tl.sum(total, axis=0) / n
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(in_ptr + columns, mask=columns < n, other=0.0)
        centred = tl.where(columns < n, x - mean, 0.0)
        squares += centred * centred
    scale = 1 / tl.sqrt(tl.sum(squares, axis=0) / n + eps)
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        mask = columns < n
        x = (tl.load(in_ptr + columns, mask=mask) - mean) * scale
        y = x * tl.load(weight_ptr + columns, mask=mask) + tl.load(bias_ptr + columns, mask=mask)
        tl.store(out_ptr + columns, y, mask=mask)


@triton.jit
def matmul(
    a_ptr, b_ptr, c_ptr, M, N, K, stride_am, stride_ak, stride_bk, stride_bn, stride_cm,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    depth = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + (rows % M)[:, None] * stride_am + depth[None, :] * stride_ak
    b_ptrs = b_ptr + depth[:, None] * stride_bk + (columns % N)[None, :] * stride_bn
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        a = tl.load(a_ptrs, mask=depth[None, :] < K - step * BLOCK_K, other=0.0)
        b = tl.load(b_ptrs, mask=depth[:, None] < K - step * BLOCK_K, other=0.0)
        total = tl.dot(a, b, total)
        a_ptrs += BLOCK_K * stride_ak
        b_ptrs += BLOCK_K * stride_bk
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c_ptr + rows[:, None] * stride_cm + columns[None, :], total, mask=inside)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def test_softmax(machine):
    x = normal(7, 781) * 4
    out = np.full(x.shape, np.nan, np.float32)
    softmax[(3,)](out, x.numpy(), 781, 7, 781, BLOCK=1024)
    np.testing.assert_allclose(out, torch.softmax(x, 1), rtol=1e-5)


def test_layer_norm(machine):
    x, (weight, bias) = normal(5, 1001) + 3, normal(2, 1001)
    out = np.full(x.shape, np.nan, np.float32)
    layer_norm[(5,)](out, x.numpy(), weight.numpy(), bias.numpy(), 1001, 1001, 1e-5, BLOCK=256)
    expected = torch.nn.functional.layer_norm(x, (1001,), weight, bias, 1e-5)
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-5)


def test_matmul(machine):
    m, n, k = 67, 101, 45
    a = normal(m, k)
    for b in (normal(k, n), normal(n, k).T):
        out = np.full((m, n), np.nan, np.float32)
        grid = (triton.cdiv(m, 32), triton.cdiv(n, 64))
        matmul[grid](a.numpy(), b.numpy(), out, m, n, k, *a.stride(), *b.stride(), n, 32, 64, 16)
        np.testing.assert_allclose(out, a @ b, rtol=1e-5, atol=1e-5)
