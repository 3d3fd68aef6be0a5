"""Vectors, scopes, and code for warps and threads."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf

from mosaic.writer import SMEM, WGMMA_LAYOUT, Writer, element_of, memref, numbers, vector
from tilewire import mosaic


def apply(name, expected, *inputs, **attributes):
    out = np.zeros_like(expected, order="C")
    k = Writer(out, *inputs)
    result = vector(out.shape, element_of(out))
    k.vector_store(
        k.op(name, *map(k.load, k.parameters[1:]), to=result, **attributes), k.parameters[0]
    )
    k.run()
    return out


def unsigned(function):
    return lambda a, b: function(a.view(np.uint16), b.view(np.uint16)).view(np.int16)


INTEGERS = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "divsi": lambda a, b: np.trunc(a / b),
    "floordivsi": np.floor_divide,
    "ceildivsi": lambda a, b: np.ceil(a / b),
    "remsi": np.fmod,
    "divui": unsigned(np.floor_divide),
    "remui": unsigned(np.mod),
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": unsigned(np.minimum),
    "maxui": unsigned(np.maximum),
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": unsigned(np.right_shift),
}


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_arithmetic(name):
    a, b = numbers(256, np.int16, limit=30000), numbers(256, np.int16, 1, 100) | 1
    b = b & 15 if name.startswith("sh") else b
    expected = INTEGERS[name](a, b).astype(np.int16)
    assert_array_equal(apply(f"arith.{name}", expected, a, b), expected)


BINARY = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.minimumf": np.minimum,
    "arith.maximumf": np.maximum,
    "arith.minnumf": np.fmin,
    "arith.maxnumf": np.fmax,
    "math.atan2": np.arctan2,
    "math.copysign": np.copysign,
    "math.powf": np.power,
}
SAME_NAME = "exp exp2 expm1 log log2 log1p sin cos tanh sqrt floor ceil trunc"
UNARY = {f"math.{name}": getattr(np, name) for name in SAME_NAME.split()} | {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.erf": erf,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
}
SPECIAL = np.array([0.5, -1.5, 2.5, 3, 7.25, -11, np.inf, -np.inf, np.nan], np.float32)
PAIRS = [np.ascontiguousarray(each) for each in np.meshgrid(SPECIAL, SPECIAL)]


@pytest.mark.parametrize("name", [*BINARY, *UNARY])
def test_float_arithmetic(name):
    inputs = PAIRS if name in BINARY else [SPECIAL]
    with np.errstate(all="ignore"):
        expected = (BINARY | UNARY)[name](*inputs)
    assert_allclose(apply(name, expected, *inputs), expected, rtol=3e-7)


def test_comparisons():
    orders = [np.equal, np.greater, np.greater_equal, np.less, np.less_equal]
    ordered = [f(*PAIRS) for f in orders] + [np.less(*PAIRS) | np.greater(*PAIRS)]
    has_nan = np.isnan(PAIRS).any(0)
    floats = [has_nan & False, *ordered, ~has_nan, *(each | has_nan for each in ordered), has_nan]
    a, b = numbers(256, np.int8), numbers(256, np.int8, 1)
    orders = [np.less, np.less_equal, np.greater, np.greater_equal]
    integers = [a == b, a != b, *(f(a.view(t), b.view(t)) for t in "bB" for f in orders)]
    for name, inputs, results in [("cmpf", PAIRS, floats), ("cmpi", (a, b), integers)]:
        for predicate, expected in enumerate(results):
            found = apply(f"arith.{name}", expected, *inputs, predicate=f"{predicate} : i64")
            assert_array_equal(found, expected, f"{name} {predicate}")


@pytest.mark.parametrize(
    "name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"]
)
def test_narrow_floats_convert_as_ml_dtypes_does(name):
    dtype = np.dtype(name)
    every = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        assert_array_equal(apply("arith.extf", wide, every), wide)
        finite = np.sort(wide[np.isfinite(wide)])
        ties = finite[1:] / 2 + finite[:-1] / 2
        x = np.concatenate(
            [ties, *(np.nextafter(ties, to) for to in (-np.inf, np.inf)), finite * 3]
        )
        expected = x.astype(dtype)
    assert_array_equal(apply("arith.truncf", expected, x).astype(float), expected.astype(float))


def test_conversions_of_integers():
    x = numbers(64, np.int8, limit=128)
    for name, source, expected in [
        ("arith.extsi", x, x.astype(np.int32)),
        ("arith.extui", x, x.view(np.uint8).astype(np.int32)),
        ("arith.trunci", x.astype(np.int32) * 77, x * np.int8(77)),
        ("arith.sitofp", x, x.astype(np.float16)),
        ("arith.uitofp", x, x.view(np.uint8).astype(np.float16)),
        ("arith.fptosi", x / np.float32(3), (x / 3).astype(np.int8)),
        ("vector.bitcast", x, x.view(np.int32)),
        ("vector.bitcast", x.view(np.int32), x),
    ]:
        assert_array_equal(apply(name, expected, source), expected, name)


X = numbers((4, 6, 8), np.int32, limit=100)
MOVES = {
    "mosaic_gpu.broadcasted_iota": (np.indices(X.shape, np.float32)[1], [], {"dimension": 1}),
    "mosaic_gpu.broadcast_in_dim": (
        np.broadcast_to(X[:, :1, :1], X.shape),
        [X[:, 0, :1].copy()],
        {"broadcast_dimensions": (0, 2)},
    ),
    "mosaic_gpu.vector_concat": (
        np.concatenate([X, -X[:, :2]], 1),
        [X, -X[:, :2]],
        {"dimension": 1},
    ),
    "mosaic_gpu.layout_cast": (
        np.tile(X[0, 0], (64, 1)),
        [np.tile(X[0, 0], (64, 1))],
        {"new_layout": WGMMA_LAYOUT},
    ),
    "mosaic_gpu.optimization_barrier": (X, [X], {}),
    "vector.transpose": (X.transpose(2, 0, 1), [X], {"permutation": (2, 0, 1)}),
    "vector.interleave": (np.stack([X, -X], 3).reshape(4, 6, 16), [X, -X], {}),
    "vector.extract": (X[2], [X], {"static_position": (2,)}),
    "vector.extract_strided_slice": (
        X[1:3, 2:5],
        [X],
        {"offsets": "[1, 2]", "sizes": "[2, 3]", "strides": "[1, 1]"},
    ),
    "vector.multi_reduction": (
        X.sum(1, np.int32) + X[:, 0],
        [X, X[:, 0].copy()],
        {"kind": "#vector.kind<add>", "reduction_dims": (1,)},
    ),
}


@pytest.mark.parametrize("name", MOVES)
def test_operations_that_move_elements(name):
    expected, inputs, attributes = MOVES[name]
    assert_array_equal(apply(name, expected, *inputs, **attributes), expected)


@pytest.mark.parametrize("kind", range(6))
def test_atomic_stores_from_many_blocks(kind):
    x, out = numbers((40, 128), np.int32, limit=1000), numbers(128, np.int32)
    function = [np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor][kind]
    expected = function.reduce([out, *x])
    k = Writer(x, out, grid=(40, 1, 1))
    row = k.load(k.at(k.parameters[0], k.place("block_id")))
    k.vector_store(row, k.parameters[1], atomic_type=kind)
    k.run()
    assert_array_equal(out, expected)


def test_views_of_shared_memory():
    x, out = numbers((16, 32)), np.zeros((8, 4), np.float32)
    k = Writer(x, out)
    flat = k.reinterpret_cast(k.staged(k.parameters[0]), to=memref((64, 8), "f32", SMEM))
    start = k.assume_multiple(k.constant(24), to="i32", multiple=8)
    k.copy(k.view(flat, (start, 2), (8, 4)), k.parameters[1])
    k.run()
    assert_array_equal(out, x.reshape(64, 8)[24:32, 2:6])


def test_each_block_selects_its_own_reference():
    x, y, out = numbers(128), numbers(128, seed=1), np.zeros((2, 128), np.float32)
    k = Writer(x, y, out, grid=(2, 1, 1))
    block, tiles = k.place("block_id"), [k.staged(each) for each in k.parameters[:2]]
    chosen = k.op("arith.select", k.op("arith.trunci", block, to="i1"), *tiles, to=tiles[0].type)
    k.copy(chosen, k.at(k.parameters[2], block))
    k.run()
    assert_array_equal(out, [y, x])


def test_scopes_nest_and_give_their_memory_back():
    x, out = numbers((2, 128, 192)), np.zeros((128, 192), np.float32)
    k = Writer(x, out)
    buffer, value = memref(out.shape, "f32", SMEM), vector(out.shape, "f32")
    end = "mosaic_gpu.alloca_scope.return"
    with k.region("mosaic_gpu.alloca_scope", to=[value], end=end) as outer:
        first = k.alloc_smem(to=buffer, alignment="1024 : i64")
        k.copy(k.at(k.parameters[0], 0), first)
        # Three of these buffers would not fit at once.
        for _ in range(2):
            options = {"buffer_attrs": ["#mosaic_gpu.smem_alloc"], "end": "mosaic_gpu.return"}
            with k.region("mosaic_gpu.run_scoped", takes=[buffer], to=[value], **options) as inner:
                k.copy(k.at(k.parameters[0], 1), inner.arguments[0])
                inner.returned = [k.arith("subf", k.load(first), k.load(inner.arguments[0]))]
            k.vector_store(inner.results[0], first)
        outer.returned = [k.load(first)]
    k.vector_store(outer.results[0], k.parameters[1])
    k.run()
    assert_array_equal(out, x[0] - 2 * x[1])


def test_a_custom_primitive_sees_the_fragments_of_wgmma():
    x, out = numbers((128, 16), np.int32), np.zeros((128, 16), np.int32)
    k = Writer(x, out)
    tile, cast = k.load(k.parameters[0]), "builtin.unrealized_conversion_cast"
    layouts = {"in_layouts": [WGMMA_LAYOUT], "out_layouts": [WGMMA_LAYOUT], "in_transforms": []}
    signature = {"takes": [tile.type], "to": [tile.type], "end": "mosaic_gpu.return"}
    with k.region("mosaic_gpu.custom_primitive", tile, **signature, **layouts) as body:
        registers = k.op(cast, *body.arguments, to=["vector<2xi32>"] * 8, layout=WGMMA_LAYOUT)
        for index, each in enumerate(registers):
            mark = k.arith("addi", k.arith("muli", k.place("thread_id"), 100), 100_000 * index)
            registers[index] = k.arith("addi", each, k.op("vector.broadcast", mark, to=each.type))
        body.returned = [k.op(cast, *registers, to=tile.type, layout=WGMMA_LAYOUT)]
    k.vector_store(body.results[0], k.parameters[1])
    k.run()
    # PTX's figure of the accumulator of wgmma.m64nNk16.
    row, column = np.indices(x.shape)
    thread = row % 64 // 16 * 32 + row % 8 * 4 + column % 8 // 2
    register = row // 64 * 4 + column // 8 * 2 + row % 16 // 8
    assert_array_equal(out, x + 100 * thread + 100_000 * register)


def test_warps_go_their_own_ways():
    x, out = numbers((4, 32)), np.zeros((4, 32), np.float32)
    k = Writer(x, out)
    given = [*k.parameters, k.shared(x.shape, "f32"), k.barrier()]
    with k.region("mosaic_gpu.warp_map", *given, takes=[each.type for each in given]) as body:
        source, result, tile, barrier = body.arguments
        warp = k.arith("divui", k.place("thread_id"), 32)
        with k.when(warp, 0):
            k.wait_for(barrier)
            k.start_store(tile, result)
            k.wait_for_stores()
        with k.when(warp, 3):
            k.arrive_expect_tx(barrier, expect_tx=x.nbytes)
            k.start_load(source, tile, barrier)
    k.run()
    assert_array_equal(out, x)


THREAD = np.arange(256)
LANE = THREAD % 32


def shuffle(kind, clamp=31):
    options = {"to": "i32", "kind": f"#nvvm<shfl_kind {kind}>"}
    return lambda k, t: k.op("nvvm.shfl.sync", -1, t, 3, clamp, **options)


def ballot(k, thread):
    odd = k.op("arith.trunci", thread, to="i1")
    return k.op("nvvm.vote.sync", -1, odd, to="i32", kind="#nvvm<vote_sync_kind ballot>")


def triangle(k, thread):
    with k.region(
        "scf.for", 0, thread, 1, 0, takes=["i32"] * 2, to=["i32"], end="scf.yield"
    ) as loop:
        loop.returned = [k.arith("addi", *loop.arguments)]
    return shuffle("bfly")(k, loop.results[0])


PER_THREAD = {
    "idx": (shuffle("idx"), THREAD - LANE + 3),
    "idx_in_eights": (shuffle("idx", 0x181F), THREAD // 8 * 8 + 3),
    "up": (shuffle("up", 0), np.where(LANE >= 3, THREAD - 3, THREAD)),
    "down": (shuffle("down"), np.where(LANE < 29, THREAD + 3, THREAD)),
    "ballot": (ballot, np.full(256, 0xAAAAAAAA)),
    "elect": (
        lambda k, _: k.op("arith.extui", k.op("nvvm.elect.sync", to="i1"), to="i32"),
        LANE == 0,
    ),
    "divergent_loop": (triangle, (THREAD ^ 3) * ((THREAD ^ 3) - 1) // 2),
    "prmt": (
        lambda k, t: k.assembly("prmt.b32 $0, $1, 0x1200, 0x5810;", "=r,r", t, to="i32"),
        0x12000000 + (THREAD >> 7) * 0xFF0000 + THREAD,
    ),
}


@pytest.mark.parametrize("name", PER_THREAD)
def test_code_for_threads(name):
    compute, expected = PER_THREAD[name]
    out = np.zeros(256, np.uint32)
    k = Writer(out, warpgroups=2)
    thread = k.place("thread_id")
    k.op("memref.store", compute(k, thread), k.parameters[0], k.index(thread))
    k.run()
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    "spelling",
    ["#gpu.shuffle_mode<xor>", "#nvvm.load_cache_modifier<cg>", "#nvvm.action<increase>"],
)
def test_enumerations_as_later_versions_of_jax_spell_them(spelling):
    mosaic.compile(f"module attributes {{any.name = {spelling}}} {{\n{Writer().text()}}}")()


def test_printing(capfd):
    k = Writer(np.array([[1.5, -2]], np.float16))
    k.debug_print(k.load(k.parameters[0]), format='"x{} 100%"')
    tile = k.constant(0, "vector<64x8xi32>")
    k.print_layout(k.layout_cast(tile, to=tile.type, new_layout=WGMMA_LAYOUT), format='"tile: {}"')
    with k.when(k.place("thread_id"), 5):
        k.op("gpu.printf", k.place("thread_id"), -1, format='"%03d%% %llx\\n"')
    k.run()
    assert capfd.readouterr().out.splitlines() == [
        "tile: WGMMA",
        "x[0, 0]: 1.500000 100%",
        "x[0, 1]: -2.000000 100%",
        "005% ffffffff",
    ]


@pytest.mark.parametrize("layout", ["row", "col"])
def test_a_warp_moves_matrices(layout):
    """Each warp loads four matrices of 8 x 8, and stores them by rows in the opposite order."""
    x, out = numbers((128, 8), np.int16, limit=999), np.zeros((128, 8), np.int16)
    k = Writer(x, out)
    source, target = k.staged(k.parameters[0]), k.shared((128, 8), "i16")
    form = {
        "shape": "#nvvm.ld_st_matrix_shape<m = 8, n = 8>",
        "eltType": "#nvvm.ld_st_matrix_elt_type<b16>",
    }
    rows = [k.cast(k.at(each, k.place("thread_id")), "!llvm.ptr<3>") for each in (source, target)]
    kind = "!llvm.struct<(i32, i32, i32, i32)>"
    four = k.op(
        "nvvm.ldmatrix", rows[0], to=kind, num=4, layout=f"#nvvm.mma_layout<{layout}>", **form
    )
    parts = [k.op("llvm.extractvalue", four, to="i32", position=(index,)) for index in (3, 2, 1, 0)]
    k.op("nvvm.stmatrix", rows[1], *parts, layout="#nvvm.mma_layout<row>", **form)
    k.copy(target, k.parameters[1])
    k.run()
    expected = x.reshape(4, 4, 8, 8)[:, ::-1]
    assert_array_equal(out.reshape(4, 4, 8, 8), expected.mT if layout == "col" else expected)


def test_inline_assembly_waits_for_a_copy_and_votes():
    x, out, votes = numbers(128), np.zeros(128, np.float32), np.zeros(128, np.int32)
    k = Writer(x, out, votes)
    tile, barrier, thread = k.shared((128,), "f32"), k.barrier(), k.place("thread_id")
    k.arrive_expect_tx(barrier, expect_tx=512)
    k.start_load(k.parameters[0], tile, barrier)
    wait = "mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], 0, 1000;"
    k.assembly(wait, "=b,r", k.cast(barrier, "!llvm.ptr<3>"), to="i1")
    k.copy(tile, k.parameters[1])
    is_last = k.op("arith.cmpi", thread, 127, to="i1", predicate="0 : i64")
    vote = k.assembly("bar.red.or.pred $0, 1, 128, $1;", "=b,b", is_last, to="i1")
    k.op("memref.store", k.op("arith.extui", vote, to="i32"), k.parameters[2], k.index(thread))
    k.run()
    assert_array_equal(out, x)
    assert_array_equal(votes, 1)
