"""Copies that gather, that scatter, or whose elements are under 8 bits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic.writer import Writer, element_of, numbers
from mosaic_gpu.emulator import TrapError, emulate
from mosaic_gpu.running import run_both
from tilewire import mosaic

SWIZZLED = ("tile<[8, 64]>", "swizzle<128 : i32>")
GATHERS = [
    ("float16", "int32", (64, 128), SWIZZLED),
    ("float32", "int8", (8, 32), ()),
    ("int4", "int32", (128, 256), ()),
    ("float16", "int16", (1024, 64), SWIZZLED),
    ("float32", "int32", (6, 512), ()),
    ("float32", "int32", (12, 2, 32), ()),
]


def gather_and_scatter(run, dtype, index_type, shape, transforms):
    """The first row comes from outside the array, and the second goes there."""
    count, *rest = shape
    x = numbers((count + 200, *rest[:-1], 2 * rest[-1]), dtype)
    random = np.random.default_rng(0)
    rows = np.stack([random.permutation(len(x))[:count] for _ in range(2)])
    rows[0, 0], rows[1, 1] = len(x), -1
    out, expected = np.zeros_like(x), np.zeros_like(x)
    expected[rows[1, 2:], ..., : rest[-1]] = x[rows[0, 2:], ..., rest[-1] :]

    k = Writer(x, rows.astype(index_type), out)
    source, indices, result = k.parameters
    tile, zeros = k.shared(shape, element_of(x), *transforms), [0] * len(rest)
    k.fetch(source, tile, (k.load(k.at(indices, 0)), *zeros[1:], rest[-1]))
    k.start_store(tile, result, (k.load(k.at(indices, 1)), *zeros))
    k.wait_for_stores()
    ptx = run(k)
    assert_array_equal(out.astype(float), expected.astype(float))
    return ptx


@pytest.mark.parametrize("case", GATHERS)
def test_hopper_gathers_row_by_row(case):
    gather_and_scatter(run_both, *case)


@pytest.mark.parametrize(
    ("dtype", "index_type", "shape", "axis", "transforms"),
    [
        ("float16", "int32", (32, 128), 0, SWIZZLED),
        ("int4", "uint8", (24, 256), 0, ()),
        ("float32", "int32", (2, 24, 4), 1, ()),
        ("float32", "int16", (4, 64), 1, ()),
    ],
)
def test_a_gather_with_no_barrier(dtype, index_type, shape, axis, transforms):
    x = numbers([200 if each == axis else size for each, size in enumerate(shape)], dtype)
    rows = np.random.default_rng(0).permutation(200)[: shape[axis]]
    k = Writer(x, rows.astype(index_type), out := np.zeros(shape, dtype))
    tile = k.shared(shape, element_of(x), *transforms)
    starts = [k.load(k.parameters[1]) if each == axis else 0 for each in range(len(shape))]
    k.start_load(k.parameters[0], tile, None, starts, oob_fill_mode=1)
    k.op("nvvm.cp.async.wait.group", n=0)
    k.copy(tile, k.parameters[2])
    run_both(k)
    assert_array_equal(out.astype(float), x.astype(float).take(rows, axis))


@pytest.mark.parametrize(
    ("dtype", "transforms"),
    [("int2", ()), ("int4", ("tile<[8, 128]>", "swizzle<64 : i32>")), ("float4_e2m1fn", ())],
)
def test_narrow_elements_move_as_bytes(dtype, transforms):
    x, loaded = numbers((24, 512), dtype, limit=2), np.zeros((2, 16, 256), dtype)
    stored = np.zeros((16, 512), dtype)
    k = Writer(x, loaded, stored, grid=(2, 1, 1))
    block, tile = k.place("block_id"), k.shared((16, 256), element_of(x), *transforms)
    start = (12, k.arith("muli", block, 320))
    k.async_prefetch(k.parameters[0], list(start), [], slice_lengths=(16, 256), collective=[])
    k.fetch(k.parameters[0], tile, start)
    k.copy(tile, k.at(k.parameters[1], block))
    k.start_store(tile, k.parameters[2], (0, k.arith("muli", block, 256)))
    k.wait_for_stores()
    run_both(k)
    padded = np.pad(x.astype(float), (0, 64))
    expected = [padded[12:28, :256], padded[12:28, 320:576]]
    assert_array_equal(loaded.astype(float), expected)
    assert_array_equal(stored.astype(float), np.hstack(expected))


def test_a_row_of_nibbles_starts_at_a_multiple_of_32():
    x = numbers((8, 128), "int4")
    k = Writer(x, grid=(2, 1, 1))
    k.fetch(k.parameters[0], k.shared((8, 64), "i4"), (0, k.arith("muli", k.place("block_id"), 16)))
    with pytest.raises(TrapError, match="starts its rows at index 16"):
        emulate(mosaic.compile(k.text(), "sm_90a").program, x)
