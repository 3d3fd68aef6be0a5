"""A C program registers the dialect, compiles a module and runs it."""

import shutil
import subprocess
from pathlib import Path

import pytest

import tilewire

PACKAGE = Path(tilewire.__file__).parent


def test_a_client_in_c(tmp_path):
    clang = shutil.which("clang-22") or shutil.which("clang")
    if not clang or not (PACKAGE / "lib" / "libtilewire_mosaic_compiler.so").exists():
        pytest.skip("needs clang, and the compiler's library")
    llvm = Path(clang).resolve().parents[1]
    flags = [
        flag
        for root in (PACKAGE, llvm)
        for flag in (f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib")
    ]
    libraries = ["tilewire_mosaic_compiler", "tilewire", "MLIRCAPIIR", "MLIR", "LLVM", "stdc++"]
    source, program = Path(__file__).with_name("client.c"), tmp_path / "client"
    link = ["-fuse-ld=lld", *(f"-l{name}" for name in libraries)]
    subprocess.run([clang, source, "-o", program, *flags, *link], check=True)
    assert subprocess.check_output([program], text=True).splitlines() == [
        "1 0",
        "1 cut.mlir:2: error",
        "0 1 127",
        "1 `count` takes 1 argument",
    ]
