"""Copies, products and whole kernels, as PTX against NumPy."""

import re
import subprocess

import ml_dtypes
import numpy as np
import pytest
from examples.mosaic import matmul
from numpy.testing import assert_allclose, assert_array_equal

from mosaic import test_copies, test_values
from mosaic.test_products import TYPES, factors
from mosaic.writer import SMEM, Writer, memref, numbers
from mosaic_gpu.running import has_hopper, run_both, run_ptx
from tilewire import mosaic
from tilewire.mosaic import toolkit

TILED = ("tile<[8, 64]>", "swizzle<128 : i32>")


@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        (test_copies.test_a_load_fills_with_zeros_outside_its_source, (np.float32, (-2, -32))),
        (test_copies.test_a_store_drops_what_is_outside_its_destination, ()),
        *((test_copies.test_a_store_reduces, (kind, np.int32)) for kind in range(12)),
        (test_copies.test_a_barrier_alternates_between_a_producer_and_a_consumer, ()),
        (test_copies.test_predicates, (0,)),
        (test_copies.test_multicast_reaches_the_blocks_along_its_dimension, ()),
        (test_copies.test_blocks_send_to_and_read_from_each_other, (False,)),
        (test_values.test_views_of_shared_memory, ()),
        (test_values.test_a_custom_primitive_sees_the_fragments_of_wgmma, ()),
        (test_values.test_warps_go_their_own_ways, ()),
    ],
)
def test_as_in_reference_execution(test, arguments, monkeypatch):
    monkeypatch.setattr(Writer, "run", lambda k: run_ptx(k.text(), *k.arrays))
    test(*arguments)


@pytest.mark.parametrize(
    ("shape", "start", "lengths", "boxes"),
    [
        ((32, 256), (8, 64), (16, 128), 1),
        ((32, 256), (-8, 192), (16, 128), 1),
        # Rows or columns that are not whole tiles of the source.
        ((30, 256), (19, 64), (16, 128), 2),
        ((32, 200), (8, 88), (16, 128), 4),
        # With tiles this would be six dimensions, and an index outside must still give zeros.
        ((2, 16, 3, 128), (1, 0, 2, 0), (-1, 16, -1, 128), 1),
        ((2, 16, 3, 128), (0, 0, 3, 0), (-1, 16, -1, 128), 1),
        ((600, 64), (8, 0), (512, 64), 2),
    ],
)
def test_a_tiled_load_and_store(shape, start, lengths, boxes):
    kept = [each for each in lengths if each > 0]
    x, out, back = numbers(shape, np.int16, limit=999), np.ones(kept, np.int16), np.ones(shape, "h")
    k = Writer(x, out, back)
    tile = k.shared(kept, "i16", *TILED)
    k.fetch(k.parameters[0], tile, start, lengths)
    k.copy(tile, k.parameters[1])
    if min(start) >= 0:
        k.start_store(tile, k.parameters[2], start, lengths)
        k.wait_for_stores()
    assert run_both(k).count("complete_tx") == boxes
    padding = [(8, abs(each)) for each in lengths]
    window = tuple(slice(8 + a, 8 + a + abs(b)) for a, b in zip(start, lengths, strict=True))
    assert_array_equal(out, np.pad(x, padding)[window].reshape(kept))


@pytest.mark.parametrize(
    ("cluster", "axes", "rows"),
    [((2, 2, 1), [1], 32), ((2, 2, 1), [0, 1], 32), ((3, 1, 1), [0], 24), ((2, 1, 1), [0], 24)],
)
def test_multicast_into_tiles(cluster, axes, rows):
    x, out = numbers((rows, 128), np.int16), np.zeros((*cluster[1::-1], rows, 128), np.int16)
    k = Writer(x, out, grid=cluster, cluster=cluster)
    tile = k.shared(x.shape, "i16", *TILED)
    k.fetch(k.parameters[0], tile, collective=axes)
    k.copy(tile, k.at(k.at(k.parameters[1], k.place("block_id", "y")), k.place("block_id")))
    k.sync_cluster()
    run_both(k)
    assert_array_equal(out, np.broadcast_to(x, out.shape))


@pytest.mark.parametrize("column", [2, 8])
def test_a_load_with_no_barrier(column):
    x, out = numbers((3, 40, 136), np.int16, limit=999), np.zeros((32, 128), np.int16)
    k = Writer(x, out)
    tile = k.shared(out.shape, "i16", *TILED)
    k.start_load(k.parameters[0], tile, None, (1, 5, column), (-1, 32, 128), oob_fill_mode=1)
    k.op("nvvm.cp.async.wait.group", n=0)
    k.copy(tile, k.parameters[1])
    run_both(k)
    assert_array_equal(out, x[1, 5:37, column : column + 128])
    assert "cp.async" in mosaic.compile(k.text(), "sm_80").ptx


def test_im2col_assembles(monkeypatch, tmp_path):
    """The emulator lacks it, so without a GPU the values are those of reference execution."""
    on_cpu = Writer.run

    def run(k):
        assert_assembles_cleanly(mosaic.compile(k.text(), "sm_90a", assemble=False).ptx, tmp_path)
        return run_ptx(k.text(), *k.arrays) if has_hopper() else on_cpu(k)

    monkeypatch.setattr(Writer, "run", run)
    test_copies.test_convolution_through_im2col((6, 7), (3, 3), (1, 2), 1)


