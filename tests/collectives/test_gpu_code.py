"""With no GPU: the kernels compile for one, and move 16 bytes at a time."""

import re

import pytest
from triton.backends.compiler import GPUTarget

from gpu import accumulators
from tilewire.kernels import experts, gemm, launch, movement, reduction, tiles

HOPPER, AMD = GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)
W, PAIR, BOUNDS = launch.WIRE_TYPES, ("i64",) * 2, ("i64",) * 4
SUM = {"OP": "sum", "BLOCK": 16384, "num_warps": 16}
BYTES = {"BLOCK": 16384, "num_warps": 16}
ROWS = {"HIDDEN": 7168, "GROUPS": 64, "MAPPED": True, "num_warps": 16}
FORM = {"TRANSPOSED": True, "MAPPED": True}
HOPPER_TILES = tiles.tiling_for(True, 9, "bfloat16").tiles
CASES = {
    reduction.two_shot: ("*bf16 *bf16 i64", [W], SUM | {"PULL": True}),
    movement.move: ("*i8 *i8 i64 i64 i64", [PAIR, W], BYTES | {"PUSH": True}),
    experts.dispatch: (
        "*bf16 *i64 *i32 *fp8e4nv *fp32 *i32 *fp8e4nv *fp32 i64 i64 i64",
        [W],
        ROWS | {"TOP_K": 8},
    ),
    gemm.all_gather_gemm: (
        "*bf16 *bf16 {a} {a} {b} {out} *i64 *i64 i64 i64 i64",
        [W],
        FORM,
    ),
    reduction.one_shot: ("*bf16 *bf16 i64 i64", [W], SUM | {"PULL": True}),
    reduction.ring: ("*bf16 *bf16 i64", [W], SUM),
    movement.move_uneven: ("*i8 *i8", [BOUNDS, BOUNDS, W], BYTES),
    experts.route: ("*i64 *i32 *i32 i64 i64 i64", [W], {"TOP_K": 8, "CHOICES": 1024, "SHARE": 4}),
    experts.give_back: ("*bf16 *i32 *i32 *bf16 i64 i64", [W], ROWS | {"EXPERTS": 128}),
    gemm.gemm_reduce_scatter: (
        "{a} {b} {out} *bf16 *bf16 *i64 *i64 i64 i64 i64",
        [W],
        FORM | {"FRAGMENTS": True},
    ),
}


def compile_for(target, kernel, tile=HOPPER_TILES[0]):
    scalars, tuples, options = CASES[kernel]
    if "gemm" in kernel.__name__:
        blocks = [tile.rows, tile.depth], [tile.columns, tile.depth], tile.out_block()
        a, b, out = (f"tensordesc<bf16{block}>".replace(" ", "") for block in blocks)
        if target == AMD:
            a = b = out = "*bf16"
            (tile,) = tiles.tiling_for(True, 0, "bfloat16").tiles
        scalars, options = scalars.format(a=a, b=b, out=out), options | tile.options()
    types = [*scalars.split(), *tuples]
    aligned = [(index,) for index, kind in enumerate(scalars.split()) if "<" not in kind]
    aligned += [(len(types) - 1, 0)]
    aligned += [(index, i) for index, kind in enumerate(types) if kind == BOUNDS for i in range(4)]
    return launch.build(kernel, types, aligned, options, target)


@pytest.mark.parametrize(
    "kernel",
    [pytest.param(each, marks=[pytest.mark.long] * (i > 3)) for i, each in enumerate(CASES)],
    ids=lambda kernel: kernel.__name__,
)
def test_accesses_are_wide_on_hopper(kernel):
    compiled = compile_for(HOPPER, kernel)
    code = compiled.asm["ptx"]
    assert compiled.metadata.shared <= (227 if "gemm" in kernel.__name__ else 112) << 10
    assert re.search(r"st\.global\.v[24]\.b(32|64)", code)
    # The braces tell Triton's accesses from the last bytes of a put.
    assert not re.search(r"(ld\.global\.b(8|16) |st\.global\.b(8|16) \[.*\], )\{", code)


@pytest.mark.parametrize(
    "tile", [HOPPER_TILES[0], *(pytest.param(t, marks=pytest.mark.long) for t in HOPPER_TILES[1:])]
)
@pytest.mark.parametrize(
    "kernel", [gemm.all_gather_gemm, gemm.gemm_reduce_scatter], ids=lambda kernel: kernel.__name__
)
@pytest.mark.oldest_triton
def test_products_overlap_and_end_before_their_result_is_read(kernel, tile, tmp_path):
    (cubin := tmp_path / "cubin").write_bytes(compile_for(HOPPER, kernel, tile).asm["cubin"])
    code = accumulators.disassemble(cubin)
    assert accumulators.touched_too_early(code) == []
    # Only the last of a step's products is one that can be waited for.
    assert sum("HGMMA" in line and "gsb0" in line for line in code) == 1


def test_an_early_read_of_an_accumulator_is_found():
    product, wait = "HGMMA.64x16x16.F32.BF16 R24, gdesc[UR4], R24, gsb0", "WARPGROUP.DEPBAR.LE gsb0"
    early = [product, f"{wait}, 0x1", "@P0 BRA `(.L_x_1)", "EXIT", ".L_x_1", "MOV R2, R31"]
    code = [*early, "MOV R3, R32", f"{wait}, 0x0", "MOV R4, R30", "EXIT"]
    assert accumulators.touched_too_early(code) == ["MOV R2, R31"]


@pytest.mark.long
@pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel.__name__)
def test_the_collectives_compile_for_amd(kernel):
    assert "globalGpuStates" in compile_for(AMD, kernel).asm["amdgcn"]
