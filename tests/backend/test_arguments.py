"""What a launch accepts."""

from collections import namedtuple

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.oldest_triton


@triton.jit
def scale(out, x, factor, step, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out + at, tl.load(x + at * step) * factor)


def test_tensors_and_arrays_are_used_in_place():
    x, out = np.arange(8, dtype=np.float32), torch.zeros(8)
    scale[(1,)](out, x[::-1], 2.0, -1, 8)
    assert out.tolist() == [14, 12, 10, 8, 6, 4, 2, 0]
    scale[(1,)](x[4:], out, 0.5, 1, 4)
    assert x.tolist() == [0, 1, 2, 3, 7, 6, 5, 4]


def test_numpy_scalars_and_read_only_arrays():
    out = np.zeros(4, np.float32)
    scale[(1,)](out, np.frombuffer(np.float32([1, 2, 3, 4]).tobytes(), np.float32),
                np.float32(3), np.int64(1), 4)  # fmt: skip
    assert out.tolist() == [3, 6, 9, 12]


@pytest.mark.parametrize("dtype", ["complex64", ">f4", "object"])
def test_an_array_that_triton_has_no_type_for_is_refused(dtype):
    with pytest.raises(TypeError, match="cannot take an array of dtype"):
        scale[(1,)](np.zeros(4, dtype), np.zeros(4, np.float32), 1.0, 1, 4)


def test_tuples_hold_arrays_constants_and_none():
    @triton.jit
    def kernel(pair, rest):
        tl.store(pair.out, tl.load(pair.x) + rest[0] + rest[2][0] + rest[2][1])

    pair = namedtuple("Pair", "out x")(np.zeros(1, np.int64), torch.tensor([1000]))
    kernel[(1,)](pair, (2**40, None, (1, 20)))
    assert pair.out[0] == 2**40 + 1021


def test_a_tensor_descriptor_from_the_host():
    @triton.jit
    def kernel(source, row, out):
        block = source.load([row, 0])
        tl.store(out + tl.arange(0, 2)[:, None] * 8 + tl.arange(0, 8)[None, :], block)

    x, out = torch.arange(12.0).reshape(3, 4), torch.zeros(2, 8)
    kernel[(1,)](TensorDescriptor.from_tensor(x, [2, 8], padding="nan"), 2, out)
    expected = torch.full((2, 8), torch.nan)
    expected[0, :4] = x[2]
    torch.testing.assert_close(out, expected, equal_nan=True, rtol=0, atol=0)


def test_options_for_gpus_are_ignored_and_misspelt_ones_are_not():
    out, x = np.zeros(4, np.float32), np.ones(4, np.float32)
    with pytest.raises(AssertionError, match="num_warps must be a power of 2"):
        scale[(1,)](out, x, 5.0, 1, 4, num_warps=3)
    scale[(1,)](out, x, 5.0, 1, 4, num_warps=16, num_stages=5, maxnreg=64, waves_per_eu=2)
    assert out.tolist() == [5] * 4
    with pytest.raises(KeyError, match="num_wraps"):
        scale[(1,)](out, x, 5.0, 1, 4, num_wraps=16)


def test_a_kernel_compiled_ahead_takes_its_constants_too():
    types = {"out": "*fp32", "x": "*fp32", "factor": "fp32", "step": "i32", "N": "constexpr"}
    compiled = triton.compile(triton.compiler.ASTSource(scale, types, {"N": 2}))
    out = np.zeros(2, np.float32)
    compiled[(1, 1, 1)](out, np.float32([1, 2, 3]), 2.0, 2, 2)
    assert out.tolist() == [2, 6]
