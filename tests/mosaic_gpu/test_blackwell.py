"""Blackwell's operations. Each kernel is assembled, and its PTX runs in the emulator."""

import re
import subprocess

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mosaic import test_copies, test_products
from mosaic.test_products import TYPES, factors, fill, finish_tensor_core
from mosaic.writer import TMEM, WGMMA_LAYOUT, Writer, memref, numbers
from mosaic_gpu.emulator import emulate
from mosaic_gpu.test_copies import GATHERS, gather_and_scatter
from mosaic_gpu.test_layouts import laid_out, random_layout
from mosaic_gpu.test_operations import staged
from tilewire import mosaic
from tilewire.mosaic import toolkit

E4M3, E8M0, FP4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn
PAIR = {"grid": (2, 1, 1), "cluster": (2, 1, 1)}


def tiled(tiling, warps, lanes, along=-1):
    text = f"{tiling}, warp_dims = {warps}, lane_dims = {lanes}, vector_dim = {along}"
    return f"#mosaic_gpu.TiledLayout<{text}>"


def lane_for_each_row(packing):
    return tiled([[128, packing], [32, packing]], [-4], [-2])


TCGEN05_LAYOUT = tiled([[128, 8], [32, 8], [8, 8], [2]], [-7], [-3, -2])


def finished(k):
    """The module, which ends by freeing what it has not."""
    text = k.text()
    allocated = re.findall(r'(%\w+) = "mosaic_gpu.tmem_alloc".*-> \((.*)\) loc', text)
    lines = [
        f"mosaic_gpu.tmem_dealloc tmem_ref({name} : {type})"
        for name, type in allocated
        if f'tmem_dealloc"({name})' not in text and "keeps_tensor_memory" not in vars(k)
    ]
    ending = "\n".join(["nvvm.cluster.arrive", "nvvm.cluster.wait", *lines, "return\n}"])
    return text.replace("return\n}", ending)


def part_of(k, whole, like, offset):
    return k.slice_tmem(whole, to=memref(like.shape, like.element, TMEM), offset=offset)


def run(k, is_defined_on_cpu=True):
    text, copies = finished(k), [each.copy() for each in k.arrays]
    kernel = mosaic.compile(text, "sm_100a")
    assert kernel.cubin or not toolkit.find_ptxas("sm_100a")
    emulate(kernel.program, *k.arrays)
    if is_defined_on_cpu:
        mosaic.compile(text)(*copies)
        for found, expected in zip(k.arrays, copies, strict=True):
            assert_array_equal(found.astype(float), expected.astype(float))
    return kernel.ptx


@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        *((test_products.test_tcgen05_mma, (*pair, 128, False, 1)) for pair in TYPES),
        (test_products.test_tcgen05_mma, (np.float16, np.float32, 64, False, 0)),
        (test_products.test_tcgen05_mma, (np.float16, np.float32, 128, True, 1)),
        (test_products.test_tcgen05_mma_with_scales, (E4M3, E8M0, 32)),
        (test_products.test_tcgen05_mma_with_scales, (FP4, E8M0, 32)),
        (test_products.test_tcgen05_mma_with_scales, (FP4, E8M0, 16)),
        (test_products.test_tcgen05_mma_with_scales, (FP4, E4M3, 16)),
        (test_products.test_tcgen05_mma_with_sparsity, (np.float16,)),
        (test_products.test_tcgen05_mma_with_sparsity, (E4M3,)),
        (test_products.test_a_slice_of_tensor_memory_sees_the_cells_of_its_source, ()),
        *((test_products.test_a_load_of_tensor_memory_reduces_rows, (kind,)) for kind in range(4)),
        *(
            (test_products.test_a_reducing_load_keeps_nan_and_takes_integers_as_unsigned, (dtype,))
            for dtype in (np.float32, np.int32)
        ),
        (test_copies.test_gather_and_scatter, ()),
        *((test_copies.test_the_leader_tracks_a_pair_of_copies, (axis,)) for axis in (None, 0, 1)),
        (test_products.test_freed_tensor_memory_can_be_allocated_again, ()),
        *((test_copies.test_an_arrival_has_a_predicate, (orders,)) for orders in (False, True)),
    ],
)
def test_as_in_reference_execution(test, arguments, monkeypatch):
    monkeypatch.setattr(Writer, "run", lambda k: run(k, is_defined_on_cpu=False))
    test(*arguments)