def staged(k, source, is_transposed):
    ref = k.staged(source)
    if not is_transposed:
        return ref
    turned = memref(ref.shape[::-1], ref.element, f"strided<[1, {ref.shape[1]}]>", SMEM)
    swap = "affine_map<(i, j) -> (j, i)>"
    return k.op("memref.transpose", ref, to=turned, permutation=swap)


@pytest.mark.parametrize(
    ("dtype", "sum_type", "n", "depth", "left", "is_b_transposed"),
    [
        *((*pair, 32, 128, "shared", True) for pair in [*TYPES, (np.float32, np.float32)]),
        (np.float16, np.float32, 24, 16, "shared", True),
        (np.float16, np.float32, 96, 32, "transposed", False),
        (np.float16, np.float32, 48, 48, "registers", False),
        (ml_dtypes.bfloat16, np.float32, 128, 64, "registers", False),
        (np.int8, np.int32, 32, 64, "registers", True),
        (ml_dtypes.float8_e4m3fn, np.float32, 32, 32, "registers", True),
    ],
)
def test_wgmma_with_inferred_transforms(dtype, sum_type, n, depth, left, is_b_transposed):
    a, b, c, expected = factors(128, n, depth, dtype, sum_type)
    k = Writer(c, a.T.copy() if left == "transposed" else a, b.T.copy() if is_b_transposed else b)
    total, a, b = k.load(k.parameters[0]), *k.parameters[1:]
    a = k.load(a) if left == "registers" else staged(k, a, left == "transposed")
    total = k.wgmma(total, a, staged(k, b, is_b_transposed), to=total.type)
    k.wait_for_products()
    k.vector_store(total, k.parameters[0])
    run_both(k)
    assert_array_equal(c, expected)


@pytest.mark.parametrize(("dtype", "sum_type"), [*TYPES, (np.float64, np.float64)])
def test_mma(dtype, sum_type):
    a, b, c, expected = factors(128, 16, 64, dtype, sum_type)
    k = Writer(c, a, b)
    loaded = [k.load(each) for each in k.parameters]
    k.vector_store(k.mma(*loaded, to=loaded[0].type), k.parameters[0])
    run_both(k)
    assert_array_equal(c, expected)
    if dtype in (np.float16, np.int8, np.float64) and toolkit.find_ptxas("sm_80"):
        assert all(mosaic.compile(k.text(), each).cubin for each in ("sm_80", "sm_100a"))


def test_every_byte_converts_to_bfloat16():
    x, out = np.arange(-128, 128, dtype=np.int8), np.zeros(256, ml_dtypes.bfloat16)
    k = Writer(x, out)
    converted = k.op("arith.sitofp", k.load(k.parameters[0]), to="vector<256xbf16>")
    k.vector_store(converted, k.parameters[1])
    run_both(k)
    assert_array_equal(out.astype(int), x)


@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
@pytest.mark.parametrize("flags", ["none", "afn"])
def test_functions(name, flags):
    x, out = np.linspace(0.1, 4, 128, dtype=np.float32), np.zeros(128, np.float32)
    k = Writer(x, out)
    tile = k.load(k.parameters[0])
    result = k.op(f"math.{name}", tile, to=tile.type, fastmath=f"#arith.fastmath<{flags}>")
    k.vector_store(result, k.parameters[1])
    run_ptx(k.text(), x, out)
    assert_allclose(out, getattr(np, name)(x), 1e-3 if flags == "afn" else 1e-6)


def assert_assembles_cleanly(ptx, folder):
    if ptxas := toolkit.find_ptxas("sm_90a"):
        (folder / "k.ptx").write_text(ptx)
        command = [ptxas, "-v", "--gpu-name", "sm_90a", folder / "k.ptx", "-o", folder / "k.cubin"]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert " 0 bytes spill stores" in log
        assert not re.search("serialized|ignored|injected", log)


@pytest.mark.parametrize("cluster", [1, 2])
def test_the_example(cluster, tmp_path):
    """A block takes two tiles, and goes round the ring of stages. The first is stored, with its
    checks of the indices, while the products of the second run.
    """
    a, b, *_ = factors(256, 512, 192, ml_dtypes.bfloat16, np.float32)
    expected = (a.astype(np.float32) @ b.astype(np.float32)).astype(a.dtype)
    text = matmul.module(256, 512, 192, cluster, multiprocessors=2)
    out, by_reference = np.zeros((2, *expected.shape), a.dtype)
    mosaic.compile(text)(a, b, by_reference)
    assert_assembles_cleanly(run_ptx(text, a, b, out), tmp_path)
    assert_array_equal([out, by_reference], [expected] * 2)


@pytest.mark.parametrize(
    "name", ["hopper_matmul_in_clusters", "causal_attention", "ragged_dot", "mixed_matmul"]
)
def test_a_kernel_that_ships_with_jax(name, tmp_path):
    shipped = pytest.importorskip("mosaic.shipped")
    case = shipped.CASES[name](**({"m": 256, "n": 128, "k": 192} if "hopper" in name else {}))
    out = np.zeros_like(case.expected)
    text = mosaic.from_pallas(case.function, *case.inputs, core_count=2)
    assert_assembles_cleanly(run_ptx(text, *case.inputs, out), tmp_path)
    expected = case.expected.astype(np.float32)
    assert_allclose(out.astype(np.float32), expected, 0, case.tolerance * abs(expected).max())
