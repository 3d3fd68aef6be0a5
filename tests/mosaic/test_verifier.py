"""Each operation is printed and read again, and each constraint refuses what breaks it."""

import re
from pathlib import Path

import pytest

from mosaic.operations import END_OF_SCOPE, VALID, verify

ROOT = Path(__file__).parents[2]
STRIDED = "S<16x32xf16, strided<[64, 1]>>"
REPLICATED = "#mosaic_gpu.copy_replicated"
ALLOCATE = '%m = "mosaic_gpu.alloc_smem"() : () -> S<8xf32>\n'
TO_POINTER = "%p = builtin.unrealized_conversion_cast %m : S<8xf32> to !llvm.ptr<3>\n"
SCALE = "T<128x4xf8E8M0FNU>"

SLICES = [
    ({"indices": ["i32"]}, "`indices` must have 2 entries"),
    ({"_slice_lengths": (16, 32, 1)}, "`slice_lengths` must have 2 entries"),
    ({"_slice_lengths": (-2, 32)}, "must be from -1"),
    ({"indices": ["V<8xi32>", "i32"]}, "8 indices for a slice of length 16"),
    ({"indices": ["V<16xi32>", "V<32xi32>"]}, "only one vector"),
    ({"indices": ["f32", "i32"]}, "must be variadic of"),
]
TO_TMEM = [
    ({"source": lambda old: old.replace("S<", "G<")}, "`source` must be in SMEM"),
    ({"destination": lambda old: old.replace("T<", "S<")}, "`destination` must be in TMEM"),
    ({"source": lambda old: old.replace("<1", "<2")}, "`source` must have the shape"),
]
PRODUCTS = [
    ({"a": lambda old: old.replace("f16", "bf16")}, "same element type"),
    ({"a": lambda old: re.sub(r"<\d+", "<256", old)}, "`a` must have the accumulator's"),
    ({"b": lambda old: re.sub(r"<\d+", "<128", old)}, "rows to match `a`"),
    ({"b": lambda old: old.replace("x32", "x64")}, "columns to match `b`"),
    ({"b": lambda old: old.replace("<", "<1x")}, "must be"),
]
ANSWERS = [({"answer": "S<8xi8>"}, r"shape \[16\]"), ({"answer": "G<16xi8>"}, "must be in SMEM")]
BARRIERS = [({"barrier": "S<i64>"}, "must be 0D memref of barrier")]