@pytest.mark.parametrize(
    ("dtype", "m", "n", "depth", "left", "is_b_transposed", "blocks"),
    [
        (np.float32, 128, 24, 40, "shared", True, 1),
        (np.float16, 128, 384, 32, "transposed", False, 1),
        (np.float16, 256, 48, 48, "tensor", False, 1),
        (np.float16, 64, 96, 32, "transposed", False, 1),
        (ml_dtypes.bfloat16, 64, 32, 32, "tensor", True, 1),
        (E4M3, 128, 256, 64, "transposed", False, 1),
        (np.float16, 128, 64, 128, "shared", False, 2),
        (np.int8, 64, 64, 32, "shared", True, 2),
        (np.float16, 128, 32, 32, "tensor", True, 2),
        (np.float16, 64, 64, 16, "tensor", False, 2),
    ],
)
def test_products(dtype, m, n, depth, left, is_b_transposed, blocks):
    """Two pairs share a cluster, and the second does the work."""
    a, b, c, expected = factors(m * blocks, n, depth, dtype, "i4" if dtype == np.int8 else "f4")
    a, b = a.reshape(blocks, m, depth), np.stack(np.split(b, blocks, 1))
    a, b = (
        x.mT.copy() if turns else x
        for x, turns in [(a, left == "transposed"), (b, is_b_transposed)]
    )
    size, both = (blocks**2, 1, 1), {"collective": blocks == 2}
    k = Writer(c.reshape(blocks, m, n), a, b, grid=size, cluster=size)
    rank = k.place("block_id")
    c_own, a_own, b_own = (k.at(each, k.arith("remui", rank, blocks)) for each in k.parameters)
    whole = k.tensor((128, 512), "i32", **both)
    total, first = part_of(k, whole, c_own, 0), staged(k, a_own, left == "transposed")
    k.async_store_tmem(k.load(c_own), total)
    if left == "tensor":
        k.async_store_tmem(k.load(a_own), first := part_of(k, whole, a_own, 448))
    k.op("nvvm.tcgen05.wait", kind="#nvvm.tcgen05_wait<store>")
    second, barrier = staged(k, b_own, is_b_transposed), k.barrier(orders_tensor_core=True)
    with k.when(rank, blocks**2 - blocks):
        k.tcgen05_mma(total, first, second, k.constant(1, "i1"), [], [], [], **both)
        k.tcgen05_commit_arrive(barrier, **both)
    with k.when(k.arith("divui", rank, blocks), blocks - 1):
        k.wait_for(barrier)
        k.copy(total, c_own)
    run(k)
    assert_array_equal(c, expected)


@pytest.mark.parametrize("blocks", [1, 2])
def test_scales_and_sparsity_together(blocks):
    """With 8-bit factors, the metadata is plain tiles."""
    n = 64 * blocks
    a, b = numbers((blocks, 128, 128), E4M3, 1, 4), numbers((blocks, 64, 256), E4M3, 2, 4)
    kept = np.sort(np.random.default_rng(0).random((blocks, 128, 64, 4)).argsort()[..., :2])
    dense = np.zeros((blocks, 128, 64, 4))
    np.put_along_axis(dense, kept, a.astype(float).reshape(kept.shape), 3)
    metadata = kept.reshape(blocks, 1, 128, 2, 64).swapaxes(2, 3).astype(ml_dtypes.uint2, "C")
    scales = 2.0 ** numbers((blocks + 1, 128, 4), limit=2)
    out = np.zeros((blocks, 128, n), np.float32)
    k = Writer(out, a, b, metadata, scales.astype(E8M0), **(PAIR if blocks == 2 else {}))
    rank, both = k.place("block_id"), {"collective": blocks == 2}
    result, a_own, b_own, kept_own, scales_own = (k.at(each, rank) for each in k.parameters)
    total, held = k.tensor((128, n), "f32", **both), k.tensor((128, 128), "i2", packing=16, **both)
    of_rows, of_columns = (fill(k, x, **both) for x in (scales_own, k.at(k.parameters[4], blocks)))
    left, right, indices = k.staged(a_own), staged(k, b_own, True), k.staged(kept_own)
    barrier = k.barrier(orders_tensor_core=True)
    with k.when(rank, 0):
        k.async_store_sparse_metadata_smem_to_tmem(indices, held, **both)
        k.tcgen05_mma(total, left, right, k.constant(0, "i1"), [of_rows], of_columns, held, **both)
        k.tcgen05_commit_arrive(barrier, **both)
    k.wait_for(barrier)
    k.copy(total, result)
    run(k)
    wide = scales.repeat(64, 2)
    right = b.astype(float).reshape(n, 256) * wide[-1, :n]
    assert_array_equal(out, dense.reshape(blocks, 128, 256) * wide[:-1] @ right.T)


