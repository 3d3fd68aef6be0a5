"""Compares Tilewire's RISC-V code with clang -O3 and with intrinsics, in modelled cycles."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from triton.compiler import ASTSource

from benchmarks.compute.kernels import elementwise, normalization, products, softmax
from tilewire.compiler import compile_ir
from tilewire.integrations.triton.compiler import generate_ttir

from .model import Core, Trace, compile_reference, count_vector_spills

# One that issues in order, and one that does not.
CORES = (Core("sifive-x280", 512), Core("sifive-p670", 128))
REFERENCES = {"clang": "plain.c", "intrinsics": "intrinsics.c"}

ROW = 4096
# The references take the 7 rows of their own tile. Figures are for one multiply-add.
TILE, REFERENCE_ROWS = 64, 7


@dataclass(frozen=True)
class Call:
    arguments: list[Any]
    output: np.ndarray
    expected: np.ndarray
    elements: int


@dataclass(frozen=True)
class Comparison:
    kernel: Any
    constants: dict[str, Any]
    # Takes whether the call is of the Triton kernel or of a reference.
    make_call: Callable[[bool], Call]
    # Matches an instruction of each loop that counts as inner.
    doing: str = "v"


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _add(triton: bool) -> Call:
    x, y, out = _normal(3, ROW)
    return Call([x, y, out, ROW], out, x + y, ROW)


def _softmax(triton: bool) -> Call:
    x, out = _normal(2, ROW)
    return Call([x, out, *[1] * triton, ROW], out, np.exp(x) / np.exp(x).sum(), ROW)


def _layer_norm(triton: bool) -> Call:
    x, w, b, out = _normal(4, ROW)
    expected = (x - x.mean()) / np.sqrt(x.var() + normalization.EPSILON) * w + b
    return Call([x, w, b, out, *(_normal(2, 1) if triton else ()), ROW], out, expected, ROW)


def _matmul(triton: bool) -> Call:
    rows = TILE if triton else REFERENCE_ROWS
    a, b, out = _normal(3, TILE, TILE)
    arguments = [a, b, out, rows, TILE, TILE, *[TILE, TILE] * triton]
    return Call(arguments, out[:rows], a[:rows] @ b, rows * TILE * TILE)


_TILES = {"BLOCK_M": TILE, "BLOCK_N": TILE, "BLOCK_K": TILE, "GROUP_M": 8}
COMPARISONS = {
    "add": Comparison(elementwise.add_kernel, {"BLOCK": ROW}, _add),
    "softmax": Comparison(softmax.softmax_kernel, {"ROWS": 1, "BLOCK": ROW}, _softmax),
    "layer_norm": Comparison(
        normalization.layer_norm_kernel, {"eps": normalization.EPSILON, "BLOCK": ROW}, _layer_norm
    ),
    # A launch makes constants of unit strides.
    "matmul": Comparison(
        products.matmul_kernel, {"stride_ak": 1, "stride_bn": 1, **_TILES}, _matmul, "vfma"
    ),
}


def _compile_triton(comparison: Comparison, core: Core) -> str:
    kernel, constants = comparison.kernel, comparison.constants
    signature = {
        name: "constexpr" if name in constants else "*fp32" if name.endswith("_ptr") else "i32"
        for name in kernel.arg_names
    }
    ttir = generate_ttir(ASTSource(kernel, signature, constants), "riscv64")
    options = {"target": "riscv64", "cpu": core.name, "emit": "asm", "fuse_multiply_add": True}
    return compile_ir(ttir.encode(), kernel.__name__, **options).decode()


def _measure(name: str, contender: str, core: Core, folder: Path) -> dict[str, float]:
    comparison = COMPARISONS[name]
    if contender in REFERENCES:
        assembly = compile_reference(Path(__file__).with_name(REFERENCES[contender]), core)
        entry = f"FUNCTION={name}"
    else:
        assembly = _compile_triton(comparison, core)
        entry = f"DESCRIPTOR={comparison.kernel.__name__}_kernel"
    (folder / f"{name}.{core.name}.{contender}.s").write_text(assembly)
    call = comparison.make_call(contender not in REFERENCES)
    with tempfile.TemporaryDirectory() as scratch:
        trace = Trace(assembly, entry, call.arguments, core, Path(scratch))
    tolerance = 1e-5 * np.abs(call.expected).max()
    np.testing.assert_allclose(call.output, call.expected, atol=tolerance, err_msg=contender)
    return {
        "inner_loops": trace.cycles(trace.inner_loops(comparison.doing)) / call.elements,
        "whole_call": trace.cycles() / call.elements,
        "inner_spills": count_vector_spills(assembly, name, comparison.doing),
        "all_spills": count_vector_spills(assembly, name),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rvv", description=__doc__)
    parser.add_argument("--kernel", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    listings = options.output / "rvv"
    listings.mkdir(parents=True, exist_ok=True)

    contenders = ("tilewire", *REFERENCES)
    print("Modelled cycles an element in the inner loops (and in the whole call):")
    print(f"{'':24}{''.join(f'{name:>17}' for name in contenders)}    over the better  spills")
    results = []
    for name in options.kernel:
        for core in CORES:
            row = {who: _measure(name, who, core, listings) for who in contenders}
            inner, whole = (
                row["tilewire"][part] / min(row[who][part] for who in REFERENCES)
                for part in ("inner_loops", "whole_call")
            )
            cells = "".join(
                f"{x['inner_loops']:9.3f} ({x['whole_call']:.3f})" for x in row.values()
            )
            spills = "{inner_spills:4} ({all_spills})".format(**row["tilewire"])
            print(f"{name:12}{core.name:12}{cells}{inner:11.2f}x ({whole:.2f}){spills}", flush=True)
            results.append({"kernel": name, "core": core.name, "ratio": inner, **row})
    (options.output / "rvv.json").write_text(json.dumps(results, indent=1) + "\n")
    print(f"The figures and the assembly are in {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