BROKEN = {
    "alloc_smem": [
        ({"_alignment": "24 : i64"}, "positive power of 2"),
        ({"_alignment": "0 : i64"}, "positive power of 2"),
        ({"to": "S<?xf32>"}, "static shape"),
        ({"to": "G<8xf32>"}, "must be in SMEM"),
        ({"context": "@"}, "inside an `alloca_scope`"),
    ],
    "alloca_scope": [
        ({"to": "S<8xf32>", "body": f"{ALLOCATE}{END_OF_SCOPE} %m : S<8xf32>"}, "may not escape"),
        ({"to": "!llvm.ptr<3>", "body": f"{ALLOCATE}{TO_POINTER}{END_OF_SCOPE} %p : !llvm.ptr<3>"},
         "escape its scope"),
        ({"to": "", "body": f"{END_OF_SCOPE}\n^second:\n{END_OF_SCOPE}"}, "0 or 1 blocks"),
    ],
    "alloca_scope.return": [
        ({"value": "f32"}, "must have the types"), ({"context": "@"}, "last op|parent"),
    ],
    "arrive": BARRIERS,
    "arrive_expect_tx": [
        *BARRIERS, ({"_expect_tx": -1}, "non-negative"), ({"bytes": "i32"}, "byte count once"),
    ],
    "assume_multiple": [({"_multiple": 0}, "positive"), ({"to": "i64"}, "same type")],
    "async_load": [
        *SLICES,
        ({"source": "S<64x32xf16>"}, "must be in GMEM"),
        ({"destination": "G<16x32xf16>"}, "must be in SMEM"),
        ({"destination": STRIDED}, "must be contiguous"),
        ({"source": "G<64x32xf16, strided<[64, 2]>>"}, "last dimension of `source`"),
        ({"destination": "S<16x32xf32>"}, "same element type"),
        ({"_slice_lengths": (-1, 32)}, r"must have the shape \[32\]"),
        ({"_collective": [0, 0]}, "repeats"),
        ({"_collective": [3]}, "x, y or z"),
        ({"barrier": []}, "promise_in_bounds"),
        ({"barrier": [], "_oob_fill_mode": 0}, "promise_in_bounds"),
        ({"barrier": [], "_oob_fill_mode": 1, "_collective": [0]}, "needs a barrier for"),
        ({"barrier": [], "_oob_fill_mode": 1, "_leader_tracked": REPLICATED},
         "needs a barrier for"),
        ({"_leader_tracked": "#mosaic_gpu.copy_partitioned<axis = 2>"}, "partitioned axis"),
    ],
    "async_load_im2col": [
        ({"source": "S<2x8x8x32xf16>"}, "must be in GMEM"),
        ({"source": "G<8x32xf16>"}, "rank of `source` must be from 3 to 5"),
        ({"source": "G<2x2x2x2x2x32xf16>"}, "rank of `source` must be from 3 to 5"),
        ({"source": "G<2x8x8x32xi4>", "destination": "S<64x32xi4>"}, "8 bits or more"),
        ({"destination": "S<64x32xf32>"}, "same element type"),
        ({"destination": STRIDED}, "must be contiguous"),
        ({"destination": "S<32xf16>"}, "rank 2 or more"),
        ({"destination": "S<33x32x32xf16>"}, "windows must be from 1 to 1024"),
        ({"destination": "S<64x264xf16>"}, "channels must be from 1 to 256"),
        ({"destination": "S<64x12xf16>"}, "multiple of 16 bytes"),
        ({"indices": ["i32"] * 3}, "`indices` must have 4"),
        ({"offsets": ["i32"]}, "`filter_offsets` must have 2"),
        ({"_window_lower_bounds": (-129, 0)}, "from -128 to 127"),
        ({"_window_upper_bounds": (0, 128)}, "from -128 to 127"),
        ({"_window_upper_bounds": (0,)}, "`window_upper_bounds` must have 2"),
        ({"_window_strides": (1,)}, "`window_strides` must have 2"),
        ({"_window_strides": (0, 1)}, "from 1 to 8"),
        ({"_window_strides": (1, 9)}, "from 1 to 8"),
    ],
    "async_load_tmem": [
        ({"source": "S<128x32xf32>"}, "in TMEM"), ({"to": "V<128x8xf32>"}, "inferred"),
    ],
    "async_prefetch": [
        *SLICES,
        ({"source": "S<64x32xf16>"}, "must be in GMEM"),
        ({"_collective": [1, 1]}, "repeats"),
    ],
    "async_store": [
        *SLICES,
        ({"source": "G<16x32xf16>"}, "must be in SMEM"),
        ({"destination": "S<64x32xf16>"}, "must be in GMEM"),
        ({"source": STRIDED}, "must be contiguous"),
        ({"source": "S<16x32xf32>"}, "same element type"),
        ({"source": "S<8x32xf16>"}, "must have the shape"),
        ({"peer": ["i32"], "_is_global_broadcast": True}, "cannot have both"),
        ({"_reduction_op": 12}, "0 to 11"),
    ],
    "async_store_scales_smem_to_tmem": [
        *TO_TMEM,
        ({"destination": "T<128x8xf8E4M3FN>"}, "same element type"),
        ({"source": "S<1x2x32x16xi8>", "destination": "T<128x8xi8>"}, "f8E8M0FNU"),
        ({"destination": "T<192x8xf8E8M0FNU>"}, r"multiple of \[128, 4\]"),
        ({"destination": "T<128x10xf8E8M0FNU>"}, r"multiple of \[128, 4\]"),
    ],
    "async_store_smem": [
        *BARRIERS,
        ({"destination": "G<64x8xf32>"}, "must be in SMEM"),
        ({"destination": "S<64x4xf32>"}, "must have the shape"),
        ({"destination": "S<64x8xi32>"}, "same element type"),
        ({"_cluster_dim": 3}, "x, y or z"),
    ],
    "async_store_smem_to_tmem": [*TO_TMEM, ({"source": "S<128x32xf32>"}, "same element type")],
    "async_store_sparse_metadata_smem_to_tmem": [
        *TO_TMEM,
        ({"source": "S<1x2x128x64xi8>"}, "2-bit"),
        ({"destination": "T<192x128xi2>"}, r"multiple of \[128, 64\]"),
        ({"destination": "T<128x160xi2>"}, r"multiple of \[128, 64\]"),
    ],
    "async_store_tmem": [
        ({"destination": "S<128x32xf32>"}, "in TMEM"),
        ({"source": "V<128x8xf32>"}, "must have the shape"),
        ({"source": "V<128x32xi32>"}, "same element type"),
    ],
    "broadcast_in_dim": [
        ({"_broadcast_dimensions": (0,)}, "for each of the operand's 2"),
        ({"_broadcast_dimensions": (0, 3)}, "must increase"),
        ({"_broadcast_dimensions": (0, 0)}, "must increase"),
        ({"_broadcast_dimensions": (0, 1)}, "dimension of 8 to 4"),
        ({"value": "V<64x8xi32>"}, "same element type"),
    ],
    "broadcasted_iota": [
        ({"_dimension": 2}, "no dimension 2"), ({"_dimension": -1}, "non-negative"),
    ],
    "custom_primitive": [
        ({"_in_layouts": []}, "`in_layouts`"),
        ({"_in_transforms": []}, "`in_transforms`"),
        ({"_out_layouts": []}, "`out_layouts`"),
        ({"to": "i32"}, "only vectors"),
    ],
    "debug_print": [({"value": "f32"}, "must be vector")],
    "get_cluster_ref": [({"to": "S<8xf32>"}, "inferred")],
    "initialize_barrier": [
        ({"pointer": "!llvm.ptr"}, "ptr<3>"),
        ({"_arrival_count": "0 : i64"}, "positive"),
        ({"_num_barriers": 0}, "positive"),
    ],
    "layout_cast": [
        ({"_new_layout": "#mosaic_gpu.WGSplatFragLayout<[64, 8]>"}, "strided layout or tiled"),
        ({"to": "V<8x64xf32>"}, "same type"),
    ],
    "mma": [
        *PRODUCTS,
        ({"to": "V<64x32xf16>"}, "same type"),
        ({"a": "V<64x16xi8>", "b": "V<16x32xi8>"}, "cannot add products"),
    ],
    "multimem_load_reduce": [
        *(({"_reduction_type": kind}, "has no") for kind in range(3, 10)),
        ({"source": "S<128xf16>"}, "must be in GMEM"),
        ({"to": "V<64xf16>"}, "shape and element type"),
    ],
    "optimization_barrier": [({"to": "V<128xf32>"}, "inferred")],
    "print_layout": [({"value": "G<8xf32>"}, "must be in TMEM")],
    "query_cluster_cancel": ANSWERS,
    "reinterpret_cast": [
        ({"to": "S<4x16xf32>"}, "128 elements as 64"), ({"to": "S<128xi32>"}, "same element"),
    ],
    "return": [({"value": "f32"}, "must have the types"), ({"context": "@"}, "last op|parent")],
    "run_scoped": [
        ({"_buffer_attrs": []}, "0 `buffer_attrs` for 1"),
        ({"_buffer_attrs": [1]}, "smem_alloc"),
        ({"_buffer_attrs": ["#mosaic_gpu.smem_alloc<alignment = 3>"]}, "power of 2"),
        ({"body": "^entry(%r: G<8xf32>): mosaic_gpu.return"}, "must be in SMEM"),
        ({"body": "^entry(%r: S<?xf32>): mosaic_gpu.return"}, "static shape"),
        ({"to": "S<8xf32>", "body": "^entry(%r: S<8xf32>): mosaic_gpu.return %r : S<8xf32>"},
         "may not escape"),
    ],
    "slice_smem": [({"_offset": -4}, "non-negative"), ({"to": "G<8xf32>"}, "must be in SMEM")],
    "slice_tmem": [
        ({"source": "S<128x64xi32>"}, "`source` must be in TMEM"),
        ({"to": "S<128x32xf32>"}, "`result` must be in TMEM"),
        ({"_offset": 2}, "multiple of 4"),
    ],
    "tcgen05_commit_arrive": BARRIERS,
    "tcgen05_mma": [
        *PRODUCTS,
        ({"sum": "S<128x32xf32>"}, "`accumulator` must be in TMEM"),
        ({"a": "G<128x64xf16>"}, "`a` must be in SMEM"),
        ({"b": "T<64x32xf16>"}, "`b` must be in SMEM"),
        ({"a": "T<128x64xi8>", "b": "S<64x32xi8>"}, "f16 or bf16 when it is in TMEM"),
        ({"sum": "T<48x32xf32>", "a": "S<48x64xf16>"}, "multiple of 32"),
        ({"a": "S<128x4xf16>", "b": "S<4x32xf16>"}, "multiple of 16 bytes"),
        ({"_collective": True}, "must have 64 columns"),
        ({"a_scale": [SCALE]}, "both scales or neither"),
        ({"a_scale": [SCALE], "b_scale": ["S<128x4xf8E8M0FNU>"]}, "`b_scale` must be in TMEM"),
        ({"metadata": ["T<128x64xi2>"]}, "must have 128 rows"),
        ({"metadata": ["T<128x64xi2>"], "a": "S<128x32xf16>"}, "the shape of `a`"),
        ({"metadata": ["S<128x32xi2>"], "a": "S<128x32xf16>"}, "must be in TMEM"),
    ],
    "tmem_alloc": [
        ({"pointer": "G<i32>"}, "must be in SMEM"),
        ({"to": "S<128x64xf16>"}, "must be in TMEM"),
        ({"to": "T<128xf16>"}, "2D memref"),
        ({"_packing": 4}, "fill 32 bits"),
        ({"to": "T<128x63xf16>"}, "cannot pack 63"),
        ({"to": "T<128x1026xf16>"}, "513 columns"),
    ],
    "tmem_dealloc": [({"ref": "S<128x64xf32>"}, "in TMEM")],
    "tmem_layout_cast": [({"ref": "S<8x8xf32>", "to": "S<8x8xf32>"}, "in TMEM")],
    "tmem_relinquish_alloc_permit": [({"_collective": 1}, "bool")],
    "try_cluster_cancel": [*ANSWERS, *BARRIERS],
    "vector_concat": [
        ({"parts": ["V<64x8xf32>", "V<64xf32>"]}, "cannot join"),
        ({"parts": ["V<64x8xf32>", "V<64x16xi32>"]}, "cannot join"),
        ({"parts": ["V<64x8xf32>", "V<32x16xf32>"]}, "cannot join"),
        ({"_dimension": 2}, "a dimension 2"),
        ({"to": "V<64x8xf32>"}, "inferred"),
    ],
    "vector_load": [({"to": "V<8x64xf32>"}, "shape and element type")],
    "vector_store": [
        ({"value": "V<8x64xf32>"}, "must have the shape"),
        ({"value": "V<64x8xi32>"}, "same element type"),
        ({"destination": "S<64x8xf32>", "_multimem": True}, "must be in GMEM"),
        ({"_atomic_type": 6}, "0 to 5"),
    ],
    "wait": [*BARRIERS, ({"parity": "i32"}, "1-bit")],
    "warp_map": [({"ref": "V<128xf32>"}, "cannot take a vector")],
    "wgmma": [
        *PRODUCTS,
        ({"to": "V<64x32xf16>"}, "same type"),
        ({"sum": "V<32x32xf32>", "to": "V<32x32xf32>", "a": "S<32x16xf16>"}, "multiple of 64"),
        ({"a": "S<64x4xf16>", "b": "S<4x32xf16>"}, "multiple of 16 bytes"),
        ({"a": "G<64x16xf16>"}, "`a` must be in SMEM"),
        ({"b": "G<16x32xf16>"}, "`b` must be in SMEM"),
        ({"a": "V<64x16xf32>", "b": "S<16x32xf32>"}, "f16 or bf16 when it is in registers"),
    ],
    "with_transforms": [
        ({"to": "S<64x8xf16>"}, "same type"),
        ({"_transforms": ["#mosaic_gpu.swizzle<48 : i32>"]}, "16, 32, 64 or 128"),
        ({"_transforms": ["#mosaic_gpu.tile<[0]>"]}, "positive sizes"),
    ],
}  # fmt: skip