@pytest.mark.parametrize(
    ("dtype", "shape", "transforms"),
    [
        (np.int32, (256, 24), ()),
        (np.int16, (128, 24), ()),
        (np.int8, (128, 16), ()),
        (np.int16, (128, 64), ("tile<[8, 32]>", "swizzle<64 : i32>")),
    ],
)
def test_a_copy_from_shared_memory(dtype, shape, transforms):
    x, out = numbers(shape, dtype, limit=127), np.zeros(shape, dtype)
    k = Writer(x, out)
    element = k.parameters[0].element
    tile = k.shared(shape, element, *transforms)
    k.copy(k.parameters[0], tile)
    cells = part_of(k, k.tensor((128, 64), "i32"), tile, 8)
    k.async_store_smem_to_tmem(tile, cells)
    finish_tensor_core(k, k.barrier(orders_tensor_core=True))
    k.copy(cells, k.parameters[1])
    run(k)
    assert_array_equal(out, x)


@pytest.mark.parametrize("case", GATHERS)
def test_four_rows_at_once(case):
    ptx = gather_and_scatter(run, *case)
    assert ("gather4" in ptx) == ("scatter4" in ptx) == (case in GATHERS[:4])


def cast_cells(k, ref, layout):
    return k.tmem_layout_cast(ref, to=ref.type, new_layout=layout)


@pytest.mark.parametrize("seed", range(12))
def test_each_cell_holds_what_its_layout_says(seed):
    """A slice of plain 32-bit cells shows them. The vector can have either of two layouts."""
    random = np.random.default_rng(seed)
    dtype, shape = np.dtype(["i4", "i2", "i1"][seed % 3]), (int(random.choice([32, 64])), 48)
    while (layout := random_layout(random, shape)).positions.shape[2] * dtype.itemsize > 4:
        pass
    _, columns, packing = layout.positions.shape
    x = numbers(shape, dtype, seed, 127)
    raw, again = np.zeros((128, columns), np.int32), np.zeros_like(x)
    k = Writer(x, raw, again)
    whole = k.tensor((128, 512), "i32")
    part = cast_cells(k, part_of(k, whole, k.parameters[0], 4), layout.text)
    loaded = k.load(k.parameters[0])
    k.async_store_tmem(laid_out(k, loaded, layout.text) if seed % 2 else loaded, part)
    k.op("nvvm.tcgen05.wait", kind="#nvvm.tcgen05_wait<store>")
    k.copy(k.view(whole, (0, 4), raw.shape), k.parameters[1])
    k.copy(part, k.parameters[2])
    run(k, is_defined_on_cpu=False)
    assert_array_equal(
        raw.view(dtype).reshape(128, columns, -1)[..., :packing], x.flat[layout.positions]
    )
    assert_array_equal(again, x)


@pytest.mark.parametrize(
    ("dtype", "rows", "packing", "layout", "instruction"),
    [
        (np.float32, 128, 1, TCGEN05_LAYOUT, "16x256b.x4.b32"),
        (np.float32, 128, 1, lane_for_each_row(2), "32x32b.x32.b32"),
        (np.float16, 128, 1, TCGEN05_LAYOUT, "16x128b.x4.pack::16b.b32"),
        (np.float16, 128, 2, TCGEN05_LAYOUT, "16x128b.x4.b32"),
        (np.float16, 128, 1, lane_for_each_row(2), "32x32b.x16.pack::16b.b32"),
        (np.float32, 64, 1, WGMMA_LAYOUT, "16x256b.x2.b32"),
        (FP4, 128, 8, lane_for_each_row(8), "32x32b.x4.b32"),
    ],
)
def test_the_layouts_of_jax_move_directly(dtype, rows, packing, layout, instruction):
    x, out = numbers((rows, 32), dtype, limit=4), np.zeros((rows, 32), dtype)
    k = Writer(x, out)
    tile = k.load(fill(k, k.parameters[0], packing=packing))
    k.vector_store(
        k.layout_cast(tile, to=tile.type, new_layout=layout, strict=True), k.parameters[1]
    )
    assert f"tcgen05.ld.sync.aligned.{instruction}" in run(k)
    assert_array_equal(out, x)


