"""With no GPU: the kernels compile for one, and move 16 bytes at a time."""

import re

import pytest
from triton.backends.compiler import GPUTarget

from gpu import accumulators
from tilewire.kernels import expert_layer, experts, gemm, launch, movement, norm, reduction, tiles

HOPPER, AMD = GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)
W, PAIR, BOUNDS = launch.WIRE_TYPES, ("i64",) * 2, ("i64",) * 4
SUM = {"OP": "sum", "BLOCK": 16384, "num_warps": 16}
BYTES = {"BLOCK": 16384, "num_warps": 16}
ROWS = {"HIDDEN": 7168, "TOP_K": 8, "CHOICES": 8, "MAPPED": True, "num_warps": 16}
NORM = {"HIDDEN": 8192, "EPS": 1e-6, "BLOCK": 8192, "num_warps": 16, "maxnreg": 128}
LAYER = {"HIDDEN": 2048, "INNER": 768, "EXPERTS": 64, "M": 128, "N": 128, "K": 64, "num_warps": 8}
FORM = {"TRANSPOSED": True, "MAPPED": True}
HOPPER_TILES = tiles.tiling_for(True, 9, "bfloat16").tiles
CASES = {
    reduction.two_shot: ("*bf16 *bf16 i64", [W], SUM | {"PULL": True}),
    movement.move: ("*i8 *i8 i64 i64 i64", [PAIR, W], BYTES | {"PUSH": True}),
    experts.dispatch: (
        "*bf16 *i64 *i32 *i32 *i32 *fp8e4nv *fp32 *fp8e4nv *fp32 i64 i64 i64",
        [W],
        ROWS | {"GROUPS": 64, "QUANTISED": True, "ROUNDED": True},
    ),
    gemm.all_gather_gemm: (
        "*bf16 *bf16 {a} {a} {b} {out} *i64 *i64 i64 i64 i64",
        [W],
        FORM,
    ),
    reduction.one_shot: ("*bf16 *bf16 i64 i64", [W], SUM | {"PULL": True}),
    reduction.ring: ("*bf16 *bf16 i64", [W], SUM),
    movement.move_uneven: ("*i8 *i8", [BOUNDS, BOUNDS, W], BYTES),
    experts.route: (
        "*i64 *i32 *i32 *i32 i64 i64 i64",
        [W],
        {"TOP_K": 8, "CHOICES": 1024, "SHARE": 4},
    ),
    experts.combine: (
        "*bf16 *fp32 *bf16 *i32 *i32 *i32 *bf16 *i32 i64 i64",
        [W],
        ROWS | {"BLOCK": 4096, "AT_ONCE": 1, "maxnreg": 128},
    ),
    reduction.in_packets: (
        "*bf16 *bf16 i64 i64 *i64",
        [W],
        {"OP": "sum", "BLOCK": 512, "WORDS": 2048, "num_warps": 2},
    ),
    norm.norm_in_packets: (
        "*bf16 *bf16 *bf16 *bf16 i64 *i64 *i64",
        [W],
        NORM | {"BLOCK": 512, "SLICES": 16, "WORDS": 2048, "THREADS": 128, "num_warps": 2},
    ),
    norm.norm_in_slots: (
        "*bf16 *bf16 *bf16 *bf16 i64",
        [W],
        NORM | {"ROWS": 1, "TWO_SHOTS": False, "PULL": True, "AHEAD": True, "MOST_ROWS": 8},
    ),
    expert_layer.spread: (
        "*bf16 *i64 *bf16 *i32 *i32 *i32 *i32 *i32 i64 i64 i64",
        [W],
        ROWS | {"TOKENS": 64, "BLOCK": 8192, "AT_ONCE": 4},
    ),
    expert_layer.expand: ("*bf16 {b} *bf16 *i32 *i32 i64 i64", [], LAYER | {"TOP_K": 8}),
    expert_layer.contract: (
        "{a} {b} *bf16 *bf16 *i32 *i32 *i32 i64 i64 i64",
        [],
        LAYER | {"MAPPED": True},
    ),
    expert_layer.weigh: (
        "*bf16 *i32 *fp32 *bf16 *i32 *i32 i64 i64 i64",
        [W],
        {
            "TOP_K": 8,
            "EXPERTS": 64,
            "HIDDEN": 2048,
            "BLOCK": 2048,
            "AT_ONCE": 2,
            "maxnreg": 128,
            "num_warps": 16,
        },
    ),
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
    elif "{b}" in scalars:
        a, b = (f"tensordesc<bf16[{options[rows]},{options['K']}]>" for rows in "MN")
        scalars = (
            scalars.format(a="*bf16", b="*bf16") if target == AMD else scalars.format(a=a, b=b)
        )
    types = [*scalars.split(), *tuples]
    aligned = [(index,) for index, kind in enumerate(scalars.split()) if "<" not in kind]
    aligned += [(len(types) - 1, 0)] * (W in types)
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
    assert compiled.metadata.shared <= (227 if "{b}" in CASES[kernel][0] else 112) << 10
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


def test_packets_are_stored_and_loaded_at_system_scope(tmp_path):
    """They rely on what ptxas makes of a write-through store and of a volatile load."""
    (cubin := tmp_path / "cubin").write_bytes(
        compile_for(HOPPER, reduction.in_packets).asm["cubin"]
    )
    code = "\n".join(accumulators.disassemble(cubin))
    assert "STG.E.128.STRONG.SYS" in code
    assert "LDG.E.128.STRONG.SYS" in code


@pytest.mark.parametrize("target", [HOPPER, GPUTarget("cuda", 80, 32)], ids=["sm_90", "sm_80"])
def test_a_kernel_that_starts_early_waits_before_its_first_access(target):
    compiled = compile_for(target, reduction.in_packets)
    first = re.search(r"griddepcontrol\.wait|\b(ld|st)\.[\w.]*global", compiled.asm["ptx"])[0]
    assert compiled.metadata.launch_pdl == (first == "griddepcontrol.wait") == (target == HOPPER)


def test_an_early_read_of_an_accumulator_is_found():
    product, wait = "HGMMA.64x16x16.F32.BF16 R24, gdesc[UR4], R24, gsb0", "WARPGROUP.DEPBAR.LE gsb0"
    early = [product, f"{wait}, 0x1", "@P0 BRA `(.L_x_1)", "EXIT", ".L_x_1", "MOV R2, R31"]
    code = [*early, "MOV R3, R32", f"{wait}, 0x0", "MOV R4, R30", "EXIT"]
    assert accumulators.touched_too_early(code) == ["MOV R2, R31"]


@pytest.mark.long
@pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel.__name__)
def test_the_collectives_compile_for_amd(kernel):
    communicates = kernel is not expert_layer.expand
    assert ("globalGpuStates" in compile_for(AMD, kernel).asm["amdgcn"]) == communicates
