"""Narrow types, atomics, tables and printing, as PTX against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic import test_values
from mosaic.writer import WGMMA_LAYOUT, Writer, element_of, numbers, vector
from mosaic_gpu.running import run_both, run_ptx

SMALL_FLOATS = ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "float8_e8m0fnu"]


def apply(name, expected, *inputs, **attributes):
    out = np.zeros_like(expected, order="C")
    k = Writer(out, *inputs)
    result = vector(out.shape, element_of(out))
    k.vector_store(
        k.op(name, *map(k.load, k.parameters[1:]), to=result, **attributes), k.parameters[0]
    )
    run_both(k)
    assert_array_equal(out.astype(float), expected.astype(float))


def every_value(dtype):
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)


# A thread converts two at a time if it can.
@pytest.mark.parametrize("each", [1, 2])
@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_every_small_float_widens(dtype, each):
    x = np.resize(every_value(dtype), (3 * each, 128))
    apply("arith.extf", x.astype(np.float32), x)


@pytest.mark.parametrize("size", [13 * 128, 14 * 128])
@pytest.mark.parametrize("dtype", SMALL_FLOATS)
def test_rounding_to_a_small_float(dtype, size):
    with np.errstate(all="ignore"):
        wide = every_value(dtype).astype(np.float32)
        finite = np.sort(wide[np.isfinite(wide)])
        beyond = 2 * finite[-1:] - finite[-2:-1]
        edges = np.concatenate([-beyond, finite, beyond])
        ties = edges[1:] / 2 + edges[:-1] / 2
        x = np.concatenate([wide, ties, *(np.nextafter(ties, to) for to in (-np.inf, np.inf))])
        x = np.resize(np.concatenate([x, finite * 3, np.float32([np.inf, -np.inf])]), size)
        # ml_dtypes rounds a subnormal up to the second scale, and fp4 has no code for a NaN.
        x[(abs(x) < 2**-126) & (x != 0) | (np.isnan(x) & (dtype == "float4_e2m1fn"))] = 1
        apply("arith.truncf", x.astype(dtype), x)


def test_a_double_rounds_once():
    x = np.resize([1 + 2**-4 + 2**-40, 1 + 2**-4, -(2**-10) - 2**-50], 128)
    expected = np.resize([1.125, 1, -(2**-9)], 128).astype("float8_e4m3fn")
    apply("arith.truncf", expected, x)


@pytest.mark.parametrize("dtype", SMALL_FLOATS[:3])
def test_arithmetic_on_small_floats(dtype):
    a, b = (numbers((4, 64), dtype, seed, limit=6) for seed in (0, 1))
    wide = a.astype(np.float32), b.astype(np.float32)
    apply("arith.mulf", np.multiply(*wide).astype(dtype), a, b)
    apply("arith.cmpf", np.less(*wide), a, b, predicate="4 : i64")
    reduction = {"kind": "#vector.kind<maximumf>", "reduction_dims": (0,)}
    apply(
        "vector.multi_reduction",
        np.max([*wide[0], wide[1][0]], 0).astype(dtype),
        a,
        b[0],
        **reduction,
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "int8"])
def test_every_nibble_converts(dtype):
    x = np.resize(np.arange(-8, 9).clip(max=7), 1024).astype(ml_dtypes.int4)
    apply("arith.extsi" if dtype == "int8" else "arith.sitofp", x.astype("i1").astype(dtype), x)


@pytest.mark.parametrize("dtype", ["int2", "int4", "float4_e2m1fn"])
@pytest.mark.parametrize("column", [3, 16])
def test_narrow_elements_leave_their_neighbours_alone(dtype, column):
    x, out = numbers((64, 256), dtype, limit=2), numbers((64, 32), dtype, 1, limit=2)
    expected = out.copy()
    expected[:, column : column + 16] = x[:, 136:152]
    k = Writer(x, out)
    tile = k.shared(x.shape, element_of(x), "tile<[8, 128]>", "swizzle<32 : i32>")
    k.copy(k.parameters[0], tile)
    part = k.vector_load(
        k.view(tile, (0, 136), (64, 16)), to=vector((64, 16), element_of(x)), optimized=False
    )
    part = k.layout_cast(part, to=part.type, new_layout=WGMMA_LAYOUT)
    k.vector_store(part, k.view(k.parameters[1], (0, column), (64, 16)))
    run_both(k)
    assert_array_equal(out.astype(float), expected.astype(float))


@pytest.mark.parametrize("layout", [None, WGMMA_LAYOUT])
@pytest.mark.parametrize(("source", "target"), [("i1", "i4"), ("f4", "i2"), ("i8", "i1")])
def test_a_bitcast_between_widths(source, target, layout):
    x = numbers((64, 32), source, limit=100)
    out = np.zeros_like(x.view(target))
    k = Writer(x, out)
    tile = k.load(k.parameters[0])
    tile = k.layout_cast(tile, to=tile.type, new_layout=layout) if layout else tile
    k.vector_store(
        k.op("vector.bitcast", tile, to=vector(out.shape, element_of(out))), k.parameters[1]
    )
    run_both(k)
    assert_array_equal(out, x.view(target))


def test_bytes_become_nibbles():
    x = numbers((8, 64), np.int8, limit=128)
    nibbles = np.stack([x << 4 >> 4, x >> 4], 2).reshape(8, 128).astype(ml_dtypes.int4)
    apply("vector.bitcast", nibbles, x)
    apply("vector.bitcast", x, nibbles)


def test_interleaving_and_inserting():
    a, b = numbers((16, 64), limit=999), numbers((16, 64), seed=1, limit=999)
    apply("vector.interleave", np.stack([a, b], 2).reshape(16, 128), a, b)
    for row, column, rows, columns in [(8, 0, 8, 64), (3, 5, 6, 10)]:
        expected, part = a.copy(), b[:rows, :columns].copy()
        expected[row : row + rows, column : column + columns] = part
        place = {"offsets": f"[{row}, {column}]", "strides": "[1, 1]"}
        apply("vector.insert_strided_slice", expected, part, a, **place)


@pytest.mark.parametrize("dtype", ["bool", "int4", "int64", "bfloat16", "float8_e5m2"])
def test_a_constant_whose_elements_differ(dtype):
    expected, out = numbers((4, 96), dtype, limit=2), np.zeros((4, 96), dtype)
    listed = expected.astype(float if "float" in dtype else int).tolist()
    k = Writer(out)
    k.vector_store(k.constant(listed, vector(out.shape, element_of(out))), k.parameters[0])
    run_both(k)
    assert_array_equal(out, expected)


ATOMICS = [np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor]


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("int8", 0), ("int8", 5), ("int16", 1), ("float16", 2), ("bfloat16", 1), ("float32", 2)],
)
def test_atomics_that_the_gpu_lacks(dtype, kind):
    x, out = numbers((3, 256), dtype, limit=100), numbers(256, dtype, 1)
    expected = ATOMICS[kind].reduce([out, *x], dtype=dtype)
    k = Writer(x, out, grid=(3, 1, 1))
    row = k.load(k.at(k.parameters[0], k.place("block_id")))
    k.vector_store(row, k.parameters[1], atomic_type=kind)
    run_both(k)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("dtype", "size", "kind"),
    [
        *(("int32", 256, kind) for kind in range(6)),
        ("int64", 32, None),
        ("int64", 256, 0),
        ("int4", 1024, None),
    ],
)
def test_a_store_to_the_other_block(dtype, size, kind):
    x, out = numbers((2, size), dtype), np.zeros((2, size), dtype)
    k = Writer(x, out, grid=(2, 1, 1), cluster=(2, 1, 1))
    block = k.place("block_id")
    own = k.at(k.parameters[0], block)
    tile, barrier = k.staged(own), k.barrier()
    options = {"cluster_dim": 0} | ({} if kind is None else {"atomic_type": kind})
    k.async_store_smem(k.load(own), tile, barrier, k.arith("xori", block, 1), **options)
    k.wait_for(barrier)
    k.copy(tile, k.at(k.parameters[1], block))
    k.sync_cluster()
    run_both(k)
    assert_array_equal(out, x[::-1] if kind is None else ATOMICS[kind](x, x[::-1]))


def test_a_product_of_nibbles():
    a, b = numbers((64, 128), "int4"), numbers((128, 16), "int4", 1)
    out = numbers((64, 16), np.int32, 2)
    expected = out + a.astype(int) @ b.astype(int)
    k = Writer(out, a, b)
    k.vector_store(k.mma(*map(k.load, k.parameters), to=vector(out.shape, "i32")), k.parameters[0])
    run_both(k)
    assert_array_equal(out, expected)


def test_a_reference_that_is_selected(monkeypatch):
    monkeypatch.setattr(Writer, "run", run_both)
    test_values.test_each_block_selects_its_own_reference()


def test_a_loop_swaps_two_references():
    x, out = numbers((2, 128)), np.zeros(128, np.float32)
    k = Writer(x, out)
    pair = [k.staged(k.at(k.parameters[0], index)) for index in range(2)]
    types = [each.type for each in pair]
    signature = {"takes": ["i32", *types], "to": types, "end": "scf.yield"}
    with k.region("scf.for", 0, 3, 1, *pair, **signature) as loop:
        _, old, new = loop.arguments
        k.vector_store(k.arith("addf", k.load(old), k.load(new)), old)
        loop.returned = [new, old]
    k.copy(loop.results[1], k.parameters[1])
    run_both(k)
    assert_array_equal(out, 2 * x[0] + 3 * x[1])


def test_printing(capfd):
    x, y = numbers((2, 96), np.float16) / 4, np.array([-3, 5], np.int8)
    k = Writer(x, y)
    for each in k.parameters:
        k.debug_print(k.load(each), format='"x{} 100%"')
    with k.when(k.place("thread_id"), 5):
        values = k.place("thread_id"), -1, k.constant(1.5, "bf16")
        k.op("gpu.printf", *values, format='"%03d%% %llx %.2f\\n"')
    run_ptx(k.text(), x, y)
    expected = [f"x[{row}, {column}]: {x[row, column]:f} 100%" for row, column in np.ndindex(2, 96)]
    expected += ["x[0]: -3 100%", "x[1]: 5 100%", "005% ffffffff 1.50"]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)


def test_division_of_rows_is_exact():
    """The last rows have numbers that a reciprocal cannot serve."""
    random = np.random.default_rng(0)
    a, b = random.standard_normal((64, 256), "f"), random.standard_normal(64, "f")
    a[56:60, 3], b[60:] = [-0.0, np.inf, 1e-42, 3e38], [0, np.inf, 1e-39, 3e38]
    b[:2] = np.nextafter(np.float32([1, 2]), 0)
    k = Writer(a, b, out := np.zeros_like(a))
    tile = k.load(k.parameters[0])
    tile = k.layout_cast(tile, to=tile.type, new_layout=WGMMA_LAYOUT)
    rows = k.broadcast_in_dim(k.load(k.parameters[1]), to=tile.type, broadcast_dimensions=(0,))
    k.vector_store(k.arith("divf", tile, rows), k.parameters[2])
    assert "rcp.rn" in run_both(k)
    with np.errstate(all="ignore"):
        assert_array_equal(out.view(np.int32), (a / b[:, None]).view(np.int32))
