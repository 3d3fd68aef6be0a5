"""The same kernels linked with Tilewire's bitcode and with NVSHMEM's, in the same way."""

import importlib.metadata
import re
import subprocess
import tempfile
import time
from pathlib import Path

from triton import knobs

import tilewire

KERNELS = ("ring_put", "put_with_signal", "all_reduce")
PACKAGE = "nvidia-nvshmem-cu13"


def _run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed: {done.stderr}")
    return done.stdout


def _nvshmem() -> tuple[str, Path]:
    package = importlib.metadata.distribution(PACKAGE)
    folder = Path(str(package.locate_file("nvidia/nvshmem/lib")))
    names = ("libnvshmem_device_sm_90.bc", "libnvshmem_device.bc")
    return f"NVSHMEM {package.version}", next(folder / n for n in names if (folder / n).exists())


def measure(kernel: str, library: Path, folder: Path) -> tuple[int, int, int, int, float]:
    """Registers, bytes of stack, instructions, calls, and the seconds to link and optimise."""
    own, linked, ptx, cubin = (folder / name for name in ("own.bc", "all.bc", "a.ptx", "a.cubin"))
    target = ["--target=nvptx64-nvidia-cuda", "-march=sm_90", "-nogpulib", "-ffreestanding", "-O2"]
    _run("clang-22", *target, "-emit-llvm", "-c", Path(__file__).with_name("kernels.c"), "-o", own)
    _run("llvm-extract-22", "--func", kernel, own, "-o", own)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        _run("llvm-link-22", "--only-needed", "--internalize", own, library, "-o", linked)
        _run("opt-22", "-O3", "-mcpu=sm_90", linked, "-o", linked)
        times.append(time.perf_counter() - start)
    _run("llc-22", "-O3", "-mcpu=sm_90", "-mattr=+ptx85", linked, "-o", ptx)
    _run(knobs.nvidia.ptxas.path, "-arch=sm_90", ptx, "-o", cubin)
    usage = _run(knobs.nvidia.cuobjdump.path, "-res-usage", cubin)
    registers, stack = map(int, re.findall(r"REG:(\d+) STACK:(\d+)", usage)[0])
    listing = _run(knobs.nvidia.nvdisasm.path, "-c", cubin)
    instructions = len(re.findall(r"^\s+/\*[0-9a-f]+\*/\s+(?!NOP)\S", listing, re.MULTILINE))
    calls = len(re.findall(r"^\s*call[. ]", ptx.read_text(), re.MULTILINE))
    return registers, stack, instructions, calls, min(times)


def report() -> None:
    libraries = [("Tilewire", Path(tilewire.find_bitcode("sm_90a", "p2p"))), _nvshmem()]
    print("| Kernel | Library | Registers | Stack, bytes | Instructions | Calls left | Link, s |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kernel in KERNELS:
            for name, library in libraries:
                *counts, seconds = measure(kernel, library, Path(folder))
                print(f"| `{kernel}` | {name} | {' | '.join(map(str, counts))} | {seconds:.2f} |")