def test_references_pass_through_loops_and_branches(capfd):
    """The two halves of a buffer change places in each turn. Only the last cast states a layout."""
    x, out = numbers((3, 128, 8), np.float16), np.zeros((2, 128, 8), np.float16)
    k = Writer(x, out)
    whole = k.tensor((128, 16), "f16")
    halves = [k.view(whole, (0, start), (128, 8)) for start in (0, 8)]
    types = [each.type for each in halves]
    with k.region(
        "scf.for", 0, 3, 1, *halves, takes=["i32", *types], to=types, end="scf.yield"
    ) as loop:
        turn, first, second = loop.arguments
        k.async_store_tmem(k.load(k.at(k.parameters[0], turn)), first)
        k.op("nvvm.tcgen05.wait", kind="#nvvm.tcgen05_wait<store>")
        loop.returned = [second, first]
    for index in range(2):
        is_first = k.op("arith.cmpi", k.place("block_id"), index, to="i1", predicate="0 : i64")
        chosen = k.op("arith.select", is_first, *loop.results, to=types[0])
        k.copy(chosen, k.at(k.parameters[1], index))
    cast_cells(k, chosen, lane_for_each_row(2))
    k.print_layout(whole, format='"{}"')
    run(k)
    assert_array_equal(out, x[1:])
    assert capfd.readouterr().out.splitlines()[0] == "TMEM_DEFAULT(packing=2)"


def test_each_cluster_either_runs_or_is_claimed_once():
    runs = np.zeros((2, 2, 8, 1), np.int32)
    k = Writer(runs, grid=(6, 1, 1), cluster=(2, 1, 1))
    rank, answer, barrier = k.place("cluster_block_id"), k.shared((16,), "i8"), k.barrier()
    one = k.constant(1, "vector<1xi32>")
    k.vector_store(one, k.at(k.at(k.at(k.parameters[0], 0), 0), k.place("block_id")), atomic_type=0)
    k.arrive_expect_tx(barrier, expect_tx=16)
    k.try_cluster_cancel(answer, barrier, k.op("arith.cmpi", rank, 0, to="i1", predicate="0 : i64"))
    k.wait_for(barrier)
    first, _, _, claimed = k.query_cluster_cancel(answer, to=["i32", "i32", "i32", "i1"])
    row = k.at(k.at(k.parameters[0], 1), k.op("arith.extui", claimed, to="i32"))
    k.vector_store(one, k.at(row, k.arith("addi", first, rank)), atomic_type=0)
    run(k, is_defined_on_cpu=False)
    (ran, _), (failed, claimed) = runs[..., :6, 0]
    assert_array_equal(ran + claimed, 1)
    assert_array_equal([claimed.sum(), *failed], [2, 1, 1, 0, 0, 0, 0])


@pytest.mark.parametrize("name", ["blackwell_matmul"])
def test_a_kernel_that_ships_with_jax(name, tmp_path):
    shipped = pytest.importorskip("mosaic.shipped")
    case = shipped.CASES[name]()
    text = mosaic.from_pallas(case.function, *case.inputs, core_count=2)
    kernel, out = mosaic.compile(text, "sm_100a", assemble=False), np.zeros_like(case.expected)
    emulate(kernel.program, *case.inputs, out)
    expected = case.expected.astype(np.float32)
    assert_allclose(out.astype(np.float32), expected, 0, case.tolerance * abs(expected).max())
    if ptxas := toolkit.find_ptxas("sm_100a"):
        (tmp_path / "k.ptx").write_text(kernel.ptx)
        command = [ptxas, "-v", "--gpu-name", "sm_100a", "k.ptx", "-o", "k.cubin"]
        log = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
        assert " 0 bytes spill stores" in log.stderr
