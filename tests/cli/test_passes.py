"""`tilewire-opt`, run once for each listed pass, makes the code that the compiler makes."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

import tilewire
from tilewire import _compiler
from tilewire.compiler import compile_ir

OPT = Path(tilewire.__file__).parent / "bin" / "tilewire-opt"
KERNEL = Path(__file__).with_name("every_pass.ttir").read_bytes()
CPUS = [target for target in _compiler.TARGETS if not target.startswith("sm_")]


def instructions(assembly):
    """Comments hold LLVM's names of blocks, whose numbers depend on what was numbered before."""
    return [re.sub(r"\s*(# |// ).*", "", line) for line in assembly.decode().splitlines()]


def replay(source, **options):
    for step in compile_ir(source, "<stdin>", emit="passes", **options).decode().splitlines():
        command = [OPT, "--mlir-print-debuginfo", *shlex.split(step)]
        source = subprocess.check_output(command, input=source)
    return source


@pytest.mark.parametrize(
    "options",
    [
        *({"target": target} for target in CPUS if target != "native"),
        {"target": "x86-64-v4", "cpu": "znver4", "features": "-gfni", "fuse_multiply_add": True},
        {"target": "native", "check": True},
    ],
    ids=str,
)
def test_the_listed_passes_give_the_same_code(options):
    compiled = compile_ir(KERNEL, "<stdin>", emit="asm", **options)
    assert instructions(replay(KERNEL, **options)) == instructions(compiled)
