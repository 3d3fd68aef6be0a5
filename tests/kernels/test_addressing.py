"""Accesses that a fusing, vectorising compiler could get wrong, on every target."""

import ctypes
import mmap

import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_array_equal


def ramp(n):
    return np.arange(n, dtype=np.float32)


@triton.jit
def copy(source, target, n, source_stride, target_stride, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + offsets * source_stride, mask=offsets < n)
    tl.store(target + offsets * target_stride, x + 0.5, mask=offsets < n)


@triton.jit
def shift_then_reverse(x_ptr, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(x_ptr + offsets + 1, tl.load(x_ptr + offsets))
    tl.store(x_ptr + (BLOCK - 1 - offsets), tl.load(x_ptr + offsets))


def test_a_block_shifted_and_reversed_in_place(machine):
    x = ramp(257)
    shift_then_reverse[(1,)](x, 256)
    assert_array_equal(x, [*range(254, -1, -1), 0, 255])


@triton.jit
def transpose_in_place(x_ptr, N: tl.constexpr):
    pointers = x_ptr + tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(pointers, tl.trans(tl.load(pointers)))


def test_a_block_transposed_in_place(machine):
    x = ramp(1024).reshape(32, 32)
    transpose_in_place[(1,)](x, 32)
    assert_array_equal(x, ramp(1024).reshape(32, 32).T)


def test_two_views_of_one_array(machine):
    for distance in (-200, -1, 0, 1, 17, 249, 250):
        x, expected = ramp(800), ramp(800)
        copy[(1,)](x[250:], x[250 + distance :], 250, 1, 1, 256)
        expected[250 + distance : 500 + distance] = ramp(800)[250:500] + 0.5
        assert_array_equal(x, expected, f"at a distance of {distance}")


def fenced(values):
    """A copy that ends where an unmapped page begins."""
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    array = np.frombuffer(pages, values.dtype, values.size, mmap.PAGESIZE - values.nbytes)
    array[:] = values
    end = ctypes.c_void_p(array.ctypes.data + array.nbytes)
    assert ctypes.CDLL(None).mprotect(end, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return array


@triton.jit
def scale_by_sum(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n, other=1)
    tl.store(out_ptr + offsets, x * tl.sum(x).to(x.dtype), mask=offsets < n)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_a_masked_tail_that_ends_at_an_unmapped_page(dtype, machine):
    for n in (3, 67, 127):
        x, out = fenced(np.arange(n, dtype=dtype)), fenced(np.zeros(n, dtype))
        scale_by_sum[(1,)](x, out, n, 128)
        assert_array_equal(out, x * (x.sum() + 128 - n).astype(dtype))


def test_zero_and_negative_strides(machine):
    x = ramp(700)
    for source_stride, target_stride in ((0, -1), (-1, 2), (-3, -2)):
        out, expected = np.zeros((2, 700), np.float32)
        copy[(2,)](x[350:], out[350:], 100, source_stride, target_stride, 64)
        steps = np.arange(100)
        expected[350 + steps * target_stride] = x[350 + steps * source_stride] + 0.5
        assert_array_equal(out, expected)


@triton.jit
def copy_with_holes(x_ptr, keep_ptr, out_ptr, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    keep = tl.load(keep_ptr + offsets) != 0
    # A lane that is masked off points far outside any mapping.
    x = tl.load(x_ptr + tl.where(keep, offsets.to(tl.int64), 1 << 50), mask=keep, other=-1)
    y = tl.load(x_ptr + offsets, mask=keep, other=-2)
    tl.store(out_ptr + offsets, x + y, mask=offsets % 3 != 1)


def test_a_mask_with_holes(machine):
    keep = np.random.default_rng(0).integers(2, size=128, dtype=np.int8)
    out = np.full(128, 99, np.float32)
    copy_with_holes[(1,)](ramp(128), keep, out, 128)
    assert_array_equal(
        out, np.where(np.arange(128) % 3 == 1, 99, np.where(keep, 2 * ramp(128), -3))
    )


@triton.jit
def wrap_around(x_ptr, out_ptr, start, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, tl.load(x_ptr + (start + offsets) % n))


def test_offsets_modulo_n(machine):
    x, out = ramp(400), np.empty(64, np.float32)
    for start, n in ((3, 67), (3, 66), (3, 5), (70, 67), (-10, 67), (2**31 - 9, 67), (3, -7)):
        wrap_around[(1,)](x[200:], out, start, n, 64)
        assert_array_equal(out, x[200 + np.fmod(np.arange(64, dtype=np.int32) + start, n)])


@triton.jit
def choose_pointers(a_ptr, b_ptr, out_ptr, steps, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    chosen = tl.where(offsets % 4 == 0, a_ptr + offsets, b_ptr + 2 * offsets)
    advanced = a_ptr + offsets
    total = tl.zeros([BLOCK], tl.float32)
    for step in range(steps):
        total += tl.load(chosen + step) + 1000 * tl.load(advanced)
        if step % 3 == 0:
            advanced += 5
        elif step == 4:
            advanced = b_ptr + (BLOCK - offsets)
    tl.store(out_ptr + offsets, total)


def test_pointers_chosen_by_where_and_advanced_under_if(machine):
    a, b, out, i = ramp(200), -ramp(200), np.empty(32, np.float32), np.arange(32)
    choose_pointers[(1,)](a, b, out, 8, 32)
    chosen = sum(np.where(i % 4 == 0, a[i + step], b[2 * i + step]) for step in range(8))
    advanced = a[i] + 3 * a[i + 5] + a[i + 10] + 2 * b[32 - i] + b[37 - i]
    assert_array_equal(out, chosen + 1000 * advanced)


def test_an_empty_grid(machine):
    out = np.zeros(100, np.float32)
    for grid in ((0,), (2, 0), (2, 1, 0)):
        copy[grid](ramp(100), out, 100, -1, 2, 64)
    assert not out.any()


@pytest.mark.parametrize("block", [1, 2**20])
def test_the_smallest_and_the_largest_block(block, machine):
    x = (np.arange(min(block, 2**20 - 3)) % 3 + 1).astype(np.int32)
    out = np.empty_like(x)
    scale_by_sum[(1,)](x, out, x.size, block)
    assert_array_equal(out, x * (x.sum() + block - x.size))


@triton.jit
def fill_rows(x_ptr, out_ptr, last_ptr, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.arange(0, BLOCK)[None, :]
    offsets = rows[:, None] * n + columns
    x = tl.load(x_ptr + offsets, mask=columns < n)
    tl.store(out_ptr + offsets, x + 1, mask=(columns < n) & (columns >= 3))
    tl.store(last_ptr + rows, tl.load(out_ptr + rows * n + n - 1))


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_an_unaligned_output_that_outgrows_the_caches(dtype):
    """Such an output may bypass the caches, which takes aligned vectors."""
    n = 1001
    m = 40_000 // np.dtype(dtype).itemsize
    x = np.resize(np.arange(97, dtype=dtype), (m, n))
    out, last = np.zeros(m * n + 2, dtype), np.empty(m, dtype)
    fill_rows[(m // 4,)](x, out[1:], last, n, 4, 1024)
    x += 1
    x[:, :3] = 0
    assert np.array_equal(out[1:-1], x.ravel())
    assert_array_equal(last, x[:, -1])
    assert out[0] == out[-1] == 0


@triton.jit
def far_rows(x_ptr, pitch, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    rows = x_ptr + tl.arange(0, 4).to(tl.int64)[:, None] * pitch + columns[None, :]
    tl.store(rows, tl.load(rows) + 1)
    # Each step fits an i32, and their sum does not.
    walker = x_ptr + columns
    for _ in range(3):
        walker += pitch
    tl.store(walker, tl.load(walker) * 2)
    unsigned = (2 * pitch.to(tl.uint32) + columns.to(tl.uint32)).to(tl.int64)
    tl.store(x_ptr + unsigned, tl.load(x_ptr + unsigned) * 3)


def test_offsets_past_two_to_the_31():
    """Only the pages that it touches take memory."""
    pitch = 2**31 - 64
    pages = mmap.mmap(-1, 4 * pitch, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    rows = np.frombuffer(pages, np.uint8).reshape(4, pitch)[:, :128]
    rows[:] = np.arange(4)[:, None] * 10
    far_rows[(1,)](rows, pitch, 128)
    assert_array_equal(rows, np.broadcast_to([[1], [11], [63], [62]], (4, 128)))
