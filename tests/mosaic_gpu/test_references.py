"""References that are chosen at run time, or that view bytes, and a thread's own blocks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic.test_products import factors
from mosaic.writer import SMEM, Writer, element_of, memref, numbers, vector
from mosaic_gpu.running import run_both
from tilewire import mosaic

TILED = ("tile<[8, 64]>", "swizzle<128 : i32>")


def is_block(k, number):
    return k.op("arith.cmpi", k.place("block_id"), number, to="i1", predicate="0 : i64")


@pytest.mark.parametrize(
    ("dtype", "transforms"), [("int16", TILED), ("int4", ()), ("int4", ("tile<[8, 32]>",))]
)
@pytest.mark.parametrize("are_halves", [False, True])
def test_two_buffers_change_places_in_a_loop(dtype, transforms, are_halves):
    x, out = numbers((3, 16, 64), dtype), np.zeros((2, 16, 64), dtype)
    k = Writer(x, out)
    if are_halves:
        whole = k.shared((16, 128), element_of(x), *transforms)
        pair = [k.view(whole, (0, start), (16, 64)) for start in (0, 64)]
    else:
        pair = [k.shared((16, 64), element_of(x), *transforms) for _ in range(2)]
    types = [each.type for each in pair]
    with k.region(
        "scf.for", 0, 3, 1, *pair, takes=["i32", *types], to=types, end="scf.yield"
    ) as loop:
        turn, first, second = loop.arguments
        k.copy(k.at(k.parameters[0], turn), first)
        loop.returned = [second, first]
    k.copy(pair[0], k.at(k.parameters[1], 0))
    k.copy(loop.results[0], k.at(k.parameters[1], 1))
    run_both(k)
    assert_array_equal(out.astype(int), x[[2, 1]].astype(int))


def test_a_product_and_a_copy_use_the_tile_that_is_selected():
    a, b, c, expected = factors(64, 64, 64, np.float16, np.float32)
    out = np.stack([c, c])
    k = Writer(out, a, b, grid=(2, 1, 1))
    left, stages = k.shared(a.shape, "f16", *TILED), k.shared((2, *b.shape), "f16", *TILED)
    first, second = k.at(stages, 0), k.at(stages, 1)
    for each in (first, second):
        k.vector_store(k.constant(0.0, vector(b.shape, "f16")), each)
    k.commit()
    k.fetch(k.parameters[1], left)
    k.fetch(k.parameters[2], k.op("arith.select", is_block(k, 0), first, second, to=first.type))
    right = k.op("arith.select", is_block(k, 2), first, second, to=first.type)
    result = k.at(k.parameters[0], k.place("block_id"))
    total = k.wgmma(k.load(result), left, right, to=vector(c.shape, "f32"))
    k.wait_for_products()
    k.vector_store(total, result)
    run_both(k)
    assert_array_equal(out, [c, expected])


@pytest.mark.parametrize(
    ("dtype", "step", "transforms"), [("int16", 3, ("tile<[8, 32]>",)), ("int4", 1, ())]
)
def test_a_view_moves_on_in_each_turn(dtype, step, transforms):
    """It comes to start inside a tile, or inside a byte."""
    x, out = numbers((32, 64), dtype), np.zeros((16, 32), dtype)
    k = Writer(x, out)
    whole = k.shared(x.shape, element_of(x), *transforms)
    k.copy(k.parameters[0], whole)
    window = k.view(whole, (0, 0), out.shape)
    types = [window.type]
    with k.region(
        "scf.for", 0, 3, 1, window, takes=["i32", *types], to=types, end="scf.yield"
    ) as loop:
        loop.returned = [k.view(loop.arguments[1], (step, step), out.shape)]
    loaded = k.vector_load(*loop.results, to=vector(out.shape, whole.element), optimized=False)
    k.vector_store(loaded, k.parameters[1])
    run_both(k)
    assert_array_equal(out.astype(int), x[3 * step :, 3 * step :][:16, :32].astype(int))


def view_of_bytes(k, source, offset, shape, element):
    return k.op("memref.view", source, offset, to=memref(shape, element, source.space))


def test_a_view_of_bytes_has_its_own_type():
    x, out = numbers(1024, np.int8, limit=127), np.zeros((2, 128), np.int32)
    k = Writer(x, out, grid=(2, 1, 1))
    block = k.place("block_id")
    offset = k.index(k.arith("muli", block, 260))
    sums = [
        k.load(view_of_bytes(k, each, offset, (128,), "i32"))
        for each in (k.parameters[0], k.staged(k.parameters[0]))
    ]
    k.vector_store(k.arith("addi", *sums), k.at(k.parameters[1], block))
    run_both(k)
    assert_array_equal(out, [2 * x[at : at + 512].view(np.int32) for at in (0, 260)])


def launched(k, shared_bytes):
    """Puts the kernel in a `gpu.launch`, which alone can give its dynamic shared memory a size."""
    head, *body, _, _ = k.text().splitlines()
    sizes = "blocks(%x, %y, %z) in (%gx = %one, %gy = %one, %gz = %one) "
    sizes += "threads(%i, %j, %l) in (%bx = %all, %by = %one, %bz = %one)"
    start = [
        "%one = arith.constant 1 : index",
        "%all = arith.constant 128 : index",
        f"%bytes = arith.constant {shared_bytes} : i32",
        f"gpu.launch {sizes} dynamic_shared_memory_size %bytes {{",
    ]
    text = "\n".join([head, *start, *body, "gpu.terminator", "}", "return", "}"])
    k.text = lambda: text
    return k


@pytest.mark.parametrize("is_constant", [True, False])
def test_views_of_dynamic_shared_memory(is_constant):
    """Only a view at a constant offset gets the tiles that a product needs without stating them."""
    a, b, c, expected = factors(64, 64, 64, np.float16, np.float32)
    k = Writer(c, a, b)
    memory = k.op("gpu.dynamic_shared_memory", to=f"memref<?xi8, {SMEM}>")
    tiles = []
    for offset, source in zip((1024, 9216), k.parameters[1:], strict=True):
        if is_constant:
            tile = view_of_bytes(k, memory, k.constant(offset, "index"), a.shape, "f16")
        else:
            start = k.arith("addi", k.arith("muli", k.place("block_id"), 1024), offset)
            tile = view_of_bytes(k, memory, k.index(start), a.shape, "f16")
            listed = [f"#mosaic_gpu.{each}" for each in TILED]
            tile = k.with_transforms(tile, to=tile.type, transforms=listed)
        k.copy(source, tile)
        tiles.append(tile)
    k.commit()
    total = k.wgmma(k.load(k.parameters[0]), *tiles, to=vector(c.shape, "f32"))
    k.wait_for_products()
    k.vector_store(total, k.parameters[0])
    run_both(launched(k, 17408))
    assert_array_equal(c, expected)


def test_a_swizzled_view_must_be_known_to_be_aligned():
    k = Writer(numbers(1))
    tile = view_of_bytes(k, k.shared((4096,), "i8"), k.index(k.place("block_id")), (8, 64), "f16")
    k.with_transforms(tile, to=tile.type, transforms=[f"#mosaic_gpu.{TILED[1]}"])
    with pytest.raises(mosaic.CompileError, match="must start at a multiple of 1024 bytes"):
        mosaic.compile(k.text(), "sm_90a")


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (1, 2, 2)])
@pytest.mark.parametrize("dtype", ["float16", "float8_e5m2"])
def test_a_thread_loads_and_stores_its_own_block(shape, dtype):
    x, out = numbers((128, 3, 4), dtype), np.zeros((128, 3, 4), dtype)
    k = Writer(x, out)
    spaces = {"in_layouts": [], "in_transforms": [], "out_layouts": []}
    types = [each.type for each in k.parameters]
    with k.region(
        "mosaic_gpu.custom_primitive", *k.parameters, takes=types, end="mosaic_gpu.return", **spaces
    ) as block:
        (source, result), thread = block.arguments, k.place("thread_id")
        zero, one, other = map(k.index, (0, 1, k.arith("xori", thread, 127)))
        own = k.op(
            "vector.load", source, k.index(thread), one, one, to=vector(shape, element_of(x))
        )
        k.op("vector.store", k.arith("addf", own, own), result, other, zero, zero)
    run_both(k)
    rows, columns = (1, 1, *shape)[-2:]
    expected = np.zeros(x.shape)
    expected[:, :rows, :columns] = 2 * x[::-1, 1 : 1 + rows, 1 : 1 + columns].astype(float)
    assert_array_equal(out.astype(float), expected)
