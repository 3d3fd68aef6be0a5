"""Finds the two files of CUDA's that the compiler uses. Triton's package has both."""

import importlib.util
import os
import shutil
from pathlib import Path


def _first_file(in_toolkit: str, *in_triton: str) -> str:
    paths = [Path(home, in_toolkit) for home in [os.environ.get("CUDA_HOME")] if home]
    triton = importlib.util.find_spec("triton")
    if triton and triton.origin:
        paths += [Path(triton.origin).parent / "backends/nvidia" / each for each in in_triton]
    paths.append(Path("/usr/local/cuda", in_toolkit))
    return next((str(path) for path in paths if path.is_file()), "")


def find_ptxas(target: str) -> str:
    """Its path, or an empty string."""
    newer = ["bin/ptxas-blackwell"] if target == "sm_100a" else []
    return _first_file("bin/ptxas", *newer, "bin/ptxas") or shutil.which("ptxas") or ""


def find_libdevice() -> str:
    return _first_file("nvvm/libdevice/libdevice.10.bc", "lib/libdevice.10.bc")
