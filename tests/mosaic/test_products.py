"""Matrix products and tensor memory."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic.writer import TMEM, Writer, memref, numbers, vector

TYPES = [
    (np.float16, np.float32),
    (np.float16, np.float16),
    (ml_dtypes.bfloat16, np.float32),
    (ml_dtypes.float8_e4m3fn, np.float32),
    (ml_dtypes.float8_e5m2, np.float32),
    (np.int8, np.int32),
]


def factors(m, n, depth, dtype, sum_type):
    a, b = numbers((m, depth), dtype, 1, 4), numbers((depth, n), dtype, 2, 4)
    c = numbers((m, n), sum_type, 3)
    return a, b, c, a.astype(np.float64) @ b.astype(np.float64) + c


def finish_tensor_core(k, barrier, **options):
    k.tcgen05_commit_arrive(barrier, **options)
    k.wait_for(barrier)


def fill(k, source, **options):
    ref = k.tensor(source.shape, source.element, **options)
    k.async_store_tmem(k.load(source), ref)
    k.op("nvvm.tcgen05.wait", kind="#nvvm.tcgen05_wait<store>")
    return ref


@pytest.mark.parametrize(("dtype", "sum_type"), [*TYPES, (ml_dtypes.int4, np.int32)])
def test_mma(dtype, sum_type):
    a, b, c, expected = factors(64, 8, 64, dtype, sum_type)
    k = Writer(c, a, b)
    loaded = [k.load(each) for each in k.parameters]
    k.vector_store(k.mma(*loaded, to=loaded[0].type), k.parameters[0])
    k.run()
    assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("dtype", "sum_type", "place"),
    [*((*pair, "staged") for pair in TYPES), (ml_dtypes.bfloat16, np.float32, "load")],
)
def test_wgmma(dtype, sum_type, place):
    a, b, c, expected = factors(128, 32, 64, dtype, sum_type)
    k = Writer(c, a, b)
    total = k.load(k.parameters[0])
    left, right = getattr(k, place)(k.parameters[1]), k.staged(k.parameters[2])
    total = k.wgmma(total, left, right, to=total.type)
    k.wait_for_products()
    k.vector_store(total, k.parameters[0])
    k.run()
    assert_array_equal(c, expected)


def test_inline_ptx_can_wait_for_a_product(monkeypatch):
    def wait(k):
        for each in (
            "fence.sync.aligned",
            "commit_group.sync.aligned",
            "wait_group.sync.aligned 0",
        ):
            k.assembly(f"wgmma.{each};", "")

    monkeypatch.setattr(Writer, "wait_for_products", wait)
    test_wgmma(np.float16, np.float32, "staged")


def test_wgmma_reads_f32_as_tf32():
    a = np.random.default_rng(0).standard_normal((64, 8), np.float32)
    out = np.zeros_like(a)
    k = Writer(out, a, np.eye(8, dtype=np.float32))
    total = k.load(k.parameters[0])
    total = k.wgmma(total, *map(k.staged, k.parameters[1:]), to=total.type)
    k.wait_for_products()
    k.vector_store(total, k.parameters[0])
    k.run()
    assert_array_equal(out.view(np.uint32), a.view(np.uint32) >> 13 << 13)


@pytest.mark.parametrize("accumulates", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "sum_type", "rows", "is_in_tmem"),
    [
        *((*pair, 128, False) for pair in TYPES),
        (np.float16, np.float32, 64, False),
        (np.float16, np.float32, 128, True),
    ],
)
def test_tcgen05_mma(dtype, sum_type, rows, is_in_tmem, accumulates):
    a, b, c, expected = factors(rows, 32, 64, dtype, sum_type)
    expected -= c * (1 - accumulates)
    k = Writer(c, a, b)
    total, left = fill(k, k.parameters[0]), k.staged(k.parameters[1])
    if is_in_tmem:
        staged, left = left, k.tensor(a.shape, "f16", packing=2)
        k.async_store_smem_to_tmem(staged, left)
    k.tmem_relinquish_alloc_permit()
    right = k.staged(k.parameters[2])
    k.tcgen05_mma(total, left, right, k.constant(accumulates, "i1"), [], [], [])
    finish_tensor_core(k, k.barrier(orders_tensor_core=True))
    k.copy(total, k.parameters[0])
    k.tmem_dealloc(total)
    k.run()
    assert_array_equal(c, expected)


def test_tcgen05_mma_by_a_pair_of_blocks():
    a, b, c, expected = factors(256, 64, 32, np.float16, np.float32)
    k = Writer(c.reshape(2, 128, 64), a.reshape(2, 128, 32), b, grid=(2, 1, 1), cluster=(2, 1, 1))
    block = k.place("block_id")
    result = k.at(k.parameters[0], block)
    total, left = fill(k, result, collective=True), k.staged(k.at(k.parameters[1], block))
    right = k.staged(k.view(k.parameters[2], (0, k.arith("muli", block, 32)), (32, 32)))
    barrier = k.barrier(orders_tensor_core=True)
    with k.when(block, 0):
        k.tcgen05_mma(total, left, right, k.constant(1, "i1"), [], [], [], collective=True)
        k.tcgen05_commit_arrive(barrier, collective=True)
    k.wait_for(barrier)
    k.copy(total, result)
    k.run()
    assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("dtype", "scale_type", "run"),
    [
        (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu, 32),
        (ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu, 32),
        (ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, 16),
    ],
)
def test_tcgen05_mma_with_scales(dtype, scale_type, run):
    a, b, out, _ = factors(128, 256, 256, dtype, np.float32)
    scales = [2 ** numbers((rows, 256 // run), seed=rows, limit=2) for rows in out.shape]
    # The arrangement of PTX's scale factors, as cuBLAS documents it too.
    tiled = [
        each.reshape(-1, 4, 32, 64 // run, 4).transpose(0, 3, 2, 1, 4).astype(scale_type, "C")
        for each in scales
    ]
    k = Writer(out, a, b.T.copy(), *(each.reshape(len(each), -1, 32, 16) for each in tiled))
    total = k.tensor(out.shape, "f32")
    left, right, *staged = map(k.staged, k.parameters[1:])
    held = [k.tensor(each.shape, staged[0].element, packing=4) for each in scales]
    for source, destination in zip(staged, held, strict=True):
        k.async_store_scales_smem_to_tmem(source, destination)
    k.tcgen05_mma(total, left, k.transposed(right), k.constant(0, "i1"), *held, [])
    finish_tensor_core(k, k.barrier(orders_tensor_core=True))
    k.copy(total, k.parameters[0])
    k.run()
    of_rows, of_columns = (each.repeat(run, 1) for each in scales)
    assert_array_equal(out, (a.astype(float) * of_rows) @ (b.astype(float) * of_columns.T))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.float8_e4m3fn])
def test_tcgen05_mma_with_sparsity(dtype):
    helpers = pytest.importorskip("jax._src.pallas.mosaic_gpu.helpers")
    a, b = numbers((128, 128), dtype, 1, 4), numbers((256, 32), dtype, 2, 4)
    kept = np.sort(np.random.default_rng(0).random((128, 64, 4)).argsort()[..., :2])
    dense = np.zeros((128, 64, 4))
    np.put_along_axis(dense, kept, a.astype(float).reshape(kept.shape), 2)
    metadata = helpers.format_tcgen05_sparse_metadata(kept.astype(ml_dtypes.uint2), dtype)
    out = np.zeros((128, 32), np.float32)
    k = Writer(out, a, b, np.ascontiguousarray(metadata))
    total, held = k.tensor(out.shape, "f32"), k.tensor(a.shape, "i2", packing=16)
    left, right, staged = map(k.staged, k.parameters[1:])
    k.async_store_sparse_metadata_smem_to_tmem(staged, held)
    k.tcgen05_mma(total, left, right, k.constant(0, "i1"), [], [], held)
    finish_tensor_core(k, k.barrier(orders_tensor_core=True))
    k.copy(total, k.parameters[0])
    k.run()
    assert_array_equal(out, dense.reshape(128, 256) @ b.astype(float))


def test_a_slice_of_tensor_memory_sees_the_cells_of_its_source():
    x, out = numbers((128, 32), np.int32, limit=2**31), np.zeros((128, 16), np.int16)
    k = Writer(x, out)
    part = k.slice_tmem(fill(k, k.parameters[0]), to=memref(out.shape, "i16", TMEM), offset=12)
    packed = "[[128, 2], [32, 2]], warp_dims = [-4], lane_dims = [-2], vector_dim = -1"
    part = k.tmem_layout_cast(part, to=part.type, new_layout=f"#mosaic_gpu.TiledLayout<{packed}>")
    k.copy(part, k.parameters[1])
    k.run()
    assert_array_equal(out, x.view(np.int16)[:, 24:40])


@pytest.mark.parametrize("kind", range(4))
def test_a_load_of_tensor_memory_reduces_rows(kind):
    x, out = numbers((128, 8), limit=100), np.zeros(128, np.float32)
    k = Writer(x, out)
    types = [vector(each.shape, "f32") for each in (x, out)]
    _, rows = k.async_load_tmem(fill(k, k.parameters[0]), to=types, reduce=kind)
    k.vector_store(rows, k.parameters[1])
    k.run()
    assert_array_equal(out, [np.min, np.max][kind % 2](abs(x) if kind >= 2 else x, axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_reducing_load_keeps_nan_and_takes_integers_as_unsigned(dtype):
    x, out = numbers((128, 8), dtype, limit=100), np.zeros(128, dtype)
    x[5, 3] = np.nan if dtype == np.float32 else -1
    k = Writer(x, out)
    types = [vector(each.shape, each.element) for each in k.parameters]
    _, rows = k.async_load_tmem(fill(k, k.parameters[0]), to=types, reduce=3)
    k.vector_store(rows, k.parameters[1])
    k.run()
    assert_array_equal(out, (abs(x) if dtype == np.float32 else x.view("u4")).max(1).view(dtype))


def test_freed_tensor_memory_can_be_allocated_again():
    x, out = numbers((128, 300)), np.zeros((128, 300), np.float32)
    k = Writer(x, out)
    k.tmem_dealloc(k.tensor((128, 512), "f32"))
    k.copy(fill(k, k.parameters[0]), k.parameters[1])
    k.run()
    assert_array_equal(out, x)
