"""With no GPU: the kernels compile for one, and move 16 bytes at a time."""

import re
import subprocess

import pytest
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas

from tilewire.kernels import experts, gemm, launch, movement, reduction

HOPPER, AMD = GPUTarget("cuda", 90, 32), GPUTarget("hip", "gfx942", 64)
W, PAIR, BOUNDS = launch.WIRE_TYPES, ("i64",) * 2, ("i64",) * 4
SUM = {"OP": "sum", "BLOCK": 16384, "num_warps": 16}
BYTES = {"BLOCK": 16384, "num_warps": 16}
ROWS = {"HIDDEN": 7168, "GROUPS": 64, "MAPPED": True, "num_warps": 16}
TILES = {"M": 128, "N": 128, "K": 64, "TRANSPOSED": True, "num_warps": 4, "num_stages": 3}
TILE = "tensordesc<bf16[128,64]>"
CASES = {
    reduction.two_shot: ("*bf16 *bf16 i64", [W], SUM | {"PULL": True}),
    movement.move: ("*i8 *i8 i64 i64 i64", [PAIR, W], BYTES | {"PUSH": True}),
    experts.dispatch: (
        "*bf16 *i64 *i32 *fp8e4nv *fp32 *i32 *fp8e4nv *fp32 i64 i64 i64",
        [W],
        ROWS | {"TOP_K": 8},
    ),
    gemm.all_gather_gemm: (
        f"*bf16 *bf16 {TILE} {TILE} {TILE} *bf16 *i32 *i32 i64 i64 i64 i64",
        [W],
        TILES | {"PIECES": 4},
    ),
    reduction.one_shot: ("*bf16 *bf16 i64 i64", [W], SUM | {"PULL": True}),
    reduction.ring: ("*bf16 *bf16 i64", [W], SUM),
    movement.move_uneven: ("*i8 *i8", [BOUNDS, BOUNDS, W], BYTES),
    experts.route: ("*i64 *i32 *i32 i64 i64 i64", [W], {"TOP_K": 8, "CHOICES": 1024, "SHARE": 4}),
    experts.give_back: ("*bf16 *i32 *i32 *bf16 i64 i64", [W], ROWS | {"EXPERTS": 128}),
    gemm.gemm_reduce_scatter: (
        f"{TILE} {TILE} *bf16 *bf16 *bf16 *i32 *i32 i64 i64 i64",
        [W],
        TILES | {"MAPPED": True},
    ),
}


def compile_for(target, kernel):
    scalars, tuples, options = CASES[kernel]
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
def test_accesses_are_wide_on_hopper(kernel, tmp_path):
    compiled = compile_for(HOPPER, kernel)
    code = compiled.asm["ptx"]
    assert compiled.metadata.shared <= 112 << 10
    assert re.search(r"st\.global\.v[24]\.b(32|64)", code)
    # The braces tell Triton's accesses from the last bytes of a put.
    assert not re.search(r"(ld\.global\.b(8|16) |st\.global\.b(8|16) \[.*\], )\{", code)
    if "gemm" in kernel.__name__:
        (source := tmp_path / "kernel.ptx").write_text(code)
        command = [get_ptxas(90).path, "-v", "--gpu-name=sm_90a", source, "-o", "cubin"]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "wgmma" in code
        assert "serialized" not in log.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    "kernel", [each for each in CASES if "gemm" not in each.__name__], ids=lambda k: k.__name__
)
def test_the_collectives_compile_for_amd(kernel):
    assert "globalGpuStates" in compile_for(AMD, kernel).asm["amdgcn"]