def test_every_operation_is_listed():
    page = (ROOT / "docs" / "mosaic-reference.md").read_text()
    assert set(re.findall(r"^### `mosaic_gpu\.(.*?)`", page, re.M)) == set(VALID) == set(BROKEN)


def test_the_reference_page_is_current():
    generated = ROOT / "build" / "compiler/Dialect/MosaicGPU/IR/mosaic_gpu.md"
    if not generated.exists():
        pytest.skip("the compiler was not built here")
    assert (ROOT / "docs" / "mosaic-reference.md").read_text() == generated.read_text()


@pytest.fixture(scope="module")
def round_trips():
    texts = [use.text() for use in VALID.values()]
    custom = verify(texts)
    inner = [text.removeprefix("module {").removesuffix("}") for text, _ in custom]
    generic = [verify(each, "--mlir-print-op-generic") for each in (texts, inner)]
    return dict(zip(VALID, zip(custom, *generic, strict=True), strict=True))


@pytest.mark.parametrize("name", VALID)
def test_round_trip(round_trips, name):
    (_, error), written, read_again = round_trips[name]
    assert not error
    assert f'"mosaic_gpu.{name}"' in written[0]
    assert read_again == written


@pytest.mark.parametrize("name", BROKEN)
def test_rejections(name):
    use = VALID[name]
    texts = [
        use.but(
            **{key: new(use.fields[key]) if callable(new) else new for key, new in fields.items()}
        ).text()
        for fields, _ in BROKEN[name]
    ]
    for text, (printed, error), (_, wanted) in zip(texts, verify(texts), BROKEN[name], strict=True):
        assert not printed, text
        assert re.search(wanted, error), text
