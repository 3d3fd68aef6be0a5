"""The addition kernel becomes one `vsetvli` loop, both from Triton IR and written in `vir`."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from emulation import Machine
from tilewire.compiler import compile_ir

ROOT = Path(__file__).parents[2]
SPECIFICATION = ROOT.parent / "shared" / "specs" / "triton-to-vir.txt"
BLOCK = 256


def listing(start, end):
    if not SPECIFICATION.exists():
        pytest.skip("the specification is not here")
    text = SPECIFICATION.read_text()
    return text[text.rindex(start) + len(start) : text.rindex(end)]


def lower(ttir):
    command = ["tilewire-opt", "--triton-to-dynamic-vector"]
    return subprocess.check_output(command, input=ttir, text=True)


@pytest.fixture(scope="module", params=["written", "lowered", "specification"])
def vir(request):
    if request.param == "written":
        return (ROOT / "examples" / "rvv" / "add_dynamic.ttcir").read_text()
    if request.param == "lowered":
        return lower((ROOT / "tests" / "cli" / "add.ttir").read_text())
    return lower(listing("add.ttir(generated from add.py)", "add.ttcir(lowered"))


def loops_of(assembly):
    """The mnemonics of each block that branches back to itself."""
    blocks = re.findall(r"(?=^(\.LBB\w+):(.*?)\s\1$)", assembly, re.MULTILINE | re.DOTALL)
    spans = [re.findall(r"^\t([a-z][\w.]*)", body, re.MULTILINE) for _, body in blocks]
    # A rare path lies after the return, and jumps back to rejoin the usual one.
    return [span for span in spans if "ret" not in span]


def test_it_is_one_vector_loop_with_no_scalar_tail(vir):
    assert "!vir.vec<?xf32>" in vir
    assembly = compile_ir(vir.encode(), "add", target="riscv64", emit="asm").decode()
    vector_parts = [[name for name in loop if name[0] == "v"] for loop in loops_of(assembly)]
    assert ["vsetvli", "vle32.v", "vle32.v", "vfadd.vv", "vse32.v"] in vector_parts
    assert all(vector_parts)
    assert not re.search(r"\t(flw|fsw|fadd\.s)\t", assembly)


@pytest.mark.parametrize(
    "machine", [Machine("riscv64", bits) for bits in (128, 256, 1024)], indirect=True, ids=str
)
def test_it_is_exact_at_every_vector_length(vir, machine):
    name = re.search(r"func\.func @(\w+)", vir)[1]
    add = machine.load_ir(vir, name, ["*fp32", "*fp32", "*fp32", "i32"])
    for n in (0, 1, 255, 257, 29_893):
        a, b = (np.random.default_rng(seed).standard_normal(n, np.float32) for seed in (1, 2))
        c = np.full(n + 1, -1, np.float32)
        add((n // BLOCK + 1,), a, b, c, n)
        np.testing.assert_array_equal(c, [*(a + b), -1])


def test_the_specifications_script_runs_unchanged(tmp_path):
    script = tmp_path / "add.py"
    script.write_text(listing("\nadd.py\n", "add.ttir(generated from add.py)"))
    output = subprocess.check_output(["tilewire", "run", script], text=True)
    assert "Triton and Torch match" in output
