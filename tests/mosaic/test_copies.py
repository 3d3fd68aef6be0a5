"""Asynchronous copies and barriers, within a block and across a cluster."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic.writer import SMEM, Writer, memref, numbers


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int8, ml_dtypes.int4])
@pytest.mark.parametrize("start", [(3, 32), (-2, -32), (14, 96)])
def test_a_load_fills_with_zeros_outside_its_source(dtype, start):
    x, out = numbers((16, 3, 128), dtype), np.ones((8, 64), dtype)
    k = Writer(x, out)
    source, result = k.parameters
    tile = k.shared((8, 64), source.element)
    k.async_prefetch(source, [0, 0, 0], [], slice_lengths=(8, -1, 64), collective=[])
    k.fetch(source, tile, (start[0], 2, start[1]), (8, -1, 64))
    k.copy(tile, result)
    k.run()
    padded = np.pad(x[:, 2].astype(np.float32), 64)[64 + start[0] :, 64 + start[1] :]
    assert_array_equal(out.astype(np.float32), padded[:8, :64])


def test_a_store_drops_what_is_outside_its_destination():
    x, out = numbers((8, 16)), np.zeros((2, 12, 24), np.float32)
    k = Writer(x, out)
    k.start_store(k.staged(k.parameters[0]), k.parameters[1], (1, 6, 12), (-1, 8, 16))
    k.wait_for_stores()
    k.run()
    expected = np.zeros_like(out)
    expected[1, 6:, 12:] = x[:6, :12]
    assert_array_equal(out, expected)


def test_gather_and_scatter():
    x, out = numbers((32, 16)), np.zeros((32, 16), np.float32)
    rows = np.random.default_rng(0).permutation(32).astype(np.int32)[:16].reshape(2, 8)
    k = Writer(x, rows, out)
    source, indices, result = k.parameters
    tile = k.shared((8, 16), "f32")
    k.fetch(source, tile, (k.load(k.at(indices, 0)), 0))
    k.start_store(tile, result, (k.load(k.at(indices, 1)), 0))
    k.wait_for_stores()
    k.run()
    expected = np.zeros_like(out)
    expected[rows[1]] = x[rows[0]]
    assert_array_equal(out, expected)


def unsigned(function):
    return lambda old, new: function(old.view(np.uint32), new.view(np.uint32)).view(np.int32)


REDUCTIONS = [
    *(np.add, np.minimum, np.maximum),
    unsigned(lambda old, new: np.where(old >= new, 0, old + 1)),
    unsigned(lambda old, new: np.where((old == 0) | (old > new), new, old - 1)),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    *(unsigned(np.minimum), unsigned(np.maximum), np.minimum, np.maximum),
]


@pytest.mark.parametrize(
    ("kind", "dtype"), [*((kind, np.int32) for kind in range(12)), (0, np.float16), (2, np.float16)]
)
def test_a_store_reduces(kind, dtype):
    x, out = numbers((4, 32), dtype), numbers((4, 32), dtype, seed=1)
    expected = REDUCTIONS[kind](out, x)
    k = Writer(x, out)
    k.start_store(k.staged(k.parameters[0]), k.parameters[1], reduction_op=kind)
    k.wait_for_stores()
    k.run()
    assert_array_equal(out, expected)


@pytest.mark.parametrize("holds", [0, 1])
def test_predicates(holds):
    x, out = numbers((2, 16)), np.zeros((2, 16), np.float32)
    k = Writer(x, out)
    source, result = k.parameters
    flag = k.constant(holds, "i1")
    tile, barrier = k.staged(k.at(source, 0)), k.barrier()
    k.arrive_expect_tx(barrier, k.constant(64 * holds))
    k.start_load(source, tile, barrier, (1, 0), (-1, 16), predicate=flag)
    k.wait_for(barrier)
    k.copy(tile, k.at(result, 0))
    k.start_store(tile, result, (1, 0), (-1, 16), predicate=flag)
    k.wait_for_stores()
    k.run()
    assert_array_equal(out, [x[holds], x[1] * holds])


@pytest.mark.parametrize("swizzle", [16, 32, 64, 128])
def test_tiles_and_swizzles_place_elements_as_ptx_says(swizzle):
    width = swizzle // 2
    x = np.arange(16 * 128, dtype=np.int16).reshape(16, 128)
    raw, again = np.zeros(x.size, np.int16), np.zeros_like(x)
    k = Writer(x, raw, again)
    tile = k.shared(x.shape, "i16", f"tile<[8, {width}]>", f"swizzle<{swizzle} : i32>")
    k.fetch(k.parameters[0], tile)
    k.copy(k.cast(k.cast(tile, "!llvm.ptr<3>"), memref(raw.shape, "i16", SMEM)), k.parameters[1])
    k.start_store(tile, k.parameters[2])
    k.wait_for_stores()
    k.run()
    address = 2 * np.arange(x.size)
    swizzled = address ^ ((address >> 7) % (swizzle // 16) << 4)
    assert_array_equal(raw[swizzled // 2], x.reshape(2, 8, -1, width).swapaxes(1, 2).ravel())
    assert_array_equal(again, x)


def test_copies_without_a_barrier_end_group_by_group():
    x, out = numbers((2, 32)), np.zeros((3, 32), np.float32)
    k = Writer(x, out)
    source, result = k.parameters
    tiles = [k.shared((32,), "f32") for _ in x]
    for row, tile in enumerate(tiles):
        k.start_load(source, tile, None, (row, 0), (-1, 32), oob_fill_mode=1)
    k.op("nvvm.cp.async.wait.group", n=1)
    k.copy(tiles[0], k.at(result, 0))
    k.copy(tiles[1], k.at(result, 1))
    k.op("nvvm.cp.async.wait.group", n=0)
    k.copy(tiles[1], k.at(result, 2))
    k.run()
    assert_array_equal(out, [x[0], np.full(32, np.nan), x[1]])


def test_a_barrier_alternates_between_a_producer_and_a_consumer():
    x, out = numbers((5, 128)), np.zeros((5, 128), np.float32)
    k = Writer(x, out, warpgroups=2)
    source, result = k.parameters
    tile, full, empty = k.shared((128,), "f32"), k.barrier(), k.barrier()
    for row in range(5):
        with k.when(k.warpgroup(), 1):
            k.wait_for(empty, (row + 1) % 2)
            k.arrive_expect_tx(full, expect_tx=512)
            k.start_load(source, tile, full, (row, 0), (-1, 128))
        with k.when(k.warpgroup(), 0):
            k.wait_for(full, row % 2)
            k.copy(tile, k.at(result, row))
            k.arrive(empty, orders_tensor_core=False)
    k.run()
    assert_array_equal(out, x)


@pytest.mark.parametrize("orders_tensor_core", [False, True])
def test_an_arrival_has_a_predicate(orders_tensor_core):
    """One arrival too many would end a second phase, and the wait would never return."""
    out, options = np.zeros(128, np.int32), {"orders_tensor_core": orders_tensor_core}
    k = Writer(out)
    barrier = k.barrier(**options)
    for arrives in (0, 1):
        k.arrive(barrier, k.constant(arrives, "i1"), **options)
    k.wait_for(barrier)
    k.vector_store(k.constant(1, "vector<128xi32>"), k.parameters[0])
    k.run()
    assert_array_equal(out, 1)


def test_multicast_reaches_the_blocks_along_its_dimension():
    x, out = numbers((2, 8, 32)), np.zeros((2, 4, 8, 32), np.float32)
    k = Writer(x, out, grid=(4, 2, 1), cluster=(4, 2, 1))
    row, column = k.place("block_id", "y"), k.place("block_id")
    tile = k.shared((8, 32), "f32")
    k.fetch(k.parameters[0], tile, (row, 0, 0), (-1, 8, 32), collective=[0])
    k.copy(tile, k.at(k.at(k.parameters[1], row), column))
    k.run()
    assert_array_equal(out, np.broadcast_to(x[:, None], out.shape))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_the_leader_tracks_a_pair_of_copies(axis):
    x = numbers((8, 32))
    expected = np.array([x, x] if axis is None else np.split(x, 2, axis))
    out = np.zeros_like(expected)
    k = Writer(x, out, grid=(2, 1, 1), cluster=(2, 1, 1))
    block, tile, barrier = k.place("block_id"), k.shared(out.shape[1:], "f32"), k.barrier()
    how = "copy_replicated" if axis is None else f"copy_partitioned<axis = {axis}>"
    options = {"collective": [0], "leader_tracked": f"#mosaic_gpu.{how}"}
    k.start_load(k.parameters[0], tile, barrier, (0, 0), x.shape, **options)
    with k.when(block, 0):
        k.arrive_expect_tx(barrier, expect_tx=out.nbytes)
        k.wait_for(barrier)
    k.sync_cluster()
    k.copy(tile, k.at(k.parameters[1], block))
    k.run()
    assert_array_equal(out, expected)


@pytest.mark.parametrize("adds", [False, True])
def test_blocks_send_to_and_read_from_each_other(adds):
    x, out = numbers((4, 128)), np.zeros((4, 2, 128), np.float32)
    k = Writer(x, out, grid=(4, 1, 1), cluster=(4, 1, 1))
    block = k.place("block_id")
    following = k.arith("remui", k.arith("addi", block, 1), 4)
    own, result = (k.at(each, block) for each in k.parameters)
    tile, barrier = k.staged(own), k.barrier()
    options = {"atomic_type": 0} if adds else {}
    k.async_store_smem(k.load(own), tile, barrier, following, cluster_dim=0, **options)
    k.wait_for(barrier)
    k.copy(tile, k.at(result, 0))
    k.sync_cluster()
    remote = memref((128,), "f32", "#mosaic_gpu.smem_cluster")
    k.copy(k.get_cluster_ref(tile, [following], [], [], to=remote), k.at(result, 1))
    k.sync_cluster()
    k.run()
    received = np.roll(x, 1, 0) + x * adds
    assert_array_equal(out, np.stack([received, np.roll(received, -1, 0)], 1))


def test_each_cluster_either_runs_or_is_claimed_once():
    # More clusters than are ever live at once, so that some claims must succeed.
    runs = np.zeros((2, 802, 1), np.int32)
    k = Writer(runs, grid=(800, 1, 1), cluster=(2, 1, 1))
    rank, answer, barrier = k.place("cluster_block_id"), k.shared((16,), "i8"), k.barrier()
    one = k.constant(1, "vector<1xi32>")
    k.vector_store(one, k.at(k.at(k.parameters[0], 0), k.place("block_id")), atomic_type=0)
    k.arrive_expect_tx(barrier, expect_tx=16)
    k.try_cluster_cancel(answer, barrier, k.op("arith.cmpi", rank, 0, to="i1", predicate="0 : i64"))
    k.wait_for(barrier)
    first, _, _, claimed = k.query_cluster_cancel(answer, to=["i32", "i32", "i32", "i1"])
    block = k.arith("addi", k.op("arith.select", claimed, first, 800, to="i32"), rank)
    k.vector_store(one, k.at(k.at(k.parameters[0], 1), block), atomic_type=0)
    k.run()
    assert_array_equal(runs.sum(0)[:800], 1)
    assert runs[1, :800].any()


@pytest.mark.parametrize(
    ("image", "kernel", "strides", "padding"),
    [((9,), (3,), (2,), 1), ((6, 7), (3, 3), (1, 2), 1), ((3, 4, 5), (2, 2, 2), (1, 1, 2), 0)],
)
def test_convolution_through_im2col(image, kernel, strides, padding):
    x = numbers((5, *image, 32), np.float16, limit=4)
    weights = numbers((np.prod(kernel), 32, 16), np.float16, seed=1, limit=4)
    padded = np.pad(x.astype(np.float32), [(0, 0), *[(padding, padding)] * len(image), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, range(1, len(image) + 1))
    windows = windows[(slice(None), *(slice(None, None, step) for step in strides))]
    grid = windows.shape[: len(image) + 1]
    expected = np.einsum("pcf,fco->po", windows.reshape(np.prod(grid), 32, -1), weights)

    blocks = -(-len(expected) // 64)
    starts = np.stack(np.unravel_index(64 * np.arange(blocks), grid), 1)
    starts[:, 1:] = starts[:, 1:] * strides - padding
    out = np.ones((blocks, 64, 16), np.float32)
    k = Writer(x, weights, starts.astype(np.int32), out, grid=(blocks, 1, 1))
    images, filters, table, result = k.parameters
    block, barrier, rows = k.place("block_id"), k.barrier(), k.shared((64, 16), "f16")
    start = [
        k.op("memref.load", table, k.index(block), k.index(axis), to="i32")
        for axis in range(len(grid))
    ]
    filters, total = k.staged(filters), k.constant(0.0, "vector<64x16xf32>")
    for tap, offsets in enumerate(itertools.product(*map(range, kernel))):
        for half in (0, 1):
            k.arrive_expect_tx(barrier, expect_tx=k.bytes_of(rows))
            k.async_load_im2col(
                *(images, rows, barrier, [*start, 16 * half], list(offsets), []),
                window_lower_bounds=(-padding,) * len(image),
                window_upper_bounds=tuple(padding - size + 1 for size in kernel),
                window_strides=strides,
            )
            k.wait_for(barrier, half)
            part = k.view(filters, (tap, 16 * half, 0), (-1, 16, 16))
            total = k.wgmma(total, rows, part, to=total.type)
            k.wait_for_products()
    k.vector_store(total, k.at(result, block))
    k.run()
    assert_array_equal(out.reshape(-1, 16), np.pad(expected, [(0, -len(expected) % 64), (0, 0)]))
