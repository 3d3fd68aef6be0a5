"""Seeded layouts, shapes and transforms: each element must land where they say."""

import dataclasses
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic.writer import SMEM, WGMMA_LAYOUT, Writer, memref, numbers, vector
from mosaic_gpu.emulator import Saved
from mosaic_gpu.running import run_both
from tilewire import mosaic

SEEDS = range(12)


@dataclasses.dataclass
class Layout:
    text: str
    # The row-major position of each thread's elements, by thread, register and place.
    positions: np.ndarray


def random_layout(random, shape):
    """Halves the tile again and again, and deals the halves to warps, lanes and registers."""
    tile = [math.gcd(size, 64) for size in shape]
    tiling, halves = [list(tile)], []
    while max(tile) > 1 and (len(halves) < 7 or random.random() < 0.7):
        axis = random.choice(np.flatnonzero(np.array(tile) > 1))
        tile[axis] //= 2
        halves.append(2 * len(tiling) + axis)
        tiling.append(list(tile))
    positions = np.arange(math.prod(shape)).reshape(shape)
    for rows, columns in tiling:
        *outer, height, width = positions.shape
        split = positions.reshape(*outer, height // rows, rows, width // columns, columns)
        positions = split.swapaxes(-3, -2)
    dims = [int(each) - positions.ndim for each in random.permutation(halves)[:7]]
    dims = [None if random.random() < 0.1 else each for each in dims + [None] * (7 - len(dims))]
    names = ["#mosaic_gpu.Replicated<times = 2>" if each is None else str(each) for each in dims]
    text = (
        f"#mosaic_gpu.TiledLayout<{tiling}, warp_dims = [{', '.join(names[:2])}], "
        f"lane_dims = [{', '.join(names[2:])}], vector_dim = -1>"
    )
    taken = [each for each in dims if each is not None]
    positions = np.moveaxis(positions, taken, range(len(taken)))
    positions = positions.reshape(*(1 if each is None else 2 for each in dims), -1, tile[1])
    everyone = np.broadcast_to(positions, (*[2] * 7, *positions.shape[7:]))
    return Layout(text, everyone.reshape(128, -1, tile[1]))


def random_shape(random):
    return int(random.choice([16, 24, 32, 64])), int(random.choice([16, 32, 48]))


def laid_out(k, value, layout):
    return k.layout_cast(value, to=value.type, new_layout=layout)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_thread_holds_what_its_layout_says(seed):
    """The vector comes from another layout, so it also goes through a change of layout."""
    random = np.random.default_rng(seed)
    shape = random_shape(random)
    first, second = random_layout(random, shape), random_layout(random, shape)
    x = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    out = np.zeros(second.positions.shape, np.int32)
    k = Writer(x, out)
    tile = laid_out(k, laid_out(k, k.load(k.parameters[0]), first.text), second.text)
    options = {"in_layouts": [second.text], "out_layouts": [], "in_transforms": []}
    options |= {"takes": [tile.type, k.parameters[1].type], "end": "mosaic_gpu.return"}
    with k.region("mosaic_gpu.custom_primitive", tile, k.parameters[1], **options) as body:
        types = [vector(out.shape[2:], "i32")] * out.shape[1]
        cast, thread = "builtin.unrealized_conversion_cast", k.index(k.place("thread_id"))
        for number, each in enumerate(k.op(cast, body.arguments[0], to=types, layout=second.text)):
            for place in range(out.shape[2]):
                element = k.op("vector.extract", each, to="i32", static_position=(place,))
                where = thread, k.index(number), k.index(place)
                k.op("memref.store", element, body.arguments[1], *where)
    run_both(k)
    assert_array_equal(out, second.positions)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("by_copy", [False, True])
def test_shared_memory_holds_what_its_transforms_say(seed, by_copy):
    random = np.random.default_rng(seed)
    dtype, swizzle = np.dtype(random.choice(["i1", "i2", "i4"])), 16 << seed % 4
    width = swizzle // dtype.itemsize
    shape = (64 if seed % 3 == 0 else 8 * int(random.integers(1, 5)), width * (1 + seed % 3))
    shape = (shape[0], max(shape[1], 8))
    layout = WGMMA_LAYOUT if seed % 3 == 0 else random_layout(random, shape).text
    x = numbers(shape, dtype, seed, 127)
    raw, again = np.zeros(x.size, dtype), np.zeros_like(x)
    k = Writer(x, raw, again)
    element = k.parameters[0].element
    tile = k.shared(shape, element, f"tile<[8, {width}]>", f"swizzle<{swizzle} : i32>")
    if by_copy:
        k.fetch(k.parameters[0], tile)
    else:
        k.vector_store(laid_out(k, k.load(k.parameters[0]), layout), tile)
    k.copy(k.cast(k.cast(tile, "!llvm.ptr<3>"), memref(raw.shape, element, SMEM)), k.parameters[1])
    k.vector_store(laid_out(k, k.load(tile), layout), k.parameters[2])
    run_both(k)
    address = dtype.itemsize * np.arange(x.size)
    swizzled = address ^ ((address >> 7) % (swizzle // 16) << 4)
    tiled = x.reshape(-1, 8, shape[1] // width, width).swapaxes(1, 2)
    assert_array_equal(raw[swizzled // dtype.itemsize], tiled.ravel())
    assert_array_equal(again, x)


@pytest.mark.parametrize("seed", SEEDS)
def test_reductions_and_moves_in_any_layout(seed):
    random = np.random.default_rng(seed)
    shape, axis = random_shape(random), seed % 2
    x = numbers(shape, np.int32, seed, 1000)
    centred = x - x.sum(axis, np.int32, keepdims=True) + np.indices(shape, np.int32)[1 - axis]
    expected = np.concatenate([centred[8:, 4:12], centred[:8, :8]]).T
    out, largest = np.zeros(expected.shape, np.int32), np.zeros(1, np.int32)
    k = Writer(x, out, largest, warpgroups=1 + seed % 2)
    tile = laid_out(k, k.load(k.parameters[0]), random_layout(random, shape).text)
    start = k.constant(0, vector([shape[1 - axis]], "i32"))
    reduce, kind = "vector.multi_reduction", "#vector.kind<{}>".format
    sums = k.op(reduce, tile, start, to=start.type, kind=kind("add"), reduction_dims=(axis,))
    spread = k.broadcast_in_dim(sums, to=tile.type, broadcast_dimensions=(1 - axis,))
    iota = k.broadcasted_iota(to=tile.type, dimension=1 - axis)
    whole = k.arith("addi", k.arith("subi", tile, spread), iota)
    parts = [
        k.op(
            "vector.extract_strided_slice",
            whole,
            to=vector(sizes, "i32"),
            offsets=str(offsets),
            sizes=str(sizes),
            strides="[1, 1]",
        )
        for offsets, sizes in [([8, 4], [shape[0] - 8, 8]), ([0, 0], [8, 8])]
    ]
    joined = k.vector_concat(*parts, to=vector([shape[0], 8], "i32"), dimension=0)
    turned = k.op("vector.transpose", joined, to=vector(out.shape, "i32"), permutation=(1, 0))
    k.vector_store(turned, k.parameters[1])
    most = k.op(reduce, tile, -5000, to="i32", kind=kind("maxsi"), reduction_dims=(0, 1))
    k.op("memref.store", most, k.parameters[2], k.index(0))
    run_both(k)
    assert_array_equal(out, expected)
    assert largest[0] == x.max()


def test_a_layout_passes_through_loops_and_branches_and_costs_nothing():
    x, out = numbers((64, 16)), np.zeros((64, 16), np.float32)
    k = Writer(x, out)
    tile = k.load(k.parameters[0])
    carried = {"takes": ["i32", tile.type], "to": [tile.type], "end": "scf.yield"}
    with k.region("scf.for", 0, 3, 1, k.constant(1.0, tile.type), **carried) as loop:
        with k.when(loop.arguments[0], 1):
            k.vector_store(loop.arguments[1], k.parameters[1], atomic_type=0)
        loop.returned = [k.arith("addf", loop.arguments[1], tile)]
    k.vector_store(laid_out(k, loop.results[0], WGMMA_LAYOUT), k.parameters[1], atomic_type=0)
    assert ".shared" not in run_both(k).partition(".entry")[2]
    assert_array_equal(out, 2 + 4 * x)


def test_a_view_that_starts_inside_a_tile():
    x, out, start = numbers((32, 64), np.int16), np.zeros((16, 16), np.int16), np.int32([5, 27])
    k = Writer(x, out, start)
    tile = k.shared(x.shape, "i16", "tile<[8, 32]>", "swizzle<64 : i32>")
    k.copy(k.parameters[0], tile)
    corner = [k.op("memref.load", k.parameters[2], k.index(axis), to="i32") for axis in (0, 1)]
    part = k.view(tile, corner, out.shape)
    loaded = k.vector_load(part, to=vector(out.shape, "i16"), optimized=False)
    k.vector_store(loaded, k.parameters[1])
    run_both(k)
    assert_array_equal(out, x[5:21, 27:43])


@pytest.mark.parametrize(
    ("start", "rows", "options"), [(0, 64, {}), (3, 4, {}), (3, 4, {"alias_id": "3 : i64"})]
)
def test_a_plain_buffer_is_swizzled_for_an_accumulator(start, rows, options):
    """A store of some rows can start anywhere, which rules out tiles but not the swizzle."""
    x, out = numbers((64, 128), np.int16, limit=999), np.zeros((rows, 128), np.int16)
    k = Writer(x, out)
    tile, buffer = k.load(k.parameters[0]), k.shared(x.shape, "i16", **options)
    k.vector_store(k.layout_cast(tile, to=tile.type, new_layout=WGMMA_LAYOUT), buffer)
    row = k.arith("addi", k.place("block_id"), start)
    k.start_store(k.view(buffer, (row, 0), out.shape), k.parameters[1])
    k.wait_for_stores()
    run_both(k)
    assert_array_equal(out, x[start : start + rows])
    [tensor_map] = Saved(mosaic.compile(k.text(), "sm_90a", assemble=False).program).maps
    assert tensor_map.swizzle == 128


def test_a_buffer_that_another_slice_reads_stays_row_major():
    x = numbers((64, 128), np.int16, limit=999)
    whole, half = np.zeros_like(x), np.zeros((32, 128), np.int16)
    k = Writer(x, whole, half)
    tile, buffer = k.load(k.parameters[0]), k.shared(x.shape, "i16")
    k.vector_store(k.layout_cast(tile, to=tile.type, new_layout=WGMMA_LAYOUT), buffer)
    k.start_store(buffer, k.parameters[1])
    lower = k.slice_smem(to=memref(half.shape, "i16", SMEM), offset=half.nbytes)
    k.start_store(lower, k.parameters[2])
    k.wait_for_stores()
    run_both(k)
    assert_array_equal(whole, x)
    assert_array_equal(half, x[32:])
