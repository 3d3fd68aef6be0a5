"""What Blackwell cannot do is refused, with its cause and its line."""

import re

import numpy as np
import pytest

from mosaic.test_products import fill
from mosaic.writer import TMEM, Writer, memref, numbers
from mosaic_gpu.test_blackwell import PAIR, cast_cells, finished, lane_for_each_row, tiled
from tilewire import mosaic

STRIDED = "#mosaic_gpu.WGStridedFragLayout<[128, 32], 4>"


def multiply(k, m=128, n=32, depth=32, element="f16", total=None, scales=(), **options):
    blocks, sum_type = 1 + options.get("collective", False), options.pop("sum_type", "f32")
    total = total or k.tensor((m, n * blocks), sum_type, **options)
    a, b = k.shared((m, depth), element), k.shared((depth, n), element)
    held = [[k.tensor(*scales)] if scales else [] for _ in range(2)]
    k.tcgen05_mma(total, a, b, k.constant(0, "i1"), *held, [], **options)


def conflict_through_a_loop(k):
    cells = cast_cells(k, k.tensor((128, 32), "f16"), lane_for_each_row(2))
    carried = {"takes": ["i32", cells.type], "to": [cells.type], "end": "scf.yield"}
    with k.region("scf.for", 0, 3, 1, cells, **carried) as loop:
        loop.returned = loop.arguments[1:]
    multiply(k, total=loop.results[0])


def conflict_through_a_branch(k):
    packed, plain = (
        cast_cells(k, k.tensor((128, 32), "f16"), lane_for_each_row(n)) for n in (2, 1)
    )
    k.op("arith.select", k.constant(1, "i1"), packed, plain, to=plain.type)


def in_another_layout(k):
    tile = k.load(k.tensor((128, 32), "f32"))
    k.layout_cast(tile, to=tile.type, new_layout=STRIDED, strict=True)


def between_two_layouts(k):
    tile = k.load(k.tensor((128, 32), "f32"))
    by_columns = tiled([[4, 32], [1, 1]], [-4], [-3])
    k.async_store_tmem(tile, cast_cells(k, k.tensor((128, 32), "f32"), by_columns))


def kept(k):
    k.keeps_tensor_memory = True
    k.tensor((128, 32), "f32")


def sparse_load(k):
    cells = k.tensor((128, 64), "i2", packing=16)
    k.async_store_sparse_metadata_smem_to_tmem(k.shared((1, 1, 128, 64), "i2"), cells)
    k.load(cells)


def part_of(k, start, sizes, element="f32", **options):
    return k.view(k.tensor((128, 64), element, **options), start, sizes)


def beyond(k):
    k.slice_tmem(k.tensor((128, 32), "f32"), to=memref((128, 32), "f32", TMEM), offset=4)


REFUSED = [
    (
        conflict_through_a_loop,
        r"mma' op needs the layout <.*columns 32x\(0,1\)> .*\n.*tmem_layout_cast' gives it the "
        r"layout <.*columns 16x\(0,2\); cell 2x\(0,1\)>",
    ),
    (conflict_through_a_branch, r"cast' op needs the layout <.*\n.*cast' gives it the layout <"),
    (
        in_another_layout,
        r"load_tmem' op needs the layout <.* or <.*\n.*cast' gives it the layout <",
    ),
    (between_two_layouts, r"store_tmem' op needs the layout <.*\n.*load_tmem' gives it the layout"),
    (kept, "tmem_alloc' op is never freed"),
    (lambda k: [k.tensor((128, n), "f32") for n in (32, 64)], "the larger to come first"),
    (lambda k: (k.tmem_relinquish_alloc_permit(), k.tensor((128, 8), "f32")), "relinquished"),
    (lambda k: k.tmem_dealloc(part_of(k, (0, 0), (128, 32))), "and not a part of it"),
    (lambda k: k.tensor((32, 32), "f32"), "cannot lay out 'memref<32x32xf32"),
    (lambda k: part_of(k, (0, 1), (128, 32), "f16", packing=2), "whole, consecutive columns"),
    (lambda k: part_of(k, (0, 40), (128, 32)), "whole, consecutive columns"),
    (lambda k: multiply(k, total=part_of(k, (0, k.place("block_id")), (128, 32))), "multiple of 4"),
    (beyond, "reaches column 36 .* its allocation has 32"),
    (lambda k: multiply(k, total=k.tensor((128, 64), "f16", packing=2), n=64), "reaches column 64"),
    (lambda k: k.vector_load(k.tensor((128, 1), "f32"), to="vector<128x1xf32>"), "cannot work on"),
    (sparse_load, "cannot reach sparse metadata"),
    (lambda k: multiply(k, total=k.tensor((128, 64), "f32"), collective=True), "agree on `coll"),
    (lambda k: multiply(k, m=96), "needs 64 rows or a multiple of 128, not 96"),
    (lambda k: multiply(k, n=256, collective=True), "at most 128 of its columns"),
    (lambda k: multiply(k, depth=24), "rows of `a` that are a multiple of 32 bytes"),
    (lambda k: multiply(k, element="bf16", sum_type="f16"), "cannot sum products of 'bf16' as"),
    (lambda k: multiply(k, element="f32"), "cannot read `b`: only 8-bit and 16-bit elements"),
    (lambda k: multiply(k, depth=64, element="f4E2M1FN"), "of fp4 with no scales is not lowered"),
    (
        lambda k: multiply(k, depth=64, element="f8E5M2", scales=((128, 4), "f8E8M0FNU")),
        "has no instruction for 4 scales",
    ),
    (
        lambda k: multiply(k, m=64, depth=128, element="f8E5M2", scales=((128, 4), "f8E8M0FNU")),
        "with scales needs a multiple of 128 rows, not 64, unless it is for a pair",
    ),
    (
        lambda k: k.query_cluster_cancel(
            k.view(k.shared((32,), "i8"), [8], [16]), to=["i32", "i32", "i32", "i1"]
        ),
        "start at a multiple of 16",
    ),
]


@pytest.mark.parametrize(("write", "message"), REFUSED)
def test_refusals(write, message):
    k = Writer(numbers((64, 64)), **PAIR)
    write(k)
    with pytest.raises(mosaic.CompileError, match=message) as error:
        mosaic.compile(finished(k), "sm_100a")
    assert re.search(r"test_blackwell\w*.py:\d+", str(error.value))


def test_a_pair_needs_a_cluster():
    k = Writer()
    multiply(k, collective=True)
    with pytest.raises(mosaic.CompileError, match="pair of blocks, but the cluster has 1"):
        mosaic.compile(finished(k), "sm_100a")


@pytest.mark.parametrize(
    "write",
    [
        lambda k: fill(k, k.parameters[0]),
        lambda k: k.tmem_relinquish_alloc_permit(),
        lambda k: k.tcgen05_commit_arrive(k.barrier()),
        lambda k: k.op("nvvm.tcgen05.fence", kind="#nvvm.tcgen05_fence<after>"),
        lambda k: k.try_cluster_cancel(k.shared((16,), "i8"), k.barrier()),
        lambda k: k.arrive(k.barrier(), orders_tensor_core=True),
    ],
)
def test_hopper_lacks_it(write):
    k = Writer(numbers((128, 32), np.float32), **PAIR)
    write(k)
    with pytest.raises(mosaic.CompileError, match="needs hardware that sm_90a does not have"):
        mosaic.compile(k.text(), "sm_90a")
